"""A float network that is being changed, and how far its outputs are from the original's."""

from collections.abc import Callable

import numpy as np

from ...activations import Floats
from ...formats import Codes
from ...network import Network, Pass
from ...training.gradients import Gradient, Parameters, backpropagate
from ...traversal import split

# Turns output errors, a row each, into those that count. It is linear and symmetric in each row.
Weigh = Callable[[Floats], Floats]
_SHAKE = 0.3


class Student:
    """The loss is the mean over the answers of their squared weighed errors against `wanted`.

    Parameters are addressed by their index in `values`: layer by layer, weights and then biases.
    """

    def __init__(self, network: Network, rows: Floats, wanted: Floats, weigh: Weigh) -> None:
        self._parameters = Parameters(network)
        self.network, self.values = self._parameters.network, self._parameters.values
        self._rows, self._wanted, self._weigh = rows, wanted, weigh
        self._rng = np.random.default_rng(8)
        # Each parameter's layer, row and neuron. The row after the weights stands for the bias.
        shapes = np.array([(len(x.weights) + 1, len(x.bias)) for x in network.layers])
        self._layer = np.repeat(np.arange(len(shapes)), shapes.prod(axis=1))
        self._row, self._neuron = np.hstack([np.indices(x).reshape(2, -1) for x in shapes])
        self.is_bias = self._row == shapes[self._layer, 0] - 1
        self.is_product = self._row < np.array([x.products for x in network.layers])[self._layer]
        self.evaluate()

    def evaluate(self) -> float:
        """Run the network as it is now. All else here uses this run."""
        self._run = self.network.forward(self._rows)
        self.inputs, self.results = self._run.operands, self._run.values
        self.errors = self._weigh(self._run.outputs - self._wanted)
        return float(np.vdot(self.errors, self.errors)) / len(self._wanted)

    def gradient(self) -> Floats:
        """Of half the loss."""
        deltas = self._pulled(self._run, self.errors / len(self._wanted)).by_sums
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
        by_outputs = self._weigh(self._rng.choice([-1.0, 1.0], self.errors.shape))
        for tap, part in split(self.network.wiring.output, by_outputs):
            by_values[tap.value] = part
        return [(each**2).mean(axis=0) for each in by_values]

    def diagonal(self, probe: list[Floats]) -> Floats:
        """The loss for a unit change of each parameter alone."""
        self._parameters.set_gradient([x**2 for x in self.inputs], [d**2 for d in probe])
        return self._parameters.gradient / len(self._wanted)

    def curvature(self, probe: list[Floats], chosen: Codes) -> Floats:
        """JᵀJ for the chosen parameters, in float32."""
        pairs = zip(self.network.layers, self.inputs, strict=True)
        terms = [np.moveaxis(x.terms(y), 0, -1).astype(np.float32, order="C") for x, y in pairs]
        deltas = [each.T.astype(np.float32, order="C") for each in probe]
        jacobian = np.empty((len(chosen), len(self._wanted)), dtype=np.float32)
        for out, index in zip(jacobian, chosen, strict=True):
            layer, neuron = self._layer[index], self._neuron[index]
            # All of a dense layer's neurons have the same terms.
            place = self._row[index], neuron % terms[layer].shape[1]
            term = 1 if self.is_bias[index] else terms[layer][place]
            np.multiply(term, deltas[layer][neuron], out=out)
        return jacobian @ jacobian.T / len(self._wanted)

    def _probed(self) -> Gradient:
        """Factors are shaken: a trained squared error has no slope, yet feels every change."""
        operands = [
            x * self._rng.normal(1, _SHAKE * layer.factors, x.shape) if layer.products else x
            for layer, x in zip(self.network.layers, self.inputs, strict=True)
        ]
        signs = self._rng.choice([-1.0, 1.0], self.errors.shape)
        return self._pulled(self._run._replace(operands=operands), signs)

    def _pulled(self, run: Pass, by_errors: Floats) -> Gradient:
        return backpropagate(self.network, run, self._weigh(by_errors))
