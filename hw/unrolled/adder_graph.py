"""A matrix of constant weights as shifts and adds: plain data, checked before any HDL is made.

Every node is an unsigned number, its true value plus a known offset. So no operand is ever
sign-extended, and an adder needs LUTs only where both operands have bits. One constant for each
neuron takes all the offsets out again.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from ...model.formats import Codes
from .sharing import Column, share_pairs, signed_digits


@dataclass(frozen=True, order=True)
class Bits:
    """The codes of a term. Unlike a `Format`, it may be as wide as a product."""

    signed: bool
    width: int

    @property
    def signed_width(self) -> int:
        return self.width + (not self.signed)

    @property
    def min_code(self) -> int:
        return -self.signed << self.width - 1

    @property
    def max_code(self) -> int:
        return self.min_code + (1 << self.width) - 1


@dataclass(frozen=True)
class Adder:
    """`low + (high << shift)`. To subtract, `high` is replaced by `complement - high`."""

    low: int
    high: int
    shift: int
    subtracts: bool
    complement: int
    width: int


@dataclass(frozen=True)
class Total:
    """A neuron's sum of products: `sign * (node << shift) + constant`."""

    node: int | None  # None if all its weights are 0
    shift: int = 0
    sign: int = 1
    constant: int = 0


@dataclass(frozen=True)
class AdderGraph:
    """The first nodes are the terms, each less its lowest code. The adders follow."""

    terms: Sequence[Bits]
    adders: Sequence[Adder]
    totals: Sequence[Total]

    @property
    def widths(self) -> list[int]:
        return [each.width for each in (*self.terms, *self.adders)]

    def overlaps(self) -> list[int]:
        """For each adder, the bits in which both operands take part. With none, it is wires."""
        widths = self.widths
        return [max(min(widths[x.low] - x.shift, widths[x.high]), 0) for x in self.adders]

    def check(self, weights: Codes) -> None:
        """Prove, in Python's integers, that the totals are `codes @ weights` and nothing wraps."""
        # Each node as its factor for each term's node, and under None its constant.
        nodes: list[dict[int | None, int]] = [{k: 1, None: 0} for k in range(len(self.terms))]
        tops = [each.max_code - each.min_code for each in self.terms]
        for adder in self.adders:
            node, sign = dict(nodes[adder.low]), -1 if adder.subtracts else 1
            for key, factor in nodes[adder.high].items():
                node[key] = node.get(key, 0) + (sign * factor << adder.shift)
            node[None] += adder.complement << adder.shift
            swings = [factor * tops[key] for key, factor in node.items() if key is not None]
            least, most = (node[None] + sum(side(s, 0) for s in swings) for side in (min, max))
            if least < 0 or most >> adder.width:
                raise AssertionError(f"adder {len(nodes)} can wrap")
            nodes.append(node)
        for total, column in zip(self.totals, weights.T.tolist(), strict=True):
            node = {None: 0} if total.node is None else nodes[total.node]
            scaled = {key: total.sign * factor << total.shift for key, factor in node.items()}
            factors = [scaled.get(key, 0) for key in range(len(self.terms))]
            at_zero = -sum(w * term.min_code for w, term in zip(factors, self.terms, strict=True))
            if factors != column or at_zero + scaled[None] + total.constant:
                raise AssertionError("the adder graph does not compute its weights")


def solve(terms: Sequence[Bits], weights: Codes) -> AdderGraph:
    """Share what neurons have in common, and sum the rest of each in a shallow tree."""
    builder = _Builder(terms)
    columns: list[Column] = [
        {(shift, row): sign for row, w in enumerate(column) for shift, sign in signed_digits(w)}
        for column in weights.T.tolist()
    ]
    share_pairs(columns, builder.widths, builder.depths, builder.add)
    totals = [builder.total(column) for column in columns]
    graph = AdderGraph(terms, builder.adders, totals)
    graph.check(weights)
    return graph


class _Builder:
    """Keeps each node's factors, from which its range follows exactly."""

    def __init__(self, terms: Sequence[Bits]) -> None:
        self.adders: list[Adder] = []
        self.widths, self.depths = [each.width for each in terms], [0] * len(terms)
        self._tops = [each.max_code - each.min_code for each in terms]
        self._lowest = [each.min_code for each in terms]
        self._factors: list[dict[int, int]] = [{k: 1} for k in range(len(terms))]
        self._offsets = [0] * len(terms)

    def add(self, low: int, high: int, shift: int, subtracts: bool) -> int:
        overlaps = shift < self.widths[low]
        # A subtractor's carry-in makes it the two's complement. Wires can only invert.
        complement = ((1 << self.widths[high]) - (not overlaps)) * subtracts
        scale = (-1 if subtracts else 1) << shift
        factors = dict(self._factors[low])
        for term, factor in self._factors[high].items():
            factors[term] = factors.get(term, 0) + scale * factor
        offset = self._offsets[low] + scale * self._offsets[high] + (complement << shift)
        most = offset + sum(f * self._tops[term] for term, f in factors.items() if f > 0)
        self.adders.append(
            Adder(low, high, shift, subtracts, complement, max(most.bit_length(), 1))
        )
        self.widths.append(self.adders[-1].width)
        self.depths.append(max(self.depths[low], self.depths[high]) + overlaps)
        self._factors.append(factors)
        self._offsets.append(offset)
        return len(self.widths) - 1

    def total(self, column: Column) -> Total:
        """Joins the shallowest nodes first, and among them those that reach about as high."""
        if not column:
            return Total(None)

        def entry(shift: int, node: int, sign: int) -> tuple[int, int, int, int, int]:
            return self.depths[node], shift + self.widths[node], sign, shift, node

        queue = [entry(shift, node, sign) for (shift, node), sign in column.items()]
        heapq.heapify(queue)
        while len(queue) > 1:
            pair = (heapq.heappop(queue)[2:] for _ in range(2))
            (sign, at, low), (other_sign, above, high) = sorted(pair, key=lambda x: (x[1], -x[0]))
            heapq.heappush(
                queue, entry(at, self.add(low, high, above - at, sign != other_sign), sign)
            )
        *_, sign, shift, node = queue[0]
        lowest = sum(factor * self._lowest[k] for k, factor in self._factors[node].items())
        return Total(node, shift, sign, sign * (lowest - self._offsets[node]) << shift)
