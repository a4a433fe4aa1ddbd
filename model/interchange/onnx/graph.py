"""An ONNX file as a network: the graph is walked once, from its input to its output."""

from collections.abc import Iterable
from itertools import permutations
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ...errors import InputError
from ...files.reading import shown
from ...network import Network
from ..class_names import check_classes
from ..signals import ANY_BATCH, Quantized, Signal, describe
from .constants import FLOAT_TYPES, INTEGER_LIMITS, read_classes, read_constants, type_name
from .labels import outputs_without_labels
from .node import MAX_RANK, Node, Value
from .operators import ARITHMETIC_RULES, RULES
from .support import STANDARD_DOMAINS, check_operators, check_schema, operator_of

MIN_OPSET = 6
MAX_NODES = 10_000
# These keep the work in proportion to the numbers that a file really stores.
_WIDTH_WITHOUT_WEIGHTS = 1024
_FREE_VALUES, _USES_OF_A_VALUE = 1 << 20, 20
_DAMAGED = "cut off, or not an ONNX model: export or copy it again"


class _NodeError(InputError):
    """A node that cannot be read, and how far into the graph it is."""

    def __init__(self, position: int, node: onnx.NodeProto, cause: object) -> None:
        super().__init__(f"{node.op_type} node {shown(str(node.name or node.output[0]))}: {cause}")
        self.position = position


def read_onnx(path: Path) -> Network:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except (DecodeError, UnicodeDecodeError):
        raise InputError(_DAMAGED) from None
    graph, opset = model.graph, _opset(model)
    if len(graph.node) > MAX_NODES:
        raise InputError(f"{len(graph.node):,} nodes are past the limit of {MAX_NODES:,}")
    outputs, class_tables = outputs_without_labels(graph)
    nodes = _needed_nodes(graph, outputs)
    _check_nodes(nodes, opset)
    nodes = _with_silu_fused(nodes)
    stored = {each.name for each in graph.initializer}
    inputs = {each.name: each for each in graph.input if each.name not in stored}
    source, sink = inputs[_only(list(inputs), "inputs")], _only(outputs, "outputs")
    failures: list[_NodeError] = []
    with np.errstate(all="ignore"):  # the network itself refuses what is not finite
        for name in class_tables:
            check_classes(read_classes(graph, name, path.parent))
        constants = read_constants(graph, nodes, path.parent)
        stored_values = sum(each.size for each in constants.values())
        for signal in _input_readings(source, max(stored_values, _WIDTH_WITHOUT_WEIGHTS)):
            try:
                result = _walk(nodes, opset, {**constants, source.name: signal}).get(sink)
            except _NodeError as error:
                failures.append(error)
                continue
            if not isinstance(result, Signal):
                raise InputError("the output does not depend on the input: export the model again")
            return result.network()
    raise max(failures, key=lambda error: error.position)


def _opset(model: onnx.ModelProto) -> int:
    versions = [each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS]
    if not model.opset_import or not model.graph.output:
        raise InputError(_DAMAGED)
    newest = onnx.defs.onnx_opset_version()
    opset = max(versions, default=newest)
    if not MIN_OPSET <= opset <= newest:
        raise InputError(f"opset {opset} is not supported: export with {MIN_OPSET} to {newest}")
    return opset


def _only(ports: list[str], what: str) -> str:
    if len(ports) != 1:
        names = ", ".join(shown(str(each)) for each in ports[:4])
        raise InputError(f"the model has {len(ports)} {what} ({names}): export it with one")
    return ports[0]


