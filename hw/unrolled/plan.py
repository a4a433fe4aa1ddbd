"""The unrolled core as plain data: an adder graph for each layer, and the stage of every step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...model.errors import InputError
from ...model.fixed import FixedNetwork
from ...model.fixed_layer import FixedLayer
from ...model.progress import progress_bar
from ...model.quantizer.options import check_architecture
from ..folded.schedule import Timing
from ..heads import head_departures
from ..ports import Port
from ..units import unit_delay, unit_latency
from .adder_graph import AdderGraph, solve

DEFAULT_CLOCK_MHZ = 100.0

# Delays in ns on ECP5 speed grade 6, routing included.
_REGISTER_NS = 1.6
_ADDER_NS, _CARRY_NS = 1.75, 0.04
_SATURATION_NS = 2.2

Moment = tuple[int, float]  # a stage, and the ns into it at which a value is ready


@dataclass(frozen=True)
class NeuronStages:
    bias: int
    saturation: int
    unit: int
    unit_latency: int


@dataclass(frozen=True, eq=False)
class StagedLayer:
    layer: FixedLayer
    graph: AdderGraph
    adders: list[int]  # the stage of each
    neurons: list[NeuronStages]
    end: Moment
    flip_flops: int


@dataclass(frozen=True, eq=False)
class UnrolledPlan:
    """Every weight has logic of its own, and a whole vector moves in one beat."""

    network: FixedNetwork
    layers: Sequence[StagedLayer]
    multipliers = 0
    arrays = ()

    @property
    def input(self) -> Port:
        return Port(self.network.input_formats, len(self.network.input_formats))

    @property
    def output(self) -> Port:
        return Port(self.network.output_formats, len(self.network.output_formats))

    @property
    def stages(self) -> int:
        """Between the input register and the last layer's output register."""
        return self.layers[-1].end[0] + 1

    @cached_property
    def timing(self) -> Timing:
        times, head = np.array([1 + self.stages]), self.network.head
        if head:
            times = head_departures(head, head.classes, times)
        return Timing(int(times[0]), 1, [], [])


def plan_unrolled(network: FixedNetwork, clock: float = DEFAULT_CLOCK_MHZ) -> UnrolledPlan:
    """The fewest stages that should reach `clock` MHz, and among those the fewest flip-flops."""
    check_architecture("unrolled", network, network.capacity is not None)
    if not 0 < clock < np.inf:
        raise InputError(f"the clock must be a positive number of MHz, not {clock}")
    budget = 1000 / clock - _REGISTER_NS
    # A layer may go on in the stage where the one before ended. A new stage costs time, but cuts
    # only a layer's outputs, not the many partial sums after its first adders.
    chains: list[list[StagedLayer]] = [[]]
    for layer in progress_bar(network.layers, "sharing adders"):
        graph = solve(layer.inputs, layer.weights)
        longer = [
            [
                *chain,
                _stage_layer(layer, graph, chain[-1].end if chain else (0, 0.0), fresh, budget),
            ]
            for chain in chains
            for fresh in ((False, True) if chain else (False,))
        ]
        longer.sort(key=lambda chain: (_flip_flops(chain), chain[-1].end))
        # Only a chain that ends sooner than every cheaper one is worth following.
        chains = [c for k, c in enumerate(longer) if all(c[-1].end < x[-1].end for x in longer[:k])]
    return UnrolledPlan(network, min(chains, key=lambda c: (c[-1].end[0], _flip_flops(c))))


def _flip_flops(chain: Sequence[StagedLayer]) -> int:
    return sum(each.flip_flops for each in chain)


def _stage_layer(
    layer: FixedLayer, graph: AdderGraph, start: Moment, fresh: bool, budget: float
) -> StagedLayer:
    """Each step as early as it can be, so that registers cut the trees where they are thinnest."""
    widths = graph.widths
    ready = [(start[0] + 1, 0.0) if fresh else start] * len(graph.terms)
    needed_until = [stage for stage, _ in ready]

    def after(moment: Moment, delay: float) -> Moment:
        stage, time = moment
        return (
            (stage + 1, delay)
            if time and delay and time + delay > budget
            else (stage, time + delay)
        )

    for adder, overlap in zip(graph.adders, graph.overlaps(), strict=True):
        delay = _ADDER_NS + _CARRY_NS * (adder.width - adder.shift) if overlap else 0
        ready.append(after(max(ready[adder.low], ready[adder.high]), delay))
        needed_until.append(ready[-1][0])
        for operand in (adder.low, adder.high):
            needed_until[operand] = max(needed_until[operand], ready[-1][0])

    neurons, ends, flip_flops = [], [], 0
    for total, finish in zip(graph.totals, layer.finishes, strict=True):
        summed, width = (
            (ready[0], 0) if total.node is None else (ready[total.node], widths[total.node])
        )
        biased = after(summed, _ADDER_NS + _CARRY_NS * width)
        end = begun = held = after(biased, _SATURATION_NS)
        latency = 0
        if finish.unit and unit_delay(finish.unit) <= budget:
            end = begun = after(held, unit_delay(finish.unit))
        elif finish.unit:
            begun, latency = (held[0] + 1, 0.0), unit_latency(finish.unit, budget)
            end = (begun[0] + latency, 0.0)
        neurons.append(NeuronStages(biased[0], held[0], begun[0], latency))
        ends.append(end)
        flip_flops += (held[0] - summed[0]) * width + (end[0] - held[0]) * finish.format.width

    last, first_adder = max(ends), len(graph.terms)
    flip_flops += sum((last[0] - e[0]) * x.width for e, x in zip(ends, layer.outputs, strict=True))
    made = [start[0]] * first_adder + [stage for stage, _ in ready[first_adder:]]
    flip_flops += int(np.dot(np.subtract(needed_until, made), widths))
    return StagedLayer(layer, graph, made[first_adder:], neurons, last, flip_flops)
