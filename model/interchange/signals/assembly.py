"""From a reader's graph to a network: only what the outputs need, in an order fit to run."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from heapq import heapify, heappop, heappush
from itertools import pairwise

import numpy as np

from ...errors import InputError
from ...formats import Codes
from ...layers import Elementwise, Layer
from ...network import Network, check_size
from ...wiring import Operand, Tap, Wiring
from .affine import Affine
from .graph import DELAY, NOTHING, Block, Graph, Node, Term
from .rounding import as_output, input_quantizer
from .signal import Signal


def assembled(outputs: Sequence[Signal], steps: int) -> Network:
    """The network whose outputs are these signals' values, side by side."""
    first, graph = outputs[0], outputs[0].graph
    if first.values.is_plain and len(outputs) == 1:
        if np.array_equal(first.values.sources, graph.inputs):
            raise InputError("the model has no dense layer")
    wanted = graph.resolved(np.concatenate([as_output(each.values).sources for each in outputs]))
    hidden, last = _needed(graph, wanted)
    quantizer = None
    if found := input_quantizer(graph, hidden, last):
        graph = copy(graph)
        quantizer, graph.inputs, hidden = found
    hidden, last = _ordered(graph, _merged(hidden), last, steps), _merged(last, neighbours=True)
    check_size(0, len(hidden) + len(last))
    layers, wiring = _layers(graph, hidden, last, steps)
    softmax = first.ending == "softmax"
    return Network(layers, softmax, wiring, None if softmax else first.ending, quantizer)


def _without_states(graph: Graph, node: Node) -> Node:
    if not graph.feeds:
        return node
    if not node.block:
        terms = (x._replace(factors=tuple(map(graph.resolved, x.factors))) for x in node.terms)
        return replace(node, terms=tuple(terms))
    sources = graph.resolved(node.block.sources)
    block = Block.zeros(sources, len(node.bias))
    block.add(node.block._replace(sources=sources))
    return replace(node, block=block)


def _needed(graph: Graph, wanted: Codes) -> tuple[list[Node], list[Node]]:
    """The hidden and the output layers, without the neurons that no output depends on."""
    nodes = [_without_states(graph, node) for node in graph.nodes]
    live, read = np.zeros(graph.size, dtype=bool), np.zeros(graph.size, dtype=bool)
    live[wanted % DELAY] = True
    done = np.zeros_like(live)
    while (live != done).any():  # a recurrence takes more than one round
        for node in reversed(nodes):
            new = np.flatnonzero(live[node.numbers] & ~done[node.numbers])
            if len(new):
                done[node.numbers[new]] = True
                numbers = node.taken(new).sources % DELAY
                live[numbers] = read[numbers] = True
    read[graph.inputs] = read[wanted[wanted >= DELAY] % DELAY] = True
    is_read = np.array([read[node.numbers].any() for node in nodes])
    owners = graph.owners(wanted)
    owners[is_read[owners]] = -1  # an output layer is read by none, so these need a copy
    last = []
    for run in np.split(np.arange(len(wanted)), np.flatnonzero(np.diff(owners)) + 1):
        sources, node = wanted[run], nodes[owners[run[0]]]
        if owners[run[0]] < 0:
            is_whole = all(each.quantizer for each in graph.nodes_of(sources))
            terms = Affine.of(graph, sources).terms
            last.append(Node(sources, np.zeros(len(run)), None, terms, whole_weights=is_whole))
        else:
            last.append(node.taken(sources - node.numbers[0]))
    hidden = [node for node, used in zip(nodes[1:], is_read[1:], strict=True) if used]
    return [node.taken(np.flatnonzero(live[node.numbers])) for node in hidden], last


def _merged(nodes: Sequence[Node], neighbours: bool = False) -> list[Node]:
    """Dense layers with the same sources and activation as one, such as the gates of a cell."""
    groups: dict[object, list[Node]] = {}
    for index, node in enumerate(nodes):
        key: object = index
        if node.block and not (node.quantizer or node.sum_quantizer):
            key = node.block.sources.tobytes(), node.activation, node.whole_weights
        if neighbours and key in groups and key != next(reversed(groups)):
            key = index
        groups.setdefault(key, []).append(node)
    return [_side_by_side(group) for group in groups.values()]


