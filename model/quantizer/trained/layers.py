"""The layers of a quantised model in integers. What the model left in float gets chosen widths."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...activations import LINEAR, RELU, Activation, Floats
from ...coding import FEW_LEVELS, TABLE_LEVELS, Coding, Quantizer
from ...errors import InputError
from ...finish import Finish
from ...fixed_layer import MAX_SUM, FixedLayer, SumTooWide
from ...formats import MAX_WIDTH, MIN_SHIFT, Codes, Format, signed_width, steps
from ...layers import Layer
from ...network import Network
from ...units.table import table_unit
from ...wiring import picked
from ..layer_rounding import fixed_like, round_layer, with_shifts
from ..practice import Moments
from .staircase import Fit, Staircase
from .whole_weights import whole_weights

_MOST_WEIGHT_BITS = 28
_NOISE, _ON_A_CODE = 1e-12, 1e-9


class _Sums(NamedTuple):
    """A float layer's sums are `(codes @ weights) * units + bias`."""

    weights: Codes
    units: Floats
    bias: Floats
    is_exact: bool


class Wish(NamedTuple):
    """What the search for widths asks of one layer, where the model leaves a choice."""

    finishes: Sequence[Finish]
    weight_bits: int
    output: str | None = None  # for an output layer: what the core gives, as in `Lowering`
    may_give_sums: bool = False  # its outputs may be its whole sums, in place of these finishes


@dataclass(frozen=True, eq=False)
class TrainedLayers:
    network: Network
    moments: Sequence[Moments]
    _known: dict[Any, Any] = field(default_factory=dict)  # the search asks for the same many times

    def fixed(self, inputs: Sequence[Format], wishes: Sequence[Wish]) -> list[FixedLayer]:
        network = self.network
        quantizers = [network.input_quantizer, *(layer.quantizer for layer in network.layers)]
        chosen = [inputs, *([each.output for each in wish.finishes] for wish in wishes)]
        formats = [x.formats if x else own for x, own in zip(quantizers, chosen, strict=True)]
        codings = [x.coding if x else Coding.of(y) for x, y in zip(quantizers, chosen, strict=True)]
        layers = []
        for index, (operand, wish) in enumerate(zip(network.wiring.reads, wishes, strict=True)):
            coding = Coding.joined([codings[x.value].part(x.start, x.stop) for x in operand])
            reads_codes = all(quantizers[tap.value] for tap in operand)
            wish = wish._replace(may_give_sums=wish.may_give_sums and reads_codes)
            layers.append(self._layer(index, tuple(picked(operand, formats)), coding, wish))
        return layers

    def _layer(
        self, index: int, inputs: tuple[Format, ...], coding: Coding, wish: Wish
    ) -> FixedLayer:
        layer, key = self.network.layers[index], (index, inputs)
        if key not in self._known:
            self._known[key] = _whole_sums(layer, coding)
        sums, quantizer = self._known[key], layer.sum_quantizer or layer.quantizer
        if not quantizer and not sums:
            return _rounded(layer, inputs, coding, self.moments[index], wish)
        if not quantizer:
            gives_sums = wish.may_give_sums and _giving_sums(layer, inputs, sums, wish.output)
            return gives_sums or _to_formats(layer, inputs, sums, wish.finishes)
        key = *key, None if sums else wish.weight_bits, layer.quantizer or wish.finishes[0].output
        if key not in self._known:
            sums = sums or _rounded_sums(
                layer, inputs, coding, self.moments[index], wish, quantizer
            )
            self._known[key] = _to_codes(layer, inputs, sums, quantizer, wish.finishes[0].output)
        return self._known[key]


def _whole_sums(layer: Layer, coding: Coding) -> _Sums | None:
    if layer.products or not layer.is_quantized:
        return None
    on_codes = layer.after_scaling(coding.zero_points, coding.scales)
    found = whole_weights(on_codes.weights)
    return found and _Sums(*found, on_codes.bias, True)


