"""Simulate a network's Verilog, and compare it with the fixed and the float model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..hw.interface import Interface
from ..hw.verilog.tables import ANY_POWER_UP
from ..model.accuracy import sqnr_db
from ..model.activations import Floats
from ..model.errors import CheckFailed, InputError
from ..model.fixed import FixedNetwork
from ..model.progress import log
from .runner import run_bench
from .simulators import default_simulator
from .stimulus import DATA, Stimulus, least_vectors, make_stimulus

_MAX_VECTORS = 1_000_000
_DEFAULT_VECTORS = (12, 1000)
_BUDGET_SECONDS = 6.0
_VERILATOR_BUILD_SECONDS = 15.0
_OVERHEAD_VECTORS = 16  # what resets, blocked outputs and silences cost


@dataclass(frozen=True)
class Reload:
    """The network that the core holds before a load, and the one that `image` holds."""

    before: FixedNetwork
    after: FixedNetwork
    image: list[int]


@dataclass(frozen=True)
class NetworkJob:
    fixed: FixedNetwork
    interface: Interface
    stimulus: Stimulus
    reloads: Sequence[Reload]
    any_power_up: bool  # the Verilog says so, and must then give no handshake during a reset


@dataclass(frozen=True)
class Observed:
    outputs: list[list[int]]
    latency: int
    interval: int


@dataclass(frozen=True)
class Verification:
    """What a simulation that passed has covered and measured."""

    simulator: str
    vectors: int
    coverage: dict[str, int]  # vectors of each kind
    mismatches: int
    latency_cycles: int
    interval_cycles: int
    sqnr_db: float | None  # of the RTL's outputs against float, on the data rows
    max_error: float | None
    compiled: dict[str, int] | None = None  # further vectors of each kind, with no pause or reset


@dataclass(frozen=True)
class FloatReference:
    """Rows, the float network's outputs for them, and the largest error that the build found.

    With state, both are consecutive steps from a zero state, or a stack of such sequences.
    """

    rows: Floats
    outputs: Floats | None
    max_error: float


def verify_network(
    fixed: FixedNetwork,
    interface: Interface,
    sources: Sequence[Path],
    reference: FloatReference,
    simulator: str | None = None,
    vectors: int | None = None,
    waves: Path | None = None,
    reloads: Sequence[Reload] = (),
    readmemh: bool = False,
) -> Verification:
    """Raises `CheckFailed` at the first difference. By default, the effort suits the design."""
    if vectors is not None and not 1 <= vectors <= _MAX_VECTORS:
        raise InputError(f"simulate 1 to {_MAX_VECTORS:,} vectors, not {vectors}")
    seconds = _seconds_per_vector(interface, fixed)
    least = least_vectors(fixed.wiring)
    simulator = simulator or _fastest_available(seconds, vectors or max(least, 100))
    if vectors is None:
        vectors = max(int(np.clip(_BUDGET_SECONDS / seconds[simulator], *_DEFAULT_VECTORS)), least)
    elif vectors < least:
        log.warning(f"{vectors} vectors do not test all of this core's state: use {least} or more")
    stimulus = make_stimulus(fixed, interface.input, reference.rows, vectors)
    log.info(f"Simulating {vectors} vectors on {simulator}")
    any_power_up = any(ANY_POWER_UP.encode() in each.read_bytes() for each in sources)
    job = NetworkJob(fixed, interface, stimulus, reloads, any_power_up)
    bench = "bus_bench" if interface.registers else "stream_bench"
    cycles = (vectors + _OVERHEAD_VECTORS) * interface.interval
    settings = simulator, vectors, waves, readmemh, cycles
    seen = run_bench(bench, job, sources, interface.top, *settings)

    coverage = dict(Counter(stimulus.kinds))
    db = error = None
    if reference.outputs is not None:
        actual = fixed.decode(seen.outputs[: coverage[DATA]])
        expected = reference.outputs.reshape(-1, actual.shape[1])[: len(actual)]
        db, error = sqnr_db(expected, actual, fixed.logits), float(np.abs(actual - expected).max())
        # The slack is for float sums, which BLAS orders differently from machine to machine.
        if error > reference.max_error + 1e-9 * np.abs(expected).max():
            raise CheckFailed(
                f"the RTL is up to {error:.6g} from the float network, but the build "
                f"recorded at most {reference.max_error:.6g}: build again"
            )
    return Verification(simulator, vectors, coverage, 0, seen.latency, seen.interval, db, error)


def _seconds_per_vector(interface: Interface, fixed: FixedNetwork) -> dict[str, float]:
    """Rough, and a function of the design alone, so that a build's coverage is reproducible."""
    driving = 1.2e-4 * (interface.input.beats + interface.output.beats) + 3e-4
    driving *= 1 if interface.has_streams else 10
    cycles = 1.3 * interface.interval
    units, summed = interface.multipliers, 0
    if interface.interval == 1 or not units:  # every weight has logic of its own
        units = sum(np.count_nonzero(layer.weights) for layer in fixed.layers)
        summed = max(units - interface.multipliers, 0)
    settling = 2.5e-7 * summed**1.5  # Icarus passes on each glitch in a tree of adders
    return {
        "icarus": driving + settling + cycles * (2e-5 + 3e-6 * units),
        "verilator": driving + cycles * (2e-6 + 3e-8 * units),
    }


def _fastest_available(seconds: dict[str, float], vectors: int) -> str:
    work = vectors + _OVERHEAD_VECTORS
    saved = work * (seconds["icarus"] - seconds["verilator"])
    return default_simulator(verilator_pays=saved > _VERILATOR_BUILD_SECONDS)
