"""The two ends of every core: from the port's beats to checked codes, and back."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .logic import count_round, fields, lookup, resized, saturate, select, wire
from .ports import Port


def beat_stream(lanes: int, width: int) -> stream.Signature:
    """A stream inside a core. A beat has `lanes` signed codes side by side.

    `overflow` and `dropped` (the packet ended early) count on a vector's last beat. After a layer,
    `dropped` is also set on every beat.
    """
    members = {"data": lanes * width, "last": 1, "overflow": 1, "dropped": 1}
    return stream.Signature(data.StructLayout(members))


def input_stream(port: Port) -> stream.Signature:
    return stream.Signature(data.StructLayout({"data": port.lanes * port.lane_bits, "last": 1}))


def output_stream(port: Port) -> stream.Signature:
    width = port.lanes * port.lane_bits
    return stream.Signature(data.StructLayout({"data": width, "last": 1, "overflow": 1}))


def connect_chain(m: Module, core: Any, chain: Mapping[str, Any]) -> None:
    """Make the stages submodules, in a row from `core.i` to `core.o`."""
    ports = [wiring.flipped(core.i)]
    for name, stage in chain.items():
        m.submodules[name] = stage
        ports += [stage.i, stage.o]
    ports.append(wiring.flipped(core.o))
    for source, sink in zip(ports[::2], ports[1::2], strict=True):
        wiring.connect(m, source, sink)


class Ingress(wiring.Component):
    """Counts beats, saturates lanes to their formats, and admits one vector each `interval`.

    The pacing means that no vector waits behind another inside the core, so all take equally long.

    Latency: 1 cycle.

    Ports:
        `i`: the beats of `port`.
        `o`: their codes. A packet that ends early is padded to full length and marked as dropped.
        `hold`: while it is high, no new vector begins.
        `admits`: pulses when one does.
    """

    def __init__(self, port: Port, interval: int) -> None:
        self._port, self._interval = port, interval
        i, o = input_stream(port), beat_stream(port.lanes, port.code_width)
        super().__init__({"i": In(i), "o": Out(o), "hold": In(1), "admits": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        port, i, o = self._port, self.i, self.o
        beat = Signal(range(port.beats))
        padding = Signal()
        paced = Signal()
        first, final = beat == 0, wire(m, beat == port.beats - 1, "final")
        has_room = ~o.valid | o.ready
        m.d.comb += i.ready.eq(has_room & ~padding & ~(first & (paced | self.hold)))
        advance = wire(m, i.valid & i.ready | padding & has_room, "advance")
        m.d.comb += self.admits.eq(advance & first)

        codes, clipped = zip(*(self._lane(m, k, beat) for k in range(port.lanes)), strict=True)
        held = Signal(len(o.p.data), reset_less=True)
        m.d.comb += o.p.data.eq(held)
        last = Signal()
        overflow = Signal()
        dropped = Signal()
        m.d.comb += [o.p.last.eq(last), o.p.overflow.eq(overflow), o.p.dropped.eq(dropped)]
        with m.If(has_room):
            m.d.sync += o.valid.eq(advance)
        with m.If(i.valid & i.ready):
            m.d.sync += [held.eq(Cat(codes)), overflow.eq(Cat(clipped).any() | overflow & ~first)]
        with m.If(advance):
            count_round(m, beat, port.beats)
            m.d.sync += [last.eq(final), dropped.eq(padding)]
            m.d.sync += padding.eq(~final & (padding | i.p.last))

        if self._interval > port.beats:
            wait = Signal(range(self._interval), reset_less=True)
            m.d.sync += wait.eq(Mux(paced, wait - 1, self._interval - 2))
            m.d.sync += paced.eq(Mux(paced, wait != 0, self.admits))
        return m

    def _lane(self, m: Module, lane: int, beat: Signal) -> tuple[Any, Any]:
        port = self._port
        formats = port.formats[lane :: port.lanes]
        kinds = [(each.min_code, each.max_code, port.lane_is_signed(each)) for each in formats]
        distinct = sorted(set(kinds))
        choices = [distinct.index(kind) for kind in kinds]
        choice = lookup(m, f"formats{lane}", choices, (len(distinct) - 1).bit_length(), beat)
        bits = self.i.p.data.word_select(lane, port.lane_bits)
        sign = bits[-1] & select(choice, [int(kind[2]) for kind in distinct])
        limits = [kind[:2] for kind in distinct]
        code, below, above = saturate(m, Cat(bits, sign).as_signed(), limits, choice, f"lane{lane}")
        in_use = beat != port.beats - 1 if len(formats) < port.beats else 1
        return resized(code, port.code_width), (below | above) & in_use


class Egress(wiring.Component):
    """Extends codes to their lanes, clears the spare lanes, and discards dropped vectors.

    Latency: 0.

    Ports:
        `i`: codes of `port.code_width` bits.
        `o`: the beats of `port`, with `overflow` only on a vector's last.
    """

    def __init__(self, port: Port) -> None:
        self._port = port
        i, o = beat_stream(port.lanes, port.code_width), output_stream(port)
        super().__init__({"i": In(i), "o": Out(o)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        port, i, o = self._port, self.i, self.o
        filled = len(port.formats) - (port.beats - 1) * port.lanes
        for lane, code in enumerate(fields(i.p.data, port.code_width)):
            shown = Mux(i.p.last, 0, code) if lane >= filled else code
            extended = wire(m, shown, f"lane{lane}", signed(port.lane_bits))
            m.d.comb += o.p.data.word_select(lane, port.lane_bits).eq(extended)
        m.d.comb += [
            o.valid.eq(i.valid & ~i.p.dropped),
            o.p.last.eq(i.p.last),
            o.p.overflow.eq(i.p.last & i.p.overflow),
            i.ready.eq(o.ready | i.p.dropped),
        ]
        return m
