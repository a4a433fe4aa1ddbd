"""Input vectors that between them exercise a network: data rows, corners and random ones."""

from dataclasses import dataclass

import numpy as np

from ..hw.ports import Port
from ..model.activations import Floats
from ..model.fixed import FixedNetwork
from ..model.formats import Codes, code_limits
from ..model.quantizer.promise.spans import Span, corner_rows

DATA, EXTREME, WORST_CASE, RANDOM = "data row", "extreme", "worst case", "random"


@dataclass(frozen=True)
class Stimulus:
    """Rows of input codes, each with its kind. The data rows come first, in their own order."""

    codes: Codes
    kinds: list[str]


def make_stimulus(fixed: FixedNetwork, port: Port, rows: Floats, count: int) -> Stimulus:
    """`count` vectors: up to 40% data rows, up to 40% corners, and the rest random."""
    rng = np.random.default_rng(0)
    low, high = code_limits(port.formats)
    lane_low, lane_high = port.lane_limits()
    data = fixed.encode(rows[: max(count * 2 // 5, 1)])
    # Lanes can hold numbers outside the formats, which must saturate and raise the flag.
    extremes = np.array([high, low, lane_high, lane_low, 0 * low])
    extremes = extremes[: min(count // 5 + 1, count - len(data))]
    worst = corner_rows([layer.weights for layer in fixed.layers], Span(low, high), most=1 << 20)
    worst = rng.permutation(worst)[: max(count * 2 // 5 - len(extremes), 0)]

    spare = count - len(data) - len(extremes) - len(worst)
    uniform = rng.integers(low, high, (spare, len(low)), endpoint=True)
    # Full-scale noise saturates most networks, which would hide faults. So most vectors are a
    # data row that is moved only part of the way towards the noise.
    base = data[rng.integers(len(data), size=spare)]
    random = base + (uniform - base) // 2 ** rng.integers(0, 4, (spare, 1))
    outside = np.arange(0, spare, 8)
    inputs = rng.integers(len(low), size=len(outside))
    just_outside = np.where(outside % 16, low[inputs] - 1, high[inputs] + 1)
    random[outside, inputs] = np.clip(just_outside, lane_low[inputs], lane_high[inputs])

    groups = {DATA: data, EXTREME: extremes, WORST_CASE: worst, RANDOM: random}
    kinds = [kind for kind, group in groups.items() for _ in group]
    return Stimulus(np.concatenate(list(groups.values())).astype(np.int64), kinds)
