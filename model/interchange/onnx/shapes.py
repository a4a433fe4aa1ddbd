"""The ONNX operators that move values or change their type, and compute nothing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from ...activations import Floats
from ...errors import InputError
from ...network import check_size
from ..signals.combining import constant_like, expanded, joined
from ..signals.shapes import ANY_BATCH, Shape, check_width, describe, is_open
from ..signals.signal import Signal
from ..signals.sliding import PAD_MODES, padded
from .constants import FLOAT_TYPES, INTEGER_LIMITS, read_array, type_name, widened
from .node import (
    MAX_RANK,
    Node,
    Rules,
    Value,
    axis_of,
    constant,
    has_open_size,
    integers,
    numbers,
    signal,
)


def transposed(x: Value, order: Sequence[int]) -> Value:
    if sorted(order) != list(range(len(x.shape))):
        raise InputError(f"{list(order)} is no order of the axes of {describe(x.shape)}")
    return x.transposed(order) if isinstance(x, Signal) else x.transpose(order)


def reshaped(x: Value, shape: Shape) -> Value:
    if prod(shape) != prod(x.shape) or min(shape, default=1) < 1 or len(shape) > MAX_RANK:
        raise InputError(
            f"it cannot turn {describe(x.shape)} into {describe(shape)}: "
            f"export the model with a batch of 1"
        )
    return x.reshaped(shape) if isinstance(x, Signal) else x.reshape(shape)


def _transpose(node: Node, x: Value) -> Value:
    return transposed(x, node.take("perm", range(len(x.shape))[::-1]))


def _flatten(node: Node, x: Value) -> Value:
    axis = node.take("axis", 1)
    axis = axis if axis == len(x.shape) else axis_of(axis, len(x.shape))
    return reshaped(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


def target_shape(node: Node, old: Shape, target: Value | None) -> Shape:
    """What a Reshape node makes of the `old` shape."""
    shape = integers(target, "shape")
    if not node.take("allowzero"):
        shape = [size or old[axis_of(axis, len(old))] for axis, size in enumerate(shape)]
    if shape.count(-1) == 1 and 0 not in shape:
        shape[shape.index(-1)] = prod(old) // -prod(shape)
    return tuple(shape)


def _reshape(node: Node, x: Value, target: Value) -> Value:
    shape = target_shape(node, x.shape, target)
    if node.is_last and isinstance(x, Signal) and x.batch_axis == 0:
        if shape == (prod(x.shape), 1):  # skl2onnx stacks all samples' targets in one column
            return x
    return reshaped(x, shape)


def _squeeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    named = node.integers("axes", axes) or [axis for axis, n in enumerate(x.shape) if n == 1]
    dropped = {axis_of(axis, len(x.shape)) for axis in named}
    return reshaped(x, tuple(n for axis, n in enumerate(x.shape) if axis not in dropped))


def _unsqueeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    named, shape = node.integers("axes", axes) or [], list(x.shape)
    for axis in sorted(axis_of(each, len(x.shape) + len(named)) for each in named):
        shape.insert(axis, 1)
    return reshaped(x, tuple(shape))


def _shape(node: Node, x: Value) -> Value:
    return np.array(x.shape[node.take("start") : node.take("end")], dtype=np.int64)


def _selected(x: Value, axis: int, places: Floats | range) -> Value:
    """The entries at `places` along `axis`, whose shape takes the place of that axis."""
    if isinstance(places, range) and places == range(x.shape[axis]):
        return x
    if isinstance(x, Signal) and axis == x.batch_axis:
        raise InputError("it picks samples from the batch: export the model with a batch of 1")
    size = x.shape[axis]
    if isinstance(x, Signal) and isinstance(places, range) and places:
        return x.selected(axis, places)  # as a range, since the count of steps may be open
    places = np.asarray(places)
    if not places.size or places.dtype.kind != "i" or places.min() < -size or places.max() >= size:
        raise InputError(f"it picks nothing, or from outside {describe(x.shape)}: export it again")
    if isinstance(x, Signal):
        check_width(x.width // x.sample_shape[axis] * places.size)
        return x.selected(axis, places)
    check_size(x.size // size * places.size)
    return np.asarray(x.take(places, axis))


def _gather(node: Node, x: Value, places: Value) -> Value:
    return _selected(x, axis_of(node.take("axis", 0), len(x.shape)), constant(places, "indices"))


def _columns(_: Node, x: Value, places: Value) -> Value:
    return _selected(x, axis_of(-1, len(x.shape)), constant(places, "indices").ravel())


def _slice(node: Node, x: Value, *operands: Value | None) -> Value:
    pairs = zip(("starts", "ends", "axes", "steps"), (*operands, *[None] * 4), strict=False)
    starts, ends, axes, strides = (node.integers(*pair) or [] for pair in pairs)
    count = len(starts)
    cuts = zip(axes or range(count), starts, ends, strides or [1] * count, strict=True)
    for axis, *cut in cuts:
        axis = axis_of(axis, len(x.shape))
        if ANY_BATCH in cut and x.shape[axis] != ANY_BATCH:
            raise InputError("it cuts at the batch size: export the model with a batch of 1")
        x = _selected(x, axis, range(x.shape[axis])[slice(*cut)])
    return x


def _split(node: Node, x: Value, split: Value | None = None) -> list[Value]:
    node.ignore("num_outputs")
    axis = axis_of(node.take("axis", 0), len(x.shape))
    whole = range(x.shape[axis])
    sizes = node.integers("split", split)
    if sizes and (sum(sizes) != len(whole) or min(sizes) < 0 or len(sizes) != node.outputs):
        raise InputError(f"its parts do not make up {describe(x.shape)}: export the model again")
    sizes = sizes or [-(-len(whole) // node.outputs)] * node.outputs
    sizes = sizes if sizes[-1] else sizes[:-1]  # Keras 2's GRU leaves an empty part unread
    ends = accumulate(sizes)
    return [_selected(x, axis, whole[end - n : end]) for n, end in zip(sizes, ends, strict=True)]


def _concat(node: Node, *parts: Value | None) -> Value:
    if first := next((each for each in parts if isinstance(each, Signal)), None):
        axis = axis_of(node.take("axis"), len(first.shape))
        signals = [
            x if isinstance(x, Signal) else constant_like(first, numbers(x, "parts"), axis)
            for x in parts
        ]
        return joined(signals, axis)
    arrays = [constant(each, "parts") for each in parts]
    check_size(sum(each.size for each in arrays))
    return np.concatenate(arrays, axis_of(node.take("axis"), arrays[0].ndim))


def _expanded(x: Value, shape: Sequence[int]) -> Value:
    if len(shape) > MAX_RANK:
        raise InputError(f"{len(shape)} axes are past the limit of {MAX_RANK}")
    if isinstance(x, Signal):
        x = x.at_rank(len(shape))
        outer = {x.batch_axis, x.step_axis}
        shape = np.broadcast_shapes(x.shape, tuple(shape))
        if any(shape[axis] != x.shape[axis] for axis in outer if axis is not None):
            raise InputError("it repeats the batch: export the model with a batch of 1")
        return expanded(x, shape)
    # A constant is the same for all samples, so one stands for an open batch.
    shape = np.broadcast_shapes(x.shape, tuple(1 if n == ANY_BATCH else n for n in shape))
    if any(map(is_open, shape)):
        raise InputError("it makes a constant for an open count of steps: export a fixed length")
    return np.broadcast_to(x, shape)


def _constant_of_shape(node: Node, shape: Value) -> Value:
    tensor = node.take("value")
    if tensor is not None and tensor.data_location == TensorProto.EXTERNAL:
        raise InputError("its value is in another file: export the model again")
    value = np.array(0.0) if tensor is None else read_array(tensor, Path())
    return _expanded(value.reshape(()), integers(shape, "shape"))


def _tile(_: Node, x: Value, repeats: Value) -> Value:
    counts = integers(repeats, "repeats")
    if len(counts) != len(x.shape):
        raise InputError("it needs one count for each axis: export the model again")
    for axis, count in enumerate(counts):
        if count != 1 and not (count == ANY_BATCH and x.shape[axis] == 1):
            check_width(count * x.shape[axis])
            x = _selected(x, axis, np.tile(np.arange(x.shape[axis]), count))
    return x


def _pad(node: Node, x: Value, *operands: Value | None) -> Value:
    pads, value, axes = (*operands, None, None, None)[:3]
    sizes, rank = node.integers("pads", pads) or [], len(x.shape)
    named = range(rank) if axes is None else integers(axes, "axes")
    mode = node.take("mode", b"constant").decode(errors="replace")
    filler = node.take("value", 0.0) if value is None else numbers(value, "value").item()
    if mode not in PAD_MODES or len(sizes) != 2 * len(named):
        raise InputError("its mode or its sizes are not ONNX's: export the model again")
    for index, axis in enumerate(axis_of(each, rank) for each in named):
        before, after = sizes[index :: len(named)]
        x = padded(signal(x), axis, max(before, 0), max(after, 0), mode, float(filler))
        x = _selected(x, axis, range(max(-before, 0), x.shape[axis] + min(after, 0)))
    return x


def _cast(node: Node, x: Value) -> Value:
    node.ignore("saturate", "round_mode")  # only for 8-bit floats
    target = node.take("to")
    if target not in FLOAT_TYPES and target not in INTEGER_LIMITS:
        raise InputError(f"{type_name(target)} is not supported: export the model in float32")
    if target in FLOAT_TYPES:
        if isinstance(x, Signal):
            return replace(x, whole=None)
        return numbers(x, "input").astype(helper.tensor_dtype_to_np_dtype(target)).astype(float)
    low, high = INTEGER_LIMITS[target]
    if isinstance(x, Signal):
        if x.whole and low <= x.whole[0] and x.whole[1] <= high:
            return x
    elif ((low <= x) & (x <= high)).all():
        return widened(x, target)
    elif has_open_size(x):
        return x
    raise InputError(f"it cuts values down to {type_name(target)}: export the model without it")


def _cast_like(node: Node, x: Value, like: Value) -> Value:
    is_whole = like.whole if isinstance(like, Signal) else like.dtype.kind == "i"
    node.attributes["to"] = TensorProto.INT64 if is_whole else TensorProto.DOUBLE
    return _cast(node, x)


def _dropout(node: Node, x: Value, _: Value | None = None, training: Value | None = None) -> Value:
    node.ignore("ratio", "seed")
    if not node.take("is_test", node.opset > 6) or (
        training is not None and constant(training, "mode").any()
    ):
        raise InputError("it is in training mode: export the model in evaluation mode")
    return signal(x)


SHAPE_RULES: Rules = {
    "Identity": lambda _, x: x,
    "Transpose": _transpose,
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Shape": _shape,
    "Gather": _gather,
    "ai.onnx.ml.ArrayFeatureExtractor": _columns,
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Expand": lambda _, x, shape: _expanded(x, integers(shape, "shape")),
    "ConstantOfShape": _constant_of_shape,
    "Tile": _tile,
    "Pad": _pad,
    "Cast": _cast,
    "CastLike": _cast_like,
    "Dropout": _dropout,
}
