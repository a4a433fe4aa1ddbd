"""An ONNX file as a network: the graph is checked, and then followed from its inputs."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ...errors import InputError
from ...files.reading import shown
from ...network import Network
from ...wiring import MAX_STEPS
from ..class_names import check_classes
from ..signals.ports import Model, Port
from ..signals.reading import read_network
from ..signals.shapes import ANY_BATCH, describe
from .constants import FLOAT_TYPES, INTEGER_LIMITS, read_classes, read_constants, type_name
from .labels import outputs_without_labels
from .node import MAX_RANK
from .rolling import with_steps_rolled
from .sequences import RECURRENT, SEQUENCE_RULES, state_pairs
from .spelling import POINTWISE, Curve, spelled_out
from .support import STANDARD_DOMAINS, check_no_attention, check_operators, check_schema
from .walk import Walk, node_error

MIN_OPSET = 6
MAX_NODES, MAX_PORTS = 10_000, 256
# This keeps the work in proportion to the numbers that a file really stores.
_WIDTH_WITHOUT_WEIGHTS = 1024
_DAMAGED = "cut off, or not an ONNX model: export or copy it again"


def read_onnx(path: Path, stream: bool = False) -> Network:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except (DecodeError, UnicodeDecodeError):
        raise InputError(_DAMAGED) from None
    graph, opset = model.graph, _opset(model)
    if len(graph.node) > MAX_NODES:
        raise InputError(f"{len(graph.node):,} nodes are past the limit of {MAX_NODES:,}")
    outputs, class_tables = outputs_without_labels(graph)
    _check_names(graph)
    stored = {each.name for each in graph.initializer}
    sources = [each for each in graph.input if each.name not in stored]
    nodes = _needed_nodes(list(graph.node), outputs, {})
    check_no_attention(nodes, [each.name for each in sources])
    check_operators(nodes, also=POINTWISE)
    for position, node in enumerate(nodes):
        try:
            check_schema(node, opset)
        except InputError as error:
            raise node_error(position, node, error) from None
    inputs = list(map(_port, sources))
    if not 0 < len(inputs) <= MAX_PORTS or len(outputs) > MAX_PORTS:
        raise InputError(
            f"the model must have 1 to {MAX_PORTS} inputs and outputs: export it again"
        )
    with np.errstate(all="ignore"):  # the network itself refuses what is not finite
        for name in class_tables:
            check_classes(read_classes(graph, name, path.parent))
        constants = read_constants(graph, nodes, path.parent)
        with suppress(UnicodeDecodeError):  # a name that is no text cannot go into a new node
            nodes = with_steps_rolled(nodes, constants)
        curves = spelled_out(nodes, constants)
        nodes = _needed_nodes(nodes, outputs, curves)
        check_operators([node for node in nodes if node.output[0] not in curves])
        names, operators = [port.name for port in inputs], {node.op_type for node in nodes}
        free_width = MAX_STEPS if operators & set(SEQUENCE_RULES) else _WIDTH_WITHOUT_WEIGHTS
        found = Model(
            inputs,
            outputs,
            Walk(nodes, opset, constants, curves, names, outputs).follow,
            widest=max(sum(each.size for each in constants.values()), free_width),
            is_recurrent=not operators.isdisjoint(RECURRENT),
            states=state_pairs(nodes, names, outputs),
        )
        return read_network(found, stream)


def _opset(model: onnx.ModelProto) -> int:
    versions = [each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS]
    if not model.opset_import or not model.graph.output:
        raise InputError(_DAMAGED)
    newest = onnx.defs.onnx_opset_version()
    opset = max(versions, default=newest)
    if not MIN_OPSET <= opset <= newest:
        raise InputError(f"opset {opset} is not supported: export with {MIN_OPSET} to {newest}")
    return opset


def _check_names(graph: onnx.GraphProto) -> None:
    made = [name for node in graph.node for name in node.output if name]
    given = {each.name for each in (*graph.input, *graph.initializer)}
    if len(set(made) - given) < len(made):
        raise InputError("two tensors have the same name: export the model again")


def _needed_nodes(
    nodes: list[onnx.NodeProto], outputs: list[str], curves: dict[str, Curve]
) -> list[onnx.NodeProto]:
    """The nodes that the outputs depend on. ONNX stores them in an order fit to run."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(filter(None, node.output)):
            curve = curves.get(node.output[0])
            needed.update([curve.source] if curve else node.input)
            kept.append(node)
    return kept[::-1]


def _port(source: onnx.ValueInfoProto) -> Port:
    tensor, name = source.type.tensor_type, shown(str(source.name))
    whole = INTEGER_LIMITS.get(tensor.elem_type)
    if not whole and tensor.elem_type not in FLOAT_TYPES:
        raise InputError(f"input {name} is {type_name(tensor.elem_type)}: export it in float32")
    shape = tuple(each.dim_value if each.dim_value > 0 else ANY_BATCH for each in tensor.shape.dim)
    if not 0 < len(shape) <= MAX_RANK:
        raise InputError(
            f"input {name} has the shape {describe(shape)}: "
            f"export it with a fixed size on every axis but the batch"
        )
    return Port(source.name, shape, whole)
