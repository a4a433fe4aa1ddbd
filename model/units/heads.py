"""What may follow a classifier's logits: the class alone, or probabilities."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..activations import Floats
from ..errors import InputError
from ..formats import Codes, Format
from .approximation import MAX_UNIT_WIDTH, approximate
from .unit import IdealUnit, Unit

MAX_PROBABILITY_BITS = 20


@dataclass(frozen=True, eq=False)
class Argmax:
    """The index of the largest logit, and of the first one in a tie."""

    input: Format
    classes: int
    output: Format

    @property
    def outputs(self) -> tuple[Format, ...]:
        return (self.output,)

    def __call__(self, logits: Codes) -> Codes:
        return np.argmax(logits, axis=0, keepdims=True).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Softmax:
    """exp(logit - largest) by a unit, each divided by their sum and rounded.

    The unit is monotone and all share one divisor, so a smaller logit never ranks higher.
    """

    input: Format
    classes: int
    output: Format
    exponential: Unit  # of the distance below the largest logit: exactly 1 at 0

    @property
    def outputs(self) -> tuple[Format, ...]:
        return (self.output,) * self.classes

    @property
    def dropped_bits(self) -> int:
        """Of a distance, which may be finer than the probabilities can show."""
        return self.input.fraction - self.exponential.input.fraction

    @property
    def error_bound(self) -> float:
        """In LSB, from the true softmax of the fixed logits, clipped to the output format."""
        power = self.exponential.output.step * (self.classes - 1)
        distance = self.exponential.input.step / 4 if self.dropped_bits else 0
        return 0.5 + (power + distance) / self.output.step

    def __call__(self, logits: Codes) -> Codes:
        distance = (logits.max(axis=0) - logits) >> self.dropped_bits
        distance = np.minimum(distance, self.exponential.input.max_code)
        powers = self.exponential.look_up(distance)
        halves = (powers << self.output.fraction + 1) // powers.sum(axis=0)
        return np.minimum(halves + 1 >> 1, self.output.max_code)


Head = Argmax | Softmax  # a function of all `classes` logits, with one column for each sample


def argmax_head(logit: Format, classes: int, output: Format | None = None) -> Argmax:
    if classes < 2:
        raise InputError("argmax needs two or more outputs: use --output values")
    output = output or Format(False, (classes - 1).bit_length(), 0)
    if output.fraction or output.max_code < classes - 1:
        raise InputError(f"{output} cannot hold a class: pin a format like UQ8.0")
    return Argmax(logit, classes, output)


def softmax_head(logit: Format, classes: int, output: Format, ideal: bool = False) -> Softmax:
    """Within 1 LSB on each probability, unless that would take a unit of over 24 bits."""
    if not 1 <= output.fraction <= MAX_PROBABILITY_BITS or output.max_value < 1 - output.step:
        raise InputError(
            f"{output} cannot hold probabilities: pin a format that reaches 1, with up to "
            f"{MAX_PROBABILITY_BITS} fraction bits, like UQ0.16"
        )
    fraction = min(logit.fraction, output.fraction, MAX_UNIT_WIDTH - 5)
    coarser = fraction < logit.fraction
    bits = output.fraction + (classes - 2).bit_length() + 1 + coarser
    power = Format(False, 1, min(bits, MAX_UNIT_WIDTH - 1))
    # Far enough down that the power is 0 at the last code.
    integer = math.ceil(math.log2((power.fraction + 3) * math.log(2))) + (fraction < 2)
    distance = Format(False, max(integer, 1 - fraction), fraction)
    return Softmax(logit, classes, output, _exponential(distance, power, ideal))


def decay(x: Floats) -> Floats:
    return np.exp(-x)


@lru_cache(maxsize=32)
def _exponential(distance: Format, power: Format, ideal: bool) -> Unit:
    if ideal:
        return IdealUnit("decay", distance, power, decay)
    return approximate(decay, distance, power)
