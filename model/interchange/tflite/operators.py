"""The TFLite operators, in real units. Most are an ONNX operator with its operands rearranged."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import tflite

from ...activations import Activation, Floats
from ...errors import InputError
from ..onnx.node import Node, Value, axis_of, constant, integers, signal
from ..onnx.operators import RULES
from ..onnx.shapes import reshaped, transposed
from ..signals.cells import Lstm, recurred
from ..signals.signal import Signal
from .file import Operator, names_of

_OPSET = 20
_FUSED = names_of(tflite.ActivationFunctionType)
_CLIPS = {"RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_CHANNELS_FIRST, _CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def _onnx(name: str, *operands: Value | None, outputs: int = 1, **attributes: Any) -> Any:
    return RULES[name](Node(_OPSET, attributes, outputs, False), *operands)


def _activated(name: str, x: Value) -> Value:
    if name in _CLIPS:
        return _onnx("Clip", x, *map(np.array, _CLIPS[name]))
    if name not in ("NONE", "TANH"):
        raise InputError(f"its activation {name} is not supported: train with ReLU or tanh")
    return _onnx("Tanh", x) if name == "TANH" else x


def _fused(operator: Operator, x: Value) -> Value:
    code = operator.options.FusedActivationFunction() if operator.options else 0
    return _activated(_FUSED.get(code, str(code)), x)


def _as_declared(operator: Operator, x: Value, *_: Value | None) -> Value:
    return reshaped(x, operator.outputs[0].shape)


def _dense(operator: Operator, x: Value, weights: Value, bias: Value | None = None) -> Value:
    kernel = constant(weights, "weights").T
    if operator.options and operator.options.WeightsFormat():
        raise InputError("its weights are shuffled: convert the model again without that")
    if x.shape[-1] != len(kernel):
        x = reshaped(x, (prod(x.shape) // len(kernel), len(kernel)))
    x = _onnx("MatMul", x, kernel)
    return _as_declared(operator, _fused(operator, x if bias is None else _onnx("Add", x, bias)))


def _sliding(name: str, operator: Operator, x: Value, *operands: Any, **attributes: Any) -> Value:
    options = operator.options
    attributes["auto_pad"] = b"SAME_UPPER" if options.Padding() == tflite.Padding.SAME else b"VALID"
    attributes["strides"] = [options.StrideH(), options.StrideW()]
    x = _onnx(name, transposed(x, _CHANNELS_FIRST), *operands, **attributes)
    return _fused(operator, transposed(x, _CHANNELS_LAST))


def _convolution(operator: Operator, x: Value, weights: Value, bias: Value | None = None) -> Value:
    order = [3, 0, 1, 2] if operator.kind.startswith("DEPTHWISE") else _CHANNELS_FIRST
    kernel, options = transposed(weights, order), operator.options
    dilations = [options.DilationHFactor(), options.DilationWFactor()]
    groups = x.shape[-1] // kernel.shape[1]
    return _sliding("Conv", operator, x, kernel, bias, dilations=dilations, group=groups)


def _pool(name: str, operator: Operator, x: Value) -> Value:
    sizes = [operator.options.FilterHeight(), operator.options.FilterWidth()]
    return _sliding(name, operator, x, kernel_shape=sizes)


def _reduction(name: str, operator: Operator, x: Value, axes: Value) -> Value:
    return _onnx(name, x, axes, keepdims=bool(operator.options and operator.options.KeepDims()))


def _strided_slice(operator: Operator, x: Value, *limits: Value) -> Value:
    options = operator.options
    if options.EllipsisMask() or options.NewAxisMask() or options.Offset():
        raise InputError("it has an ellipsis, a new axis or an offset: slice with plain limits")
    for axis, (start, stop, stride) in enumerate(zip(*map(_numbers, limits), strict=True)):
        start, stop = (
            None if mask >> axis & 1 else each
            for each, mask in ((start, options.BeginMask()), (stop, options.EndMask()))
        )
        places = range(x.shape[axis])[start:stop:stride]
        if options.ShrinkAxisMask() >> axis & 1:
            places = range(x.shape[axis])[start:][:1]
        x = _sliced(x, axis, places)
    return _as_declared(operator, x)


def _slice(operator: Operator, x: Value, starts: Value, _: Value) -> Value:
    pairs = zip(_numbers(starts), operator.outputs[0].shape, strict=True)
    for axis, (start, size) in enumerate(pairs):
        x = _sliced(x, axis, range(start, start + size))
    return x


def _sliced(x: Value, axis: int, places: range) -> Value:
    stop = places.stop if places.stop >= 0 else -1 - x.shape[axis]
    return _onnx("Slice", x, *(np.array([n]) for n in (places.start, stop, axis, places.step)))


def _numbers(value: Value) -> list[int]:
    return integers(value, "limits")


def _split(operator: Operator, x: Value, axis: int) -> list[Value]:
    axis = axis_of(axis, len(x.shape))
    sizes = np.array([each.shape[axis] for each in operator.outputs])
    return _onnx("Split", x, sizes, axis=axis, outputs=len(sizes))


def _unpack(operator: Operator, x: Value) -> list[Value]:
    axis = operator.options.Axis()
    return [_onnx("Gather", x, np.array(n), axis=axis) for n in range(len(operator.outputs))]


def _pack(operator: Operator, *parts: Value) -> Value:
    axis = operator.options.Axis()
    return _onnx("Concat", *(_onnx("Unsqueeze", x, np.array([axis])) for x in parts), axis=axis)


def _concatenation(operator: Operator, *parts: Value) -> Value:
    return _fused(operator, _onnx("Concat", *parts, axis=operator.options.Axis()))


def _pad(_: Operator, x: Value, sizes: Value, filler: Value | None = None) -> Value:
    return _onnx("Pad", x, constant(sizes, "sizes").T.ravel(), filler)


def _softmax(operator: Operator, x: Value) -> Value:
    return _onnx("Softmax", _onnx("Mul", x, np.array(operator.options.Beta())))


def _gelu(operator: Operator, x: Value) -> Value:
    is_approximate = operator.options and operator.options.Approximate()
    return _onnx("Gelu", x, approximate=b"tanh" if is_approximate else b"none")


def _squared_difference(_: Operator, a: Value, b: Value) -> Value:
    return _onnx("Pow", _onnx("Sub", a, b), np.array(2))


def _lstm(operator: Operator, x: Value, *operands: Value | None) -> Value:
    """Its state is a variable of the interpreter, which starts at zero."""
    options, gates = operator.options, [*operands[:8], *operands[11:15]]
    extras = [*operands[8:11], *operands[15:17], *operands[19:]]
    if any(each is None for each in gates) or any(each is not None for each in extras):
        raise InputError(
            "it has coupled gates, peepholes, a projection or a norm: use a plain LSTM"
        )
    arrays: list[Floats] = [constant(each, "weights").T for each in gates]
    kernel, recurrent, bias = (np.hstack(arrays[first : first + 4]) for first in (0, 4, 8))
    if operator.outputs[0].scale is not None or any(type(x) is not np.ndarray for x in arrays):
        raise InputError("a recurrent layer cannot keep quantised weights: convert it to float32")
    x, axis = signal(x), 0 if options.TimeMajor() else 1
    reach = np.inf if x.graph.stream else x.shape[axis]  # the state grows by at most 1 a step
    limit = options.CellClip() if 0 < options.CellClip() < reach else None
    gate = partial(Signal.activated, activation=Activation("sigmoid"))

    def function(value: Signal) -> Signal:
        return signal(_fused(operator, value))

    cell = Lstm(kernel, recurrent, bias, 0 * bias, function, gate, function, limit)
    return recurred(cell, x, axis, [None, None])[0]


def _plain(name: str, _: Operator, *operands: Value | None) -> Value:
    return _onnx(name, *operands)


def _arithmetic(name: str, operator: Operator, a: Value, b: Value) -> Value:
    return _fused(operator, _onnx(name, a, b))


_SAME = {"TANH": "Tanh", "LOGISTIC": "Sigmoid", "ELU": "Elu", "HARD_SWISH": "HardSwish"}
_SAME |= {"PRELU": "PRelu", "LOG_SOFTMAX": "LogSoftmax", "NEG": "Neg", "ABS": "Abs", "POW": "Pow"}
_SAME |= {"MAXIMUM": "Max", "MINIMUM": "Min", "ADD_N": "Sum", "TILE": "Tile"}
_SAME |= dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), "Identity")  # each result is rounded anyway

RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")  # whose other operands need not be known
OPERATORS: dict[str, Callable[..., Value | list[Value]]] = {
    "FULLY_CONNECTED": _dense,
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), _convolution),
    "AVERAGE_POOL_2D": partial(_pool, "AveragePool"),
    "MAX_POOL_2D": partial(_pool, "MaxPool"),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    **{name.upper(): partial(_arithmetic, name) for name in ("Add", "Sub", "Mul", "Div")},
    **{kind: partial(_plain, name) for kind, name in _SAME.items()},
    **dict.fromkeys(_CLIPS, lambda operator, x: _activated(operator.kind, x)),
    "LEAKY_RELU": lambda operator, x: _onnx("LeakyRelu", x, alpha=operator.options.Alpha()),
    "GELU": _gelu,
    "SQUARE": lambda _, x: _onnx("Mul", x, x),
    "SQUARED_DIFFERENCE": _squared_difference,
    "SOFTMAX": _softmax,
    "ARG_MAX": lambda _, x, axis: _onnx("ArgMax", x, axis=_numbers(axis)[0]),
    "MEAN": partial(_reduction, "ReduceMean"),
    "SUM": partial(_reduction, "ReduceSum"),
    "REDUCE_MAX": partial(_reduction, "ReduceMax"),
    **dict.fromkeys(RESHAPES, _as_declared),
    "TRANSPOSE": lambda _, x, order: transposed(x, _numbers(order)),
    "CONCATENATION": _concatenation,
    "PACK": _pack,
    "UNPACK": _unpack,
    "SPLIT": lambda operator, axis, x: _split(operator, x, _numbers(axis)[0]),
    "SPLIT_V": lambda operator, x, _, axis: _split(operator, x, _numbers(axis)[0]),
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    **dict.fromkeys(("PAD", "PADV2"), _pad),
}
# These round nothing where their result has their operand's scale.
MOVES = (*RESHAPES, "TRANSPOSE", "SLICE", "STRIDED_SLICE", "UNPACK", "SPLIT", "SPLIT_V", "PAD")
