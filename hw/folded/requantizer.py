"""From a neuron's sum to its output: bias, round, saturate, activate."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from amaranth.hdl import Module, Mux, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...model.fixed_layer import Finish
from ..logic import Pipeline, saturate, select
from ..units import ActivationUnit, unit_latency


class FinishSet:
    """The distinct shifts, limits and units that one requantiser must offer."""

    def __init__(self, finishes: Iterable[Finish]) -> None:
        distinct = list(dict.fromkeys(finishes))
        self.shifts = sorted({finish.shift for finish in distinct})
        self.limits = sorted(set(map(self._limit, distinct)))
        self.units = list(dict.fromkeys(finish.unit for finish in distinct))
        self.output_width = max(finish.output.signed_width for finish in distinct)

    @staticmethod
    def _limit(finish: Finish) -> tuple[int, int, bool, bool]:
        return finish.min_code, finish.format.max_code, finish.flags_low, finish.flags_high

    @cached_property
    def mode_layout(self) -> data.StructLayout:
        choices = {"shift": self.shifts, "limit": self.limits, "unit": self.units}
        return data.StructLayout({name: range(len(each)) for name, each in choices.items()})

    def mode(self, finish: Finish) -> int:
        """The bits of `mode_layout` that select `finish`."""
        choices = {
            "shift": self.shifts.index(finish.shift),
            "limit": self.limits.index(self._limit(finish)),
            "unit": self.units.index(finish.unit),
        }
        return self.mode_layout.const(choices).as_bits()

    @cached_property
    def unit_latency(self) -> int:
        return max(unit_latency(unit) if unit else 0 for unit in self.units)

    @cached_property
    def stages(self) -> tuple[int, int, int]:
        """The cycles before the units, in them, and after them."""
        return 2 + (len(self.shifts) > 1), self.unit_latency, int(len(self.units) > 1)

    @property
    def latency(self) -> int:
        return sum(self.stages)


class Requantizer(wiring.Component):
    """Finishes one sum a clock: adds the bias, rounds, saturates and activates.

    ReLU is saturation at 0; every other activation is an `ActivationUnit`.

    Latency: `finishes.latency` cycles, or `finishes.unit_latency` fewer if `early`.

    Ports:
        `total`: a neuron's sum of products.
        `bias`: with the rounding half. `total + bias` must fit in `sum_width` bits.
        `mode`: the shift, limits and unit for this sum, from `finishes.mode`.
        `early`: this sum needs no unit, and takes the place of the one that is that far ahead.
        `y`: the neuron's output code.
        `overflow`: `y` was saturated on a side that its finish flags.
    """

    def __init__(self, finishes: FinishSet, sum_width: int) -> None:
        self._finishes = finishes
        super().__init__(
            {
                "total": In(signed(sum_width)),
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
        early = pipe.put(self.early, "is_early")
        biased = pipe.put(self.total + self.bias, "biased", self.total.shape())
        pipe.cut()

        shifted = [pipe.get(biased).shift_right(bits) for bits in finishes.shifts]
        rounded = pipe.put(select(pipe.get(shift), shifted), "rounded")
        pipe.cut(len(shifted) > 1)

        choice = pipe.get(limit)
        limits = [each[:2] for each in finishes.limits]
        held, below, above = saturate(m, pipe.get(rounded), limits, choice, "held")
        flags_low, flags_high = (
            select(choice, [int(each[side]) for each in finishes.limits]) for side in (2, 3)
        )
        overflow = pipe.put(below & flags_low | above & flags_high, "clipped")
        narrowed = pipe.put(held, "narrowed")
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
