"""What one array of MACs does in each cycle, and when its results are ready.

An array has `rows` neurons by `columns` inputs. A job's neurons are taken in groups. A group takes
one step for each word that it reads, and its sums then drain through `drains` requantisers while
the next group runs. Nothing in the array can stall, so every wait for an earlier result is known
in advance: it is a pause before the group.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...model.formats import Codes
from .gearbox import EMPTY, Gearing, group_ends, spaced
from .jobs import LayerRun
from .mac import mac_latency
from .multipliers import Build
from .placement import Placement, placement
from .steps import JobSteps

FETCH_LATENCY = 2  # a memory's read, then a register
FIFO_LATENCY = 2
_LONG_AGO = -(1 << 40)


@dataclass(frozen=True)
class ArrayShape:
    layers: int
    rows: int
    columns: int
    drains: int


@dataclass(frozen=True)
class Stages:
    """An array's pipeline: how many cycles after a group's last step each thing is there.

    `MacArray` delays its control signals by differences of these, and `timeline` counts with them.
    """

    read = 1  # the memories give the step's words, and the sequencer starts `draining`
    totals: int  # the accumulators hold the group's totals
    sums: int  # the first of them enter the requantisers
    results: int  # and leave them


@dataclass(frozen=True)
class Timing:
    latency: int
    interval: int
    input_lives: list[int]  # for each array: cycles for which a vector holds its input buffer
    output_lives: list[int]


@dataclass(frozen=True)
class Timeline:
    """The cycles of one vector in an idle array."""

    inputs_released: int
    outputs_reserved: int
    departures: Codes


@dataclass(frozen=True)
class Pace:
    """The cycles of a step whose inputs are there, counted from its first group's last."""

    ends: list[Codes]  # for each job: of each group's last step
    early: list[bool]  # for each job: its results skip the cycles of the activation units
    period: int  # until the next step may do the same


