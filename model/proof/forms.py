"""Affine arithmetic over boxes of inputs.

A value is a centre plus a weighted sum of numbers from -1 to 1. Some are the inputs' *places* in
their box. The others are *symbols*, one for what each earlier neuron left unknown. Values that
share these cancel where they should, which plain intervals cannot.

Arrays have the axes (box, place or symbol, neuron), or some of them in that order.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..activations import Floats
from .curves import Range

# As a share of the size of all that is summed. Float64 loses under 2**-41 in 4,096 terms.
SLACK = 2.0**-36
_SINGLE = 2.0**-23  # twice what one operation in float32 loses
_UNDERFLOW = 1e-30
_LEAST_EMPHASIS = 1e-6


class Affine:
    """`centre`, and `places` times the inputs' places, give or take `rest`."""

    def __init__(self, centre: Floats, places: Floats, rest: Floats) -> None:
        self.centre, self.places, self.rest = centre, places, rest

    @cached_property
    def reach(self) -> Floats:
        return np.abs(self.places).sum(axis=1)

    @property
    def size(self) -> Floats:
        return np.abs(self.centre) + self.reach + self.rest

    @property
    def range(self) -> Range:
        radius = self.reach + self.rest + SLACK * self.size
        return Range(self.centre - radius, self.centre + radius)

    def plus(self, other: Affine) -> Affine:
        return Affine(
            self.centre + other.centre, self.places + other.places, self.rest + other.rest
        )

    def times(self, gain: Floats) -> Affine:
        return Affine(self.centre * gain, self.places * gain[:, None], self.rest * np.abs(gain))

    def widened(self, by: Range) -> Affine:
        return Affine(self.centre + by.centre, self.places, self.rest + by.radius)

    def through(self, elements: slice, weights: Floats) -> Affine:
        rest = (self.rest + SLACK * self.size)[:, elements] @ np.abs(weights)
        return Affine(
            self.centre[:, elements] @ weights, self.places[..., elements] @ weights, rest
        )


class Form(NamedTuple):
    """`plain`, whose `rest` is some `symbols` and, apart from those, at most `fresh`.

    The symbols' weights are most of the work, so they are float32. Their errors are in `fresh`.
    """

    plain: Affine
    symbols: Floats
    fresh: Floats

    def times(self, gain: Floats) -> Form:
        symbols = self.symbols * gain[:, None].astype(np.float32)
        lost = _SINGLE * 2 * np.abs(gain) * self.plain.rest + _UNDERFLOW
        scaled = Form(self.plain.times(gain), symbols, self.fresh * np.abs(gain))
        return scaled.widened(Range(-lost, lost))

    def widened(self, by: Range) -> Form:
        return Form(self.plain.widened(by), self.symbols, self.fresh + by.radius)

    def plus(self, other: Affine) -> Form:
        return Form(self.plain.plus(other), self.symbols, self.fresh + other.rest)

    def joined(self, other: Form) -> Form:
        """The sum of two."""
        few, many = sorted((self.symbols, other.symbols), key=lambda each: each.shape[1])
        symbols, plain = many.copy(), self.plain.plus(other.plain)
        symbols[:, : few.shape[1]] += few
        lost = _SINGLE * plain.rest
        return Form(plain, symbols, self.fresh + other.fresh).widened(Range(-lost, lost))


def half_axes(form: Form, emphasis: Floats) -> Floats:
    """Of an ellipsoid that holds all neurons at once: `sum((value / half axis) ** 2) <= 1`.

    Neurons that share symbols cannot all be at their largest. Any `emphasis` gives a right answer,
    and a neuron with more of it a shorter axis.
    """
    weights = emphasis / (emphasis.sum(axis=1, keepdims=True) + 1e-300) + _LEAST_EMPHASIS
    scales = np.sqrt(weights) / (form.plain.size + _UNDERFLOW)
    known = np.concatenate([form.plain.centre[:, None], form.plain.places], axis=1)
    parts = [known * scales[:, None], form.symbols * scales[:, None].astype(np.float32)]
    rows = np.concatenate(parts, axis=1, dtype=np.float32)
    # The scaled values' squares sum to u @ products @ u, for some u between -1 and 1.
    products, ones = rows @ rows.swapaxes(1, 2), np.ones(rows.shape[1], np.float32)
    squares = (np.abs(products, out=products) @ ones @ ones).astype(np.float64)
    lost = _SINGLE * 2 * (sum(rows.shape[1:]) + 4) * weights.sum(axis=1)
    radius = np.sqrt(squares + lost) + np.linalg.norm(form.fresh * scales, axis=1)
    return radius[:, None] / scales


class Term(NamedTuple):
    """Weights on some elements of a node's form, whose `fresh` become the symbols from `first`."""

    form: Form
    first: int
    elements: slice
    weights: Floats


def weighted_sum(terms: Sequence[Term], start: Affine) -> Form:
    """`start`, and all the terms."""
    count, width = start.centre.shape
    total = max((x.first + x.elements.stop for x in terms), default=0)
    symbols = np.zeros((count, total, width), np.float32)
    centre, places, fresh = start.centre, start.places, start.rest
    operations = sum(len(each.weights) for each in terms) + len(terms) + 2
    for number, (form, first, elements, weights) in enumerate(terms):
        old, single = form.symbols[..., elements], weights.astype(np.float32)
        own = form.fresh[:, elements, None].astype(np.float32)
        earlier, new = slice(0, old.shape[1]), slice(first + elements.start, first + elements.stop)
        if number:
            symbols[:, earlier] += old @ single
            symbols[:, new] += own * single
        else:
            np.matmul(old, single, out=symbols[:, earlier])
            np.multiply(own, single, out=symbols[:, new])
        lost = SLACK * form.plain.size + _SINGLE * operations * form.plain.rest
        fresh = fresh + lost[:, elements] @ np.abs(weights) + _UNDERFLOW
        centre = centre + form.plain.centre[:, elements] @ weights
        places = places + form.plain.places[..., elements] @ weights
    spread = (np.ones(total, np.float32) @ np.abs(symbols)).astype(np.float64)
    return Form(Affine(centre, places, spread * (1 + _SINGLE * total) + fresh), symbols, fresh)
