"""Put a network's trained quantisation in the place of what the quantiser chose."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..activations import LINEAR, RELU
from ..errors import InputError
from ..fixed import FixedNetwork
from ..fixed_layer import Finish, FixedLayer, SumTooWide
from ..formats import MAX_WIDTH, Format, code_limits, signed_width, steps
from ..layers import Layer
from ..network import as_rows
from ..prequantized import QuantizedNetwork, Rounding, exact_layer, fraction_bits
from ..progress import log
from ..traversal import row_blocks
from .layer_rounding import round_layer
from .lowering import Lowering, Widths
from .practice import Moments
from .promise.spans import Span


def check_options(
    network: QuantizedNetwork,
    x: ArrayLike | None,
    lowering: Lowering,
    bits: int | None,
    reloadable: bool,
) -> None:
    """Refuse whatever would change the trained quantisation."""
    roundings = network.roundings
    conflicts = {
        "--bits": bits is not None,
        "--reloadable": reloadable,
        "--input-format": roundings and {*(lowering.input_formats or ())} - {roundings[0].format},
        "--output-format": len(roundings) > len(network.layers)
        and {*_pinned_outputs(lowering)} - {roundings[-1].format},
    }
    for option, conflict in conflicts.items():
        if conflict:
            raise InputError(
                f"the model is already quantised, and {option} would change that: "
                f"leave it out, or build from the float model"
            )
    if roundings:
        _check_input_ties(roundings[0], network.sizes[0], x)


def _check_input_ties(rounding: Rounding, columns: int, x: ArrayLike | None) -> None:
    """The core takes codes, and the software that makes them rounds half up."""
    format = rounding.format
    if rounding.mode == "HALF_UP" and not format.signed:
        return
    cure = f"round inputs to steps of {format.step!r} first, as the model does ({rounding.mode})"
    rows = as_rows(np.empty((0, columns)) if x is None else x, columns)
    for block in row_blocks(len(rows), [columns]):
        part = rows[block]
        for value in part[format.decode(format.encode(part)) != rounding(part)][:1]:
            raise InputError(f"the data holds {value}, halfway between two input codes: {cure}")
    log.warning(f"An input that lies exactly halfway between two codes is rounded up: {cure}")


def with_trained_quantization(
    network: QuantizedNetwork, lowering: Lowering, widths: Widths, sums: Sequence[Span]
) -> FixedNetwork:
    """`lowering`'s network, in which only what was left in float has the given widths."""
    chosen = lowering.fixed(widths, sums)
    layers = list(network.exact_layers)
    for index in range(len(layers), len(network.layers)):
        layer, finishes = network.layers[index], chosen.layers[index].finishes
        inputs = layers[-1].outputs if layers else _input_formats(network, lowering, chosen)
        if index not in network.trained:
            layers.append(
                _with_inputs(layer, chosen.layers[index], inputs, lowering.moments[index])
            )
            continue
        if index == len(network.layers) - 1 < len(network.roundings):
            finishes = (not _pinned_outputs(lowering) and _lossless(layer, inputs)) or finishes
        layers.append(exact_layer(layer, inputs, finishes))
    needed = max(max(x.weight_bits, *(each.signed_width for each in x.inputs)) for x in layers)
    if needed > lowering.operand_bits:
        raise SumTooWide(
            f"the trained quantisation needs multipliers of {needed} signed bits, "
            f"not {lowering.operand_bits}: choose another device"
        )
    return lowering.assembled(layers[0].inputs, layers, widths.probabilities)


def _pinned_outputs(lowering: Lowering) -> Sequence[Format]:
    """Of the last layer. Where a head follows it, the pinned format is the head's."""
    return (lowering.output in ("values", "logits") and lowering.output_formats) or ()


def _input_formats(
    network: QuantizedNetwork, lowering: Lowering, chosen: FixedNetwork
) -> Sequence[Format]:
    formats = chosen.input_formats
    if network.roundings:
        return [network.roundings[0].format] * len(formats)
    if lowering.input_formats or 0 not in network.trained:
        return formats
    # Steps are folded into the weights, so only a shared one leaves their codes as they are.
    finest = max(each.fraction for each in formats)
    most = min(lowering.operand_bits - 1, MAX_WIDTH)
    return [replace(each, fraction=min(finest, most - each.integer)) for each in formats]


def _with_inputs(
    layer: Layer, chosen: FixedLayer, inputs: Sequence[Format], moments: Moments
) -> FixedLayer:
    """A layer of float weights as the quantiser made it, moved to a trained input format."""
    if tuple(inputs) == chosen.inputs:
        return chosen
    coarser = int(np.log2((steps(inputs) / steps(chosen.inputs)).max()))
    finishes = [replace(each, shift=each.shift - coarser) for each in chosen.finishes]
    return round_layer(layer, inputs, finishes, chosen.weight_bits, moments)


def _lossless(layer: Layer, inputs: Sequence[Format]) -> list[Finish] | None:
    """Finishes that hand on the whole sums, if the biases lie on the grid of the products."""
    gains = layer.weights * steps(inputs)[:, None]
    fraction = int(fraction_bits(gains).max())
    if layer.activation not in (LINEAR, RELU) or fraction_bits(layer.bias[None]).max() > fraction:
        return None
    ends = [gains * limit[:, None] for limit in code_limits(inputs)]
    reach = [layer.bias + pick(*ends).sum(axis=0) for pick in (np.minimum, np.maximum)]
    width = signed_width(np.ldexp(reach, fraction))
    if width > MAX_WIDTH:
        return None
    rectifies = layer.activation == RELU
    format = Format(True, width - fraction, fraction)
    return [Finish(0, format, flags_low=not rectifies, rectifies=rectifies)] * len(layer.bias)
