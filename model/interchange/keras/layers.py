"""What each Keras layer on one vector computes at inference, as changes to a `Signal`."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ...activations import RELU, SELU_ALPHA, SELU_SCALE, Activation, Floats
from ...errors import InputError
from ...files.reading import shown
from ..signals.clipping import clipped, hard_sigmoid
from ..signals.shapes import ANY_BATCH
from ..signals.signal import Signal
from .program import Entry, Step
from .quantizers import is_quantizer, on_signal

_LEAST_DEVIATION = 1e-7  # keras.config.epsilon()
_SAME_ACTIVATIONS = (
    "relu sigmoid tanh softplus softsign elu silu swish gelu mish hard_silu hard_swish"
).split()
_CLIPS = {"relu6": (0, 6), "hard_tanh": (-1, 1)}
_HARD_SIGMOID_SLOPES = {2: 1 / 5, 3: 1 / 6}  # by the version of Keras


def _unchanged(signal: Signal, config: Entry) -> Signal:
    return signal


def _dense(signal: Signal, config: Entry, kernel: Floats, *bias: Floats) -> Signal:
    units = config["units"]
    expected = [(signal.shape[-1], units), *[(units,)] * config["use_bias"]]
    require_shapes([kernel, *bias], expected)
    signal = signal.contracted(len(signal.shape) - 1, kernel)
    return activation(signal.shifted(bias[0]) if bias else signal, config)


def activation(signal: Signal, config: Entry) -> Signal:
    name = config["activation"]
    if is_quantizer(name):
        return on_signal(name, signal)
    if isinstance(name, dict):
        if name["class_name"] != "function":  # as in Dense(activation=LeakyReLU())
            step = Step.of(name)
            if step.kind not in LAYERS:
                raise InputError(f"{step} is not supported as an activation: use one of Keras's")
            inner = {**step.config, "keras_version": config["keras_version"]}
            return LAYERS[step.kind](signal, inner)
        is_tensorflows = str(name["module"]).startswith("tensorflow.python.ops.")
        name = name["config"] if is_tensorflows else f"{name['module']}.{name['config']}"
    name = name.removesuffix("_v2")  # of tf.nn.softmax
    if name in _SAME_ACTIVATIONS:
        return signal.activated(Activation(name))
    if name in _CLIPS:
        return _clip(signal, *_CLIPS[name])
    match name:
        case "linear":
            return signal
        case "softmax" | "log_softmax":
            return signal.ended(name, [len(signal.shape) - 1])
        case "leaky_relu":
            return _leaky_relu(signal, {"negative_slope": 0.2})
        case "hard_sigmoid":
            return _hard_sigmoid(signal, config["keras_version"])
        case "selu":  # as stored cores have it, which must still reload
            return signal.activated(Activation("elu", SELU_ALPHA)).scaled(np.array(SELU_SCALE))
    raise InputError(
        f"the activation {shown(name)} is not supported: train with "
        f"{', '.join([*_SAME_ACTIVATIONS, *_CLIPS])}, hard_sigmoid, leaky_relu, selu or softmax"
    )


def _clip(signal: Signal, low: float, high: float) -> Signal:
    return clipped(signal, np.array(low), np.array(high))


def _hard_sigmoid(signal: Signal, version: int | None) -> Signal:
    if version is None:
        raise InputError(
            "hard_sigmoid differs between Keras 2 and 3, and the file does not show which it is "
            "from: start the model with an Input, and save it again"
        )
    return hard_sigmoid(_HARD_SIGMOID_SLOPES[version], 0.5, signal)


def _relu(signal: Signal, config: Entry) -> Signal:
    if config.get("threshold"):
        raise InputError("its threshold is not supported: train without it")
    slope, most = config.get("negative_slope", 0), config.get("max_value")
    if most is None:
        return _leaky_relu(signal, {"negative_slope": slope})
    if slope:
        raise InputError("it has both a max_value and a negative_slope: train with one of them")
    return _clip(signal, 0, float(most))


def _leaky_relu(signal: Signal, config: Entry) -> Signal:
    slope = float(config["negative_slope" if "negative_slope" in config else "alpha"])
    return signal.activated(Activation("leaky_relu", slope) if slope else RELU)


def _elu(signal: Signal, config: Entry) -> Signal:
    return signal.activated(Activation("elu", float(config["alpha"])))


def _softmax(signal: Signal, config: Entry) -> Signal:
    return signal.ended("softmax", _axes(signal, config))


def _flatten(signal: Signal, config: Entry) -> Signal:
    rank = len(signal.shape)
    if config.get("data_format") == "channels_first" and rank > 2:
        signal = signal.transposed([0, *range(2, rank), 1])
    return _reshape(signal, {"target_shape": [-1]})


def _reshape(signal: Signal, config: Entry) -> Signal:
    sample = np.broadcast_to(0, signal.shape[1:]).reshape(config["target_shape"]).shape
    return signal.reshaped((ANY_BATCH, *sample))


def _permute(signal: Signal, config: Entry) -> Signal:
    return signal.transposed([0, *config["dims"]])


def _batch_normalization(signal: Signal, config: Entry, *arrays: Floats) -> Signal:
    scale, center = config["scale"], config["center"]
    *learnt, mean, variance = _along_axes(signal, config, arrays, 2 + scale + center)
    gain = (learnt[0] if scale else 1) / np.sqrt(variance + config["epsilon"])
    signal = signal.shifted(-mean).scaled(gain)
    return signal.shifted(learnt[-1]) if center else signal


def _normalization(signal: Signal, config: Entry, *arrays: Floats) -> Signal:
    if not arrays:
        shape = [signal.shape[axis] for axis in _axes(signal, config)]
        arrays = tuple(_filled(config[key], shape) for key in ("mean", "variance"))
    mean, variance = _along_axes(signal, config, arrays[:2], 2)
    deviation = np.maximum(np.sqrt(variance), _LEAST_DEVIATION)
    if config.get("invert"):
        return signal.scaled(deviation).shifted(mean)
    return signal.shifted(-mean).scaled(1 / deviation)


def _rescaling(signal: Signal, config: Entry) -> Signal:
    scale, offset = (np.asarray(config[key], dtype=np.float64) for key in ("scale", "offset"))
    return signal.scaled(scale).shifted(offset)


def _filled(values: Any, shape: list[int]) -> Floats:
    array = np.asarray(values, dtype=np.float64)
    return array.reshape(shape) if array.size == prod(shape) else np.broadcast_to(array, shape)


def _axes(signal: Signal, config: Entry) -> list[int]:
    axes = [] if config["axis"] is None else np.ravel(config["axis"]).tolist()
    return sorted(axis_of(signal, axis) for axis in axes)


def axis_of(signal: Signal, axis: int) -> int:
    if not (axis := range(len(signal.shape))[axis]):
        raise InputError("it works across the samples of a batch: use axis=-1")
    return axis


def _along_axes(signal: Signal, config: Entry, arrays: Any, count: int) -> list[Floats]:
    """Statistics that are kept for the layer's axes, shaped to broadcast over the signal."""
    axes = _axes(signal, config)
    shape = [size if axis in axes else 1 for axis, size in enumerate(signal.shape)]
    require_shapes([array.ravel() for array in arrays], [(prod(shape),)] * count)
    return [array.reshape(shape) for array in arrays]


def require_shapes(arrays: list[Floats], expected: list[tuple[int, ...]]) -> None:
    shapes = [array.shape for array in arrays]
    if shapes != expected:
        raise InputError(
            f"it needs weights of shapes {expected}, but the file has {shapes}: "
            f"save the layers and the weights from the same plain model"
        )


_IDLE_AT_INFERENCE = (
    "InputLayer Identity ActivityRegularization Dropout AlphaDropout GaussianDropout GaussianNoise "
    "SpatialDropout1D SpatialDropout2D SpatialDropout3D"
)
LAYERS: dict[str, Callable[..., Signal]] = {
    "Dense": _dense,
    "Activation": activation,
    "ReLU": _relu,
    "LeakyReLU": _leaky_relu,
    "ELU": _elu,
    "Softmax": _softmax,
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Permute": _permute,
    "BatchNormalization": _batch_normalization,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    **dict.fromkeys(_IDLE_AT_INFERENCE.split(), _unchanged),
}
