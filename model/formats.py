"""Fixed-point formats. Rounding is half up, and narrowing saturates."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, groupby

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .activations import Floats
from .errors import InputError

Codes = NDArray[np.int64]
MAX_WIDTH = 32
MAX_EXPONENT = 200
MIN_SHIFT, MAX_SHIFT = -28, 61  # from a sum to its format


@dataclass(frozen=True, order=True)
class Format:
    """`Qm.n` (m includes the sign) or `UQm.n`. A code is the value times 2**n."""

    signed: bool
    integer: int
    fraction: int

    def __post_init__(self) -> None:
        if not 1 <= self.width <= MAX_WIDTH:
            raise InputError(f"{self} is {self.width} bits wide: use 1 to {MAX_WIDTH} bits")
        if abs(self.fraction) > MAX_EXPONENT:
            raise InputError(f"{self} is out of scale: rescale the values to be nearer to 1")

    @classmethod
    def parse(cls, text: str | Format) -> Format:
        if isinstance(text, Format):
            return text
        match = re.fullmatch(r"(U?)Q(-?\d{1,4})\.(-?\d{1,4})", text.strip(), re.IGNORECASE)
        if not match:
            raise InputError(f"{text!r} is not a format: write Qm.n or UQm.n, as in Q6.10")
        return cls(not match[1], int(match[2]), int(match[3]))

    @classmethod
    def covering(cls, low: float, high: float, width: int, signed: bool = False) -> Format:
        """The finest `width`-bit format that holds low..high. It is unsigned where it may be."""
        signed = signed or low < 0
        fewest = math.frexp(max(-low, high, 2.0**-100))[1] - 1
        candidates = (cls(bool(signed), integer, width - integer) for integer in count(fewest))
        return next(each for each in candidates if each.holds(low, high))

    def __str__(self) -> str:
        return f"{'' if self.signed else 'U'}Q{self.integer}.{self.fraction}"

    @property
    def width(self) -> int:
        return self.integer + self.fraction

    @property
    def signed_width(self) -> int:
        """Bits that hold every code as a two's complement number."""
        return self.width + (not self.signed)

    @property
    def step(self) -> float:
        return 2.0**-self.fraction

    @property
    def min_code(self) -> int:
        return -(1 << (self.width - 1)) if self.signed else 0

    @property
    def max_code(self) -> int:
        return (1 << (self.width - self.signed)) - 1

    @property
    def min_value(self) -> float:
        return self.min_code * self.step

    @property
    def max_value(self) -> float:
        return self.max_code * self.step

    def holds(self, low: float, high: float) -> bool:
        """Whether every value in low..high rounds to a code without clipping."""
        return self.min_value - self.step / 2 <= low and high < self.max_value + self.step / 2

    def all_codes(self) -> Codes:
        return np.arange(self.min_code, self.max_code + 1, dtype=np.int64)

    def encode(self, values: ArrayLike) -> Codes:
        codes = round_half_up(np.asarray(values, dtype=np.float64), 1 / self.step)
        return np.clip(codes, self.min_code, self.max_code).astype(np.int64)

    def decode(self, codes: ArrayLike) -> Floats:
        return np.asarray(codes) * self.step


def round_half_up(values: Floats, scale: ArrayLike = 1.0) -> Floats:
    """`floor(values * scale + 1/2)`, exact for a scale that is a power of two.

    Adding the half directly would round the largest float below 0.5 up to 1.
    """
    with np.errstate(over="ignore"):
        halves = np.asarray(np.multiply(values, 2 * np.asarray(scale, np.float64), order="C"))
    np.floor(halves, out=halves)
    halves *= 0.5
    return np.ceil(halves, out=halves)


def steps(formats: Sequence[Format]) -> Floats:
    return np.array([each.step for each in formats])


def code_limits(formats: Sequence[Format]) -> tuple[Codes, Codes]:
    return (
        np.array([each.min_code for each in formats], dtype=np.int64),
        np.array([each.max_code for each in formats], dtype=np.int64),
    )


def signed_width(*values: ArrayLike) -> int:
    """Bits that hold all the integers as two's complement numbers."""
    arrays = map(np.asarray, values)
    return 1 + max(max(int(x.max()), ~int(x.min()), 0).bit_length() for x in arrays)


def fraction_bits(matrix: Floats) -> Codes:
    """For each column, the least n that makes all of it whole when multiplied by 2**n."""
    mantissas, exponents = np.frexp(matrix)
    digits = np.ldexp(mantissas, 53).astype(np.int64)
    trailing_zeros = np.frexp(digits & -digits)[1] - 1
    bits = np.where(digits != 0, 53 - exponents - trailing_zeros, MIN_SHIFT)
    return bits.max(axis=0).astype(np.int64)


def listed_runs(elements: Sequence[object]) -> str:
    """Every element, with runs of equal ones joined: `[0..2]=Q1.7, [3]=UQ4.4`."""
    runs = [list(run) for _, run in groupby(enumerate(elements), key=lambda each: each[1])]
    return ", ".join(
        f"[{run[0][0]}{f'..{run[-1][0]}' if len(run) > 1 else ''}]={run[0][1]}" for run in runs
    )


def describe_formats(formats: Sequence[Format], room: int = 40) -> str:
    """The one format, or the list if it takes up to `room` letters, or else only their widths."""
    if len(set(formats)) == 1:
        return str(formats[0])
    if len(listed := listed_runs(formats)) <= room:
        return listed
    least, *_, most = sorted(each.width for each in formats)
    return f"{len(set(formats))} formats of {least}{f' to {most}' * (most > least)} bits"
