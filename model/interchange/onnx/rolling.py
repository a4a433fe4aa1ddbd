"""PyTorch's default exporter writes nn.RNN step by step. This makes one RNN node of that again.

A step is `act(Add(Add(MatMul(h, R), c), Squeeze(Slice(Add(MatMul(x, W), b), t))))`.
"""

from typing import NamedTuple

import numpy as np
from onnx import NodeProto, helper

from ...activations import Floats


class _Dense(NamedTuple):
    source: str
    weights: str
    bias: str


class _Step(NamedTuple):
    node: NodeProto
    time: int
    given: _Dense  # on all the steps' inputs
    kept: _Dense | None  # None: it was folded into `constant`
    constant: str


def with_steps_rolled(nodes: list[NodeProto], constants: dict[str, Floats]) -> list[NodeProto]:
    """Adds to `constants`. The nodes of the steps stay, for whatever else reads them."""
    matcher, runs = _Matcher(nodes, constants), dict[str, list[_Step]]()
    for step in filter(None, map(matcher.step, nodes)):
        run = runs.pop(step.kept.source, []) if step.kept and step.time else []
        if len(run) == step.time:
            run.append(step)
            runs[step.node.output[0]] = run
    rolled, sequences = {}, {}
    for name, run in runs.items():
        if len(run) > 1 and (node := _recurrence(run, constants)):
            rolled[name] = node
            sequences[tuple(step.node.output[0] for step in run)] = node.output[0]
    for node in nodes:
        if node.op_type == "Concat" and (sequence := sequences.get(tuple(node.input))):
            if node.attribute[0].i == 0:
                rolled[node.output[0]] = helper.make_node(
                    "Squeeze", [sequence], node.output, node.name, axes=[1]
                )
    return [rolled.get(node.output[0], node) for node in nodes]


def _recurrence(run: list[_Step], constants: dict[str, Floats]) -> NodeProto | None:
    first, last, kept = run[0], run[-1].node, run[-1].kept
    forms = {(x.node.op_type, x.given, (x.kept or kept or ())[1:]) for x in run}
    if not kept or len(forms) > 1:
        return None
    w, b, r, c = (constants[name] for name in (*first.given[1:], *kept[1:]))
    if not (first.kept or np.array_equal(constants.get(first.constant, ()), c[None, None])):
        return None
    name = last.output[0]
    arrays = {"W": w.T[None], "R": r.T[None], "B": np.append(b, c)[None], "T": np.array([len(run)])}
    names = [f"{name}:neurofab:{key}" for key in arrays]
    constants.update(zip(names, arrays.values(), strict=True))
    inputs = [first.given.source, *names, first.kept.source if first.kept else ""]
    outputs = [f"{name}:neurofab:Y", name]
    return helper.make_node("RNN", inputs, outputs, last.name, activations=[last.op_type])


class _Matcher:
    def __init__(self, nodes: list[NodeProto], constants: dict[str, Floats]) -> None:
        self.makers, self.constants = {node.output[0]: node for node in nodes}, constants

    def operands(self, name: str, operator: str, count: int) -> list[str]:
        """Those of the node that gives `name`, if it is of this kind. Otherwise empty names."""
        node = self.makers.get(name) if name else None
        fits = node and (node.op_type, len(node.input)) == (operator, count)
        return list(node.input) if node and fits else [""] * count

    def number(self, name: str) -> int | None:
        array = self.constants.get(name)
        return array.item() if array is not None and array.size == 1 else None

    def dense(self, name: str) -> _Dense | None:
        product, bias = self.operands(name, "Add", 2)
        source, weights = self.operands(product, "MatMul", 2)
        ranks = [np.ndim(self.constants.get(each, 0)) for each in (weights, bias)]
        return _Dense(source, weights, bias) if ranks == [2, 1] else None

    def step(self, node: NodeProto) -> _Step | None:
        if node.op_type not in ("Tanh", "Relu"):
            return None
        kept, now = self.operands(node.input[0], "Add", 2)
        cut, squeezed = self.operands(now, "Squeeze", 2)
        whole, *limits = self.operands(cut, "Slice", 4)
        time, stop, *axes = map(self.number, (*limits, squeezed))
        if time is None or (stop, axes) != (time + 1, [0, 0]) or not (given := self.dense(whole)):
            return None
        return _Step(node, time, given, self.dense(kept), kept)
