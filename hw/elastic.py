"""A pipeline between two streams, which stands still as a whole when its output is not taken."""

from collections.abc import Callable, Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .logic import Pipeline, Staged


class Elastic(Pipeline):
    """Carries `i`'s valid bit and flags along. `finish` connects the current stage to `o`."""

    def __init__(self, m: Module, i: Any) -> None:
        self.enable = Signal(name="advance")
        super().__init__(m, self.enable)
        m.d.comb += i.ready.eq(self.enable)
        self._valid = self.put(i.valid, "valid", reset=True)
        self._flags = self.put(Cat(i.p.last, i.p.overflow, i.p.dropped), "flags")
        self._clear = self.put(i.p.clear, "clear") if "clear" in i.p.shape().members else None

    def leaves(self) -> Value:
        """Whether a beat moves on from the current stage."""
        return self.enable & self.get(self._valid)

    def clear(self) -> Value:
        """The `clear` of the current stage's beat. `i` must have it."""
        assert self._clear
        return self.get(self._clear)

    def reduce(
        self, values: Sequence[Value], combine: Callable[[Value, Value], Value], name: str
    ) -> Staged:
        """A tree over `values`, with a stage for each level."""
        level = [self.put(value, f"{name}0_{k}") for k, value in enumerate(values)]
        for depth in range(1, tree_depth(len(values)) + 1):
            pairs = zip(level[::2], level[1::2], strict=False)
            joined = [
                self.put(combine(self.get(a), self.get(b)), f"{name}{depth}_{k}")
                for k, (a, b) in enumerate(pairs)
            ]
            level = joined + level[2 * len(joined) :]
            self.cut()
        return level[0]

    def finish(self, o: Any, data: Value, overflow: Any = 0) -> None:
        last, earlier_overflow, dropped = self.get(self._flags)
        self._m.d.comb += [
            self.enable.eq(~o.valid | o.ready),
            o.valid.eq(self.get(self._valid)),
            o.p.data.eq(data),
            o.p.last.eq(last),
            o.p.overflow.eq(earlier_overflow | overflow),
            o.p.dropped.eq(dropped),
        ]
        if "clear" in o.p.shape().members:
            self._m.d.comb += o.p.clear.eq(self.clear())


def tree_depth(leaves: int) -> int:
    return (leaves - 1).bit_length()


class SkidBuffer(wiring.Component):
    """Cuts the path of a stream's `ready`, by holding the one beat that a stall catches.

    Latency: 0.

    Ports:
        `i`: its `ready` comes from a register, so a stall reaches it one beat late.
        `o`: the same beats.
    """

    def __init__(self, shape: Any) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        i, o = self.i, self.o
        empty = Signal(init=1)
        held = Signal(len(i.p.as_value()), reset_less=True)
        m.d.comb += [i.ready.eq(empty), o.valid.eq(i.valid | ~empty), o.p.eq(Mux(empty, i.p, held))]
        m.d.sync += [empty.eq(o.ready | ~o.valid), held.eq(o.p)]
        return m
