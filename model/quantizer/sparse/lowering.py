"""From a float network and a price of logic to a `FixedNetwork` of few, narrow adders.

Everything is traded at one rate: the loss is the mean squared error of the weighed outputs, and a
LUT costs `price`. LUTs are counted as if no adder were shared.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...activations import RELU, Activation, Floats, softmax
from ...fixed import FixedNetwork
from ...fixed_layer import Finish, FixedLayer
from ...formats import Format
from ...network import Layer, Network
from ..finishes import has_unit, plain_formats, unit_output
from ..lowering import Lowering, in_codes, round_layer
from ..overflow import without_overflow
from ..port_formats import at_most_as_fine
from ..practice import Moments, Practice
from ..promise.spans import UNBOUNDED, Span, sum_spans
from .digits import count_digits
from .pruning import remove_predictable_neurons
from .rounding import SparseRounding
from .student import Student, Weigh

_ROOM_TO_DRIFT = 0.125  # of a neuron's spread, before its weights are refitted
_HEADROOM = 0.04  # after, beyond rows that already have noise added
_MOST_BITS = 28
_BIAS_BITS = 3  # below a neuron's LSB
# A bit's noise and its LUTs balance at step² = this * cost / feel.
_STEP_FACTOR = 6 / np.log(2)
_LUTS_PER_PROBABILITY_BIT = 25
# As if this share of the rows woke every neuron. Sampled rows may miss many that real ones wake.
_UNSEEN_SHARE, _UNSEEN_SHARE_IF_SAMPLED = 0.001, 0.3


@dataclass(frozen=True)
class Rounded:
    """A network whose weights are sums of few powers of two, before formats are chosen."""

    network: Network
    sums: list[Span]
    steps: list[Floats]  # that suit the inputs, and each layer's outputs
    probability_step: float


class SparseLowering:
    def __init__(self, lowering: Lowering) -> None:
        self._lowering, self._calibration = lowering, lowering.calibration
        regions = [each for each in self._calibration.regions if each.must_fit]
        self._must_fit = [rows for each in regions for rows in (each.practice, *each.judged)]
        self._must_fit.append(self._calibration.corners)
        self._teacher, self._scales = self._normalised()

    def round(self, price: float, practice: Practice) -> Rounded:
        """The slow half: neurons are removed, and weights are refitted and rounded."""
        wanted, is_sampled = self._teacher.predict(practice.rows), self._calibration.is_sampled
        # An input on a large offset would be nearly the same as the bias, and spoil the refit.
        centre = practice.shares @ practice.rows
        student = Student(
            self._teacher.scaled(input_offset=-centre),
            practice.rows - centre,
            wanted,
            self._weigher(practice.weights, wanted),
        )
        layers = student.network.layers

        def rounded(readers: list[Floats], felt: list[Floats]) -> Rounded:
            network = student.network.scaled(input_offset=centre)
            return self._rounded(network, felt, readers, price, practice)

        if not is_sampled:
            remove_predictable_neurons(student, practice, price)
        felt = self._felt(student)
        guess = rounded([0.8 * np.count_nonzero(x.weights, axis=1) for x in layers], felt)
        formats = self._formats(guess, guess.sums, 1.0, replace(self._lowering, unit_method=None))[
            0
        ]
        # A digit's adder takes about one LUT for each bit of its input, and one for the carry.
        luts = [
            np.repeat([*(each.width + 1 for each in inputs), 0], len(layer.bias))
            for inputs, layer in zip(formats, layers, strict=False)
        ]
        anchor = self._anchor(student, practice, felt)
        SparseRounding(student, anchor, price * np.concatenate(luts)).run()
        for layer, after in reversed(list(pairwise(layers))):
            unread = ~after.weights.any(axis=1)  # such a neuron needs no logic
            layer.weights[:, unread], layer.bias[unread] = 0, 0
        student.evaluate()
        readers = [count_digits(layer.weights).sum(axis=1) for layer in layers]
        return rounded(readers, self._felt(student))

    def fixed(self, rounded: Rounded, coarseness: float = 1.0) -> FixedNetwork:
        """The quick half: formats for the values, with steps `coarseness` times the best guess."""
        lowering, bits = self._lowering, _width(0, rounded.probability_step * coarseness)

        def with_sums(sums: list[Span]) -> FixedNetwork:
            formats, finishes = self._formats(rounded, sums, coarseness, lowering)
            parts = zip(rounded.network.layers, formats, finishes, self._scales, strict=False)
            layers = [replace(_exact_layer(a, b, c), scales=scales) for a, b, c, scales in parts]
            return FixedNetwork(layers, lowering.pooled_outputs, lowering.head(layers[-1], bits))

        return without_overflow(with_sums, rounded.sums, self._calibration.must_fit)

    def _sums(self, network: Network) -> list[Span]:
        return sum_spans(network, *self._must_fit)

    def _normalised(self) -> tuple[Network, list[Floats]]:
        """The network with each hidden ReLU scaled so that it just fills 0..1, and the scales."""
        network, calibration = self._lowering.network, self._calibration
        layers, scales = [], [np.ones(network.sizes[0])]
        for layer, seen, safe in zip(
            network.layers, self._sums(network), calibration.sums, strict=True
        ):
            scale = np.ones(len(layer.bias))
            if layer.activation == RELU and layer is not network.layers[-1]:
                span = safe.pooled() if calibration.is_sampled else seen
                high = span.high + _ROOM_TO_DRIFT * span.spread
                scale = np.maximum(high, np.maximum(1e-3 * seen.magnitude, 1e-30))
            weights = layer.weights * scales[-1][:, None] / scale
            layers.append(Layer(weights, layer.bias / scale, layer.activation))
            scales.append(scale)
        return Network(layers), scales[1:]

    def _weigher(self, weights: Floats, wanted: Floats) -> Weigh:
        if self._lowering.output != "probabilities":
            return lambda errors: errors * weights
        # Softened, so that the few rows near a boundary do not decide everything.
        weights, p = weights.max(axis=1, keepdims=True), softmax(wanted / 1.5)
        return lambda errors: weights * p * (errors - np.vecdot(errors, p)[:, None])

    def _felt(self, student: Student) -> list[Floats]:
        felt = student.sensitivities()
        if self._calibration.is_sampled:
            felt[1:-1] = [np.maximum(x, _UNSEEN_SHARE_IF_SAMPLED * x.mean()) for x in felt[1:-1]]
        return felt

    def _anchor(self, student: Student, practice: Practice, felt: list[Floats]) -> Floats:
        powers = [(self._calibration.usual_inputs.spread / 4) ** 2]
        powers += [np.full(x.shape[1], (practice.shares @ x**2).mean()) for x in student.inputs[1:]]
        parts = [
            np.outer(np.append(a, 0), b).ravel() for a, b in zip(powers, felt[1:], strict=True)
        ]
        share = _UNSEEN_SHARE_IF_SAMPLED if self._calibration.is_sampled else _UNSEEN_SHARE
        return share * np.concatenate(parts)

    def _rounded(
        self,
        network: Network,
        felt: list[Floats],
        readers: list[Floats],
        price: float,
        practice: Practice,
    ) -> Rounded:
        """One more bit of a value costs a LUT in each digit that reads it, and a few of its own."""
        steps = [
            np.sqrt(_STEP_FACTOR * price * (count + 3) / np.maximum(feel, 1e-200))
            for count, feel in zip([*readers, 0], felt, strict=True)
        ]
        sums = [x.widened(_HEADROOM * x.spread) for x in self._sums(network)]
        for index, (safe, scale) in enumerate(
            zip(self._calibration.sums, self._scales, strict=True)
        ):
            is_last = index == len(sums) - 1
            if is_last or self._calibration.is_sampled:
                safe = safe if is_last and not self._lowering.pooled_outputs else safe.pooled()
                sums[index] = Span(safe.low / scale, safe.high / scale)
        if self._lowering.pooled_outputs:
            steps[-1] = np.full_like(steps[-1], steps[-1].min())
        feel = (practice.weights**2).mean(axis=0).max()
        step = np.sqrt(_STEP_FACTOR * price * _LUTS_PER_PROBABILITY_BIT / feel)
        return Rounded(network, sums, steps, float(step))

    def _formats(
        self, rounded: Rounded, sums: list[Span], coarseness: float, lowering: Lowering
    ) -> tuple[list[Sequence[Format]], list[list[Finish]]]:
        """The formats of the inputs and of each layer's outputs, and each layer's finishes."""
        steps = [each * coarseness for each in rounded.steps]
        inputs, finishes = lowering.input_formats or self._input_formats(steps[0]), []
        for layer, span, wanted in zip(rounded.network.layers, sums, steps[1:], strict=True):
            is_last = len(finishes) == len(sums) - 1
            if is_last and lowering.pins_last_layer:
                finishes.append(lowering.last_finishes(span, 0))
                continue
            span = span.pooled() if is_last and lowering.pooled_outputs else span
            bounds = lowering.bounds if is_last else UNBOUNDED
            finishes.append(
                [
                    _finish(lowering, layer.activation, span.part(k), bounds.part(k), step)
                    for k, step in enumerate(wanted)
                ]
            )
        return [inputs, *([x.output for x in each] for each in finishes)], finishes

    def _input_formats(self, steps: Floats) -> list[Format]:
        limits, grid = self._calibration.inputs, self._calibration.envelope.grid
        return [
            at_most_as_fine(low, high, _width(Format.covering(low, high, 16).integer, step), floor)
            for low, high, step, floor in zip(limits.low, limits.high, steps, grid, strict=True)
        ]


def _finish(
    lowering: Lowering, activation: Activation, sums: Span, bounds: Span, step: float
) -> Finish:
    """For one neuron, with about this step in its output."""
    if has_unit(activation):
        wide = unit_output(activation, float(sums.magnitude[0]), 16)
    else:
        (wide,) = plain_formats(activation, sums, 16, bounds)
    return lowering.finishes(activation, sums, _width(wide.integer, step), bounds)[0]


def _width(integer: int, step: float) -> int:
    return int(np.clip(integer - np.round(np.log2(step)), 2, _MOST_BITS))


def _exact_layer(layer: Layer, inputs: Sequence[Format], finishes: Sequence[Finish]) -> FixedLayer:
    """Each neuron gets the least shift at which its weights are whole numbers."""
    gains, _ = in_codes(layer, inputs, finishes)
    shifts = np.full(len(finishes), _BIAS_BITS)
    for _ in range(_MOST_BITS):
        shifts += (np.ldexp(gains, shifts) % 1).any(axis=0)
    shifted = [replace(x, shift=int(shift)) for x, shift in zip(finishes, shifts, strict=True)]
    return round_layer(layer, inputs, shifted, 62, Moments(np.zeros(len(inputs))))
