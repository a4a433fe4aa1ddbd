"""The largest error that any input in an envelope can have, beside the largest that is found."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..accuracy import judged
from ..activations import Floats
from ..errors import CheckFailed, InputError
from ..fixed import FixedNetwork
from ..formats import code_limits, steps
from ..network import Network
from ..progress import progress_bar
from ..quantizer.promise.calibration import range_samples
from ..quantizer.promise.envelope import Envelope
from ..quantizer.promise.spans import Span, parse_span
from ..quantizer.promise.stretches import Stretching
from ..quantizer.promise.worst_case import Effort, WorstCase, worst_case
from ..threads import one_thread
from ..units.heads import Softmax
from .boxes import WORKERS, Boxes, Measure, Refinement, errors, excess
from .circuit import Circuit, Unprovable, circuit_of

DEFAULT_SECONDS = 30.0
OVERFLOW_VERDICTS = {
    "impossible": "proved impossible in the envelope",
    "possible": "possible in the envelope, and raises the flag",
    "unknown": "neither found nor proved impossible",
}
_WORK_PER_SECOND = 2e8  # about, on two cores
_OVERFLOW_SHARE, _GIVE_UP_AT, _SEARCH_AT = 0.2, 0.25, 0.4  # of the budget
_MOST_TO_TRY = 1 << 18  # combinations of input codes
_USELESS_RATIO = 10  # of a bound to the worst error found
_FEW_INPUTS = 4  # with which a poor bound still falls fast
_MOST_BOXES = 2_000_000
_MOST_TO_HALVE = 24  # inputs: with more, a poor first bound stays poor
_HOT_BOXES = 200


@dataclass(frozen=True)
class Proof:
    """For each output, on answers without the overflow flag."""

    proved: list[float]  # no input in the envelope has a larger absolute error
    found: list[float]  # the largest that was met
    inputs: list[list[float]]  # on which: with state, some steps one after another, from no state
    overflow: Literal["impossible", "possible", "unknown"]  # in the envelope
    overflow_input: list[float] | None
    envelope: list[list[float]]  # each input's range
    on_grid: list[int]  # the inputs that are taken to be multiples of their port's step
    boxes: int


def prove(
    network: Network,
    fixed: FixedNetwork,
    input_range: ArrayLike | None = None,
    *,
    seconds: float = DEFAULT_SECONDS,
    grid: ArrayLike = 0.0,
    within: ArrayLike | None = None,
) -> Proof:
    """`fixed` must mirror `network`. Raises `InputError` where no useful bound can be had.

    The envelope is `input_range`, or else all that the ports take with no flag. `grid` is each
    input's step in the data, if it has one. With `within`, a limit for each output, it stops once
    that is proved. It then counts work in place of `seconds`, so that it gives the same result
    every time.
    """
    if not 0 < seconds < np.inf:
        raise InputError(f"the time must be a positive number of seconds, not {seconds}")
    started, fixed = time.monotonic(), judged(fixed)
    stated = None if input_range is None else parse_span(input_range, fixed.wiring)
    envelope = Envelope(stated, np.resize(grid, fixed.ports[0]).astype(np.float64))
    on_grid = envelope.grid == steps(fixed.input_formats)
    circuit = circuit_of(network, fixed, on_grid.reshape(-1, fixed.sizes[0]).all(axis=0))
    envelope = replace(envelope, grid=envelope.grid * on_grid)

    def spent(boxes: int) -> float:
        work = boxes * circuit.work / _WORK_PER_SECOND
        taken = time.monotonic() - started if within is None else work
        return max(taken / seconds, boxes / _MOST_BOXES)

    with one_thread(), ThreadPoolExecutor(WORKERS) as pool:
        prover = _Prover(network, fixed, envelope, circuit, pool, spent)
        return prover.proof(within, Effort.THOROUGH if seconds >= 10 else Effort.BRIEF)


def rounded_up(bound: float) -> str:
    """In four digits that are still a bound."""
    return f"{float(Context(4, ROUND_CEILING).create_decimal(bound)):.4g}"


class _Prover:
    def __init__(
        self,
        network: Network,
        fixed: FixedNetwork,
        envelope: Envelope,
        circuit: Circuit,
        pool: Executor,
        spent: Callable[[int], float],
    ) -> None:
        self._network, self._fixed, self._envelope = network, fixed, envelope
        self._circuit, self._pool, self._spent = circuit, pool, spent
        self._times = circuit.steps // fixed.wiring.steps  # that a vector's inputs are repeated
        self._step = steps(fixed.unflagged_formats)
        self._rows = range_samples(network, envelope.limits(fixed), seed=7)
        self._stretching = Stretching.of(network, self._rows)

    def _refinement(self, measure: Measure, limits: Span, columns: int) -> Refinement:
        """With state, there is a first box for each number of earlier steps that can matter."""
        ages = np.arange(self._times) + self._fixed.wiring.steps - 1
        limits, shape = limits.repeated(self._times), (len(ages), columns)
        low, high = (np.tile(side, (len(ages), 1)) for side in (limits.low, limits.high))
        roots = Boxes(low, high, ages, np.full(shape, np.inf), np.zeros(shape, np.int64))
        finest = np.tile(self._step, self._times) / 4
        return Refinement(self._circuit, measure, roots, finest, self._pool)

    def proof(self, within: ArrayLike | None, effort: Effort) -> Proof:
        fixed, stated, outputs = self._fixed, self._envelope.stated, self._fixed.ports[1]
        ends = np.add(code_limits(fixed.unflagged_formats), [[-0.5], [0.5]]) * self._step
        limits = stated.within(Span(*ends)) if stated else Span(*ends)
        search = self._refinement(errors, limits, outputs)
        self._refuse_if_hopeless(search)
        overflow, overflow_input = self._overflow()
        worst, later = self._worst(Effort.BRIEF, None), None
        scales = np.ones(outputs) if fixed.head else np.maximum(worst.found, 1e-3 * search.bounds)
        enough = worst.found * (not fixed.head)
        spread = Span.of(fixed.predict(self._rows)).spread
        useless = np.maximum(spread / 2, _USELESS_RATIO * worst.found)
        if within is not None:
            limit = np.resize(within, outputs).astype(np.float64)
            enough = scales = self._on_scores(limit.min()) + 0 * limit if fixed.head else limit
        with progress_bar(None, "proving", 100) as bar:
            while (share := self._spent(search.count)) < 1 and search.step(scales, enough):
                proved = self._proved(search.bounds)
                if (
                    share > _GIVE_UP_AT
                    and self._circuit.inputs > _FEW_INPUTS
                    and (proved > useless).all()
                ):
                    raise Unprovable(
                        f"a quarter of the time left the bound at {rounded_up(proved.max())}, "
                        "which is as large as the outputs: narrow --input-range, or give prove "
                        "far more --seconds"
                    )
                bar.set_postfix_str(f"bound {rounded_up(proved.max())}", False)
                bar.update(int(100 * share) - bar.n)
                if share > _SEARCH_AT and not later and within is None:
                    later = self._pool.submit(self._worst, effort, search.worst(_HOT_BOXES))
        searches = [
            worst,
            later.result() if later else self._worst(effort, search.worst(_HOT_BOXES)),
        ]
        best = [max(searches, key=lambda each: each.found[k]) for k in range(outputs)]
        found, proved = [each.found[k] for k, each in enumerate(best)], self._proved(search.bounds)
        if not (np.array(found) <= proved).all() or not np.isfinite(proved).all():
            raise CheckFailed("no bound is proved, as the arithmetic failed: please report this")
        return Proof(
            proved.tolist(),
            list(map(float, found)),
            [(each.inputs[k] + 0.0).tolist() for k, each in enumerate(best)],
            overflow,
            overflow_input,
            np.column_stack([limits.low, limits.high]).tolist(),
            np.flatnonzero(self._envelope.grid).tolist(),
            search.count,
        )

    def _refuse_if_hopeless(self, search: Refinement) -> None:
        scores = self._network.without_ending().predict(self._rows)
        inputs, spread = search.boxes.low.shape[1], Span.of(scores).spread
        if inputs > _MOST_TO_HALVE and (search.bounds > spread / 4).any():
            raise Unprovable(
                f"with {inputs} inputs, any bound would be about as large as the outputs themselves"
            )

    def _worst(self, effort: Effort, hot: Boxes | None) -> WorstCase:
        known = None if hot is None or self._times > 1 else (hot.low + hot.high) / 2
        fixed, rows = self._fixed, self._rows
        return worst_case(
            self._network, fixed, self._envelope, rows, effort, known, self._stretching
        )

    def _proved(self, bounds: Floats) -> Floats:
        """From those on the scores. Log-odds that move by t move a probability by tanh(t/4)."""
        head = self._fixed.head
        if not isinstance(head, Softmax):
            return bounds
        return np.tanh((bounds + bounds.max()) / 4) + _own_error(head)

    def _on_scores(self, limit: float) -> float:
        head = self._fixed.head
        assert isinstance(head, Softmax)
        return 2 * np.arctanh(np.clip(limit - _own_error(head), 1e-12, 0.99)) * (1 - 1e-9)

    def _overflow(self) -> tuple[Literal["impossible", "possible", "unknown"], list[float] | None]:
        """Halves boxes until none can overflow, or until a point of one does."""
        limits = self._envelope.stated or self._envelope.limits(self._fixed)
        if (rows := self._every_input(limits)) is not None:
            flagged = rows[self._fixed.run(rows)[1]]
            return ("possible", flagged[0].tolist()) if len(flagged) else ("impossible", None)
        search, rng, one = self._refinement(excess, limits, 1), np.random.default_rng(0), np.ones(1)
        while search.bounds[0] >= 1:
            hot = search.worst(_HOT_BOXES)
            low, high = (np.resize(side, (_HOT_BOXES, side.shape[1])) for side in hot[:2])
            points = low + (high - low) * rng.uniform(-1, 2, low.shape).clip(0, 1)
            points = limits.repeated(self._times).clip(
                points, np.tile(self._envelope.grid, self._times)
            )
            rows = points.reshape(len(points), self._times, -1) if self._times > 1 else points
            flags = self._fixed.run(rows)[1].reshape(len(points), -1).any(axis=1)
            if flags.any():
                return "possible", points[flags.argmax()].tolist()
            if self._spent(search.count) > _OVERFLOW_SHARE or not search.step(one, one - 1e-12):
                return "unknown", None
        return "impossible", None

    def _every_input(self, limits: Span) -> Floats | None:
        """One for each combination of codes, if those are few."""
        first, last = self._fixed.rounded([limits.low, limits.high])
        if self._times > 1 or np.log2(last - first + 1).sum() > np.log2(_MOST_TO_TRY):
            return None
        codes = np.indices((last - first + 1).astype(int)).reshape(len(first), -1).T + first
        return (codes * steps(self._fixed.input_formats)).clip(limits.low, limits.high)


def _own_error(head: Softmax) -> float:
    """From the true softmax of the fixed scores. A probability of 1 may be beyond the format."""
    return head.error_bound * head.output.step + max(1 - head.output.max_value, 0) + 1e-12
