import math

import numpy as np
import pytest

from neurofab.model import Activation, InputError, activations
from neurofab.model.activations import DEFINITIONS

FORMULAS = {
    "linear": lambda x: x,
    "relu": lambda x: x if x > 0 else 0,
    "leaky_relu": lambda x: x if x > 0 else 0.01 * x,
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "sigmoid2": lambda x: 1 / (1 + math.exp(-x)),
    "tanh": lambda x: (math.exp(x) - math.exp(-x)) / (math.exp(x) + math.exp(-x)),
    "softplus": lambda x: math.log(1 + math.exp(x)),
    "elu": lambda x: x if x > 0 else math.exp(x) - 1,
    "silu": lambda x: x / (1 + math.exp(-x)),
    "hardtanh": lambda x: max(-1, min(x, 1)),
    "gelu": lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "mish": lambda x: x * math.tanh(math.log(1 + math.exp(x))),
    "hardswish": lambda x: x * max(0, min(x + 3, 6)) / 6,
    "softsign": lambda x: x / (1 + abs(x)),
    "selu": lambda x: 1.0507009873554805 * (x if x > 0 else 1.6732632423543772 * math.expm1(x)),
}
X = np.linspace(-12, 12, 100)  # misses the kinks


@pytest.mark.parametrize("name", DEFINITIONS)
def test_values_and_derivatives(name):
    function = Activation(name)
    assert function(X) == pytest.approx([FORMULAS[name](x) for x in X], abs=1e-14)
    slope = (function(X + 1e-6) - function(X - 1e-6)) / 2e-6
    assert function.derivative(X) == pytest.approx(slope, abs=1e-8)
    assert getattr(activations, f"{name}_derivative")(2) == function.derivative([2.0])[0]


@pytest.mark.parametrize("name", DEFINITIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_nothing_overflows(name, dtype):
    x = np.array([-10_000, 10_000], dtype=dtype)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert np.isfinite([Activation(name)(x), Activation(name).derivative(x)]).all()


def test_at_zero_the_relu_family_takes_its_left_slope():
    assert activations.relu_derivative(0) == 0
    assert activations.leaky_relu_derivative(0, alpha=0.2) == 0.2


def test_names_and_alphas():
    names = [Activation(each).name for each in ("Identity", "LOGISTIC", "lrelu", "Leaky-ReLU")]
    assert names == ["linear", "sigmoid", "leaky_relu", "leaky_relu"]
    assert Activation.parse("lrelu:0.25")(-4) == -1
    for text in ("lrelu:0", "lrelu:1", "relu:0.5", "elu:x", "geglu"):
        with pytest.raises(InputError):
            Activation.parse(text)
