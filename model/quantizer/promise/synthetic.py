"""Made-up rows. The float network labels them, so they need no targets."""

import numpy as np

from ...activations import Floats
from .spans import Span


def similar_rows(rows: Floats, limits: Span, count: int) -> Floats:
    """Real rows, each mixed with others and given noise: most a little, some a lot.

    Weights that make up for each other's errors on a few rows would do so on those rows alone.
    The noise also parts inputs that always moved together.
    """
    rng = np.random.default_rng(5)
    one, other, third = rows[rng.integers(len(rows), size=(3, count))]
    blend, shift, strength = rng.random((3, count, 1))
    spread = np.maximum(0.15 * rows.std(axis=0), 0.01 * limits.spread)
    move = 0.4 * blend * (other - one) + 0.3 * shift * (third - rows.mean(axis=0))
    move += spread * rng.normal(size=one.shape)
    return limits.clip(one + 2 * strength**2 * move)


def varied_samples(limits: Span, count: int, seed: int = 6) -> Floats:
    """Rows that are dense or sparse, and near the middle or at the ends of their ranges."""
    rng = np.random.default_rng(seed)
    rows = limits.sample(count, seed + 1)
    ends = np.where(rng.random(rows.shape) < 0.5, limits.low, limits.high)
    rows = np.where(rng.random(rows.shape) < rng.random((count, 1)) ** 3, ends, rows)
    rest = limits.clip(np.zeros(1))
    return np.where(rng.random(rows.shape) < rng.random((count, 1)) ** 2, rest, rows)


def blends(rows: Floats, others: Floats, count: int, most: float, seed: int) -> Floats:
    """Rows moved towards others, by up to `most` of the way."""
    rng = np.random.default_rng(seed)
    one, other = (each[rng.integers(len(each), size=count)] for each in (rows, others))
    return one + (other - one) * rng.uniform(0, most, (count, 1))


def strays(rows: Floats, reach: Floats, count: int, seed: int) -> Floats:
    """Rows with normal noise on each input, which only just stays within `reach`."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 0.25, (count, len(reach))).clip(-1, 1)
    return rows[rng.integers(len(rows), size=count)] + reach * noise
