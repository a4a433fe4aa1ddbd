"""Recurrent layers: a simple RNN, a GRU and an LSTM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...activations import Floats
from ...coding import FLOAT_CURE
from ...errors import InputError
from ...network import MAX_LAYERS
from .affine import Affine, beside
from .clipping import clipped
from .combining import added, multiplied, subtracted
from .signal import NO_STREAM, Quantized, Signal

Function = Callable[[Signal], Signal]
Start = Signal | Floats | None  # a state before the first step. None is zero

ATTENTION = "attention is not supported: train with a GRU, an LSTM or a Conv1D in its place"


@dataclass(frozen=True, eq=False)
class Cell:
    """A simple RNN. Weights have the shape (inputs, gates * size), and h is the first state."""

    kernel: Floats
    recurrent: Floats
    bias: Floats
    recurrent_bias: Floats
    activation: Function

    gates: ClassVar[int] = 1
    states: ClassVar[int] = 1
    layers: ClassVar[int] = 1

    def __post_init__(self) -> None:
        arrays = self.kernel, self.recurrent, self.bias, self.recurrent_bias
        shapes = [each.shape[-1:] for each in arrays], [each.ndim for each in arrays]
        if shapes != ([(self.gates * self.size,)] * 4, [2, 2, 1, 1]):
            raise InputError("its weights do not fit one another: export the model again")
        if any(isinstance(each, Quantized) for each in arrays):
            raise InputError(f"a recurrent layer cannot keep quantised weights: {FLOAT_CURE}")

    @property
    def size(self) -> int:
        return len(self.recurrent)

    def step(self, x: Signal, states: Sequence[Signal]) -> list[Signal]:
        """The next states. All these signals have one axis."""
        return [self.activation(self._sums(x, states[0], 0))]

    def _given(self, x: Signal, gate: int) -> Signal:
        columns = slice(gate * self.size, (gate + 1) * self.size)
        return x.contracted(0, self.kernel[:, columns]).shifted(self.bias[columns])

    def _kept(self, h: Signal, gate: int) -> Signal:
        columns = slice(gate * self.size, (gate + 1) * self.size)
        return h.contracted(0, self.recurrent[:, columns]).shifted(self.recurrent_bias[columns])

    def _sums(self, x: Signal, h: Signal, gate: int) -> Signal:
        return added(self._given(x, gate), self._kept(h, gate))


@dataclass(frozen=True, eq=False)
class Gru(Cell):
    """The gates are in the order update, reset, new."""

    gate: Function
    resets_after: bool  # the recurrent weights, and not before them

    gates = 3
    layers = 5

    def step(self, x: Signal, states: Sequence[Signal]) -> list[Signal]:
        (h,) = states
        update, reset = (self.gate(self._sums(x, h, gate)) for gate in (0, 1))
        if self.resets_after:
            given = self._given(x, 2)
            given = given.holding(given.values.closed)
            new = added(given, multiplied(reset, self._kept(h, 2)))
        else:
            new = self._sums(x, multiplied(reset, h), 2)
        new = self.activation(new)
        new = new.holding(new.values.closed)
        return [added(multiplied(update, subtracted(h, new)), new)]


@dataclass(frozen=True, eq=False)
class Lstm(Cell):
    """The gates are in the order input, forget, new, output. The states are h and c."""

    gate: Function
    output_activation: Function
    limit: float | None = None  # of the size of c

    gates = 4
    states = 2
    layers = 5

    def step(self, x: Signal, states: Sequence[Signal]) -> list[Signal]:
        h, c = states
        new = self.activation(self._sums(x, h, 2))
        take, keep, show = (self.gate(self._sums(x, h, gate)) for gate in (0, 1, 3))
        c = added(multiplied(keep, c), multiplied(take, new)).shared()
        c = clipped(c, np.array(-self.limit), np.array(self.limit)).shared() if self.limit else c
        return [multiplied(show, self.output_activation(c)), c]


def recurred(
    cell: Cell, x: Signal, axis: int, starts: Sequence[Start]
) -> tuple[Signal, list[Signal]]:
    """h at each step, and the states after the last, as `repeated` gives them."""

    def step(now: Signal, states: Sequence[Signal]) -> list[Signal]:
        states = cell.step(now, states)
        return [*states, states[0]]

    repetition = Repetition(step, [cell.size] * len(starts), cell.layers, len(cell.kernel))
    (sequence,), states = repeated(repetition, x, axis, starts)
    return sequence, states


@dataclass(frozen=True)
class Repetition:
    """Any cell. Its step takes signals of one axis, and gives the next states, then its outputs."""

    step: Callable[[Signal, Sequence[Signal]], list[Signal]]
    sizes: Sequence[int]  # of the states
    layers: int = 1  # at least
    inputs: int | None = None  # None: the step checks them


def repeated(
    cell: Repetition, x: Signal, axis: int, starts: Sequence[Start]
) -> tuple[list[Signal], list[Signal]]:
    """The cell's outputs at each step, and the states after the last, which lack the time axis.

    `x` has three axes. The steps are along `axis`, and each step's inputs along the last.
    """
    x = as_sequence(x, axis)
    if cell.inputs not in (None, x.shape[-1]):
        raise InputError("its weights do not fit its input: export the model again")
    states = [_start(x, *each) for each in zip(starts, cell.sizes, strict=True)]
    if x.stepped and x.graph.stream:
        x.require_not_ahead()
    if cause := _why_unrolled(x, axis, states):
        outputs, states = _unrolled(cell, x.unstepped(cause), axis, states, cause)
    else:
        outputs, states = _looped(cell, x.values, states)
        x.graph.findings.recurs = x.graph.findings.crosses_steps = True
    x, steps = replace(x, stepped=not cause, ahead=0, whole=None), x.shape[axis] if cause else 1
    sequences = [replace(x, shape=(*x.shape[:2], len(y) // steps), values=y) for y in outputs]
    batch, batch_axis = x.shape[1 - axis], None if x.batch_axis is None else 0
    return sequences, [Signal((batch, len(each)), each, batch_axis) for each in states]


def as_sequence(x: Signal, axis: int) -> Signal:
    """A wrong guess at the batch is refused first, so that it shows nothing about time."""
    if x.batch_axis == 2:
        raise InputError("it takes the batch for a step's values: correct the order of the axes")
    x = x.along(axis)
    if x.shape[1 - axis] > 1 and x.batch_axis != 1 - axis:
        raise InputError("its batch does not fit its input: export the model again")
    return x


def _start(x: Signal, start: Start, size: int) -> Affine:
    if isinstance(start, Signal):
        start.require_no_ending()
        if start.stepped or start.width != size or start.shape[-1] != size:
            raise InputError(f"its first state is not {size} values a sample: export it again")
        return start.values
    rows = np.zeros((1, size)) if start is None else start.reshape(-1, start.shape[-1])
    if rows.shape[1] != size or np.ptp(rows, axis=0).any():
        raise InputError(f"its first state is not the same {size} values for each sample")
    return Affine(x.graph, rows[0].astype(np.float64))


def _is_port(state: Affine) -> bool:
    """Whether it is a state input of the model, unchanged."""
    nodes = list(state.graph.nodes_of(state.sources))
    return state.is_plain and not any(x.depth or x is state.graph.nodes[0] for x in nodes)


def _why_unrolled(x: Signal, axis: int, states: Sequence[Affine]) -> str | None:
    """A cell that is made once starts from zero at the first step, and runs at every step."""
    if not all(_is_port(x) or (x.is_constant and not x.offset.any()) for x in states):
        return "its first state is not zero"
    if axis != x.step_axis or x.first_step or x.ahead:
        return (
            "its steps are not those of the model's inputs, as after pooling or an uneven padding"
        )
    return None


def _vector(values: Affine) -> Signal:
    return Signal((len(values),), values, None)


def _next(
    cell: Repetition, x: Affine, states: Sequence[Affine]
) -> tuple[list[Affine], list[Affine]]:
    """The outputs and the next states."""
    results = [each.values.closed for each in cell.step(_vector(x), list(map(_vector, states)))]
    if list(map(len, results[: len(states)])) != list(cell.sizes):
        raise InputError("a state changes its size from step to step: keep it at one size")
    return results[len(states) :], results[: len(states)]


def _looped(
    cell: Repetition, x: Affine, starts: Sequence[Affine]
) -> tuple[list[Affine], list[Affine]]:
    graph = x.graph
    before = [
        Affine.of(graph, graph.add(each.offset)) if each.is_constant else each for each in starts
    ]
    outputs, after = _next(cell, x.selection, before)
    for old, new in zip(before, after, strict=True):
        graph.feed(old.sources, new.sources)
    return outputs, after


def _unrolled(
    cell: Repetition, x: Signal, axis: int, states: list[Affine], cause: str
) -> tuple[list[Affine], list[Affine]]:
    steps, graph, sequence = x.shape[axis], x.graph, []
    graph.findings.unrolls = True
    if graph.stream:
        raise InputError(f"{cause}, {NO_STREAM}: leave out --stream")
    if steps * cell.layers > MAX_LAYERS:
        raise InputError(
            f"{cause}, so its {steps:,} steps each need layers of their own, which is past the "
            f"limit of {MAX_LAYERS:,}: use fewer steps, a first state of zero, or causal padding"
        )
    inputs = x.values.selection
    for places in np.moveaxis(x.places, axis, 0):
        outputs, states = _next(cell, inputs.taken(places.ravel()), states)
        sequence.append(outputs)
    return [beside(each) for each in zip(*sequence, strict=True)], states
