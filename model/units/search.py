"""The cheapest unit that keeps an error bound on every input code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..activations import Floats
from ..errors import CheckFailed
from ..formats import Codes, Format, signed_width
from .bounds import FINE, Allowed, folds
from .fit import Segments
from .unit import Ramp, SegmentUnit, SlopeProduct, fold_adder_bits, varying_bits

MAX_SEGMENTS = 1 << 16
_LUT_ROWS = 64  # a six-input LUT holds one bit of this many table rows
_JOINED = 2.3  # measured with Yosys: what each such LUT costs once a table needs several


@dataclass(frozen=True)
class _Shape:
    segments: Segments
    guard: int
    product: SlopeProduct
    cost: float  # in LUTs, roughly


def search_unit(
    name: str,
    function: Callable[[Floats], Floats],
    input: Format,
    output: Format,
    method: str,
    max_error: float,
) -> SegmentUnit:
    """Try shapes of table from the cheapest up, and return the first that passes every check."""
    allowed = Allowed(function, input, output, None if method == "lut" else max_error)
    shapes = [
        shape
        for fold in folds(allowed)
        for bits in range(input.width - input.signed + 1)
        if len(fold.inner) <= MAX_SEGMENTS << bits
        for shape in _shapes(Segments(fold, bits), allowed, method, max_error)
    ]
    # A piecewise unit falls back on a table only where no line fits, as across a step.
    shapes.sort(key=lambda s: (method == "piecewise" and not s.product.bits, s.cost))
    for shape in shapes:
        if tables := shape.segments.fit(shape.guard, shape.product):
            unit = _assemble(name, allowed, shape, *tables)
            if allowed.accepts(unit.outputs):
                return unit
    cure = "use the piecewise method" if method == "lut" else "allow a larger error"
    raise CheckFailed(
        f"{name} from {input} to {output} needs over {MAX_SEGMENTS:,} table rows: "
        f"{cure}, or narrow the formats"
    )


def _shapes(
    segments: Segments, allowed: Allowed, method: str, max_error: float
) -> Iterator[_Shape]:
    fold, lsb = segments.fold, 1 << FINE
    if not segments.count:
        if not segments.bits:
            yield _Shape(segments, fold.min_guard, SlopeProduct(0, 0), 0)
        return
    if segments.bend > 2 * (2 * max_error + 1) * lsb and not allowed.saturates:
        return  # no line comes near enough
    blocks = _table_cost(np.arange(segments.count) % 2)  # of one bit that always varies
    fixed_cost = _table_cost(np.floor(segments.means / lsb).astype(np.int64))
    fixed_cost += fold_adder_bits(fold.mirror, fold.ramp, allowed.input.width, allowed.output.width)
    rise = np.abs(segments.slopes) * (1 << segments.bits) / lsb
    tolerance = 2 * max_error + 1
    # Where the output saturates, the function may be as steep or as bent as it likes.
    hardest = float(rise.min() if allowed.saturates else rise.max())
    if hardest <= 2 * tolerance or not segments.bits:
        for guard in range(fold.min_guard, 1 + (fold.ramp is not Ramp.NONE) * FINE // 2):
            yield _Shape(segments, guard, SlopeProduct(0, 0), fixed_cost + guard * blocks)
    if method == "lut" or not segments.bits:
        return
    enough_bits = max(int(np.log2(max(rise.max() / max_error, 1))), 1)
    fewest_bits = max(int(np.log2(max(hardest / max_error, 1))), 1)
    slack = max(int(np.log2(max_error)), 0)
    slope_costs: dict[int, tuple[float, int]] = {}
    # Over a whole segment, one step of the slope is worth 2**-precision LSB.
    for precision in range(-1 - slack, 4):
        slopes = np.rint(segments.slopes * 2.0 ** (segments.bits + precision - FINE))
        slopes = slopes.astype(np.int64)
        slope_costs[precision] = _table_cost(slopes), signed_width(slopes)
    for bits in range(min(fewest_bits, segments.bits), min(enough_bits + 4, segments.bits) + 1):
        for guard in range(fold.min_guard, 6):
            for precision, (table_cost, slope_width) in slope_costs.items():
                product = SlopeProduct(bits, bits + precision - guard)
                cost = fixed_cost + guard * blocks + table_cost + product.adder_bits(slope_width)
                yield _Shape(segments, guard, product, cost)


def _table_cost(values: Codes) -> float:
    return varying_bits(values, _LUT_ROWS) * (_JOINED if len(values) > _LUT_ROWS else 1)


def _assemble(
    name: str, allowed: Allowed, shape: _Shape, offsets: Codes, slopes: Codes
) -> SegmentUnit:
    segments, fold = shape.segments, shape.segments.fold
    return SegmentUnit(
        name,
        allowed.input,
        allowed.output,
        mirror=fold.mirror,
        centre=fold.centre,
        ramp=fold.ramp,
        guard=shape.guard,
        segment_bits=segments.bits,
        first_segment=segments.first,
        offsets=offsets,
        slopes=slopes,
        product=shape.product,
        descending=segments.descending,
        low_tail=fold.low_tail >> (FINE - shape.guard),
        high_tail=fold.high_tail >> (FINE - shape.guard),
        saturates=allowed.saturates,
    )
