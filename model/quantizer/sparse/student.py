"""A float network that is being changed, and how far its outputs are from the original's."""

from collections.abc import Callable

import numpy as np

from ...activations import Floats
from ...formats import Codes
from ...network import Network
from ...training.gradients import Gradient, Parameters, backpropagate

# Turns output errors, a row each, into those that count. It is linear and symmetric in each row.
Weigh = Callable[[Floats], Floats]


class Student:
    """The loss is the mean over `rows` of the squared weighed errors against `wanted`.

    Parameters are addressed by their index in `values`: layer by layer, weights and then biases.
    """

    def __init__(self, network: Network, rows: Floats, wanted: Floats, weigh: Weigh) -> None:
        self._parameters = Parameters(network)
        self.network, self.values = self._parameters.network, self._parameters.values
        self._rows, self._wanted, self._weigh = rows, wanted, weigh
        self._rng = np.random.default_rng(8)
        places = [
            (index, input, neuron)
            for index, layer in enumerate(network.layers)
            for input in range(len(layer.weights) + 1)  # the last stands for the bias
            for neuron in range(len(layer.bias))
        ]
        self.layer, self.input, self.neuron = np.array(places).T
        self.is_bias = self.input == np.array(network.sizes)[self.layer]
        self.evaluate()

    def evaluate(self) -> float:
        """Run the network as it is now. All else here uses this run."""
        self._run = self.network.forward(self._rows)
        self.inputs = self._run.operands
        self.errors = self._weigh(self._run.outputs - self._wanted)
        return float(np.vdot(self.errors, self.errors)) / len(self._rows)

    def gradient(self) -> Floats:
        """Of half the loss."""
        deltas = self._pulled(self.errors / len(self._rows)).by_sums
        self._parameters.set_gradient(self.inputs, deltas)
        return self._parameters.gradient

    def probe(self) -> list[Floats]:
        """For each layer: the derivative by its sums of a random signed sum of the weighed outputs.

        Its square is on average that of all outputs together, at the cost of a single one.
        """
        return self._probed().by_sums

    def sensitivities(self) -> list[Floats]:
        """The loss for a unit of noise on each input, and then on each layer's outputs."""
        by_values = self._probed().by_values
        by_values[-1] = self._weigh(self._rng.choice([-1.0, 1.0], self.errors.shape))
        return [(each**2).mean(axis=0) for each in by_values]

    def diagonal(self, probe: list[Floats]) -> Floats:
        """The loss for a unit change of each parameter alone."""
        self._parameters.set_gradient([x**2 for x in self.inputs], [d**2 for d in probe])
        return self._parameters.gradient / len(self._rows)

    def curvature(self, probe: list[Floats], chosen: Codes) -> Floats:
        """JᵀJ for the chosen parameters, in float32."""
        ones = np.ones((1, len(self._rows)))
        inputs = np.vstack([part for x in self.inputs for part in (x.T, ones)], dtype=np.float32)
        deltas = np.vstack([each.T for each in probe], dtype=np.float32)
        sizes = np.array(self.network.sizes)
        input_rows = (np.cumsum(sizes + 1) - sizes - 1)[self.layer] + self.input
        delta_rows = (np.cumsum(sizes[1:]) - sizes[1:])[self.layer] + self.neuron
        jacobian = np.empty((len(chosen), len(self._rows)), dtype=np.float32)
        for row, index in zip(jacobian, chosen, strict=True):
            np.multiply(inputs[input_rows[index]], deltas[delta_rows[index]], out=row)
        return jacobian @ jacobian.T / len(self._rows)

    def _probed(self) -> Gradient:
        return self._pulled(self._rng.choice([-1.0, 1.0], self.errors.shape))

    def _pulled(self, by_errors: Floats) -> Gradient:
        return backpropagate(self.network, self._run, self._weigh(by_errors))
