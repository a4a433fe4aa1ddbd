"""Choose the folded core's arrays."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from ...model.errors import CheckFailed, InputError
from ...model.fixed import FixedNetwork
from ...model.quantizer.port_formats import lane_width
from ...model.units.heads import Argmax
from ..cost.estimate import array_cost
from ..ports import Port
from .plan import Plan
from .schedule import LayerRun, Schedule

DEFAULT_MULTIPLIERS = 8
MAX_MULTIPLIERS = 4096
_WORTH_ONE_ARRAY = 1.2  # a chain takes more logic, so it must save this factor in multipliers
_NEARLY_AS_FAST = 1.03  # shapes this close in cycles are told apart by their logic


def plan_folded(
    network: FixedNetwork,
    multipliers: int = DEFAULT_MULTIPLIERS,
    lanes: int = 1,
    lane_bits: int = 8,
) -> Plan:
    """The fastest single array of at most `multipliers` multipliers.

    Lanes have 8, 16 or 32 bits, as their formats need, and at least `lane_bits`.
    """
    if multipliers < 1:
        raise InputError(f"a core needs at least 1 multiplier, not {multipliers}")
    ports = stream_ports(network, lanes, lane_bits)
    run = LayerRun(network.layers, network.capacity)
    timed: list[tuple[int, Plan]] = []
    limit = np.inf
    for steps, rows, columns in sorted(_grids(run, min(multipliers, MAX_MULTIPLIERS))):
        if 2 * steps > limit:
            break
        for array in _schedules(
            run, rows, columns, ports[0].lanes, _result_lanes(network, ports[1])
        ):
            plan = Plan(network, *ports, [array])
            cycles = plan.timing.latency + plan.timing.interval
            limit = min(limit, cycles * _NEARLY_AS_FAST)
            if cycles <= limit:
                timed.append((cycles, plan))
    close = [
        (array_cost(plan.arrays[0]), cycles, plan) for cycles, plan in timed if cycles <= limit
    ]
    return min(close, key=lambda each: each[:2])[2]


def plan_for_interval(
    network: FixedNetwork, interval: int, lanes: int = 1, lane_bits: int = 8
) -> Plan:
    """The fewest multipliers that take a vector each `interval` cycles, in one array or a chain."""
    if interval < 1:
        raise InputError(f"the interval must be at least 1 cycle, not {interval}")
    ports = stream_ports(network, lanes, lane_bits)
    if (beats := max(port.beats for port in ports)) > interval:
        needed = max(-(-len(port.formats) // interval) for port in ports)
        raise CheckFailed(f"a vector takes {beats} beats, over {interval}: use --lanes {needed}")
    layers = network.layers
    # For the first n layers: the multipliers and arrays of the best chain.
    chains: list[tuple[int, list[Schedule]]] = [(0, [])]
    for stop in range(1, len(layers) + 1):
        best = None
        for start in reversed(range(stop)):
            used, arrays = chains[start]
            budget = (best[0] if best else MAX_MULTIPLIERS) - used
            if best and (start, stop) == (0, len(layers)):
                budget = math.ceil(budget * _WORTH_ONE_ARRAY)
            array = _smallest(
                LayerRun(layers[start:stop], network.capacity),
                interval,
                budget,
                arrays[-1].drains if arrays else ports[0].lanes,
                _result_lanes(network, ports[1]) if stop == len(layers) else None,
            )
            if array:
                best = (used + array.rows * array.columns, [*arrays, array])
        if best is None:
            raise CheckFailed(
                f"an interval of {interval} cycles needs over {MAX_MULTIPLIERS} multipliers: "
                "allow a longer one"
            )
        chains.append(best)
    return Plan(network, *ports, chains[-1][1])


def _smallest(
    run: LayerRun, interval: int, budget: int, input_lanes: int, output_lanes: int | None
) -> Schedule | None:
    grids = sorted((r * c, r, c) for steps, r, c in _grids(run, budget) if steps <= interval)
    for _, same_size in groupby(grids, key=lambda grid: grid[0]):
        fitting = [
            array
            for _, rows, columns in same_size
            for array in _schedules(run, rows, columns, input_lanes, output_lanes)
            if array.interval <= interval
        ]
        if fitting:
            return min(fitting, key=array_cost)
    return None


def stream_ports(network: FixedNetwork, lanes: int, lane_bits: int) -> tuple[Port, Port]:
    """Neither port gets more lanes than it has elements."""
    if lanes < 1:
        raise InputError(f"a stream needs at least 1 lane, not {lanes}")
    formats = (network.input_formats, network.output_formats)
    input, output = (
        Port(each, min(lanes, len(each)), max(lane_bits, lane_width(each))) for each in formats
    )
    return input, output


def _result_lanes(network: FixedNetwork, port: Port) -> int | None:
    """Argmax takes the logits as they drain."""
    return None if isinstance(network.head, Argmax) else port.lanes


def _grids(run: LayerRun, multipliers: int) -> Iterator[tuple[int, int, int]]:
    """Rows and columns within the budget, each after a lower bound on its steps."""
    inputs, neurons = np.array([layer.weights.shape for layer in run.layers]).T
    for columns in range(1, min(multipliers, int(inputs.max())) + 1):
        rows = np.arange(1, min(multipliers // columns, int(neurons.max())) + 1)
        steps = -(-neurons // rows[:, None]) @ -(-inputs // columns)
        yield from zip(steps.tolist(), rows.tolist(), [columns] * len(rows), strict=True)


def _schedules(
    run: LayerRun, rows: int, columns: int, input_lanes: int, output_lanes: int | None
) -> Iterator[Schedule]:
    most = int(np.gcd(rows, columns)) if len(run.layers) > 1 else rows
    for drains in range(1, most + 1):
        if most % drains == 0:
            yield Schedule(run, rows, columns, drains, input_lanes, output_lanes)
