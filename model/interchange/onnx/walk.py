"""Following a graph's nodes from its inputs to its outputs."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np
import onnx

from ...activations import Floats
from ...errors import InputError
from ...files.reading import shown
from ..signals.shapes import Shape, same_axis
from ..signals.signal import Quantized, Signal
from .node import Node, Value
from .operators import ARITHMETIC_RULES, RULES, curve_of
from .sequences import LOOP
from .shapes import reshaped, target_shape
from .spelling import POINTWISE, Curve, spelled_out
from .support import MAX_NODES, check_operators, needed_nodes, node_error, operator_of

# These keep the work in proportion to the numbers that a file really stores.
_FREE_VALUES, _USES_OF_A_VALUE = 1 << 20, 20
_READ_A_PART = ("Shape", "Slice", "Gather", "Split")
_KEEP_A_CLASS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_KEEP_ROWS = (*POINTWISE, "MatMul", "Identity", "Cast", "Dropout", "LeakyRelu", "Selu", "Gelu")
_MIXES_ROWS = "it mixes the samples that a Reshape stacked: export with a batch of 1"


class _Rows(NamedTuple):
    """A signal whose batch and steps a Reshape has stacked, to apply a dense layer to each step."""

    signal: Signal

    @property
    def shape(self) -> Shape:
        return prod(self.signal.shape[:-1]), self.signal.shape[-1]


def _unstacked(x: Value | _Rows | None) -> Value | None:
    return x.signal if isinstance(x, _Rows) else x


@dataclass
class Budget:
    """What one reading may still use up, the bodies of its loops included."""

    values: int  # of constants
    nodes: int = 2 * MAX_NODES

    @classmethod
    def of_file(cls, stored: int) -> Budget:
        return cls(_FREE_VALUES + _USES_OF_A_VALUE * stored)

    def spend(self, values: int) -> None:
        self.values, self.nodes = self.values - values, self.nodes - 1
        if self.values < 0:
            raise InputError(
                "the constants grow past the limit for a file of this size: "
                "export the model with constant folding"
            )
        if self.nodes < 0:
            raise InputError(
                f"the unrolled loops are past the limit of {2 * MAX_NODES:,} nodes: use fewer steps"
            )


LoopRule = Callable[[Sequence[Value | None], Budget], Sequence[Value]]


@dataclass(frozen=True)
class Walk:
    nodes: list[onnx.NodeProto]
    opset: int
    constants: dict[str, Floats]
    curves: dict[str, Curve]
    inputs: list[str]
    outputs: list[str]
    loops: Mapping[str, LoopRule] = field(default_factory=dict)  # by their first outputs
    is_body: bool = False  # of a loop

    @classmethod
    def planned(
        cls,
        nodes: list[onnx.NodeProto],
        opset: int,
        constants: dict[str, Floats],
        inputs: list[str],
        outputs: list[str],
    ) -> Walk:
        """With each activation that is spelled out as one step."""
        curves = spelled_out(nodes, constants)
        nodes = needed_nodes(nodes, outputs, curves)
        check_operators([node for node in nodes if node.output[0] not in curves])
        return cls(nodes, opset, constants, curves, inputs, outputs)

    def follow(self, signals: Sequence[Value], budget: Budget) -> list[Signal]:
        """The outputs. A result is dropped once no later node takes it."""
        values: dict[str, Value | _Rows] = {**self.constants}
        values.update(zip(self.inputs, signals, strict=True))
        last_use = {x: n for n, node in enumerate(self.nodes) for x in self._operands(node)}
        readers = Counter(self.outputs)
        for node in self.nodes:
            readers.update(() if node.op_type in _READ_A_PART else set(self._operands(node)))
        for position, node in enumerate(self.nodes):
            if node.op_type == "Constant":
                continue
            try:
                operands = [_value(values, x) if x else None for x in self._operands(node)]
                results = self._results(node, operands, budget)
                budget.spend(_constant_values(operands) + _constant_values(results))
                for name, x in zip(node.output, results, strict=False):
                    values[name] = x.shared() if isinstance(x, Signal) and readers[name] > 1 else x
            except ValueError as error:
                raise node_error(position, node, error) from None
            for name in self._operands(node):
                if last_use[name] == position and name not in self.outputs:
                    values.pop(name, None)
        return [_output(values.get(name)) for name in self.outputs]

    def _operands(self, node: onnx.NodeProto) -> list[str]:
        curve = self.curves.get(node.output[0])
        return [curve.source] if curve else list(node.input)

    def _results(
        self, proto: onnx.NodeProto, operands: list[Value | _Rows | None], budget: Budget
    ) -> list[Value | _Rows]:
        operator, first, curve = operator_of(proto), operands[0], self.curves.get(proto.output[0])
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in proto.attribute}
        is_last = proto is self.nodes[-1] and not self.is_body
        node = Node(self.opset, attributes, len(proto.output), is_last)
        plain = list(map(_unstacked, operands))
        if operator in ARITHMETIC_RULES and any(isinstance(x, Signal) and x.whole for x in plain):
            raise InputError("it computes in integers: cast the model's input to float first")
        if isinstance(first, Signal) and first.ending == "argmax" and operator in _KEEP_A_CLASS:
            return [first]
        if operator == "Reshape" and isinstance(first, Signal | _Rows):
            shape = target_shape(Node(0, dict(attributes), 1, False), first.shape, plain[1])
            x = first.signal if isinstance(first, _Rows) else first
            if _stacks_steps(x, shape):
                return [_Rows(x)]
            if isinstance(first, _Rows):
                return [reshaped(x, shape)]
        if any(isinstance(x, _Rows) for x in operands):
            return [_on_rows(operator, node, operands, curve)]
        if operator == LOOP:
            return list(self.loops[proto.output[0]](plain, budget))
        if curve and plain[0] is not None:
            return [curve_of(curve, plain[0])]
        return list(_applied(operator, node, plain))


def _applied(operator: str, node: Node, operands: list[Value | None]) -> list[Value]:
    result = RULES[operator](node, *operands)
    if node.attributes:
        raise InputError(f"the attribute {shown(str(min(node.attributes)))} is not supported")
    results = result if isinstance(result, list) else [result]
    if any(isinstance(each, Quantized) for each in operands):  # what is folded from it stays so
        return [x if isinstance(x, Signal | Quantized) else x.view(Quantized) for x in results]
    return results


def _stacks_steps(x: Signal, shape: Shape) -> bool:
    is_mixed = x.batch_axis is not None and same_axis(x.batch_axis, x.shape, shape) is None
    return (
        is_mixed and len(x.shape) > 2 and shape == _Rows(x).shape and x.sample_shape[-1] == shape[1]
    )


def _on_rows(
    operator: str, node: Node, operands: list[Value | _Rows | None], curve: Curve | None
) -> Value | _Rows:
    """What treats each row alike can as well be applied before the stacking."""
    rows = [x for x in operands if isinstance(x, _Rows)]
    plain = list(map(_unstacked, operands))
    if operator == "Shape":
        return np.array(rows[0].shape[node.take("start") : node.take("end")], dtype=np.int64)
    is_product = operator in ("Gemm", "MatMul")
    others = [x for x in operands[1 + is_product :] if not isinstance(x, _Rows | None)]
    others += [] if isinstance(operands[0], _Rows | None) else [operands[0]]
    if (
        operator not in (*_KEEP_ROWS, "Gemm")
        or any(isinstance(x, Signal) or prod(x.shape[:-1]) > 1 for x in others)
        or len({x.signal.shape[:-1] for x in rows}) > 1
        or (is_product and (operands[0] is not rows[0] or node.attributes.get("transA")))
    ):
        raise InputError(_MIXES_ROWS)
    result = curve_of(curve, rows[0].signal) if curve else _applied(operator, node, plain)[0]
    if not isinstance(result, Signal) or result.shape[:-1] != rows[0].signal.shape[:-1]:
        raise InputError(_MIXES_ROWS)
    return _Rows(result)


def _value(values: dict[str, Value | _Rows], name: str) -> Value | _Rows:
    if name not in values:
        raise InputError(f"no node or dense tensor gives {shown(str(name))}: export it again")
    return values[name]


def _output(value: Value | _Rows | None) -> Signal:
    value = _unstacked(value)
    if not isinstance(value, Signal):
        raise InputError("an output does not depend on the input: export the model again")
    return value


def _constant_values(values: Iterable[object]) -> int:
    return sum(each.size for each in values if isinstance(each, np.ndarray))