@dataclass(frozen=True, eq=False)
class Schedule:
    """`drains` divides `rows`, and also `columns` if the array feeds itself."""

    run: LayerRun
    rows: int
    columns: int
    drains: int
    input_lanes: int
    output_lanes: int | None  # None if another array takes the results as they drain
    lane_beats: int = 1  # of results, from a group of the product lanes
    dsp_rows: int = 0  # of those with few bits in their weights, which are otherwise logic

    @cached_property
    def inlet(self) -> Gearing:
        return Gearing(self.run.wiring.sizes[0], self.input_lanes, self.columns, True)

    @cached_property
    def outlet(self) -> Gearing:
        lanes = self.output_lanes or self.drains
        return Gearing(self.run.wiring.ports[1], lanes, self.drains, False)

    @property
    def shape(self) -> ArrayShape:
        return ArrayShape(len(self.run.layers), self.rows, self.columns, self.drains)

    @property
    def sum_widths(self) -> tuple[int, int]:
        """Before and after the bias. A reload can put any weight into any slot, padding too."""
        run = self.run
        if not run.reloadable:
            return run.total_width, run.sum_width
        products = self.columns * max(int(job.lengths.max()) for job in self.jobs)
        total = (products << run.operand_width + run.weight_width - 2).bit_length() + 1
        total = max(total, run.total_width)
        return total, max(total, run.bias_width) + 1

    @property
    def group_beats(self) -> int:
        return self.rows // self.drains

    @cached_property
    def placement(self) -> Placement:
        return placement(self.run, self.inlet, self.lane_beats * self.drains)

    @cached_property
    def jobs(self) -> list[JobSteps]:
        jobs = []
        for placed in self.placement.jobs:
            layout = np.full((placed.slots[-1] // self.drains + 1, self.drains), EMPTY)
            layout.flat[placed.slots] = np.arange(len(placed.slots))
            layout = self.outlet.layout if placed.job.value is None else layout
            input_words = 0 if jobs else self.inlet.array_beats
            size = self.lane_beats * self.drains if placed.job.uses_lanes else self.rows
            jobs.append(JobSteps(placed, layout, size, self.columns, input_words))
        return jobs

    @cached_property
    def step_starts(self) -> list[int]:
        """The number of each job's first step, and then that of all steps."""
        return np.cumsum([0, *(len(job.steps.group) for job in self.jobs)]).tolist()

    @cached_property
    def weight_rows(self) -> Codes:
        """Each step's row of the weight memories. After a reload, no two need be the same."""
        if self.run.reloadable:
            return np.arange(self.step_starts[-1])
        parts = zip(self.jobs, self.step_starts, strict=False)
        originals = np.concatenate([job.originals + first for job, first in parts])
        return (np.cumsum(originals == np.arange(len(originals))) - 1)[originals]

    @property
    def weight_depth(self) -> int:
        return int(self.weight_rows.max()) + 1

    @cached_property
    def beat_starts(self) -> list[int]:
        """The number of each job's first beat of results, and then that of all beats."""
        return np.cumsum([0, *(len(job.layout) for job in self.jobs)]).tolist()

    @cached_property
    def stages(self) -> Stages:
        totals = FETCH_LATENCY + mac_latency(self.columns)
        sums = totals + (self.group_beats > 1)  # through the drain's registers, if there are any
        return Stages(totals, sums, sums + self.run.finishes.latency)

    @cached_property
    def pace(self) -> Pace:
        jobs, stepped = self.jobs, self.placement.stepped
        ends, early = list[Codes](), list[bool]()
        written: dict[int, Codes] = {}  # for each hidden value: when each of its words is
        period = -_LONG_AGO
        for index, job in enumerate(jobs):
            gaps = np.maximum(job.lengths, [jobs[index - 1].beats[-1], *job.beats[:-1]])
            earliest = np.full(len(gaps), _LONG_AGO)
            if index:
                when = self._readiness(job, written) - job.placed.delay * period
                earliest = self._earliest_ends(job, when)
            earliest[0] = max(earliest[0], ends[-1][-1] + gaps[0]) if index else 0
            ends.append(spaced(earliest, gaps))
            early.append(index > 0 and self._may_be_early(index, ends, early[-1]))
            if (value := job.placed.job.value) is not None:
                slots = self.columns // self.drains
                written[value] = group_ends(self._results(job, ends[-1], early[-1]), slots)
            if index == stepped - 1:
                period = self._period(ends, written)
        return Pace(ends, early, period)

    @cached_property
    def pauses(self) -> list[Codes]:
        """For each job: the idle cycles before each group."""
        ends = np.concatenate(self.pace.ends)
        before = self.pace.ends[self.placement.stepped - 1][-1] - self.pace.period
        idle = np.diff(ends, prepend=before) - np.concatenate([job.lengths for job in self.jobs])
        return np.split(idle, np.cumsum([len(each) for each in self.pace.ends[:-1]]))

    @cached_property
    def interval(self) -> int:
        """The fewest cycles between vectors that the array and its gearboxes allow."""
        steps, ends = self.run.wiring.steps, self.pace.ends
        after_steps = int(ends[-1][-1] - ends[self.placement.stepped - 1][-1])
        gearing = max(steps * self.inlet.narrow_beats, self.outlet.narrow_beats)
        return max(steps * self.pace.period + after_steps, gearing)

    def timeline(self, arrivals: Codes) -> Timeline:
        """`arrivals` are the cycles in which the input words are written."""
        words, ends = self.inlet.array_beats, self.pace.ends
        to_end = self.jobs[0].lengths[0] - np.arange(words)
        fed = (arrivals.reshape(-1, words) + to_end).max(axis=1)
        start = int(spaced(fed, np.full(len(fed), self.pace.period))[-1])
        index, step = self.last_input_read
        released = self._cycles(self.jobs[index], ends[index])[step]
        results = self._results(self.jobs[-1], ends[-1], self.pace.early[-1]) + FIFO_LATENCY
        return Timeline(start + int(released), start + int(ends[-1][0]), start + results)

    @cached_property
    def last_input_read(self) -> tuple[int, int]:
        """The job and its step after which the ring can forget a step's inputs."""
        for index in reversed(range(self.placement.stepped)):
            steps, is_input = self.jobs[index].steps, self.jobs[index].placed.value == 0
            reads = is_input[steps.read] | is_input[steps.second_read] & (
                steps.second_read != EMPTY
            )
            if reads.any():
                return index, int(np.flatnonzero(reads)[-1])
        raise AssertionError("the first job reads every input")

    @cached_property
    def live(self) -> NDArray[np.bool_]:
        """Which cells ever have a product or a weight other than 0. Only those get multipliers."""
        live = np.full((self.rows, self.columns), self.run.reloadable)
        for job in self.jobs:
            for terms, _, row, column in job.cells():
                used = terms.weight != 0
                live[row[used], column[used]] = True
        live[: self.product_lanes, 0] = True
        return live

    @cached_property
    def macs(self) -> list[tuple[Build, range]]:
        """How the rows' multipliers are built. A pair is two rows; any other entry is one."""
        operands, lanes = self.run.operands, self.product_lanes
        blocks = min(lanes + self.dsp_rows, self.rows) if operands.suit_logic else self.rows
        pairs = (blocks - lanes) // 2 * bool(operands.spacing)
        return [
            *((Build.DSP, range(row, row + 1)) for row in range(blocks - 2 * pairs)),
            *((Build.PAIR, range(row, row + 2)) for row in range(blocks - 2 * pairs, blocks, 2)),
            *((Build.LOGIC, range(row, row + 1)) for row in range(blocks, self.rows)),
        ]

    @cached_property
    def product_lanes(self) -> int:
        in_lanes = (job.cells()[1][2] for job in self.jobs if job.placed.job.uses_lanes)
        return max((int(rows.max()) + 1 for rows in in_lanes), default=0)

    def _may_be_early(self, index: int, ends: list[Codes], after_early: bool) -> bool:
        """No result may pass another. It takes logic, so it is only for a loop's many waits."""
        idle = ends[index][0] - ends[index - 1][-1] - self.jobs[index - 1].beats[-1]
        has_room = after_early or idle >= self.run.finishes.unit_latency > 0
        return bool(
            has_room and self.run.wiring.loops and not self.jobs[index].placed.job.has_units
        )

    def _period(self, ends: list[Codes], written: dict[int, Codes]) -> int:
        """Long enough for the last drain, and for each delayed read to find its word."""
        jobs = self.jobs
        gap = max(jobs[0].lengths[0], jobs[len(ends) - 1].beats[-1], jobs[-1].beats[-1])
        period = ends[-1][-1] + gap
        for job, its_ends in zip(jobs, ends, strict=False):
            if (delays := job.placed.delay).any():
                ready, cycles = self._readiness(job, written), self._cycles(job, its_ends)
                ready, delays = np.where(delays, ready, _LONG_AGO), np.maximum(delays, 1)
                for read in (job.steps.read, job.steps.second_read):
                    needed = -((cycles - ready[read]) // delays[read])
                    period = needed.max(initial=period, where=read != EMPTY)
        return int(period)

    def _readiness(self, job: JobSteps, written: dict[int, Codes]) -> Codes:
        """The first cycle for each of a job's reads, as if it had no delay."""
        placed = job.placed
        ready = np.full(len(placed.word), _LONG_AGO)
        for value in written.keys() & placed.value.tolist():
            ready[placed.value == value] = written[value][placed.word[placed.value == value]] + 1
        return ready

    def _earliest_ends(self, job: JobSteps, ready: Codes) -> Codes:
        ready = np.append(ready, _LONG_AGO)  # EMPTY indexes this
        ready = np.maximum(ready[job.steps.read], ready[job.steps.second_read])
        ends = ready - self._cycles(job, np.zeros_like(job.lengths))
        return np.maximum.reduceat(ends, np.cumsum(job.lengths) - job.lengths)

    def _cycles(self, job: JobSteps, ends: Codes) -> Codes:
        """Of each step, from those of the groups' last steps."""
        group = job.steps.group
        return (ends - np.cumsum(job.lengths))[group] + np.arange(1, len(group) + 1)

    def _results(self, job: JobSteps, ends: Codes, early: bool) -> Codes:
        """The cycle in which each beat leaves the requantisers."""
        beats = (ends[:, None] + np.arange(job.beats[0])).ravel()[: len(job.layout)]
        return beats + self.stages.results - early * self.run.finishes.unit_latency
