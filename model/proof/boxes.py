"""Branch and bound: halve the boxes whose bounds are worst, until a budget is spent."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple, Self

import numpy as np

from ..activations import Floats
from ..formats import Codes
from .backward import Backward
from .circuit import Circuit
from .curves import Range
from .forward import Pass

WORKERS = min(os.process_cpu_count() or 1, 16)
_CHUNK_WORK, _MOST_IN_CHUNK = 8_000_000, 1024
_LARGE_BLOCK = 31 << 20
_MOST_CHUNKS = 16  # in a round, so that it is short
_MOST_INFLUENCES = 256  # beyond which the backward pass costs more than it gives
_SETTLED = 0.003  # of a box's bound: what halving could still gain


class Boxes(NamedTuple):
    """They cover the envelope, for each age. Each of their bounds has an input to halve."""

    low: Floats
    high: Floats
    ages: Codes
    bounds: Floats
    axes: Codes  # -1 where halving would gain nothing

    def taken(self, which: Codes | slice) -> Boxes:
        return Boxes(*(each[which] for each in self))

    @classmethod
    def joined(cls, parts: list[Self]) -> Boxes:
        return Boxes(*map(np.concatenate, zip(*parts, strict=True)))


# Gives the `bounds`, and for each input what halving it might take off each.
Measure = Callable[[Pass], tuple[Floats, Floats]]


def errors(forward: Pass) -> tuple[Floats, Floats]:
    """Of each output, on answers with no flag."""
    bounds, gains = forward.output.gaps.magnitude, forward.gains()
    if gains[0].size + bounds.shape[1] <= _MOST_INFLUENCES:
        backward = Backward(forward)
        gains = np.where((backward.errors < bounds)[:, None], backward.gains, gains)
        bounds = np.minimum(bounds, backward.errors)
    return bounds * ~forward.is_flagged[:, None], gains


def excess(forward: Pass) -> tuple[Floats, Floats]:
    """One bound, which is under 1 where nothing can overflow."""
    return 1 + forward.excess[:, None], forward.excess_shares[..., None]


class Refinement:
    """`finest` is each input's least width that is worth halving."""

    def __init__(
        self, circuit: Circuit, measure: Measure, roots: Boxes, finest: Floats, pool: Executor
    ) -> None:
        self._circuit, self._measure, self._finest, self._pool = circuit, measure, finest, pool
        self._chunk = int(np.clip(_CHUNK_WORK // circuit.work, 1, _MOST_IN_CHUNK))
        # Once glibc has seen so large a block freed, it keeps smaller ones for reuse. Otherwise it
        # would hand each back to the system, and a third of the time would go on page faults.
        np.empty(_LARGE_BLOCK, np.uint8)
        self.count = 0  # of all that were bounded
        self.boxes = self._measured(roots)

    @property
    def bounds(self) -> Floats:
        return self.boxes.bounds.max(axis=0)

    def step(self, scales: Floats, enough: Floats) -> bool:
        """Halves the worst, as multiples of `scales`. False once nothing over `enough` can gain."""
        boxes = self.boxes
        settled = np.where(boxes.axes < 0, boxes.bounds, 0).max(axis=0)
        is_open = (boxes.axes >= 0) & (boxes.bounds > np.maximum(enough, settled))
        scores = np.where(is_open, boxes.bounds / scales, 0)
        worst = scores.max(axis=1)
        count = min(np.count_nonzero(worst), len(worst) // 12 + 4, self._chunk * _MOST_CHUNKS // 2)
        if not count:
            return False
        order = np.argpartition(-worst, count - 1)
        chosen, kept = boxes.taken(order[:count]), boxes.taken(order[count:])
        place = (
            np.arange(count),
            chosen.axes[np.arange(count), scores[order[:count]].argmax(axis=1)],
        )
        lower, upper = (
            chosen._replace(high=chosen.high.copy()),
            chosen._replace(low=chosen.low.copy()),
        )
        lower.high[place] = upper.low[place] = Range(chosen.low, chosen.high).centre[place]
        self.boxes = Boxes.joined([kept, self._measured(Boxes.joined([lower, upper]))])
        return True

    def worst(self, count: int) -> Boxes:
        """For each bound, so many of the boxes with the highest."""
        order = np.argsort(-self.boxes.bounds, axis=0, kind="stable")
        return self.boxes.taken(np.unique(order[:count]))

    def _measured(self, boxes: Boxes) -> Boxes:
        """A half keeps its whole's bound where that is lower."""

        def measured(part: Boxes) -> Boxes:
            with np.errstate(all="ignore"):
                bounds, gains = self._measure(Pass(self._circuit, Range(*part[:2]), part.ages))
                gains *= (part.high - part.low > self._finest)[..., None]
                axes = np.where(gains.sum(axis=1) > _SETTLED * bounds, gains.argmax(axis=1), -1)
            return part._replace(bounds=np.fmin(bounds, part.bounds), axes=axes)

        self.count += len(boxes.ages)
        return Boxes.joined(list(self._pool.map(measured, self._chunks(boxes))))

    def _chunks(self, boxes: Boxes) -> Iterator[Boxes]:
        """Their sizes do not depend on the machine, so neither does any result."""
        pairs = -(-len(boxes.ages) // (2 * self._chunk))
        size = -(-len(boxes.ages) // (2 * pairs))
        return (boxes.taken(slice(at, at + size)) for at in range(0, len(boxes.ages), size))
