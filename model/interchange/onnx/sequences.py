"""The ONNX operators that run along an axis: convolution, pooling and recurrence."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np
import onnx

from ...activations import Activation, Floats
from ...errors import InputError
from ...files.reading import shown
from ..signals.cells import Cell, Function, Gru, Lstm, recurred
from ..signals.clipping import hard_sigmoid
from ..signals.combining import greatest, summed
from ..signals.signal import Signal
from ..signals.sliding import TWO_AXES, Window, averaged, convolved, max_pooled
from ..signals.states import Pairs
from .node import Node, Rules, Value, constant, mismatch, numbers, signal

_DEFAULT_FUNCTIONS = {
    "RNN": [b"Tanh"],
    "GRU": [b"Sigmoid", b"Tanh"],
    "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"],
}
RECURRENT, LOOP = tuple(_DEFAULT_FUNCTIONS), "Loop"
BACKWARDS = (
    "bidirectional and reversed layers are not supported, as they need the later steps first: "
    "train a layer that runs forwards"
)
_MOVE_ONLY = "Identity Cast Slice Split Gather Concat Squeeze Unsqueeze Reshape Transpose".split()


def _window(node: Node, x: Signal, sizes: Sequence[int]) -> tuple[int | None, Window]:
    """The axis along which the window slides, if any. It must cover the others whole."""
    count, padding = len(x.shape) - 2, node.take("auto_pad", b"NOTSET")
    strides, dilations = (node.take(name, [1] * count) for name in ("strides", "dilations"))
    pads = node.take("pads", [0] * 2 * count)
    if count < 1 or {len(sizes), len(strides), len(dilations), len(pads) / 2} != {count}:
        raise InputError("its window does not have its input's axes: export the model again")
    windows = list(map(Window, sizes, strides, dilations, pads[:count], pads[count:], strict=True))
    if padding in (b"SAME_UPPER", b"SAME_LOWER"):
        pairs = zip(windows, x.shape[2:], strict=True)
        windows = [each.centred(size, padding == b"SAME_LOWER") for each, size in pairs]
    elif padding not in (b"NOTSET", b"VALID"):
        raise InputError("its auto_pad is not ONNX's: export the model again")
    sliding = [
        axis
        for axis, each in enumerate(windows, 2)
        if each.size != x.shape[axis] or each.reach >= each.size or each.before or each.after
    ]
    if len(sliding) > 1:
        raise InputError(TWO_AXES)
    wide = [axis for axis in range(2, len(x.shape)) if x.shape[axis] > 1] or [2]
    axis = next(iter(sliding), wide[0] if len(wide) == 1 else None)
    return axis, windows[(axis or 2) - 2]


def _convolution(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    x, kernel, groups = signal(x), constant(weights, "weights"), node.take("group", 1)
    node.ignore("kernel_shape")
    axis, window = _window(node, x, kernel.shape[2:])
    rank = len(x.shape)
    if x.batch_axis not in (0, None):
        raise mismatch(x, kernel)
    # The axes that the kernel covers count as channels.
    if axis is None:
        x, window = x.reshaped((x.shape[0], prod(x.shape[1:]), 1)), Window(1)
    elif rank > 3:
        x, kernel = x.moved(axis, -1), np.moveaxis(kernel, axis, -1)
        x = x.reshaped((x.shape[0], prod(x.shape[1:-1]), x.shape[-1]))
    y = convolved(x, kernel.reshape(len(kernel), -1, window.size), window, groups)
    y = y if bias is None else y.shifted(numbers(bias, "bias").reshape(-1, 1))
    sizes = [y.shape[2] if each == axis else 1 for each in range(2, rank)]
    return y.reshaped((*y.shape[:2], *sizes)) if rank > 3 else y


def _pool(is_mean: bool, node: Node, x: Value) -> Value:
    x, counts_padding = signal(x), bool(node.take("count_include_pad"))
    node.ignore("storage_order")
    axis, window = _window(node, x, node.take("kernel_shape", ()))
    if axis is not None:
        spare = (x.shape[axis] + window.before + window.after - window.reach - 1) % window.stride
        if node.take("ceil_mode") and spare:
            raise InputError("its last window is cut short: export it with ceil_mode=False")
        x = averaged(x, axis, window, counts_padding) if is_mean else max_pooled(x, axis, window)
    node.ignore("ceil_mode")
    others = [each for each in range(2, len(x.shape)) if each != axis]
    return summed(x, others, mean=True) if is_mean else greatest(x, others)


def _global_pool(is_mean: bool, _: Node, x: Value) -> Value:
    axes = range(2, len(x.shape))
    return summed(signal(x), axes, mean=True) if is_mean else greatest(signal(x), axes)


def _functions(operator: str, node: Node) -> list[Function]:
    """Those that take an alpha or a beta use up the lists of them in order."""
    names = node.take("activations", _DEFAULT_FUNCTIONS[operator])
    alphas, betas = (iter(node.take(f"activation_{each}", ())) for each in ("alpha", "beta"))
    if len(names) != len(_DEFAULT_FUNCTIONS[operator]):
        raise InputError("it has the wrong count of activations: export the model again")
    functions: list[Function] = []
    for name in (each.decode(errors="replace").lower() for each in names):
        if name == "hardsigmoid":
            functions.append(partial(hard_sigmoid, next(alphas, 0.2), next(betas, 0.5)))
        elif name in ("tanh", "sigmoid", "relu", "softsign", "softplus"):
            functions.append(partial(Signal.activated, activation=Activation(name)))
        else:
            raise InputError(f"its activation {shown(name)} is not supported: use Tanh or Relu")
    return functions


def _cell(operator: str, node: Node, w: Floats, r: Floats, b: Floats | None) -> Cell:
    if node.take("direction", b"forward") != b"forward":
        raise InputError(BACKWARDS)
    node.ignore("hidden_size", "output_sequence")
    b = np.zeros((1, 2 * prod(w.shape[:2]))) if b is None else b
    if (w.ndim, r.ndim, b.ndim, len(w), len(r), len(b), b.size % 2) != (3, 3, 2, 1, 1, 1, 0):
        raise InputError("its weights do not fit one another: export the model again")
    arrays, functions = [w[0].T, r[0].T, *b.reshape(2, -1)], _functions(operator, node)
    if operator == "LSTM":  # ONNX has the gates in the order input, output, forget, new
        order = np.arange(w.shape[1]).reshape(4, -1)[[0, 2, 3, 1]].ravel()
        arrays = [x[..., order] if x.shape[-1] == len(order) else x for x in arrays]
    weights = arrays[0], arrays[1], arrays[2], arrays[3]
    if operator == "RNN":
        return Cell(*weights, functions[0])
    if operator == "GRU":
        return Gru(*weights, functions[1], functions[0], bool(node.take("linear_before_reset")))
    if node.take("input_forget"):
        raise InputError("its input and forget gates are coupled: train a plain LSTM")
    return Lstm(*weights, functions[1], functions[0], functions[2])


def _recurrence(operator: str, node: Node, x: Value, *operands: Value | None) -> list[Value]:
    w, r, b, lengths, h, c, peepholes = (*operands, *[None] * 7)[:7]
    bias = None if b is None else constant(b, "bias")
    cell = _cell(operator, node, constant(w, "weights"), constant(r, "weights"), bias)
    x, axis = signal(x), 1 if node.take("layout") else 0
    if any(len(each.shape) != 3 for each in (x, h, c) if each is not None):
        raise InputError("its input or its state does not have three axes: export the model again")
    if lengths is not None and (constant(lengths, "lengths") != x.shape[axis]).any():
        raise InputError("its sequences differ in length: export it without packing or masking")
    if peepholes is not None and constant(peepholes, "peepholes").any():
        raise InputError("it has peepholes: train a plain LSTM")
    y, states = recurred(cell, x, axis, [h, c][: cell.states])
    # Each result has one more axis, for the direction.
    y = y.at_rank(4).moved(0, 1 + axis)
    return [y, *(each.at_rank(3).moved(0, axis) for each in states)]


def state_pairs(nodes: list[onnx.NodeProto], inputs: list[str], outputs: list[str]) -> Pairs:
    """The inputs that start a recurrent node, with the outputs that are its last state."""
    starts, ends = {name: {index} for index, name in enumerate(inputs)}, dict[str, set[int]]()
    for node in nodes:
        if node.op_type in RECURRENT:
            for start, end in zip(node.input[5:7], node.output[1:], strict=False):
                ends[end] = starts.get(start, set())
        elif node.op_type == LOOP:  # as `with_loops_parsed` leaves it
            for start, end in zip(node.input[: node.attribute[0].i], node.output, strict=False):
                ends[end] = starts.get(start, set())
        elif node.op_type in _MOVE_ONLY:
            for found in (starts, ends):
                merged = set[int]().union(*(found.get(name, ()) for name in node.input))
                found.update(dict.fromkeys(filter(None, node.output), merged))
    # A state may leave twice, once as the model's result. That comes first.
    return {min(ends[x]): n for n, x in enumerate(outputs) if len(ends.get(x, ())) == 1}


SEQUENCE_RULES: Rules = {
    "Conv": _convolution,
    "AveragePool": partial(_pool, True),
    "MaxPool": partial(_pool, False),
    "GlobalAveragePool": partial(_global_pool, True),
    "GlobalMaxPool": partial(_global_pool, False),
    **{operator: partial(_recurrence, operator) for operator in RECURRENT},
}
