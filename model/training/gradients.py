"""Backpropagation, written once for the trainer and the quantiser."""

from collections.abc import Sequence

import numpy as np

from ..activations import LINEAR, Floats
from ..network import Layer, Network


def backpropagate(
    layers: Sequence[Layer], sums: Sequence[Floats], last: Floats, direct: Sequence[Floats] = ()
) -> list[Floats]:
    """A quantity's derivative by each layer's sums, from `last`, that by the last layer's.

    `sums` are those of a forward pass. `last` may have leading axes, one for each quantity.
    `direct` is for a quantity that also reads the earlier layers' sums themselves.
    """
    deltas = [last]
    for index in range(len(layers) - 1, 0, -1):
        by_values = deltas[-1] @ layers[index].weights.T
        deltas.append(through(layers[index - 1], sums[index - 1], by_values))
        if direct:
            deltas[-1] += direct[index - 1]
    return deltas[::-1]


def through(layer: Layer, sums: Floats, by_values: Floats) -> Floats:
    """From a derivative by a layer's values to that by its sums."""
    return (
        by_values if layer.activation == LINEAR else by_values * layer.activation.derivative(sums)
    )


def through_softmax(probabilities: Floats, by_them: Floats) -> Floats:
    """From a derivative by the probabilities to that by the logits."""
    return probabilities * (by_them - np.vecdot(by_them, probabilities)[:, None])


def by_inputs(layers: Sequence[Layer], deltas: Sequence[Floats]) -> list[Floats]:
    """From the derivatives by each layer's sums to those by what it takes."""
    return [delta @ layer.weights.T for delta, layer in zip(deltas, layers, strict=True)]


class Parameters:
    """A copy of a network whose weights and biases are views of one vector, for an optimiser."""

    def __init__(self, network: Network) -> None:
        parts = [part for layer in network.layers for part in (layer.weights, layer.bias)]
        self.values = np.concatenate([part.ravel() for part in parts])
        self.gradient = np.zeros_like(self.values)
        ends = np.cumsum([part.size for part in parts])[:-1]

        def views(vector: Floats) -> list[tuple[Floats, Floats]]:
            pieces = np.split(vector, ends)
            shaped = [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]
            return list(zip(shaped[::2], shaped[1::2], strict=True))

        pairs = zip(views(self.values), network.layers, strict=True)
        layers = [Layer(*view, layer.activation) for view, layer in pairs]
        self.network = Network(layers, network.softmax)
        self._gradients = views(self.gradient)

    def set_gradient(self, inputs: Sequence[Floats], deltas: Sequence[Floats]) -> None:
        """From each layer's input rows, and the loss's derivative by its sums."""
        for (weights, bias), rows, delta in zip(self._gradients, inputs, deltas, strict=True):
            np.matmul(rows.T, delta, out=weights)
            np.add.reduce(delta, axis=0, out=bias)
