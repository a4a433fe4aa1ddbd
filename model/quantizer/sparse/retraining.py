"""Train a student against the LUTs that it will take, at the price that just meets its target.

While it trains, each weight gets noise of a learned size, which stands for its rounding. A weight
that is small beside its noise needs no digit, and one that is large needs several.
"""

import math

import numpy as np

from ...activations import Floats
from ...progress import progress_bar
from ...training.adam import Adam
from ..promise.judge import Judge
from .costs import digit_luts
from .lessons import Lesson, Lessons
from .lowering import SparseLowering
from .student import Student
from .widths import adjust_codings, settle_units

BATCH = 256
_STEPS_PER_ROUND, _ROUNDS, _JUDGED_ROUNDS = 300, (16, 64), 12
_CHECKED_ANSWERS, _CHECKED_VALUES = 4096, 1_500_000
_TEMPERATURE, _MOST_PACE, _NOISE_PACE = 0.8, 0.15, 0.02
_LEAST_AWAKE = 0.3  # times as active as a linear neuron, that each one counts as
_WARM_UP_STEPS, _STEPS_PER_PRICING = 100, 32
# In LUTs. Between the rare rows that wake a neuron, Adam would else follow the price at full pace.
_LEAST_SLOPE = 2.0
_MOST_SURGE, _SURGE_MEMORY = 10.0, 50  # times the usual slope, which is a mean over so many steps
_DOUBLINGS_PER_DIGIT, _ONE_DIGIT_RATIO = 7.0, 8.0  # of a weight's square, over that of its noise
_NEURON_LUTS = 24.0  # times the root of the digits that read it, so that neurons go as wholes
# By the share of the rounds that are done:
_FULL_LOSS_FROM, _PRUNING, _WIDTHS_UNTIL, _COOL_FROM = 0.3, (0.4, 0.9), 0.8, 0.7
_FIRST_LOSS, _JITTER_LOSS = 0.3, 0.25  # as shares of the allowed one


