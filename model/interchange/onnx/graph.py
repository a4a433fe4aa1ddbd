"""An ONNX file as a network: the graph is checked, and then followed from its inputs."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ...errors import InputError
from ...files.reading import shown
from ...network import Network, check_size
from ...wiring import MAX_STEPS
from ..class_names import check_classes
from ..signals.ports import Model, Port
from ..signals.reading import read_network
from ..signals.shapes import ANY_BATCH, describe
from .constants import FLOAT_TYPES, INTEGER_LIMITS, read_classes, read_constants, type_name
from .labels import outputs_without_labels
from .loops import with_loops_parsed
from .node import MAX_RANK
from .rolling import with_steps_rolled
from .sequences import LOOP, RECURRENT, SEQUENCE_RULES, state_pairs
from .support import (
    MAX_NODES,
    STANDARD_DOMAINS,
    bodies,
    check_names,
    check_nodes,
    needed_nodes,
    node_error,
)
from .walk import Budget, Walk

MIN_OPSET = 6
MAX_PORTS = 256
# This keeps the work in proportion to the numbers that a file really stores.
_WIDTH_WITHOUT_WEIGHTS = 1024
_DAMAGED = "cut off, or not an ONNX model: export or copy it again"


def read_onnx(path: Path, stream: bool) -> Network:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError, UnicodeDecodeError:
        raise InputError(_DAMAGED) from None
    graph, opset = model.graph, _opset(model)
    count = len(graph.node) + sum(_size(body) for node in graph.node for body in bodies(node))
    if count > MAX_NODES:
        raise InputError(f"{count:,} nodes are past the limit of {MAX_NODES:,}")
    outputs, class_tables = outputs_without_labels(graph)
    check_names(graph)
    stored = {each.name for each in graph.initializer}
    sources = [each for each in graph.input if each.name not in stored]
    nodes, loops = with_loops_parsed(needed_nodes(graph.node, outputs), outputs, opset)
    check_nodes(nodes, opset, [each.name for each in sources])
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
        names = [port.name for port in inputs]
        walk, rules = Walk.planned(nodes, opset, constants, names, outputs), {}
        values = sum(each.size for each in constants.values())
        for position, node in enumerate(walk.nodes):
            if node.op_type == LOOP:
                try:
                    body = loops[node.output[0]].body(opset, constants, path.parent)
                except InputError as error:
                    raise node_error(position, node, error) from None
                rules[node.output[0]] = body
                values += sum(each.size for each in body.walk.constants.values())
                check_size(values)
        walk, operators = replace(walk, loops=rules), {node.op_type for node in walk.nodes}
        free_width = MAX_STEPS if operators & {LOOP, *SEQUENCE_RULES} else _WIDTH_WITHOUT_WEIGHTS
        found = Model(
            inputs,
            outputs,
            lambda signals: walk.follow(signals, Budget.of_file(values)),
            widest=max(values, free_width),
            is_recurrent=not operators.isdisjoint([LOOP, *RECURRENT]),
            states=state_pairs(walk.nodes, names, outputs),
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


def _size(body: onnx.GraphProto) -> int:
    """Each input and output of a body takes as much work as a node."""
    return len(body.node) + len(body.input) + len(body.output)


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
