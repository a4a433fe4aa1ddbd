"""Each stream and bus component, in a small size, for every behaviour of its neighbours.

The engine is property-directed reachability: it finds an invariant that holds after the reset and
that each cycle keeps, which is a proof by induction.
"""

from dataclasses import replace
from itertools import pairwise
from operator import add
from types import SimpleNamespace

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import wiring

from monitors import Side, answers_in_order
from neurofab.hw import Design, Port, plan_folded, plan_unrolled
from neurofab.hw.bus.axi_lite import AxiLiteTop
from neurofab.hw.bus.axi_stream import connect_stream_pins
from neurofab.hw.bus.dma import DmaCore
from neurofab.hw.bus.registers import RegisterMap
from neurofab.hw.elastic import Elastic, SkidBuffer
from neurofab.hw.folded.array import MacArray
from neurofab.hw.folded.gearbox import Gearbox, Gearing
from neurofab.hw.folded.loader import Loader
from neurofab.hw.folded.schedule import Timing
from neurofab.hw.folded.sequencer import Sequencer
from neurofab.hw.heads import ArgmaxUnit, SoftmaxUnit
from neurofab.hw.interface import Interface
from neurofab.hw.streams import (
    Egress,
    Ingress,
    LastingFlag,
    beat_stream,
    connect_chain,
    input_stream,
    output_stream,
)
from neurofab.model import Activation, Finish, FixedLayer, FixedNetwork, Format
from neurofab.model.fixed import Capacity
from neurofab.model.units.heads import argmax_head, softmax_head
from proof_suite import suite

CODE = Format(True, 2, 0)


def network(*sizes, **options):
    layers = [
        FixedLayer(
            [CODE] * n, np.ones((n, k), int), [0] * k, [Finish(1, CODE)] * k, Activation("linear")
        )
        for n, k in pairwise(sizes)
    ]
    return FixedNetwork(layers, **options)


def inner_streams(h, beats, room, patience, keeps_data=False, flags=True):
    """Inside a core, `last` marks each vector's final beat, and the flags count there."""
    i, o = Side.of(h, h.dut.i, beats[0]), Side.of(h, h.dut.o, beats[1])
    h.assume(~i.valid | (i.last == i.is_final))
    h.claim(~o.valid | (o.last == o.is_final))
    tags = [
        Cat([port.p.overflow] * flags, [side.vector] * keeps_data)
        for port, side in ((h.dut.i, i), (h.dut.o, o))
    ]
    answers_in_order(h, i, o, room, patience, tags)


def skid_buffer(make):
    inner_streams(h := make(SkidBuffer(1, 2)), (1, 1), room=1, patience=1, keeps_data=True)
    return h


def gathering(make):
    inner_streams(h := make(Gearbox(Gearing(4, 1, 2, True), 1)), (4, 2), 1, 1, keeps_data=True)
    return h


def scattering(make):
    inner_streams(h := make(Gearbox(Gearing(4, 1, 2, False), 1)), (2, 4), 1, 2, keeps_data=True)
    return h


def lasting_flag(make):
    h = make(LastingFlag(1, 1, memory=2))
    inner_streams(h, (2, 2), room=0, patience=0, keeps_data=True, flags=False)
    return h


def argmax(make):
    inner_streams(h := make(ArgmaxUnit(argmax_head(CODE, 3), 2)), (2, 1), room=2, patience=3)
    return h


def softmax(make):
    h = make(SoftmaxUnit(softmax_head(CODE, 2, Format(False, 0, 1)), 2))
    inner_streams(h, (1, 1), room=10, patience=10, flags=False)
    return h


class SoftmaxQueues(wiring.Component):
    """The part of a softmax of several beats that holds them until their total is known."""

    def __init__(self):
        super().__init__({"i": wiring.In(beat_stream(1, 1)), "o": wiring.Out(beat_stream(1, 1))})

    def elaborate(self, platform):
        unit = SoftmaxUnit(softmax_head(CODE, 2, Format(False, 0, 1)), 1)
        unit._MustUse__silence = True
        pipe = Elastic(m := Module(), self.i)
        data = pipe.put(self.i.p.data, "data")
        beats, _ = unit._total(m, pipe, data, [self.i.p.data], add, unsigned(2), "sum")
        wiring.connect(m, beats, wiring.flipped(self.o))
        return m


def softmax_queues(make):
    inner_streams(h := make(SoftmaxQueues()), (2, 2), room=3, patience=2, flags=False)
    return h


