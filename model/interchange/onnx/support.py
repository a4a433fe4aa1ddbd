"""Whether a graph's nodes can be read at all and, where not, what to do instead."""

import re
from collections.abc import Container, Iterable, Mapping

import onnx

from ...coding import FLOAT_CURE
from ...errors import InputError
from ...files.reading import shown
from ..signals.cells import ATTENTION
from ..signals.ports import LocatedError
from .operators import RULES
from .quantizers import QONNX_DOMAINS
from .sequences import BACKWARDS, LOOP, RECURRENT
from .spelling import POINTWISE, Curve

MAX_NODES = 10_000
STANDARD_DOMAINS = ("", "ai.onnx")
# onnxruntime writes these for 4 and 16 bits, where the opset has none.
_BACKPORTS = (("com.microsoft", "QuantizeLinear"), ("com.microsoft", "DequantizeLinear"))
_CURES = {
    r".*Attention.*": ATTENTION,
    r"ConvTranspose": "a transposed convolution is not supported: train with Dense or Conv1D",
    r"ReverseSequence": BACKWARDS,
    r"Equal|Not": "masking and other comparisons are not supported: train without a mask",
    r"Scan|If": (
        "scans and conditions are not read: export LSTM, GRU or RNN operators, "
        "or give the Keras file itself"
    ),
    r"(Layer|Instance|Group|RMS|Lp)Normalization|.*Normalizer": (
        "it depends on each sample and cannot be folded into weights: train with BatchNorm"
    ),
    r".*DynamicQuantize.*": f"a core's scales cannot change with each input: {FLOAT_CURE}",
    r".*(QLinear.*|QGemm|Integer.*|NBits)|qonnx\..*": (
        f"export the quantised model with QuantizeLinear pairs or Quant nodes, or {FLOAT_CURE}"
    ),
}


def operator_of(node: onnx.NodeProto) -> str:
    """The key of the node's rule."""
    if node.domain in STANDARD_DOMAINS or (node.domain, node.op_type) in _BACKPORTS:
        return str(node.op_type)
    return f"{'qonnx' if node.domain in QONNX_DOMAINS else node.domain}.{node.op_type}"


def node_error(position: int, node: onnx.NodeProto, cause: object) -> LocatedError:
    name = shown(str(node.name or next(filter(None, node.output))))
    return LocatedError(f"{node.op_type} node {name}: {cause}", position)


def needed_nodes(
    nodes: Iterable[onnx.NodeProto], outputs: list[str], curves: Mapping[str, Curve] | None = None
) -> list[onnx.NodeProto]:
    """The nodes that the outputs depend on. ONNX stores them in an order fit to run."""
    needed, kept = set(outputs), []
    for node in reversed(list(nodes)):
        if needed.intersection(filter(None, node.output)):
            curve = curves.get(node.output[0]) if curves else None
            needed.update([curve.source] if curve else node.input)
            for body in bodies(node):
                needed.update(name for each in body.node for name in each.input)
                needed.update(each.name for each in body.output)
            kept.append(node)
    return kept[::-1]


def bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def check_names(graph: onnx.GraphProto) -> None:
    made = [name for node in graph.node for name in node.output if name]
    given = {each.name for each in (*graph.input, *graph.initializer)}
    if len(set(made) - given) < len(made):
        raise InputError("two tensors have the same name: export the model again")


def check_nodes(nodes: list[onnx.NodeProto], opset: int, inputs: list[str]) -> None:
    """All that can be told before the constants are read."""
    _check_no_attention(nodes, inputs)
    check_operators(nodes, also=POINTWISE)
    for position, node in enumerate(nodes):
        try:
            _check_schema(node, opset)
        except InputError as error:
            raise node_error(position, node, error) from None


def check_operators(nodes: list[onnx.NodeProto], also: Container[str] = ()) -> None:
    """Name all unsupported operators at once, with the cure for the gravest."""
    operators = dict.fromkeys(map(operator_of, nodes))
    unknown = [x for x in operators if not (x in RULES or x in also or x in ("Constant", LOOP))][:8]
    if not unknown:
        return
    cures = (
        cure
        for pattern, cure in _CURES.items()
        if any(re.fullmatch(pattern, name[:80]) for name in unknown)
    )
    cure = next(
        cures, "use the operators that docs/onnx.md lists, and do the rest outside the model"
    )
    raise InputError(
        f"unsupported operator{'s' * (len(unknown) > 1)} {', '.join(map(shown, unknown))}: {cure}"
    )


def _check_no_attention(nodes: list[onnx.NodeProto], inputs: list[str]) -> None:
    """It is known by a matrix product of two results, long before which a reading would fail."""
    results = set(inputs)
    for node in nodes:
        if node.op_type == "MatMul" and results.issuperset(node.input):
            raise InputError(f"it multiplies two results as matrices, and {ATTENTION}")
        if node.op_type != "Shape" and not results.isdisjoint(node.input):
            results.update(node.output)


def _check_schema(node: onnx.NodeProto, opset: int) -> None:
    """Hold a node to ONNX's own definition of its operands and attributes."""
    if node.domain in STANDARD_DOMAINS:
        node.domain = ""
    if node.op_type == "Constant":  # the checker would look for its data in another folder
        return
    if node.op_type == LOOP:  # it was checked as it was parsed
        return
    if not node.input or not node.input[0]:
        raise InputError("it has no input: export the model again")
    if node.op_type == "Erfc":  # it has no definition, and is read only as a part of GELU
        return
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    others = ("ai.onnx.ml", "com.microsoft", *QONNX_DOMAINS)
    context.opset_imports = {"": opset, **dict.fromkeys(others, 1)}
    try:
        onnx.checker.check_node(node, context)
    except (onnx.checker.ValidationError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{cause}: export the model again") from None
    if any(node.output[1:]) and node.op_type not in ("Split", "Dropout", *RECURRENT):
        raise InputError("it has several outputs: export in evaluation mode")
