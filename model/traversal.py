"""The one walk over a network's wiring, for floats, codes and derivatives alike.

Arrays here have one row for each *sample*, which is one step of one sequence. The rows of a step
stand together, so a delay is a shift by whole steps.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .wiring import Operand, Tap, Wiring, width_of

Array = NDArray[Any]
Compute = Callable[[int, Array], Array]  # from a layer's index and its operand to its outputs
_BLOCK_VALUES = 300_000  # no power of two, whose rows would compete for the same cache lines
_LEAST_BLOCK_ROWS = 128
_MOST_BLOCK_VALUES = 1 << 22  # of long sequences, whose blocks would else have too many samples
_WINDOW_THRIFT = 32  # a long window has many taps, and each takes time in every block
_MANY_PARTS = 8


@dataclass(frozen=True)
class Batch:
    """Samples that are computed together. A walk leaves the state for the next batch in `past`."""

    inputs: Array
    sequences: int  # the samples in one step
    answers: slice  # which of all the batches' answers these give
    past: dict[int, Array] = field(default_factory=dict)  # the latest samples of delayed values


def row_blocks(count: int, sizes: Sequence[int], multiple: int = 1) -> list[slice]:
    """Slices of `count` rows, each small enough that a layer's values stay in cache."""
    widest = max(sizes)
    step = max(_BLOCK_VALUES // widest, min(_LEAST_BLOCK_ROWS, _MOST_BLOCK_VALUES // widest))
    step = max(step // multiple, 1) * multiple
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def whole_batch(wiring: Wiring, rows: Array) -> Batch:
    """`rows` are vectors. With state they are consecutive steps, or (sequences, steps, inputs)."""
    if wiring.stateful and rows.ndim == 2:
        return Batch(rows, 1, slice(0, len(rows)))
    if not wiring.stateful and wiring.steps == 1:
        return Batch(rows, len(rows), slice(0, len(rows)))
    steps = rows.shape[1] if wiring.stateful else wiring.steps
    samples = rows.reshape(len(rows), steps, wiring.sizes[0]).swapaxes(0, 1)
    answers = slice(0, len(rows) * (steps if wiring.stateful else 1))
    return Batch(samples.reshape(-1, wiring.sizes[0]), len(rows), answers)


def batches(wiring: Wiring, rows: Array) -> Iterator[Batch]:
    """The same in pieces, which must be walked in order."""
    if wiring.stateful:
        whole = whole_batch(wiring, rows)
        sizes = [*wiring.sizes, *(width_of(each) // _WINDOW_THRIFT for each in wiring.reads)]
        for block in row_blocks(len(whole.inputs), sizes, max(whole.sequences, 1)):
            yield Batch(whole.inputs[block], whole.sequences, block, whole.past)
        return
    for block in row_blocks(len(rows), [wiring.steps * size for size in wiring.sizes]):
        yield Batch(whole_batch(wiring, rows[block]).inputs, block.stop - block.start, block)


def some_rows(wiring: Wiring, rows: Array, count: int) -> Array:
    """At most `count`, evenly spread. With state, they are the first steps of some sequences."""
    if wiring.stateful and rows.ndim == 2:
        return rows[:count]
    if wiring.stateful:
        rows = rows[:, :count]
        count //= rows.shape[1]
    count = min(count, len(rows))
    return rows[np.arange(count) * len(rows) // count]


def answer_count(rows: Array) -> int:
    return int(np.prod(rows.shape[:-1]))


def arranged(answers: Array, rows: Array) -> Array:
    """The batches' answers, with the leading axes of the `rows` that they came from."""
    if rows.ndim < 3:
        return answers
    return answers.reshape(rows.shape[1], len(rows), *answers.shape[1:]).swapaxes(0, 1)


def by_vector(samples: Array, batch: Batch) -> Array:
    """Something that each sample of a value has, with a row for each sequence: as inputs come."""
    steps = samples.reshape(-1, batch.sequences, samples.shape[1])
    return steps.swapaxes(0, 1).reshape(batch.sequences, -1)


def outputs_of(wiring: Wiring, values: Sequence[Array]) -> Array:
    return _joined([values[tap.value] for tap in wiring.output])


def walk(
    wiring: Wiring,
    batch: Batch,
    known: Sequence[Array],
    compute: Compute,
    in_loops: Compute | None = None,
) -> list[Array]:
    """Every value, from the `known` first ones: at least the batch's inputs.

    `compute` is called once for each other layer, in order, on all of its samples. A loop's values
    are found before that, step by step, with `in_loops`.
    """
    values = list(known)
    if wiring.is_chain:  # training on small batches would spend a third of its time on the tape
        for index in range(len(known) - 1, len(wiring.reads)):
            values.append(compute(index, values[-1]))
        return values
    tape = _Tape(wiring, batch)
    for value, samples in enumerate(known):
        tape.record(value, samples)
    for index in range(len(known) - 1, len(wiring.reads)):
        if index + 1 not in tape.values:
            for loop in (each for each in wiring.loops if index in each):
                _step_through(tape, range(index, loop.stop), in_loops or compute)
        values.append(compute(index, _joined(tape.parts(index))))
        if index + 1 not in tape.values:
            tape.record(index + 1, values[-1])
    for value, depth in enumerate(wiring.depths):
        if depth and wiring.stateful:
            batch.past[value] = tape.values[value][-depth * batch.sequences :].copy()
    return values


def walk_back(
    wiring: Wiring,
    batch: Batch,
    by_outputs: Array,
    pull: Callable[[int, Array, slice], Array | None],
) -> list[Array]:
    """A quantity's derivative by each value, from that by the outputs.

    `pull(index, by_values, samples)` turns the derivative by some samples of a layer's outputs into
    that by its operand. It is called once for each sample of each layer, and may give None for a
    derivative that nobody wants.
    """
    if wiring.is_chain:
        found = [by_outputs]
        for index in reversed(range(len(wiring.reads))):
            by_operand = pull(index, found[-1], slice(None))
            found.append(np.zeros(batch.inputs.shape) if by_operand is None else by_operand)
        return found[::-1]
    tape = _Tape(wiring, Batch(batch.inputs, batch.sequences, batch.answers), by_outputs.dtype)
    for tap, part in split(wiring.output, by_outputs):
        tape.values[tap.value] = part
    index = len(wiring.reads) - 1
    while index >= 0:
        loop = next((each for each in wiring.loops if index in each), None)
        layers = range(index, loop.start - 1, -1) if loop else [index]
        for samples in reversed(tape.steps()) if loop else [slice(None)]:
            for each in layers:
                by_operand = pull(each, tape.current(each + 1)[samples], samples)
                if by_operand is not None:
                    tape.add(each, by_operand, samples)
        index = layers[-1] - 1
    return list(map(tape.current, range(len(wiring.sizes))))


class _Tape:
    """Each value's samples, after as many earlier ones as its taps reach back."""

    def __init__(self, wiring: Wiring, batch: Batch, dtype: Any = np.float64) -> None:
        self._wiring, self._batch, self._dtype = wiring, batch, dtype
        self.values: dict[int, Array] = {}

    def samples(self, value: int) -> int:
        is_stepped = value <= self._wiring.stepped_layers
        return len(self._batch.inputs) if is_stepped else self._batch.sequences

    def steps(self) -> list[slice]:
        size = max(self._batch.sequences, 1)
        return [slice(start, start + size) for start in range(0, self.samples(0), size)]

    def record(self, value: int, samples: Array) -> None:
        if depth := self._wiring.depths[value]:
            past = self._batch.past.get(value)
            if past is None:
                past = np.zeros((depth * self._batch.sequences, samples.shape[1]), samples.dtype)
            samples = np.concatenate([past, samples])
        self.values[value] = samples

    def current(self, value: int) -> Array:
        """The batch's own samples of a value, which begin as zeros."""
        if value not in self.values:
            shape = self.samples(value), self._wiring.sizes[value]
            self.record(value, np.zeros(shape, self._dtype))
        samples = self.values[value]
        return samples[len(samples) - self.samples(value) :]

    def parts(self, index: int) -> list[Array]:
        """Views of what a layer's taps read."""
        count, parts = self.samples(index + 1), []
        for tap in self._wiring.reads[index]:
            samples = self.values[tap.value]
            end = len(samples) - tap.delay * self._batch.sequences
            parts.append(samples[end - count : end, tap.start : tap.stop])
        return parts

    def add(self, index: int, operand: Array, samples: slice) -> None:
        """Adds to what a layer's taps read."""
        wiring = self._wiring
        for tap in wiring.reads[index]:
            self.current(tap.value)
        pieces = split(wiring.reads[index], operand)
        for view, (_, piece) in zip(self.parts(index), pieces, strict=True):
            view[samples] += piece


def _step_through(tape: _Tape, layers: range, compute: Compute) -> None:
    results = [tape.current(index + 1) for index in layers]
    work = list(zip(layers, map(tape.parts, layers), results, strict=True))
    for step in tape.steps():
        for index, parts, result in work:
            result[step] = compute(index, _joined([part[step] for part in parts]))


def _joined(parts: Sequence[Array]) -> Array:
    if len(parts) > _MANY_PARTS:  # narrow ones are quicker to write as rows
        return np.concatenate([each.T for each in parts]).T
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def split(operand: Operand, columns: Array) -> Iterator[tuple[Tap, Array]]:
    """Each tap, with its own columns of an operand."""
    start = 0
    for tap in operand:
        yield tap, columns[:, start : start + tap.width]
        start += tap.width
