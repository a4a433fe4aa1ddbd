"""A classifier's label output, which repeats its scores and is left to `--output argmax`."""

from collections.abc import Sequence

import onnx

from ...errors import InputError
from ..class_names import check_classes
from .node import Node, Value

_KEEP_SCORES = ("Identity", "Cast", "ZipMap", "Softmax")
_KEEP_LABELS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "ArrayFeatureExtractor")
_DECIDE = ("ArgMax", "Binarizer")


def outputs_without_labels(graph: onnx.GraphProto) -> tuple[list[str], list[str]]:
    """The outputs that are not a decision on another, and the tensors that name the classes."""
    makers = {name: node for node in graph.node if node.input for name in node.output}

    def path(name: str, through: Sequence[str]) -> list[str]:
        names = [name]
        while (node := makers.get(names[-1])) and node.op_type in through:
            if len(names) > len(makers):
                raise InputError("the graph runs in a circle: export the model again")
            names.append(node.input[-1 if node.op_type == "ArrayFeatureExtractor" else 0])
        return names

    outputs = [each.name for each in graph.output]
    if len(outputs) != 2:
        return outputs, []
    for label, scores in (outputs, outputs[::-1]):
        *steps, start = path(label, _KEEP_LABELS)
        decision = makers.get(start)
        if decision and decision.op_type in _DECIDE:
            if path(decision.input[0], _KEEP_SCORES)[-1] == path(scores, _KEEP_SCORES)[-1]:
                lookups = (makers[name] for name in steps)
                return [scores], [
                    each.input[0] for each in lookups if each.op_type == "ArrayFeatureExtractor"
                ]
    return outputs, []


def zip_map(node: Node, scores: Value) -> Value:
    """A name for each score. Texts are announced where the label is looked up."""
    node.ignore("classlabels_strings")
    check_classes(node.take("classlabels_int64s", []))
    return scores