def _rounded(
    layer: Layer, inputs: Sequence[Format], coding: Coding, moments: Moments, wish: Wish
) -> FixedLayer:
    """Float weights, rounded as in any network once the operand's scales are folded in."""
    offsets, gains = coding.zero_points * steps(inputs), coding.scales / steps(inputs)
    layer, moments = layer.after_scaling(offsets, gains), Moments(moments.mean / gains + offsets)
    own_shifts = wish.output == "values"
    finishes = with_shifts(layer, inputs, wish.finishes, wish.weight_bits, own_shifts, 1.0)
    return round_layer(layer, inputs, finishes, wish.weight_bits, moments)


def _rounded_sums(
    layer: Layer,
    inputs: Sequence[Format],
    coding: Coding,
    moments: Moments,
    wish: Wish,
    quantizer: Quantizer,
) -> _Sums:
    """Float weights take in the quantiser's scale, so that a shift does the rest."""
    worth = np.abs(quantizer.scale) / steps(quantizer.formats)
    worth = np.ones_like(worth) if layer.products else worth
    scaled = replace(layer, weights=layer.weights / worth, bias=layer.bias / worth)
    wish = wish._replace(finishes=[Finish(0, x) for x in quantizer.formats], output=None)
    fixed = _rounded(scaled, inputs, coding, moments, wish)
    units = fixed.sum_steps * worth
    return _Sums(fixed.weights, units, (fixed.bias + 0.25) * units, False)  # and no sum is a tie


def _to_codes(
    layer: Layer, inputs: Sequence[Format], sums: _Sums, quantizer: Quantizer, output: Format
) -> FixedLayer:
    """`quantizer` is the layer's first. A table follows where it comes before the activation."""
    activation = LINEAR if layer.sum_quantizer else layer.activation
    is_straight = activation in (LINEAR, RELU)
    if not (is_straight or (activation.never_falls and quantizer.levels <= FEW_LEVELS)):
        raise InputError(f"no finish gives so many codes of {activation.name}: add a linear layer")
    if activation == RELU:
        quantizer, activation = quantizer.within(0.0, np.inf), LINEAR
    signs = np.sign(quantizer.scale).astype(np.int64)  # so that codes rise with the sums
    weights = sums.weights * signs
    reach = np.array(_bare(layer, inputs, weights).product_limits)
    fit = Staircase(quantizer, activation, sums.units * signs, sums.bias, reach).fit()
    if layer.sum_quantizer:
        unit = _table(layer.activation, quantizer, layer.quantizer, output)
        fit = fit._replace(finishes=[replace(each, unit=unit) for each in fit.finishes])
    is_exact = sums.is_exact and fit.is_exact and bool(layer.quantizer)
    fixed = _assembled(layer, inputs, weights, fit._replace(is_exact=is_exact))
    return _with_coding(fixed, layer.quantizer.coding) if layer.quantizer else fixed


def _table(activation: Activation, first: Quantizer, last: Quantizer | None, output: Format) -> Any:
    """From the first quantiser's codes to the last one's, or else to those of `output`."""
    if first.levels > TABLE_LEVELS or not all(x.is_uniform for x in (first, last) if x):
        raise InputError(
            f"a table takes one scale for all neurons, and up to {TABLE_LEVELS:,} codes: "
            "give the activation a layer of its own"
        )
    one, input = np.zeros(1, np.int64), first.formats[0]
    codes = input.all_codes().clip(first.low[0], first.high[0])
    values = activation(first.taken(one).coding.decode(codes))
    outputs = last.taken(one).codes(values, computed=True) if last else output.encode(values)
    return table_unit(str(activation), input, last.formats[0] if last else output, outputs)


