"""The regions of input in which a target must hold, and the ranges that formats must cover."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...accuracy import output_power
from ...activations import Floats
from ...errors import InputError
from ...formats import Format
from ...network import Network, as_rows
from .envelope import Envelope
from .spans import Span, corner_rows, format_span, parse_span, sum_spans, unions, with_headroom
from .survey import ENOUGH_ROWS, Survey, held_out_rows, quick_count, survey
from .synthetic import blends, similar_rows, strays, varied_samples
from .target import Target

SAMPLED_ROWS = 4000
BOX_RELIEF_DB = 10.0
FEWEST_UNFLAGGED = 30  # that give an SQNR
_PRACTICE_ROWS, _SIDE_ROWS = 6000, 2000
_FAINT_DB = 20.0
_TAIL_HEADROOM = 1.25


@dataclass(frozen=True)
class Region:
    """A kind of input. Candidates are held to `judged`, and weights fitted on `practice`."""

    name: str
    judged: tuple[Floats, ...]
    practice: Floats
    target: Target
    relief_db: Floats | float = 0.0  # by which each output's SQNR may be lower here
    must_fit: bool = True  # otherwise its rows may overflow, and then do not count
    share: float = 1.0  # of the judged rows, for which the practice rows stand


@dataclass(frozen=True)
class Calibration:
    """The first region is the main one: the rows or, without any, the range."""

    regions: tuple[Region, ...]
    envelope: Envelope
    given: tuple[Floats, ...]  # the real rows
    inputs: Span  # that the input formats must hold
    usual_inputs: Span  # the same without outliers
    sums: list[Span]  # that each layer's formats must hold, before its activation
    corners: Floats  # of a stated range: those that drive neurons furthest

    @property
    def is_sampled(self) -> bool:
        return not self.given

    @property
    def must_fit(self) -> tuple[Floats, ...]:
        """Rows that are run on the final network, and may not overflow."""
        return (*(self.given or self.regions[0].judged), self.corners)


def calibrate(
    network: Network,
    x: ArrayLike | None,
    input_range: ArrayLike | None,
    target: Target,
    pooled: bool,
    reserved: Floats | None = None,
) -> Calibration:
    """From rows, from ranges, or from both. Of `reserved` rows it takes only that they must fit."""
    require_inputs(x, input_range)
    inputs = network.sizes[0]
    stated = None if input_range is None else parse_span(input_range, inputs)
    # Real inputs wake neurons that noise does not, so the worst cases set the ranges too.
    weights = [layer.weights for layer in network.layers]
    corners = corner_rows(weights, stated) if stated else np.empty((0, inputs))
    if x is None:
        assert stated is not None
        envelope, given, limits, usual = Envelope(stated, np.zeros(inputs)), (), stated, stated
        main = stated.sample(SAMPLED_ROWS, seed=0)
        practice = varied_samples(stated, quick_count(network, _PRACTICE_ROWS + _SIDE_ROWS))
        regions = (Region("uniform samples of the range", (main,), practice, target),)
    else:
        main = as_rows(x, inputs)
        given, found = (main, *([] if reserved is None else [reserved])), survey(network, main)
        if reserved is not None:
            found = found.holding(reserved)
        envelope = Envelope(stated, found.grid)
        limits, usual = stated or found.limits, stated or found.usual_limits
        regions = tuple(_Regions(network, found, stated, target, pooled))
    others = [rows for each in regions[1:] if each.must_fit for rows in each.judged]
    sums = _with_headroom(network, main, _TAIL_HEADROOM)
    for rows in filter(len, [*others, corners]):
        sums = unions(sums, _with_headroom(network, rows, 0.0))
    sums = unions(sums, sum_spans(network, *given[1:]) or sums)
    return Calibration(regions, envelope, given, limits, usual, sums, corners)


def require_inputs(rows: object, input_range: object) -> None:
    if rows is None and input_range is None:
        raise InputError(
            "formats cannot be chosen blind: give rows (--data) or limits (--input-range=LO:HI)"
        )


def faintness_db(network: Network, rows: Floats, others: Floats, pooled: bool) -> Floats:
    """By how much each output's SQNR may be lower on `others`, as it hardly moves there.

    A detector that gives 1 for all noise has no signal on noise, and no precision would do.
    """
    usual, here = (output_power(network.predict(each), pooled) for each in (rows, others))
    return np.maximum(10 * np.log10(usual / here) - _FAINT_DB, 0)


def _with_headroom(network: Network, rows: Floats, tail_share: float) -> list[Span]:
    spans, sample = sum_spans(network, rows), rows[:: max(len(rows) // 1000, 1)]
    pairs = zip(spans, network.forward(sample).sums, strict=True)
    return [with_headroom(span, sums, tail_share) for span, sums in pairs]


@dataclass(frozen=True)
class _Regions:
    """The regions that follow from rows: one for each line of the promise."""

    network: Network
    found: Survey
    stated: Span | None
    target: Target
    pooled: bool

    def __iter__(self) -> Iterator[Region]:
        return filter(None, (self._rows(), self._outliers(), self._strays(), *self._boxes()))

    def _rows(self) -> Region:
        found, usual = self.found, self.found.usual
        limits = self.stated or found.usual_limits
        judged, fitted = [usual], usual
        if len(usual) >= ENOUGH_ROWS * 3 // 4:  # some rows judge weights that were not fit on them
            held = held_out_rows(len(usual))
            judged, fitted = [usual, usual[held]], usual[~held]
        is_bounded = self.network.gives_probabilities
        if is_bounded or self.target.classifies:
            # A classifier is sure of its training rows, which hides its error between the classes.
            between = blends(usual, usual, _SIDE_ROWS, 0.5, seed=4)
            judged.append(found.seen.clip(between, found.grid))
        practice = similar_rows(fitted, limits, quick_count(self.network, _PRACTICE_ROWS))
        relief = 0.0
        if is_bounded and found.outliers.any():
            relief = faintness_db(self.network, found.sample, usual, self.pooled)
        name = "the rows" + " without their outliers" * bool(found.outliers.any())
        return Region(name, tuple(judged), practice, self.target, relief)

    def _outliers(self) -> Region | None:
        found = self.found
        if not found.outliers.any():
            return None
        near = strays(found.sample[found.outliers], 3 * found.usual.std(axis=0), 500, seed=8)
        practice = (self.stated or found.limits).clip(near)
        share = float(found.outliers.mean())
        return Region("all the rows", (found.sample,), practice, self.target, share=share)

    def _strays(self) -> Region | None:
        found, limits = self.found, self.stated or self.found.usual_limits
        if (found.doubt <= 0.1 * np.ptp(found.usual, axis=0)).all():
            return None
        judged, practice = (
            limits.clip(strays(found.usual, found.doubt, self._side_rows, seed), found.grid)
            for seed in (9, 10)
        )
        return self._side("inputs that stray from the rows", judged, practice, self.target)

    def _boxes(self) -> Iterator[Region]:
        found, count = self.found, self._side_rows
        box = self.stated or found.seen
        # Few rows cannot vouch for how the inputs go together.
        trust = float(np.clip(2 * found.worth / ENOUGH_ROWS - 1, 0, 1))
        target = replace(self.target, max_accuracy_drop=None) if trust else self.target
        if target != Target() and box.spread.any():
            judged, uniform = (box.sample(count, seed, found.grid) for seed in (0, 1))
            if self.stated:
                practice = np.vstack([uniform[::2], varied_samples(box, count // 2)])
                yield self._side("uniform samples of the range", judged, practice, target)
            else:
                region = self._side("uniform samples between the rows", judged, uniform, target)
                relief = region.relief_db + BOX_RELIEF_DB * trust
                yield replace(region, relief_db=relief, must_fit=not trust)
        if not (trust or self.stated):
            # The rows to come may be anywhere that the ports take, well past the limits.
            ports = _port_span(found.usual_limits)
            judged, practice = (self._towards(ports, count, seed) for seed in (11, 12))
            region = self._side("other inputs that the ports take", judged, practice, self.target)
            yield replace(region, must_fit=False)
        if self.target.max_error is not None:
            ports = self.stated or _port_span(found.limits)
            practice = np.vstack(
                [varied_samples(ports, count // 2), self._towards(ports, count // 2, seed=13)]
            )
            limit = Target(max_error=self.target.max_error)
            yield Region("the envelope", (), practice, limit, must_fit=bool(self.stated))

    def _towards(self, box: Span, count: int, seed: int) -> Floats:
        rows = blends(self.found.usual, box.sample(count, seed), count, 1.0, seed)
        return box.clip(rows, self.found.grid)

    @property
    def _side_rows(self) -> int:
        return quick_count(self.network, _SIDE_ROWS)

    def _side(self, name: str, judged: Floats, practice: Floats, target: Target) -> Region:
        relief = faintness_db(self.network, self.found.usual, judged, self.pooled)
        return Region(name, (judged,), practice, target, relief)


def _port_span(limits: Span) -> Span:
    pairs = zip(limits.low, limits.high, strict=True)
    return format_span([Format.covering(low, high, 16) for low, high in pairs])
