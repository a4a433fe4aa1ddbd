"""Hold a neuron's rounded sum to its format, with logic only for the sides that it can pass."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Value, signed

from ...model.finish import Finish
from ...model.units.unit import Unit
from ..logic import held_within, shape_holding, wire
from .delays import LUT_NS, adder_ns, saturation_ns


@dataclass(frozen=True)
class Clip:
    """For a rounded sum that is proved to lie from `least` to `most`."""

    finish: Finish
    least: int
    most: int

    @property
    def below(self) -> bool:
        return self.least < self.finish.min_code

    @property
    def above(self) -> bool:
        return self.most > self.finish.format.max_code

    @property
    def flags(self) -> tuple[bool, bool]:
        """Whether it can raise a flag below, and above."""
        return self.below and self.finish.flags_low, self.above and self.finish.flags_high

    @property
    def constant(self) -> int | None:
        """The result, if there is only one."""
        low, high = self.finish.code_range
        least, most = (min(max(each, low), high) for each in (self.least, self.most))
        return least if least == most else None

    @property
    def live_unit(self) -> Unit | None:
        """The unit that follows, unless its input is constant."""
        return self.finish.unit if self.constant is None else None

    @property
    def size(self) -> int:
        """The result's bits, but for a sign."""
        return self.finish.format.max_code.bit_length()

    @property
    def telling_bits(self) -> int:
        """Those of the sum that tell whether it is clipped. To hold it at 0 takes only its sign."""
        if self.above or (self.below and self.finish.min_code):
            return shape_holding(self.least, self.most).width - self.size
        return int(self.below)

    @property
    def limited_bits(self) -> int:
        """Those that are compared with limits within the format."""
        (low, high), format = self.finish.code_range, self.finish.format
        least, most = max(self.least, self.finish.min_code), min(self.most, format.max_code)
        return format.width * (least < low or most > high)

    @property
    def decrements(self) -> bool:
        """A rule takes an adder, unless it only clears the lowest bit."""
        rule = self.finish.rule
        return bool(rule and (rule.mode != "HALF_EVEN" or rule.zero % 2))

    @property
    def delay(self) -> float:
        width = shape_holding(self.least, self.most).width
        rule_ns = LUT_NS * bool(self.finish.rule) + (LUT_NS + adder_ns(width)) * self.decrements
        return rule_ns + saturation_ns(self.telling_bits) + saturation_ns(self.limited_bits)

    def logic(
        self, m: Module, value: Value, dropped: Value, name: str
    ) -> tuple[Value, list[Value]]:
        """The result as a signed number, and the flags that it can raise.

        `dropped` are the bits of the sum that a rule looks at.
        """
        if rule := self.finish.rule:
            value, on_edge = wire(m, value, f"{name}_shifted"), dropped == 0
            cleared = Cat(value[0] & ~on_edge, value[1:], value[-1]).as_signed()
            value = value - rule.lowers(value, on_edge) if self.decrements else cleared
        value, flags = self._saturated(m, value, name)
        if self.limited_bits:
            value = wire(m, value, f"{name}_saturated")
            value = held_within(m, value, [self.finish.code_range], Const(0), f"{name}_limited")
        return value, flags

    def _saturated(self, m: Module, value: Value, name: str) -> tuple[Value, list[Value]]:
        size, has_sign = self.size, self.finish.min_code < 0
        width = max(shape_holding(self.least, self.most, -1).width, size + 1)
        value = wire(m, value, f"{name}_rounded", signed(width))
        body, excess, negative = value[:size], value[size:-1], value[-1]
        below = above = Const(0, 1)
        if self.above:
            above = wire(m, ~negative & excess.any(), f"{name}_above")
        if self.below:
            below = wire(m, negative & ~excess.all() if has_sign else negative, f"{name}_below")
        if self.below and self.above:
            body = (body | above.replicate(size)) & (~below).replicate(size)
        elif self.below or self.above:  # as a choice, which a register's own set or reset can make
            body = Mux(above, (1 << size) - 1, body) if self.above else Mux(below, 0, body)
        flags = [side for side, flags in zip((below, above), self.flags, strict=True) if flags]
        return Cat(body[:size], negative if has_sign else Const(0, 1)).as_signed(), flags
