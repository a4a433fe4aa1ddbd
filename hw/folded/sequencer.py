"""Steps an array through its schedule, and holds it back until each step is safe."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..logic import select, wire
from .schedule import Schedule


class Sequencer(wiring.Component):
    """Takes one step a clock, unless it waits for a word, for the drain, or for room for results.

    Nothing after it can stall, so the datapath needs no clock enable.

    Latency: 1 cycle from an input's pulse to the step that waited for it.

    Ports:
        `input_written`, `hidden_written`: pulse when a whole word is written to that buffer.
        `output_taken`: pulses when a beat leaves the output FIFO.
        `go`: the step that the next six describe happens in this cycle.
        `step`: its number, which is its row in the weight memories.
        `layer`, `first_layer`: its layer within the run, and whether that is the first.
        `word`, `last_word`: the word of inputs that it reads, and whether that ends a group.
        `last_group`: its group of neurons is the layer's last.
        `draining`: high for one cycle per beat of results, from the one after a group's last step.
    """

    def __init__(self, schedule: Schedule, input_depth: int, output_depth: int) -> None:
        self._schedule, self._input_depth, self._output_depth = schedule, input_depth, output_depth
        most_words = max(layer.words for layer in schedule.layers)
        super().__init__(
            {
                "input_written": In(1),
                "hidden_written": In(1),
                "output_taken": In(1),
                "go": Out(1),
                "step": Out(range(schedule.steps)),
                "layer": Out(range(len(schedule.layers))),
                "word": Out(range(most_words)),
                "first_layer": Out(1, init=1),
                "last_word": Out(1, init=schedule.layers[0].words == 1),
                "last_group": Out(1, init=schedule.layers[0].groups == 1),
                "draining": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        schedule, layers = self._schedule, self._schedule.layers
        group = Signal(range(max(layer.groups for layer in layers)))
        first_group = Signal(init=1)
        last_layer = Signal(init=len(layers) == 1)

        def here(values: list[int]) -> Value:
            return select(self.layer, [int(value) for value in values])

        def next_layer(values: list[Any]) -> Value:
            return here([*values[1:], values[0]])

        ends_group = wire(m, self.go & self.last_word, "ends_group")
        beats = wire(
            m,
            Mux(
                self.last_group, here([layer.last_beats for layer in layers]), schedule.group_beats
            ),
            "beats",
        )
        # Only a layer's first group can be ahead of its inputs.
        reads = self.go & first_group
        most_hidden = max((layer.words for layer in layers[1:]), default=0)
        has_input = _credit(
            m, "input", self._input_depth, self.input_written, reads & self.first_layer
        )
        has_hidden = _credit(
            m, "hidden", most_hidden, self.hidden_written, reads & ~self.first_layer
        )
        fed = ~first_group | Mux(self.first_layer, has_input, has_hidden)

        to_drain = Signal(range(schedule.group_beats + 1))
        drain_busy = Signal()
        m.d.sync += [
            to_drain.eq(Mux(ends_group, beats, to_drain - self.draining)),
            drain_busy.eq(Mux(ends_group, beats > 1, to_drain > 2)),
            self.draining.eq(ends_group | drain_busy),
        ]

        # Room beyond one whole group's results, so that the sign bit alone says "wait".
        spare = self._output_depth - schedule.group_beats
        room = Signal(range(-schedule.group_beats, spare + 1), init=spare)
        freed = wire(m, room + self.output_taken, "freed", room.shape())
        m.d.sync += room.eq(Mux(ends_group & last_layer, freed - beats, freed))

        blocked = self.last_word & (drain_busy | last_layer & room[-1])
        m.d.comb += self.go.eq(fed & ~blocked)

        with m.If(self.go):
            m.d.sync += self.step.eq(self.step + 1)
            with m.If(~self.last_word):
                m.d.sync += self.word.eq(self.word + 1)
                m.d.sync += self.last_word.eq(
                    self.word == here([max(x.words - 2, 0) for x in layers])
                )
            with m.Elif(~self.last_group):
                m.d.sync += [
                    self.word.eq(0),
                    self.last_word.eq(here([layer.words == 1 for layer in layers])),
                    group.eq(group + 1),
                    first_group.eq(0),
                    self.last_group.eq(group == here([max(x.groups - 2, 0) for x in layers])),
                ]
            with m.Else():
                numbers = list(range(len(layers)))
                m.d.sync += [
                    self.word.eq(0),
                    self.last_word.eq(next_layer([layer.words == 1 for layer in layers])),
                    group.eq(0),
                    first_group.eq(1),
                    self.last_group.eq(next_layer([layer.groups == 1 for layer in layers])),
                    self.layer.eq(next_layer(numbers)),
                    self.first_layer.eq(last_layer),
                    last_layer.eq(next_layer([number == numbers[-1] for number in numbers])),
                ]
                with m.If(last_layer):
                    m.d.sync += self.step.eq(0)
        return m


def _credit(m: Module, name: str, most: int, written: Value, read: Value) -> Value:
    """Whether more words were written than read. The count is kept one low, so its sign tells."""
    count = Signal(range(-1, most), init=-1, name=f"{name}_words")
    with m.If(written != read):
        m.d.sync += count.eq(count + Mux(written, 1, -1))
    return ~count[-1]
