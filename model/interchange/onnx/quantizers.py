"""The operators of an already quantised model: QuantizeLinear pairs, and QONNX's Quant."""

import math
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from ...activations import LINEAR, RELU, Floats
from ...errors import InputError
from ...formats import MAX_EXPONENT, MAX_WIDTH
from ...network import check_size
from ...prequantized import FLOAT_CURE, ROUNDING_MODES, Rounding
from ..signals.clipping import clipped
from ..signals.signal import Quantized, Signal
from .constants import INTEGER_LIMITS, type_name
from .node import Node, Rules, Value, axis_of, mismatch, numbers

QONNX_DOMAINS = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")


def _scale(value: Value | None) -> Floats:
    scale = numbers(value, "scale").astype(np.float64)
    mantissas, exponents = np.frexp(scale)
    for wrong in scale[(mantissas != 0.5) | (np.abs(exponents) > MAX_EXPONENT)][:1]:
        raise InputError(
            f"its scale {wrong:.8g} is not a power of two, and a core rescales only by shifts: "
            f"train with power-of-two scales, or {FLOAT_CURE}"
        )
    return scale


def _single(values: Floats, what: str) -> float:
    if np.ptp(values) != 0:
        raise InputError(f"its {what} differs between values: train with one for the whole tensor")
    return float(values.flat[0])


def _rounded(x: Signal, step: float, low: int, high: int, mode: str) -> Signal:
    x.require_no_ending()
    if x.is_rounded and x.values.is_plain and x.roundings[-1].step == step:
        return clipped(x, np.array(low * step), np.array(high * step))  # nothing left to round
    if x.is_rounded or not x.values.is_plain:
        x = x.activated(LINEAR)
    if (maker := x.values.maker) and maker.activation == RELU:
        low = max(low, 0)
    if low >= high:
        raise InputError("it has only one code: correct its bit width or zero point")
    rounding = Rounding(-round(math.log2(step)), low, high, mode)
    _ = rounding.format  # refuses a range that no format has
    if len(x.roundings) != x.depth:
        raise InputError(
            f"it rounds values that are computed from unquantised ones, which no integers can "
            f"repeat exactly: quantise the input itself and each layer's result, or {FLOAT_CURE}"
        )
    return replace(x, roundings=(*x.roundings, rounding))


def _linear_parameters(
    node: Node, x: Value, scale: Value, zero: Value | None
) -> tuple[Floats, Floats]:
    """The scale and zero point, shaped to broadcast over `x`."""
    axis = node.take("axis", 1)
    if node.take("block_size"):
        raise InputError("it has a scale for each block: quantise by tensor or by channel")

    def along_axis(values: Floats) -> Floats:
        if values.size == 1:
            return np.asarray(values).reshape(())
        if values.shape != (x.shape[axis_of(axis, len(x.shape))],):
            raise mismatch(x, values)
        return np.asarray(values).reshape(-1, *[1] * (len(x.shape) - 1 - axis % len(x.shape)))

    point = np.array(0) if zero is None else numbers(zero, "zero point")
    return along_axis(_scale(scale)), along_axis(point)


def _quantize_linear(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    node.ignore("saturate")  # only for 8-bit floats
    target = node.take("output_dtype") or TensorProto.UINT8
    limits = INTEGER_LIMITS.get(target) if zero is None else getattr(zero, "limits", None)
    if not limits:
        name = type_name(target) if zero is None else "the type of its zero point"
        raise InputError(f"{name} is not an integer of up to 16 bits: {FLOAT_CURE}")
    steps, points = _linear_parameters(node, x, scale, zero)
    if not isinstance(x, Signal):
        codes = np.clip(np.rint(x / steps) + points, limits[0], limits[1])
        return np.asarray(codes, np.int64).view(Quantized)
    step, point = _single(steps, "scale"), int(_single(points, "zero point"))
    x = _rounded(x, step, limits[0] - point, limits[1] - point, "HALF_EVEN")
    return replace(x.scaled(np.array(1 / step)).shifted(np.array(point)), whole=limits)


def _dequantize_linear(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    node.ignore("output_dtype")
    steps, points = _linear_parameters(node, x, scale, zero)
    if not isinstance(x, Signal):
        return np.asarray((x - points) * steps).view(Quantized)
    if x.whole and not x.roundings and not x.depth:  # the model's input is codes
        x = replace(x, roundings=(Rounding(0, *x.whole, "HALF_UP"),))
    return replace(x.shifted(-points).scaled(steps), whole=None)


def _quant(node: Node, x: Value, *operands: Value | None) -> Value:
    signed, narrow = node.take("signed", 1), node.take("narrow", 1)
    mode = node.take("rounding_mode", b"ROUND")
    mode = mode.decode(errors="replace").upper() if isinstance(mode, bytes) else ""
    mode = "HALF_EVEN" if mode == "ROUND" else mode
    if len(operands) != 3 or signed not in (0, 1) or narrow not in (0, 1):
        raise InputError("its operands or attributes are not QONNX's: export the model again")
    if mode not in ROUNDING_MODES:
        raise InputError(f"its rounding mode is none of ROUND, {', '.join(ROUNDING_MODES)}")
    steps, points = _scale(operands[0]), numbers(operands[1], "zero point")
    bits = _single(numbers(operands[2], "bit width"), "bit width")
    if bits not in range(1, MAX_WIDTH + 1):
        raise InputError(f"it has {bits:g} bits: train with a whole number from 1 to {MAX_WIDTH}")
    if points.any():
        raise InputError(f"its zero point is not 0: train with symmetric scales, or {FLOAT_CURE}")
    if signed and bits == 1:
        return _bipolar(node, x, steps)
    count = 1 << int(bits)
    low, high = (-count // 2 + narrow, count // 2 - 1) if signed else (0, count - 1 - narrow)
    if isinstance(x, Signal):
        return _rounded(x.broadcast(steps)[0], _single(steps, "scale"), low, high, mode)
    check_size(math.prod(np.broadcast_shapes(x.shape, steps.shape)))
    codes = ROUNDING_MODES[mode](np.clip(x / steps, low, high))
    return np.asarray(codes * steps).view(Quantized)


def _bipolar(_: Node, x: Value, *operands: Value | None) -> Value:
    if isinstance(x, Signal):
        raise InputError(f"it gives only -1 and +1, which is no fixed-point format: {FLOAT_CURE}")
    steps = _scale(operands[0] if len(operands) == 1 else None)
    check_size(math.prod(np.broadcast_shapes(x.shape, steps.shape)))
    return np.where(x >= 0, steps, -steps).view(Quantized)


QUANTIZER_RULES: Rules = {
    "QuantizeLinear": _quantize_linear,
    "DequantizeLinear": _dequantize_linear,
    "qonnx.Quant": _quant,
    "qonnx.IntQuant": _quant,
    "qonnx.BipolarQuant": _bipolar,
}
