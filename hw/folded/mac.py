"""Multiply and accumulate, in the shape that synthesis folds into DSP blocks."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..logic import register, select, wire

_CHAIN = 4  # products summed along the DSP blocks' own adders before a tree in logic takes over


def chain_lengths(columns: int) -> list[int]:
    chains = -(-columns // _CHAIN)
    return [(columns + chain) // chains for chain in range(chains)]


def column_skews(columns: int) -> list[int]:
    """By how many cycles each column's operands must lag, to meet their chain's running sum."""
    lengths = chain_lengths(columns)
    return [max(place - 1, 0) + max(lengths) - n for n in lengths for place in range(n)]


def mac_latency(columns: int) -> int:
    lengths = chain_lengths(columns)
    return 1 + (max(lengths) - 1) + (len(lengths) - 1).bit_length() + 1


class Mac(wiring.Component):
    """Adds `sum(x[k] * w[k])` to an accumulator on every clock, with one multiplier per column.

        x0*w0 -[]-(+)-[]-(+)-[]-(+)-[]-+
        x1*w1 -[]--'      |      |    (+)-[]-(+)-[]-+- total
        x2*w2 -[]---------'      |     |      '-----'
        x3*w3 -[]----------------'   other chains

    `live` marks the columns that need a multiplier: the others' weights are always 0. With
    `alignments`, column 0 is a product lane: its `w` is as wide as `x`, and its product is shifted.

    Latency: `mac_latency(columns)` cycles, from the operands' unlagged time to `total`.

    Ports:
        `x`, `w`: each column's operands. Column k's must lag by `column_skews(columns)[k]` cycles.
        `alignment`: only in a lane. Which power of two multiplies column 0's product, given with
            its operands. A negative one inverts the product, so the sum falls short by its size.
        `restart`: drops what had been accumulated. Give it one cycle before `total` is to show
            the first products of a new sum.
        `total`: the accumulator. Every sum must fit in its `total_width` bits.
    """

    def __init__(
        self,
        live: Sequence[bool],
        x_width: int,
        weight_width: int,
        total_width: int,
        alignments: Sequence[int] = (),
    ) -> None:
        self._live, self._alignments, self._weight_width = live, alignments, weight_width
        weight_width = max(weight_width, x_width * bool(alignments))
        lane = {"alignment": In(range(len(alignments)))} if alignments else {}
        super().__init__(
            {
                "x": In(signed(x_width)).array(len(live)),
                "w": In(signed(weight_width)).array(len(live)),
                **lane,
                "restart": In(1),
                "total": Out(signed(total_width)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()

        def add(terms: Sequence[Value], name: str) -> Value:
            total = terms[0] + terms[1] if len(terms) > 1 else terms[0]
            return _kept(register(m, total, name, signed(min(len(total), len(self.total)))))

        def product(column: int) -> Value:
            is_lane = column == 0 and self._alignments
            if not self._live[column]:
                return Const(0, signed(1))
            weight = self.w[column] if is_lane else self.w[column][: self._weight_width].as_signed()
            plain = _kept(register(m, self.x[column] * weight, f"product{column}"))
            if not is_lane:
                return plain
            shifted = [
                (plain if each > 0 else ~plain).shift_left(abs(each).bit_length() - 1)
                for each in self._alignments
            ]
            return wire(m, select(register(m, self.alignment, "shift"), shifted), "aligned")

        products = map(product, range(len(self._live)))
        sums = []
        for chain, length in enumerate(chain_lengths(len(self._live))):
            running = next(products)
            for place in range(1, length):
                running = add([running, next(products)], f"chain{chain}_{place}")
            sums.append(running)
        while len(sums) > 1:
            pairs = range(0, len(sums), 2)
            sums = [add(sums[k : k + 2], f"tree{len(sums)}_{k // 2}") for k in pairs]

        accumulator = Signal.like(self.total, name="accumulator", reset_less=True)
        kept = Mux(self.restart, Const(0, accumulator.shape()), accumulator)
        m.d.sync += accumulator.eq(sums[0] + kept)
        m.d.comb += self.total.eq(accumulator)
        return m


def _kept(signal: Signal) -> Signal:
    """Without this, `synth_ice40 -dsp` packs one register into two DSPs and drops a product."""
    signal.attrs["keep"] = 1
    return signal
