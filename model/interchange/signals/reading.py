"""What a vector is for a model: which axes of its inputs are the batch and the time.

A file seldom says so. The model is therefore followed with each likely choice, and what it does
along the axes decides.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...errors import InputError
from ...files.reading import shortened, shown
from ...network import Network
from ...progress import log
from .assembly import assembled
from .combining import flat
from .graph import Findings
from .ports import Axes, LocatedError, Model, input_signals, output_signals, width_of
from .shapes import ANY_BATCH, ANY_STEPS
from .signal import Signal
from .states import paired_by_gates, paired_by_name

NO_STEPS = (
    "the model has no steps for --stream to run through: "
    "use --window N to give it the last N steps as its inputs"
)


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
                inputs = input_signals(model, axes, 0, False)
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
        if is_sequence and axes.time is None and not (others or width_of(port, axes) % length):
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
            inputs = input_signals(self.model, axes, steps, stream)
            findings = inputs[0].graph.findings
            return _Attempt(findings, output_signals(self.model, inputs))
        except InputError as error:
            return _Attempt(findings, [], error)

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
