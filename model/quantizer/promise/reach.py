"""What the weights alone tell: how strongly values are read, and how far sums can be driven."""

import numpy as np

from ...activations import DEFINITIONS, Floats
from ...layers import Elementwise, Layer, factors_of, term_ends
from ...network import Network
from ...traversal import by_vector, split, walk_back, whole_batch
from ...wiring import Operand, picked
from .spans import Span

_HUGE = 1e100


def input_gains(network: Network, spread: Floats) -> Floats:
    """How strongly each of a step's inputs acts, in the layer where it counts for most."""
    found = np.zeros(network.sizes[0])
    for index in network.wiring.readers(0):
        layer, totals = network.layers[index], np.zeros_like(found)
        squares = np.square(layer.weights)
        if isinstance(layer, Elementwise):
            squares = np.append(squares, squares[: layer.products])[:, None]
        for tap, part in split(network.wiring.reads[index], squares.sum(axis=1)[None]):
            if tap.value == 0:
                totals[tap.start : tap.stop] += part[0]
        gains = np.sqrt(totals)
        found = np.maximum(found, gains / ((gains * spread).max() or 1.0))
    return found


def sum_bounds(network: Network, retrained: bool = False) -> list[Span]:
    """Limits that each layer's sums keep on any input, as after a tanh. Most are infinite.

    With `retrained`, a layer that is more than a gain may get any weights.
    """
    limits = [(-np.inf, np.inf), *(DEFINITIONS[x.activation.name].limits for x in network.layers)]
    values = [np.outer(x, np.ones(size)) for x, size in zip(limits, network.sizes, strict=True)]
    bounds = []
    for index, (layer, operand) in enumerate(
        zip(network.layers, network.wiring.reads, strict=True)
    ):
        ends = np.hstack([values[tap.value][:, tap.start : tap.stop] for tap in operand])
        is_delayed = np.repeat([x.delay > 0 for x in operand], [x.width for x in operand])
        ends = np.where(is_delayed, [ends[0].clip(max=0), ends[1].clip(min=0)], ends)
        sums = _sum_ends(layer, operand, ends, network)
        if retrained and np.count_nonzero(layer.weights, axis=0).max() > 1:
            sums = np.outer([-np.inf, np.inf], np.ones(len(layer.bias)))
        bounds.append(Span(*sums))
        if layer.activation.name in ("linear", "relu"):
            values[index + 1] = layer.activation(sums)
    return bounds


def after_free_product(network: Network) -> list[bool]:
    """For each layer: whether its sums follow a product of two values that have no limits."""
    names = [each.activation.name for each in network.layers]
    is_free = [True, *(DEFINITIONS[name].limits[1] == np.inf for name in names)]
    found = [False] * len(network.sizes)
    for index, (layer, taps) in enumerate(zip(network.layers, network.wiring.reads, strict=True)):
        found[index + 1] = any(found[tap.value] and is_free[tap.value] for tap in taps)
        if isinstance(layer, Elementwise):
            free = np.repeat([is_free[tap.value] for tap in taps], [tap.width for tap in taps])
            a, b = factors_of(free, layer.weights.shape)
            found[index + 1] |= bool((a[: layer.products] & b).any())
    return found[1:]


def driving_corners(network: Network, inputs: Span, most: int) -> Floats:
    """About `most` corners of the input box: those that drive neurons furthest up and down.

    They are exact for the first layer. Deeper neurons are traced back as if all were linear.
    """
    wiring, count = network.wiring, len(network.layers)
    chosen = [
        (index, neuron)
        for index, size in enumerate(network.sizes[1:])
        for neuron in range(0, size, -(-size * 2 * count // most))
    ]
    layers, neurons = np.array(chosen[:: -(-len(chosen) // most)]).T
    batch = whole_batch(wiring, np.zeros((len(layers), wiring.ports[0])))

    def pull(index: int, by_values: Floats, samples: slice) -> Floats:
        layer, by_sums = network.layers[index], by_values.clip(-_HUGE, _HUGE)
        if samples.stop in (None, len(batch.inputs)):  # they end in the last step
            rows = np.flatnonzero(layers == index)
            by_sums[rows - len(layers), neurons[rows]] = 1
        return layer.by_operand(np.broadcast_to(1.0, (len(by_sums), layer.input_count)), by_sums)

    by_outputs = np.zeros((len(layers), wiring.ports[1]))
    gains = by_vector(walk_back(wiring, batch, by_outputs, pull)[0], batch)
    return np.vstack([np.where(sign * gains > 0, inputs.high, inputs.low) for sign in (1, -1)])


def _sum_ends(layer: Layer, operand: Operand, ends: Floats, network: Network) -> Floats:
    """The least and the greatest sums, from those of the operand."""
    ends = ends.clip(-_HUGE, _HUGE)  # so that a weight of 0 times no limit is 0
    if isinstance(layer, Elementwise):
        shape, products = layer.weights.shape, layer.products
        ends = term_ends(ends, shape, products)
        starts = np.cumsum([0, *network.sizes])
        names = [
            range(start, start + size)
            for start, size in zip(starts[:-1], network.sizes, strict=True)
        ]
        delays = np.repeat([x.delay for x in operand], [x.width for x in operand])
        one, other = factors_of(picked(operand, names) + delays * starts[-1], shape)
        ends[0, :products][(one[:products] == other) & (ends[0, :products] < 0)] = 0  # squares
        terms = ends * layer.weights
        sums = layer.bias + np.array([terms.min(axis=0), terms.max(axis=0)]).sum(axis=1)
    else:
        sums = (
            layer.bias + ends @ layer.weights.clip(min=0) + ends[::-1] @ layer.weights.clip(max=0)
        )
    return np.where(np.abs(sums) < _HUGE**0.5, sums, [[-np.inf], [np.inf]])
