"""A `.tflite` file as a network, in real units even where its ports take and give codes."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...files.parsing import parsing
from ...files.reading import shortened, shown
from ...network import Network
from ...progress import log
from ...wiring import MAX_STEPS
from ..onnx.node import Value, signal
from ..signals.ports import LocatedError, Model, Port
from ..signals.quantizing import quantized
from ..signals.reading import read_network
from ..signals.signal import Quantized, Signal
from .file import Contents, Operator, Tensor, read_contents
from .operators import MOVES, OPERATORS, RESHAPES

_CODES = ("int8", "uint8", "int16")
_KERAS_CURE = 'give the Keras model, from model.save("model.keras")'


def read_tflite(path: Path, stream: bool) -> Network:
    with parsing("a TFLite model", "convert or copy it again"), np.errstate(all="ignore"):
        contents = read_contents(path.read_bytes())
        operators = _needed(contents)
        if unknown := [*dict.fromkeys(x.kind for x in operators if x.kind not in OPERATORS)]:
            cure = _KERAS_CURE if "WHILE" in unknown else "use those that docs/models.md lists"
            names = shortened(list(map(shown, unknown)), 8)
            raise InputError(f"unsupported operator{'s' * (len(unknown) > 1)} {names}: {cure}")
        model = Model(
            list(map(_port, contents.inputs)),
            [each.name for each in contents.outputs],
            partial(_follow, contents, operators),
            widest=max(contents.values, MAX_STEPS),
            is_recurrent=any("LSTM" in each.kind for each in operators),
        )
        network = read_network(model, stream)
    if any(map(_scales_dynamically, operators)):
        log.warning(
            "The model has int8 weights and float results. TFLite rounds those afresh for each "
            "input, and here they are taken in full, so its answers will differ a little."
        )
    return network


def _operands(operator: Operator) -> list[Tensor | None]:
    return operator.inputs[:1] if operator.kind in RESHAPES else operator.inputs


def _needed(contents: Contents) -> list[Operator]:
    needed: set[Tensor | None] = set(contents.outputs)
    kept = []
    for operator in reversed(contents.operators):
        if needed.intersection(operator.outputs):
            needed.update(_operands(operator))
            kept.append(operator)
    return kept[::-1]


def _port(tensor: Tensor) -> Port:
    is_read = tensor.dtype in _CODES if tensor.scale is not None else "float" in tensor.dtype
    if not is_read or tensor.has_open_steps or not all(tensor.shape or [0]):
        cause = "has no fixed shape" if is_read else f"is {tensor.dtype}"
        raise InputError(
            f"input {shown(tensor.name)} {cause}: convert the model with a fixed shape in float32 "
            f"or int8, or {_KERAS_CURE}"
        )
    return Port(tensor.name, tensor.shape)


def _scales_dynamically(operator: Operator) -> bool:
    weights = (each.constant for each in operator.inputs[1:2] if each)
    is_float = operator.outputs[0].scale is None
    return is_float and any(isinstance(each, Quantized) for each in weights)


def _rounded(x: Value, tensor: Tensor, kind: str = "") -> Value:
    """LiteRT's reference kernels take ties away from the value 0, or in a pool from the code 0."""
    if tensor.scale is None or not isinstance(x, Signal):
        return x
    if tensor.dtype not in _CODES:
        raise InputError(f"its result is {tensor.dtype}: convert the model to int8")
    limits = np.iinfo(tensor.dtype)
    zero, offset = (0, tensor.zero) if kind == "AVERAGE_POOL_2D" else (tensor.zero, 0)
    return quantized(x, tensor.scale, limits.min, limits.max, "HALF_UP", zero, offset)


def _follow(contents: Contents, operators: list[Operator], inputs: list[Signal]) -> list[Signal]:
    values = {x: _rounded(value, x) for x, value in zip(contents.inputs, inputs, strict=True)}
    readers = Counter([*set(contents.outputs), *(x for y in operators for x in set(_operands(y)))])
    for position, operator in enumerate(operators):
        operands = [x and values.get(x, x.constant) for x in _operands(operator)]
        sources = [x.coding for x in filter(None, operator.inputs) if x in values]
        try:
            found = OPERATORS[operator.kind](operator, *operands)
            results = found if isinstance(found, list) else [found]
            for tensor, x in zip(operator.outputs, results, strict=True):
                is_moved = operator.kind in MOVES and tensor.coding in sources
                x = x if is_moved else _rounded(x, tensor, operator.kind)
                is_shared = isinstance(x, Signal) and readers[tensor] > 1
                values[tensor] = signal(x).shared() if is_shared else x
        except InputError as error:
            raise LocatedError(f"{operator}: {error}", position) from None
    return [signal(values[each]) for each in contents.outputs]
