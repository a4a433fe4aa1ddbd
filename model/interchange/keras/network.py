"""A Keras model's calls and weights as a network."""

import re
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from ...activations import Floats
from ...coding import FLOAT_CURE
from ...errors import InputError
from ...files.reading import naming, shown
from ...network import Network
from ...wiring import MAX_STEPS
from ..signals.cells import ATTENTION
from ..signals.ports import LocatedError, Model, Port
from ..signals.reading import read_network
from ..signals.shapes import ANY_BATCH
from ..signals.signal import Signal
from ..signals.sliding import TWO_AXES
from ..signals.states import Pairs
from .dialects import QUANTIZED
from .layers import LAYERS
from .operations import OPERATIONS
from .program import Call, Program, Step, Tensor, replaced, tensors_in
from .quantizers import on_weights
from .sequences import CONVOLUTIONS, RECURRENT, SEQUENCE_LAYERS, recurrence
from .weights import Weights

_FLOAT_POLICY = re.compile(r"(mixed_)?b?float\d+")
_ONE_INPUT = LAYERS | SEQUENCE_LAYERS
_CURES = {
    r"(Conv|Pool).*[23]D": TWO_AXES,
    r"^Keras 1": (
        "of Keras 1, only dense layers, activations, merges and BatchNormalization in mode 0 are "
        "read: load the model in Keras 2, and save it again"
    ),
    r"^hgq|^[QH][A-Z]|Quant": (
        f"of quantised layers, only QKeras's {', '.join(QUANTIZED)} are read: "
        f"export the model to QONNX or TFLite, or {FLOAT_CURE}"
    ),
    r"Bidirectional": (
        "bidirectional layers are not supported, as they need the later steps first: "
        "train a layer that runs forwards"
    ),
    r"Attention": ATTENTION,
    r"(Layer|Group|Unit|RMS)Normalization": (
        "it depends on each sample and cannot be folded into weights: use BatchNormalization"
    ),
    r"TimeDistributed": "it is supported only around a Dense layer or an activation",
    r"Lambda": "its code is never run: use Rescaling or Activation, or export the model to ONNX",
    r"": "it is not supported: use the layers that docs/models.md lists",
}


def build_network(program: Program, weights: Weights, stream: bool) -> Network:
    for step in program.steps:
        with naming(step):
            _require_supported(step)
    arrays: dict[Step, list[Floats]] = {}
    for step in program.steps:
        with naming(step):
            arrays[step] = (
                _quantized(step, weights.take(step), program) if _has_weights(step) else []
            )
    weights.require_all_taken()
    kernels = [arrays[step][0] for step in program.steps if step.kind == "Dense"]
    inputs = [
        Port(call.step.name, _input_shape(shape, kernels))
        for call, shape in zip(program.calls, program.shapes, strict=False)
    ]
    model = Model(
        inputs,
        [program.calls[each.call].step.name for each in program.outputs],
        partial(_follow, program, arrays),
        widest=max(sum(x.size for each in arrays.values() for x in each), MAX_STEPS),
        batch_first=True,
        is_recurrent=any(step.kind in RECURRENT for step in program.steps),
        states=_state_pairs(program),
    )
    with np.errstate(all="ignore"):  # the network refuses what is not finite
        return read_network(model, stream or _is_stateful(program))


def _require_supported(step: Step) -> None:
    if step.kind not in (*_ONE_INPUT, *OPERATIONS, *RECURRENT):
        raise InputError(next(cure for key, cure in _CURES.items() if re.search(key, step.kind)))
    policy = step.config.get("dtype") or "float32"
    if isinstance(policy, dict):
        policy = policy["config"].get("name") or policy["config"]["mode"]
    if step.kind != "InputLayer" and not _FLOAT_POLICY.fullmatch(policy):
        raise InputError(f"it computes in {shown(policy)}: {FLOAT_CURE}")


def _quantized(step: Step, arrays: list[Floats], program: Program) -> list[Floats]:
    """QKeras stores float weights, and rounds them at each call."""
    for index, role in enumerate(("kernel", "bias")[: len(arrays)]):
        spec = step.config.get(f"{role}_quantizer")
        arrays[index] = on_weights(spec, arrays[index], role == "kernel", program.version)
    return arrays


def _has_weights(step: Step) -> bool:
    if step.stored_as == "PruneLowMagnitude":  # it counts its steps, whatever it wraps
        return True
    adapted = step.kind == "Normalization" and step.config.get("mean") is None
    return adapted or step.kind in ("Dense", "BatchNormalization", *CONVOLUTIONS, *RECURRENT)


def _input_shape(shape: list[Any] | None, kernels: list[Floats]) -> tuple[int, ...]:
    sample: list[Any] = shape[1:] if shape else [None]
    if sample == [None] and kernels:  # Keras 2 leaves it open after a Normalization
        sample = [len(kernels[0])]
    if sample == [None] or not all(x is None or (type(x) is int and x > 0) for x in sample):
        raise InputError("the input has no fixed size: give the model an Input with a full shape")
    return (ANY_BATCH, *(size or ANY_BATCH for size in sample))


def _is_stateful(program: Program) -> bool:
    """Whether Keras itself runs the model as a stream."""
    timed = [x for x in program.steps if x.kind in (*RECURRENT, *SEQUENCE_LAYERS, "Flatten")]
    forgetful = [step for step in timed if not step.config.get("stateful")]
    if 0 < len(forgetful) < len(timed):
        raise InputError(
            f"the model is stateful, but {forgetful[0]} starts afresh with each call: "
            f"give --stream to let it run on too"
        )
    return len(forgetful) < len(timed)


def _operands(call: Call) -> list[Tensor]:
    return list(tensors_in([call.arguments, call.keywords]))


def _state_pairs(program: Program) -> Pairs:
    """The inputs that start a recurrent layer, with the outputs that are its last state."""
    pairs = {}
    for index, (number, output) in enumerate(program.outputs):
        call = program.calls[number]
        if call.step.kind in RECURRENT and output:
            for start in _operands(call)[output : output + 1]:
                if start.call < len(program.shapes):
                    pairs[start.call] = index
    return pairs


def _follow(
    program: Program, arrays: dict[Step, list[Floats]], inputs: list[Signal]
) -> list[Signal]:
    values = {Tensor(number): x for number, x in enumerate(inputs)}
    readers = Counter([*program.outputs, *(x for c in program.calls for x in set(_operands(c)))])
    left = readers.copy()

    def value(part: Any) -> Signal | None:
        return values[part] if isinstance(part, Tensor) else None

    for number, call in list(enumerate(program.calls))[len(inputs) :]:
        step, (arguments, keywords) = call.step, replaced([*call[1:]], value)
        config = {**step.config, **keywords, "keras_version": program.version}
        try:
            if step.kind in OPERATIONS:
                results = [OPERATIONS[step.kind](config, *arguments)]
            elif step.kind in RECURRENT:
                operands = [values[each] for each in _operands(call)]
                results = recurrence(step.kind, operands, config, *arrays[step])
            else:
                (operand,) = _operands(call)
                results = [_ONE_INPUT[step.kind](values[operand], config, *arrays[step])]
            for output, x in enumerate(results):
                tensor = Tensor(number, output)
                values[tensor] = x.shared() if readers[tensor] > 1 else x
        except InputError as error:
            raise LocatedError(f"{step}: {error}", number) from None
        left.subtract(set(_operands(call)))
        for each in {x for x in _operands(call) if not left[x]}:
            del values[each]
    return [values[each] for each in program.outputs]
