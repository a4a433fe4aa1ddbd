"""The classic PLAN sigmoid of Amin, Curtis and Hayes-Gill (1997), and the tanh made from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..formats import Codes
from .unit import Unit, shift_down

# From z = 0 up: each line's slope and offset, in 32nds. The lowest line applies, so the third
# starts at 7/3 where it meets the second. The published 2.375 would step down there.
LINES = ((8, 16), (4, 20), (1, 27), (0, 32))
_ERRORS = {"sigmoid": 0.019, "sigmoid2": 0.019, "tanh": 0.038}


@dataclass(frozen=True, eq=False)
class PlanUnit(Unit):
    """Four lines whose slopes are powers of two. tanh(x) is 2 * sigmoid(2x) - 1."""

    def __post_init__(self) -> None:
        if not has_plan(self.function):
            raise InputError(f"PLAN is a sigmoid or a tanh, not {self.function}: use auto")
        if not (0 <= self.input.fraction <= 30 and 0 <= self.output.fraction <= 30):
            raise InputError("PLAN needs formats with 0 to 30 fraction bits: use auto")

    @property
    def method(self) -> str:
        return "plan"

    @property
    def error_bound(self) -> float:
        """In LSB: the lines' own error, and the rounding."""
        return _ERRORS[self.function] / self.output.step + 1

    @property
    def is_tanh(self) -> bool:
        return self.function == "tanh"

    @property
    def one(self) -> int:
        """The output code of 1.0."""
        return 1 << self.output.fraction

    @property
    def shift(self) -> int:
        """Bits that a line's value has below the output's LSB."""
        return self.input.fraction + 5 - self.is_tanh - self.output.fraction

    @property
    def lines(self) -> list[tuple[int, int]]:
        """Each line's slope and offset for the code of |x|, with the rounding half."""
        half = (1 << max(self.shift, 0)) >> 1
        return [
            (slope << self.is_tanh, (offset - 16 * self.is_tanh << self.input.fraction) + half)
            for slope, offset in LINES
        ]

    @property
    def limits(self) -> tuple[int, int]:
        """Of the output. tanh stays odd even where the format holds -1 but not 1."""
        low, high = self.output.min_code, self.output.max_code
        return (-high if self.is_tanh and -low == self.one else low), high

    def __call__(self, codes: ArrayLike) -> Codes:
        x = np.asarray(codes, dtype=np.int64)
        level = np.min([np.abs(x) * slope + offset for slope, offset in self.lines], axis=0)
        y = shift_down(level, self.shift)
        return np.clip(np.where(x < 0, (0 if self.is_tanh else self.one) - y, y), *self.limits)


def has_plan(function: str) -> bool:
    return function in _ERRORS
