"""Find the fewest bits that meet a target, where hardware is shared and so widths are too."""

from collections.abc import Callable, Collection
from dataclasses import astuple, fields, replace
from functools import cache

from ..fixed import FixedNetwork
from ..fixed_layer import SumTooWide
from .lowering import Widths
from .promise.judge import Judge

MIN_BITS, MAX_BITS = 2, 28
_DSP_BITS = 16  # the widest signed operand that one DSP block takes in every family
_ATTEMPTS, _MOST_STEP_DB = 8, 6.0


def uniform(bits: int) -> Widths:
    return Widths(bits, bits, bits, bits, bits, bits)


def narrowest(
    lower: Callable[[Widths, bool], FixedNetwork], judge: Judge, idle: Collection[str]
) -> tuple[FixedNetwork, bool]:
    """A network and whether it meets the target. `lower` is told whether it must be final.

    `idle` names the widths that change nothing.

    Widths are searched with ideal units and a quick judgement. Where the final network then falls
    short, the search runs again and asks for that much more.
    """

    @cache
    def rough(widths: Widths) -> float:
        try:
            return judge.surplus(lower(widths, False))
        except SumTooWide:
            return -float("inf")

    handicap, failed = 0.0, dict[Widths, FixedNetwork]()

    def hoped(widths: Widths) -> float:
        return -1.0 if widths in failed else rough(widths) - handicap

    while (
        rough(widths := _fewest(hoped, idle)) >= 0
        and widths not in failed
        and len(failed) < _ATTEMPTS
    ):
        fixed = lower(widths, True)
        if (surplus := judge.surplus(fixed, thorough=True)) >= 0:
            return fixed, True
        failed[widths] = fixed
        handicap = min(rough(widths) - surplus, handicap + _MOST_STEP_DB)
    return [*failed.values()][-1] if failed else lower(widths, False), False


def _fewest(surplus: Callable[[Widths], float], idle: Collection[str]) -> Widths:
    """Widths with no surplus to spare, or the best ones if none reach the target."""
    widths, tried = uniform(6), []
    while surplus(widths) < 0:
        if widths in tried:
            return max(tried, key=surplus)
        tried.append(widths)
        more = max(int(min(-surplus(widths), 60) / 9), 1)  # a bit gives about 6 dB
        wider = Widths(*(min(each + more, MAX_BITS) for each in astuple(widths)))
        if surplus(wider) < surplus(widths) + 2 * more:
            # Beside whole numbers, each bit more in another input costs its weights one.
            wider = max(wider, replace(widths, weights=wider.weights), key=surplus)
            wider = wider if wider != widths else uniform(MAX_BITS)
        widths = wider
    # Weights fill the memory, so they are cut first, helped by a spare bit in the other values.
    if (bits := widths.activations) + 1 < _DSP_BITS:
        spare = Widths(widths.weights, bits + 1, bits + 1, bits + 2, bits + 1, bits + 1)
        widths = max(widths, spare, key=surplus)
    for name in [*(field.name for field in fields(Widths)), "weights"]:
        while name not in idle and (now := getattr(widths, name)) > MIN_BITS:
            narrower = replace(widths, **{name: now - 1})
            if surplus(narrower) < 0:
                break
            widths = narrower
    return widths
