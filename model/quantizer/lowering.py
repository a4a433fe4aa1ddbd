"""From a float network, its ranges and a choice of bit widths to a `FixedNetwork`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..activations import Activation, Floats
from ..fixed import FixedNetwork
from ..fixed_layer import MAX_SHIFT, MAX_SUM, MIN_SHIFT, Finish, FixedLayer, SumTooWide
from ..formats import MAX_WIDTH, Format, round_half_up, steps
from ..network import Layer, Network
from ..units.heads import MAX_PROBABILITY_BITS, Head, argmax_head, softmax_head
from .compensation import round_together
from .finishes import has_unit, plain_finishes, plain_formats, unit_finish
from .port_formats import balanced_widths, input_formats, shared_if_same_lane, whole_format
from .practice import Moments
from .promise.calibration import Calibration
from .promise.spans import UNBOUNDED, Span, last_sum_bounds


@dataclass(frozen=True)
class Widths:
    """Bits for each kind of value. The folded core shares its hardware across the layers."""

    weights: int
    activations: int
    inputs: int
    outputs: int  # of the last layer
    probabilities: int


@dataclass(frozen=True)
class Lowering:
    """Everything about a quantisation but its widths."""

    network: Network
    calibration: Calibration
    moments: Sequence[Moments]
    output: str  # values, logits, argmax or probabilities
    input_formats: Sequence[Format] | None = None
    output_formats: Sequence[Format] | None = None
    exact_widths: bool = False  # the user gave the bit count
    shares_formats: bool = False  # among the inputs, and among the outputs
    follows_grid: bool = True  # in the inputs' steps
    unit_method: str | None = None  # None for ideal units
    spare: float = 1.0  # sums and weights may grow by this factor in a later network
    operand_bits: int = MAX_WIDTH + 1  # the most that a multiplier takes, with the sign

    @property
    def pooled_outputs(self) -> bool:
        return self.output != "values"

    @property
    def pins_last_layer(self) -> bool:
        return bool(self.output_formats) and self.output in ("values", "logits")

    @property
    def sums(self) -> list[Span]:
        """What each layer's formats must hold."""
        if self.spare == 1:
            return self.calibration.sums
        sizes = [self.spare * each.magnitude for each in self.calibration.sums]
        return [Span(-each, each) for each in sizes]

    def fixed(self, widths: Widths, sums: Sequence[Span]) -> FixedNetwork:
        formats, layers = self.input_formats or self._input_formats(widths.inputs), []
        for layer, span, moments in zip(self.network.layers, sums, self.moments, strict=True):
            is_last = len(layers) == len(sums) - 1
            if is_last:
                finishes = self.last_finishes(span, widths.outputs)
            else:
                finishes = self._hidden_finishes(layer.activation, span, widths.activations)
            bits = min(widths.weights, self.operand_bits)
            own_shifts = is_last and not self.pooled_outputs
            finishes = _with_shifts(layer, formats, finishes, bits, own_shifts, self.spare)
            layers.append(round_layer(layer, formats, finishes, bits, moments))
            formats = layers[-1].outputs
        return FixedNetwork(
            layers, self.pooled_outputs, self.head(layers[-1], widths.probabilities)
        )

    def head(self, last: FixedLayer, bits: int) -> Head | None:
        logit, classes = last.outputs[0], len(last.outputs)
        pinned = self.output_formats[0] if self.output_formats else None
        if self.output == "argmax":
            return argmax_head(logit, classes, pinned)
        if self.output == "probabilities":
            output = pinned or Format(False, 0, min(bits, MAX_PROBABILITY_BITS))
            return softmax_head(logit, classes, output, ideal=self.unit_method is None)
        return None

    def finishes(
        self, activation: Activation, sums: Span, width: int, bounds: Span = UNBOUNDED
    ) -> list[Finish]:
        """Each neuron's finish, all but its shift."""
        if has_unit(activation):
            return [unit_finish(activation, sums, width, self.unit_method)] * len(sums.low)
        return plain_finishes(activation, plain_formats(activation, sums, width, bounds), bounds)

    def last_finishes(self, sums: Span, width: int) -> list[Finish]:
        activation, bounds = self.network.layers[-1].activation, self.bounds
        formats = self.output_formats if self.pins_last_layer else None
        if has_unit(activation):
            output = formats[0] if formats else width
            return [unit_finish(activation, sums, output, self.unit_method)] * len(sums.low)
        if not formats:
            sums = sums.pooled() if self.pooled_outputs else sums
            formats = plain_formats(activation, sums, width, bounds)
            if self.shares_formats:
                formats = shared_if_same_lane(formats, MAX_WIDTH + 1)
        # Later weights may pass the bounds.
        return plain_finishes(activation, formats, bounds if self.spare == 1 else UNBOUNDED)

    @cached_property
    def bounds(self) -> Span:
        """Of the last layer's sums. A gain keeps them through retraining, but for its rounding."""
        bounds, weights = last_sum_bounds(self.network), self.network.layers[-1].weights
        if self.spare > 1 and np.count_nonzero(weights, axis=0).max() > 1:
            return UNBOUNDED
        bounds = bounds.widened(0.01 * bounds.spread) if self.spare > 1 else bounds
        return bounds.pooled() if self.pooled_outputs else bounds

    def _hidden_finishes(self, activation: Activation, sums: Span, width: int) -> list[Finish]:
        finishes = self.finishes(activation, sums.pooled(), width)
        excess = finishes[0].output.signed_width - self.operand_bits
        return self.finishes(activation, sums.pooled(), width - excess) if excess > 0 else finishes

    def _input_formats(self, width: int) -> list[Format]:
        limits, grid = self.calibration.inputs, self.calibration.envelope.grid
        most_bits = np.minimum(self.operand_bits - (limits.low >= 0), MAX_WIDTH)
        if self.exact_widths:
            parts = zip(limits.low, limits.high, np.minimum(most_bits, width), strict=True)
            formats = [Format.covering(low, high, int(bits)) for low, high, bits in parts]
            whole = whole_format(formats, grid)
            return [whole] * len(formats) if whole else formats
        widths = np.full(len(grid), width)  # later weights may favour any input
        if self.spare == 1:
            gains = np.linalg.norm(self.network.layers[0].weights, axis=1)
            widths = balanced_widths(limits, gains, width)
        formats = input_formats(limits, widths, grid * self.follows_grid, most_bits)
        return shared_if_same_lane(formats, self.operand_bits) if self.shares_formats else formats


