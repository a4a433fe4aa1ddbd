"""The ONNX operators, each as a rule from constants and signals to a constant or a signal.

A rule computes on constants, which folds them, and updates the affine map of a signal.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from math import prod

import numpy as np

from ...activations import DEFINITIONS, RELU, SELU_ALPHA, SELU_SCALE, Activation, Floats
from ...errors import InputError
from ...network import check_size
from ..signals import combining
from ..signals.clipping import clipped
from ..signals.shapes import ANY_STEPS, is_open
from ..signals.signal import Signal
from .labels import zip_map
from .node import (
    MAX_RANK,
    Node,
    Rules,
    Value,
    axis_of,
    constant,
    has_open_size,
    mismatch,
    numbers,
    signal,
)
from .quantizers import QUANTIZER_RULES
from .reductions import REDUCTION_RULES
from .sequences import SEQUENCE_RULES
from .shapes import SHAPE_RULES, reshaped, transposed
from .spelling import Curve, as_written

_OPEN = np.array(np.inf)


def _fold(function: np.ufunc, a: Floats, b: Floats) -> Floats:
    if function in (np.add, np.multiply) and (has_open_size(a) or has_open_size(b)):
        sizes = np.asarray(function(a, b)) if a.size * b.size <= MAX_RANK**2 else np.zeros(1)
        if sizes.dtype.kind == "i" and all(
            n < ANY_STEPS // 2 or is_open(int(n)) for n in np.abs(sizes).ravel().tolist()
        ):
            return sizes
    a, b = numbers(a, "operand"), numbers(b, "operand")
    try:
        shape = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise mismatch(a, b) from None
    check_size(prod(shape))
    return np.asarray(function(a, b))


def _add(a: Value, b: Value) -> Value:
    if isinstance(a, Signal):
        return combining.added(a, b) if isinstance(b, Signal) else a.shifted(numbers(b, "operand"))
    return _add(b, a) if isinstance(b, Signal) else _fold(np.add, a, b)


def _multiply(a: Value, b: Value) -> Value:
    if not isinstance(a, Signal):
        return _multiply(b, a) if isinstance(b, Signal) else _fold(np.multiply, a, b)
    return combining.multiplied(a, b) if isinstance(b, Signal) else a.scaled(numbers(b, "operand"))


def _subtract(a: Value, b: Value) -> Value:
    return _add(a, _multiply(b, np.array(-1)))


def _divide(a: Value, b: Value) -> Value:
    divisor = constant(b, "divisor")
    if not divisor.all():
        raise InputError("it divides by zero: correct the model's scaling")
    if divisor.dtype.kind != "f":  # sizes, as in a split into equal parts
        return np.asarray(_fold(np.divide, constant(a, "dividend"), divisor)).astype(np.int64)
    return _multiply(a, np.asarray(1 / divisor))


def _arithmetic(function: Callable[[Value, Value], Value], node: Node, a: Value, b: Value) -> Value:
    # Before opset 7, an attribute could say at which axis of `a` the shape of `b` starts.
    broadcast, axis = node.take("broadcast"), node.take("axis")
    if broadcast and axis is not None:
        trailing = len(a.shape) - axis_of(axis, len(a.shape)) - len(b.shape)
        b = reshaped(b, b.shape + (1,) * trailing)
    return function(a, b)


def _matrix_product(a: Value, b: Value) -> Value:
    if not (0 < len(a.shape) and 0 < len(b.shape)):
        raise mismatch(a, b)
    if isinstance(a, Signal):
        signal, weights, axis = a, constant(b, "weights"), len(a.shape) - 1
    elif isinstance(b, Signal):
        signal, weights, axis = b, a.T, max(len(b.shape) - 2, 0)
    elif a.ndim >= b.ndim == 2 and a.shape[-1] == len(b):
        check_size(prod(a.shape[:-1]) * b.shape[1])
        return a @ b
    else:
        raise mismatch(a, b)
    if weights.ndim > 2:
        raise mismatch(a, b)
    result = signal.contracted(axis, weights.reshape(len(weights), -1))
    if weights.ndim == 1:
        return result.reshaped(result.shape[:axis] + result.shape[axis + 1 :])
    return result


def _gemm(node: Node, a: Value, b: Value, c: Value | None = None) -> Value:
    if len(a.shape) < 2 or len(b.shape) != 2:  # rows on more axes are beyond the specification
        raise mismatch(a, b)
    node.ignore("broadcast")
    alpha, beta = np.array(node.take("alpha", 1.0)), np.array(node.take("beta", 1.0))
    a = transposed(a, [1, 0]) if node.take("transA") else a
    b = transposed(b, [1, 0]) if node.take("transB") else b
    product = _multiply(_matrix_product(a, b), alpha)
    return product if c is None else _add(product, _multiply(c, beta))


def _batch_normalization(node: Node, x: Value, *statistics: Value) -> Value:
    node.ignore("momentum")
    if node.take("training_mode") or not node.take("is_test", node.opset > 6):
        raise InputError("it is in training mode: export the model in evaluation mode")
    arrays = [constant(each, "statistics") for each in statistics]
    if len({each.shape for each in arrays}) > 1:
        raise InputError("its statistics differ in shape: export the model again")
    if node.take("spatial", 1):  # one number for each index of axis 1
        shape = (-1, *(1,) * (len(x.shape) - 2))
        # Old Keras exporters leave a lone sample as a column, against the specification.
        if isinstance(x, Signal) and x.shape == x.sample_shape == (arrays[0].size, 1):
            shape = (-1, 1)
        arrays = [each.reshape(shape) for each in arrays]
    gain, bias, mean, variance = arrays
    scale = gain / np.sqrt(variance + node.take("epsilon", 1e-5))
    return _add(_multiply(x, scale), bias - mean * scale)


def _activation(name: str, node: Node, x: Value) -> Value:
    alpha = node.take("alpha")
    alpha = None if alpha is None else as_written(alpha)
    activation = RELU if (name, alpha) == ("leaky_relu", 0) else Activation(name, alpha)
    if isinstance(x, Signal) and activation == RELU:
        return clipped(x, np.array(0.0), _OPEN)
    return x.activated(activation) if isinstance(x, Signal) else np.asarray(activation(x))


def _swish(node: Node, x: Value) -> Value:
    if node.take("alpha") not in (None, 1):
        raise InputError("only an alpha of 1 is supported: export it as SiLU")
    return _activation("silu", node, x)


def _gelu(node: Node, x: Value) -> Value:
    name = {b"none": "gelu", b"tanh": "gelu_tanh"}.get(node.take("approximate", b"none"))
    if name is None:
        raise InputError("its approximation is neither none nor tanh: export the model again")
    return _activation(name, node, x)


def _selu(node: Node, x: Value) -> Value:
    alpha, gamma = node.take("alpha", SELU_ALPHA), node.take("gamma", SELU_SCALE)
    if np.allclose([alpha, gamma], [SELU_ALPHA, SELU_SCALE], rtol=1e-6):
        return _activation("selu", node, x)
    node.attributes["alpha"] = alpha
    return _multiply(_activation("elu", node, x), np.array(gamma))


def curve_of(curve: Curve, x: Value) -> Value:
    x = _multiply(x, np.array(curve.slope))
    y = x.activated(curve.activation) if isinstance(x, Signal) else np.asarray(curve.activation(x))
    return _multiply(y, curve.gain)


def _softmax(ending: str, node: Node, x: Value) -> Value:
    rank = len(x.shape)
    if node.opset >= 13:
        return signal(x).ended(ending, [axis_of(node.take("axis", -1), rank)])
    return signal(x).ended(ending, range(axis_of(node.take("axis", 1), rank), rank))


def _argmax(node: Node, x: Value) -> Value:
    node.ignore("keepdims")
    if node.take("select_last_index"):
        raise InputError("it takes the last of equal scores: export it with select_last_index=0")
    return signal(x).ended("argmax", [axis_of(node.take("axis", 0), len(x.shape))])


def _log(node: Node, x: Value) -> Value:
    if isinstance(x, Signal) and x.ending == "softmax":
        return replace(x, ending="log_softmax")
    return _of_constants(np.log, node, x)


def _power(node: Node, x: Value, exponent: Value) -> Value:
    if not isinstance(x, Signal):
        return _of_constants(np.float_power, node, x, exponent)
    return combining.raised(x, numbers(exponent, "exponent"))


def _absolute(node: Node, x: Value) -> Value:
    return combining.magnitude(x) if isinstance(x, Signal) else _of_constants(np.abs, node, x)


def _prelu(node: Node, x: Value, slope: Value) -> Value:
    slopes = np.unique(constant(slope, "slope"))
    if len(slopes) > 1:
        raise InputError("its slope differs between neurons: train it with one slope a layer")
    node.attributes["alpha"] = slopes[0]
    return _activation("leaky_relu", node, x)


def _clipped(x: Value, low: Floats, high: Floats) -> Value:
    if isinstance(x, Signal):
        return clipped(x, low, high)
    return _fold(np.minimum, _fold(np.maximum, x, low), high)


def _clip(node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    low = np.array(node.take("min", -_OPEN)) if low is None else low
    high = np.array(node.take("max", _OPEN)) if high is None else high
    return _clipped(x, numbers(low, "lower limit"), numbers(high, "upper limit"))


def _extreme(function: np.ufunc, a: Value, b: Value) -> Value:
    if isinstance(a, Signal) and isinstance(b, Signal):
        return combining.greater(a, b) if function is np.maximum else combining.lesser(a, b)
    x, other = (b, a) if isinstance(b, Signal) else (a, b)
    limit = numbers(other, "other operand")
    if not isinstance(x, Signal):
        return _fold(function, x, limit)
    return clipped(x, limit, _OPEN) if function is np.maximum else clipped(x, -_OPEN, limit)


def _hard_sigmoid(node: Node, x: Value) -> Value:
    line = _add(_multiply(x, np.array(node.take("alpha", 0.2))), np.array(node.take("beta", 0.5)))
    return _clipped(line, np.array(0.0), np.array(1.0))


def _scaler(node: Node, x: Value) -> Value:
    offset, scale = np.array(node.take("offset", 0.0)), np.array(node.take("scale", 1.0))
    return replace(signal(x).shifted(-offset).scaled(scale), whole=None)


def _of_constants(function: np.ufunc, _: Node, *operands: Value) -> Value:
    if any(isinstance(each, Signal) for each in operands):
        raise InputError(
            "it is supported only on constants: compute it outside the model, "
            "or train with BatchNorm if it is a part of a LayerNorm"
        )
    first, *others = (numbers(each, "operand") for each in operands)
    result = _fold(function, first, *others) if others else function(first)
    return np.asarray(result).astype(first.dtype)


def _variadic(function: Callable[[Value, Value], Value], _: Node, *operands: Value) -> Value:
    return reduce(
        function, [x if isinstance(x, Signal) else numbers(x, "operand") for x in operands]
    )


def _activation_rules() -> Rules:
    rules: Rules = {}
    for name, definition in DEFINITIONS.items():
        if definition.onnx_operator:
            rules.setdefault(definition.onnx_operator, partial(_activation, name))
    return rules


# On a tensor of integers these would wrap or truncate.
ARITHMETIC_RULES: Rules = {
    "Add": partial(_arithmetic, _add),
    "Sub": partial(_arithmetic, _subtract),
    "Mul": partial(_arithmetic, _multiply),
    "Div": partial(_arithmetic, _divide),
    "Sum": partial(_variadic, _add),
    "Neg": lambda _, x: _multiply(x, np.array(-1)),
    "MatMul": lambda _, a, b: _matrix_product(a, b),
    "Gemm": _gemm,
    "Mean": lambda node, *x: _multiply(_variadic(_add, node, *x), np.array(1 / len(x))),
    "Pow": _power,
    "Abs": _absolute,
    **REDUCTION_RULES,
}
RULES: Rules = {
    **_activation_rules(),
    **ARITHMETIC_RULES,
    **SHAPE_RULES,
    **QUANTIZER_RULES,
    **SEQUENCE_RULES,
    "Swish": _swish,
    "Mish": partial(_activation, "mish"),
    "HardSwish": partial(_activation, "hardswish"),
    "PRelu": _prelu,
    "HardSigmoid": _hard_sigmoid,
    "Clip": _clip,
    "Max": partial(_variadic, partial(_extreme, np.maximum)),
    "Min": partial(_variadic, partial(_extreme, np.minimum)),
    "Gelu": _gelu,
    "Selu": _selu,
    "BatchNormalization": _batch_normalization,
    "Softmax": partial(_softmax, "softmax"),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    "ArgMax": _argmax,
    "Log": _log,
    "Sqrt": partial(_of_constants, np.sqrt),
    "Reciprocal": partial(_of_constants, np.reciprocal),
    "Exp": partial(_of_constants, np.exp),
    "ai.onnx.ml.Scaler": _scaler,
    "ai.onnx.ml.ZipMap": zip_map,
}
