"""The cheapest finishes that give a trained quantiser's code for every sum of products.

From a neuron's whole-number sum to its code, the model is a staircase. A finish that agrees with it
on both sides of each step agrees everywhere, so each candidate is proved on those sums alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...activations import LINEAR, Activation, Floats
from ...coding import FEW_LEVELS, Quantizer
from ...finish import RULED_MODES, Finish, SideRule
from ...fixed_layer import SumTooWide
from ...formats import MAX_SHIFT, Codes

_MOST_STEPS = 4096  # that are looked at; more leave no slack for a multiplier that fits
_PERIODIC_STEPS = 16  # with a power of two, each step is like the one two before it
_SUM_BITS, _MULTIPLIER_BITS = 59, 34
_FAR = 1 << 62
# What a mode adds, in codes, before it rounds down and applies its rule. The others add a half.
_NUDGES = {"FLOOR": 0.0, "CEIL": 1.0, "UP": 1.0, "DOWN": 1.0}


class Fit(NamedTuple):
    finishes: list[Finish]
    bias: Codes
    is_exact: bool


class _Lines(NamedTuple):
    """For each neuron: the code is `(sum * multiplier + offset) >> shift`, less a rule's 1."""

    multipliers: Codes
    shifts: Codes
    ignored: int | None = None  # as in `SideRule`; None for no rule


