"""One array of MACs with its buffers: a vector in, a run of layers, a vector out."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from ..logic import count_round, delay, fields, ram, register, resized, wire
from ..streams import beat_stream
from .loader import table_writes
from .mac import Mac, column_skews
from .requantizer import Requantizer
from .schedule import FETCH_LATENCY, Schedule
from .sequencer import Sequencer
from .table_memory import TableMemory
from .tables import control_table, parameter_tables, weight_cells


class MacArray(wiring.Component):
    """Runs a `Schedule`: one array of MACs computes a run of layers.

        i -> input ring ---+                 weights     biases
                           +-> columns -> rows of MACs -> drain -> requantisers -+-> FIFO -> o
             hidden buffer +                                                     |
                   ^-------------------------------------------------------------+

    Latency: as `schedule.timeline` gives. `Stages` names the cycles within one step.

    Ports:
        `i`: words of `columns` codes. It waits while the ring of `input_depth` words is full.
        `o`: beats of `drains` codes. Back-pressure stops the last layer before the FIFO of
            `output_depth` beats could overrun.
        `writes`: only if reloadable. Rewrites a row of one of `tables`.
    """

    def __init__(self, schedule: Schedule, input_depth: int, output_depth: int) -> None:
        self._schedule, self._input_depth, self._output_depth = schedule, input_depth, output_depth
        run = schedule.run
        self.tables = parameter_tables(schedule, run.layers)
        super().__init__(
            {
                "i": In(beat_stream(schedule.columns, run.input_width)),
                "o": Out(beat_stream(schedule.drains, run.output_width)),
                **({"writes": In(table_writes(self.tables))} if run.reloadable else {}),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        schedule, run, stages = self._schedule, self._schedule.run, self._schedule.stages
        m.submodules.sequencer = control = Sequencer(
            schedule, self._input_depth, self._output_depth
        )
        # What the requantisers give, and where it belongs.
        results = [
            Signal(signed(run.finishes.output_width), name=f"result{k}")
            for k in range(schedule.drains)
        ]
        valid = Signal(name="result_valid")
        ends_layer = Signal()
        is_output = Signal()

        word = self._input_ring(m, control)
        operands = fields(word.data, run.input_width)
        from_input = register(m, control.first_layer, "from_input")
        if len(run.layers) > 1:
            hidden = self._hidden_buffer(m, control, results, valid, ends_layer, is_output)
            operands = [Mux(from_input, *pair) for pair in zip(operands, hidden, strict=True)]
        went = register(m, control.go, "went", reset=True)
        # A cycle without a step multiplies by 0, so the accumulators need no enable.
        operands = [
            register(m, Mux(went, x, 0), f"x{k}", signed(run.operand_width))
            for k, x in enumerate(operands)
        ]

        ended = register(m, control.go & control.last_word, "ended", reset=True)
        sums = self._drain(m, self._multiply(m, control, operands), ended)

        # A vector's flags come with its last input word, and stay until the next vector's do.
        input_flags = Signal(2, reset_less=True)
        with m.If(ended & from_input):
            m.d.sync += input_flags.eq(Cat(word.overflow, word.dropped))
        flags_stored = stages.read + 1
        input_overflow, dropped = delay(
            m, input_flags, stages.results - flags_stored, "input_flags"
        )

        bias_asked = stages.sums - FETCH_LATENCY  # so that a bias arrives with its sum
        reading = delay(m, control.draining, bias_asked - stages.read, "reading", reset=True)
        clipped, route = self._requantize(m, sums, reading, results)
        m.d.comb += [
            valid.eq(delay(m, reading, stages.results - bias_asked, "finishing", reset=True)),
            Cat(ends_layer, is_output).eq(route),
        ]

        overflowed = Signal()
        beat = Signal(self.o.p.shape(), name="output_beat")
        m.d.comb += [
            beat.data.eq(Cat(resized(each, run.output_width) for each in results)),
            beat.last.eq(ends_layer),
            beat.overflow.eq(overflowed | clipped | input_overflow),
            beat.dropped.eq(dropped),
        ]
        with m.If(valid):
            m.d.sync += overflowed.eq((overflowed | clipped) & ~(is_output & ends_layer))
        m.submodules.outputs = fifo = SyncFIFOBuffered(
            width=len(beat.as_value()), depth=self._output_depth
        )
        m.d.comb += [
            fifo.w_data.eq(beat),
            fifo.w_en.eq(valid & is_output),
            self.o.p.eq(fifo.r_data),
            self.o.valid.eq(fifo.r_rdy),
            fifo.r_en.eq(self.o.ready),
            control.output_taken.eq(self.o.valid & self.o.ready),
        ]
        return m

    def _input_ring(self, m: Module, control: Sequencer) -> Any:
        """Holds each vector until the first layer's last group has read it."""
        depth = self._input_depth
        write, read = ram(m, "inputs", self.i.p.shape(), depth)
        head = Signal(range(depth))
        base = Signal(range(depth))
        stored = Signal(range(depth + 1))
        accepted = wire(m, self.i.valid & self.i.ready, "accepted")
        released = wire(m, control.go & control.first_layer & control.last_group, "released")
        m.d.comb += [
            self.i.ready.eq(~stored[-1]),  # the depth is a power of two
            control.input_written.eq(accepted),
            write.en.eq(accepted),
            write.addr.eq(head),
            write.data.eq(self.i.p),
            read.addr.eq(base + control.word),
        ]
        m.d.sync += head.eq(head + accepted)
        with m.If(accepted != released):
            m.d.sync += stored.eq(stored + Mux(accepted, 1, -1))
        with m.If(released & control.last_word):
            m.d.sync += base.eq(base + self._schedule.inlet.array_beats)
        return read.data

    def _hidden_buffer(
        self,
        m: Module,
        control: Sequencer,
        results: list[Signal],
        valid: Value,
        ends_layer: Value,
        is_output: Value,
    ) -> list[Value]:
        """Two halves, which the layers write and read in turn."""
        schedule, width = self._schedule, self._schedule.run.hidden_width
        slots = schedule.columns // schedule.drains
        slot = Signal(range(slots))
        most_words = max(layer.words for layer in schedule.layers[1:])
        word = Signal(range(max(most_words, 2)), name="hidden_word")
        half = Signal(int(len(schedule.layers) > 2))
        writing = wire(m, valid & ~is_output, "writing")
        completes = wire(m, writing & ((slot == slots - 1) | ends_layer), "completes")
        m.d.comb += control.hidden_written.eq(completes)
        with m.If(writing):
            m.d.sync += slot.eq(Mux(completes, 0, slot + 1))
        with m.If(completes):
            m.d.sync += word.eq(Mux(ends_layer, 0, word + 1))
        with m.If(valid & ends_layer):
            m.d.sync += half.eq(~half & ~is_output)

        values = []
        for k in range(slots):
            write, read = ram(m, f"hidden{k}", schedule.drains * width, 1 << len(word) + len(half))
            m.d.comb += [
                write.en.eq(writing & (slot == k)),
                write.addr.eq(Cat(word, half)),
                write.data.eq(Cat(resized(each, width) for each in results)),
                read.addr.eq(Cat(resized(control.word, len(word)), ~control.layer[0])),
            ]
            values += fields(read.data, width)
        return values

    def _multiply(self, m: Module, control: Sequencer, operands: list[Signal]) -> list[Value]:
        """Each row's running total."""
        schedule, run = self._schedule, self._schedule.run
        skews = column_skews(schedule.columns)
        lagged = [delay(m, x, skew, x.name) for x, skew in zip(operands, skews, strict=True)]
        accumulating = schedule.stages.totals - 1  # where a step's products meet the accumulator
        restart = delay(m, control.word == 0, accumulating, "restart")
        macs = []
        for row, live in enumerate(schedule.live):
            mac = Mac(live.tolist(), run.operand_width, run.weight_width, schedule.sum_widths[0])
            m.submodules[f"mac{row}"] = mac
            m.d.comb += [mac.restart.eq(restart), *map(Value.eq, mac.x, lagged)]
            macs.append(mac)
        steps = [control.step]
        for index, (skew, cells) in enumerate(weight_cells(schedule).items()):
            while len(steps) <= skew:
                steps.append(register(m, steps[-1], f"step_d{len(steps)}"))
            weights = fields(self._read(m, index, steps[skew]), run.weight_width)
            for row, column, weight in zip(*cells, weights, strict=True):
                m.d.comb += macs[row].w[column].eq(register(m, weight, f"w{row}_{column}"))
        return [mac.total for mac in macs]

    def _read(self, m: Module, index: int, address: Value) -> Value:
        """A row of one of `tables`, a clock later."""
        table, writable = self.tables[index], self._schedule.run.reloadable
        memory = TableMemory(table.fields, table.field_bits, table.name, writable)
        m.submodules[f"{table.name}_memory"] = memory
        m.d.comb += memory.address.eq(address)
        if writable:
            m.d.comb += [
                memory.write.eq(self.writes.enables[index]),
                memory.write_address.eq(self.writes.address),
                memory.write_data.eq(self.writes.data),
            ]
        return memory.data

    def _drain(self, m: Module, totals: list[Value], ended: Value) -> list[Value]:
        """Takes over a finished group's totals, and shifts them out to the requantisers."""
        schedule = self._schedule
        if schedule.group_beats == 1:
            return totals
        load = delay(m, ended, schedule.stages.totals - schedule.stages.read, "load")
        held = [Signal.like(totals[0], name=f"sum{k}", reset_less=True) for k in range(len(totals))]
        for row, total in enumerate(totals):
            behind = row + schedule.drains
            m.d.sync += held[row].eq(Mux(load, total, held[behind if behind < len(held) else row]))
        return held[: schedule.drains]

    def _requantize(
        self, m: Module, sums: list[Value], reading: Value, results: list[Signal]
    ) -> tuple[Value, Value]:
        """Drives `results`. Returns whether any clipped, and their (ends_layer, is_output) bits."""
        schedule, run = self._schedule, self._schedule.run
        controls = control_table(schedule)
        beat = Signal(range(len(controls)), name="neuron_beat")
        with m.If(reading):
            count_round(m, beat, len(controls))
        mode_width = run.finishes.mode_layout.size
        widths = [*[mode_width] * schedule.drains, 1, 1]
        m.submodules.modes_memory = modes = TableMemory(controls, widths, "modes")
        m.d.comb += modes.address.eq(beat)
        entry = register(m, modes.data, "entry")
        biases = fields(register(m, self._read(m, -1, beat), "bias"), run.bias_width)
        clipped = []
        for k, (total, bias, result) in enumerate(zip(sums, biases, results, strict=True)):
            lane = Requantizer(run.finishes, schedule.sum_widths[1])
            m.submodules[f"requantizer{k}"] = lane
            m.d.comb += [
                lane.total.eq(total),
                lane.bias.eq(bias),
                lane.mode.eq(entry[k * mode_width : (k + 1) * mode_width]),
                result.eq(lane.y),
            ]
            clipped.append(lane.overflow)
        return Cat(clipped).any(), delay(m, entry[-2:], run.finishes.latency, "route")
