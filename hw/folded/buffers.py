"""An array's two buffers, as `Placement` lays them out, and the state that they keep."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..logic import fields, ram, register, wire
from ..streams import beat_stream
from .program import Program


class Buffers(wiring.Component):
    """Gives each step its words: from the input ring, or from the hidden buffer.

    The state is the hidden buffer's delayed words. Clearing it wipes nothing: the steps since are
    counted, and a word that is older than that is not `live`.

    Latency: 1 cycle from a step to its words, and from a write to a step that may read it.

    Ports:
        `i`: words of input codes. It waits while the ring of `input_depth` words is full.
        `go`, `now`, `ends_step`: as the `Sequencer` gives them.
        `words`: the codes of the step's word, and of its second one if the program has any.
        `live`: there was a step, and its words are not from before the state was cleared.
        `flags`: those of the latest word of inputs that a step waited for.
        `result`: a beat of hidden results, for `slot` of the word at `address`, if `valid`.
        `results_end`: the last results of a step that counts have left the requantisers.
    """

    def __init__(self, program: Program, now: data.StructLayout, input_depth: int) -> None:
        self._program, self._input_depth = program, input_depth
        schedule, placement = program.schedule, program.schedule.placement
        run, self._ports = schedule.run, range(1 + bool(program.rotations[1]))
        self._clears = run.wiring.has_steps
        self._delays, self._depth = placement.longest_delay, placement.buffer_depth
        result = {
            "data": schedule.drains * run.hidden_width,
            "address": range(self._depth),
            "slot": range(schedule.columns // schedule.drains),
            "valid": 1,
        }
        super().__init__(
            {
                "i": In(beat_stream(schedule.columns, run.input_width, self._clears)),
                "go": In(1),
                "now": In(now),
                "ends_step": In(1),
                "words": Out(signed(run.operand_width)).array(len(self._ports), schedule.columns),
                "live": Out(1),
                "flags": Out(data.StructLayout({"overflow": 1, "dropped": 1, "clear": 1})),
                "result": In(data.StructLayout(result)),
                "results_end": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        columns = self._program.instructions.columns
        inputs = self._input_ring(m, [k for k in self._ports if not columns[f"hidden{k}"].all()])
        held = Signal(self.flags.shape(), name="held_flags", reset_less=True)
        arrived = Cat(inputs[0].overflow, inputs[0].dropped, inputs[0].clear if self._clears else 0)
        waited = register(m, self.go & self.now.waits, "waited")
        m.d.comb += self.flags.eq(Mux(waited, arrived, held))
        m.d.sync += held.eq(self.flags)

        went = register(m, self.go, "went", reset=True)
        bases, is_known = self._time(m, held) if self._delays else ((0, 0), 1)
        m.d.comb += self.live.eq(went & is_known)
        hidden = self._hidden(m, [k for k in self._ports if columns[f"hidden{k}"].any()], *bases)
        for port, word in zip(self._ports, self.words, strict=True):
            codes = hidden.get(port)
            if port in inputs:
                given = fields(inputs[port].data, self._program.schedule.run.input_width)
                is_hidden = register(m, self.now[f"hidden{port}"], f"from_hidden{port}")
                codes = (
                    map(Mux, [is_hidden] * len(given), codes, given, strict=True)
                    if codes
                    else given
                )
            m.d.comb += map(Value.eq, word, codes or (), strict=False)
        return m

    def _input_ring(self, m: Module, ports: list[int]) -> dict[int, Any]:
        depth, words = self._input_depth, self._program.schedule.inlet.array_beats
        write, reads = _memory(m, "inputs", self.i.p.shape(), depth, ports)
        head = Signal(range(depth))
        base = Signal(range(depth))
        stored = Signal(range(depth + 1))
        accepted = wire(m, self.i.valid & self.i.ready, "accepted")
        released = wire(m, self.go & self.now.releases, "released")
        m.d.comb += [
            self.i.ready.eq(~stored[-1]),  # the depth is a power of two
            write.en.eq(accepted),
            write.addr.eq(head),
            write.data.eq(self.i.p),
            *(read.addr.eq(base + self.now[f"address{k}"]) for k, read in reads.items()),
        ]
        filled = wire(m, stored + accepted, "filled", stored.shape())
        m.d.sync += [head.eq(head + accepted), stored.eq(Mux(released, filled - words, filled))]
        with m.If(released):
            m.d.sync += base.eq(base + words)
        return {port: read.data for port, read in reads.items()}

    def _time(self, m: Module, flags: Any) -> tuple[tuple[Value, Value], Value]:
        """What reads and writes add to their addresses, and whether a step's words are known.

        A step begins with inputs alone, which leaves a cycle to move on from the one before.
        """
        read_base = Signal(range(self._depth))
        write_base = Signal(range(self._depth))
        age = Signal(range(self._delays + 1))
        with m.If(register(m, self.go & self.ends_step, "step_ended", reset=True) & ~flags.dropped):
            m.d.sync += read_base.eq(read_base - 1)
            m.d.sync += age.eq(Mux(flags.clear, 1, age + (age != self._delays)))
        m.d.sync += write_base.eq(write_base - self.results_end)
        delays = [self.now[f"delay{port}"] for port in self._ports]
        is_delayed = register(m, Cat(delays).any(), "is_delayed")
        too_old = register(m, Cat(each > age for each in delays).any(), "too_old")
        return (read_base, write_base), ~too_old & ~(is_delayed & flags.clear)

    def _hidden(
        self, m: Module, ports: list[int], read_base: Any, write_base: Any
    ) -> dict[int, list[Value]]:
        """One memory for each beat of a word."""
        schedule, result = self._program.schedule, self.result
        words: dict[int, list[Value]] = {port: [] for port in ports}
        shape = range(max(self._depth, 2))
        at = {k: wire(m, self.now[f"address{k}"] + read_base, f"read{k}", shape) for k in ports}
        written = wire(m, result.address + write_base, "written", shape)
        for slot in range(schedule.columns // schedule.drains * bool(ports)):
            write, reads = _memory(m, f"hidden{slot}", len(result.data), self._depth, ports)
            m.d.comb += [
                write.en.eq(result.valid & (result.slot == slot)),
                write.addr.eq(written),
                write.data.eq(result.data),
            ]
            for port, read in reads.items():
                m.d.comb += read.addr.eq(at[port])
                words[port] += fields(read.data, schedule.run.hidden_width)
        return words


def _memory(m: Module, name: str, shape: Any, depth: int, ports: list[int]) -> tuple[Any, Any]:
    write, *reads = ram(m, name, shape, depth, len(ports))
    return write, dict(zip(ports, reads, strict=True))
