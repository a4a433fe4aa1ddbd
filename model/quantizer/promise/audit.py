"""Check a finished network against its promise, on inputs that the quantiser has not seen."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...accuracy import decibels, judged, powers
from ...activations import Floats
from ...fixed import FixedNetwork
from ...network import Network
from .calibration import FEWEST_UNFLAGGED, range_samples
from .envelope import Envelope
from .regions import BOX_RELIEF_DB, faintness_db, settled_power
from .spans import parse_span
from .stretches import Stretching
from .survey import Survey, find_outliers, quick_count
from .target import Target
from .worst_case import Effort, worst_case

_SAMPLES = 3000
_MOST_NAMED, _MOST_KEPT = 8, 1000


@dataclass(frozen=True)
class Audit:
    """What holds beyond the rows. Each figure is for answers without the overflow flag."""

    input_range: list[list[float]] | None  # as stated; without one the envelope is the ports'
    worst_errors: list[float]  # of each output: the largest that a search of the envelope found
    worst_input: list[float]  # with state: its steps one after another, from a state of zero
    uniform_sqnr_db: float | None  # in the stated range, or between the rows' extremes
    rows_worth: float | None  # in independent rows
    overflowed_rows: int  # of all that were given
    dominant_rows: list[int]  # the first of those that hold most of the signal's power, from 1
    dominant_count: int
    sqnr_without_dominant_db: float | None

    @property
    def dominant(self) -> str:
        return _named(self.dominant_rows, self.dominant_count)


@dataclass(frozen=True)
class Shortfall:
    db: float
    reached: str
    needs_bits: bool = False  # other rows would not mend it


class Auditor:
    """`rows` are all that were given, and `found` is their survey. Both may be None."""

    def __init__(
        self,
        network: Network,
        rows: Floats | None,
        found: Survey | None,
        input_range: ArrayLike | None,
        pooled: bool,
    ) -> None:
        self._network, self._rows, self._found, self._pooled = network, rows, found, pooled
        inputs = network.ports[0]
        stated = None if input_range is None else parse_span(input_range, network.wiring)
        self._envelope = Envelope(stated, found.grid if found else np.zeros(inputs))
        box = stated or (found and found.seen)
        assert box  # one of the two is needed to quantise
        self._stretching = (
            found.stretching if found else Stretching.of(network, range_samples(network, box, 0))
        )
        shape = self._stretching.shape(quick_count(network, _SAMPLES))
        self._uniform = box.sample(shape, 98, self._envelope.grid)
        self._dominant = np.zeros(0, dtype=np.int64)
        if rows is not None and found and found.outliers.any():
            whole, rest = (self._power(each) for each in (found.sample, found.usual))
            if (whole > 2 * rest).any():
                self._dominant = np.flatnonzero(find_outliers(network, rows, found.stretching)) + 1

    @property
    def dominant(self) -> str | None:
        """The rows that hold most of the signal's power, in words."""
        count = len(self._dominant)
        return _named(self._dominant[:_MOST_NAMED].tolist(), count) if count else None

    def audit(
        self, fixed: FixedNetwork, target: Target | None, with_margin: bool
    ) -> tuple[Audit, list[Shortfall]]:
        """`with_margin`, the largest error must hold for a longer search too."""
        fixed, found, stated = judged(fixed), self._found, self._envelope.stated
        target = target or Target()
        effort = Effort.BRIEF if target.max_error is None else Effort.THOROUGH
        typical = found.sample if found else self._uniform
        network, stretching = self._network, self._stretching
        worst = worst_case(network, fixed, self._envelope, typical, effort, None, stretching)
        errors = worst.assured if with_margin else worst.found
        missing = -target.error_surplus_db(errors)
        reached = f"an error of up to {errors[missing.argmax()]:.3g} in the envelope"
        shortfalls = [Shortfall(float(missing.max()), reached)]

        def measure(rows: Floats, place: str, relief: Floats | float) -> float | None:
            actual, flagged = map(stretching.settled, fixed.run(rows))
            if (~flagged).sum() < min(FEWEST_UNFLAGGED, len(flagged)):
                return None
            pair = stretching.settled(network.predict(rows))[~flagged], actual[~flagged]
            each = decibels(*(power.sum(axis=0) for power in powers(*pair, self._pooled)))
            if target.sqnr is not None:
                missing = float((target.sqnr - relief - each).max())
                shortfalls.append(Shortfall(missing, f"{each.min():.1f} dB on {place}"))
            return float(each.min())

        relief = 0.0 if stated else BOX_RELIEF_DB
        if found:
            relief += faintness_db(network, found.usual, self._uniform, stretching, self._pooled)
        place = "uniform samples " + ("of the range" if stated else "between the rows")
        uniform_db, usual_db = measure(self._uniform, place, relief), None
        if found and len(self._dominant):
            relief = faintness_db(network, found.sample, found.usual, stretching, self._pooled)
            relief *= self._network.gives_probabilities
            usual_db = measure(found.usual, "the rows without their outliers", relief)
        audit = Audit(
            input_range=stated and np.column_stack([stated.low, stated.high]).tolist(),
            worst_errors=worst.found.tolist(),
            worst_input=(worst.input + 0.0).tolist(),
            uniform_sqnr_db=uniform_db,
            rows_worth=found and round(found.worth, 1),
            overflowed_rows=0 if self._rows is None else int(fixed.run(self._rows)[1].sum()),
            dominant_rows=self._dominant[:_MOST_KEPT].tolist(),
            dominant_count=len(self._dominant),
            sqnr_without_dominant_db=usual_db,
        )
        return audit, [each for each in shortfalls if each.db > 0]

    def _power(self, rows: Floats) -> Floats:
        return settled_power(self._network, rows, self._stretching, self._pooled)


def _named(rows: list[int], count: int) -> str:
    more = f" and {count - _MOST_NAMED} more" * (count > _MOST_NAMED)
    return f"row{'s' * (count > 1)} {', '.join(map(str, rows[:_MOST_NAMED]))}{more}"