def _needed_nodes(graph: onnx.GraphProto, outputs: list[str]) -> list[onnx.NodeProto]:
    """The nodes that the outputs depend on. ONNX stores them in an order fit to run."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(filter(None, node.output)):
            needed.update(node.input)
            nodes.append(node)
    made = [name for node in graph.node for name in node.output if name]
    given = {each.name for each in (*graph.input, *graph.initializer)}
    if len(set(made) - given) < len(made):
        raise InputError("two tensors have the same name: export the model again")
    return nodes[::-1]


def _check_nodes(nodes: list[onnx.NodeProto], opset: int) -> None:
    check_operators(nodes)
    for position, node in enumerate(nodes):
        try:
            check_schema(node, opset)
        except InputError as error:
            raise _NodeError(position, node, error) from None


def _with_silu_fused(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """x * Sigmoid(x) as one node: the only branch that a chain of layers can have."""
    gates = {node.output[0]: node.input[0] for node in nodes if node.op_type == "Sigmoid"}
    replaced = set()
    for node in nodes:
        for gate, x in permutations((0, 1) if node.op_type == "Mul" else (), 2):
            if gates.get(node.input[gate]) == node.input[x]:
                node.op_type = "Swish"
                replaced.add(node.input.pop(gate))
                break
    return [node for node in nodes if node.output[0] not in replaced]


def _input_readings(source: onnx.ValueInfoProto, widest: int) -> list[Signal]:
    """The input with each axis that may be its batch, likeliest first.

    A symbolic axis is the batch. A fixed matrix does not say whether samples are rows or columns,
    but a matrix product then fits only one of the two.
    """
    tensor, name = source.type.tensor_type, shown(str(source.name))
    whole = INTEGER_LIMITS.get(tensor.elem_type)
    if not whole and tensor.elem_type not in FLOAT_TYPES:
        raise InputError(f"input {name} is {type_name(tensor.elem_type)}: export it in float32")
    shape = tuple(each.dim_value if each.dim_value > 0 else ANY_BATCH for each in tensor.shape.dim)
    if not 0 < len(shape) <= MAX_RANK or shape.count(ANY_BATCH) > 1:
        raise InputError(
            f"input {name} has the shape {describe(shape)}: "
            f"export it with a fixed size on every axis but the batch"
        )
    if ANY_BATCH in shape:
        axes = [shape.index(ANY_BATCH)]
    elif len(shape) == 1 or shape[0] == 1:
        axes = [None]
    else:
        axes = [0, 1 if shape[1] > 1 else None] if len(shape) == 2 else [0]
    readings = [Signal(shape, axis, whole=whole) for axis in axes]
    if min(each.width for each in readings) > widest:
        raise InputError(
            f"input {name} of shape {describe(shape)} is past the limit of {widest:,} values "
            f"that the file's weights can take: export the model again"
        )
    return [each for each in readings if each.width <= widest]


def _walk(nodes: list[onnx.NodeProto], opset: int, values: dict[str, Value]) -> dict[str, Value]:
    """Add each node's results to `values`, and drop those that no later node takes."""
    last_use = {name: position for position, node in enumerate(nodes) for name in node.input}
    budget = _FREE_VALUES + _USES_OF_A_VALUE * _constant_values(values.values())
    for position, node in enumerate(nodes):
        if node.op_type == "Constant":
            continue
        try:
            for name in node.input:
                if name and name not in values:
                    raise InputError(
                        f"no node or dense tensor gives {shown(str(name))}: export it again"
                    )
            operands = [values[name] if name else None for name in node.input]
            results = _results(node, opset, operands, node is nodes[-1])
            budget -= _constant_values(operands) + _constant_values(results)
            if budget < 0:
                raise InputError(
                    "the constants grow past the limit for a file of this size: "
                    "export the model with constant folding"
                )
        except ValueError as error:
            raise _NodeError(position, node, error) from None
        for name in node.input:
            if last_use[name] == position:
                values.pop(name, None)
        values.update(zip(node.output, results, strict=False))
    return values


def _results(
    node: onnx.NodeProto, opset: int, operands: list[Value | None], is_last: bool
) -> list[Value]:
    operator = operator_of(node)
    if operator in ARITHMETIC_RULES and any(isinstance(x, Signal) and x.whole for x in operands):
        raise InputError("it computes in integers: cast the model's input to float first")
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    result = RULES[operator](Node(opset, attributes, len(node.output), is_last), *operands)
    if attributes:
        raise InputError(f"the attribute {shown(str(min(attributes)))} is not supported")
    results = result if isinstance(result, list) else [result]
    if any(isinstance(each, Quantized) for each in operands):  # what is folded from it stays so
        return [x if isinstance(x, Signal | Quantized) else x.view(Quantized) for x in results]
    return results


def _constant_values(values: Iterable[Value | None]) -> int:
    return sum(each.size for each in values if isinstance(each, np.ndarray))
