"""The rows that weights are fitted on, and how much an error counts on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..accuracy import judged, output_power
from ..activations import Floats
from ..fixed import FixedNetwork
from ..network import Network
from .promise.calibration import Region

_SIDE_SHARE = 0.3  # of the main region's, to begin with
_FLAGGED_EMPHASIS = 0.05
_MOMENT_ROWS, _MEAN_ROWS = 5000, 500
_MOST_INPUTS, _DAMPING = 1024, 0.02


@dataclass(frozen=True)
class Practice:
    """The loss is the mean over the rows of the summed squares of `weights` times the errors.

    It is about 1 for a network that just meets its target.
    """

    rows: Floats
    weights: Floats  # for each row and output

    @cached_property
    def shares(self) -> Floats:
        """Each row's part in a mean."""
        shares = (self.weights**2 / (self.weights**2).sum(axis=0)).sum(axis=1)
        return shares / shares.sum()

    def thinned(self, count: int) -> "Practice":
        stride = max(round(len(self.rows) / count), 1)
        return Practice(self.rows[::stride], self.weights[::stride])

    def covariance(self, values: Floats) -> Floats:
        """Of columns that have a value for each row."""
        centred = (values - self.shares @ values) * np.sqrt(self.shares)[:, None]
        return centred.T @ centred


class Curriculum:
    """Makes `Practice` from regions. `shares[region, output]` says where accuracy is short."""

    def __init__(self, network: Network, regions: Sequence[Region], pooled: bool) -> None:
        self._regions = regions
        self._rows = [each.practice for each in regions]
        self._emphasis = [np.ones(len(rows)) for rows in self._rows]
        self._allowed = []
        for each in regions:
            power = output_power(network.predict((each.judged or [each.practice])[0]), pooled)
            self._allowed.append(each.target.allowed_noise(power, each.relief_db) / each.share)
        self.shares = np.full((len(regions), network.sizes[-1]), _SIDE_SHARE)
        self.shares[0] = 1

    def practice(self) -> Practice:
        counts = np.array([len(rows) for rows in self._rows])
        density = self.shares / self.shares.sum() * counts.sum() / counts[:, None]
        squares = np.repeat(density / self._allowed, counts, axis=0)
        weights = np.sqrt(squares * np.concatenate(self._emphasis)[:, None])
        return Practice(np.vstack(self._rows), weights)

    def learn(self, fixed: FixedNetwork, worst_rows: Floats | None) -> None:
        """From a candidate: its worst inputs join the last region, and excused rows count less."""
        if worst_rows is not None:
            self._rows[-1] = np.vstack([self._rows[-1], worst_rows])
            self._emphasis[-1] = np.ones(len(self._rows[-1]))
        for index, region in enumerate(self._regions):
            if not region.must_fit:
                flagged = judged(fixed).run(self._rows[index])[1]
                self._emphasis[index] = np.where(flagged, _FLAGGED_EMPHASIS, 1.0)


@dataclass(frozen=True)
class Moments:
    """Of one layer's inputs. With a covariance, its weights make up for each other's rounding."""

    mean: Floats
    covariance: Floats | None = None


def layer_moments(network: Network, practice: Practice, with_covariance: bool) -> list[Moments]:
    practice = practice.thinned(_MOMENT_ROWS if with_covariance else _MEAN_ROWS)
    moments = []
    for values in [practice.rows, *network.forward(practice.rows).values[1:-1]]:
        covariance = None
        if with_covariance and values.shape[1] <= _MOST_INPUTS:
            covariance = practice.covariance(values)
            own = np.diag(covariance)
            # A silent neuron may wake, so it is no place to leave errors.
            floor = 0.02 * own.mean() * bool(moments) + 1e-30
            covariance = covariance + np.diag(_DAMPING * own + floor)
        moments.append(Moments(practice.shares @ values, covariance))
    return moments
