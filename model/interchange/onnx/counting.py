"""How a Loop counts: it must run once for each step of a sequence, from the first to the last.

Its counters and conditions are matched by their form, and never run, as the length may be open.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnx import NodeProto, TensorProto

from ...errors import InputError
from ...wiring import MAX_STEPS
from ..signals.shapes import is_open
from ..signals.signal import Signal
from .node import Value
from .support import operator_of

COUNTER_TYPES = (TensorProto.INT32, TensorProto.INT64)
OUT_OF_ORDER = (
    "it uses its counter for more than to pick each step in turn, as a reversed layer does: "
    "train a recurrent layer that runs forwards"
)
NOT_COUNTED = (
    "its condition is more than a count of the steps, as when it depends on the data: "
    "train a recurrent layer that runs over all the steps"
)
_EXACT_TYPES = (*COUNTER_TYPES, TensorProto.FLOAT, TensorProto.DOUBLE)
_MOST_CONDITIONS = 16


class Count(NamedTuple):
    """The number of the round, from 0, plus two named numbers. An empty name is 0."""

    start: str
    added: str = ""


class Forms:
    """What the nodes of one graph do with whole numbers and truth values."""

    def __init__(self, nodes: Iterable[NodeProto], counters: Mapping[str, Count]) -> None:
        self.counts = dict(counters)
        self._copies: dict[str, str] = {}
        self._casts: dict[str, str] = {}
        self._logic: dict[str, tuple[str, str, str]] = {}
        for node in nodes:
            match operator_of(node), list(node.input), list(node.output), list(node.attribute):
                case "Identity", [x], [y], []:
                    self._copies[y], self._casts[y] = self.original(x), self.uncast(x)
                case "Cast", [x], [y], _ if _casts_exactly(node):
                    self._casts[y] = self.uncast(x)
                case "Add", [a, b], [y], []:
                    for count, added in ((self.count(a), b), (self.count(b), a)):
                        if count and not count.added:
                            self.counts[y] = Count(count.start, self.uncast(added))
                case "And" | "Less" as operator, [a, b], [y], []:
                    self._logic[y] = operator, a, b

    def original(self, name: str) -> str:
        return self._copies.get(name, name)

    def uncast(self, name: str) -> str:
        return self._casts.get(name, name)

    def count(self, name: str) -> Count | None:
        return self.counts.get(self.uncast(name))

    def conditions(self, name: str) -> tuple[list[tuple[str, str]], list[str]]:
        """What must all hold for it to be true: pairs of a lesser and a greater, and the rest."""
        pairs, others, names = [], [], [name]
        for each in map(self.original, names):
            if len(names) > _MOST_CONDITIONS:
                raise InputError(NOT_COUNTED)
            match self._logic.get(each):
                case "And", a, b:
                    names += a, b
                case "Less", a, b:
                    pairs.append((self.uncast(a), self.uncast(b)))
                case _:
                    others.append(each)
        return pairs, others


def _casts_exactly(node: NodeProto) -> bool:
    return any(each.name == "to" and each.i in _EXACT_TYPES for each in node.attribute)


@dataclass(frozen=True)
class Counting:
    """The names of all the numbers that decide which steps a Loop takes."""

    most: str  # rounds. Empty: no limit
    truths: Sequence[str]
    entry: Sequence[tuple[str, str]]  # it starts if each first is below its second
    limits: Sequence[tuple[Count, str]]  # it goes on while each count is below its limit
    strides: Sequence[str]  # of the counters
    picks: Sequence[Count]

    @property
    def names(self) -> list[str]:
        counts = [*self.picks, *(count for count, _ in self.limits)]
        pairs = [name for pair in (*self.entry, *counts) for name in pair]
        limits = [limit for _, limit in self.limits]
        return list(filter(None, [self.most, *self.truths, *self.strides, *limits, *pairs]))

    def check(self, values: Mapping[str, Value], steps: int) -> None:
        def number(name: str, fault: str, top: float = 1 << 31) -> int:
            if not name:
                return 0
            x = values[name]
            if isinstance(x, Signal) or x.size != 1 or not abs(x.item()) < top or x.item() % 1:
                raise InputError(fault)
            if x.ndim and fault == OUT_OF_ORDER:  # a Gather would keep the time axis
                raise InputError("its counter is not a scalar: export the model again")
            size = int(x.item())
            if is_open(abs(size)) and not (is_open(steps) and abs(size - steps) <= MAX_STEPS):
                raise InputError(fault)
            return size

        if any(number(each, OUT_OF_ORDER) != 1 for each in self.strides) or any(
            number(start, OUT_OF_ORDER) + number(added, OUT_OF_ORDER) for start, added in self.picks
        ):
            raise InputError(OUT_OF_ORDER)
        rounds = [number(self.most, NOT_COUNTED, float("inf"))] if self.most else []
        for count, limit in self.limits:
            first = sum(number(each, NOT_COUNTED) for each in count)
            rounds.append(max(number(limit, NOT_COUNTED) - first, 0) + 1)
        holds = [number(each, NOT_COUNTED) for each in self.truths]
        for lesser, greater in self.entry:
            low, high = number(lesser, NOT_COUNTED), number(greater, NOT_COUNTED)
            holds.append(low < (min(high, 1) if is_open(high) else high))
        if not all(holds) or min(rounds, default=0) != steps:
            raise InputError(
                "it does not run once for each step of its sequence: "
                "train a recurrent layer that runs over all the steps"
            )
