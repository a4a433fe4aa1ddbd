"""From a float network and a price of logic to a `FixedNetwork` of few, narrow adders.

Everything is traded at one rate: the loss is the mean squared error of the weighed outputs, and a
LUT costs `price`. LUTs are counted as if no adder were shared.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...activations import RELU, Activation, Floats, softmax
from ...fixed import FixedNetwork
from ...fixed_layer import Finish, FixedLayer
from ...formats import Format
from ...layers import Layer
from ...network import Network
from ...prequantized import fraction_bits
from ...wiring import picked
from ..finishes import has_unit, plain_formats, unit_output
from ..layer_rounding import in_codes, round_layer
from ..lowering import Lowering
from ..overflow import without_overflow
from ..port_formats import at_most_as_fine
from ..practice import Moments, Practice
from ..promise.reach import read_totals
from ..promise.spans import UNBOUNDED, Span, sum_spans
from ..promise.stretches import as_samples
from ..rescaling import can_rescale, rescaled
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
        self._wiring = lowering.network.wiring
        self._teacher, self._scales = self._normalised()

    def round(self, price: float, practice: Practice) -> Rounded:
        """The slow half: neurons are removed, and weights are refitted and rounded."""
        wanted, wiring = as_samples(self._teacher.predict(practice.rows)), self._wiring
        # An input on a large offset would be nearly the same as the bias, and spoil the refit.
        centre = practice.mean(as_samples(practice.rows))
        centred = self._teacher.scaled(input_offset=-centre)
        if centred.wiring != wiring:  # biases cannot take the offset
            centre, centred = np.zeros_like(centre), self._teacher
        weigher = self._weigher(as_samples(practice.weights), wanted)
        student = Student(centred, practice.rows - centre, wanted, weigher)
        layers = student.network.layers

        def rounded(digits: Callable[[Floats], Floats], felt: list[Floats]) -> Rounded:
            network = student.network.scaled(input_offset=centre)
            readers = [read_totals(network, value, digits) for value in range(len(wiring.sizes))]
            return self._rounded(network, felt, readers, price, practice)

        if not self._calibration.is_sampled:
            remove_predictable_neurons(student, practice, price)
        felt = self._felt(student)
        guess = rounded(lambda weights: 0.8 * (weights != 0), felt)
        formats, _ = self._formats(guess, guess.sums, 1, replace(self._lowering, unit_method=None))
        # A digit's adder takes about one LUT for each bit of its input, and one for the carry.
        luts = self._by_parameter([np.array([x.width + 1 for x in each]) for each in formats])
        anchor = self._anchor(student, practice, felt)
        SparseRounding(student, anchor, price * luts).run()
        for index in reversed(range(wiring.hidden_layers)):
            unread = read_totals(student.network, index + 1, np.abs) == 0  # and so needs no logic
            layers[index].weights[:, unread], layers[index].bias[unread] = 0, 0
        student.evaluate()
        return rounded(count_digits, self._felt(student))

    def fixed(self, rounded: Rounded, coarseness: float = 1.0) -> FixedNetwork:
        """The quick half: formats for the values, with steps `coarseness` times the best guess."""
        lowering, bits = self._lowering, _width(0, rounded.probability_step * coarseness)

        def with_sums(sums: list[Span]) -> FixedNetwork:
            formats, finishes = self._formats(rounded, sums, coarseness, lowering)
            operands = (picked(each, formats) for each in self._wiring.reads)
            parts = zip(rounded.network.layers, operands, finishes, self._scales, strict=True)
            layers = [replace(_exact_layer(a, b, c), scales=scales) for a, b, c, scales in parts]
            return lowering.assembled(formats[0], layers, bits)

        return without_overflow(with_sums, rounded.sums, self._calibration.must_fit)

    def _sums(self, network: Network) -> list[Span]:
        return sum_spans(network, *self._must_fit)

    def _with_room(self, seen: Span, index: int, scale: Floats | float = 1.0) -> Span:
        """With state an overflow spoils many answers, so it gets the folded core's headroom."""
        safe = self._calibration.sums[index]
        return (
            seen.union(Span(safe.low / scale, safe.high / scale)) if self._wiring.stateful else seen
        )

    def _normalised(self) -> tuple[Network, list[Floats]]:
        """The network with each hidden ReLU scaled so that it just fills 0..1, and the scales."""
        network, calibration = self._lowering.network, self._calibration
        layers, scales = [], list(map(np.ones, network.sizes))
        for index, (layer, seen) in enumerate(
            zip(network.layers, self._sums(network), strict=True)
        ):
            if layer.activation == RELU and can_rescale(network, index):
                span = calibration.sums[index].pooled() if calibration.is_sampled else seen
                high = span.high + _ROOM_TO_DRIFT * span.spread
                high = np.maximum(high, (1 + _HEADROOM) * self._with_room(seen, index).high)
                scales[index + 1] = np.maximum(high, np.maximum(1e-3 * seen.magnitude, 1e-30))
            read = np.array(picked(self._wiring.reads[index], scales))
            layers.append(rescaled(layer, read, scales[index + 1]))
        return Network(layers, wiring=self._wiring), scales[1:]

    def _by_parameter(self, values: Sequence[Floats], neurons: Sequence[Floats] = ()) -> Floats:
        """For each weight: what `values` has for its term, times its neuron's. Biases get 0."""
        parts = []
        for index, layer in enumerate(self._teacher.layers):
            terms = layer.terms(np.array(picked(self._wiring.reads[index], values)))
            own = neurons[index] if neurons else np.ones(len(layer.bias))
            parts += [(terms * own).ravel(), np.zeros(len(layer.bias))]
        return np.concatenate(parts)

    def _weigher(self, weights: Floats, wanted: Floats) -> Weigh:
        if self._lowering.output != "probabilities":
            return lambda errors: errors * weights
        # Softened, so that the few rows near a boundary do not decide everything.
        weights, p = weights.max(axis=1, keepdims=True), softmax(wanted / 1.5)
        return lambda errors: weights * p * (errors - np.vecdot(errors, p)[:, None])

    def _felt(self, student: Student) -> list[Floats]:
        felt = student.sensitivities()
        if self._calibration.is_sampled:
            hidden = slice(1, self._wiring.hidden_layers + 1)
            felt[hidden] = [
                np.maximum(x, _UNSEEN_SHARE_IF_SAMPLED * x.mean()) for x in felt[hidden]
            ]
        return felt

    def _anchor(self, student: Student, practice: Practice, felt: list[Floats]) -> Floats:
        powers = [(self._calibration.usual_inputs.spread / 4) ** 2]
        powers += [np.full(x.shape[1], practice.mean(x**2).mean()) for x in student.results[1:]]
        share = _UNSEEN_SHARE_IF_SAMPLED if self._calibration.is_sampled else _UNSEEN_SHARE
        return share * self._by_parameter(powers, felt[1:])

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
            for count, feel in zip(readers, felt, strict=True)
        ]
        sums = [x.widened(_HEADROOM * x.spread) for x in self._sums(network)]
        sums = list(map(self._with_room, sums, range(len(sums)), self._scales))
        hidden, safe = self._wiring.hidden_layers, self._calibration.sums
        sums[hidden:] = self._lowering.pooled_if_scores(safe)[hidden:]
        for index in range(hidden if self._calibration.is_sampled else 0):
            span, scale = safe[index].pooled(), self._scales[index]
            sums[index] = Span(span.low / scale, span.high / scale)
        if self._lowering.pooled_outputs:
            finest = min(each.min() for each in steps[hidden + 1 :])
            steps[hidden + 1 :] = [np.full_like(each, finest) for each in steps[hidden + 1 :]]
        feel = (as_samples(practice.weights) ** 2).mean(axis=0).max()
        step = np.sqrt(_STEP_FACTOR * price * _LUTS_PER_PROBABILITY_BIT / feel)
        return Rounded(network, sums, steps, float(step))

    def _formats(
        self, rounded: Rounded, sums: list[Span], coarseness: float, lowering: Lowering
    ) -> tuple[list[Sequence[Format]], list[list[Finish]]]:
        """The formats of the inputs and of each layer's outputs, and each layer's finishes."""
        steps = [each * coarseness for each in rounded.steps]
        inputs, finishes = lowering.input_formats or self._input_formats(steps[0]), []
        hidden, spans = self._wiring.hidden_layers, lowering.pooled_if_scores(sums)
        for index, layer in enumerate(rounded.network.layers):
            if index == hidden and lowering.pins_output_layers:
                finishes += lowering.output_finishes(sums, 0)
                break
            bounds = self._lowering.bounds[index] if index >= hidden else UNBOUNDED
            finishes.append(
                [
                    _finish(lowering, layer.activation, spans[index].part(k), bounds.part(k), step)
                    for k, step in enumerate(steps[index + 1])
                ]
            )
        return [inputs, *([x.output for x in each] for each in finishes)], finishes

    def _input_formats(self, steps: Floats) -> list[Format]:
        limits, grid = self._calibration.inputs, self._calibration.grid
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
    most = _BIAS_BITS + _MOST_BITS * (2 if layer.products else 1)
    shifts = np.concatenate(list(map(fraction_bits, gains))).clip(_BIAS_BITS, most)
    shifted = [replace(x, shift=int(shift)) for x, shift in zip(finishes, shifts, strict=True)]
    return round_layer(layer, inputs, shifted, 62, Moments(np.zeros(len(inputs))))
