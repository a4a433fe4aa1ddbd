"""Ranges of values: those that rows reach, and those that a network cannot leave."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...activations import Floats
from ...errors import InputError
from ...formats import Format, code_limits, steps
from ...network import Network
from ...traversal import batches
from ...wiring import Wiring

_LARGEST = 1e30


@dataclass(frozen=True)
class Span:
    """The lowest and highest value of each input or neuron."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats) -> Span:
        axes = tuple(range(rows.ndim - 1))
        return cls(rows.min(axes).astype(np.float64), rows.max(axes).astype(np.float64))

    @property
    def magnitude(self) -> Floats:
        return np.maximum(-self.low, self.high)

    @property
    def spread(self) -> Floats:
        return self.high - self.low

    def part(self, index: int) -> Span:
        """One value's own span. A single pair stands for all values."""
        return Span(self.low.take([index], mode="clip"), self.high.take([index], mode="clip"))

    def pooled(self) -> Span:
        """A single pair that holds all values."""
        return Span(self.low.min(keepdims=True), self.high.max(keepdims=True))

    def of_one_step(self, inputs: int) -> Span:
        """From that of a whole sequence, one that holds each of its steps."""
        return Span.of(np.reshape([self.low, self.high], (-1, inputs)))

    def repeated(self, steps: int) -> Span:
        return Span(np.tile(self.low, steps), np.tile(self.high, steps))

    def union(self, other: Span) -> Span:
        return Span(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def widened(self, by: Floats) -> Span:
        return Span(self.low - by, self.high + by)

    def within(self, limits: Span) -> Span:
        return Span(limits.clip(self.low), limits.clip(self.high))

    def clip(self, values: Floats, grid: ArrayLike = 0.0) -> Floats:
        """The nearest values within the span. Where `grid` is not 0, they are multiples of it."""
        held = np.clip(values, self.low, self.high)
        if not np.any(grid):
            return held
        step = np.where(grid, grid, 1.0)
        first, last = np.ceil(self.low / step), np.floor(self.high / step)
        snapped = np.clip(np.rint(held / step), first, last) * step
        return np.where((np.asarray(grid) != 0) & (first <= last), snapped, held)

    def sample(self, count: int | tuple[int, ...], seed: int, grid: ArrayLike = 0.0) -> Floats:
        """Uniform rows, or (sequences, steps) of them. On a grid, its points are equally likely."""
        reach, shape = self.widened(np.asarray(grid) / 2), (*np.ravel(count), len(self.low))
        rows = np.random.default_rng(seed).uniform(reach.low, reach.high, shape)
        return self.clip(rows, grid)


UNBOUNDED = Span(np.array([-np.inf]), np.array([np.inf]))


def parse_span(limits: ArrayLike, wiring: Wiring) -> Span:
    """From one (low, high) pair for all inputs, one for each, or one for each of a step's."""
    try:
        pairs = np.atleast_2d(np.asarray(limits, dtype=np.float64))
    except TypeError, ValueError:
        pairs = np.empty(0)
    if pairs.shape[1:] != (2,):
        raise InputError("input range: give (low, high) as two numbers, or such a pair for each")
    if len(pairs) not in (1, wiring.sizes[0], wiring.ports[0]):
        raise InputError(f"input range: give {input_counts(wiring)} pairs LO:HI, not {len(pairs)}")
    if not (np.abs(pairs) < _LARGEST).all() or (pairs[:, 0] > pairs[:, 1]).any():
        raise InputError("input range: each pair needs finite numbers, the lower one first")
    return Span(*np.resize(pairs, (wiring.ports[0], 2)).T.copy())


def input_counts(wiring: Wiring) -> str:
    """How many values an option of the inputs may have, in words."""
    step, vector = wiring.sizes[0], wiring.ports[0]
    return f"1, {step} or {vector}" if 1 < step < vector else f"1 or {vector}"


def format_span(formats: Sequence[Format]) -> Span:
    """The values that round to a code of each format."""
    low, high = code_limits(formats)
    return Span((low - 0.499) * steps(formats), (high + 0.499) * steps(formats))


def with_headroom(seen: Span, sample: Floats, share: float) -> Span:
    """Room for unseen rows: as much again as the outer tenth spreads, so long tails get more."""
    inner_low, inner_high = np.quantile(sample.reshape(-1, len(seen.low)), [0.1, 0.9], axis=0)
    return Span(
        seen.low - np.maximum(share * (inner_low - seen.low), 0.1 * seen.spread),
        seen.high + np.maximum(share * (seen.high - inner_high), 0.1 * seen.spread),
    )


def sum_spans(network: Network, *row_sets: Floats) -> list[Span]:
    """What each layer's sums reach on the rows, before the activation."""
    spans: list[Span] = []
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in row_sets:
            for batch in batches(network.wiring, rows):
                found = list(map(Span.of, network.forward(batch).sums))
                spans = unions(spans or found, found)
    if not all((span.magnitude < _LARGEST).all() for span in spans):
        raise InputError("the network's values pass 1e30 on these inputs: check model and scaling")
    return spans


def unions(some: list[Span], others: list[Span]) -> list[Span]:
    return [a.union(b) for a, b in zip(some, others, strict=True)]
