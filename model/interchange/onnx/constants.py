"""The constant tensors of an ONNX file, as arrays."""

from collections.abc import Iterable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from ...activations import Floats
from ...errors import InputError
from ...files.reading import check_file_size, naming, shown
from ...network import check_size
from ..signals.signal import Quantized

FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
INTEGER_LIMITS = {
    TensorProto.DataType.Value(f"{prefix}INT{bits}"): (low, low + (1 << bits) - 1)
    for bits in (4, 8, 16, 32, 64)
    for prefix, low in (("", -(1 << bits - 1)), ("U", 0))
}


def type_name(code: int) -> str:
    return TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else str(code)


def read_constants(
    graph: onnx.GraphProto, nodes: list[onnx.NodeProto], folder: Path, also: Iterable[str] = ()
) -> dict[str, Floats]:
    """The initializers and Constant nodes that `nodes` or `also` name, with floats as float64."""
    used = {name for node in nodes for name in node.input}.union(also)
    tensors = {each.name: each for each in graph.initializer if each.name in used}
    for node in nodes:
        if node.op_type == "Constant":
            tensors[node.output[0]] = _constant_tensor(node)
    check_size(sum(abs(prod(each.dims)) for each in tensors.values()))
    arrays = {}
    for name, tensor in tensors.items():
        with naming(f"tensor {shown(str(name))}"):
            arrays[name] = read_array(tensor, folder)
    return arrays


def read_classes(graph: onnx.GraphProto, name: str, folder: Path) -> list[Any]:
    """The numbers or texts of a classifier's table of labels."""
    tensors = [each for each in graph.initializer if each.name == name]
    constants = (node for node in graph.node if node.op_type == "Constant")
    tensors += [_constant_tensor(node) for node in constants if name in node.output]
    if not tensors:
        raise InputError(f"its classes {shown(str(name))} are not stored: export the model again")
    if tensors[0].data_type == TensorProto.STRING:
        return list(tensors[0].string_data)
    check_size(abs(prod(tensors[0].dims)))
    return read_array(tensors[0], folder).ravel().tolist()


def _constant_tensor(node: onnx.NodeProto) -> TensorProto:
    for attribute in node.attribute[:1]:
        if attribute.type == attribute.TENSOR:
            return attribute.t
        if attribute.type in (attribute.FLOAT, attribute.FLOATS, attribute.INT, attribute.INTS):
            return onnx.numpy_helper.from_array(
                np.array(onnx.helper.get_attribute_value(attribute))
            )
    raise InputError(f"Constant {shown(str(node.output[0]))} is not a dense tensor of numbers")


def read_array(tensor: TensorProto, folder: Path) -> Floats:
    if tensor.data_type not in (*FLOAT_TYPES, *INTEGER_LIMITS, TensorProto.BOOL):
        raise InputError(f"{type_name(tensor.data_type)} is not supported: export it in float32")
    if min(tensor.dims, default=1) < 1 and tensor.dims != [0]:  # an empty list is of use
        raise InputError(f"its shape {list(tensor.dims)} holds nothing: export the model again")
    if tensor.data_location == TensorProto.EXTERNAL:
        _check_external_file(tensor, folder)
    try:
        array = onnx.numpy_helper.to_array(tensor, str(folder))
    except (ValueError, TypeError, onnx.checker.ValidationError) as error:
        raise InputError(f"its data is cut off or damaged ({error}): export it again") from None
    return widened(array, tensor.data_type)


def widened(array: Floats, data_type: int) -> Floats:
    """A tensor of the given ONNX type as int64 or float64."""
    limits = INTEGER_LIMITS.get(data_type)
    array = array.astype(np.int64 if limits else np.float64)
    if limits and limits[1] < 1 << 16:  # nothing but quantised values is stored so narrowly
        array = array.view(Quantized)
        array.limits = limits
    return array


def _check_external_file(tensor: TensorProto, folder: Path) -> None:
    location = str({entry.key: entry.value for entry in tensor.external_data}.get("location", ""))
    if "\0" in location or not (folder / location).resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"its data file {shown(location)} is outside the model's folder: "
            f"export the model with its data beside it"
        )
    if not (folder / location).is_file():
        raise InputError(f"its data file {shown(location)} is missing: copy it beside the model")
    check_file_size(folder / location)
