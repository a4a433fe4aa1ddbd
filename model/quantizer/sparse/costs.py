"""What logic costs, in LUTs, as far as the quantiser needs to know. No adder counts as shared."""

import numpy as np

from ...activations import Floats
from ...fixed import FixedNetwork
from ...fixed_layer import FixedLayer
from ..finishes import has_unit
from .digits import count_digits
from .student import Student

_ADDED_BIT = 0.5  # for each bit of an input, and each digit of a weight that multiplies it
SATURATED_BIT, _UNIT_BIT, _FACTOR_BIT = 1.0, 6.0, 3.0


def digit_luts(student: Student) -> Floats:
    """For one digit of each weight."""
    return _ADDED_BIT * student.at_sources(np.concatenate([x.bits for x in student.codings]))


def bit_luts(student: Student, digits: Floats) -> list[Floats]:
    """For one more bit of each input and neuron, given each weight's digits."""
    read = _ADDED_BIT * student.by_source(digits) + _FACTOR_BIT * student.is_factor
    units = [False, *(has_unit(layer.activation) for layer in student.network.layers)]
    return student.by_value(
        read + np.repeat(np.where(units, _UNIT_BIT, SATURATED_BIT), student.network.sizes)
    )


def balanced_step(luts: Floats | float, feel: Floats) -> Floats:
    """Where one more bit saves the `luts` that it costs. `feel` is the loss for a unit of noise."""
    return np.sqrt(6 / np.log(2) * luts / np.maximum(feel, 1e-200))


def unshared_luts(fixed: FixedNetwork) -> int:
    return round(sum(map(_layer_luts, fixed.layers)))


def _layer_luts(layer: FixedLayer) -> float:
    """A product takes about a LUT for each pair of its factors' bits."""
    widths = np.array([each.width for each in layer.inputs])
    digits = count_digits(layer.weights)
    finishes = [(_UNIT_BIT if x.unit else SATURATED_BIT) * x.output.width for x in layer.finishes]
    return float(
        _ADDED_BIT * (layer.terms(widths) * digits).sum() + np.dot(digits.any(axis=0), finishes)
    )
