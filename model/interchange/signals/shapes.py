"""Shapes of tensors, in which the batch and the count of steps may be left open."""

from collections.abc import Sequence
from math import prod

from ...errors import InputError
from ...wiring import MAX_STEPS

Shape = tuple[int, ...]

# These stand in for open sizes. As large primes, they are no products of other sizes.
ANY_BATCH, ANY_STEPS = 100_000_007, 10_000_019
MAX_WIDTH = 1 << 22


def check_width(values: int) -> None:
    """Before anything repeats values, which takes a file only a few bytes."""
    if values > MAX_WIDTH:
        raise InputError(f"{values:,} values in one tensor are past the limit of {MAX_WIDTH:,}")


def is_open(size: int) -> bool:
    """Whether it comes from a stand-in. Padding or a convolution changes the steps by a few."""
    multiple = size % ANY_BATCH == 0 or size % ANY_STEPS == 0
    return size > 0 and (multiple or abs(size - ANY_STEPS) <= MAX_STEPS)


def describe(shape: Sequence[int]) -> str:
    def name(size: int) -> str:
        return "batch" if size == ANY_BATCH else "steps" if is_open(size) else str(size)

    return f"[{', '.join(map(name, shape))}]"


def same_axis(axis: int | None, old: Shape, new: Shape) -> int | None:
    """Where an axis is after a reshape, unless that merges or splits it."""
    if axis is None:
        return None
    wanted = old[axis], prod(old[:axis])
    return next((n for n, size in enumerate(new) if (size, prod(new[:n])) == wanted), None)