def _to_formats(
    layer: Layer, inputs: Sequence[Format], sums: _Sums, finishes: Sequence[Finish]
) -> FixedLayer:
    """Whole weights before a chosen format. A multiplier errs by at most a quarter of its step."""
    format_steps = steps([each.format for each in finishes])
    gains, powers = sums.units / format_steps, np.log2(sums.units / format_steps)
    shifts = (-np.rint(powers)).clip(min=0).astype(np.int64)
    if np.abs(powers - np.rint(powers)).max() > _NOISE:
        reach = np.abs(_bare(layer, inputs, sums.weights).product_limits).max()
        shifts[:] = int(reach).bit_length() + 1
    multipliers = np.maximum(np.rint(np.ldexp(gains, shifts)), 1)
    offsets = np.floor(np.ldexp(sums.bias / format_steps + 0.5, shifts))
    if max(multipliers.max(), np.abs(offsets).max(), 2.0 ** shifts.max()) >= MAX_SUM / 2:
        raise SumTooWide("a layer's scales are too far apart for its integers")
    parts = zip(finishes, shifts.tolist(), multipliers.astype(np.int64).tolist(), strict=True)
    finishes = [replace(each, shift=shift, multiplier=times) for each, shift, times in parts]
    bias = offsets.astype(np.int64) - ((1 << shifts) >> 1)
    return _assembled(layer, inputs, sums.weights, Fit(finishes, bias, False))


def _giving_sums(
    layer: Layer, inputs: Sequence[Format], sums: _Sums, output: str | None
) -> FixedLayer | None:
    """With the whole sums for outputs, which loses nothing and takes no multiplier.

    Where the units are powers of two, that is done only if a plain format can hold the biases too.
    """
    weights, units, bias, _ = sums
    powers, rectifies = np.log2(units), layer.activation == RELU
    is_binary = np.abs(powers - np.rint(powers)).max() <= _NOISE
    if is_binary:
        fraction, coding = -round(powers.min()), None
        weights, biases = weights * np.rint(np.ldexp(units, fraction)), np.ldexp(bias, fraction)
        if layer.activation not in (LINEAR, RELU) or (biases % 1).any():
            return None
    else:
        fraction, rests = 0, (bias / units + 0.5) % 1 - 0.5
        rests = rests if np.ptp(rests) > _ON_A_CODE else np.full_like(rests, rests[0])
        coding, biases = Coding(units, -rests), np.rint(bias / units - rests)
        is_shared = not np.ptp(coding, axis=1).any()  # as class scores must be
        fits = output == "values" or (is_shared and output != "probabilities")
        if layer.activation != LINEAR or not fits:
            return None
    if signed_width(weights) > _MOST_WEIGHT_BITS:
        return None
    weights = weights.astype(np.int64)
    width = signed_width(_bare(layer, inputs, weights).product_limits + biases)
    if width > MAX_WIDTH:
        return None
    finish = Finish(0, Format(True, width - fraction, fraction), not rectifies, True, rectifies)
    fixed = _assembled(layer, inputs, weights, Fit([finish] * len(bias), np.int64(biases), True))
    return _with_coding(fixed, coding) if coding else fixed


def _assembled(layer: Layer, inputs: Sequence[Format], weights: Codes, fit: Fit) -> FixedLayer:
    """A multiplier that is a power of two becomes a left shift, or else goes into the weights."""
    finishes, bias, weights = list(fit.finishes), fit.bias.copy(), weights.copy()
    if all(each.multiplier.bit_count() == 1 for each in finishes):
        for neuron, finish in enumerate(finishes):
            bits = 0
            if not (finish.shift or finish.rule):
                common = finish.multiplier | int(bias[neuron]) | 1 << -MIN_SHIFT
                bits = (common & -common).bit_length() - 1
            if signed_width(weights[:, neuron]) + finish.multiplier.bit_length() - bits < 30:
                weights[:, neuron] *= finish.multiplier >> bits
                bias[neuron] >>= bits
                finishes[neuron] = replace(finish, shift=finish.shift - bits, multiplier=1)
    return replace(fixed_like(layer, inputs, weights, bias, finishes), is_exact=fit.is_exact)


def _bare(layer: Layer, inputs: Sequence[Format], weights: Codes) -> FixedLayer:
    """With no bias, and no finish to speak of."""
    count = len(layer.bias)
    return fixed_like(
        layer, inputs, weights, np.zeros(count, np.int64), [Finish(0, inputs[0])] * count
    )


def _with_coding(layer: FixedLayer, coding: Coding) -> FixedLayer:
    if np.array_equal(coding, Coding.of(layer.outputs)):
        return layer
    scales = coding.scales / steps(layer.outputs)
    return replace(layer, scales=scales, zero_points=coding.zero_points)
