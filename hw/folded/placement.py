"""Where each value lies in an array's buffers, which hold words of `columns` codes.

A step's inputs are in the input ring, and all else is in the hidden buffer. There, a word that is
read up to D steps late has D + 1 addresses in a row. All addresses move down by one after each
step, so that what was written at address a is found at a + d when it is d steps old.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...model.formats import Codes
from .gearbox import EMPTY, Gearing
from .jobs import Job, LayerRun


@dataclass(frozen=True, eq=False)
class PlacedJob:
    """A job with its *reads*: the words that it takes, the inputs first and then the oldest."""

    job: Job
    slots: Codes  # where each neuron's result lies in its value, unless that is the output
    value: Codes  # of each read
    delay: Codes
    word: Codes
    read: Codes  # of each source
    column: Codes

    @cached_property
    def needs(self) -> tuple[Codes, Codes]:
        """Pairs of a neuron and a read in which it has a term, outside the product lanes."""
        terms = self.job.terms[self.job.terms.alignment == 0]
        pairs = np.unique(terms.neuron * len(self.word) + self.read[terms.source])
        return np.divmod(pairs, len(self.word))


@dataclass(frozen=True)
class Region:
    """The hidden buffer's addresses for one value."""

    start: int
    words: int
    stride: int  # from one word to the next

    @property
    def stop(self) -> int:
        return self.start + self.words * self.stride


@dataclass(frozen=True, eq=False)
class Placement:
    jobs: list[PlacedJob]
    stepped: int  # how many of the jobs run at each step of a sequence
    regions: dict[int, Region]

    @property
    def depth(self) -> int:
        return max((each.stop for each in self.regions.values()), default=0)

    @property
    def longest_delay(self) -> int:
        return max((each.stride for each in self.regions.values()), default=1) - 1

    @property
    def buffer_depth(self) -> int:
        """With delays it is a power of two, so that addresses wrap by themselves."""
        return 1 << (self.depth - 1).bit_length() if self.longest_delay else self.depth

    def addresses(self, placed: PlacedJob) -> tuple[Codes, Codes]:
        """Each read's address, in the ring or the hidden buffer, and its region's stride."""
        regions = [self.regions.get(value, Region(0, 0, 1)) for value in placed.value.tolist()]
        starts, strides = np.array([(each.start, each.stride) for each in regions]).T
        return starts + placed.word * strides + placed.delay, strides


def placement(run: LayerRun, inlet: Gearing, lanes: int) -> Placement:
    key = (inlet.dense, inlet.slots, lanes if run.alignments else 1)
    if key not in run.placements:  # a planner asks again for each number of rows
        run.placements[key] = _place(run, inlet, key[-1])
    return run.placements[key]


def _place(run: LayerRun, inlet: Gearing, lanes: int) -> Placement:
    wiring, jobs = run.wiring, list(run.jobs)
    stepped = min(wiring.stepped_layers, len(jobs))
    # Several steps of a narrow input share a word, or a window would use only one column.
    packed = max(min(inlet.slots // inlet.count, wiring.depths[0]), 1)
    copy = run.copy_job(packed) if run.keeps_inputs else None
    if copy:
        # Second, where the array would else wait for the first job's results.
        jobs.insert(min(stepped, len(jobs) - 1, 1), copy)
        stepped += 1
    slots = {job.value: _slots(job, jobs, lanes) for job in jobs}
    slots[0] = np.flatnonzero(inlet.layout.ravel() != EMPTY)
    placed = []
    for index, job in enumerate(jobs):
        # The first job reads every input, so that all else can count on them and their flags.
        inputs = [] if index else [[(0, 0, k, 0) for k in range(inlet.count)]]
        value, delay, element, turn = np.vstack([job.sources, *inputs]).T
        if copy:
            newest = int(index < stepped)  # the delay at which the copy is first used
            moved = (value == 0) & (delay >= newest)
            back = np.where(moved, (delay - newest) % packed, 0)
            value = np.where(moved, copy.value or 0, value)
            delay, element = delay - back, element + back * inlet.count
        slot = np.empty_like(element)
        for each in np.unique(value).tolist():
            slot[value == each] = slots[each][element[value == each]]
        word, column = np.divmod(slot, inlet.slots)
        keys = np.column_stack([np.minimum(value, 1), turn, -delay, value, word])
        reads, read = np.unique(keys, axis=0, return_inverse=True)
        placed.append(
            PlacedJob(
                job, slots[job.value], reads[:, 3], -reads[:, 2], reads[:, 4], read.ravel(), column
            )
        )
    return Placement(placed, stepped, _allocate(placed, inlet.slots))


def _slots(job: Job, readers: list[Job], lanes: int) -> Codes:
    """With gaps, so that each factor of a product begins a group: across two words it is slower."""
    slots = np.arange(len(job.finishes))
    starts = {x for reader in readers for value, x in reader.factor_starts if value == job.value}
    for start in sorted(starts):
        slots[start:] += -slots[start] % lanes
    return slots


def _allocate(jobs: list[PlacedJob], columns: int) -> dict[int, Region]:
    """The lowest free addresses for each value. One with no delay frees them after its last use."""
    delays, last_use = dict[int, int](), dict[int, int]()
    for index, placed in enumerate(jobs):
        for value, delay in {*zip(placed.value.tolist(), placed.delay.tolist(), strict=True)}:
            delays[value], last_use[value] = max(delays.get(value, 0), delay), index
    regions: dict[int, Region] = {}
    made = [(index, each.job, int(each.slots[-1])) for index, each in enumerate(jobs)]
    for index, job, last in sorted(made, key=lambda each: not delays.get(each[1].value or 0)):
        if job.value is None:
            continue
        region = Region(0, last // columns + 1, delays.get(job.value, 0) + 1)
        size = region.stop
        for value, other in sorted(regions.items(), key=lambda each: each[1].start):
            is_live = other.stride > 1 or last_use.get(value, 0) >= index
            if is_live and other.start < region.start + size and region.start < other.stop:
                region = Region(other.stop, region.words, region.stride)
        regions[job.value] = region
    return regions
