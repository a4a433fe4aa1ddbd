"""The unrolled core as plain data: an adder graph for each layer, and the stage of every step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...model.errors import InputError
from ...model.fixed import FixedNetwork
from ...model.progress import log, progress_bar
from ...model.quantizer.options import check_architecture
from ..folded.schedule import Timing
from ..garbage import collector_paused
from ..ports import Port
from ..units import step_delays
from .delays import (
    LONE_MULTIPLIER_NS,
    REGISTER_NS,
    SATURATION_NS,
    WIDE_MULTIPLIER_NS,
    Moment,
    lane_ns,
    saturation_ns,
    steps_after,
)
from .head import head_delays
from .spelling import spelled_out
from .staging import LayerSums, Ready, StagedLayer, stage_layer, starts_of
from .terms import is_wide

DEFAULT_CLOCK_MHZ = 100.0
_BALANCE_NS = 0.1
_STAGE_WORTH = 0.3  # a hundredth fewer stages is worth this many hundredths more LUTs
_MOST_HURRY = 1.09  # times the least cost of the sums
_SPREAD = 0.95  # of a routed clock around the expected one


@dataclass(frozen=True, eq=False)
class UnrolledPlan:
    """Every weight has logic of its own, and a whole vector moves in one beat."""

    network: FixedNetwork
    layers: Sequence[StagedLayer]
    budget: float  # ns of logic that a stage may hold
    lanes: Sequence[Moment]  # when each input has its code
    spelled_out: FixedNetwork  # the same function, in the layers that `layers` are made of
    arrays = ()

    @property
    def multipliers(self) -> int:
        """Only products of two values take any."""
        return sum(len(each.sums.products) for each in self.layers)

    @property
    def input(self) -> Port:
        return Port.into(self.network, self.network.ports[0])

    @property
    def output(self) -> Port:
        return Port.out_of(self.network, len(self.network.output_formats))

    @property
    def stages(self) -> int:
        """Each ends in a register. The first begins at the input port."""
        stage, time = self.head_moments[-1]
        return stage + (time > 0)

    @cached_property
    def ready(self) -> Ready:
        """When each element is ready: of the inputs, then of each layer's outputs."""
        return [self.lanes, *(each.ends for each in self.layers)]

    @cached_property
    def end(self) -> Moment:
        return max(map(max, self.ready))

    @cached_property
    def head_moments(self) -> list[Moment]:
        """The end of the layers, and then of each step of the head."""
        delays = head_delays(self.network.head) if self.network.head else []
        return steps_after(self.end, delays, self.budget)

    @property
    def head_stages(self) -> list[int]:
        return [stage for stage, _ in self.head_moments[1:]]

    @cached_property
    def flip_flops(self) -> int:
        """Those of the layers, those that carry values to later stages, and the state."""
        wiring, formats = self.spelled_out.wiring, self.spelled_out.formats
        needed = {
            (value, index): self.end[0]
            for value in range(wiring.hidden_layers + 1, len(self.ready))
            for index in range(wiring.sizes[value])
        }
        depths: dict[tuple[int, int, int], int] = {}
        for layer in self.layers:
            for term, read, last in zip(
                layer.sums.terms, layer.terms, layer.needed_until, strict=True
            ):
                for factor in term:
                    element = factor.value, factor.index
                    until = read if factor.delay or len(term) > 1 else last
                    needed[element] = max(needed.get(element, 0), until)
                    line = (*element, read)
                    depths[line] = max(depths.get(line, 0), factor.delay)
        carried = sum(
            (until - self.ready[v][k][0]) * formats[v][k].width for (v, k), until in needed.items()
        )
        state = sum(depth * formats[v][k].width for (v, k, _), depth in depths.items())
        return carried + state + sum(each.flip_flops for each in self.layers)

    @cached_property
    def timing(self) -> Timing:
        return Timing(self.stages, 1, [], [])


