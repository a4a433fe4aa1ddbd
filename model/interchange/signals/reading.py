"""What a vector is for a model: which axes of its inputs are the batch and the time.

A file seldom says so. The model is therefore followed with each likely choice, and what it does
along the axes decides.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...files.reading import shortened, shown
from ...network import Network
from ...prequantized import FLOAT_CURE
from ...progress import log
from ...wiring import MAX_STEPS
from .affine import Affine
from .assembly import assembled
from .combining import flat
from .graph import Findings, Graph, delayed
from .shapes import ANY_BATCH, ANY_STEPS, Shape, describe
from .signal import Signal
from .states import Pairs, paired_by_gates, paired_by_name

NO_STEPS = (
    "the model has no steps for --stream to run through: "
    "use --window N to give it the last N steps as its inputs"
)


class Port(NamedTuple):
    name: str
    shape: Shape  # with ANY_BATCH for each size that is open
    whole: tuple[int, int] | None = None  # the limits of its type, if that is an integer


class Axes(NamedTuple):
    """Of the input with the most axes. Others follow it."""

    batch: int | None
    time: int | None = None


class LocatedError(InputError):
    """A fault at some point of a model. The reading that gets furthest names the true one."""

    def __init__(self, message: str, position: float = np.inf) -> None:
        super().__init__(message)
        self.position = position


@dataclass(frozen=True)
class Model:
    """What a file's reader knows before it follows the model."""

    inputs: Sequence[Port]
    outputs: Sequence[str]
    follow: Callable[[list[Signal]], list[Signal]]  # from the inputs to the outputs
    widest: int  # the most values that the inputs may have
    batch_first: bool = False  # for certain
    is_recurrent: bool = False
    states: Pairs = field(default_factory=dict)  # those that start and end a recurrent layer

    @property
    def data(self) -> list[Port]:
        return [port for index, port in enumerate(self.inputs) if index not in self.states]

    @property
    def lead(self) -> Port:
        return max(self.data, key=lambda port: len(port.shape))


def read_network(model: Model, stream: bool) -> Network:
    model = _with_states(model)
    network = _Search(model, stream).network()
    if model.states:
        pairs = [(model.inputs[i].name, model.outputs[o]) for i, o in sorted(model.states.items())]
        names = shortened([f"{shown(new)} feeds {shown(old)}" for old, new in pairs])
        log.warning(f"The core keeps the model's state, which starts at zero: {names}")
    return network


def _with_states(model: Model) -> Model:
    if len(model.inputs) == 1:
        return replace(model, states={})
    states = paired_by_name([port.name for port in model.inputs], model.outputs) | model.states
    if not states and not model.is_recurrent:
        search = _Search(model, False)
        for axes in search.flat_choices()[:1]:
            try:
                inputs = search.inputs(axes, 0, False)
                states = paired_by_gates(inputs, model.follow(inputs))
            except InputError:
                break  # the reading itself will name it
    return replace(model, states=states if len(states) < len(model.inputs) else {})


class _Attempt(NamedTuple):
    findings: Findings
    outputs: list[Signal]
    error: InputError | None = None


