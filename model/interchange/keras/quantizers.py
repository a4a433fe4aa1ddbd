"""QKeras's quantisers, on weights and on signals. Their configurations are read, and never run."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...activations import Activation, Floats
from ...coding import FLOAT_CURE
from ...errors import InputError
from ...files.reading import shown
from ...formats import MAX_WIDTH
from ..signals.combining import joined
from ..signals.quantizing import quantized, quantized_constant, signs
from ..signals.signal import Quantized, Signal
from .program import Entry

_EPSILON = np.float32(1e-7)  # keras.config.epsilon()
_MOST_EXPONENTS = 16  # of a result that is rounded to powers of two
_TERNARY_THRESHOLD = 0.33
_STOCHASTIC = {"use_stochastic_rounding": False}  # acts only in training
# Each one's parameters with their defaults, as far as their order is the same in all versions.
_PARAMETERS: dict[str, Entry] = {
    "quantized_bits": {
        "bits": 8,
        "integer": 0,
        "symmetric": 0,
        "keep_negative": True,
        "alpha": None,
    }
    | _STOCHASTIC,
    "quantized_relu": {"bits": 8, "integer": 0, "use_sigmoid": 0, "negative_slope": 0.0}
    | _STOCHASTIC
    | {"relu_upper_bound": None, "is_quantized_clip": True},
    "quantized_tanh": {"bits": 8, **_STOCHASTIC, "symmetric": False, "use_real_tanh": False},
    "quantized_sigmoid": {"bits": 8, "symmetric": False, "use_real_sigmoid": False, **_STOCHASTIC},
    "quantized_po2": {"bits": 8, "max_value": None, **_STOCHASTIC}
    | {"quadratic_approximation": False, "log2_rounding": "rnd"},
    "binary": {"use_01": False, "alpha": None},
    "ternary": {"alpha": None, "threshold": None, **_STOCHASTIC, "number_of_unrolls": 5},
}
_IDLE = ("var_name", "use_ste", "use_variables", "use_stochastic_rounding", "name")
_UNSUPPORTED_WHEN_SET = {"qnoise_factor": 1, "use_sigmoid": 0, "quadratic_approximation": 0}

Parsed = tuple[str, Entry]


def is_quantizer(spec: Any) -> bool:
    name = _name(spec)
    return name in _PARAMETERS or name.startswith(("quantized_", "stochastic_", "bernoulli"))


def _name(spec: Any) -> str:
    text = spec.get("class_name", "") if isinstance(spec, dict) else str(spec).partition("(")[0]
    return text.rpartition(">")[2].strip()


def _parsed(spec: Entry | str) -> Parsed:
    """From an object's configuration, or from text such as `quantized_bits(6, 2, alpha=1)`."""
    if (name := _name(spec)) not in _PARAMETERS:
        raise InputError(
            f"the quantiser {shown(name)} is not supported: train with {', '.join(_PARAMETERS)}"
        )
    defaults = _PARAMETERS[name]
    given = dict(spec["config"]) if isinstance(spec, dict) else _arguments(spec, list(defaults))
    for key, value in given.items():
        usual = _UNSUPPORTED_WHEN_SET.get(key)
        if (key in _UNSUPPORTED_WHEN_SET or key not in (*defaults, *_IDLE)) and value != usual:
            raise InputError(
                f"the option {shown(key)} of {name} is not supported: train without it"
            )
    config = defaults | given
    if config.get("bits", 1) not in range(1, MAX_WIDTH + 1):
        raise InputError(f"{name} must have 1 to {MAX_WIDTH} bits")
    return name, config


def _arguments(text: str, names: list[str]) -> Entry:
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not isinstance(call, ast.Call):
            return {}
        given = dict(zip(names[: len(call.args)], call.args, strict=True))
        given |= {str(each.arg): each.value for each in call.keywords}
        return {key: ast.literal_eval(value) for key, value in given.items()}
    except SyntaxError, ValueError:
        raise InputError(
            f"the quantiser {shown(text)} cannot be read: give it only numbers and strings, "
            f"and name all but its first {len(names)} arguments"
        ) from None


