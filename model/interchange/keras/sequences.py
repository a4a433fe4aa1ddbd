"""The Keras layers that run along the steps: convolution, pooling and recurrence."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...activations import Floats
from ...errors import InputError
from ..signals.cells import Cell, Gru, Lstm, recurred
from ..signals.combining import expanded, greatest, summed
from ..signals.signal import Signal
from ..signals.sliding import Window, averaged, convolved, max_pooled, padded
from .layers import activation, require_shapes
from .program import Entry

RECURRENT = {"SimpleRNN": Cell, "GRU": Gru, "LSTM": Lstm}


def _time_axis(x: Signal, config: Entry) -> int:
    if len(x.shape) != 3:
        raise InputError("its input is no sequence of vectors: save the model again")
    return 2 if config.get("data_format") == "channels_first" else 1


def _window(config: Entry, size: Any, length: int) -> Window:
    numbers = size, config["strides"], config.get("dilation_rate", 1)
    window = Window(*(int(np.ravel(each)[0]) for each in numbers))
    causal = replace(window, before=window.reach)
    return {"valid": window, "same": window.centred(length), "causal": causal}[config["padding"]]


def _convolution(kind: str, x: Signal, config: Entry, kernel: Floats, *others: Floats) -> Signal:
    axis = _time_axis(x, config)
    x, bias = x.moved(axis, 2), list(others[kind == "SeparableConv1D" :])
    groups = config.get("groups", 1) if kind == "Conv1D" else x.shape[1]
    kernel = kernel if kind == "Conv1D" else kernel.reshape(len(kernel), 1, -1)
    x = convolved(x, kernel.T, _window(config, config["kernel_size"], x.shape[2]), groups)
    if kind == "SeparableConv1D":
        x = convolved(x, others[0].T, Window(1))
    require_shapes(bias, [(x.shape[1],)] * config["use_bias"])
    x = x.shifted(bias[0][:, None]) if bias else x
    return activation(x.moved(2, axis), config)


def _pooling(is_mean: bool, x: Signal, config: Entry) -> Signal:
    axis = _time_axis(x, config)
    window = _window(config, config["pool_size"], x.shape[axis])
    return averaged(x, axis, window, False) if is_mean else max_pooled(x, axis, window)


def _global_pooling(is_mean: bool, x: Signal, config: Entry) -> Signal:
    axes = [_time_axis(x, config)]
    x = summed(x, axes, mean=True) if is_mean else greatest(x, axes)
    return x if config.get("keepdims") else x.without_axes(axes)


def _zero_padding(x: Signal, config: Entry) -> Signal:
    before, after = np.broadcast_to(config["padding"], 2).tolist()
    return padded(x, _time_axis(x, config), before, after)


def _cropping(x: Signal, config: Entry) -> Signal:
    before, after = np.broadcast_to(config["cropping"], 2).tolist()
    return x.selected(_time_axis(x, config), range(x.shape[1])[before : -after or None])


def _repeat_vector(x: Signal, config: Entry) -> Signal:
    batch, width = x.shape
    return expanded(x.reshaped((batch, 1, width)), (batch, config["n"], width))


def _cell(kind: str, config: Entry, kernel: Floats, recurrent: Floats, *bias: Floats) -> Cell:
    def function(key: str) -> Callable[[Signal], Signal]:
        return partial(activation, config={**config, "activation": config[key]})

    width, resets_after = RECURRENT[kind].gates * config["units"], bool(config.get("reset_after"))
    require_shapes(
        [recurrent, *bias],
        [
            (config["units"], width),
            *[(2, width) if resets_after else (width,)] * config["use_bias"],
        ],
    )
    first, second, *_ = [*(bias[0].reshape(-1, width) if bias else ()), *np.zeros((2, width))]
    common = kernel, recurrent, first, second, function("activation")
    if kind == "GRU":
        return Gru(*common, function("recurrent_activation"), resets_after)
    if kind == "LSTM":
        return Lstm(*common, function("recurrent_activation"), function("activation"))
    return Cell(*common)


def recurrence(kind: str, operands: list[Signal], config: Entry, *arrays: Floats) -> list[Signal]:
    """`operands` are the sequence and any first states."""
    if config.get("go_backwards") or config.get("time_major"):
        raise InputError(
            "go_backwards and time_major are not supported: train a layer that runs forwards, "
            "with the batch first"
        )
    (x, *starts), cell = operands, _cell(kind, config, *arrays)
    y, states = recurred(cell, x, _time_axis(x, {}), starts or [None] * cell.states)
    return [y if config["return_sequences"] else states[0], *states]


CONVOLUTIONS = ("Conv1D", "DepthwiseConv1D", "SeparableConv1D")
SEQUENCE_LAYERS: dict[str, Callable[..., Signal]] = {
    **{kind: partial(_convolution, kind) for kind in CONVOLUTIONS},
    "AveragePooling1D": partial(_pooling, True),
    "MaxPooling1D": partial(_pooling, False),
    "GlobalAveragePooling1D": partial(_global_pooling, True),
    "GlobalMaxPooling1D": partial(_global_pooling, False),
    "ZeroPadding1D": _zero_padding,
    "Cropping1D": _cropping,
    "RepeatVector": _repeat_vector,
}
