"""Takes an array through its program, and holds it back until each step is safe."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..logic import shape_holding, wire
from .control import columns_of, read_row, row_counter
from .program import Program

_OWN = ("pause", "skip", "steps", "rounds", "beats", "emits", "stride")


class Sequencer(wiring.Component):
    """Takes one step a clock, but for the program's pauses, and for waits on the two streams.

    Nothing after it can stall, so the datapath needs no clock enable.

        program memory -> next instruction -> this instruction, with its counters -> step

    Latency: 1 cycle from an input's pulse to the step that waited for it, and 2 from a reset.

    Ports:
        `input_written`: pulses when a word is written to the input ring.
        `output_taken`: pulses when a beat leaves the output FIFO.
        `go`: the step that the next five describe happens in this cycle.
        `now`: what it reads and what its lanes do, by the names in `Program`.
        `weight_row`: its row in the weight memories.
        `starts_group`, `ends_group`: it is its group's first, or last.
        `ends_step`: it is the last for one step of the network.
        `draining`: high for one cycle per beat of results, from the one after a group's last step.
    """

    def __init__(self, program: Program, input_depth: int, output_depth: int) -> None:
        self._program, self._input_depth, self._output_depth = program, input_depth, output_depth
        columns, schedule = program.instructions.columns, program.schedule
        now = {name: range(int(x.max()) + 1) for name, x in columns.items() if name not in _OWN}
        now["address0"] = range(max(schedule.placement.depth, schedule.inlet.array_beats))
        super().__init__(
            {
                "input_written": In(1),
                "output_taken": In(1),
                "go": Out(1),
                "now": Out(data.StructLayout(now)),
                "weight_row": Out(range(max(schedule.weight_depth, 2))),
                "starts_group": Out(1, init=1),
                "ends_group": Out(1),
                "ends_step": Out(1),
                "draining": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        table, schedule = self._program.instructions, self._program.schedule
        steps = schedule.run.wiring.steps

        def counter(name: str, init: int | None = None) -> Signal:
            shape = shape_holding(-1, int(table.columns[name].max()), init or 0)
            return Signal(shape, name=f"{name}_left", init=init or 0, reset_less=init is None)

        # After a reset, the first two instructions are fetched during a pause.
        priming = Signal(2, init=0b11)
        pause, steps_left, rounds_left = (
            counter("pause", init=1),
            counter("steps"),
            counter("rounds"),
        )
        is_last = steps_left[-1]
        ends_run = wire(m, self.go & is_last, "ends_run")
        is_new = wire(m, rounds_left[-1] | priming[0], "takes_next")
        starts_run = wire(m, ends_run | priming[0], "starts_run")
        fetches = wire(m, starts_run & is_new, "fetches")

        row, _ = row_counter(m, "instruction", fetches, table.stepped, table.depth, steps)
        fetched = read_row(m, "program", table, row, fetches)
        held = Signal(len(fetched), name="instruction_bits", reset_less=True)
        ahead, now = columns_of(m, "next", table, fetched), columns_of(m, "this", table, held)
        address = Signal.like(self.now.address0, name="address", reset_less=True)

        def coming(name: str) -> Value:
            return Mux(is_new, ahead[name], now[name])

        m.d.sync += priming.eq(priming >> 1)
        with m.If(fetches):
            m.d.sync += held.eq(fetched)
        with m.If(starts_run):
            m.d.sync += [steps_left.eq(coming("steps")), address.eq(coming("address0"))]
            m.d.sync += rounds_left.eq(Mux(is_new, ahead["rounds"], rounds_left - 1))
        with m.Elif(self.go):
            m.d.sync += [steps_left.eq(steps_left - 1), address.eq(address + now["stride"])]
        m.d.sync += pause.eq(Mux(ends_run, coming("pause"), pause - ~pause[-1]))

        shown = now | {"address0": address, "releases": now["releases"] & is_last}
        m.d.comb += [self.now[name].eq(x) for name, x in shown.items() if name not in _OWN]
        starts_over = wire(m, is_new & ahead["waits"], "starts_over")
        with m.If(self.go | priming[0]):
            following = self.weight_row + Mux(is_last, coming("skip") + 1, 1)
            m.d.sync += self.weight_row.eq(Mux(priming[0] | is_last & starts_over, 0, following))
        m.d.comb += self.ends_step.eq(is_last & starts_over)
        m.d.comb += self.ends_group.eq(is_last & now["beats"].any())
        with m.If(self.go):
            m.d.sync += self.starts_group.eq(self.ends_group)

        has_input = self._count_inputs(m, self.go & now["waits"])
        has_room = self._count_room(m, ends_run & now["emits"], now["beats"])
        is_blocked = now["waits"] & ~has_input | now["emits"] & is_last & ~has_room
        m.d.comb += self.go.eq(pause[-1] & ~is_blocked)
        self._drain(m, now["beats"])
        return m

    def _count_inputs(self, m: Module, read: Value) -> Value:
        """Whether more words were written than read. The count is one low, so its sign tells."""
        count = Signal(range(-1, self._input_depth), init=-1, name="input_words")
        with m.If(self.input_written != read):
            m.d.sync += count.eq(count + Mux(self.input_written, 1, -1))
        return ~count[-1]

    def _count_room(self, m: Module, reserves: Value, beats: Value) -> Value:
        """Whether the FIFO has room for a whole group. The count is of the room beyond that."""
        most = self._program.schedule.group_beats
        spare = self._output_depth - most
        room = Signal(range(-most, spare + 1), init=spare)
        freed = wire(m, room + self.output_taken, "freed", room.shape())
        m.d.sync += room.eq(Mux(reserves, freed - beats, freed))
        return ~room[-1]

    def _drain(self, m: Module, beats: Value) -> None:
        """The schedule never ends a group while the one before drains."""
        to_drain = Signal(signed(self._program.schedule.group_beats.bit_length() + 1), init=-1)
        ended = self.go & self.ends_group
        m.d.sync += to_drain.eq(Mux(ended, beats - 1, to_drain - self.draining))
        m.d.comb += self.draining.eq(~to_drain[-1])