def on_weights(
    spec: Entry | str | None, weights: Floats, is_kernel: bool, keras_version: int | None
) -> Floats:
    """In float32, as QKeras does it. A kernel with no `alpha` gets automatic powers of two."""
    if not spec:
        return weights
    name, config = _parsed(spec)
    if name not in _ON_WEIGHTS:
        raise InputError(f"{name} is not supported on weights: use {', '.join(_ON_WEIGHTS)}")
    if is_kernel and config.get("alpha", 1) is None:
        config |= {"alpha": "auto_po2", "symmetric": True}
    if isinstance(alpha := config.get("alpha"), str) and alpha not in ("auto", "auto_po2"):
        raise InputError(f"the alpha {shown(alpha)} is not QKeras's: save the model again")
    codes, scale = _ON_WEIGHTS[name](np.float32(weights), config | {"keras_version": keras_version})
    return (np.float64(codes) * np.float64(scale)).view(Quantized)


def on_signal(spec: Entry | str, x: Signal) -> Signal:
    name, config = _parsed(spec)
    if isinstance(config.get("alpha"), str):
        raise InputError(
            f"the scale of its {name} follows each batch, and a core's cannot: "
            f"train with a fixed alpha, or {FLOAT_CURE}"
        )
    return _ON_SIGNALS[name](x, config).scaled(np.asarray(_alpha(config)))


def _alpha(config: Entry) -> Floats:
    return np.asarray(1 if config.get("alpha") is None else config["alpha"], np.float64)


def _grid(config: Entry) -> tuple[Floats, int, int]:
    """The step and the limits of `quantized_bits`."""
    is_signed = bool(config["keep_negative"])
    count = 1 << int(config["bits"]) - is_signed
    step = 2.0 ** np.asarray(config["integer"]) / count
    return step, is_signed * (bool(config["symmetric"]) - count), count - 1


def _sign(x: Floats) -> Floats:
    return np.where(x >= 0, np.float32(1), np.float32(-1))


def _by_neuron(function: Callable[..., Floats], x: Floats) -> Floats:
    return function(x, axis=tuple(range(max(x.ndim - 1, 1))), keepdims=True)


def _power_of_two(scale: Floats, alpha: str) -> Floats:
    return 2 ** np.rint(np.log2(scale + _EPSILON)) if alpha == "auto_po2" else scale


def _least_squares(x: Floats, codes: Floats, alpha: str) -> Floats:
    """Each neuron's best scale. In a bias, each value has its own."""
    both = (x * codes, codes * codes)
    products, squares = (_by_neuron(np.mean, each) if x.ndim > 1 else each for each in both)
    return _power_of_two(products / (squares + _EPSILON), alpha)


def _bits_of_weights(x: Floats, config: Entry) -> tuple[Floats, Floats]:
    (step, low, high), alpha = _grid(config), config["alpha"]
    if not isinstance(alpha, str):
        if not high:
            return _sign(x), _alpha(config)
        return quantized_constant(x, step, low, high, "HALF_EVEN"), _alpha(config)
    span, top = np.float32(2.0 ** np.asarray(config["integer"])), (1 << int(config["bits"]) - 1) - 1
    x, codes = x / span, x
    scale = _power_of_two(_by_neuron(np.max, np.abs(x)) / np.float32(top), alpha)

    def rounded(scale: Floats) -> Floats:
        return np.sign(x) * np.fmin(np.floor(np.abs(x) / scale + np.float32(0.5)), top)

    for _ in range(5 if alpha == "auto_po2" else 1):
        codes = rounded(scale)
        scale = _least_squares(x, codes, alpha) if alpha == "auto_po2" else scale
    if config["keras_version"] == 3:  # it rounds once more, for the last scale
        codes = rounded(scale)
    return codes, scale * span


def _binary_of_weights(x: Floats, config: Entry) -> tuple[Floats, Floats]:
    codes, alpha = (_sign(x) + 1) / 2 if config["use_01"] else _sign(x), config["alpha"]
    return codes, _least_squares(x, codes, alpha) if isinstance(alpha, str) else _alpha(config)


def _ternary_of_weights(x: Floats, config: Entry) -> tuple[Floats, Floats]:
    if not isinstance(alpha := config["alpha"], str):
        return np.sign(x) * (np.abs(x) >= np.float32(_threshold(config))), _alpha(config)
    largest = _by_neuron(np.max, np.abs(x))
    codes, scale = np.sign(x), _power_of_two(2 * largest / np.float32(3), alpha)
    for _ in range(min(config["number_of_unrolls"], 100)):
        codes = np.sign(x) * (np.abs(scale * np.rint(x / scale)) >= scale / 2)
        scale = _least_squares(x, codes, alpha)
    return codes, scale


