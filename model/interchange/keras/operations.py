"""Keras's merging layers, and the operations that it records for code such as `x + 0.5 * y`."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ...activations import Activation
from ...errors import InputError
from ..signals import combining
from ..signals.signal import Signal
from .layers import LAYERS, activation, axis_of
from .program import Entry

Operand = Signal | Any  # the latter is a number, or lists of numbers


def _constant(value: Operand) -> Any:
    if isinstance(value, Signal):
        raise InputError("it divides by a result, or raises to one: do that outside the model")
    return np.asarray(value, dtype=np.float64)


def _add(a: Operand, b: Operand) -> Signal:
    a, b = (a, b) if isinstance(a, Signal) else (b, a)
    return combining.added(a, b) if isinstance(b, Signal) else a.shifted(_constant(b))


def _multiply(a: Operand, b: Operand) -> Signal:
    a, b = (a, b) if isinstance(a, Signal) else (b, a)
    return combining.multiplied(a, b) if isinstance(b, Signal) else a.scaled(_constant(b))


def _subtract(a: Operand, b: Operand) -> Signal:
    return _add(a, _multiply(b, -1) if isinstance(b, Signal) else -_constant(b))


def _binary(function: Callable[[Any, Any], Signal], config: Entry, *operands: Operand) -> Signal:
    return function(*operands, *([config["y"]] if "y" in config else []))


def _reduced(mean: bool, config: Entry, x: Signal) -> Signal:
    named = range(len(x.shape)) if config.get("axis") is None else np.ravel(config["axis"]).tolist()
    axes = [axis_of(x, each) for each in named]
    x = combining.summed(x, axes, mean)
    return x if config.get("keepdims") else x.without_axes(axes)


def _concatenate(config: Entry, parts: list[Signal]) -> Signal:
    return combining.joined(parts, axis_of(parts[0], config["axis"]))


def _item(config: Entry, x: Signal, key: Any = None) -> Signal:
    key = config.get("slice_spec", config.get("key", key))
    parts = [_index(each) for each in (key if isinstance(key, list) else [key])]
    if ... in parts:
        at = parts.index(...)
        parts[at : at + 1] = [slice(None)] * (len(x.shape) - len(parts) + 1)
    for axis, part in reversed(list(enumerate(parts))):
        places = range(x.shape[axis])[part]
        if places != range(x.shape[axis]):
            x = x.selected(
                axis_of(x, axis), places if isinstance(places, range) else np.array(places)
            )
    return x


def _index(part: Any) -> Any:
    if part == "..." or (isinstance(part, dict) and part.get("class_name") == "__ellipsis__"):
        return ...
    if isinstance(part, dict):
        return slice(*(part.get("config", part)[end] for end in ("start", "stop", "step")))
    if type(part) is not int:
        raise InputError("only whole numbers and slices can pick values: use those, or Reshape")
    return part


def _named_activation(name: str, config: Entry, x: Signal) -> Signal:
    return activation(x, {**config, "activation": name})


def _gelu(config: Entry, x: Signal) -> Signal:
    is_approximate = config.get("approximate", config["keras_version"] == 3)
    return x.activated(Activation("gelu_tanh" if is_approximate else "gelu"))


# Each takes its configuration, with the call's keywords, and then the call's arguments.
OPERATIONS: dict[str, Callable[..., Signal]] = {
    "Add": lambda _, parts: reduce(_add, parts),
    "Subtract": lambda _, parts: _subtract(*parts),
    "Multiply": lambda _, parts: reduce(_multiply, parts),
    "Average": lambda _, parts: _multiply(reduce(_add, parts), 1 / len(parts)),
    "Maximum": lambda _, parts: reduce(combining.greater, parts),
    "Minimum": lambda _, parts: reduce(combining.lesser, parts),
    "Concatenate": _concatenate,
    "op.add": partial(_binary, _add),
    "op.subtract": partial(_binary, _subtract),
    "op.multiply": partial(_binary, _multiply),
    **dict.fromkeys(
        ("op.divide", "op.truedivide", "op.truediv"),
        partial(_binary, lambda a, b: _multiply(a, 1 / _constant(b))),
    ),
    **dict.fromkeys(
        ("op.power", "op.pow"), partial(_binary, lambda a, b: combining.raised(a, _constant(b)))
    ),
    "op.negative": lambda _, x: _multiply(x, -1),
    "op.square": lambda _, x: _multiply(x, x),
    **dict.fromkeys(("op.abs", "op.absolute"), lambda _, x: combining.magnitude(x)),
    **dict.fromkeys(("op.sum", "op.reduce_sum"), partial(_reduced, False)),
    **dict.fromkeys(("op.mean", "op.reduce_mean"), partial(_reduced, True)),
    **dict.fromkeys(("op.concat", "op.concatenate"), _concatenate),
    "op.getitem": _item,
    "op.relu": lambda config, x: LAYERS["ReLU"](x, config),
    "op.gelu": _gelu,
    **{
        f"op.{name}": partial(_named_activation, name)
        for name in "tanh sigmoid softplus softsign silu selu relu6".split()
    },
}
