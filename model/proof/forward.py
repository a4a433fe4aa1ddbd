"""One pass through a circuit, for many boxes at once.

Each node gets two forms: its float value, and its *gap*, which is the fixed value less that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..activations import Floats
from ..formats import Codes
from .circuit import Circuit, Neurons, Products, Sum
from .curves import Range
from .forms import SLACK, Affine, Form, Term, half_axes, weighted_sum

Flags = NDArray[np.bool_]
_SYMBOL_GAIN = 4  # halving a box takes far more off its symbols than off its places
_MANY_NEURONS = 8  # with fewer, all may well be at their largest at once


class Summed(NamedTuple):
    """A `Sum`. Its gap is its `drift`, and what the fixed weights make of its sources' gaps."""

    of: Sum
    value: Form
    gap: Form
    drift: Affine  # from weights and biases that differ
    values: Range
    gaps: Range
    fixed_values: Range
    shares: Floats  # for each input and neuron: its share of the value's range


class Unsure(NamedTuple):
    """The part of what is unknown in a node's gap that is in proportion to its sum's gap.

    Terms of that kind add up to no more than the Euclidean length of `sizes * stretches`.
    """

    sizes: Floats
    stretches: Floats


class Node(NamedTuple):
    """Its gap is also `own`, and each link's sum's gap times that link's gain."""

    value: Form
    gap: Form
    values: Range
    links: Sequence[tuple[Summed, Affine]]
    own: Affine
    rounding: Floats  # the part of what is unknown in its gap that no narrower box would remove
    unsure: Unsure | None = None