def ingress(make):
    h = make(Ingress(Port([CODE] * 3, 1), interval=5))
    i, o = Side.of(h, h.dut.i, 3, cuts=True), Side.of(h, h.dut.o, 3)
    h.claim(~o.valid | (o.last == o.is_final))
    h.claim(~(h.dut.hold & i.moves & i.is_first))
    answers_in_order(h, i, o, 1, 4, (~i.is_final, h.dut.o.p.dropped), may_wait=h.dut.hold)
    h.cover(o.ends & h.dut.o.p.dropped)
    return h


def egress(make):
    h = make(Egress(Port([CODE] * 2, 1)))
    i, o, beat = Side.of(h, h.dut.i, 2), Side.of(h, h.dut.o, 2), h.dut.i.p
    h.assume(~i.valid | (i.last == i.is_final))
    was_dropped = Signal()
    h.m.d.sync += was_dropped.eq(Mux(i.moves, beat.dropped, was_dropped))
    h.assume(~i.valid | i.is_first | (beat.dropped == was_dropped))
    h.claim(~o.valid | (o.last == o.is_final))
    answers_in_order(h, i, o, 0, 0, (beat.overflow, h.dut.o.p.overflow), ~beat.dropped)
    return h


def pin_streams(h, face, room):
    i = Side.on_pins(h, "s_axis", face.input.beats, cuts=True)
    o = Side.on_pins(h, "m_axis", face.output.beats)
    h.claim(~i.ready & ~o.valid, in_reset=True)
    h.claim(~o.valid | (o.last <= o.is_final if face.dma else o.last == o.is_final))
    tags, is_answered = ((i.last, o.last), 1) if face.dma else ((0, 0), i.is_final)
    patience = face.latency + 3 * face.interval
    answers_in_order(h, i, o, room, patience, tags, is_answered)
    return i


def unrolled_core(make):
    design = Design("core", plan_unrolled(network(2, 2, 1), 400))
    pin_streams(h := make(design.component()), design.interface, room=design.interface.latency + 1)
    return h


def array(make, *sizes):
    """With the least buffers, which are then often full."""
    return make(MacArray(plan_folded(network(*sizes), 1).arrays[0], input_depth=2, output_depth=3))


def array_streams(make):
    """With its ring of inputs and its queue of outputs."""
    inner_streams(h := array(make, 1, 1), (1, 1), room=5, patience=10, flags=False)
    return h


def array_memories(make):
    h = array(make, 2, 2, 1)
    buffers, (inputs, hidden) = h.dut._buffers, h.memories()[:2]
    h.reads_no_word_while_written(inputs, h.later(buffers.go & ~buffers.now.hidden0))
    h.reads_no_word_while_written(hidden, h.later(buffers.go & buffers.now.hidden0))
    h.cover(h.dut.o.valid)
    return h


def register_port(h, patience=8):
    """Every request gets one answer, in time."""
    pin = {name[6:]: getattr(h.dut, name) for name in h.dut.signature.members if "s_axi_" in name}
    channels = {
        "aw": ["awaddr"],
        "w": ["wdata", "wstrb"],
        "ar": ["araddr"],
        "b": [],
        "r": ["rdata"],
    }
    moves = {}
    for name, fields in channels.items():
        valid, ready, is_answer = pin[f"{name}valid"], pin[f"{name}ready"], name in ("b", "r")
        (h.claim if is_answer else h.assume)(h.held(valid, ready, Cat(pin[x] for x in fields)))
        h.claim(~(valid if is_answer else ready), in_reset=True)
        moves[name] = valid & ready
    for request, answer in (("aw", "b"), ("w", "b"), ("ar", "r")):
        unanswered = h.counter(1, moves[request], moves[answer])
        offered = pin["arvalid"] if answer == "r" else pin["awvalid"] & pin["wvalid"]
        h.claim((unanswered <= 1) & (unanswered >= pin[f"{answer}valid"]))
        h.within(patience, Mux(unanswered, ~pin[f"{answer}valid"], offered & ~moves[request]))
        h.cover(moves[answer])
    h.claim(moves["aw"] == moves["w"])  # a board's link relies on it
    h.claim((pin["bresp"] == 0) & (pin["rresp"] == 0))


def axi_lite(make):
    design = Design("core", plan_folded(network(2, 1), 1, lane_bits=32), through_registers=True)
    register_port(h := make(design.component()))
    core, (inputs, outputs) = h.dut._core, h.memories()[:2]
    h.claim(h.held(core.i.valid, core.i.ready, 0))
    under_way = h.counter(2, core.i.valid & core.i.ready, 2 * core.o.valid)
    h.claim(under_way <= 2)
    h.reads_no_word_while_written(inputs, core.i.valid)
    h.reads_no_word_while_written(outputs, h.later(h.dut.irq))
    h.cover(h.dut.irq)
    return h


