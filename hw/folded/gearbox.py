"""Changes how many lanes a stream has, by a whole ratio.

Where the lane counts do not divide, the array's side is padded. That costs no logic, since a
padded input just gets a weight of 0.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...model.formats import Codes
from ..logic import select, wire
from ..streams import beat_stream

EMPTY = -1


@dataclass(frozen=True)
class Gearing:
    """Between `count` elements that fill `dense` lanes and an array's side of `slots` lanes."""

    count: int
    dense: int
    slots: int
    into_array: bool

    @property
    def ratio(self) -> int:
        """Narrow beats for each wide one."""
        return self.slots // self.dense or -(-self.dense // self.slots)

    @property
    def gathers(self) -> bool:
        return (self.slots >= self.dense) == self.into_array

    @property
    def dense_beats(self) -> int:
        return -(-self.count // self.dense)

    @cached_property
    def array_beats(self) -> int:
        if self.slots >= self.dense:
            return -(-self.dense_beats // self.ratio)
        whole, rest = divmod(self.count, self.dense)
        return whole * self.ratio + -(-rest // self.slots)

    @property
    def narrow_beats(self) -> int:
        return max(self.dense_beats, self.array_beats)

    @cached_property
    def layout(self) -> Codes:
        """The element in each slot of each beat on the array's side, or EMPTY."""
        wide = self.slots >= self.dense
        used, padded = (
            (self.ratio * self.dense, self.slots) if wide else (self.dense, self.ratio * self.slots)
        )
        elements = np.pad(np.arange(self.count), (0, -self.count % used), constant_values=EMPTY)
        rows = np.pad(
            elements.reshape(-1, used), ((0, 0), (0, padded - used)), constant_values=EMPTY
        )
        return rows.reshape(-1, self.slots)[: self.array_beats]

    def departures(self, arrivals: Codes) -> Codes:
        """The cycle in which each beat leaves, from those in which some vectors' are offered."""
        if self.ratio == 1:
            return arrivals
        vectors = arrivals.reshape(-1, self.dense_beats if self.into_array else self.array_beats)
        if self.gathers:
            return group_ends(vectors, self.ratio).ravel() + 1
        earliest = np.repeat(vectors, self.ratio, axis=1)[:, : self.narrow_beats].ravel()
        return spaced(earliest, np.ones_like(earliest))


def group_ends(times: Codes, size: int) -> Codes:
    """The last of every `size` times, and of the remainder."""
    return np.append(times[..., size - 1 : -1 : size], times[..., -1:], axis=-1)


def spaced(earliest: Codes, gaps: Codes) -> Codes:
    """The first times that are no sooner than `earliest`, and each its gap after the one before."""
    least = np.cumsum(gaps)
    return np.maximum.accumulate(earliest - least) + least


class Gearbox(wiring.Component):
    """Gathers narrow beats into wide ones, or scatters wide ones, as `gearing` says.

    Latency: 1 cycle from a wide beat's last piece when it gathers. 0 when it scatters, or when
    the ratio is 1.

    Ports:
        `i`, `o`: beats of codes of `width` bits. The array's side has `gearing.slots` lanes, and
            the other has `gearing.dense`. With `clears`, they carry that flag too.
    """

    def __init__(self, gearing: Gearing, width: int, clears: bool = False) -> None:
        self._gearing = gearing
        lanes = (gearing.dense, gearing.slots)[:: 1 if gearing.into_array else -1]
        i, o = (beat_stream(each, width, clears) for each in lanes)
        super().__init__({"i": In(i), "o": Out(o)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        piece = Signal(range(self._gearing.ratio))
        if self._gearing.gathers and self._gearing.ratio > 1:
            self._gather(m, piece)
        else:
            self._scatter(m, piece)
        return m

    def _gather(self, m: Module, piece: Signal) -> None:
        i, o, ratio = self.i, self.o, self._gearing.ratio
        pieces = [Signal(len(i.p.data), name=f"piece{k}", reset_less=True) for k in range(ratio)]
        given = i.p.as_value()[len(i.p.data) :]
        flags = Signal(len(given), reset_less=True)
        m.d.comb += [o.p.data.eq(Cat(pieces)), o.p.as_value()[len(o.p.data) :].eq(flags)]
        m.d.comb += i.ready.eq(~o.valid | o.ready)
        completes = wire(m, (piece == ratio - 1) | i.p.last, "completes")
        with m.If(i.ready):
            m.d.sync += o.valid.eq(i.valid & completes)
        with m.If(i.valid & i.ready):
            m.d.sync += piece.eq(Mux(completes, 0, piece + 1))
            m.d.sync += flags.eq(given)
            for k, held in enumerate(pieces):
                with m.If(piece == k):
                    m.d.sync += held.eq(i.p.data)

    def _scatter(self, m: Module, piece: Signal) -> None:
        i, o, ratio = self.i, self.o, self._gearing.ratio
        final_piece = (self._gearing.narrow_beats - 1) % ratio
        completes = wire(m, piece == Mux(i.p.last, final_piece, ratio - 1), "completes")
        narrow = len(o.p.data)
        pieces = [i.p.data[k * narrow : (k + 1) * narrow] for k in range(ratio)]
        m.d.comb += [
            o.p.data.eq(select(piece, pieces)),
            o.p.as_value()[narrow:].eq(i.p.as_value()[len(i.p.data) :]),
            o.p.last.eq(i.p.last & completes),
            o.valid.eq(i.valid),
            i.ready.eq(o.ready & completes),
        ]
        with m.If(o.valid & o.ready):
            m.d.sync += piece.eq(Mux(completes, 0, piece + 1))
