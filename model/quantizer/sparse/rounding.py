"""Round all of a network's weights to few digits, while the others learn to make up for it."""

import numpy as np

from ...activations import Floats
from ...formats import Codes
from ..compensation import round_in_turn
from .digits import cheapest_weight
from .student import Student

_WINDOW = 1200  # weights that are refitted together; time grows with its square
_CHUNK = 400  # of them are rounded before the network is linearised again
_DAMPING = 0.002
_WEAK = 3.0  # digits; the others make up for enough that such a weight is often dropped


class SparseRounding:
    """Minimises the student's loss plus each weight's entry of `digit_prices` for each digit.

    `anchor` is an extra stiffness that ties each parameter to its first value. It stands for the
    inputs that the rows do not show.
    """

    def __init__(self, student: Student, anchor: Floats, digit_prices: Floats) -> None:
        self._student, self._anchor, self._digit_prices = student, anchor, digit_prices
        self._start = student.values.copy()
        self._free = ~(student.is_bias | student.is_product) & (student.values != 0)

    def run(self) -> None:
        """Leaves every weight of the student a sum of few powers of two."""
        student = self._student
        while self._free.any():
            probe = student.probe()
            worth = (student.diagonal(probe) + self._anchor) * student.values**2
            free = np.flatnonzero(self._free)
            free = free[np.argsort(-worth[free], kind="stable")]
            # Weights that are worth little go first, so that the others can cover for them.
            weak = free[worth[free] < _WEAK * self._digit_prices[free]][::-1][:_CHUNK]
            if len(weak) > _CHUNK // 8:
                self._step(probe, weak, free[~np.isin(free, weak)][: _WINDOW - len(weak)])
            else:
                count = min(_CHUNK, max(len(free) // 3, 32))
                self._step(probe, free[:count], free[count:_WINDOW])
        self._step(student.probe(), np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64))

    def _step(self, probe: list[Floats], chunk: Codes, helpers: Codes) -> None:
        """Refit the chunk, its helpers and the biases, and then round the chunk."""
        student, count = self._student, len(chunk)
        window = np.concatenate([chunk, helpers, np.flatnonzero(student.is_bias)])
        curvature = student.curvature(probe, window).astype(np.float64)
        diagonal = np.diag(curvature) * (1 + _DAMPING) + self._anchor[window] + 1e-30
        np.fill_diagonal(curvature, diagonal)
        self._refit(window, curvature)
        if not count:
            return
        prices = self._digit_prices[chunk]
        rounded = []

        def choose(place: int, wanted: Floats, stiffness: float) -> float:
            rounded.append(cheapest_weight(float(wanted), stiffness, prices[place]))
            return rounded[-1]

        changes = round_in_turn(curvature, student.values[window], choose, count)
        student.values[chunk] = rounded
        pull = curvature[count:, :count] @ changes
        student.values[window[count:]] -= np.linalg.solve(curvature[count:, count:], pull)
        self._free[chunk] = False
        student.evaluate()

    def _refit(self, window: Codes, curvature: Floats) -> None:
        """One Gauss-Newton step, shortened until it helps."""
        student = self._student

        def loss() -> float:
            return student.evaluate() + float(self._anchor @ (student.values - self._start) ** 2)

        before, values = loss(), student.values[window]
        slope = student.gradient() + self._anchor * (student.values - self._start)
        step = np.linalg.solve(curvature, slope[window])
        for share in (0.8, 0.3, 0.0):
            student.values[window] = values - share * step
            if loss() <= before:
                return
