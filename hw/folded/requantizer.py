"""From a neuron's sum to its output: bias, round, saturate, activate."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...model.finish import Finish, SideRule
from ..logic import Pipeline, Staged, enclosing, held_within, resized, saturate, select
from ..units import ActivationUnit, unit_latency
from .multipliers import Build, logic_product, pieces_of


class FinishSet:
    """The distinct shifts, limits and units that one requantiser must offer."""

    def __init__(self, finishes: Iterable[Finish], dsp_port: int = 0) -> None:
        distinct = list(dict.fromkeys(finishes))
        self.shifts = sorted({finish.shift for finish in distinct})
        self.limits = sorted(set(map(self._limit, distinct)))
        self.units = list(dict.fromkeys(finish.unit for finish in distinct))
        self.rules = list(dict.fromkeys(map(self._rule, distinct)))
        self.output_width = max(finish.output.signed_width for finish in distinct)
        most = max(finish.multiplier for finish in distinct)
        self.multiplier_bits = most.bit_length() * (most > 1)
        self.pieces = pieces_of(self.multiplier_bits, dsp_port)
        self.thresholds = max(len(finish.thresholds) for finish in distinct)
        self.counts = sorted({bool(finish.thresholds) for finish in distinct})
        self.narrows = any(each[:2] != enclosing(each[:2]) for each in self.limits)

    @staticmethod
    def _limit(finish: Finish) -> tuple[int, int, bool, bool]:
        return *finish.code_range, finish.flags_low, finish.flags_high

    @staticmethod
    def _rule(finish: Finish) -> tuple[SideRule, int] | None:
        return finish.rule and (finish.rule, finish.shift)

    @cached_property
    def mode_layout(self) -> data.StructLayout:
        choices = {"shift": self.shifts, "limit": self.limits, "unit": self.units}
        choices |= {"rule": self.rules, "counts": self.counts}
        return data.StructLayout({name: range(len(each)) for name, each in choices.items()})

    def mode(self, finish: Finish) -> int:
        """The bits of `mode_layout` that select `finish`."""
        choices = {
            "shift": self.shifts.index(finish.shift),
            "limit": self.limits.index(self._limit(finish)),
            "unit": self.units.index(finish.unit),
            "rule": self.rules.index(self._rule(finish)),
            "counts": self.counts.index(bool(finish.thresholds)),
        }
        return self.mode_layout.const(choices).as_bits()

    @cached_property
    def unit_latency(self) -> int:
        return max(unit_latency(unit) if unit else 0 for unit in self.units)

    @cached_property
    def stages(self) -> tuple[int, int, int]:
        """The cycles before the units, in them, and after them."""
        scaling = 3 if self.multiplier_bits else 2 * bool(self.thresholds)
        rounding = 1 + (len(self.shifts) > 1) + any(self.rules)
        return scaling + rounding + 1 + self.narrows, self.unit_latency, int(len(self.units) > 1)

    @property
    def latency(self) -> int:
        return sum(self.stages)


class Requantizer(wiring.Component):
    """Finishes one sum a clock: scales it, adds the bias, rounds, saturates and activates.

        total -> [multiplier or thresholds] -> + bias -> shift -> [rule] -> saturate -> [unit] -> y

    ReLU is saturation at 0; every other activation is an `ActivationUnit`.

    Latency: `finishes.latency` cycles, or `finishes.unit_latency` fewer if `early`.

    Ports:
        `total`: a neuron's sum of products. It has `sum_width` bits, unless a finish scales it and
            `total_width` is given.
        `multiplier`, `thresholds`: this sum's own, if any finish has such.
        `bias`: with the rounding half. Added to the scaled total, it must fit in `sum_width` bits.
        `mode`: the shift, rule, limits and unit for this sum, from `finishes.mode`.
        `early`: this sum needs no unit, and takes the place of the one that is that far ahead.
        `y`: the neuron's output code.
        `overflow`: `y` was saturated on a side that its finish flags.
    """

    def __init__(self, finishes: FinishSet, sum_width: int, total_width: int = 0) -> None:
        self._finishes = finishes
        is_scaled = finishes.multiplier_bits or finishes.thresholds
        total = signed(total_width if is_scaled and total_width else sum_width)
        multiplier = (
            {"multiplier": In(finishes.multiplier_bits)} if finishes.multiplier_bits else {}
        )
        super().__init__(
            {
                "total": In(total),
                **multiplier,
                "thresholds": In(signed(total.width + 1)).array(finishes.thresholds),
                "bias": In(signed(sum_width)),
                "mode": In(finishes.mode_layout),
                "early": In(1),
                "y": Out(signed(finishes.output_width)),
                "overflow": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        finishes, pipe = self._finishes, Pipeline(m)
        shift, limit, unit = (
            pipe.put(self.mode[name], f"{name}_choice") for name in ("shift", "limit", "unit")
        )
        rule = any(finishes.rules) and pipe.put(self.mode.rule, "rule_choice")
        early = pipe.put(self.early, "is_early")
        biased = pipe.put(self._biased(pipe), "biased", self.bias.shape())
        pipe.cut()

        shifted = [pipe.get(biased).shift_right(bits) for bits in finishes.shifts]
        rounded = pipe.put(select(pipe.get(shift), shifted), "rounded")
        if rule:
            rounded = self._ruled(pipe, biased, rounded, rule)
        pipe.cut(bool(rule) or len(shifted) > 1)

        choice = pipe.get(limit)
        limits = [each[:2] for each in finishes.limits]
        masks = list(map(enclosing, limits))
        held, below, above = saturate(m, pipe.get(rounded), masks, choice, "held")
        flags_low, flags_high = (
            select(choice, [int(each[side]) for each in finishes.limits]) for side in (2, 3)
        )
        overflow = pipe.put(below & flags_low | above & flags_high, "clipped")
        narrowed = pipe.put(held, "narrowed")
        pipe.cut()
        if finishes.narrows:
            held = held_within(m, pipe.get(narrowed), limits, pipe.get(limit), "within")
            narrowed = pipe.put(held, "limited")
            pipe.cut()

        activated = {}
        for number, each in enumerate(filter(None, finishes.units)):
            m.submodules[f"unit{number}"] = logic = ActivationUnit(each, finishes.unit_latency)
            m.d.comb += logic.x.eq(pipe.get(narrowed))
            activated[each] = logic.y
        overtakes, plain, clipped = map(pipe.get, (early, narrowed, overflow))
        pipe.cut(finishes.unit_latency)

        results = [activated[each] if each else pipe.get(narrowed) for each in finishes.units]
        result = Mux(overtakes, plain, select(pipe.get(unit), results))
        result = pipe.put(result, "result", self.y.shape())
        overflow = pipe.put(Mux(overtakes, clipped, pipe.get(overflow)), "flag")
        pipe.cut(len(results) > 1)
        m.d.comb += [self.y.eq(pipe.get(result)), self.overflow.eq(pipe.get(overflow))]
        return m

    def _biased(self, pipe: Pipeline) -> Value:
        finishes = self._finishes
        if not (finishes.multiplier_bits or finishes.thresholds):
            return self.total + self.bias
        bias, counts = pipe.put(self.bias, "own_bias"), pipe.put(self.mode.counts, "counts")
        total = pipe.put(self.total, "own_total")
        reached = pipe.put(Cat(self.total >= each for each in self.thresholds), "reached")
        if finishes.multiplier_bits:
            multiplier = pipe.put(self.multiplier, "own_multiplier")
            pipe.cut()
            parts = {}
            for bits, build in finishes.pieces:
                a, b = pipe.get(total), pipe.get(multiplier)[bits.start : bits.stop]
                part = a * b if build is Build.DSP else logic_product(a, b)
                parts[bits.start] = pipe.put(part, f"part{bits.start}")
            pipe.cut()
            product = sum(pipe.get(part).shift_left(low) for low, part in parts.items())
        else:
            pipe.cut()
            product = pipe.get(total)
        options = [sum(pipe.get(reached)) if each else product for each in finishes.counts]
        scaled = pipe.put(select(pipe.get(counts), options), "scaled", self.bias.shape())
        pipe.cut()
        return pipe.get(scaled) + pipe.get(bias)

    def _ruled(self, pipe: Pipeline, biased: Staged, rounded: Staged, choice: Staged) -> Staged:
        finishes = self._finishes
        edges = [_dropped_bits(pipe.get(biased), *x) == 0 if x else 0 for x in finishes.rules]
        on_edge = pipe.put(select(pipe.get(choice), edges), "on_edge")
        pipe.cut(len(finishes.shifts) > 1)
        code, edge = pipe.get(rounded), pipe.get(on_edge)
        lowers = [x[0].lowers(code, edge) if x else 0 for x in finishes.rules]
        return pipe.put(code - select(pipe.get(choice), lowers), "ruled")


def _dropped_bits(biased: Value, rule: SideRule, shift: int) -> Value:
    """Those that tell whether the sum is on the edge of a code."""
    return resized(biased, max(shift, 1))[rule.ignored : shift]