@dataclass(frozen=True, eq=False)
class Staircase:
    """`quantizer.codes(activation(sum * unit + bias))`, which never falls as a sum rises.

    Arrays have a column for each neuron. `reach` has the least and the greatest sums.
    """

    quantizer: Quantizer
    activation: Activation
    units: Floats
    bias: Floats
    reach: Codes

    def codes(self, sums: Codes) -> Codes:
        values = self.activation(sums * self.units + self.bias)
        return self.quantizer.codes(values, computed=True).astype(np.int64)

    def fit(self) -> Fit:
        """A shift alone, else thresholds for a few codes, else a multiplier."""
        if fit := next(filter(None, map(self._exact, self._shifts_alone())), None):
            return fit
        if self.quantizer.levels <= FEW_LEVELS:
            return self._by_thresholds()
        if self._is_periodic or self._steps <= _MOST_STEPS:
            if fit := next(filter(None, map(self._exact, self._multiplied())), None):
                return fit
        lines = self._lines(MAX_SHIFT, np.rint)
        return self._finished(lines, self._ideal_offsets(lines), False)

    @cached_property
    def _gains(self) -> Floats:
        """Codes for each 1 of the sum."""
        return self.units / self.quantizer.scale

    @cached_property
    def _is_periodic(self) -> bool:
        powers = np.log2(self._gains)
        return self.activation == LINEAR and bool(np.abs(powers - np.rint(powers)).max() < 1e-13)

    @cached_property
    def _ends(self) -> Codes:
        return self.codes(self.reach)

    @cached_property
    def _steps(self) -> int:
        return max(int(np.diff(self._ends, axis=0).max()), 1)

    @cached_property
    def _corners(self) -> tuple[Codes, Codes]:
        """The sums on both sides of the steps and at both ends, and their codes."""
        first, last = self._ends
        levels = first + 1 + np.arange(self._steps)[:, None]
        if self._is_periodic and self._steps > 3 * _PERIODIC_STEPS:
            around = np.arange(-_PERIODIC_STEPS, _PERIODIC_STEPS + 1)[:, None]
            levels = np.vstack([each + around for each in (first, self.quantizer.zero, last)])
        steps = self._least_sums(levels.clip(first, last))
        sums = np.vstack([steps, steps - 1, self.reach]).clip(*self.reach)
        return sums, self.codes(sums)

    def _least_sums(self, levels: Codes) -> Codes:
        """That give each level or more. One past the reach stands for none."""
        low, high = (self.reach[side] + side + 0 * levels for side in (0, 1))
        while (low < high).any():
            middle = (low + high) >> 1
            reaches = (self.codes(middle) >= levels) | (low == high)
            low, high = np.where(reaches, low, middle + 1), np.where(reaches, middle, high)
        return low

    def _by_thresholds(self) -> Fit:
        quantizer = self.quantizer
        steps = self._least_sums(quantizer.low + np.arange(1, quantizer.levels)[:, None])
        counts = (quantizer.high - quantizer.low).tolist()
        finishes = [
            replace(finish, thresholds=tuple(column[:count]))
            for finish, column, count in zip(self._bare, steps.T.tolist(), counts, strict=True)
        ]
        return Fit(finishes, quantizer.low, True)

    @cached_property
    def _bare(self) -> list[Finish]:
        """Saturating is part of the trained function, so it is no overflow."""
        quantizer = self.quantizer
        limits = zip(quantizer.low.tolist(), quantizer.high.tolist(), strict=True)
        return [
            Finish(0, format, False, False, rectifies=format.signed and ends[0] >= 0, limits=ends)
            for format, ends in zip(quantizer.formats, limits, strict=True)
        ]

    def _shifts_alone(self) -> Iterator[_Lines]:
        ones = np.ones(len(self.bias), np.int64)
        if self.quantizer.levels <= 2:
            yield _Lines(ones, 0 * ones)
        if self._is_periodic:
            powers = np.rint(np.log2(self._gains)).astype(np.int64)
            shifts = (-powers).clip(0, MAX_SHIFT)
            multipliers = ones << (powers + shifts).clip(0, _MULTIPLIER_BITS)
            if (self._sum_bits + powers + shifts).max() < _SUM_BITS and shifts.max() < 40:
                yield _Lines(multipliers, shifts)
                if self.quantizer.mode in RULED_MODES:
                    yield _Lines(multipliers, shifts, 0)
                    yield _Lines(2 * multipliers, shifts + 1, 0)  # a bit to tell the edges by

    def _multiplied(self) -> Iterator[_Lines]:
        """With ever more bits. A gain such as 1/6 has true ties, which take the mode's rule too."""
        drift = int(np.ptp(self._corners[0][:-2], axis=0).max()).bit_length()
        first = max(int(-np.log2(self._gains.max())), 0)
        for ignored in [None, drift][: 1 + (self.quantizer.mode in RULED_MODES)]:
            for shift in range(max(first, (ignored or -1) + 1), int(self._most_shifts.max()) + 1):
                for rounding in (np.floor, np.ceil):
                    yield self._lines(shift, rounding)._replace(ignored=ignored)

    @cached_property
    def _sum_bits(self) -> Floats:
        return np.log2(np.abs(self.reach).max(axis=0) + 1.0)

    @cached_property
    def _most_shifts(self) -> Codes:
        room = np.minimum(_SUM_BITS - self._sum_bits, _MULTIPLIER_BITS) - np.log2(self._gains)
        most = np.minimum(room, _SUM_BITS - self.quantizer.formats[0].width - 1)
        if most.min() < 0:
            raise SumTooWide("a layer's scales are too far apart for its integers")
        return most.astype(np.int64)

    def _lines(self, shift: int, rounding: np.ufunc) -> _Lines:
        shifts = np.minimum(shift, self._most_shifts)
        multipliers = np.maximum(rounding(np.ldexp(self._gains, shifts)), 1)
        return _Lines(multipliers.astype(np.int64), shifts)

    def _rules(self, lines: _Lines) -> list[SideRule | None]:
        mode, zeros = self.quantizer.mode, self.quantizer.zero
        zeros = zeros % 2 if mode == "HALF_EVEN" else zeros
        return [
            None if lines.ignored is None else SideRule(mode, x, lines.ignored)
            for x in zeros.tolist()
        ]

    def _edges(self, lines: _Lines, codes: Codes) -> Codes:
        """The least biased sums that give each code or more."""
        edges = codes << lines.shifts
        if lines.ignored is None:
            return edges
        rule = SideRule(self.quantizer.mode, 0, lines.ignored)
        zero, window = self.quantizer.zero, 1 << lines.ignored
        keeps = [~rule.lowers(codes - zero, np.array(on_edge)) for on_edge in (True, False)]
        return np.select(keeps, [edges, edges + window], edges + (1 << lines.shifts))

    def _exact(self, lines: _Lines) -> Fit | None:
        (sums, codes), quantizer = self._corners, self.quantizer
        if lines.ignored and lines.ignored >= lines.shifts.min():
            return None
        products = sums * lines.multipliers
        least = np.where(codes > quantizer.low, self._edges(lines, codes) - products, -_FAR)
        most = np.where(codes < quantizer.high, self._edges(lines, codes + 1) - products - 1, _FAR)
        least, most = least.max(axis=0), most.min(axis=0)
        if (least > most).any():
            return None
        return self._finished(lines, self._ideal_offsets(lines).clip(least, most), True)

    def _ideal_offsets(self, lines: _Lines) -> Codes:
        quantizer = self.quantizer
        codes = self.bias / quantizer.scale + quantizer.coding.zero_points
        offsets = np.ldexp(codes + _NUDGES.get(quantizer.mode, 0.5), lines.shifts)
        # Past this, a neuron gives the same code for every sum.
        far = np.abs(self.reach).max(axis=0) * lines.multipliers.astype(np.float64)
        far += np.ldexp(1.0, lines.shifts + quantizer.formats[0].width)
        return np.floor(offsets.clip(-far, far)).astype(np.int64)

    def _finished(self, lines: _Lines, offsets: Codes, is_exact: bool) -> Fit:
        parts = self._bare, lines.shifts.tolist(), lines.multipliers.tolist(), self._rules(lines)
        finishes = [
            replace(finish, shift=shift, multiplier=multiplier, rule=rule)
            for finish, shift, multiplier, rule in zip(*parts, strict=True)
        ]
        return Fit(finishes, offsets - ((1 << lines.shifts) >> 1), is_exact)
