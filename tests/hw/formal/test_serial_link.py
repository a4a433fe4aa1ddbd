"""The parts of a board's link, in small sizes, for every behaviour of their neighbours."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import crc, stream, wiring

from monitors import Side
from neurofab.hw import Port
from neurofab.hw.board.executor import Executor
from neurofab.hw.board.frames import Frames
from neurofab.hw.board.protocol import (
    ACCESS_BYTES,
    CRC_BYTES,
    END,
    ESCAPE,
    ESCAPED_END,
    Command,
)
from neurofab.hw.board.uart import Receiver, Transmitter
from neurofab.hw.bus.registers import RegisterMap
from neurofab.hw.interface import Interface
from neurofab.model import Format
from proof_suite import suite

DIVISOR, FRAME_BYTES, PATIENCE = 4, 8, 3
TWO_BYTES = Port([Format(True, 8, 0)] * 2, 1)


def kept(h, value, when):
    """`value` as it was in the latest earlier cycle that had `when`."""
    signal = Signal(len(value))
    h.m.d.sync += signal.eq(Mux(when, value, signal))
    return signal


def count_since(h, restarts, counts, most):
    count = Signal(range(most + 2))
    h.m.d.sync += count.eq(Mux(restarts, 0, count + (counts & (count <= most))))
    return count


class Line(wiring.Component):
    i: wiring.In(stream.Signature(8))
    byte: wiring.Out(8)
    valid: wiring.Out(1)

    def elaborate(self, platform):
        m = Module()
        m.submodules += [sender := Transmitter(DIVISOR), receiver := Receiver(DIVISOR)]
        wiring.connect(m, wiring.flipped(self.i), sender.i)
        m.d.comb += [receiver.rx.eq(sender.tx), self.byte.eq(receiver.byte)]
        m.d.comb += self.valid.eq(receiver.valid)
        return m


def line(make):
    """Each byte arrives once and unchanged, if the line was first idle for a bit's time."""
    h = make(Line())
    i, arrives = h.dut.i, h.dut.valid
    h.assume(~i.valid | (count_since(h, 0, 1, DIVISOR) > DIVISOR))
    sends = i.valid & i.ready
    under_way, latest = h.counter(2, sends, arrives), kept(h, i.payload, sends)
    oldest = Mux(under_way == 1, latest, kept(h, latest, sends))
    h.claim((under_way <= 2) & (~arrives | (under_way != 0) & (h.dut.byte == oldest)))
    h.claim(~i.ready | (under_way <= 1))
    since = count_since(h, sends, 1, 10 * DIVISOR + 1)
    h.claim((since <= 10 * DIVISOR + 1) | i.ready & (under_way == 0))
    h.cover(arrives & (under_way == 2))
    return h


def vector_commands(make):
    """A command's bytes become one packet. Its answer's bytes and flag are given, once each."""
    h = make(Executor(Interface("core", TWO_BYTES, TWO_BYTES, 1, 1, 0), identity=0))
    dut, commands = h.dut, h.dut.commands
    i, o = (
        Side.on_pins(h, "s_axis", 2, owner=dut.core),
        Side.on_pins(h, "m_axis", 2, owner=dut.core),
    )
    takes = commands.valid & commands.ready
    h.assume(~dut.idle | (commands.payload == Command.VECTOR))
    h.assume(h.held(o.valid, o.ready, o.payload))
    h.claim(h.held(i.valid, i.ready, i.payload))
    unsent, unanswered = h.counter(1, takes & ~dut.idle, i.moves), h.counter(1, i.ends, o.ends)
    h.claim((unsent == i.valid) & (unanswered <= 1))
    is_right = (dut.core.s_axis_tdata == kept(h, commands.payload, takes)) & (i.last == i.is_final)
    h.claim(~i.valid | is_right)
    h.claim(o.moves == (o.valid & (unanswered == 1)))
    gives_flag = h.later(o.ends)
    h.claim(dut.gives == (o.moves | gives_flag))
    given = Mux(gives_flag, h.later(dut.core.m_axis_tuser), dut.core.m_axis_tdata)
    h.claim(~dut.gives | (dut.result == given))
    h.claim(commands.ready == ((unsent == 0) & (unanswered == 0) & ~gives_flag))
    h.cover(h.ever(gives_flag) & i.valid & ~i.ready)
    return h


