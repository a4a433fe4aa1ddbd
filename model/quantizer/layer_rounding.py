"""From a float layer, and the formats of what it reads and gives, to its integers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..activations import Floats
from ..finish import Finish
from ..fixed_layer import MAX_SUM, FixedElementwise, FixedLayer, SumTooWide
from ..formats import MAX_SHIFT, MIN_SHIFT, Codes, Format, fraction_bits, round_half_up, steps
from ..layers import Elementwise, Layer
from .compensation import round_together
from .practice import Moments

_BIAS_BITS = 3  # at least, below the LSB of a neuron with products


def in_codes(
    layer: Layer, inputs: Sequence[Format], finishes: Sequence[Finish]
) -> tuple[list[Floats], Floats]:
    """Each block's weights, and the biases, as they would be in integers but not yet rounded."""
    terms, sum_steps = layer.terms(steps(inputs)), np.array([each.sum_step for each in finishes])
    gains = [x.weights * terms[x.inputs] / sum_steps[x.neurons] for x in layer.blocks]
    return gains, layer.bias / sum_steps


def with_shifts(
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
    if products := layer.products:
        shifts = np.full(len(finishes), _aligning_shift(gains[0], bias, products, top))
    else:
        largest = np.concatenate([np.abs(each).max(axis=0) for each in gains]) * spare
        # With weights near 0 the bias and the format must still fit in the sum.
        widest = max(finish.format.width for finish in finishes)
        largest = np.maximum(largest, np.maximum(np.abs(bias), 2.0**widest) * top / 2.0**56)
        if not own_shifts:
            largest[:] = largest.max()
        shifts = np.floor(np.log2((top + 0.499) / largest))
    pairs = list(zip(finishes, shifts.clip(MIN_SHIFT, MAX_SHIFT).astype(int).tolist(), strict=True))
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
    products, input_steps = layer.products, steps(inputs)
    weights, mean = (
        np.zeros(layer.weights.shape, dtype=np.int64),
        layer.terms(moments.mean / input_steps),
    )
    for (rows, neurons, _), exact in zip(layer.blocks, gains, strict=True):
        if products:
            rounded = _aligned(exact, products, weight_bits)
        elif moments.covariance is None:
            rounded = _nearest(weight_bits, exact)
        else:
            in_steps = moments.covariance[rows][:, rows] / np.outer(*[input_steps[rows]] * 2)
            rounded = round_together(exact, in_steps, partial(_nearest, weight_bits))
        weights[rows, neurons] = rounded
        # The bias makes up for what the rounded weights lose on the mean input.
        bias[neurons] += np.einsum("tn,tn->n", *np.broadcast_arrays(mean[rows], exact - rounded))
    bias = round_half_up(bias)
    if np.abs(bias).max() >= MAX_SUM:
        raise SumTooWide("a layer's biases need over 62 bits: use narrower formats")
    return fixed_like(layer, inputs, weights, bias.astype(np.int64), finishes)


def fixed_like(
    layer: Layer, inputs: Sequence[Format], weights: Codes, bias: Codes, finishes: Sequence[Finish]
) -> FixedLayer:
    """Of the same kind as `layer`, and with its activation."""
    parts = inputs, weights, bias, finishes, layer.activation
    if isinstance(layer, Elementwise):
        return FixedElementwise(*parts, products=layer.products)
    return FixedLayer(*parts)


def _nearest(bits: int, values: Floats) -> Floats:
    reach = 1 << (bits - 1)
    return np.clip(round_half_up(values), -reach, reach - 1)


def _aligned(gains: Floats, products: int, bits: int) -> Floats:
    """Each term beside products is shifted too, so that only its mantissa must fit the bits."""
    largest = np.abs(gains[products:]).max(axis=1, keepdims=True) / (2.0 ** (bits - 1) - 0.501)
    alignments = 2.0 ** np.ceil(np.log2(np.maximum(largest, 1)))
    weights = np.vstack(
        [gains[:products], _nearest(bits, gains[products:] / alignments) * alignments]
    )
    if (weights % 1).any() or np.abs(weights).max() >= MAX_SUM:
        raise SumTooWide("a layer's products are too far apart in scale for 62 bits")
    return weights


def _aligning_shift(gains: Floats, bias: Floats, products: int, top: int) -> float:
    """The least at which products are whole, and each other term is whole or fills its bits."""
    exact = fraction_bits(gains.T).astype(np.float64)
    largest = np.maximum(np.abs(gains[products:]).max(axis=1), 2.0**-40 * top)
    exact[products:] = np.minimum(exact[products:], np.floor(np.log2((top + 0.499) / largest)))
    return max(exact.max(), _BIAS_BITS if bias.any() else 0)
