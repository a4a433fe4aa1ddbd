"""Formats that hold the given rows in fixed point too, where errors can carry a sum further."""

from collections.abc import Callable, Sequence

import numpy as np

from ..activations import Floats
from ..fixed import FixedNetwork
from .promise.spans import Span

_ATTEMPTS = 6
_HEADROOM = 1.1


def without_overflow(
    lower: Callable[[list[Span]], FixedNetwork], sums: list[Span], given: Sequence[Floats]
) -> FixedNetwork:
    """`lower(sums)`, with spans widened until no layer overflows on rows that the ports take."""
    fixed = lower(sums)
    for _ in range(_ATTEMPTS):
        wider = _widened(fixed, sums, given)
        if all(a is b for a, b in zip(wider, sums, strict=True)):
            break
        before, sums, fixed = fixed, wider, lower(wider)
        if [x.outputs for x in fixed.layers] == [x.outputs for x in before.layers]:
            break  # the formats are pinned
    return fixed


def _widened(fixed: FixedNetwork, sums: list[Span], given: Sequence[Floats]) -> list[Span]:
    spans = list(sums)
    for rows in given:
        for _, stages in fixed.traces(rows):
            taken = ~stages[0].clipped.any(axis=0)
            for index, layer in enumerate(fixed.layers):
                clipped = stages[index + 1].clipped & taken
                if (some := clipped.any(axis=0)).any():
                    codes = stages[index].codes[:, some].T.astype(np.float64)
                    reached = _HEADROOM * (codes @ layer.weights + layer.bias) * layer.sum_steps
                    span = spans[index]
                    spans[index] = span.union(Span.of(np.where(clipped.T[some], reached, span.low)))
    return spans