class Echo(wiring.Component):
    """A core with only its two ends. What stands between them is proved apart."""

    def __init__(self, plan):
        self.plan = plan
        streams = input_stream(plan.input), output_stream(plan.output)
        super().__init__({"i": wiring.In(streams[0]), "o": wiring.Out(streams[1])})

    def elaborate(self, platform):
        whole = Gearbox(Gearing(2, 1, 2, True), 2)
        chain = {"a": Ingress(self.plan.input, 2), "b": whole, "c": Egress(self.plan.output)}
        connect_chain(m := Module(), self, chain)
        return m


def dma(make):
    plan = plan_folded(network(2, 2), 2)
    plan = replace(plan, output=replace(plan.output, lanes=2))
    plan = SimpleNamespace(**vars(plan), timing=Timing(2, 2, [], []))
    face = Interface("core", plan.input, plan.output, 2, 2, 0, RegisterMap(1, dma=True))
    register_port(h := make(AxiLiteTop(DmaCore(Echo(plan)), face.registers)))
    i = pin_streams(h, face, room=3)
    h.cover(i.ends & ~i.is_final)
    return h


def reloading(make):
    """No vector is in the core from the first write of an image until its last word is in.

    It takes from the other proofs that the core answers only whole vectors that it was given.
    The checksum may pass or fail at will.
    """
    design = Design("core", plan_folded(network(2, 1, capacity=Capacity(2, 3)), 1))
    free = ["*loader.remainder", "*outlet0.o__valid", "*outlet0.o__payload"]
    h = make(design.component(), resets_again=True, free=free, queues=False)
    register_port(h)
    (loader,), words = h.find(Loader), design.interface.registers.image_words - 1
    i, o = Side.on_pins(h, "s_axis", 2), Side.on_pins(h, "m_axis", 1)
    waiting = h.counter(4, i.moves & i.is_first, o.ends)
    (egress,) = h.find(Egress)
    h.assume(egress.i.p.last & ~egress.i.p.dropped)
    h.assume(~i.last & (waiting <= 4) & (~o.ends | (waiting > ~i.is_first)))
    # These two outlast a reset, as the memories do.
    is_mixed, written = Signal(reset_less=True), Signal(range(words + 1), reset_less=True)
    takes = loader.reload.write & loader.reload.ready
    h.m.d.sync += written.eq(Mux(loader.reload.begin, 0, written + takes))
    h.m.d.sync += is_mixed.eq(loader.o.enables.any() | is_mixed & (written != words))
    h.claim(~((is_mixed | loader.o.enables.any()) & ((waiting != 0) | i.moves)))
    h.claim(~loader.o.enables.any(), in_reset=True)
    h.cover(h.ever(is_mixed) & (written == words))
    return h


FAULTS = {
    skid_buffer: [(SkidBuffer.elaborate, "held.eq(leaving)", "held.eq(arriving)")],
    gathering: [(Gearbox._gather, "eq(~o.valid | o.ready)", "eq(1)")],
    scattering: [(Gearbox._scatter, "o.ready & completes", "o.ready")],
    lasting_flag: [(LastingFlag.elaborate, "i.ready.eq(o.ready)", "i.ready.eq(1)")],
    argmax: [(ArgmaxUnit.elaborate, "beats.valid & beats.p.last", "beats.valid")],
    softmax: [(Elastic.finish, "~o.valid | o.ready", "1")],
    softmax_queues: [(SoftmaxUnit._total, "held.w_rdy & totals.w_rdy", "1")],
    ingress: [(Ingress.elaborate, "has_room & ~padding &", "has_room &")],
    egress: [(Egress.elaborate, "i.valid & ~i.p.dropped", "i.valid")],
    unrolled_core: [
        (connect_stream_pins, "core.i.ready & ~ResetSignal()", "core.i.ready"),
        (Elastic.__init__, '"valid", reset=True', '"valid"'),
    ],
    array_streams: [(Sequencer._count_room, "freed - beats", "freed")],
    array_memories: [(Sequencer.elaborate, 'Mux(ends_run, coming("pause"),', "Mux(ends_run, -1,")],
    axi_lite: [
        (AxiLiteTop.elaborate, "offered & ~accept & ~responding", "offered & ~accept"),
        (AxiLiteTop._inference, "Register.CONTROL) & ~busy", "Register.CONTROL)"),
    ],
    dma: [(DmaCore.elaborate, "is_last & ends_packet", "is_last")],
    reloading: [
        (Loader.elaborate, "taking & self.empty", "taking"),
        (Loader.elaborate, '"unfinished_key", reset_less=True', '"unfinished_key"'),
    ],
}
TestProofs = suite(FAULTS)
