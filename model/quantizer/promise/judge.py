"""Holds candidate networks to a target, in every region of a calibration."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...accuracy import EXACT_DB, judged, sqnr_db
from ...activations import Floats
from ...fixed import FixedNetwork
from ...network import Network
from ...traversal import answer_count
from .calibration import FEWEST_UNFLAGGED, Calibration
from .regions import Region
from .stretches import single_steps
from .worst_case import Effort, WorstCase, worst_case

_LONG_RUN = 20_000  # steps


class Judge:
    """A surplus is in dB: by how much the errors could grow, beyond a safety margin."""

    def __init__(
        self, network: Network, calibration: Calibration, pooled: bool, extra_db: float = 0.0
    ) -> None:
        self._network, self._calibration = network, calibration
        self._pooled, self._extra = pooled, extra_db
        self._regions = calibration.regions
        self._wanted = [list(map(network.predict, each.judged)) for each in self._regions]
        self._target = self._regions[0].target
        self._starts = np.vstack([rows for each in self._regions for rows in each.judged[:1]])
        self._has_long_run = network.wiring.stateful and bool(network.wiring.loops)
        self.worst: WorstCase | None = None  # of the last thorough search

    def surplus(self, fixed: FixedNetwork, thorough: bool = False) -> float:
        """Negative where the network misses the target or the margin."""
        return float(self.surpluses(fixed, thorough).min())

    def surpluses(self, fixed: FixedNetwork, thorough: bool = False) -> Floats:
        """For each region and output. The search for the worst input counts for the last region."""
        found = np.full((len(self._regions), self._network.ports[1]), EXACT_DB)
        labelled = self._calibration.judging
        for index, region, wanted, actual in self._outputs(fixed, thorough):
            share = min(len(wanted) / answer_count(region.judged[0]), 1) if region.must_fit else 1
            target = region.target.without_drop if labelled and not index else region.target
            surplus = target.surplus_db(wanted, actual, self._pooled, region.relief_db, share)
            found[index] = np.minimum(found[index], surplus)
        if labelled:
            actual, points = judged(fixed).predict(labelled.rows), self._target.max_accuracy_drop
            surplus = labelled.surplus_db(self._labelled_scores, single_steps(actual), points or 0)
            found[0] = np.minimum(found[0], surplus)
        if self._target.max_error is not None:
            worst = self._search(fixed, Effort.THOROUGH if thorough else Effort.GLANCE)
            found[-1] = np.minimum(found[-1], self._target.error_surplus_db(worst.assured))
        return found - self._extra

    def shortfall(self, fixed: FixedNetwork) -> str:
        """What the network reaches where it does worst, in words."""
        if self._target.max_error is not None:
            assured = self._search(fixed, Effort.THOROUGH).assured
            if (surplus := self._target.error_surplus_db(assured)).min() < self._extra:
                return f"an error of up to {assured[surplus.argmin()]:.3g} in the envelope"
        thorough = self._has_long_run
        index = int(self.surpluses(fixed, thorough).min(axis=1).argmin())
        pairs = [each[2:] for each in self._outputs(fixed, thorough) if each[0] == index]
        db = min((sqnr_db(*pair, self._pooled) for pair in pairs), default=EXACT_DB)
        return f"{db:.1f} dB on {self._regions[index].name}"

    def _search(self, fixed: FixedNetwork, effort: Effort) -> WorstCase:
        envelope, stretching = self._calibration.envelope, self._calibration.stretching
        known = self.worst and self.worst.near
        worst = worst_case(self._network, fixed, envelope, self._starts, effort, known, stretching)
        if effort is Effort.THOROUGH:
            self.worst = worst
        return worst

    @cached_property
    def _labelled_scores(self) -> Floats:
        assert self._calibration.judging
        return single_steps(self._network.predict(self._calibration.judging.rows))

    @cached_property
    def _long_run(self) -> tuple[Floats, Floats]:
        """The log as it was given, in which a state can drift further than in a stretch."""
        rows = self._calibration.main[..., :_LONG_RUN, :]
        rows = rows[: -(-_LONG_RUN // rows.shape[1])] if rows.ndim == 3 else rows
        return rows, single_steps(self._network.predict(rows))

    def _outputs(
        self, fixed: FixedNetwork, thorough: bool
    ) -> Iterator[tuple[int, Region, Floats, Floats]]:
        """Float beside fixed, for each set of answers that must keep a region's target."""
        network, warm_up = judged(fixed), self._calibration.stretching.warm_up
        for index, region in enumerate(self._regions):
            for rows, wanted in zip(region.judged, self._wanted[index], strict=True):
                if region.must_fit:
                    actual, counts = network.predict(rows), np.ones(rows.shape[:-1], dtype=bool)
                else:
                    actual, flagged = network.run(rows)
                    counts = ~flagged
                # A large answer to the state of zero must not hide the errors that follow it.
                for start in sorted({0, warm_up}):
                    counts[..., :start] = False
                    if counts.sum() >= (1 if region.must_fit else FEWEST_UNFLAGGED):
                        yield index, region, wanted[counts], actual[counts]
        if thorough and self._has_long_run:
            rows, wanted = self._long_run
            yield 0, self._regions[0], wanted, single_steps(network.predict(rows))
