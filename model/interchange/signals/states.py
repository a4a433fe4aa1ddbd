"""Which of a model's inputs are its state, and which output gives each one's next value."""

import re
from collections.abc import Sequence

import numpy as np

from .graph import Graph, Node
from .signal import Signal

Pairs = dict[int, int]  # from the index of an input to that of an output

_STATE_WORDS = {"h", "c", "hidden", "cell", "memory", "cache", "buffer"}
_BEFORE = {"in", "input", "prev", "previous", "old", "initial"}
_AFTER = {"out", "output", "next", "new", "final"}
_SHORT_NAMES = {f"{state}{end}": state for state in "hc" for end in "0nx"}  # PyTorch's manual's


def paired_by_name(inputs: Sequence[str], outputs: Sequence[str]) -> Pairs:
    """Such as h_in and h_out, h0 and hn, or state_in and state_out."""

    def subject(name: str, marks: set[str]) -> list[str]:
        words = re.findall(r"[a-z]+|\d+", _SHORT_NAMES.get(name.lower(), name.lower()))
        return [word for word in words if word not in marks]

    # A plant's model goes from `state` to `next_state`, and that state is measured.
    marked = [bool(re.search(r"states?.*_in|in(put)?_.*state", x.lower())) for x in inputs]
    later = [subject(name, _AFTER) for name in outputs]
    earlier = [subject(name, _BEFORE) for name in inputs]
    return {
        index: later.index(words)
        for index, words in enumerate(earlier)
        if (marked[index] or _STATE_WORDS.intersection(words))
        and later.count(words) == earlier.count(words) == 1
    }


def paired_by_gates(inputs: Sequence[Signal], outputs: Sequence[Signal]) -> Pairs:
    """The states of GRU and LSTM cells that a file spells out as products and gates."""
    graph, pairs = inputs[0].graph, {}
    results = [each.values.closed.sources for each in outputs]

    def reading(node: Node) -> list[int]:
        return [n for n, x in enumerate(inputs) if np.isin(x.values.sources, node.sources).any()]

    def making(node: Node, like: int) -> list[int]:
        return [
            n
            for n, sources in enumerate(results)
            if np.isin(node.numbers, sources).all() and len(sources) == inputs[like].width
        ]

    blends = [(x, _read(graph, x, "tanh")) for x in graph.nodes if _products(x) == 2]
    for node, new in blends:
        if not (new and _read(graph, node, "sigmoid") and len(kept := reading(node)) == 1):
            continue
        state = kept[0]
        found = dict.fromkeys(kept, making(node, state))
        if not _is_reset(graph, new[0]):  # an LSTM's c, whose h is a gate times tanh(c)
            shown = (x for x in graph.nodes if _products(x) == 1 and len(x.terms) == 1)
            for h in (x for x in shown if any(_reads(y, node) for y in _read(graph, x, "tanh"))):
                fitting = [n for n in reading(new[0]) if inputs[n].shape == inputs[state].shape]
                for index in [state - 1] if state - 1 in fitting else fitting[-1:]:
                    found[index] = making(h, index)
            if len(found) < 2:
                continue
        if all(found.values()):
            pairs.update({index: makers[-1] for index, makers in found.items()})
    return pairs


def _products(node: Node) -> int:
    return sum(len(term.factors) > 1 for term in node.terms)


def _read(graph: Graph, node: Node, activation: str) -> list[Node]:
    """The layers with this activation that the node reads."""
    return [each for each in graph.nodes_of(node.sources) if each.activation.name == activation]


def _reads(reader: Node, node: Node) -> bool:
    return bool(np.isin(node.numbers, reader.sources).any())


def _is_reset(graph: Graph, new: Node) -> bool:
    """Whether a gate acts on the new values, before or after their weights, as in a GRU."""
    products = [new, *(each for each in graph.nodes_of(new.sources) if len(each.terms) == 1)]
    gated = (x for x in products if _products(x) == 1 and _read(graph, x, "sigmoid"))
    return any(x is new or np.isin(x.sources, graph.inputs).any() for x in gated)
