"""The pipeline stage of each step of one layer."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...model.fixed_layer import FixedLayer
from ...model.formats import Codes
from ...model.units.unit import shift_down
from ...model.wiring import Operand
from ..units import step_delays
from .adder_graph import AdderGraph, Bits, solve, sum_limits
from .bit_heap import ZERO, Bit
from .clipping import Clip
from .delays import (
    MULTIPLIER_NS,
    WIDE_MULTIPLIER_NS,
    Moment,
    after,
    after_all,
    finish_ns,
    steps_after,
)
from .terms import Term, bits_of, is_wide, layer_terms

Ready = Sequence[Sequence[Moment]]  # of each element of each value


@dataclass(frozen=True, eq=False)
class LayerSums:
    """A layer's sums as an adder graph over its `terms`."""

    layer: FixedLayer
    terms: Sequence[Term]
    weights: Codes  # a row for each term
    clips: Sequence[Clip]
    graph: AdderGraph

    @classmethod
    def ways(
        cls, layer: FixedLayer, operand: Operand, ready: Ready, budget: float
    ) -> list[LayerSums]:
        """Each is cheaper and later than the one before."""
        terms, weights = layer_terms(layer, operand, in_pieces=budget < WIDE_MULTIPLIER_NS)
        moments = _term_moments(terms, ready, starts_of(terms, ready, budget)[0], budget)
        bits = [*map(bits_of, terms)]
        clips = [*_clips(layer, bits, weights)]
        graphs = solve(
            bits, weights, layer.rounding_bias, budget, moments, [x.delay for x in clips]
        )
        return [cls(layer, terms, weights, clips, graph) for graph in graphs]

    @property
    def products(self) -> list[Term]:
        return [term for term in self.terms if len(term) > 1]

    @cached_property
    def rounded(self) -> list[list[Bit]]:
        """The bits of each neuron's rounded sum, which end in its sign."""
        return [
            [
                *[ZERO] * -finish.shift,
                *total.heap.row[max(finish.shift, 0) :],
                total.heap.row[-1] if total.limits[0] < 0 else ZERO,
            ]
            for total, finish in zip(self.graph.totals, self.layer.finishes, strict=True)
        ]

    @cached_property
    def dropped(self) -> list[list[Bit]]:
        """The bits below those, as far as a finish's rule looks at them."""
        parts = zip(self.graph.totals, self.layer.finishes, self.rounded, strict=True)
        return [
            [*total.heap.row, *kept[-1:] * x.shift][x.rule.ignored : x.shift] if x.rule else []
            for total, x, kept in parts
        ]


def _clips(layer: FixedLayer, terms: Sequence[Bits], weights: Codes) -> Iterator[Clip]:
    """Each neuron's. The layer knows more of a product's range than its width tells."""
    columns, biases = weights.T.tolist(), layer.rounding_bias.tolist()
    for column, bias, finish, least, most in zip(
        columns, biases, layer.finishes, *layer.product_limits, strict=True
    ):
        low, high = sum_limits(terms, column, bias)
        limits = max(int(least) + bias, low), min(int(most) + bias, high)
        low, high = (shift_down(x, finish.shift) for x in limits)
        yield Clip(finish, low - bool(finish.rule), high)


def starts_of(terms: Sequence[Term], ready: Ready, budget: float) -> list[Moment]:
    """A layer may take each term as it comes, or wait for a new stage. The sooner is first.

    A new stage costs time, but cuts only the terms, not the many sums after the first adders.
    Earlier steps are cleared from the stage before theirs, so they cannot be in the first.
    """
    factors = [factor for term in terms for factor in term]
    ends = {x: max(ready[x]) for x in {factor.value for factor in factors}}
    moments = [(max(ends[x.value][0], 1), 0.0) if x.delay else ends[x.value] for x in factors]
    stage, time = max(moments, default=(0, 0.0))
    if len(factors) > len(terms) and budget < MULTIPLIER_NS:  # an empty stage reaches the DSP block
        return [(stage + (time > 0) + 1, 0.0)]
    soonest = (stage if any(x.delay for x in factors) else 0), 0.0
    return [soonest, (stage + 1, 0.0)] if len(ready) > 1 else [soonest]


