"""Choose how neurons finish: the format of each sum, its unit, and which clips are overflows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np

from ..activations import LINEAR, RELU, Activation, Floats
from ..finish import Finish
from ..formats import MAX_WIDTH, Format
from ..network import Network
from ..units.approximation import MAX_UNIT_WIDTH, approximate
from ..units.plan import has_plan
from ..units.unit import IdealUnit, Unit
from .promise.spans import Span

_FAR = 1e4  # where every activation has reached its asymptote
_BENT = 8.0  # beyond which none turns
_SLACK = 1e-6  # of a bound, for the float32 weights that it comes from


def has_unit(activation: Activation) -> bool:
    return activation not in (LINEAR, RELU)


def plain_formats(activation: Activation, sums: Span, width: int, bounds: Span) -> list[Format]:
    """For neurons with no unit. A sum gets no room beyond `bounds`, which it cannot pass."""
    bounds = _tightened(bounds)
    # A silent neuron still needs a step that is in scale with its sums.
    least = np.where(sums.magnitude > 0, sums.magnitude * 2.0**-20, 1.0)
    low, high = activation(bounds.clip(sums.low)), np.maximum(bounds.clip(sums.high), least)
    # At a bound, the top may lie up to a step past the last code, as a tanh's 1 does.
    exactness = np.where(sums.high >= bounds.high, MAX_WIDTH, width)
    keys = list(zip(low, high, exactness.tolist(), strict=True))
    covering = {key: Format.covering(*key) for key in set(keys)}
    chosen = {key: replace(x, fraction=width - x.integer) for key, x in covering.items()}
    return [chosen[key] for key in keys]


def plain_finishes(activation: Activation, formats: Sequence[Format], bounds: Span) -> list[Finish]:
    """All but their shifts. Clipping where the float sum cannot go is no overflow."""
    rectifies, bounds = activation == RELU, _tightened(bounds)
    below = (bounds.low < [each.min_value for each in formats]) & (not rectifies)
    above = bounds.high > [each.max_value + each.step for each in formats]
    keys = list(zip(formats, below.tolist(), above.tolist(), strict=True))
    chosen = {key: Finish(0, *key, rectifies=rectifies) for key in set(keys)}
    return [chosen[key] for key in keys]


def unit_finish(
    activation: Activation, sums: Span, output: Format | int, method: str | None
) -> Finish:
    """One finish for all the sums. `output` may be just a width. No `method`: an ideal unit."""
    low, high = float(sums.low.min()), float(sums.high.max())
    if isinstance(output, int):
        output = unit_output(activation, max(-low, high), output)
    input = _unit_input(activation, low, high, output)
    unit: Unit = IdealUnit(str(activation), input, output, activation)
    if method:
        has_none = method == "plan" and not has_plan(activation.name)
        unit = approximate(activation, input, output, "auto" if has_none else method)
    flat_low, flat_high = _flat_ends(activation, input, output)
    return Finish(0, input, not flat_low, not flat_high, unit=unit)


def unit_output(activation: Activation, magnitude: float, width: int) -> Format:
    """Holds the function over the whole input format, which is a power of two wide."""
    edge = 2.0 ** math.ceil(math.log2(max(magnitude, 1e-30)))
    values = activation(_points(edge))
    width = min(width, MAX_UNIT_WIDTH - 4)
    # The top may lie one step past the last code, as a sigmoid's 1 does.
    shrink = 1 - 2.0 ** (1 - width)
    return Format.covering(values.min() * shrink, values.max() * shrink, width)


@cache
def unit_input_gain(activation: Activation, edge: float) -> int:
    """How many more fraction bits a unit's input needs than its output, within ±`edge`."""
    steepest = np.abs(activation.derivative(_points(edge))).max()
    # With the output's own step, a function that ends in a ramp needs no table there.
    return 0 if 1 <= steepest <= 1.5 else round(math.log2(steepest))


def with_output_layer_for(
    network: Network, formats: Sequence[Format] | None, are_scores: bool
) -> Network:
    """The network, with an identity layer added if its output layers cannot give these formats.

    Class scores must share one format, whether it is given or not. A softmax takes no other scale.
    """
    layers, left = network.output_layers, iter(formats or ())
    is_mixed = len(layers) > 1 and any(each.activation != LINEAR for each in layers)
    for quantizer in filter(None, (each.quantizer for each in layers)):
        is_fit = quantizer.coding.is_binary_point or not network.softmax
        is_mixed |= not (
            is_fit and quantizer.is_uniform and quantizer.scale[0] > 0 and not layers[1:]
        )
    owns = ((each, [*islice(left, len(each.bias))]) for each in layers)
    gives = (each.quantizer or _can_give(each.activation, own) for each, own in owns)
    if all(gives) and not (are_scores and is_mixed):
        return network
    return network.followed_by_identity()


def _can_give(activation: Activation, formats: Sequence[Format]) -> bool:
    """A layer's neurons share one unit, and a unit cannot flag an overflow of its own output."""
    if not formats or not has_unit(activation):
        return True
    format, values = formats[0], activation(_points(_FAR))
    low, high = values.min(), values.max()
    holds = format.min_value <= low and high <= format.max_value + format.step and high < _FAR / 2
    return holds and len(set(formats)) == 1 and format.fraction <= 16 and format.width <= 20


def _points(edge: float) -> Floats:
    """From -edge to edge. They lie close together near 0, where a function such as GELU dips."""
    return np.concatenate([np.linspace(-each, each, 257) for each in (edge, min(edge, _BENT))])


def _tightened(bounds: Span) -> Span:
    finite = np.nan_to_num(np.array([bounds.low, bounds.high]), posinf=0, neginf=0)
    return bounds.widened(-np.minimum(_SLACK * np.abs(finite).max(axis=0), bounds.spread / 2))


def _flat_ends(activation: Activation, input: Format, output: Format) -> list[bool]:
    """For each end of `input`: whether the function moves by under half an output step beyond.

    The last code stands for the values up to the next one, as in any step of the format.
    """
    edge, beyond = -input.min_value, np.geomspace(1e-3, _FAR, 64)
    moves = [activation(side * (edge + beyond)) - activation(side * edge) for side in (-1, 1)]
    return [bool(np.abs(each).max() <= output.step / 2) for each in moves]


def _unit_input(activation: Activation, low: float, high: float, output: Format) -> Format:
    """As fine as the output can show, and no wider than the data or the function's flat tails."""

    def with_integer_bits(integer: int) -> Format:
        fraction = output.fraction + unit_input_gain(activation, 2.0 ** (integer - 1))
        return Format(True, integer, int(np.clip(fraction, 2 - integer, MAX_UNIT_WIDTH - integer)))

    input = with_integer_bits(math.ceil(math.log2(max(-low, high, 1e-30))) + 1)
    while input.integer > 1:
        narrower = with_integer_bits(input.integer - 1)
        if not all(_flat_ends(activation, narrower, output)):
            break
        input = narrower
    return input
