"""Write a float network as ONNX or as uz_nn CSV files, both in float32."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..activations import DEFINITIONS, LINEAR
from ..errors import InputError
from ..layers import Layer
from ..network import Network
from .signals.signal import ENDING_NAMES

_OPSET, _IR_VERSION = 13, 7  # old enough for every runtime in use


def in_float32(network: Network) -> Network:
    """The network exactly as it will be saved."""
    if network.is_quantized or network.input_limits is not None:
        what = "quantisation" if network.is_quantized else "input limits"
        raise InputError(f"saving would drop the model's {what}: keep its original file")
    if not network.wiring.is_chain or any(type(layer) is not Layer for layer in network.layers):
        raise InputError(
            "only a chain of dense layers can be saved, and this network has branches, products "
            "or steps: keep its original file"
        )
    layers = [
        Layer(layer.weights.astype(np.float32), layer.bias.astype(np.float32), layer.activation)
        for layer in network.layers
    ]
    return replace(network, layers=layers)


def onnx_bytes(network: Network) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants = [], []

    def node(operator: str, inputs: list[str], **attributes: Any) -> str:
        output = f"{operator.lower()}{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(name: str, values: Any) -> str:
        constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def by(operator: str, x: str, number: float) -> str:
        return node(operator, [x, constant(f"number{len(constants)}", number)])

    def gate(name: str, x: str) -> str:
        """The factor by which this activation multiplies x. The opset has no operator for it."""
        if name == "gelu":
            return by("Mul", by("Add", node("Erf", [by("Mul", x, 0.5**0.5)]), 1), 0.5)
        if name == "gelu_tanh":
            cubic = node("Add", [x, by("Mul", by("Pow", x, 3), 0.044715)])
            return by(
                "Mul", by("Add", node("Tanh", [by("Mul", cubic, (2 / np.pi) ** 0.5)]), 1), 0.5
            )
        if name == "mish":
            return node("Tanh", [node("Softplus", [x])])
        return node("Sigmoid", [x]) if name == "silu" else node("HardSigmoid", [x], alpha=1 / 6)

    value = "input"
    for number, layer in enumerate(network.layers, 1):
        weights = constant(f"weights{number}", layer.weights)
        value = node("Gemm", [value, weights, constant(f"bias{number}", layer.bias)])
        activation = layer.activation
        operator = DEFINITIONS[activation.name].onnx_operator
        if activation.name in ("silu", "gelu", "gelu_tanh", "mish", "hardswish"):
            value = node("Mul", [value, gate(activation.name, value)])
        elif activation.name == "hardtanh":
            value = node(
                "Clip", [value, constant(f"low{number}", -1), constant(f"high{number}", 1)]
            )
        elif activation != LINEAR:
            if not operator:
                cure = "save the network as a uz_nn folder"
                raise InputError(f"an activation, {activation.name}, has no ONNX operator: {cure}")
            value = node(operator, [value], alpha=activation.alpha)
    if ending := "softmax" if network.softmax else network.ending:
        node(ENDING_NAMES[ending], [value], axis=1)
    nodes[-1].output[0] = "output"
    is_class = network.ending == "argmax"
    result = (TensorProto.INT64, 1) if is_class else (TensorProto.FLOAT, network.sizes[-1])
    ends = [
        [helper.make_tensor_value_info(name, kind, ["rows", size])]
        for name, kind, size in (
            ("input", TensorProto.FLOAT, network.sizes[0]),
            ("output", *result),
        )
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "mlp", ends[0], ends[1], constants),
        producer_name="neurofab",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    return model.SerializeToString()


def uz_nn_names(layers: int) -> list[str]:
    return [f"layer{n}_{half}.csv" for n in range(1, layers + 1) for half in ("weights", "bias")]


def uz_nn_files(network: Network) -> dict[str, str]:
    """Each file's text: the inside of a C initialiser list of floats."""
    if network.ending:
        raise InputError(f"uz_nn files cannot hold a final {network.ending}: save it as ONNX")
    parts = [part for layer in network.layers for part in (layer.weights, layer.bias)]
    return {
        name: ",".join(f"{value:.8e}f" for value in part.ravel().tolist()) + "\n"
        for name, part in zip(uz_nn_names(len(network.layers)), parts, strict=True)
    }


def activation_list(network: Network) -> str:
    """What `--activations` must say for a format that stores none."""
    names = [str(layer.activation) for layer in network.layers]
    return ",".join([*names[:-1], "softmax"] if network.softmax else names)