def _term_moments(
    terms: Sequence[Term], ready: Ready, start: Moment, budget: float
) -> list[Moment]:
    reads = (
        max([start, *(ready[x.value][x.index] for x in term if not x.delay)]) for term in terms
    )
    return [after(read, _term_delay(x), budget) for read, x in zip(reads, terms, strict=True)]


@dataclass(frozen=True)
class NeuronStages:
    chains: list[int]
    saturation: int
    unit: list[int]  # of each of its steps


@dataclass(frozen=True, eq=False)
class StagedLayer:
    sums: LayerSums
    terms: list[int]  # the stage in which each is read or multiplied
    needed_until: list[int]  # the last stage that takes each term
    adders: list[int]  # the stage of each
    neurons: list[NeuronStages]
    ends: list[Moment]  # of each neuron
    flip_flops: int  # but for those that hold its factors, which layers may share

    @cached_property
    def end(self) -> Moment:
        return max(self.ends)


def stage_layer(sums: LayerSums, ready: Ready, start: Moment, budget: float) -> StagedLayer:
    """Each step as early as it can be, so that registers cut the trees where they are thinnest."""
    graph = sums.graph
    nodes = _Timeline(_term_moments(sums.terms, ready, start, budget), start, budget)
    adders = [nodes.add(adder.delays(graph.terms)) for adder in graph.adders]

    neurons, ends, flip_flops = [], [], 0
    for total, clip, *bits in zip(
        graph.totals, sums.clips, sums.rounded, sums.dropped, strict=True
    ):
        heap, unit = total.heap, clip.live_unit
        chains = [nodes.add(chain.delays) for chain in heap.chains]
        kept = [bit for bit in {*bits[0], *bits[1]} if bit.node >= 0]
        ns = finish_ns(clip.delay, any(bit.inverted for bit in kept))
        held = nodes.step({bit.node: ns for bit in kept})
        # Each bit of a chain is read once, and waits in registers until then.
        reads = [*(chain.reads for chain in heap.chains), Counter(bit.node for bit in kept)]
        for stage, counts in zip([*chains, held[0]], reads, strict=True):
            waits = (n * (stage - nodes.ready[x][0]) for x, n in counts.items() if x >= heap.base)
            flip_flops += sum(waits)
        nodes.forget(heap.base)

        delays = step_delays(unit) if unit else []
        moments = steps_after(held, delays, budget)
        end, in_unit = moments[-1], [stage for stage, _ in moments[1:]]
        neurons.append(NeuronStages(chains, held[0], in_unit))
        ends.append(end)
        flip_flops += (end[0] - held[0]) * clip.finish.format.width

    count = len(sums.terms)
    made = [stage for stage, _ in nodes.ready]
    is_own = [len(term) > 1 or any(x.delay for x in term) for term in sums.terms]
    is_own += [True] * len(graph.adders)
    flip_flops += int(np.dot(np.subtract(nodes.needed_until, made) * is_own, graph.widths))
    needed_until = nodes.needed_until[:count]
    return StagedLayer(sums, made[:count], needed_until, adders, neurons, ends, flip_flops)


class _Timeline:
    """When each node is ready, and the last stage that reads it."""

    def __init__(self, ready: list[Moment], start: Moment, budget: float) -> None:
        self.ready, self.needed_until = ready, [stage for stage, _ in ready]
        self._start, self._budget = start, budget

    def step(self, delays: Mapping[int, float]) -> Moment:
        """The end of a step that has these delays from the nodes that it reads, in one stage."""
        if not delays:
            return self._start
        stage, time = after_all(self.ready, delays, self._budget)
        for node in delays:
            if self.needed_until[node] < stage:
                self.needed_until[node] = stage
        return stage, time

    def add(self, delays: Mapping[int, float]) -> int:
        """The stage of a step that makes the next node."""
        stage, time = self.step(delays)
        self.ready.append((stage, time))
        self.needed_until.append(stage)
        return stage

    def forget(self, first: int) -> None:
        del self.ready[first:], self.needed_until[first:]


def _term_delay(term: Term) -> float:
    if len(term) == 1:
        return 0.0
    return WIDE_MULTIPLIER_NS if is_wide(term) else MULTIPLIER_NS
