"""The ONNX operators that make one value of all those along some axes."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from ...activations import Floats
from ...errors import InputError
from ..signals.combining import greatest, multiplied, summed
from ..signals.signal import Signal
from .node import MAX_RANK, Node, Rules, Value, axis_of, constant, numbers


def _reduction(
    of_constant: Callable[..., Floats],
    of_signal: Callable[[Signal, list[int]], Signal] | None,
    node: Node,
    x: Value,
    axes: Value | None = None,
) -> Value:
    rank, keeps = len(x.shape), bool(node.take("keepdims", 1))
    named, is_idle = node.integers("axes", axes), node.take("noop_with_empty_axes")
    over = sorted({axis_of(each, rank) for each in named or ([] if is_idle else range(rank))})
    if not isinstance(x, Signal) or not of_signal:
        array = numbers(x, "input")
        return np.asarray(of_constant(array, tuple(over), keepdims=keeps)).astype(array.dtype)
    x = of_signal(x, over)
    return x if keeps else x.without_axes(over)


def _squares(x: Floats, axes: tuple[int, ...], keepdims: bool) -> Floats:
    return np.sum(x * x, axes, keepdims=keepdims)


def _length(x: Floats, axes: tuple[int, ...], keepdims: bool) -> Floats:
    return np.sqrt(_squares(x, axes, keepdims))


def _product_of_sizes(node: Node, x: Value, axes: Value | None = None) -> Value:
    node.ignore("axes")
    sizes = constant(x, "input")
    is_shape = sizes.ndim == 1 and sizes.dtype.kind == "i" and len(sizes) <= MAX_RANK
    if not is_shape or abs(prod(sizes.tolist())) >> 63 or node.take("noop_with_empty_axes"):
        raise InputError("it is supported only on a shape: compute it outside the model")
    return np.asarray(sizes.prod(keepdims=bool(node.take("keepdims", 1))))


REDUCTION_RULES: Rules = {
    "ReduceSum": partial(_reduction, np.sum, summed),
    "ReduceMean": partial(_reduction, np.mean, partial(summed, mean=True)),
    "ReduceMax": partial(_reduction, np.max, greatest),
    "ReduceSumSquare": partial(_reduction, _squares, lambda x, n: summed(multiplied(x, x), n)),
    "ReduceL2": partial(_reduction, _length, None),  # as in weight normalisation
    "ReduceProd": _product_of_sizes,
}