class _Search:
    def __init__(self, model: Model, stream: bool) -> None:
        self.model, self.stream, self.shape = model, stream, model.lead.shape
        self.open = [axis for axis, size in enumerate(self.shape) if size == ANY_BATCH]

    def network(self) -> Network:
        if len(self.open) > 1:
            return self._on_open_steps()
        for axes, attempt in self._timed_attempts():
            if self._fits_steps(attempt):
                try:
                    return self._finished(attempt, stepped=True)
                except InputError as error:
                    attempt = attempt._replace(error=error)
            return self._on_fixed_steps(axes, attempt)
        failures = []
        for axes in self.flat_choices():
            try:
                return self._flat(axes)
            except InputError as error:
                failures.append(error)
        raise max(failures, key=lambda error: getattr(error, "position", -1))

    def flat_choices(self) -> list[Axes]:
        """A fixed matrix does not say whether samples are rows or columns, but a product does."""
        shape = self.shape
        if self.model.batch_first or self.open:
            return [Axes(self.open[0] if self.open else 0)] * (len(self.open) < 2)
        if len(shape) == 1 or shape[0] == 1:
            return [Axes(None)]
        return [Axes(0), Axes(1 if shape[1] > 1 else None)][: 2 if len(shape) < 4 else 1]

    def _timed_choices(self) -> Iterator[Axes]:
        shape, model = self.shape, self.model
        batches = [axes.batch for axes in self.flat_choices()]
        if not model.is_recurrent:
            batches = batches[:1]
        elif len(shape) == 2 and not (self.open or model.batch_first or None in batches):
            batches.append(None)
        for batch in batches:
            others = [axis for axis in range(len(shape)) if axis != batch]
            wide = [axis for axis in others if shape[axis] > 1]
            if len(others) > 1 and len(wide) < 3:
                # One step is a sequence only where a stream is asked for.
                is_one_step = self.stream and len(wide) < 2
                yield from (Axes(batch, axis) for axis in (others if is_one_step else wide))
        if self.open and not model.batch_first:  # the one open axis may be the time
            batch = [axis for axis in range(min(len(shape) - 1, 2)) if shape[axis] != ANY_BATCH]
            yield Axes(None, self.open[0])
            yield from (Axes(axis, self.open[0]) for axis in batch if shape[axis] > 1)

    def _timed_attempts(self) -> Iterator[tuple[Axes, _Attempt]]:
        """Those along whose time axis something slides, then those that only map each step."""
        weaker = []
        for axes in self._timed_choices():
            assert axes.time is not None
            is_open = axes.time in self.open
            attempt = self._attempt(axes, ANY_STEPS if is_open else self.shape[axes.time])
            if attempt.findings.slides and attempt.error and not attempt.findings.recurs:
                weaker.insert(0, (axes, attempt))
            elif attempt.findings.slides:
                yield axes, attempt
            elif attempt.findings.maps_steps and not is_open and not attempt.error:
                weaker.append((axes, attempt))
        yield from weaker

    def _fits_steps(self, attempt: _Attempt) -> bool:
        """Whether the network should take its inputs step by step."""
        findings = attempt.findings
        if attempt.error:
            return False
        if self.model.states and not self.stream:
            return findings.recurs
        return attempt.outputs[0].graph.stream or findings.recurs or not findings.crosses_steps

    def _on_open_steps(self) -> Network:
        orders = [self.open, self.open[::-1]][: 1 if self.model.batch_first else 2]
        attempts = [self._attempt(Axes(*x), ANY_STEPS) for x in orders if len(self.open) == 2]
        for attempt in sorted(attempts, key=lambda each: not each.findings.slides):
            if attempt.findings.slides or (attempt.findings.maps_steps and len(self.shape) > 2):
                return self._finished(attempt, stepped=True)
        if len(self.shape) > 2 and attempts and attempts[0].error:
            raise attempts[0].error
        raise InputError(
            f"input {shown(self.model.lead.name)} has no fixed size for a step or a sample: "
            f"export it with a fixed size on every axis but the batch and the time"
        )

    def _on_fixed_steps(self, axes: Axes, timed: _Attempt) -> Network:
        """All the steps at once. Where that is too large, one by one may still serve."""
        if timed.error and (self.stream or axes.time in self.open):
            raise timed.error
        try:
            return self._flat(axes)
        except InputError:
            if not timed.findings.recurs and (timed.error or self.model.states):
                raise
        return self._finished(timed, stepped=True)

    def _flat(self, axes: Axes) -> Network:
        """All inputs at once, unless a flat input turns out to be a sequence."""
        attempt, (port, *others) = self._attempt(axes, 0), self.model.data
        length = attempt.findings.length
        is_sequence = length > 0 if self.stream else length > 1 and attempt.findings.unrolls
        if is_sequence and axes.time is None and not (others or self._width(port, axes) % length):
            cut = self._attempt(axes, length)
            if cut.findings.recurs or (cut.findings.slides and self.stream):
                return self._finished(cut, stepped=True)
        if self.stream and not (attempt.error or self.model.states):
            raise LocatedError(NO_STEPS)
        return self._finished(attempt, stepped=False)

    def _attempt(self, axes: Axes, steps: int) -> _Attempt:
        stream = steps > 0 and (self.stream or steps == ANY_STEPS or bool(self.model.states))
        findings = Findings()
        try:
            inputs = self.inputs(axes, steps, stream)
            findings = inputs[0].graph.findings
            return _Attempt(findings, self._without_states(inputs, self.model.follow(inputs)))
        except InputError as error:
            return _Attempt(findings, [], error)

    def _axes_of(self, port: Port, lead: Axes) -> Axes:
        shape = port.shape
        if port in self.model.data and len(shape) == len(self.shape):
            if all(axis is None or shape[axis] == self.shape[axis] for axis in lead):
                return lead
        if lead.batch is None:
            return Axes(None)
        fitting = [axis for axis, size in enumerate(shape) if size == self.shape[lead.batch]]
        is_stacked = len(shape) == 3 and port not in self.model.data and 1 in fitting
        return Axes(1 if is_stacked else next(iter(fitting), None))

    @staticmethod
    def _width(port: Port, axes: Axes) -> int:
        return prod(size for axis, size in enumerate(port.shape) if axis not in axes)

    def inputs(self, lead: Axes, steps: int, stream: bool) -> list[Signal]:
        """With `steps`, the graph's inputs are those of one step."""
        model = self.model
        axes = [self._axes_of(port, lead) for port in model.inputs]
        data = [index for index in range(len(axes)) if index not in model.states]
        timed = all(axes[index].time is not None for index in data)
        if steps and lead.time is not None and not timed:
            raise InputError("an input has no steps, as the others have: leave out --stream")
        if MAX_STEPS < steps != ANY_STEPS:
            raise InputError(f"{steps:,} steps are past the limit of {MAX_STEPS:,}")
        widths = list(map(self._width, model.inputs, axes))
        lengths = [
            1 if each.time is None or steps else port.shape[each.time]
            for port, each in zip(model.inputs, axes, strict=True)
        ]
        for port, width, length in zip(model.inputs, widths, lengths, strict=True):
            if width * length > model.widest:
                raise InputError(
                    f"input {shown(port.name)} of shape {describe(port.shape)} is past the limit of "
                    f"{model.widest:,} values that the file's weights can take: export it again"
                )
        count = sum(widths[index] * lengths[index] for index in data)
        is_cut = steps and lead.time is None
        graph = Graph(count // steps if is_cut else count, steps, stream)
        numbers = graph.inputs
        if is_cut:
            numbers = delayed(numbers, np.arange(steps)[::-1, None])
        # Where all inputs are sequences, those of one step stand together.
        rows = lengths[data[0]] if timed else 1
        numbers, start, signals = numbers.reshape(rows, -1), 0, []
        for index, (port, (batch, time)) in enumerate(zip(model.inputs, axes, strict=True)):
            size = widths[index] * lengths[index]
            if index in model.states:
                sources = graph.add(np.zeros(size))
            else:
                sources = numbers[:, start : start + size // rows].ravel()
                start += size // rows
            shape = tuple(steps if steps and n == time else x for n, x in enumerate(port.shape))
            is_stepped = bool(steps) and time is not None
            x = Signal(shape, Affine.of(graph, sources), batch, time, is_stepped, whole=port.whole)
            if time is not None:
                order = np.argsort(np.moveaxis(x.places, time, 0).ravel())
                x = replace(x, values=x.values.taken(order))
            signals.append(x)
        return signals

    def _without_states(self, inputs: list[Signal], outputs: list[Signal]) -> list[Signal]:
        """Feeds the states back. If the model has no other output, its first state is one."""
        graph, states = inputs[0].graph, self.model.states
        for before, after in ((inputs[i], outputs[o]) for i, o in states.items()):
            after.require_no_ending()
            if before.width != after.width or after.roundings:
                raise InputError(
                    f"a state comes in as {describe(before.shape)} and leaves as "
                    f"{describe(after.shape)}: export both in float, with one shape"
                )
            sources = before.values.sources
            if graph.steps > 1 and not all(each in graph.feeds for each in sources.tolist()):
                raise InputError("a state does not start a recurrent layer: export it for one step")
            graph.feed(sources, after.values.closed.sources)
        kept = [x for index, x in enumerate(outputs) if index not in states.values()] or outputs[:1]
        for x in kept:
            x.require_not_ahead()
            if len(kept) > 1 and x.ending:
                raise LocatedError(
                    "one of several heads ends in a Softmax or ArgMax, which can only be over all "
                    "the outputs: export that head's scores"
                )
            if x.roundings != kept[0].roundings:
                raise InputError(f"a quantised model must be one chain of layers: {FLOAT_CURE}")
        return kept

    def _finished(self, attempt: _Attempt, stepped: bool) -> Network:
        if attempt.error:
            raise attempt.error
        graph, outputs = attempt.outputs[0].graph, attempt.outputs
        is_sequence = stepped and not graph.stream and attempt.findings.crosses_steps
        if is_sequence:
            if any(x.ending and x.stepped for x in outputs):
                raise InputError(
                    "it ends in a Softmax or ArgMax for each step, but a vector can have only one: "
                    "use --stream, or export only the last step"
                )
            outputs = [x.over_all_steps() for x in outputs]
        return assembled(list(map(flat, outputs)), graph.steps if is_sequence else 1)
