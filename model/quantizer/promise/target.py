"""An accuracy target, and whether rows show that it will hold on other rows too."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from ...accuracy import EXACT_DB, Comparison, decibels, powers, predicted_class
from ...activations import Floats
from ...errors import InputError
from ...formats import Codes

DEFAULT_SQNR = 40.0
_BLOCKS = 32
_LEAST_MARGIN_DB, _MOST_MARGIN_DB = 0.1, 6.0
_STANDARD_ERRORS = 4
_PEAK_TO_RMS = 8.0  # about, between the worst error in an envelope and the usual one
_CLASSES_DB = 25.0  # about, where few classes change


@dataclass(frozen=True)
class Target:
    """Each limit that is set must hold.

    `max_error` bounds the absolute error: one value for all outputs, or one for each.
    `max_accuracy_drop` is in percentage points.
    """

    sqnr: float | None = None
    max_error: float | Sequence[float] | None = None
    max_accuracy_drop: float | None = None

    def __post_init__(self) -> None:
        if self.sqnr is not None and not np.isfinite(self.sqnr):
            raise InputError("the SQNR target must be a finite number of dB")
        if self.max_error is not None:
            limits = self._limits.tolist()
            if not (limits and all(0 < each < np.inf for each in limits)):
                raise InputError("the largest error must be a positive number")
            object.__setattr__(self, "max_error", tuple(limits) if limits[1:] else limits[0])
        if self.max_accuracy_drop is not None and not 0 <= self.max_accuracy_drop < 50:
            raise InputError("the accuracy drop must be from 0 to below 50 percentage points")

    def __str__(self) -> str:
        return self._describe(astuple(self), "g")

    @property
    def without_drop(self) -> Target:
        return replace(self, max_accuracy_drop=None)

    @property
    def is_only_drop(self) -> bool:
        return self.sqnr is None and self.max_error is None

    @property
    def classifies(self) -> bool:
        return self.max_accuracy_drop is not None

    def check_outputs(self, count: int) -> None:
        if self.max_error is not None and len(self._limits) not in (1, count):
            raise InputError(f"largest error: give 1 or {count} values, not {len(self._limits)}")

    def is_met(self, comparison: Comparison) -> bool:
        return self.shortfall_db(comparison) <= 0

    def shortfall_db(self, comparison: Comparison) -> float:
        """By how much the errors must shrink, with no margin. A drop shrinks as fast as they do."""
        sqnr, errors, drop = _measured(comparison)
        limit = np.inf if self.max_accuracy_drop is None else self.max_accuracy_drop
        return max(
            -EXACT_DB if self.sqnr is None else self.sqnr - sqnr,
            -float(self.error_surplus_db(errors).min()),
            -EXACT_DB if drop <= limit else float(growth_db(drop / max(limit, drop / 2))),
        )

    def reached(self, comparison: Comparison) -> str:
        sqnr, errors, drop = _measured(comparison)
        return self._describe(
            (sqnr, errors if self._limits[1:].size else errors.max(), drop), ".3g"
        )

    def allowed_noise(self, power: Floats, relief_db: Floats | float) -> Floats:
        """Roughly each output's mean squared error at the target, given its signal's power."""
        allowed = np.full_like(power, np.inf)
        if self.sqnr is not None:
            allowed = power * 10 ** ((relief_db - np.clip(self.sqnr, -100, EXACT_DB)) / 10)
        if self.max_error is not None:
            allowed = np.minimum(allowed, (self._limits.clip(1e-30, 1e30) / _PEAK_TO_RMS) ** 2)
        if self.max_accuracy_drop is not None:
            allowed = np.minimum(allowed, power.mean() * 10 ** (-_CLASSES_DB / 10))
        return allowed

    def surplus_db(
        self,
        reference: Floats,
        actual: Floats,
        pooled: bool,
        relief_db: Floats | float = 0.0,
        share: float = 1.0,
    ) -> Floats:
        """By how much each output's errors could grow, beyond a margin, or must shrink.

        A `share` of some rows that are judged too gets their margin, not a wider one of its own.
        """
        surplus = self.error_surplus_db(np.abs(actual - reference).max(axis=0))
        if self.sqnr is not None:
            assured = assured_sqnr(reference, actual, pooled, share)
            surplus = np.minimum(surplus, assured + relief_db - self.sqnr)
        if self.max_accuracy_drop is not None:
            growths = flips(reference, actual)[0]
            growth = np.quantile(growths, self.max_accuracy_drop / 100, method="lower")
            surplus = np.minimum(surplus, growth_db(growth))
        return surplus

    def error_surplus_db(self, errors: Floats) -> Floats:
        """The same for each output's largest error."""
        if self.max_error is None:
            return np.full(len(errors), EXACT_DB)
        return growth_db(self._limits.clip(max=1e100) / np.maximum(errors, 1e-100))

    @property
    def _limits(self) -> Floats:
        return np.asarray(self.max_error, dtype=np.float64).ravel()

    def _describe(self, values: Sequence[Any], spec: str) -> str:
        texts = ("{} dB", "an error of {}", "a drop of {} points")
        return " and ".join(
            text.format(", ".join(format(each, spec) for each in np.ravel(value)))
            for limit, value, text in zip(astuple(self), values, texts, strict=True)
            if limit is not None
        )


def _measured(comparison: Comparison) -> tuple[float, Floats, float]:
    errors = np.array([each.max_error for each in comparison.outputs])
    return comparison.sqnr_db, errors, comparison.accuracy_drop


def growth_db(factor: Any) -> Floats:
    return 20 * np.log10(np.clip(factor, 1e-12, 1e12))


def flips(reference: Floats, actual: Floats) -> tuple[Floats, Codes]:
    """For each row: the factor on its errors at which its class changes, and the class it gets."""
    classes = predicted_class(actual)
    if reference.shape[1] == 1:  # a lone output is the probability of class 1
        reference, actual = (np.hstack([1 - each, each]) for each in (reference, actual))
    best = reference.argmax(axis=1, keepdims=True)
    lead, lead_now = (np.take_along_axis(y, best, axis=1) - y for y in (reference, actual))
    lost = lead - lead_now
    # A tie counts as a change.
    growths = np.where(lost > 0, 0.999 * lead / np.maximum(lost, 1e-100), 1e12)
    least = growths.min(axis=1)
    return least, np.where(least < 1, classes, growths.argmin(axis=1))


def assured_sqnr(reference: Floats, actual: Floats, pooled: bool, share: float) -> Floats:
    """Each output's SQNR, or the pooled one, less a margin that grows with its uncertainty.

    The uncertainty is measured between blocks of neighbouring rows, since those of a log are nearly
    alike and count for less than their number.
    """
    signal, noise = powers(reference, actual, pooled)
    starts = np.unique(np.linspace(0, len(signal), _BLOCKS, endpoint=False).astype(int))
    signal, noise = np.add.reduceat(signal, starts), np.add.reduceat(noise, starts)
    shares = signal / signal.sum(axis=0) - noise / np.maximum(noise.sum(axis=0), 1e-300)
    standard_error = 10 / np.log(10) * np.sqrt(share * (shares**2).sum(axis=0))
    margin = np.minimum(_LEAST_MARGIN_DB + _STANDARD_ERRORS * standard_error, _MOST_MARGIN_DB)
    return decibels(signal.sum(axis=0), noise.sum(axis=0)) - margin
