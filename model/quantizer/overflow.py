"""Formats that hold the given rows in fixed point too, where errors can carry a sum further."""

from collections.abc import Callable, Sequence

import numpy as np

from ..activations import Floats
from ..fixed import FixedNetwork
from ..formats import Format, code_limits, steps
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
        if _sum_formats(fixed) == _sum_formats(before):
            break  # they are pinned
    return fixed


def _sum_formats(fixed: FixedNetwork) -> list[list[Format]]:
    return [[each.format for each in layer.finishes] for layer in fixed.layers]


def _widened(fixed: FixedNetwork, sums: list[Span], given: Sequence[Floats]) -> list[Span]:
    """Each span just past its format, on the sides where that overflowed."""
    spans, formats = list(sums), _sum_formats(fixed)
    for rows in given:
        for _, (inputs, *stages, outputs) in fixed.traces(rows):
            taken = ~inputs.clipped.reshape(-1, outputs.codes.shape[1]).any(axis=0)
            for index, stage in enumerate(stages):
                clipped = stage.clipped & np.resize(taken, stage.clipped.shape[1])
                if clipped.any():
                    (low, high), step = code_limits(formats[index]), steps(formats[index])
                    # A unit's codes do not tell the side, but its input format is symmetric.
                    at_top = stage.codes > 0
                    below, above = ((clipped & side).any(axis=1) for side in (~at_top, at_top))
                    span = spans[index]
                    spans[index] = span.union(
                        Span(
                            np.where(below, _HEADROOM * (low - 1) * step, span.low),
                            np.where(above, _HEADROOM * (high + 1) * step, span.high),
                        )
                    )
    return spans
