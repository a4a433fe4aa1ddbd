"""Weights as a few signed powers of two. In a shift-and-add graph, each digit costs an adder."""

import math

import numpy as np

from ...activations import Floats

_MOST_DIGITS = 14


def cheapest_weight(wanted: float, stiffness: float, digit_price: float) -> float:
    """The sum of digits that minimises `stiffness * error² + digit_price * digits`.

    The nearest power of two to what is left is always a best next digit.
    """
    best, least, total = 0.0, stiffness * wanted**2, 0.0
    for count in range(1, _MOST_DIGITS + 1):
        if count * digit_price >= least or total == wanted:
            break
        fraction, exponent = math.frexp(wanted - total)
        total += math.ldexp(math.copysign(1 if abs(fraction) > 0.75 else 0.5, fraction), exponent)
        if (cost := stiffness * (wanted - total) ** 2 + count * digit_price) < least:
            best, least = total, cost
    return best


def count_digits(weights: Floats) -> Floats:
    """The fewest signed powers of two that sum to each weight."""
    whole = np.ldexp(np.frexp(np.abs(weights))[0], 53).astype(np.int64)
    return np.bitwise_count(3 * whole ^ whole).astype(np.int64)
