"""Retrain, then round: the least logic in which the unrolled core still meets its target."""

from collections.abc import Iterator

import numpy as np

from ...fixed import FixedNetwork
from ...fixed_layer import SumTooWide
from ...progress import log, progress_bar
from ..lowering import Lowering
from ..port_formats import filling_lanes
from ..promise.judge import Judge
from .costs import unshared_luts
from .lessons import Lessons
from .lowering import SparseLowering
from .pruning import remove_predictable_neurons
from .ranges import Ranges
from .retraining import BATCH, Retraining
from .rounding import SparseRounding
from .student import Student
from .widths import adjust_codings, first_codings, settle_units

_FIRST_WORTH = 4.0  # LUTs for each weight
_USUAL_WEIGHTS, _USUAL_STEPS, _LEAST_STEPS = 2000, 40_000, 600
_LEAST_ANSWERS, _EPOCHS = 16_000, 20
_ROUNDINGS, _MANY_WEIGHTS = (5, 3), 1500  # of few weights that are left, and of many
_MORE_ROUNDINGS, _WASTED_DB = 5, 1.0  # while none has passed with less than this to spare
_ROUNDED_ANSWERS, _ANSWERS_PER_WEIGHT, _ROUNDED_MACS = (8000, 32_000), 60, 100_000_000
_MISSES_TO_WIDEN = 3
_MOST_GROWTH = 1.4  # in LUTs, from the first rounding to one that passes
_CLOSE_DB = 0.15
_ATTEMPTS = ((0.0, 1.0), (2.0, 0.1), (4.0, 0.0))  # the dB left for the rounding, and the boldness


def cheapest_sparse(
    lowering: Lowering, judge: Judge, uniform: FixedNetwork, effort: float
) -> FixedNetwork:
    """`uniform` meets the target. It gives the ports their formats, and is the one to beat."""
    ports = uniform.step_formats
    if not lowering.input_formats:
        ports = filling_lanes(ports, lowering.calibration.grid)
    formats = {each for value in uniform.formats for each in value}
    is_coarse = all(each.width <= 18 and abs(each.fraction) <= 24 for each in formats)
    weights = sum(int(np.count_nonzero(each.weights)) for each in lowering.network.layers)
    steps = effort * _default_steps(weights)
    answers = max(int(steps * BATCH / _EPOCHS), _LEAST_ANSWERS)
    found: list[FixedNetwork] = []
    for spare_db, boldness in _ATTEMPTS:
        sparse = SparseLowering(lowering, ranges := Ranges(lowering, ports, boldness == 1))
        lessons = Lessons(lowering, answers, np.float32 if is_coarse else np.float64)
        lessons.reprice(_FIRST_WORTH * max(weights, 8) * 10 ** (spare_db / 10))
        student = Student(ranges.teacher, lessons.view, lessons.dtype)
        try:
            remove_predictable_neurons(student, lessons)
            first_codings(student, lessons.next(_ROUNDED_ANSWERS[0]), ranges)
            Retraining(student, lessons, sparse, judge).run(int(steps), spare_db, boldness)
            tried = list(_roundings(student, lessons, sparse, judge, effort, boldness))
        except SumTooWide:
            break
        found += (fixed for fixed, passes in tried if passes)
        # Where digits had to make up for a poor student, a more careful one is far smaller.
        if found and min(map(unshared_luts, found)) <= _MOST_GROWTH * unshared_luts(tried[0][0]):
            break
        steps = max(steps / 4, min(steps, _LEAST_STEPS))
    if not found:
        log.warning("WARNING: no sparse network met the target, so the core has uniform widths")
    return min([*found, uniform], key=unshared_luts)


def _default_steps(weights: int) -> float:
    """In a large network a step's own time grows with the weights, so their number grows slowly."""
    size = weights / _USUAL_WEIGHTS
    return max(_USUAL_STEPS * min(size, size**0.3), _LEAST_STEPS)


def _roundings(
    student: Student,
    lessons: Lessons,
    sparse: SparseLowering,
    judge: Judge,
    effort: float,
    boldness: float,
) -> Iterator[tuple[FixedNetwork, bool]]:
    """Each with whether it meets the target, and made at the prices that the last one points to."""
    trained, has_passed, has_landed = student.values.copy(), False, False
    live = int(np.count_nonzero(trained))
    # Each batch of weights runs the whole network on these rows, so a large one gets fewer.
    answers = min(_ANSWERS_PER_WEIGHT * live, _ROUNDED_MACS // (live + 1))
    answers = int(np.clip(answers, *_ROUNDED_ANSWERS))
    count = max(round(_ROUNDINGS[live > _MANY_WEIGHTS] * effort**0.5), 2)
    for number in progress_bar(range(count + _MORE_ROUNDINGS), "rounding", count):
        student.values[:], lesson = trained, lessons.next(answers)
        # Digits alone may not close the gap. A timid student has adapted to no width.
        if (number >= _MISSES_TO_WIDEN and not has_passed) or (number and boldness < 1):
            adjust_codings(student, lesson, trained != 0, sparse.ranges)
            student.evaluate(lesson)
            settle_units(student, sparse.sketch(student))
            trained = student.values.copy()
        SparseRounding(student, lesson).run()
        fixed = sparse.fixed(student)
        surpluses = judge.surpluses(fixed, thorough=True)
        yield fixed, (passes := bool(surpluses.min() >= 0))
        if passes:
            has_passed, has_landed = True, has_landed or surpluses.min() < _WASTED_DB
        if has_landed and number + 1 >= count:
            return
        lessons.learn(judge.worst)
        # After several misses, aim further past the target each time.
        beyond = _CLOSE_DB * (1 + max(number + 3 - count, 0) * (not has_passed))
        spent = lessons.pooled(10 ** (np.clip(beyond - surpluses, -10, 10) / 10))
        # Digits hold only a part of the error, so its whole needs a stronger push than its balance.
        mean = np.average(spent, weights=lessons.worth)
        factors = np.clip(spent**1.5, 1 / 2, 2) * np.clip(mean**1.5, 1 / 1.5, 2)
        # In a small network one digit moves an output by decibels, so a miss eases no other price.
        least = 0 if passes else spent.clip(1, 2) ** 2
        lessons.reprice(np.maximum(factors, least))
