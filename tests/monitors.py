"""Assertions, assumptions and covers around a component, and SymbiYosys to decide them.

The component's registers start at any value, and the first cycle has a reset. That stands for any
later reset too.
"""

import re
import subprocess
import sys
from pathlib import Path

from amaranth.back import rtlil
from amaranth.hdl import (
    Assert,
    Assume,
    Cat,
    ClockDomain,
    Const,
    Fragment,
    Module,
    Mux,
    Signal,
    Value,
)
from amaranth.lib import crc, fifo, memory, wiring

from neurofab.sim.simulators import fetched

SCRIPT = """
[options]
mode prove
aigsmt none

[engines]
abc pdr

[script]
read_rtlil top.il
proc
setattr -unset init top.*/w:*
prep -flatten -top top
{cuts}

[files]
top.il
"""


class Harness:
    """Elaborates `dut`, and keeps its inner components, queues and memories in `parts`."""

    def __init__(self, dut, monkeypatch, resets_again=False, free=(), queues=True):
        """The wires that match a pattern in `free` take any value, so the claims cover more."""
        self._script = SCRIPT.format(cuts="\n".join(f"cutpoint w:{each}" for each in free))
        self.dut, self.parts, self.m = dut, [], Module()
        for kind in (wiring.Component, fifo.FIFOInterface, crc.Processor):
            monkeypatch.setattr(kind, "__init__", self._recording(kind.__init__))
        self.m.submodules.dut = Fragment.get(dut, None)
        self.m.domains.sync = self._domain = ClockDomain()
        self.reset, self._claims, self._goals = self._domain.rst, [], []
        self._started = self.later(1, reset_less=True)
        self.m.d.comb += Assume(
            self._started | self.reset if resets_again else self._started != self.reset
        )
        for queue in self.find(fifo.FIFOInterface) * queues:
            self.claim(~queue.w_en | queue.w_rdy)

    def _recording(self, construct):
        def record(part, *arguments, **options):
            construct(part, *arguments, **options)
            self.parts.append(part)

        return record

    def find(self, kind):
        return [part for part in self.parts if isinstance(part, kind)]

    def later(self, value, **options):
        """One cycle later, and 0 after a reset."""
        signal = Signal(Value.cast(value).shape(), **options)
        self.m.d.sync += signal.eq(value)
        return signal

    def assume(self, condition):
        self.m.d.comb += Assume(self.reset | condition)

    def claim(self, condition, in_reset=False):
        self._claims.append(condition | ~self.reset if in_reset else condition | self.reset)

    def cover(self, condition):
        """All covers must be met in one run."""
        self._goals.append(self.ever(condition))

    def ever(self, condition):
        seen = Signal()
        self.m.d.sync += seen.eq(seen | condition)
        return seen

    def counter(self, most, up, down=0):
        count = Signal(range(most + 2))
        self.m.d.sync += count.eq(count + up - down)
        return count

    def within(self, cycles, waiting):
        """`waiting` is never high for more than so many cycles in a row."""
        count = Signal(range(cycles + 2))
        self.m.d.sync += count.eq(Mux(waiting, count + 1, 0))
        self.claim(count <= cycles)

    def held(self, valid, ready, payload):
        """AXI's rule for a source: what it offers stays until it is taken."""
        return ~self.later(valid & ~ready) | valid & (payload == self.later(payload))

    def reads_no_word_while_written(self, ram, is_used):
        """`is_used` is of the cycle in which the word comes out."""
        (write,) = ram.write_ports
        for read in ram.read_ports:
            self.claim(~(self.later(write.en & (write.addr == read.addr)) & is_used))

    def memories(self):
        return [each for each in self.find(memory.Memory) if each.write_ports]

    def holds(self, work, covers=False):
        """Whether the claims are proved. With `covers`: whether no run meets them all."""
        claims = [~Cat(self._goals).all() | self.reset] if covers else self._claims
        assert self._goals and self._claims
        self.m.d.comb += [Assert(each) for each in claims]
        pins = self.dut.signature.flatten(self.dut)
        ports = [self._domain.clk, self.reset, *(Value.cast(pin) for *_, pin in pins)]
        (work / "top.il").write_text(rtlil.convert(self.m, ports=ports, emit_src=False))
        (work / "top.sby").write_text(self._script)
        tools, sby = fetched("prover"), Path(sys.executable).with_name("yowasp-sby")
        paths = ["--yosys", tools / "yosys", "--abc", tools / "yosys-abc"]
        paths += ["--witness", tools / "yosys-witness"]
        output = subprocess.run(
            [sby, "-f", *paths, "top.sby"], cwd=work, capture_output=True, text=True, timeout=300
        ).stdout
        verdict = re.search(r"DONE \((PASS|FAIL)", output)
        assert verdict, output[-2000:]
        return verdict[1] == "PASS"


class Side:
    """One stream, whose vectors have `beats` beats. With `cuts`, `last` may end one early."""

    def __init__(self, h, valid, ready, payload, data, last, beats, cuts=False):
        self.valid, self.ready, self.payload, self.last = valid, ready, payload, last
        self.moves, beat = valid & ready, Signal(range(beats))
        self.is_first, self.is_final = beat == 0, beat == beats - 1
        self.ends = self.moves & (self.is_final | last & cuts)
        earlier = Signal(len(data) * (beats - 1))
        self.vector = Cat(earlier, data)  # on its final beat
        with h.m.If(self.moves):
            h.m.d.sync += [
                beat.eq(Mux(self.ends, 0, beat + 1)),
                earlier.eq(self.vector[len(data) :]),
            ]

    @classmethod
    def of(cls, h, stream, beats, cuts=False):
        p = stream.p
        return cls(h, stream.valid, stream.ready, p.as_value(), p.data, p.last, beats, cuts)

    @classmethod
    def on_pins(cls, h, prefix, beats, cuts=False, owner=None):
        owner = owner or h.dut
        pins = {x[8:]: getattr(owner, x) for x in owner.signature.members if prefix in x}
        valid, ready = pins.pop("valid"), pins.pop("ready")
        return cls(h, valid, ready, Cat(pins.values()), pins["data"], pins["last"], beats, cuts)


def answers_in_order(h, i, o, room, patience, tags=(0, 0), is_answered=1, may_wait=0):
    """Each vector that `is_answered` gets one whole answer, in its turn and with its tag.

    No more than `room` are ever under way, and a ready sink waits at most `patience` cycles.
    Returns how many vectors have ended and lack their answer.
    """
    h.assume(h.held(i.valid, i.ready, i.payload))
    h.claim(h.held(o.valid, o.ready, o.payload))
    arrives, tag = i.ends & is_answered, Value.cast(tags[0])
    waiting = h.counter(room, arrives, o.ends)
    queue = [Signal(len(tag)) for _ in range(room + 1)]
    entries = [Mux(waiting == k, tag, each) for k, each in enumerate(queue)]
    for held, now, behind in zip(queue, entries, [*entries[1:], Const(0)], strict=True):
        h.m.d.sync += held.eq(Mux(o.ends, behind, now))
    h.claim(waiting <= room)
    h.claim(~o.ends | (waiting != 0) | arrives)
    h.claim(~o.ends | (entries[0] == tags[1]))
    h.within(patience, (waiting != 0) & o.ready & ~o.valid)
    h.within(patience, (waiting == 0) & i.valid & ~i.ready & o.ready & ~Value.cast(may_wait))
    h.cover(h.ever(o.valid & ~o.ready) & h.ever(o.ends) & o.ends)
    return waiting
