"""Among the networks of uniform widths that meet a target, find that with the plainest ports."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..fixed import FixedNetwork
from ..formats import MAX_WIDTH, Format
from ..layers import factors_of
from .lowering import Lowering, Widths
from .overflow import without_overflow
from .port_formats import shared_if_same_lane
from .promise.judge import Judge
from .refitting import with_capacity
from .width_search import narrowest

_DSP_OPERAND_BITS = 18
_SLACK = 3  # bits that the finest port may lose to share a format, if the target still holds

Found = tuple[FixedNetwork, bool]  # and whether it meets the target


def plainest(lowering: Lowering, judge: Judge) -> Found:
    """Shared formats and whole-number codes give way only to the target, or to fewer DSP blocks."""

    def cost(found: Found) -> tuple[bool, int]:
        return not found[1], _dsp_blocks(found[0]) if lowering.is_folded else 1

    def search(**changes: Any) -> Found:
        return narrowest(partial(lower, replace(lowering, **changes)), judge, lowering.idle_widths)

    found, has_grid = search(), lowering.calibration.grid.any()
    is_costly = cost(found) > (False, 1) if lowering.shares_formats else not found[1]
    if is_costly and (lowering.shares_formats or has_grid) and not lowering.input_formats:
        found = min(found, search(shares_formats=False, follows_grid=False), key=cost)
    pins: dict[str, Sequence[Format]] = {}
    for _ in range(2):  # the widths that suit one side's pins may part the other side
        more = _nearly_shared(lowering, found[0]) if found[1] and lowering.shares_formats else {}
        if more.keys() - pins.keys():
            found = min(search(**(pins := pins | more)), found, key=cost)
    return found


def lower(lowering: Lowering, widths: Widths, is_final: bool) -> FixedNetwork:
    """Only a final network has real units, and is run on all the given rows."""
    lowering = lowering if is_final else replace(lowering, unit_method=None)
    with_sums = partial(lowering.fixed, widths)
    fixed = without_overflow(with_sums, lowering.sums, lowering.calibration.must_fit * is_final)
    weight_bits = min(widths.weights, lowering.operand_bits)
    return with_capacity(fixed, weight_bits) if lowering.spare > 1 else fixed


def _dsp_blocks(fixed: FixedNetwork) -> int:
    """In the widest multiplier."""
    layers = fixed.layers
    operand = max(each.signed_width for layer in layers for each in set(layer.inputs))
    multipliers = [(operand, max(layer.weight_bits for layer in layers))]
    for layer in (each for each in layers if each.products):
        a, b = factors_of(np.array([x.signed_width for x in layer.inputs]), layer.weights.shape)
        multipliers.append((a[: len(b)].max(), b.max()))
    return int(np.prod(-(-np.array(multipliers) // _DSP_OPERAND_BITS), axis=1).max())


def _nearly_shared(lowering: Lowering, fixed: FixedNetwork) -> dict[str, Sequence[Format]]:
    """Formats to pin, for each side that could share one within its lanes by a coarser step."""
    slack = _SLACK
    if (lowering.calibration.grid == 1).any():  # whole numbers stay exact
        slack = min(slack, max(each.fraction for each in fixed.step_formats))
    sides = {
        "input_formats": (fixed.step_formats, lowering.operand_bits, slack),
        "output_formats": (fixed.output_formats, MAX_WIDTH + 1, _SLACK),
    }
    pins = {}
    for side, (formats, *limits) in sides.items():
        shared = shared_if_same_lane(formats, *limits)
        if shared != [*formats] and not getattr(lowering, side):
            pins[side] = shared
    return pins
