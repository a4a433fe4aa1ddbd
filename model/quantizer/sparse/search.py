"""Find the highest price of logic at which the unrolled core still meets its target."""

import numpy as np

from ...accuracy import judged
from ...activations import Floats
from ...fixed import FixedNetwork
from ...fixed_layer import FixedElementwise, FixedLayer, SumTooWide
from ...progress import log, progress_bar
from ..lowering import Lowering
from ..practice import Curriculum
from ..promise.judge import Judge
from .digits import count_digits
from .lowering import SparseLowering

_PASSES, _QUICK_PASSES = 4, 8
_QUICK_PARAMETERS = 600
_MOST_PASSES = 12  # the later ones run only while no network has met the target
_CLOSE_DB = 0.3
_DB_PER_DECADE = 8.5  # of the price
_COARSENESS = (0.7, 1.0, 1.2, 1.45)
_LEAST_SHARE = 0.02


def cheapest_sparse(
    lowering: Lowering, curriculum: Curriculum, judge: Judge, uniform: FixedNetwork
) -> FixedNetwork:
    """`uniform` meets the target. Its error says where to start, and it is the one to beat."""
    sparse, passing = SparseLowering(lowering), list[FixedNetwork]()
    price = 0.5 * _allowed_loss(lowering, curriculum, judge, uniform)
    price /= (parameters := lowering.network.macs + sum(lowering.network.sizes[1:]))
    passes = _QUICK_PASSES if parameters <= _QUICK_PARAMETERS else _PASSES
    for number in progress_bar(range(_MOST_PASSES), "fitting weights", passes):
        if passing and number >= passes:
            break
        try:
            rounded = sparse.round(price, curriculum.practice())
            trials = [sparse.fixed(rounded, each) for each in _COARSENESS]
        except SumTooWide:
            break
        surpluses = judge.surpluses(trials[1], thorough=True)
        curriculum.learn(trials[1], judge.worst and judge.worst.near)
        for each in sorted(trials, key=unshared_luts):
            if passing and unshared_luts(each) >= unshared_luts(passing[-1]):
                break
            if surpluses.min() >= 0 if each is trials[1] else judge.passes(each):
                passing.append(each)
        if lowering.pooled_outputs:
            surpluses = np.broadcast_to(surpluses.min(axis=1, keepdims=True), surpluses.shape)
        uneven = _rebalance(curriculum, surpluses)
        if 0 <= surpluses.min() <= _CLOSE_DB and uneven < 0.5:
            break
        # After several misses, aim further past the target each time.
        beyond = _CLOSE_DB / 2 + max(number + 2 - _PASSES, 0) * (not passing)
        price *= 10 ** (np.clip(surpluses.min() + uneven / 2 - beyond, -20, 10) / _DB_PER_DECADE)
    if not passing:
        log.warning("WARNING: no sparse network met the target, so the core has uniform widths")
    return min([uniform, *passing], key=unshared_luts)


def _allowed_loss(
    lowering: Lowering, curriculum: Curriculum, judge: Judge, uniform: FixedNetwork
) -> float:
    practice = curriculum.practice()
    actual, flagged = judged(uniform).run(practice.rows)
    errors = (actual - lowering.network.predict(practice.rows)) * practice.weights
    loss = (errors[~flagged] ** 2).sum() / flagged.size
    return float(np.clip(loss * 10 ** (judge.surplus(uniform) / 10), 0.01, 3))


def _rebalance(curriculum: Curriculum, surpluses: Floats) -> float:
    """Gives more weight where the surplus is least. Returns the dB from there to the mean."""
    noise = 10 ** ((surpluses.min() - surpluses) / 10)
    mean = np.average(noise, weights=curriculum.shares)
    shares = curriculum.shares * np.clip(noise / mean, 0.25, 4) ** 0.8
    curriculum.shares = np.maximum(shares / shares.max(), _LEAST_SHARE)
    return float(-10 * np.log10(mean))


def unshared_luts(fixed: FixedNetwork) -> int:
    return sum(map(_layer_luts, fixed.layers))


def _layer_luts(layer: FixedLayer) -> int:
    """A product takes about a LUT for each pair of its factors' bits."""
    widths, digits = (
        np.array([each.width + 1 for each in layer.inputs]),
        count_digits(layer.weights),
    )
    if not isinstance(layer, FixedElementwise):
        return int(widths @ (digits.sum(axis=1) + 2))
    return int((layer.terms(widths) * digits).sum() + 2 * widths.sum())