class Pass:
    """A box's age is how many steps came before its last. What is older than that is 0."""

    def __init__(self, circuit: Circuit, boxes: Range, ages: Codes) -> None:
        count, inputs = boxes.low.shape
        self.is_flagged = np.zeros(count, dtype=bool)  # every input in the box is
        # How far a sum may pass what raises no flag, as a share of its size, and by which inputs.
        self.excess, self.excess_shares = np.full(count, -np.inf), np.zeros((count, inputs))
        self._inputs, zeros = inputs, np.zeros((count, inputs))
        radii = (boxes.radius + SLACK * boxes.magnitude)[:, None] * np.eye(inputs)
        nothing, none = self._constant(zeros[0]), np.zeros((count, 0, inputs), np.float32)
        value = Form(Affine(boxes.centre, radii, zeros), none, zeros)
        self.nodes = [Node(value, Form(nothing, none, zeros), boxes, (), nothing, zeros)]
        self.firsts = [0, inputs]  # of each node's symbols
        self._causes = np.zeros((count, inputs, inputs), np.float32)  # inputs' shares of symbols
        for node in circuit.nodes:
            is_live = (ages >= node.delay)[:, None]
            made = (
                self._neurons(node, is_live) if isinstance(node, Neurons) else self._products(node)
            )
            self.nodes.append(made if is_live.all() else _only_where(is_live, made))
            self.firsts.append(self.firsts[-1] + made.rounding.shape[1])
            causes = [self._causes, made.links[0][0].shares]
            self._causes = np.concatenate(causes, axis=2, dtype=np.float32)
        self.output = self._summed(circuit.output)

    def _constant(self, values: Floats) -> Affine:
        count, width = len(self.is_flagged), len(values)
        centre = np.broadcast_to(values, (count, width))
        return Affine(centre, np.zeros((count, self._inputs, width)), SLACK * np.abs(centre))

    def _summed(self, total: Sum) -> Summed:
        bias, values, gaps = self._constant(total.bias), [], []
        drift = self._constant(total.fixed_bias - total.bias).widened(Range(-bias.rest, bias.rest))
        middle, radius = bias.centre, bias.rest
        for source, elements, weights, fixed_weights in total.reads:
            node, first = self.nodes[source], self.firsts[source]
            values.append(Term(node.value, first, elements, weights))
            gaps.append(Term(node.gap, first, elements, fixed_weights))
            drift = drift.plus(node.value.plain.through(elements, fixed_weights - weights))
            lost = SLACK * (node.value.plain.size + node.gap.plain.size)[:, elements]
            lost = lost @ (np.abs(weights) + np.abs(fixed_weights))
            drift = drift.widened(Range(-lost, lost))
            middle = middle + node.values.centre[:, elements] @ weights
            radius = radius + node.values.radius[:, elements] @ np.abs(weights) + lost
        value, gap = weighted_sum(values, bias), weighted_sum(gaps, drift)
        # Plain intervals are the tighter where wide boxes saturate the neurons.
        reached = value.plain.range.within(Range(middle - radius, middle + radius))
        gap_range = self._range(gap)
        fixed = value.plain.plus(gap.plain).range.within(reached.plus(gap_range))
        causes = self._causes[..., : value.symbols.shape[1]]
        moves = np.abs(value.plain.places) + _SYMBOL_GAIN * (causes @ np.abs(value.symbols))
        shares = moves / (moves.sum(axis=1, keepdims=True) + 1e-300)
        return Summed(total, value, gap, drift, reached, gap_range, fixed, shares)

    def _range(self, gap: Form) -> Range:
        """Narrower than the form's own, as earlier `unsure` parts cannot all be at their ends."""
        saved = np.zeros_like(gap.fresh)
        for node, first in zip(self.nodes, self.firsts, strict=False):
            if node.unsure and first < gap.symbols.shape[1]:
                part = np.abs(gap.symbols[:, first : first + node.rounding.shape[1]], dtype=float)
                shares = node.unsure.sizes / node.gap.fresh
                plain, stretched = (
                    each[:, None, : part.shape[1]]
                    for each in (shares, shares * node.unsure.stretches)
                )
                apart = plain @ part
                saved += (apart - np.sqrt(stretched**2 @ np.square(part, out=part)))[:, 0].clip(0)
        return gap.plain.range.plus(Range(saved, -saved))

    def _neurons(self, node: Neurons, is_live: Flags) -> Node:
        summed, finishing = self._summed(node.sum), node.finishing
        self._watch(summed, finishing.unflagged, is_live)
        gaps, place = summed.gaps, summed.value.plain
        fixed_sums = Range(*map(finishing.unflagged.held, summed.fixed_values))
        sums = Range(*map(summed.values.held, fixed_sums.minus(gaps)))
        plain, fixed = finishing.curve.strip(sums), finishing.fixed_curve.strip(fixed_sums)
        bend, level, slopes = finishing.curve.slope_strip(Range.of(*sums, *fixed_sums))
        rounding, errors = finishing.errors(fixed_sums)
        size = (place.size + gaps.magnitude) * (1 + slopes.magnitude) + plain.values.magnitude
        slack = Range(-SLACK * size, SLACK * size)

        # Either the gap passes through one slope, or each network's curve gets a line of its own.
        # The first is better while the two sums are close, and the second after retraining.
        lean, apart = fixed.slope - plain.slope, fixed.rest.plus(rounding).minus(plain.rest)

        def chosen(unsure: Floats) -> tuple[Flags, Affine]:
            is_apart = apart.radius + np.abs(lean) * place.rest < errors.radius + unsure
            rest = Range(*np.where(is_apart, apart, errors)).plus(slack)
            return is_apart, place.times(lean * is_apart).widened(rest)

        is_apart, own = chosen(unsure := slopes.radius * gaps.magnitude)
        gap = summed.gap.times(np.where(is_apart, fixed.slope, slopes.centre)).plus(own)
        joint = None
        if unsure.shape[1] >= _MANY_NEURONS:
            stretches = half_axes(summed.gap, unsure) / (gaps.magnitude + 1e-300)
            joint = Unsure(unsure * ~is_apart, stretches * (1 + SLACK))
        gap = gap.widened(Range(-unsure * ~is_apart, unsure * ~is_apart))
        value = summed.value.times(plain.slope).widened(plain.rest.plus(slack))

        # That one slope is the derivative's mean between the two sums, and moves with the inputs.
        halfway = place.widened(Range(gaps.low / 2, gaps.high / 2))
        is_apart, own = chosen((level.radius + np.abs(bend) * halfway.rest) * gaps.magnitude)
        gain = halfway.times(bend * ~is_apart).widened(
            Range(*np.where(is_apart, fixed.slope, level))
        )
        return Node(
            value, gap, plain.values.plus(slack), [(summed, gain)], own, rounding.radius, joint
        )

    def _watch(self, summed: Summed, unflagged: Range, is_live: Flags) -> None:
        sums = summed.fixed_values
        self.is_flagged |= (is_live & np.greater(*sums.within(unflagged))).any(axis=1)
        beyond = np.maximum(unflagged.low - sums.low, sums.high - unflagged.high)
        beyond = np.where(is_live, beyond / sums.magnitude, -np.inf)
        boxes, worst = np.arange(len(beyond)), beyond.argmax(axis=1)
        is_worse = beyond[boxes, worst] > self.excess
        self.excess = np.maximum(self.excess, beyond[boxes, worst])
        shares = summed.shares[boxes, :, worst]
        self.excess_shares = np.where(is_worse[:, None], shares, self.excess_shares)

    def _products(self, node: Products) -> Node:
        """The gap of a * b is that of a times the fixed b, plus a times that of b."""
        a, b = self._summed(node.left), self._summed(node.right)
        sizes = [each.value.plain.size + each.gap.plain.size for each in (a, b)]
        slack = Range(-(lost := 4 * SLACK * sizes[0] * sizes[1]), lost)
        square, curved = a.values.centre * b.values.centre, a.values.radius * b.values.radius
        value = a.value.times(b.values.centre).joined(b.value.times(a.values.centre))
        value = value.widened(Range(-square - curved, curved - square).plus(slack))
        unsure = b.fixed_values.radius * a.gaps.magnitude + a.values.radius * b.gaps.magnitude
        gap = a.gap.times(b.fixed_values.centre).joined(b.gap.times(a.values.centre))
        gap = gap.widened(Range(-unsure, unsure).plus(slack))
        values = Range.of(*(x * y for x in a.values for y in b.values)).plus(slack)
        links = [(a, b.value.plain.plus(b.gap.plain)), (b, a.value.plain)]
        own = self._constant(np.zeros_like(node.left.bias)).widened(slack)
        return Node(value, gap, values, links, own, np.zeros_like(lost))

    def gains(self) -> Floats:
        """For each box, input and output: the part of the gap that is owed to the box's width."""
        symbols = np.abs(self.output.gap.symbols)
        gains = np.zeros_like(self.output.gap.plain.places)
        for node, first in zip(self.nodes, self.firsts, strict=False):
            part = symbols[:, first : first + node.rounding.shape[1]]
            for summed, _ in node.links:
                shares = summed.shares * (1 - node.rounding / node.gap.fresh).clip(0)[:, None]
                gains += shares[..., : part.shape[1]] @ part
        return gains


def _only_where(is_live: Flags, node: Node) -> Node:
    gate = np.broadcast_to(1.0 * is_live, node.rounding.shape)
    links = [(summed, gain.times(gate)) for summed, gain in node.links]
    values = Range(*(side * gate for side in node.values))
    forms = node.value.times(gate), node.gap.times(gate)
    unsure = node.unsure and node.unsure._replace(sizes=node.unsure.sizes * gate)
    return Node(*forms, values, links, node.own.times(gate), node.rounding, unsure)
