"""Activations that an exporter spells out as several nodes, such as GELU with Erf.

Each exporter has its own spelling. So a group of nodes with one input is known by the curve that
it computes, and not by its form.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import onnx

from ...activations import Activation, Floats
from ...errors import InputError

_MOST_NODES = 24
_TOLERANCE = 2e-6  # for constants that were rounded to float32
_POINTS = np.concatenate([np.linspace(0, 24, 769), np.geomspace(1e-3, 1e9, 100)])
_LAST_OPERATORS = ("Mul", "Div", "Add", "Where", "Max", "Log")
_NAMES = "silu gelu gelu_tanh mish hardswish softsign softplus selu".split()


class Curve(NamedTuple):
    """`gain * activation(slope * source)`. The gain has the rank of the group's constants."""

    source: str
    activation: Activation
    slope: float
    gain: Floats


def as_written(number: float) -> float:
    """The 0.2 that the user wrote, and not the 0.200000003 that float32 made of it."""
    return float(str(np.float32(number)))


def _erf(x: Floats) -> Floats:
    from scipy.special import erf  # slow to import

    return erf(x)


def _clip(x: Floats, low: Any = None, high: Any = None, **limits: float) -> Floats:
    low = limits.get("min", -np.inf) if low is None else low
    return np.clip(x, low, limits.get("max", np.inf) if high is None else high)


# Each takes its node's attributes as keywords, so that an unknown one is a TypeError.
POINTWISE: dict[str, Callable[..., Any]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Pow": lambda a, b: a**b,
    "Max": lambda *x: reduce(np.maximum, x),
    "Min": lambda *x: reduce(np.minimum, x),
    "Neg": lambda x: -x,
    "Abs": lambda x: np.abs(x),
    "Sqrt": lambda x: np.sqrt(x),
    "Reciprocal": lambda x: 1 / x,
    "Exp": lambda x: np.exp(x),
    "Log": lambda x: np.log(x),
    "Erf": _erf,
    "Erfc": lambda x: 1 - _erf(x),  # no operator of ONNX, but tf2onnx writes it for GELU
    "Clip": _clip,
    "Greater": lambda a, b: a > b,
    "GreaterOrEqual": lambda a, b: a >= b,
    "Less": lambda a, b: a < b,
    "LessOrEqual": lambda a, b: a <= b,
    "Where": lambda condition, a, b: np.where(condition, a, b),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    "Elu": lambda x, alpha=1.0: Activation("elu", alpha)(x),
    **{name: Activation(name) for name in ("Relu", "Tanh", "Sigmoid", "Softplus")},
}


def spelled_out(nodes: list[onnx.NodeProto], constants: dict[str, Floats]) -> dict[str, Curve]:
    """By the name of each group's result."""
    scalars = {name: x for name, x in constants.items() if x.size == 1 and x.dtype.kind == "f"}
    makers = {name: position for position, node in enumerate(nodes) for name in node.output}
    curves = {}
    for position, node in enumerate(nodes):
        if node.op_type in ("Sqrt", "Reciprocal") and node.input[0] in scalars:
            scalars[node.output[0]] = np.asarray(POINTWISE[node.op_type](scalars[node.input[0]]))
        elif node.op_type == "CastLike" and node.input[0] in scalars:
            scalars[node.output[0]] = scalars[node.input[0]]
        elif node.op_type in _LAST_OPERATORS:
            for source, group in _groups(nodes, position, makers, scalars):
                if curve := _recognised(source, group, scalars):
                    curves[node.output[0]] = curve
                    break
    return curves


def _groups(
    nodes: list[onnx.NodeProto], last: int, makers: dict[str, int], scalars: dict[str, Floats]
) -> Iterator[tuple[str, list[onnx.NodeProto]]]:
    """Ever larger groups that end in this node, each after its only input."""
    group, sources, position = [], set[str](), last
    while 0 <= position and len(group) < _MOST_NODES:
        node = nodes[position]
        if node.domain or node.op_type not in POINTWISE:
            return
        group.insert(0, node)
        sources = sources - set(node.output) | {x for x in node.input if x and x not in scalars}
        if len(sources) == 1 and len(group) > 1:
            is_join = len({x for x in nodes[last].input if x not in scalars}) > 1
            if is_join or nodes[last].op_type == "Log":
                yield min(sources), group
            if is_join or len(group) > 2:
                return
        position = max((makers.get(each, -1) for each in sources), default=-1)


def _recognised(
    source: str, group: list[onnx.NodeProto], scalars: dict[str, Floats]
) -> Curve | None:
    used = {name: scalars[name] for node in group for name in node.input if name in scalars}
    numbers = {each.item() for each in used.values() if 0 < abs(each.item()) < np.inf}
    x = np.concatenate([_POINTS, np.outer(sorted(numbers), [0.9, 1.1]).ravel()])
    x = np.concatenate([x, -x])
    values: dict[str, Any] = {source: x, **{name: each.ravel() for name, each in used.items()}}
    try:
        for node in group:
            attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            operands = [values[name] if name else None for name in node.input]
            values[node.output[0]] = POINTWISE[node.op_type](*operands, **attributes)
    except TypeError, KeyError, InputError:
        return None
    y = values[group[-1].output[0]]
    # A spelling with Exp overflows far out, where it has no answer to compare with.
    known = np.isfinite(y) | (np.abs(x) < 80)
    x, y = x[known], y[known].astype(np.float64)
    for activation, slope in _candidates(numbers):
        gain = float(np.interp(2, x[:769], y[:769]) / activation(2 * slope))
        if abs(float(f"{gain:.3g}") - gain) <= _TOLERANCE * abs(gain):
            gain = float(f"{gain:.3g}")
        error = np.abs(gain * activation(slope * x) - y)
        if gain and (error <= _TOLERANCE * (np.abs(y) + abs(gain))).all():
            rank = max((each.ndim for each in used.values()), default=0)
            return Curve(source, activation, slope, np.full((1,) * rank, gain))
    return None


def _candidates(numbers: set[float]) -> Iterator[tuple[Activation, float]]:
    """Each activation with each slope that the group's constants suggest."""
    for slope in [1.0, *sorted(numbers)]:
        yield from ((Activation(name), slope) for name in _NAMES)
    for alpha in map(as_written, sorted({1.0, *numbers})):
        if np.isfinite(alpha):
            yield Activation("elu", alpha), 1.0
        if 0 < alpha < 1:
            yield Activation("leaky_relu", alpha), 1.0