def in_codes(
    layer: Layer, inputs: Sequence[Format], finishes: Sequence[Finish]
) -> tuple[Floats, Floats]:
    """The weights and biases as they would be in the layer's integers, but not yet rounded."""
    sum_steps = np.array([each.sum_step for each in finishes])
    return layer.weights * steps(inputs)[:, None] / sum_steps, layer.bias / sum_steps


def _with_shifts(
    layer: Layer,
    inputs: Sequence[Format],
    finishes: Sequence[Finish],
    weight_bits: int,
    own_shifts: bool,
    spare: float,
) -> list[Finish]:
    """The finishes, shifted for the finest weights that `weight_bits` hold."""
    gains, bias = in_codes(layer, inputs, finishes)
    top = (1 << (weight_bits - 1)) - 1
    largest = np.abs(gains).max(axis=0) * spare
    # With weights near 0 the bias and the format must still fit in the sum.
    widest = max(finish.format.width for finish in finishes)
    largest = np.maximum(largest, np.maximum(np.abs(bias), 2.0**widest) * top / 2.0**56)
    if not own_shifts:
        largest[:] = largest.max()
    shifts = np.clip(np.floor(np.log2((top + 0.499) / largest)), MIN_SHIFT, MAX_SHIFT)
    pairs = list(zip(finishes, shifts.astype(int).tolist(), strict=True))
    shifted = {(finish, shift): replace(finish, shift=shift) for finish, shift in set(pairs)}
    return [shifted[pair] for pair in pairs]


def round_layer(
    layer: Layer,
    inputs: Sequence[Format],
    finishes: Sequence[Finish],
    weight_bits: int,
    moments: Moments,
) -> FixedLayer:
    """Given the inputs' covariance, each neuron's weights make up for each other's rounding."""
    gains, bias = in_codes(layer, inputs, finishes)
    reach = 1 << (weight_bits - 1)

    def nearest(values: Floats) -> Floats:
        return np.clip(round_half_up(values), -reach, reach - 1)

    if moments.covariance is None:
        weights = nearest(gains)
    else:
        in_steps = moments.covariance / np.outer(steps(inputs), steps(inputs))
        weights = round_together(gains, in_steps, nearest)
    # The bias makes up for what the rounded weights lose on the mean input.
    bias = round_half_up(bias + (moments.mean / steps(inputs)) @ (gains - weights))
    if np.abs(bias).max() >= MAX_SUM:
        raise SumTooWide("a layer's biases need over 62 bits: use narrower formats")
    return FixedLayer(
        inputs, weights.astype(np.int64), bias.astype(np.int64), finishes, layer.activation
    )
