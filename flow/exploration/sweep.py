"""Sweep accuracy, architecture and multipliers, and find the points that no other beats."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...hw.cost.devices import Device
from ...hw.folded.planner import MAX_MULTIPLIERS
from ...hw.verilog import check_module_name
from ...model.data.columns import Column, ColumnList, Columns
from ...model.errors import CheckFailed, InputError
from ...model.interchange.loading import Activations, Model, load
from ...model.network import Network
from ...model.progress import log
from ...model.quantizer.options import ARCHITECTURES, check_architecture
from ..building import default_name
from ..inputs import Data, open_data
from ..options import BuildOptions
from ..synthesis.tools import tool_command
from .command import build_command
from .folder import SweepFolder
from .plot import front_plot
from .points import Point, Problem, Record, exceeded, family_of, pareto_front, target_of
from .runner import Runner
from .workers import workers

DEFAULT_SQNRS = (20.0, 30.0, 40.0, 50.0)
MAX_POINTS = 2000
_DEFAULT_BUDGETS = tuple(1 << k for k in range(9))

Choices = dict[str, Any]


@dataclass(frozen=True)
class Failure:
    step: str  # "plan", or "synthesis", after which the point keeps its estimates
    arch: str
    target: str
    multipliers: int | None  # the budget
    error: str


@dataclass(frozen=True)
class Exploration:
    folder: Path
    plot: Path
    family: str  # whose cells are counted
    device: str | None
    max_latency: int | None
    points: list[Point]
    failures: list[Failure]
    reused: int  # results that an earlier sweep had left in the folder

    @property
    def front(self) -> list[Point]:
        return [point for point in self.points if point.on_front]


def explore(
    model: Model,
    data: Data,
    out: str | Path | None = None,
    *,
    sqnr: float | Sequence[float] | None = None,
    bits: int | Sequence[int] | None = None,
    arch: str | Sequence[str] | None = None,
    multipliers: int | Sequence[int] | None = None,
    max_latency: int | None = None,
    synth: bool = False,
    executor: Executor | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    name: str | None = None,
    activations: Activations = None,
    stream: bool = False,
    window: int | None = None,
    label: Column | None = None,
    targets: ColumnList = None,
    ignore: ColumnList = None,
    **choices: Any,
) -> Exploration:
    """Work out each combination of `sqnr` or `bits`, `arch` and `multipliers`.

    `choices` are further `BuildOptions`. Results are kept in `out` (default `build/<name>-explore`)
    as they arrive, and a later call reuses them. A point that fails is listed; if all do, this
    raises `InputError` or `CheckFailed`.
    """
    if max_latency is not None and max_latency < 1:
        raise InputError(f"--max-latency must be at least 1 cycle, not {max_latency}")
    if synth and executor is None and scheduler is None:
        tool_command("yosys")  # a missing tool is reported before the sweep
    top = default_name(model) if name is None else check_module_name(name)
    network = load(model, activations, stream=stream, window=window)
    groups = _grid(network, sqnr, bits, arch, multipliers, choices)
    variants = [[BuildOptions(**each) for each in group] for group in groups]
    dataset = open_data(data, network.wiring, Columns.of(label, targets, ignore))
    problem, shared = Problem(network, dataset, top), variants[0][0]
    folder = SweepFolder(Path("build", f"{top}-explore") if out is None else Path(out), problem)
    reading = {"activations": activations, "label": label, "targets": targets, "ignore": ignore}
    reading |= {"stream": stream or None, "window": window}
    family, device = family_of(shared), shared.part
    wanted = [each for group in groups for each in group]

    runner = Runner(workers(executor, scheduler, jobs), folder)
    log.info(f"Exploring {len(wanted)} points")
    records = runner.run("planning", [(each, problem.planned) for each in variants])
    results = list(zip(wanted, records, strict=True))
    failures = [_failure("plan", each, x) for each, x in results if "error" in x]
    if len(failures) == len(wanted):
        kind = InputError if all(x.get("bad_input") for x in records) else CheckFailed
        raise kind(f"every point failed: {failures[-1].error}")
    planned = [(each | {"device": x.pop("device", None)}, x) for each, x in results if "luts" in x]
    planned.sort(key=lambda pair: (pair[1]["sqnr_db"], -pair[1]["latency_cycles"]))
    front = pareto_front(
        [(-x["sqnr_db"], x["latency_cycles"], x["luts"], x["dsps"]) for _, x in planned]
    )
    if synth:
        log.info(f"Synthesising the {len(front)} points of the front for {family}")
        measure = partial(problem.synthesized, family=family)
        tasks = [([BuildOptions(**planned[k][0])], measure) for k in front]
        for k, record in zip(front, runner.run(f"{family} synthesis", tasks), strict=True):
            if "error" in record:
                failures.append(_failure("synthesis", planned[k][0], record))
            else:
                planned[k][1].update(record)

    points = []
    for k, (each, record) in enumerate(planned):
        given = {"name": name, **reading, **each}
        given = {key: value for key, value in given.items() if value is not None}
        record["exceeds"] = exceeded(record, device, max_latency)
        command = build_command(model, data, given)
        points.append(Point(**record, on_front=k in front, choices=given, command=command))
    folder.write_plot(front_plot(points, family, device, max_latency))
    limits = (device and device.name, max_latency)
    return Exploration(folder.path, folder.plot, family, *limits, points, failures, runner.reused)


def _grid(
    network: Network, sqnr: Any, bits: Any, arch: Any, multipliers: Any, choices: Choices
) -> list[list[Choices]]:
    """Each point's `BuildOptions`, in groups that share a quantisation. The slowest come first."""
    if "interval" in choices:
        raise InputError("a sweep goes over multipliers: drop the interval")
    accuracies = [{"sqnr": float(each)} for each in _listed(sqnr)]
    accuracies += [{"bits": each} for each in _listed(bits)]
    folded = {key: value for key, value in choices.items() if key != "clock"}
    unrolled = {key: value for key, value in choices.items() if key != "lanes"}
    base = BuildOptions(**folded)
    must_fold = base.reloadable or base.bus != "stream" or network.wiring.needs_folding
    architectures = _listed(arch) or (["folded"] if must_fold else ARCHITECTURES)
    for each in architectures:
        check_architecture(each, None, base.reloadable)  # a network's size fails only its points
    budgets = sorted(_listed(multipliers)) or _default_budgets(network, base.part)
    if not 1 <= budgets[0] <= budgets[-1] <= MAX_MULTIPLIERS:
        raise InputError(f"--multipliers takes counts from 1 to {MAX_MULTIPLIERS}")
    accuracies = accuracies or [{"sqnr": each} for each in DEFAULT_SQNRS]
    cores = {
        "unrolled": [{"arch": "unrolled", **unrolled}],
        "folded": [{"multipliers": budget, **folded} for budget in budgets],
    }
    chosen = [cores[each] for each in cores if each in architectures]
    if (count := len(accuracies) * sum(map(len, chosen))) > MAX_POINTS:
        raise InputError(f"{count:,} points are past the limit of {MAX_POINTS:,}: list fewer")
    return [[{**a, **core} for core in each] for each in chosen for a in reversed(accuracies)]


def _listed(values: Any) -> list[Any]:
    return [] if values is None else list(dict.fromkeys(np.ravel(values).tolist()))


def _default_budgets(network: Network, device: Device | None) -> list[int]:
    """One array is never larger than the largest layer."""
    most = max(layer.weights.size for layer in network.layers)
    budgets = {*_DEFAULT_BUDGETS, *([device.dsps] if device else [])}
    return sorted({min(budget, most) for budget in budgets})


def _failure(step: str, choices: Choices, record: Record) -> Failure:
    options = BuildOptions(**choices)
    return Failure(step, options.arch, target_of(options), options.multipliers, record["error"])
