"""From a float network, its ranges and a choice of bit widths to a `FixedNetwork`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ..activations import Activation
from ..finish import Finish
from ..fixed import FixedNetwork
from ..fixed_layer import FixedLayer, SumTooWide
from ..formats import MAX_WIDTH, Format
from ..network import Network
from ..units.heads import MAX_PROBABILITY_BITS, Head, argmax_head, softmax_head
from ..wiring import picked
from .finishes import has_unit, plain_finishes, plain_formats, unit_finish, unit_output
from .layer_rounding import round_layer, with_shifts
from .port_formats import balanced_widths, input_formats, shared_if_same_lane, whole_format
from .practice import Moments
from .promise.calibration import Calibration
from .promise.reach import input_gains, sum_bounds
from .promise.spans import UNBOUNDED, Span
from .trained.layers import TrainedLayers, Wish
from .trained.ports import float_input_formats


@dataclass(frozen=True)
class Widths:
    """Bits for each kind of value. The folded core shares its hardware across the layers."""

    weights: int
    activations: int
    inputs: int
    outputs: int  # of the output layers
    probabilities: int
    carried: int  # results with no unit that are products or in a loop, which span a wide range


@dataclass(frozen=True)
class Lowering:
    """Everything about a quantisation but its widths."""

    network: Network
    calibration: Calibration
    moments: Sequence[Moments]
    output: str  # values, logits, argmax or probabilities
    input_formats: Sequence[Format] | None = None  # of one step
    output_formats: Sequence[Format] | None = None
    exact_widths: bool = False  # the user gave the bit count
    shares_formats: bool = False  # among the inputs, and among the outputs
    unit_slack: int | None = None  # bits that a layer may lose to share a unit; None: none shares
    follows_grid: bool = True  # in the inputs' steps
    unit_method: str | None = None  # None for ideal units
    spare: float = 1.0  # sums and weights may grow by this factor in a later network
    operand_bits: int = MAX_WIDTH + 1  # the most that a multiplier takes, with the sign
    is_folded: bool = True
    trained: TrainedLayers | None = None  # set where the model is already quantised

    @property
    def pooled_outputs(self) -> bool:
        return self.output != "values"

    @property
    def pins_output_layers(self) -> bool:
        return bool(self.output_formats) and self.output in ("values", "logits")

    @property
    def idle_widths(self) -> list[str]:
        """The fields of `Widths` that change nothing here."""
        idle = {
            "probabilities": self.output != "probabilities",
            "carried": not any(map(self._is_carried, range(self.network.wiring.hidden_layers))),
        }
        return [name for name, is_idle in idle.items() if is_idle]

    @property
    def sums(self) -> list[Span]:
        """What each layer's formats must hold."""
        if self.spare == 1:
            return self.calibration.sums
        sizes = [self.spare * each.magnitude for each in self.calibration.sums]
        return [Span(-each, each) for each in sizes]

    def fixed(self, widths: Widths, sums: Sequence[Span]) -> FixedNetwork:
        """All formats are chosen before any layer is rounded, as a loop reads later values."""
        wiring, bits = self.network.wiring, min(widths.weights, self.operand_bits)
        inputs = self.input_formats or self._input_formats(widths.inputs)
        finishes = self._hidden_finishes(sums, widths) + self.output_finishes(sums, widths.outputs)
        if self.trained:
            layers = self._trained_layers(self.trained, inputs, finishes, bits)
            return self.assembled(inputs, layers, widths.probabilities)
        formats, layers = [inputs, *([x.output for x in each] for each in finishes)], []
        for index, layer in enumerate(self.network.layers):
            operand = picked(wiring.reads[index], formats)
            own_shifts = index >= wiring.hidden_layers and not self.pooled_outputs
            shifted = with_shifts(layer, operand, finishes[index], bits, own_shifts, self.spare)
            layers.append(round_layer(layer, operand, shifted, bits, self.moments[index]))
        return self.assembled(inputs, layers, widths.probabilities)

    def assembled(
        self, inputs: Sequence[Format], layers: Sequence[FixedLayer], probability_bits: int
    ) -> FixedNetwork:
        head = self._head(layers[-1].outputs[0], probability_bits)
        wiring, quantizer = self.network.wiring, self.network.input_quantizer
        return FixedNetwork(
            layers,
            self.pooled_outputs,
            head,
            wiring=wiring,
            step_formats=inputs,
            input_quantizer=quantizer,
            clip_codes=quantizer and np.array([quantizer.low, quantizer.high]),
        )

    def _trained_layers(
        self,
        trained: TrainedLayers,
        inputs: Sequence[Format],
        finishes: Sequence[Sequence[Finish]],
        weight_bits: int,
    ) -> list[FixedLayer]:
        wiring, pooled = self.network.wiring, self.pooled_outputs
        is_free = not self.pins_output_layers and not (pooled and wiring.output_layers > 1)
        wishes = [Wish(each, weight_bits) for each in finishes]
        wishes[wiring.hidden_layers :] = (
            Wish(each, weight_bits, self.output, is_free)
            for each in finishes[wiring.hidden_layers :]
        )
        layers = trained.fixed(inputs, wishes)
        needed = max(max(x.weight_bits, *(each.signed_width for each in x.inputs)) for x in layers)
        if needed > self.operand_bits:
            raise SumTooWide(
                f"the trained quantisation needs multipliers of {needed} signed bits, "
                f"not {self.operand_bits}: choose another device"
            )
        return layers

    def finishes(
        self, activation: Activation, sums: Span, width: int, bounds: Span
    ) -> list[Finish]:
        """Each neuron's finish, all but its shift."""
        if has_unit(activation):
            return [unit_finish(activation, sums, width, self.unit_method)] * len(sums.low)
        return plain_finishes(activation, plain_formats(activation, sums, width, bounds), bounds)

    def output_finishes(self, sums: Sequence[Span], width: int) -> list[list[Finish]]:
        """For each output layer, from the sums of all layers."""
        hidden, sums = self.network.wiring.hidden_layers, self.pooled_if_scores(sums)
        parts = list(zip(self.network.layers, sums, self.bounds, strict=True))[hidden:]
        formats = self.output_formats if self.pins_output_layers else None
        if not formats:
            formats = [
                each
                for layer, span, bounds in parts
                if not has_unit(layer.activation)
                for each in plain_formats(layer.activation, span, width, bounds)
            ]
            if self.shares_formats and formats:
                formats = shared_if_same_lane(formats, MAX_WIDTH + 1)
        found, left = [], iter(formats)
        for layer, span, bounds in parts:
            is_listed = self.pins_output_layers or not has_unit(layer.activation)
            own = [next(left) for _ in layer.bias] if is_listed else []
            if has_unit(layer.activation):
                finish = unit_finish(layer.activation, span, (*own, width)[0], self.unit_method)
                found.append([finish] * len(layer.bias))
            else:  # later weights may pass the bounds
                kept = bounds if self.spare == 1 else UNBOUNDED
                found.append(plain_finishes(layer.activation, own, kept))
        return found

    def pooled_if_scores(self, spans: Sequence[Span]) -> list[Span]:
        """Each layer's span. Class scores share a format, so they get one span too."""
        if not self.pooled_outputs:
            return list(spans)
        hidden = self.network.wiring.hidden_layers
        whole = reduce(Span.union, (each.pooled() for each in spans[hidden:]))
        return [*spans[:hidden], *(each.union(whole) for each in spans[hidden:])]

    @cached_property
    def bounds(self) -> list[Span]:
        """Of each layer's sums. A gain keeps them through retraining, but for its rounding."""
        bounds = sum_bounds(self.network, retrained=self.spare > 1)
        if self.spare > 1:
            bounds = [each.widened(0.01 * each.spread) for each in bounds]
        return self.pooled_if_scores(bounds)

    def _head(self, logit: Format, bits: int) -> Head | None:
        pinned, classes = (self.output_formats or [None])[0], self.network.ports[1]
        if self.output == "argmax":
            return argmax_head(logit, classes, pinned)
        if self.output == "probabilities":
            output = pinned or Format(False, 0, min(bits, MAX_PROBABILITY_BITS))
            return softmax_head(logit, classes, output, ideal=self.unit_method is None)
        return None

    def _is_carried(self, index: int) -> bool:
        layer, loops = self.network.layers[index], self.network.wiring.loops
        is_wide = layer.products or any(index in each for each in loops)
        return bool(is_wide) and not has_unit(layer.activation)

    def _hidden_finishes(self, sums: Sequence[Span], widths: Widths) -> list[list[Finish]]:
        found = []
        for index, span in enumerate(self._with_shared_units(sums)):
            activation = self.network.layers[index].activation
            width = widths.carried if self._is_carried(index) else widths.activations
            width = min(width, self.operand_bits)
            bounds = self.bounds[index].pooled() if self.spare == 1 else UNBOUNDED
            (finish,) = self.finishes(activation, span, width, bounds)
            if finish.output.signed_width > self.operand_bits:
                (finish,) = self.finishes(activation, span, width - 1, bounds)
            found.append([finish] * self.network.sizes[index + 1])
        return found

    def _with_shared_units(self, sums: Sequence[Span]) -> list[Span]:
        """One span for each hidden layer. Those that get the same span get the same unit."""
        layers = self.network.layers[: self.network.wiring.hidden_layers]
        spans = [each.pooled() for each in sums[: len(layers)]]
        if self.unit_slack is None:
            return spans
        leaders: dict[Activation, tuple[Span, int]] = {}
        for index in np.argsort([-each.magnitude[0] for each in spans], kind="stable").tolist():
            if has_unit(activation := layers[index].activation):
                own = unit_output(activation, float(spans[index].magnitude[0]), 16).fraction
                if activation not in leaders or own > leaders[activation][1] + self.unit_slack:
                    leaders[activation] = spans[index], own
                spans[index] = leaders[activation][0]
        return spans

    def _input_formats(self, width: int) -> list[Format]:
        if quantizer := self.network.input_quantizer:
            return list(quantizer.formats)
        limits, grid = self.calibration.inputs, self.calibration.grid
        most_bits = np.minimum(self.operand_bits - (limits.low >= 0), MAX_WIDTH)
        if self.exact_widths:
            parts = zip(limits.low, limits.high, np.minimum(most_bits, width), strict=True)
            formats = [Format.covering(low, high, int(bits)) for low, high, bits in parts]
            whole = whole_format(formats, grid)
            return [whole] * len(formats) if whole else formats
        widths = np.full(len(grid), width)  # later weights may favour any input
        if self.spare == 1:
            widths = balanced_widths(limits, input_gains(self.network, limits.spread), width)
        formats = input_formats(limits, widths, grid * self.follows_grid, most_bits)
        if self.trained:
            hardware = self.operand_bits, self.is_folded
            return float_input_formats(self.network, formats, grid, *hardware)
        return shared_if_same_lane(formats, self.operand_bits) if self.shares_formats else formats