@collector_paused()
def plan_unrolled(network: FixedNetwork, clock: float = DEFAULT_CLOCK_MHZ) -> UnrolledPlan:
    """The fewest stages that should reach `clock` MHz, made as equally long as they can be.

    If one step alone is too slow for that clock, the stages are made for the rate that it allows.
    """
    check_architecture("unrolled", network, network.capacity is not None)
    if not 0 < clock < np.inf:
        raise InputError(f"the clock must be a positive number of MHz, not {clock}")
    budget = 1000 / clock - REGISTER_NS
    port = Port.into(network, network.ports[0])
    lanes = [
        (0, lane_ns(each.saturated_bits(port.lane_bits)) + saturation_ns(each.limited_bits))
        for each in port.readings
    ]
    empty = UnrolledPlan(network, [], max(budget, SATURATION_NS), lanes, spelled_out(network))
    sums = _chosen_sums(empty)
    for each in sums:
        each.graph.check(each.weights)
    fastest = 1000 / (REGISTER_NS + max(_steps_ns(network, sums)))
    # The other stages stay a little shorter, so that chance does not make them the slowest.
    too_short = _SPREAD * 1000 / fastest - REGISTER_NS
    if budget < too_short:
        log.warning(
            f"the core is expected to reach {fastest:.0f} MHz on an ECP5, not {clock:g}: "
            "one of its steps is too slow, and no register can split it"
        )
    plan = _staged(replace(empty, budget=max(budget, too_short)), sums)
    while plan.budget - too_short > _BALANCE_NS:
        tighter = _staged(replace(empty, budget=(plan.budget + too_short) / 2), sums)
        if tighter.stages <= plan.stages:
            plan = tighter
        else:
            too_short = tighter.budget
    return plan


def _steps_ns(network: FixedNetwork, layers: Sequence[LayerSums]) -> Iterator[float]:
    """Of the steps that no register can split."""
    yield SATURATION_NS
    yield from head_delays(network.head) if network.head else ()
    for sums in layers:
        yield from (WIDE_MULTIPLIER_NS if is_wide(x) else LONE_MULTIPLIER_NS for x in sums.products)
        graph = sums.graph
        yield from (max(adder.delays(graph.terms).values()) for adder in graph.adders)
        for total, clip in zip(graph.totals, sums.clips, strict=True):
            yield from (ns for chain in total.heap.chains for ns in chain.delays.values())
            yield clip.delay
            yield from step_delays(clip.live_unit) if clip.live_unit else ()


def _chosen_sums(empty: UnrolledPlan) -> list[LayerSums]:
    """Each layer is built for the soonest end of those before. It hurries only to save a stage."""

    def cost(draft: UnrolledPlan) -> float:
        return sum(each.sums.graph.cost for each in draft.layers)

    network, drafts = empty.spelled_out, [empty]
    layers = progress_bar(network.layers, "sharing adders")
    for layer, operand in zip(layers, network.wiring.reads, strict=True):
        ways = LayerSums.ways(layer, operand, drafts[0].ready, empty.budget)
        limit = _MOST_HURRY * (min(map(cost, drafts)) + ways[-1].graph.cost)
        pairs = [(x, way) for x in drafts for way in ways if cost(x) + way.graph.cost <= limit]
        drafts = _promising([next(_with_layer(*pair)) for pair in pairs], cost)
    best = min(drafts, key=lambda plan: cost(plan) * plan.stages**_STAGE_WORTH)
    return [each.sums for each in best.layers]


def _staged(empty: UnrolledPlan, sums: Sequence[LayerSums]) -> UnrolledPlan:
    drafts = [empty]  # of the layers so far
    for layer in sums:
        longer = [each for draft in drafts for each in _with_layer(draft, layer)]
        drafts = _promising(longer, lambda draft: draft.flip_flops)
    return min(drafts, key=lambda plan: (plan.stages, plan.flip_flops))


def _promising(
    drafts: list[UnrolledPlan], cost: Callable[[UnrolledPlan], float]
) -> list[UnrolledPlan]:
    """The first, which waits least, and each that ends sooner than every cheaper one."""
    kept: list[UnrolledPlan] = []
    for draft in sorted(drafts, key=lambda draft: (cost(draft), draft.end)):
        if all(draft.end < x.end or draft.layers[-1].end < x.layers[-1].end for x in kept):
            kept.append(draft)
    return [drafts[0], *(each for each in kept if each is not drafts[0])]


def _with_layer(draft: UnrolledPlan, sums: LayerSums) -> Iterator[UnrolledPlan]:
    for start in starts_of(sums.terms, draft.ready, draft.budget):
        staged = stage_layer(sums, draft.ready, start, draft.budget)
        yield replace(draft, layers=[*draft.layers, staged])
