"""Choose the folded core's arrays."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from ...model.errors import CheckFailed, InputError
from ...model.fixed import FixedNetwork
from ...model.quantizer.port_formats import lane_width
from ...model.units.heads import Argmax
from ...model.wiring import Wiring
from ..cost.estimate import array_cost
from ..ports import Port
from .jobs import LayerRun, cuts
from .plan import Plan
from .schedule import Schedule

DEFAULT_MULTIPLIERS = 8
MAX_MULTIPLIERS = 4096
_MOST_LANE_BEATS = 4  # lanes for each requantiser: more than a neuron has terms would only wait
_WORTH_ONE_ARRAY = 1.2  # a chain takes more logic, so it must save this factor in multipliers
_NEARLY_AS_FAST = 1.03  # shapes this close in cycles are told apart by their logic


def plan_folded(
    network: FixedNetwork,
    multipliers: int = DEFAULT_MULTIPLIERS,
    lanes: int = 1,
    lane_bits: int = 8,
    dsp_port: int = 0,
) -> Plan:
    """The fastest single array of at most `multipliers` multipliers.

    Lanes have 8, 16 or 32 bits, as their formats need, and at least `lane_bits`. Where a DSP block
    with an operand of `dsp_port` bits can make two products at once, it does.
    """
    _check_positive(multipliers, "a core needs at least 1 multiplier")
    ports = stream_ports(network, lanes, lane_bits)
    run = LayerRun(network, dsp_port=dsp_port)
    timed: list[tuple[int, Plan]] = []
    limit = np.inf
    for steps, rows, columns in sorted(_grids(run, min(multipliers, MAX_MULTIPLIERS))):
        if 2 * steps > limit:
            break
        for plan in _single_arrays(run, ports, rows, columns, limit / 2):
            cycles = plan.timing.latency + plan.timing.interval
            limit = min(limit, cycles * _NEARLY_AS_FAST)
            if cycles <= limit:
                timed = [each for each in (*timed, (cycles, plan)) if each[0] <= limit]
    return min(timed, key=lambda each: (array_cost(each[1].arrays[0]), each[0]))[1]


def plan_for_interval(
    network: FixedNetwork,
    interval: int,
    lanes: int = 1,
    lane_bits: int = 8,
    dsp_port: int = 0,
    lane_choices: Sequence[int] = (),
) -> Plan:
    """The fewest multipliers that take a vector each `interval` cycles, in one array or a chain.

    Where `lanes` are too few, the error advises one of `lane_choices`, if a bus limits those.
    """
    _check_positive(interval, "the interval must be at least 1 cycle")
    ports = stream_ports(network, lanes, lane_bits)
    if (beats := max(port.beats for port in ports)) > interval:
        cure = _cure_for_beats(network, interval, lane_choices or range(1, max(network.ports) + 1))
        raise CheckFailed(f"a vector takes {beats} beats, over {interval}: {cure}")
    ends = [0, *cuts(network.wiring), len(network.layers)]
    # For the layers up to each end: the multipliers and arrays of the best chain.
    chains: dict[int, tuple[int, list[Schedule]]] = {0: (0, [])}
    for stop in ends[1:]:
        for start in reversed([each for each in chains if each < stop]):
            used, arrays = chains[start]
            budget = (chains[stop][0] if stop in chains else MAX_MULTIPLIERS) - used
            if stop in chains and (start, stop) == (0, ends[-1]):
                budget = math.ceil(budget * _WORTH_ONE_ARRAY)
            input_lanes = arrays[-1].drains if arrays else ports[0].lanes
            output_lanes = _result_lanes(network, ports[1]) if stop == ends[-1] else None
            run = LayerRun(network, start, stop, dsp_port)
            if array := _smallest(run, interval, budget, input_lanes, output_lanes):
                chains[stop] = (used + array.rows * array.columns, [*arrays, array])
    if ends[-1] not in chains:
        raise CheckFailed(
            f"no array of up to {MAX_MULTIPLIERS} multipliers reaches an interval of {interval} "
            "cycles: allow a longer one"
        )
    return Plan(network, *ports, chains[ends[-1]][1])


def plan_for_latency(
    network: FixedNetwork,
    latency: int,
    lanes: int = 1,
    lane_bits: int = 8,
    multipliers: int = MAX_MULTIPLIERS,
    interval: int | None = None,
    added: int = 0,
    dsp_port: int = 0,
) -> Plan:
    """The single array with the fewest multipliers that answers within `latency` cycles.

    The logic around the core takes `added` cycles of those.
    """
    _check_positive(multipliers, "a core needs at least 1 multiplier")
    ports, run = stream_ports(network, lanes, lane_bits), LayerRun(network, dsp_port=dsp_port)
    most = min(latency, interval or latency)
    quickest = np.inf
    for same_size in _by_size(run, most, min(multipliers, MAX_MULTIPLIERS)):
        plans = [plan for grid in same_size for plan in _single_arrays(run, ports, *grid, most)]
        plans = [plan for plan in plans if plan.timing.interval <= (interval or np.inf)]
        if fitting := [plan for plan in plans if plan.timing.latency + added <= latency]:
            return min(fitting, key=lambda plan: array_cost(plan.arrays[0]))
        quickest = min([quickest, *(plan.timing.latency + added for plan in plans)])
    found = f"; the quickest that was tried takes {quickest}" * (quickest < np.inf)
    pace = f" at an interval of {interval}" if interval else ""
    raise CheckFailed(
        f"no array of up to {min(multipliers, MAX_MULTIPLIERS)} multipliers answers within "
        f"{latency} cycles{pace}{found}: allow more, or use more --lanes"
    )


def stream_ports(network: FixedNetwork, lanes: int, lane_bits: int) -> tuple[Port, Port]:
    """Neither port gets more lanes than it has elements, and no beat spans two steps."""
    _check_positive(lanes, "a stream needs at least 1 lane")
    if lane_bits not in (8, 16, 32):
        raise InputError(f"a lane has 8, 16 or 32 bits, not {lane_bits}")
    inputs, outputs = network.input_formats, network.output_formats
    input_lanes = _input_lanes(network.wiring, lanes)
    return (
        Port.into(network, input_lanes, max(lane_bits, lane_width(inputs))),
        Port.out_of(network, min(lanes, len(outputs)), max(lane_bits, lane_width(outputs))),
    )


def _input_lanes(wiring: Wiring, most: int) -> int:
    size = wiring.sizes[0]
    return next(n for n in range(min(most, size), 0, -1) if wiring.steps == 1 or size % n == 0)


def _cure_for_beats(network: FixedNetwork, interval: int, choices: Sequence[int]) -> str:
    """The fewest lanes with which a vector passes each port in `interval` beats, if any do."""

    def beats(lanes: int) -> int:
        return max(port.beats for port in stream_ports(network, lanes, 8))

    if (steps := network.wiring.steps) > interval:
        return f"allow at least one cycle for each of its {steps} steps"
    if (least := beats(choices[-1])) > interval:
        return f"this bus takes no fewer than {least}, so allow more or use --bus stream"
    return f"use --lanes {choices[bisect_left(choices, True, key=lambda n: beats(n) <= interval)]}"


def _check_positive(count: int, rule: str) -> None:
    if count < 1:
        raise InputError(f"{rule}, not {count}")


def _smallest(
    run: LayerRun, interval: int, budget: int, input_lanes: int, output_lanes: int | None
) -> Schedule | None:
    for same_size in _by_size(run, interval, budget):
        fitting = [
            array
            for grid in same_size
            for array in _schedules(run, *grid, input_lanes, output_lanes, interval)
            if array.interval <= interval
        ]
        if fitting:
            return min(fitting, key=array_cost)
    return None


def _by_size(run: LayerRun, most_steps: int, budget: int) -> Iterator[list[tuple[int, int]]]:
    """The grids that may be fast enough, with ever more multipliers."""
    grids = sorted((r * c, r, c) for steps, r, c in _grids(run, budget) if steps <= most_steps)
    for _, same_size in groupby(grids, key=lambda grid: grid[0]):
        yield [grid[1:] for grid in same_size]


def _single_arrays(
    run: LayerRun, ports: tuple[Port, Port], rows: int, columns: int, most_cycles: float
) -> Iterator[Plan]:
    lanes = ports[0].lanes, _result_lanes(run.network, ports[1])
    for array in _schedules(run, rows, columns, *lanes, most_cycles):
        yield Plan(run.network, *ports, [array])


def _result_lanes(network: FixedNetwork, port: Port) -> int | None:
    """Argmax takes the logits as they drain."""
    return None if isinstance(network.head, Argmax) else port.lanes


def _grids(run: LayerRun, multipliers: int) -> Iterator[tuple[int, int, int]]:
    """Rows and columns within the budget, each after a lower bound on its steps."""
    inputs, neurons, terms, is_full = np.array(
        [(len(x.sources), len(x.finishes), len(x.terms.weight), x.is_full) for x in run.jobs]
    ).T
    in_pairs = run.operands.spacing and not (run.operands.suit_logic or run.alignments)
    least = min(1 + bool(in_pairs), multipliers, int(neurons.max()))
    for columns in range(1, min(multipliers, int(inputs.max())) + 1):
        most = min(multipliers // columns, int(neurons.max()) + least - 1)
        rows = np.arange(least, most + 1, least)[:, None]
        groups = -(-neurons // rows)
        sparse = np.maximum(groups, -(-terms // (rows * columns)))
        steps = np.where(is_full, groups * -(-inputs // columns), sparse) @ run.repeats
        yield from zip(steps.tolist(), rows.ravel().tolist(), [columns] * len(rows), strict=True)


def _schedules(
    run: LayerRun,
    rows: int,
    columns: int,
    input_lanes: int,
    output_lanes: int | None,
    most_cycles: float,
) -> Iterator[Schedule]:
    """For each number of requantisers that can finish all neurons in time, and of lanes."""
    most = math.gcd(rows, columns) if run.hidden_width else rows
    for drains in range(1, most + 1):
        if most % drains == 0 and run.results <= drains * most_cycles:
            most_beats = (
                min(min(rows, columns) // drains, _MOST_LANE_BEATS) if run.alignments else 1
            )
            for beats in range(1, max(most_beats, 1) + 1):
                yield Schedule(run, rows, columns, drains, input_lanes, output_lanes, beats)
