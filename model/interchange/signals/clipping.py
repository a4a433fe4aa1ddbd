"""Clipping a signal, with as few new layers as it takes: none, a ReLU or a hardtanh."""

from dataclasses import replace

import numpy as np

from ...activations import DEFINITIONS, RELU, Activation, Floats
from ...errors import InputError
from .affine import Affine
from .rounding import with_narrower_codes
from .signal import Signal

_HARDTANH = Activation("hardtanh")
_NO_LIMIT = 3e38  # exporters write the largest float32 for a side that is open


def clipped(x: Signal, low: Floats, high: Floats) -> Signal:
    """`min(max(x, low), high)`, for limits that broadcast to one sample."""
    x, low = x.broadcast(np.where(low < -_NO_LIMIT, -np.inf, low))
    x, high = x.broadcast(np.where(high > _NO_LIMIT, np.inf, high))
    if not (low < high).all():
        raise InputError("its lower limit is not below its upper one: correct the limits")
    if x.values.is_selection and (scale := x.values.terms[0].weights).all():
        # The same limits on what the last activation or quantiser gave.
        ends = (low - x.values.offset) / scale, (high - x.values.offset) / scale
        if merged := _merged(x, np.minimum(*ends), np.maximum(*ends)):
            return merged
    return _as_layer(x, low, high)


def hard_sigmoid(slope: float, offset: float, x: Signal) -> Signal:
    return clipped(x.scaled(np.array(slope)).shifted(np.array(offset)), np.array(0), np.array(1))


def _merged(x: Signal, low: Floats, high: Floats) -> Signal | None:
    """The clip as a part of the last activation or quantiser, if it can be one."""
    if not (maker := x.values.maker):
        return None
    if maker.quantizer:
        if (inner := with_narrower_codes(x.graph, maker, low, high)) is None:
            return None
        return x.holding(inner.scaled(x.values.terms[0].weights).shifted(x.values.offset))
    activation = maker.activation
    least, most = DEFINITIONS[activation.name].limits
    if (low <= least).all() and (high >= most).all():
        return x
    low, high = np.maximum(low, least), np.minimum(high, most)
    is_clip = activation in (RELU, _HARDTANH) and not maker.sum_quantizer
    if not (is_clip and (low < high).all() and _is_even(high)):
        return None
    sums = replace(x, values=Affine.sums_of(x.graph, maker))
    inner = _as_layer(sums, low, high).values
    return x.holding(inner.scaled(x.values.terms[0].weights).shifted(x.values.offset))


def _is_even(limits: Floats) -> bool:
    """Whether this side is open for all values or for none, as one activation must serve all."""
    return len(np.unique(np.isinf(limits))) == 1


def _as_layer(x: Signal, low: Floats, high: Floats) -> Signal:
    if not (_is_even(low) and _is_even(high)):
        raise InputError("it limits only some of the values: give the others wide, finite limits")
    match bool(np.isinf(low[0])), bool(np.isinf(high[0])):
        case True, True:
            return x
        case False, True:
            activation, origin, unit = RELU, low, 1.0
        case True, False:
            activation, origin, unit = RELU, high, -1.0
        case _:
            activation, origin, unit = _HARDTANH, (low + high) / 2, (high - low) / 2
    inner = x.values.shifted(-origin).scaled(1 / unit).activated(activation)
    return x.holding(inner.scaled(unit).shifted(origin))
