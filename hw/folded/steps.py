"""One job on an array of a given shape: its groups of neurons, and the steps that sum each.

A step multiplies one word by a block of weights, and a block of zeros gets no step. A job with
products of two values has smaller groups. Each neuron then has a *product lane*: the first
multiplier of its row, which can take any code of a word, and a code of a second word.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...model.formats import Codes
from .gearbox import EMPTY
from .jobs import Terms
from .placement import PlacedJob


@dataclass(frozen=True, eq=False)
class Steps:
    """In the order in which they run. Lane k takes column `(k + rotation) % columns` of a word."""

    group: Codes
    read: Codes
    rotation: Codes  # EMPTY where the lanes are ordinary multipliers
    second_read: Codes  # EMPTY where there is none
    second_rotation: Codes


@dataclass(frozen=True, eq=False)
class JobSteps:
    placed: PlacedJob
    layout: Codes  # the neuron that each requantiser finishes in each beat, or EMPTY
    group_size: int  # in neurons
    columns: int
    input_words: int  # that the first group must read, with weights or not

    @cached_property
    def beats(self) -> Codes:
        """Of each group's results."""
        most = self.group_size // self.layout.shape[1]
        return np.minimum(np.arange(len(self.layout), 0, -most), most)

    @cached_property
    def lengths(self) -> Codes:
        """Each group's number of steps."""
        return np.bincount(self.steps.group)

    @property
    def steps(self) -> Steps:
        return self._ordered[0]

    def cells(self) -> list[tuple[Terms, Codes, Codes, Codes]]:
        """The terms outside the lanes, and those in them: with the step, row and column of each."""
        placed, terms = self.placed, self.placed.job.terms
        plain, in_lanes = terms, terms[:0]
        if placed.job.uses_lanes:
            plain, in_lanes = terms[terms.alignment == 0], terms[terms.alignment != 0]
        group, row = np.divmod(self._places[plain.neuron], self.group_size)
        blocks, place = self._blocks, self._ordered[1]
        step = place[np.searchsorted(blocks, group * len(placed.word) + placed.read[plain.source])]
        lane = self._places[in_lanes.neuron] % self.group_size
        return [
            (plain, step, row, placed.column[plain.source]),
            (in_lanes, place[len(blocks) + self._lane_steps[1]], lane, np.zeros_like(lane)),
        ]

    @cached_property
    def originals(self) -> Codes:
        """For each step, the one whose weights it uses. A convolution repeats whole groups."""
        steps = np.arange(len(self.steps.group))
        if self.placed.job.is_full:
            return steps
        weights = np.zeros((len(steps), self.group_size, self.columns), dtype=np.int64)
        for terms, *cell in self.cells():
            weights[*cell] = terms.weight
        starts, seen = np.cumsum(self.lengths) - self.lengths, dict[bytes, int]()
        groups = zip(np.split(weights, starts[1:]), starts.tolist(), strict=True)
        first = [seen.setdefault(blocks.tobytes(), start) for blocks, start in groups]
        return steps + (first - starts)[self.steps.group]

    @cached_property
    def _places(self) -> Codes:
        return np.flatnonzero(self.layout.ravel() != EMPTY)

    @cached_property
    def _blocks(self) -> Codes:
        """The pairs of a group and a read that get an ordinary step, as flat indices."""
        placed = self.placed
        used = np.full((len(self.beats), len(placed.word)), placed.job.is_full)
        if not placed.job.is_full:
            neuron, read = placed.needs
            used[self._places[neuron] // self.group_size, read] = True
        elif self.input_words:
            used[1:] = np.isin(np.arange(len(placed.word)), placed.read[: len(placed.job.sources)])
        used[0, : self.input_words] = True
        is_idle = used.sum(axis=1) == 0  # it still needs one step, to give its biases
        is_idle[self._lane_steps[0][:, 0]] = False
        used[is_idle, 0] = True
        return np.flatnonzero(used)

    @cached_property
    def _lane_steps(self) -> tuple[Codes, Codes]:
        """A row for each step in the lanes, as `Steps` has them, and the step of each term."""
        placed, job = self.placed, self.placed.job
        if not job.uses_lanes:
            return np.zeros((0, 5), dtype=np.int64), np.zeros(0, dtype=np.int64)
        terms = job.terms[job.terms.alignment != 0]
        group, lane = np.divmod(self._places[terms.neuron], self.group_size)
        keys = [group]
        for source in (terms.source, terms.factor):
            found = (placed.read[source], (placed.column[source] - lane) % self.columns)
            keys += [np.where(source == EMPTY, EMPTY, each) for each in found]
        steps, of_term = np.unique(np.column_stack(keys), axis=0, return_inverse=True)
        return steps, of_term.ravel()

    @cached_property
    def _ordered(self) -> tuple[Steps, Codes]:
        """All steps, and the place among them of each block and then of each lane step."""
        table = np.full((5, len(self._blocks)), EMPTY)
        table[:2] = np.divmod(self._blocks, len(self.placed.word))
        if not self.placed.job.uses_lanes:
            return Steps(*table), np.arange(len(self._blocks))
        table = np.hstack([table, self._lane_steps[0].T])
        order = np.argsort(table[0], kind="stable")
        return Steps(*table[:, order]), np.argsort(order)