def _side_by_side(nodes: Sequence[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    sources, matrices, links = zip(*(node.block for node in nodes if node.block), strict=True)
    return replace(
        nodes[0],
        numbers=np.concatenate([node.numbers for node in nodes]),
        bias=np.concatenate([node.bias for node in nodes]),
        block=Block(sources[0], np.hstack(matrices), np.hstack(links)),
    )


def _positions(graph: Graph, hidden: Sequence[Node]) -> tuple[Codes, Codes]:
    """For each number, the value that holds it, and its place in there."""
    values, places = np.zeros((2, graph.size), dtype=np.int64)
    for value, numbers in enumerate([graph.inputs, *(node.numbers for node in hidden)]):
        values[numbers], places[numbers] = value, np.arange(len(numbers))
    return values, places


def _ordered(graph: Graph, hidden: list[Node], last: list[Node], steps: int) -> list[Node]:
    """Each after what it reads, but for recurrence. In a sequence, those of every step first."""
    check_size(0, len(hidden))
    values, count = _positions(graph, hidden)[0], len(hidden) + 1
    now, past = np.zeros((2, count + 1, count), dtype=bool)  # by reader; the outputs are the last
    for reader, node in enumerate([*hidden, *last], 1):
        sources, reader = node.sources, min(reader, count)
        now[reader, values[sources[sources < DELAY]]] = True
        past[reader, values[sources[sources >= DELAY] % DELAY]] = True
    if not past.any():
        return hidden
    reaches = (now | past)[:count] | np.eye(count, dtype=bool)
    for value in range(count):
        reaches[reaches[:, value]] |= reaches[value]
    is_late = ((reaches[past.any(axis=0)].sum(axis=0) == 0) & (steps > 1)).tolist()
    waits = now[:count] | (reaches & ~reaches.T)
    waits[:, 0] = False
    ready = [(is_late[value], value) for value in range(1, count) if not waits[value].any()]
    heapify(ready)
    order = []
    while ready:
        value = heappop(ready)[1]
        order.append(hidden[value - 1])
        readers = np.flatnonzero(waits[:, value])
        waits[:, value] = False
        for reader in readers[~waits[readers].any(axis=1)].tolist():
            heappush(ready, (is_late[reader], reader))
    return order


def _layers(
    graph: Graph, hidden: list[Node], last: list[Node], steps: int
) -> tuple[list[Layer], Wiring]:
    nodes, (values, places) = [*hidden, *last], _positions(graph, hidden)
    sizes = [len(graph.inputs), *(len(node.bias) for node in nodes)]
    is_chain = (steps, len(last)) == (1, 1) and all(
        (node.block or node.is_selection)
        and (node.sources < DELAY).all()
        and (values[node.sources] == value).all()
        for value, node in enumerate(nodes)
    )
    if is_chain:
        check_size(sum((inputs + 1) * neurons for inputs, neurons in pairwise(sizes)))
        before = [graph.inputs, *(node.numbers for node in hidden)]
        return list(
            map(_finished, map(_on_all_of, before, nodes, strict=True), nodes, strict=True)
        ), Wiring.chain(sizes)
    layers, reads = [], []
    for node in nodes:
        if node.block and len(sources := node.block.sources):
            numbers = sources % DELAY
            order = np.lexsort((places[numbers], -(sources // DELAY), values[numbers]))
            layer, sources = Layer(node.block.matrix[order], node.bias), sources[order]
        else:
            layer, sources = _elementwise(graph, node)
        layers.append(_finished(layer, node))
        numbers = sources % DELAY
        reads.append(_taps(values[numbers], places[numbers], sources // DELAY))
    return layers, Wiring(tuple(sizes), tuple(reads), len(last), steps)


def _finished(sums: Layer, node: Node) -> Layer:
    return replace(
        sums,
        activation=node.activation,
        sum_quantizer=node.sum_quantizer,
        quantizer=node.quantizer,
        whole_weights=node.whole_weights,
    )


def _on_all_of(numbers: Codes, node: Node) -> Layer:
    """The node as a dense layer that reads these numbers, as in a chain."""
    if node.block and np.array_equal(node.block.sources, numbers):
        return Layer(node.block.matrix, node.bias)
    block = Block.zeros(numbers, len(node.bias))
    if node.block:
        block.add(node.block)
    for term in node.terms:
        block.add_term(term)
    rows = np.searchsorted(block.sources, numbers)
    return Layer(block.matrix[rows], node.bias)


def _elementwise(graph: Graph, node: Node) -> tuple[Layer, Codes]:
    """The layer, and the sources of its operand."""
    terms: Sequence[Term] = node.terms or Affine(graph, node.bias).selection.terms
    terms = sorted(terms, key=lambda term: -len(term.factors))
    second = [term.factors[1] for term in terms if len(term.factors) > 1]
    sources = np.concatenate([*(term.factors[0] for term in terms), *second])
    layer = Elementwise(np.array([x.weights for x in terms]), node.bias, products=len(second))
    return layer, np.where(sources == NOTHING, graph.inputs[0], sources)


def _taps(values: Codes, places: Codes, delays: Codes) -> Operand:
    breaks = (np.diff(values) != 0) | (np.diff(places) != 1) | (np.diff(delays) != 0)
    starts = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(values)]
    return tuple(
        Tap(int(values[start]), int(places[start]), int(places[stop - 1]) + 1, int(delays[start]))
        for start, stop in pairwise(starts)
    )
