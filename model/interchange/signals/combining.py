"""Operations on several signals, and on several of one signal's values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ...activations import RELU, Floats
from ...errors import InputError
from ...layers import Layer
from .affine import Affine, beside
from .graph import Block
from .shapes import Shape, check_width, describe
from .signal import Signal


def added(a: Signal, b: Signal) -> Signal:
    return _paired(Affine.plus, a, b)


def subtracted(a: Signal, b: Signal) -> Signal:
    return added(a, b.scaled(np.array(-1)))


def multiplied(a: Signal, b: Signal) -> Signal:
    return _paired(Affine.times, a, b)


def raised(x: Signal, exponent: Floats) -> Signal:
    if exponent.size != 1 or exponent.item() not in range(1, 5):
        raise InputError("only a power of 1 to 4 can be computed: do the rest outside the model")
    return reduce(multiplied, [x.at_rank(exponent.ndim)] * int(exponent.item()))


def greater(a: Signal, b: Signal) -> Signal:
    """The greater of each two values: b + relu(a - b)."""
    b = b.holding(b.values.selection)
    return added(b, subtracted(a, b).activated(RELU))


def lesser(a: Signal, b: Signal) -> Signal:
    a = a.holding(a.values.selection)
    return subtracted(a, subtracted(a, b).activated(RELU))


def magnitude(x: Signal) -> Signal:
    x = x.holding(x.values.selection)
    return added(x.activated(RELU), x.scaled(np.array(-1)).activated(RELU))


def _paired(function: Callable[[Affine, Affine], Affine], a: Signal, b: Signal) -> Signal:
    rank = max(len(a.shape), len(b.shape))
    a, b = _alike([a.at_rank(rank), b.at_rank(rank)])
    if any(m != n and 1 not in (m, n) for m, n in zip(a.shape, b.shape, strict=True)):
        raise _mismatch(a, b)
    shape = tuple(map(max, a.shape, b.shape, strict=True))
    a, b = expanded(a, shape), expanded(b, shape)
    return _from([a, b], function(a.values, b.values))


def _mismatch(a: Signal, b: Signal) -> InputError:
    return InputError(
        f"it cannot combine {describe(a.shape)} and {describe(b.shape)} sample by sample: "
        f"give both the same axes"
    )


def _alike(parts: Sequence[Signal]) -> list[Signal]:
    """The signals with the same batch and steps."""
    first = parts[0]
    for part in parts:
        part.require_no_ending()
        if (part.batch_axis, len(part.shape)) != (first.batch_axis, len(first.shape)):
            raise _mismatch(first, part)
    if len({(part.step_axis, part.first_step, part.ahead) for part in parts}) > 1:
        for part in parts:
            part.require_not_ahead()
        cause = "it combines each step with what is known only at the last"
        parts = [part.unstepped(cause) for part in parts]
    time = next((part.time_axis for part in parts if part.time_axis is not None), None)
    return [replace(part, time_axis=time) for part in parts]


def expanded(x: Signal, shape: Shape) -> Signal:
    """With the axes of size 1 repeated to make up `shape`, which has the same rank."""
    if shape == x.shape:
        return x
    x.require_no_ending()
    wide = replace(x, shape=shape)
    check_width(wide.width)
    places = np.broadcast_to(x.places, wide.sample_shape).ravel()
    return replace(wide, values=x.holding(x.values.selection).values.taken(places))


def constant_like(x: Signal, values: Floats, axis: int) -> Signal:
    """A constant that can be joined to `x` along `axis`."""
    if values.ndim != len(x.shape):
        raise InputError(f"it cannot join {describe(x.shape)} and {describe(values.shape)}")
    x = x.unstepped("it adds steps of its own") if axis == x.step_axis else x
    x = replace(x, shape=(*x.shape[:axis], values.shape[axis], *x.shape[axis + 1 :]))
    check_width(x.width)
    x = replace(x, values=Affine(x.graph, np.zeros(x.width)))
    return x.shifted(values)


def joined(parts: Sequence[Signal], axis: int) -> Signal:
    """Side by side along `axis`."""
    if len(parts) == 1:
        return parts[0]
    cause = "it joins sequences end to end"
    parts = _alike([x.unstepped(cause) if axis == x.step_axis else x for x in parts])
    first, places, start = parts[0], [], 0
    if axis == first.batch_axis:
        raise InputError("it joins along the batch: export the model with a batch of 1")
    for part in parts:
        if (part.shape[:axis], part.shape[axis + 1 :]) != (
            first.shape[:axis],
            first.shape[axis + 1 :],
        ):
            raise _mismatch(first, part)
        places.append(start + part.places)
        start += part.width
    order = np.concatenate(places, axis)
    values = _of_both_classes(beside([part.values for part in parts]).taken(order.ravel()))
    shape = (*first.shape[:axis], order.shape[axis], *first.shape[axis + 1 :])
    return replace(_from(parts, values), shape=shape)


def _from(parts: Sequence[Signal], values: Affine) -> Signal:
    """A signal like the parts, with values that were computed from theirs."""
    first = parts[0]
    if first.first_step < 0:
        sources = np.concatenate([part.values.sources for part in parts])
        first = replace(first, values=Affine.of(first.graph, sources))
    return first.holding(values)


def _of_both_classes(values: Affine) -> Affine:
    """1 - p and p of one sigmoid neuron, without a layer for the subtraction."""
    node = values.maker if len(values) == 2 else None
    if not (node and node.block and node.activation.name == "sigmoid"):
        return values
    if node.quantizer or node.sum_quantizer:  # a rounding need not treat z and -z alike
        return values
    form = values.terms[0].weights.tolist(), values.offset.tolist(), np.ptp(node.numbers)
    if form != ([-1, 1], [1, 0], 0):
        return values
    both = both_classes(Layer(node.block.matrix[:, :1], node.bias[:1]))
    block = Block(node.block.sources, both.weights, node.block.links)
    sums = Affine(values.graph, both.bias, block, whole_weights=node.whole_weights)
    return sums.activated(node.activation)


def both_classes(sigmoid: Layer) -> Layer:
    """A binary classifier's 1 - p and p from its one neuron: 1 - sigmoid(z) is sigmoid(-z)."""
    signs = np.array([-1, 1])
    return Layer(sigmoid.weights * signs, sigmoid.bias * signs, sigmoid.activation)


def summed(x: Signal, axes: Sequence[int], mean: bool = False) -> Signal:
    """The sum or the mean over `axes`, which keep a size of 1."""
    for axis in sorted(axes, key=lambda axis: axis == x.step_axis):
        x = x.over_all_steps() if axis == x.step_axis else x
        if (size := x.shape[axis]) > 1:
            x = x.contracted(axis, np.broadcast_to(1 / size if mean else 1.0, (size, 1)))
    return x


def greatest(x: Signal, axes: Sequence[int]) -> Signal:
    """The maximum over `axes`, which keep a size of 1. Each round halves the candidates."""
    for axis in axes:
        if axis == x.batch_axis:
            raise InputError("it compares the samples of a batch: correct the axis")
        x = x.over_all_steps() if axis == x.step_axis else x
        while (size := x.shape[axis]) > 1:
            x, half = x.holding(x.values.selection), -(-size // 2)
            x = greater(x.selected(axis, range(half)), x.selected(axis, range(size - half, size)))
    return x


def flat(x: Signal) -> Signal:
    """One sample's or one step's values on one axis, with the oldest step first."""
    if x.time_axis is not None:
        x = x.moved(x.time_axis, 0)
    return replace(x, shape=(x.width,), batch_axis=None, time_axis=None, stepped=False)
