"""A layer of either kind as one matrix of constants, over elements of values and their products."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...model.fixed_layer import FixedElementwise, FixedLayer
from ...model.formats import Codes
from ...model.wiring import Operand
from .adder_graph import Bits

DSP_BITS = 18  # signed, of a factor that one DSP block takes


@dataclass(frozen=True, order=True)
class Factor:
    """Element `index` of a value, `delay` steps ago. Only its `bits` from bit `low` up count."""

    value: int
    index: int
    delay: int
    bits: Bits
    low: int = 0

    def pieces(self) -> list[Factor]:
        """Itself if a DSP block takes it, or else its low and its high bits."""
        if self.bits.signed_width <= DSP_BITS:
            return [self]
        cut, element = DSP_BITS - 1, (self.value, self.index, self.delay)
        high = Bits(self.bits.signed, self.bits.width - cut)
        return [Factor(*element, Bits(False, cut)), Factor(*element, high, cut)]


Term = tuple[Factor, ...]  # one, or the two of a product


def bits_of(term: Term) -> Bits:
    signed = any(factor.bits.signed for factor in term)
    return Bits(signed, sum(factor.bits.width for factor in term))


def is_wide(term: Term) -> bool:
    """Whether a product takes several DSP blocks."""
    return any(len(factor.pieces()) > 1 for factor in term)


def layer_terms(layer: FixedLayer, operand: Operand, in_pieces: bool) -> tuple[list[Term], Codes]:
    """The distinct terms that have a weight, and a row of weights for each.

    `in_pieces` makes a wide product the sum of narrow ones, between which registers can stand.
    """
    places = [(tap, index) for tap in operand for index in range(tap.start, tap.stop)]
    factors = [
        Factor(tap.value, index, tap.delay, Bits(format.signed, format.width))
        for (tap, index), format in zip(places, layer.inputs, strict=True)
    ]
    count = len(layer.finishes)
    rows: dict[Term, Codes] = defaultdict(lambda: np.zeros(count, dtype=np.int64))
    if isinstance(layer, FixedElementwise):
        for term, neuron, weight in _elementwise_terms(layer, factors, in_pieces):
            rows[term][neuron] += weight
    else:
        for factor, weights in zip(factors, layer.weights, strict=True):
            rows[factor,] += weights
    terms = [term for term, row in rows.items() if row.any()]
    return terms, np.array([rows[term] for term in terms], dtype=np.int64).reshape(-1, count)


def _elementwise_terms(
    layer: FixedElementwise, factors: Sequence[Factor], in_pieces: bool
) -> Iterator[tuple[Term, int, int]]:
    for place, weight in enumerate(layer.weights.ravel().tolist()):
        row, neuron = divmod(place, len(layer.finishes))
        if row >= layer.products:
            yield (factors[place],), neuron, weight
            continue
        pair = factors[place], factors[layer.weights.size + place]
        for a, b in product(*(each.pieces() if in_pieces else [each] for each in pair)):
            yield (min(a, b), max(a, b)), neuron, weight << a.low + b.low
