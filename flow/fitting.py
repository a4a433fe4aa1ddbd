"""Quantise on some rows, measure the result on the others, and try again where it falls short."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import ArrayLike

from ..model.accuracy import Comparison, compare, predicted_class
from ..model.activations import Floats
from ..model.data import Dataset
from ..model.errors import CheckFailed
from ..model.fixed import FixedNetwork
from ..model.formats import Codes
from ..model.network import Network
from ..model.progress import log
from ..model.proof.circuit import require_provable
from ..model.proof.prove import Proof, prove
from ..model.quantizer.promise.audit import Audit, Auditor, Shortfall
from ..model.quantizer.promise.calibration import range_samples, require_inputs
from ..model.quantizer.promise.spans import parse_span
from ..model.quantizer.promise.stretches import single_steps
from ..model.quantizer.promise.survey import Survey, held_out_rows, survey
from ..model.quantizer.promise.target import Target
from ..model.threads import one_thread
from ..model.traversal import answer_count

_RETRIES = 3
_PROOF_SECONDS = 20.0  # of each attempt
_UNLIKE = "a quarter differed from the rest"
_LEARNT_SHARE = 0.25  # of the allowed drop: the most that the float network then gets wrong
_MOST_STRAGGLERS = 0.02  # of the held-out rows, outside the limits that the others give
_ENOUGH_SEQUENCES = 20  # to hold out whole ones, whatever their number
_USEFUL_DB, _USEFUL_AGREEMENT = 20.0, 0.9


class Duty(Enum):
    """What is made of the promise beyond the rows."""

    CONFIRM = auto()  # the quantiser has kept it with a margin
    ESTABLISH = auto()  # nothing has looked at it yet
    REPORT = auto()  # the core never made it, so a miss is a warning


# Takes the rows that it may look at, those that only have to fit, an extra margin in dB, and the
# labels of the first rows.
Quantize = Callable[[Floats | None, Floats | None, float, Codes | None], FixedNetwork]


@dataclass(frozen=True)
class Fit:
    reference: Network
    fixed: FixedNetwork
    comparison: Comparison
    rows: Floats  # that the comparison was made on; with state, steps or sequences in time order
    held_out: bool  # they chose no weight and no step, and only had to fit
    basis: str  # what they are, in words
    audit: Audit
    warnings: list[str]
    proof: Proof | None = None  # that the largest error keeps its limit


@dataclass(frozen=True)
class _Split:
    seen: Dataset | None
    measured: Dataset
    held_out: bool
    basis: str
    reserved: Floats | None = None  # rows that only have to fit


@one_thread()
def fit(
    quantize: Quantize,
    reference: Network,
    data: Dataset | None,
    input_range: ArrayLike | None,
    target: Target | None,
    pooled: bool,
    duty: Duty = Duty.CONFIRM,
    proves: bool = False,
) -> Fit:
    """Raises `CheckFailed` unless the result keeps the whole promise of `target`.

    If it `proves`, the largest error must be proved, and not only searched for.
    """
    require_inputs(data, input_range)
    if proves:
        require_provable(reference)
    found = data and survey(reference, data.x)
    auditor = Auditor(reference, data and data.x, found, input_range, pooled)

    def attempt(split: _Split, extra_db: float) -> tuple[Fit, list[Shortfall]]:
        seen, rows = split.seen, split.measured
        fixed = quantize(seen and seen.x, split.reserved, extra_db, seen and seen.labels)
        classifies = bool(target and target.classifies)
        comparison = compare(reference, fixed, rows.x, rows.labels, rows.targets, classifies)
        audit, shortfalls = auditor.audit(fixed, target, duty is Duty.ESTABLISH)
        warnings = _warnings(comparison, audit, target, data)
        if duty is Duty.REPORT:
            warnings += [f"The target holds on the rows only: {x.reached}." for x in shortfalls]
            shortfalls = []
        if target and not target.is_met(comparison):
            reached = f"{target.reached(comparison)} on {comparison.rows} {split.basis}"
            shortfalls.insert(0, Shortfall(target.shortfall_db(comparison), reached))
        proof = None
        if proves and target and not shortfalls:
            log.info("Proving the bound")
            settings = {"grid": found.grid if found else 0.0, "within": target.max_error}
            proof = prove(reference, fixed, input_range, seconds=_PROOF_SECONDS, **settings)
            missing = -target.error_surplus_db(np.array(proof.proved))
            if missing.max() > 0:
                reached = f"a proved bound of {proof.proved[missing.argmax()]:.3g}"
                shortfalls = [Shortfall(float(missing.max()), reached, needs_bits=True)]
        evidence = (rows.x, split.held_out, split.basis, audit, warnings, proof)
        return Fit(reference, fixed, comparison, *evidence), shortfalls

    split, extra_db = _split(reference, data, found, input_range), 0.0
    if data and split.held_out and _is_learnt(reference, data, target):
        split = _all_rows(data, "the float network seems to have been trained on them")
    history: list[list[Shortfall]] = []
    try:
        while True:
            result, shortfalls = attempt(split, extra_db)
            if not (shortfalls and target):
                return result
            if shortfalls in history or len(history) == _RETRIES:
                cure = "lower it" if duty is Duty.CONFIRM else "build a new core from this model"
                raise CheckFailed(
                    f"the target of {target} is missed, with {shortfalls[0].reached}: {cure}"
                )
            log.info(f"That gave only {shortfalls[0].reached}: trying again")
            history.append(shortfalls)
            # Held-out labels stay the best evidence of a drop, also after a miss.
            has_labels = target.classifies and data and data.labels is not None
            if data and split.held_out and not (has_labels or shortfalls[0].needs_bits):
                split = _all_rows(data, _UNLIKE)
            else:
                extra_db += max(each.db for each in shortfalls) + 0.5
    except CheckFailed as error:
        if not auditor.dominant:
            raise
        raise CheckFailed(
            f"{error}. Most of the signal's power is in {auditor.dominant}: "
            "remove them if they only mark missing values"
        ) from None


def _split(
    network: Network, data: Dataset | None, found: Survey | None, input_range: ArrayLike | None
) -> _Split:
    if not (data and found):
        assert input_range is not None
        samples = range_samples(network, parse_span(input_range, network.wiring), seed=99)
        basis = "fresh uniform samples from the input ranges, not real data"
        return _Split(None, Dataset(samples), True, basis)
    if not found.can_hold_out:
        alike = f"they are so alike that they count as {found.worth:.0f}"
        reason = "there are too few" if found.count < found.enough else alike
        return _all_rows(data, reason)
    held = np.zeros(data.x.shape[:-1], dtype=bool)
    if not network.wiring.stateful or (data.x.ndim == 3 and len(data.x) >= _ENOUGH_SEQUENCES):
        held[rows := held_out_rows(len(data.x))] = True
        seen, unseen = data.x[~rows], data.x[rows]
        reserved = unseen
    else:  # a log's pieces cannot be joined, and its state must fit from start to end
        held[..., (start := data.x.shape[-2] * 3 // 4) :] = True
        seen, unseen, reserved = data.x[..., :start, :], data.x[..., start:, :], data.x
    limits = survey(network, seen).limits
    if ((unseen < limits.low) | (unseen > limits.high)).any(axis=-1).mean() > _MOST_STRAGGLERS:
        return _all_rows(data, _UNLIKE)
    labels, targets = (x if x is None else x[held.ravel()] for x in (data.labels, data.targets))
    given = Dataset(seen, None if data.labels is None else data.labels[~held.ravel()])
    return _Split(given, Dataset(unseen, labels, targets), True, "held-out rows", reserved)


def _all_rows(data: Dataset, reason: str) -> _Split:
    return _Split(data, data, False, f"rows, not held out: {reason}")


def _is_learnt(network: Network, data: Dataset, target: Target | None) -> bool:
    """Then no row can be gained, and rows that only the student never saw overstate its drop."""
    if data.labels is None or not (target and target.max_accuracy_drop):
        return False
    wrong = predicted_class(single_steps(network.predict(data.x))) != data.labels
    return 100 * float(wrong.mean()) <= _LEARNT_SHARE * target.max_accuracy_drop


def _warnings(
    comparison: Comparison, audit: Audit, target: Target | None, data: Dataset | None
) -> list[str]:
    warnings, usual_db = [], audit.sqnr_without_dominant_db
    if usual_db is not None:
        warnings.append(
            f"Most of the signal's power is in {audit.dominant}. The others get {usual_db:.1f} dB. "
            "If those rows only mark missing values, remove them for a smaller core."
        )
    if data and audit.overflowed_rows:
        warnings.append(
            f"{audit.overflowed_rows} of the {answer_count(data.x)} rows raise the overflow flag."
        )
    db, agreement = min(comparison.sqnr_db, usual_db or 1e9), comparison.top1_agreement
    if target is None and (db < _USEFUL_DB if agreement is None else agreement < _USEFUL_AGREEMENT):
        loss = f"its error is {10 ** (-db / 20):.0%} of the signal"
        if agreement is not None:
            loss = f"it changes the class of {1 - agreement:.0%} of the rows"
        warnings.append(f"This core is of little use, as {loss}. Raise --bits, or state a target.")
    return warnings