class Retraining:
    """Changes the student's parameters and codings, and the lessons' prices."""

    def __init__(
        self, student: Student, lessons: Lessons, lowering: SparseLowering, judge: Judge
    ) -> None:
        self._student, self._lessons = student, lessons
        self._lowering, self._judge, self._verdicts = lowering, judge, 0
        values, self._rng = student.values, np.random.default_rng(9)
        self._is_live = student.is_weight & (values != 0)
        self._signs = self._rng.choice(np.array([-1, 1], values.dtype), 4096 + 2 * len(values))
        self._adam = Adam(np.zeros((2, len(values)), values.dtype))
        self._usual_length = 0.0
        student.evaluate(lesson := lessons.next(_CHECKED_ANSWERS))
        # Taken once. If it followed the sums, those of an idle neuron could grow without end.
        inputs = student.by_neuron(self._is_live) + 1
        self._usual_term = _deviations(student.run.sums, lesson) / np.sqrt(inputs)
        self._set_paces(lesson, float(inputs.sum()), 1.0)
        least = np.maximum(self._usual / 100, np.finfo(values.dtype).tiny)
        self._log_noise = np.log(np.clip(np.abs(values) / 4, least, np.maximum(self._pace, least)))

    def run(self, steps: int, spare_db: float, boldness: float) -> None:
        """In rounds. Before each, the prices, the codings and the paces are set anew.

        With a `boldness` of 0, not 1, the weights stay, and only the prices and codings move.
        """
        student, lessons = self._student, self._lessons
        rounds = int(np.clip(steps / _STEPS_PER_ROUND, *_ROUNDS))
        steps = max(steps, rounds)
        rates = (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2
        rates *= np.minimum(np.arange(steps) / _WARM_UP_STEPS, 1)
        judged, worth = np.linspace(0, rounds - 2, _JUDGED_ROUNDS).astype(int), 0.0
        for number, own in enumerate(progress_bar(np.array_split(rates, rounds), "retraining")):
            done, lesson = number / rounds, lessons.next(_CHECKED_ANSWERS)
            # What is pruned is gone, so the loss may grow only slowly, and never far past its aim.
            aim = np.interp(done, [0, _FULL_LOSS_FROM], [_FIRST_LOSS, 1]) * 10 ** (-spare_db / 10)
            spent = self._spent(lesson, number in judged) / (aim * (1 + _JITTER_LOSS * own[-1]))
            lessons.reprice(np.sqrt(np.clip(spent, 1 / 3, 3)))
            self._prune(boldness * float(np.interp(done, _PRUNING, [0, 1])) ** 2)
            if number < int(_WIDTHS_UNTIL * rounds):
                self._adjust_codings()
            elif number == int(_WIDTHS_UNTIL * rounds):
                student.evaluate(lesson)
                settle_units(student, self._lowering.sketch(student))
            worth = lessons.worth.sum() if done < _COOL_FROM else worth
            ratios, luts = self._ratios(), self._digits() @ digit_luts(student)
            self._set_paces(lesson, (ratios / (1 + ratios)).sum(), luts / lessons.worth.sum())
            self._train(own, boldness)
        # A student that has cooled hardly answers to the price, which has then fallen too far.
        lessons.reprice(max(worth / lessons.worth.sum(), 1) ** 0.5)

    def _ratios(self) -> Floats:
        """Of each weight's square to that of its noise."""
        return (self._student.values * self._is_live * np.exp(-self._log_noise)) ** 2

    def _digits(self) -> Floats:
        """A smooth count for each weight. `_train` has its derivative."""
        ratios = self._ratios()
        return ratios / (1 + ratios) + np.log2(1 + ratios / _ONE_DIGIT_RATIO) / _DOUBLINGS_PER_DIGIT

    def _digit_prices(self) -> Floats:
        student = self._student
        upkeep = _NEURON_LUTS / 2 / np.sqrt(student.by_source(self._digits()) + 0.01)
        upkeep[: student.starts[1]] = 0
        return digit_luts(student) + student.at_sources(upkeep)

    def _noise(self) -> Floats:
        count = len(self._is_live)
        start = int(self._rng.integers(len(self._signs) - count))
        return np.exp(self._log_noise) * self._is_live * self._signs[start : start + count]

    def _set_paces(self, lesson: Lesson, weights: float, ease: float) -> None:
        """Steps whose jitter, over so many `weights`, adds a fixed share to the loss.

        `ease` is low where accuracy is already dear, so that jitter cannot drive the price.
        """
        student, worth = self._student, self._lessons.worth.sum()
        loss = np.clip(student.evaluate(lesson), worth / 2, 2 * worth)
        self._means, coded = student.means(lesson), student.run.values[: len(student.codings)]
        # A neuron that seldom wakes hardly feels or moves anything: long steps would silence it.
        terms = np.maximum(_deviations(coded, lesson), _LEAST_AWAKE * student.swings())
        terms += np.concatenate([each.step for each in student.codings]) / 8
        terms = student.at_sources(terms) + ~student.is_weight
        probe = student.probe()
        awake = _LEAST_AWAKE * student.felt(probe.by_values[1:])
        felt = np.maximum(student.felt(probe.by_sums), awake) + 1e-60
        moves = _TEMPERATURE * np.clip(ease, 0.2, 2) * np.sqrt(loss * BATCH / felt) / (weights + 30)
        moves = np.minimum(moves, _MOST_PACE * self._usual_term)
        self._usual, self._pace = (
            (each[student.neuron - student.starts[1]] / terms).astype(student.values.dtype)
            for each in (self._usual_term, moves)
        )

    def _spent(self, lesson: Lesson, asks_judge: bool) -> Floats:
        """The share of the allowed loss that the student has. The judge says what is allowed."""
        student, lessons = self._student, self._lessons
        clean = student.values.copy()
        student.move(self._noise(), self._means)
        student.evaluate(lesson)
        spent = lessons.shares_spent(lesson, student.errors)
        if asks_judge:
            self._verdicts += 1
            sketch = self._lowering.sketch(student)
            surpluses = self._judge.surpluses(sketch, thorough=self._verdicts % 3 == 0)
            judged = lessons.pooled(10 ** (-surpluses.clip(-30, 30) / 10))
            change = (spent / judged) ** max(1 / self._verdicts, 0.4)
            lessons.allowed, spent = lessons.allowed * change, spent / change
            lessons.learn(self._judge.worst)
        student.values[:] = clean
        return spent

    def _prune(self, least_ratio: float) -> None:
        """Weights that drown in their noise, and those of neurons that nothing reads."""
        student = self._student
        gone = self._is_live & ((self._ratios() < least_ratio) | student.is_idle())
        student.move(-student.values * gone, self._means)
        self._is_live &= ~gone

    def _adjust_codings(self) -> None:
        student = self._student
        lesson = self._lessons.next(
            min(_CHECKED_ANSWERS, _CHECKED_VALUES // int(student.starts[-1]))
        )
        adjust_codings(student, lesson, self._digits(), self._lowering.ranges)

    def _tamed(self, slope: Floats, paces: Floats) -> Floats:
        """The same slope, unless it is far longer than usual.

        A rare row that wakes a neuron can make a slope a hundred times as long. Adam would then
        push all weights together for many steps, which silences other neurons for good.
        """
        length = float(np.linalg.norm(slope * paces))
        usual = self._usual_length or length
        allowed = min(length, _MOST_SURGE * usual)
        self._usual_length = usual + (allowed - usual) / _SURGE_MEMORY
        return slope if allowed == length else slope * (allowed / length)

    def _train(self, rates: Floats, boldness: float) -> None:
        """Biases are those for centred terms here, or every weight would pull on the mean."""
        student, biases = self._student, np.flatnonzero(self._student.is_bias)
        means, is_live = student.at_sources(self._means), self._is_live.astype(self._pace.dtype)
        learned = np.array([student.values, self._log_noise])
        weights, self._log_noise = learned
        weights[biases] += student.by_neuron(weights * means)
        paces = np.array([self._pace * (is_live + student.is_bias), _NOISE_PACE * is_live])
        paces[0] *= boldness
        limits = np.log(np.maximum([self._pace / 100, self._usual], np.finfo(means.dtype).tiny))
        lesson = student.coded(self._lessons.next(BATCH * max(len(rates) // 4, 16)))
        batches, slopes, prices = lesson.parts(BATCH, self._rng), np.empty_like(learned), is_live
        for step, rate in enumerate(rates.tolist()):
            if step % _STEPS_PER_PRICING == 0:
                np.clip(self._log_noise, *limits, out=self._log_noise)
                student.values[:] = weights
                prices = self._digit_prices()
            noise = self._noise()
            np.add(weights, noise, out=student.values)
            student.values[biases] -= student.by_neuron(student.values * means)
            student.evaluate(next(batches))
            slope = self._tamed(student.gradient(means), paces[0])
            inverse = np.exp(-self._log_noise)
            relative = weights * is_live * inverse
            ratios = relative * relative
            by_ratio = np.square(1 / (1 + ratios))
            by_ratio += 1 / (_DOUBLINGS_PER_DIGIT * math.log(2)) / (_ONE_DIGIT_RATIO + ratios)
            by_ratio *= prices
            np.multiply(slope + by_ratio * relative * inverse, self._pace, out=slopes[0])
            np.subtract(slope * noise, by_ratio * ratios, out=slopes[1])
            learned -= rate * paces * self._adam.direction(slopes, _LEAST_SLOPE)
        student.values[:] = weights
        student.values[biases] -= student.by_neuron(weights * means)


def _deviations(parts: list[Floats], lesson: Lesson) -> Floats:
    return np.concatenate([lesson.mean((x - lesson.mean(x)) ** 2) ** 0.5 for x in parts])