def register_commands(make):
    """It keeps the rules of an AXI4-Lite master, with one request at a time."""
    face = Interface("core", TWO_BYTES, TWO_BYTES, 1, 1, 0, RegisterMap(1, inputs=2, outputs=2))
    h = make(Executor(face, identity=0))
    dut, pin = h.dut, lambda name: getattr(h.dut.core, f"s_axi_{name}")
    channels = {"aw": pin("awaddr"), "w": pin("wdata"), "ar": pin("araddr"), "b": 0}
    moves = {}
    for name, payload in (channels | {"r": pin("rdata")}).items():
        valid, ready = pin(f"{name}valid"), pin(f"{name}ready")
        (h.assume if name in ("b", "r") else h.claim)(h.held(valid, ready, payload))
        h.cover(moves.setdefault(name, valid & ready))
    h.assume(pin("awready") == pin("wready"))
    writes, reads = h.counter(1, moves["w"], moves["b"]), h.counter(1, moves["ar"], moves["r"])
    h.assume((pin("bvalid") <= writes) & (pin("rvalid") <= reads))
    h.claim((pin("awvalid") == pin("wvalid")) & (writes + reads + dut.idle <= 1))
    h.within(3, (pin("bvalid") | pin("rvalid")) & ~moves["b"] & ~moves["r"])

    takes = dut.commands.valid & dut.commands.ready
    command = kept(h, dut.commands.payload, takes & dut.idle)
    h.assume(~dut.idle | dut.commands.payload.matches(Command.WRITE, Command.READ, Command.WAIT))
    taken = count_since(h, dut.idle, takes, ACCESS_BYTES)
    given = count_since(h, dut.idle, dut.gives, 4)
    h.claim(~(pin("wvalid") | pin("arvalid")) | (taken == ACCESS_BYTES - 1))
    h.claim(~pin("wvalid") | (command == Command.WRITE))
    h.claim(~dut.gives | pin("rvalid") & (dut.result == pin("rdata").word_select(given[:2], 8)))
    h.claim(~(dut.idle & h.later(~dut.idle)) | (given == 4 * (command == Command.READ)))
    return h


class Unescaped:
    """Reads SLIP: `count` bytes of a frame have come, and with `comes`, `byte` is the next."""

    def __init__(self, h, raw, moves):
        self.ends, self.comes = moves & (raw == END), moves & ~raw.matches(END, ESCAPE)
        is_escaped = kept(h, raw == ESCAPE, moves)
        self.byte = Mux(is_escaped, Mux(raw == ESCAPED_END, END, ESCAPE), raw)
        self.count = count_since(h, self.ends, self.comes, FRAME_BYTES)
        self._harness = h

    def byte_at(self, place):
        return kept(self._harness, self.byte, self.comes & (self.count == place))


def between(h, begins, ends):
    """High from the cycle after `begins`, through that of `ends`."""
    signal = Signal()
    h.m.d.sync += signal.eq(begins | signal & ~ends)
    return signal


def frames(make):
    """A checked request is executed once, however often it comes, and gets its reply each time.

    Only number 0 is executed each time. The checksum may pass or fail at will.
    """
    h = make(Frames(FRAME_BYTES, PATIENCE), free=["*checksum.crc_reg"])
    dut, o, commands = h.dut, h.dut.o, h.dut.commands
    (checksum,), (buffer,), is_deaf = h.find(crc.Processor), h.memories(), Signal()
    request = Unescaped(h, dut.byte, dut.valid & ~is_deaf)
    reply = Unescaped(h, o.payload, o.valid & o.ready)
    closes = reply.ends & (reply.count != 0)

    executes, number = Signal(), request.byte_at(0)
    is_whole = request.ends & (request.count > CRC_BYTES) & (request.count < FRAME_BYTES)
    accepts = is_whole & checksum.match_detected & ((number == 0) | h.ever(executes))
    is_busy, last_number = between(h, accepts, closes), kept(h, number, executes)
    h.m.d.comb += executes.eq(accepts & ((number == 0) | (number != last_number)))
    h.m.d.comb += is_deaf.eq(is_busy | h.later(request.ends | closes) | ~h.later(1))

    length = kept(h, request.count - 1 - CRC_BYTES, executes)
    taken = count_since(h, executes, commands.valid & commands.ready, 2)
    is_executing = between(h, h.later(executes), (taken == length) & dut.idle | dut.stuck)
    h.claim(~commands.valid | is_executing & (taken < length))
    h.claim(~commands.valid | (taken != 0) | (commands.payload == request.byte_at(1)))
    h.claim(h.held(commands.valid, commands.ready | dut.stuck, commands.payload))

    given = count_since(h, executes, dut.gives, 2)
    h.assume(~dut.gives | is_executing & (given < 2))
    first_result = kept(h, dut.result, dut.gives & (given == 0))
    h.claim(h.held(o.valid, o.ready, o.payload) & (o.valid <= (is_busy & ~is_executing)))
    h.claim(~closes | (reply.count == 1 + given + CRC_BYTES) & (reply.byte_at(0) == last_number))
    h.claim(~closes | (given == 0) | (reply.byte_at(1) == first_result))
    h.within(CRC_BYTES + 1, is_busy & ~is_executing & ~o.valid)
    h.within(PATIENCE + 1, is_executing & ~dut.gives & ~(commands.valid & commands.ready))
    h.reads_no_word_while_written(buffer, commands.valid | o.valid & (o.payload != END))
    h.cover(o.valid & (given == 1) & (taken == 1))
    return h


FAULTS = {
    line: [(Receiver.elaborate, "timer.eq(self._divisor - 1)", "timer.eq(self._divisor - 2)")],
    vector_commands: [(Executor._vector_states, "m.If(core.s_axis_tready)", "m.If(1)")],
    register_commands: [(Executor._register_states, "m.If(core.s_axi_arready)", "m.If(1)")],
    frames: [
        (Frames.elaborate, "is_fetched & (at != received)", "at != received"),
        (Frames.elaborate, "greeted & (number != last_number)", "greeted"),
        (Frames.elaborate, "m.Else():", "m.Elif(o.ready):"),
    ],
}
TestProofs = suite(FAULTS)
