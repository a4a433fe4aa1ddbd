"""What each Keras layer computes at inference, as changes to a `Signal`."""

import re
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ...activations import RELU, Activation, Floats
from ...errors import InputError
from ...files.reading import naming, shown
from ...network import MAX_LAYERS, Network, check_size
from ..clipping import clipped
from ..signals import ANY_BATCH, Signal
from .chain import ONE_CHAIN, Chain, Entry, Step
from .weights import Weights

MAX_STEPS = 8 * MAX_LAYERS
_LEAST_DEVIATION = 1e-7  # keras.config.epsilon()
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_SAME_ACTIVATIONS = ("relu", "sigmoid", "tanh", "softplus", "elu", "silu", "swish")
_CLIPS = {"relu6": (0, 6), "hard_tanh": (-1, 1)}
_HARD_SIGMOID_SLOPES = {2: 1 / 5, 3: 1 / 6}  # by the version of Keras
_FLOAT_POLICY = re.compile(r"(mixed_)?b?float\d+")
_FLOAT_MODEL = "give the float model, as neurofab does the quantising"
_CURES = {
    r"^(qkeras|hgq)|^[QH][A-Z]|Quant": f"its quantisation cannot be kept: {_FLOAT_MODEL}",
    r"Conv|Pool": "convolutions and pooling are not supported: train a model of Dense layers",
    r"RNN|LSTM|GRU|Bidirectional|TimeDistributed": (
        "recurrence is not supported: train Dense layers on a window of samples"
    ),
    r"\b(Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate|Dot)$": ONE_CHAIN,
    r"Lambda": "its code is never run: use Rescaling or Activation, or export the model to ONNX",
    r"": "it is not supported: use Dense, activation, BatchNormalization and scaling layers",
}


def build_network(chain: Chain, weights: Weights) -> Network:
    if len(chain.steps) > MAX_STEPS:
        raise InputError(f"{len(chain.steps):,} Keras layers are past the limit of {MAX_STEPS:,}")
    for step in chain.steps:
        with naming(step):
            _require_supported(step)
    if chain.fault:
        raise InputError(chain.fault)
    loaded = []
    for step in chain.steps:
        with naming(step):
            loaded.append((step, weights.take(step) if _has_weights(step) else []))
    weights.require_all_taken()
    kernels = [arrays[0] for step, arrays in loaded if step.kind == "Dense"]
    if not kernels:
        raise InputError("the model has no dense layer")
    signal = _input(chain.input_shape, len(kernels[0]))
    with np.errstate(all="ignore"):  # the network refuses what is not finite
        for step, arrays in loaded:
            with naming(step):
                config = {**step.config, "keras_version": chain.version}
                signal = _LAYERS[step.kind](signal, config, *arrays)
        return signal.network()


def _require_supported(step: Step) -> None:
    if step.kind not in _LAYERS:
        raise InputError(next(cure for key, cure in _CURES.items() if re.search(key, step.kind)))
    policy = step.config.get("dtype") or "float32"
    if isinstance(policy, dict):
        policy = policy["config"].get("name") or policy["config"]["mode"]
    if step.kind != "InputLayer" and not _FLOAT_POLICY.fullmatch(policy):
        raise InputError(f"it computes in {shown(policy)}: {_FLOAT_MODEL}")


def _has_weights(step: Step) -> bool:
    adapted = step.kind == "Normalization" and step.config.get("mean") is None
    return adapted or step.kind in ("Dense", "BatchNormalization")


def _input(shape: list[Any] | None, first_dense_inputs: int) -> Signal:
    sample: list[Any] = shape[1:] if shape else [None]
    if sample == [None]:  # Keras 2 leaves it open after a Normalization
        sample = [first_dense_inputs]
    if not all(type(size) is int and size > 0 for size in sample):
        raise InputError("the input has no fixed size: give the model an Input with a full shape")
    check_size(prod(sample))
    return Signal((ANY_BATCH, *sample), 0)


def _unchanged(signal: Signal, config: Entry) -> Signal:
    return signal


def _dense(signal: Signal, config: Entry, kernel: Floats, *bias: Floats) -> Signal:
    units = config["units"]
    expected = [(signal.shape[-1], units), *[(units,)] * config["use_bias"]]
    _require_shapes([kernel, *bias], expected)
    signal = signal.contracted(len(signal.shape) - 1, kernel)
    return _activation(signal.shifted(bias[0]) if bias else signal, config)


def _activation(signal: Signal, config: Entry) -> Signal:
    name = config["activation"]
    if isinstance(name, dict):
        if name["class_name"] != "function":  # as in Dense(activation=LeakyReLU())
            step = Step.of(name)
            with naming(step):
                _require_supported(step)
            inner = {**step.config, "keras_version": config["keras_version"]}
            return _LAYERS[step.kind](signal, inner)
        name = f"{name['module']}.{name['config']}"
    if name in _SAME_ACTIVATIONS:
        return signal.activated(Activation(name))
    if name in _CLIPS:
        return _clip(signal, *_CLIPS[name])
    match name:
        case "linear":
            return signal
        case "softmax":
            return _softmax(signal, {"axis": -1})
        case "leaky_relu":
            return _leaky_relu(signal, {"negative_slope": 0.2})
        case "hard_sigmoid":
            return _hard_sigmoid(signal, config["keras_version"])
        case "selu":
            return signal.activated(Activation("elu", _SELU_ALPHA)).scaled(np.array(_SELU_SCALE))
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
    line = signal.scaled(np.array(_HARD_SIGMOID_SLOPES[version])).shifted(np.array(0.5))
    return _clip(line, 0, 1)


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
    return signal.normalised(_axes(signal, config))


def _flatten(signal: Signal, config: Entry) -> Signal:
    rank = len(signal.shape)
    if config.get("data_format") == "channels_first" and rank > 2:
        signal = signal.transposed([0, *range(2, rank), 1])
    return signal.reshaped((ANY_BATCH, signal.width))


def _reshape(signal: Signal, config: Entry) -> Signal:
    sample = np.broadcast_to(0, signal.width).reshape(config["target_shape"]).shape
    return signal.reshaped((ANY_BATCH, *sample))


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
    axes = sorted(range(len(signal.shape))[axis] for axis in axes)
    if 0 in axes:
        raise InputError("it works across the samples of a batch: use axis=-1")
    return axes


def _along_axes(signal: Signal, config: Entry, arrays: Any, count: int) -> list[Floats]:
    """Statistics that are kept for the layer's axes, shaped to broadcast over the signal."""
    axes = _axes(signal, config)
    shape = [size if axis in axes else 1 for axis, size in enumerate(signal.shape)]
    _require_shapes([array.ravel() for array in arrays], [(prod(shape),)] * count)
    return [array.reshape(shape) for array in arrays]


def _require_shapes(arrays: list[Floats], expected: list[tuple[int, ...]]) -> None:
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
_LAYERS: dict[str, Callable[..., Signal]] = {
    "Dense": _dense,
    "Activation": _activation,
    "ReLU": _relu,
    "LeakyReLU": _leaky_relu,
    "ELU": _elu,
    "Softmax": _softmax,
    "Flatten": _flatten,
    "Reshape": _reshape,
    "BatchNormalization": _batch_normalization,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    **dict.fromkeys(_IDLE_AT_INFERENCE.split(), _unchanged),
}
