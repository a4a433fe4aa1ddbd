"""Ranges of values: those that rows reach, and those that a network cannot leave."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...activations import DEFINITIONS, Floats
from ...errors import InputError
from ...formats import Format, code_limits, steps
from ...network import Network, row_blocks

_LARGEST = 1e30


@dataclass(frozen=True)
class Span:
    """The lowest and highest value of each input or neuron."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Span":
        return cls(rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64))

    @property
    def magnitude(self) -> Floats:
        return np.maximum(-self.low, self.high)

    @property
    def spread(self) -> Floats:
        return self.high - self.low

    def part(self, index: int) -> "Span":
        """One value's own span. A single pair stands for all values."""
        return Span(self.low.take([index], mode="clip"), self.high.take([index], mode="clip"))

    def pooled(self) -> "Span":
        return Span(np.full_like(self.low, self.low.min()), np.full_like(self.low, self.high.max()))

    def union(self, other: "Span") -> "Span":
        return Span(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def widened(self, by: Floats) -> "Span":
        return Span(self.low - by, self.high + by)

    def within(self, limits: "Span") -> "Span":
        return Span(limits.clip(self.low), limits.clip(self.high))

    def clip(self, values: Floats, grid: ArrayLike = 0.0) -> Floats:
        """The nearest values within the span. Where `grid` is not 0, they are multiples of it."""
        held = np.clip(values, self.low, self.high)
        if not np.any(grid):
            return held
        step = np.where(grid, grid, 1.0)
        first, last = np.ceil(self.low / step), np.floor(self.high / step)
        snapped = np.clip(np.rint(held / step), first, last) * step
        return np.where(np.not_equal(grid, 0) & (first <= last), snapped, held)

    def sample(self, count: int, seed: int, grid: ArrayLike = 0.0) -> Floats:
        """Uniform rows. On a grid, its points are equally likely."""
        reach = self.widened(np.divide(grid, 2))
        rows = np.random.default_rng(seed).uniform(reach.low, reach.high, (count, len(self.low)))
        return self.clip(rows, grid)


UNBOUNDED = Span(np.array([-np.inf]), np.array([np.inf]))


def parse_span(limits: ArrayLike, count: int) -> Span:
    """From one (low, high) pair for all inputs, or one for each."""
    pairs = np.atleast_2d(np.asarray(limits, dtype=np.float64))
    if pairs.shape not in ((1, 2), (count, 2)):
        raise InputError(f"input range: give 1 or {count} pairs LO:HI, not {len(pairs)}")
    if not (np.abs(pairs) < _LARGEST).all() or (pairs[:, 0] > pairs[:, 1]).any():
        raise InputError("input range: each pair needs finite numbers, the lower one first")
    return Span(*np.broadcast_to(pairs, (count, 2)).T.copy())


def format_span(formats: Sequence[Format]) -> Span:
    """The values that round to a code of each format."""
    low, high = code_limits(formats)
    return Span((low - 0.499) * steps(formats), (high + 0.499) * steps(formats))


def with_headroom(seen: Span, sample: Floats, share: float = 1.0) -> Span:
    """Room for unseen rows: as much again as the outer tenth spreads, so long tails get more."""
    inner_low, inner_high = np.quantile(sample, [0.1, 0.9], axis=0)
    return Span(
        seen.low - np.maximum(share * (inner_low - seen.low), 0.1 * seen.spread),
        seen.high + np.maximum(share * (seen.high - inner_high), 0.1 * seen.spread),
    )


def sum_spans(network: Network, *row_sets: Floats) -> list[Span]:
    """What each layer's sums reach on the rows, before the activation."""
    spans: list[Span] = []
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in row_sets:
            for block in row_blocks(len(rows), network.sizes):
                found = list(map(Span.of, network.forward(rows[block]).sums))
                spans = unions(spans or found, found)
    if not all((span.magnitude < _LARGEST).all() for span in spans):
        raise InputError("the network's values pass 1e30 on these inputs: check model and scaling")
    return spans


def unions(some: list[Span], others: list[Span]) -> list[Span]:
    return [a.union(b) for a, b in zip(some, others, strict=True)]


def last_sum_bounds(network: Network) -> Span:
    """Limits that the last layer's sums keep on any input, as after a tanh. Most are infinite."""
    last = network.layers[-1]
    before = network.layers[-2].activation.name if len(network.layers) > 1 else "linear"
    with np.errstate(invalid="ignore"):  # a weight of 0 times no limit
        ends = np.where(
            last.weights, np.multiply.outer(DEFINITIONS[before].limits, last.weights), 0
        )
    return Span(last.bias + ends.min(axis=0).sum(axis=0), last.bias + ends.max(axis=0).sum(axis=0))


def corner_rows(weights: list[Floats], inputs: Span, most: int = 2000) -> Floats:
    """The corners of the input box that drive neurons furthest up and down.

    They are exact for the first layer. Deeper neurons are traced back as if all were linear.
    """
    corners = []
    for depth, last in enumerate(weights):
        gains = last[:, :: -(-last.shape[1] * 2 * len(weights) // most)].astype(np.float64)
        for earlier in reversed(weights[:depth]):
            gains = earlier @ (gains / max(np.abs(gains).max(), 1e-300))
        corners += [np.where(sign * gains.T > 0, inputs.high, inputs.low) for sign in (1, -1)]
    return np.concatenate(corners)
