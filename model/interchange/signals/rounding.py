"""A model's own quantisers, made part of the layer before them wherever that is exact."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...activations import DEFINITIONS, LINEAR, RELU, Activation, Floats
from ...coding import FEW_LEVELS, TABLE_LEVELS, Quantizer
from ...formats import Codes
from .affine import Affine
from .graph import DELAY, Graph, Node

_CLIPS = ("linear", "relu", "hardtanh")
_ON_A_CODE = 1e-6


def rounded(values: Affine, quantizer: Quantizer) -> Affine:
    """The values that the quantiser's codes stand for."""
    graph, maker = values.graph, values.maker
    if not maker or not (gains := values.terms[0].weights).all():
        return _rounded_sums(values, quantizer)
    sums, inner = Affine.sums_of(graph, maker), quantizer.before(gains, values.offset)
    if maker.quantizer:
        fused = _on_same_grid(maker.quantizer, inner)
    elif maker.sum_quantizer:
        fused = inner if inner.is_uniform else None
    elif maker.activation.name in _CLIPS:
        ends = (gains * end + values.offset for end in DEFINITIONS[maker.activation.name].limits)
        return _rounded_sums(sums.scaled(gains).shifted(values.offset), quantizer.within(*ends))
    else:
        fused = inner if maker.activation.never_falls and inner.levels <= FEW_LEVELS else None
    if not fused:
        return _rounded_sums(values, quantizer)
    return _with_quantizer(graph, maker, fused).scaled(gains).shifted(values.offset)


def after_quantizer(values: Affine, activation: Activation) -> Affine | None:
    """The activation of a layer's codes as part of that layer, if it can be one."""
    maker = values.maker if values.is_plain else None
    if not (maker and (quantizer := maker.quantizer) and maker.only_rounds):
        return None
    if activation == RELU:
        return with_narrower_codes(values.graph, maker, np.zeros(len(values)), np.array(np.inf))
    rounds_inputs = maker.is_selection and maker.depth == 1  # which takes no layer at all
    if rounds_inputs or not quantizer.is_uniform or quantizer.levels > TABLE_LEVELS:
        return None
    return Affine.sums_of(values.graph, maker).activated(activation, None, quantizer)


def with_narrower_codes(graph: Graph, maker: Node, low: Floats, high: Floats) -> Affine | None:
    """The node's outputs after a clip, if each limit is one of its codes or lies beyond them."""
    assert maker.quantizer
    quantizer, (least, most) = maker.quantizer, maker.quantizer.limits
    ends = np.array([np.maximum(low, least), np.minimum(high, most)])
    if (np.abs((quantizer(ends, computed=True) - ends) / quantizer.scale) > _ON_A_CODE).any():
        return None
    return _with_quantizer(graph, maker, quantizer.within(*ends))


def as_output(values: Affine) -> Affine:
    """The same values, plain. A quantiser's codes can stand for any multiple, so need no layer."""
    maker = None if values.is_plain else values.maker
    if not (maker and maker.quantizer and maker.only_rounds and values.terms[0].weights.all()):
        return values.closed
    gains, shift = values.terms[0].weights, values.offset
    sums = Affine.sums_of(values.graph, maker).scaled(gains).shifted(shift)
    return _rounded_sums(sums, maker.quantizer.before(1 / gains, -shift / gains)).closed


def input_quantizer(
    graph: Graph, hidden: Sequence[Node], last: Sequence[Node]
) -> tuple[Quantizer, Codes, list[Node]] | None:
    """Where the inputs are only rounded: how, the numbers that this gives, and the other nodes."""

    def reads_inputs(node: Node) -> bool:
        return bool((node.sources % DELAY < len(graph.inputs)).any())

    firsts = [each.numbers[0] for each in hidden if reads_inputs(each)]
    whole = list(graph.nodes_of(np.array(firsts, np.int64)))  # with the neurons that none reads
    if not whole or any(map(reads_inputs, last)):
        return None
    parts = [
        node.quantizer
        for node in whole
        if node.quantizer and node.only_rounds and Affine.sums_of(graph, node).is_plain
    ]
    sources = np.concatenate([node.sources for node in whole])
    order = np.argsort(sources)
    if len(parts) < len(whole) or len({each.mode for each in parts}) > 1:
        return None
    if not np.array_equal(sources[order], graph.inputs):
        return None
    numbers = np.concatenate([node.numbers for node in whole])
    others = [each for each in hidden if not reads_inputs(each)]
    return Quantizer.joined(parts).taken(order), numbers[order], others


def _rounded_sums(sums: Affine, quantizer: Quantizer) -> Affine:
    if sums.is_selection and not sums.graph.depth(sums.sources) and sums.terms[0].weights.all():
        # The inputs' own quantiser, if they get one, gives values in their units.
        gains, inputs = sums.terms[0].weights, Affine.of(sums.graph, sums.terms[0].factors[0])
        inner = inputs.activated(LINEAR, quantizer.before(gains, sums.offset))
        return inner.scaled(gains).shifted(sums.offset)
    return sums.activated(LINEAR if quantizer.limits[0].any() else RELU, quantizer)


def _with_quantizer(graph: Graph, node: Node, quantizer: Quantizer) -> Affine:
    sums = Affine.sums_of(graph, node)
    if node.only_rounds:
        return _rounded_sums(sums, quantizer)
    return sums.activated(node.activation, quantizer, node.sum_quantizer)


def _on_same_grid(first: Quantizer, second: Quantizer) -> Quantizer | None:
    """Both as one, if the second only renumbers the first's codes and clips them."""
    moves = second.coding.zero_points - first.coding.zero_points
    if not (
        np.allclose(first.scale, second.scale, rtol=1e-12, atol=0)
        and np.allclose(moves, np.rint(moves), rtol=0, atol=_ON_A_CODE)
    ):
        return None
    moves = np.rint(moves).astype(np.int64)
    low, high = ((each + moves).clip(second.low, second.high) for each in (first.low, first.high))
    if (first.low + moves > high).any() or (first.high + moves < low).any():
        return None
    return replace(first, zero=first.zero + moves, low=low, high=high)