def _threshold(config: Entry) -> float:
    return _TERNARY_THRESHOLD if config["threshold"] is None else config["threshold"]


def _exponents(sizes: Floats, config: Entry) -> Floats:
    """That `quantized_po2` gives to numbers from 0 up."""
    most = config["max_value"]
    count = 2.0 ** (config["bits"] - 1 - (most is None or most > 1))
    held = np.clip(sizes, _EPSILON, np.inf if most is None else most)
    rounding = np.floor if config["log2_rounding"] == "floor" else np.rint
    return np.where(sizes < _EPSILON, -count, rounding(np.log2(held)).clip(-count, count - 1))


def _powers_of_weights(x: Floats, config: Entry) -> tuple[Floats, Floats]:
    return _sign(x) * 2.0 ** np.float64(_exponents(np.abs(x), config)), np.ones(1)


def _bits(x: Signal, config: Entry) -> Signal:
    step, low, high = _grid(config)
    return quantized(x, step, low, high) if high else signs(x)


def _relu(x: Signal, config: Entry) -> Signal:
    slope = config["negative_slope"]
    count = 1 << int(config["bits"]) - bool(slope)
    step, top = 2.0 ** config["integer"] / count, count - 1
    if config["relu_upper_bound"] and not config["is_quantized_clip"]:
        top = min(top, config["relu_upper_bound"] / step)
    if top % 1 or slope * count % 1:
        raise InputError(
            "a limit of its quantized_relu is none of its codes: train with one that is"
        )
    x = x.activated(Activation("leaky_relu", slope)) if slope else x
    return quantized(x, step, -int(slope * count), int(top))


def _tanh(x: Signal, config: Entry) -> Signal:
    count = 1 << int(config["bits"]) - 1
    x = x.activated(Activation("tanh")) if config["use_real_tanh"] else x
    return quantized(x, 1 / count, bool(config["symmetric"]) - count, count - 1)


def _sigmoid(x: Signal, config: Entry) -> Signal:
    count, line = 1 << int(config["bits"]), x.scaled(np.array(0.5)).shifted(np.array(0.5))
    x = x.activated(Activation("sigmoid")) if config["use_real_sigmoid"] else line
    return quantized(x, 1 / count, int(bool(config["symmetric"])), count - 1)


def _binary(x: Signal, config: Entry) -> Signal:
    return signs(x).shifted(np.array(1)).scaled(np.array(0.5)) if config["use_01"] else signs(x)


def _ternary(x: Signal, config: Entry) -> Signal:
    if not (threshold := float(np.float32(_threshold(config)))) > 0:
        raise InputError("the threshold of its ternary is not above 0: train with one that is")
    return quantized(x.scaled(np.array(0.5 / threshold)), 1, -1, 1, "HALF_UP")


def _powers(x: Signal, config: Entry) -> Signal:
    """A sum of steps, each of which is a neuron of one bit."""
    least, most = _exponents(np.array([0, 1e38]), config)
    if most - least >= _MOST_EXPONENTS:
        raise InputError(
            f"its quantized_po2 spans over {_MOST_EXPONENTS} powers of two: train with fewer bits"
        )
    sizes = 2.0 ** np.arange(least, most + 1)
    edges = sizes[1:] if config["log2_rounding"] == "floor" else sizes[1:] / np.sqrt(2)
    x, axis = x.reshaped((*x.shape, 1)), len(x.shape)
    sides = [x.scaled(np.array(side)).shifted(-edge) for side in (1, -1) for edge in edges]
    rises = np.diff(sizes) / 2
    weights = np.concatenate([sizes[:1], rises, -rises])[:, None].view(Quantized)
    total = joined(list(map(signs, [x, *sides])), axis).contracted(axis, weights)
    top = int(sizes[-1] / sizes[0])
    return quantized(replace(total, shape=x.shape[:-1]), sizes[0], -top, top)


_ON_WEIGHTS = {
    "quantized_bits": _bits_of_weights,
    "quantized_po2": _powers_of_weights,
    "binary": _binary_of_weights,
    "ternary": _ternary_of_weights,
}
_ON_SIGNALS = {
    "quantized_bits": _bits,
    "quantized_relu": _relu,
    "quantized_tanh": _tanh,
    "quantized_sigmoid": _sigmoid,
    "quantized_po2": _powers,
    "binary": _binary,
    "ternary": _ternary,
}
