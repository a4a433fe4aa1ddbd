"""The folded core as plain data: its arrays, with their exact latency, interval and buffers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...model.fixed import FixedNetwork
from ..heads import head_departures
from ..ports import Port
from .schedule import Schedule, Timing


@dataclass(frozen=True, eq=False)
class Plan:
    """A chain of arrays that together compute a network."""

    network: FixedNetwork
    input: Port
    output: Port
    arrays: Sequence[Schedule]

    @property
    def multipliers(self) -> int:
        return sum(int(array.live.sum()) for array in self.arrays)

    @cached_property
    def timing(self) -> Timing:
        """Follows one vector through an idle core. Pacing makes every later one do the same."""
        times = np.arange(self.input.beats) + 1
        interval = max(array.interval for array in self.arrays)
        input_lives, reserved, taken = [], [], []
        for array in self.arrays:
            times = array.inlet.departures(times)
            taken.append(int(times[-1]))
            timeline = array.timeline(times)
            input_lives.append(timeline.inputs_released - int(times[0]) + 1)
            reserved.append(timeline.outputs_reserved)
            times = array.outlet.departures(timeline.departures)
        ends = [*taken[1:], int(times[-1])]
        output_lives = [end - start + 1 for start, end in zip(reserved, ends, strict=True)]
        if self.network.head:
            times = head_departures(self.network.head, self.arrays[-1].outlet.dense, times)
        return Timing(int(times[-1]), interval, input_lives, output_lives)

    def buffer_depths(self, index: int) -> tuple[int, int]:
        """An array's input words and output beats that let it run at full rate without a stall."""
        array, timing = self.arrays[index], self.timing
        inputs, outputs = (
            -(-lives[index] // timing.interval)
            for lives in (timing.input_lives, timing.output_lives)
        )
        words = inputs * array.run.wiring.steps * array.inlet.array_beats
        beats = outputs * array.outlet.array_beats + array.group_beats
        return 1 << max(words - 1, 1).bit_length(), max(beats, 3)
