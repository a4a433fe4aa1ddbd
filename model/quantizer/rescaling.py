"""Hidden neurons may be scaled to suit their formats, where all that reads them can undo it."""

from dataclasses import replace

from ..activations import Floats
from ..layers import Layer
from ..network import Network

_SCALE_FREE = ("linear", "relu", "leaky_relu")  # f(k x) = k f(x) for any positive k


def can_rescale(network: Network, index: int) -> bool:
    """The weights beside products stay as they are, and so does what a loop feeds back."""
    readers = network.wiring.readers(index + 1)
    return (
        network.layers[index].activation.name in _SCALE_FREE
        and index < network.wiring.hidden_layers
        and all(each > index for each in readers)
        and not any(network.layers[each].products for each in (index, *readers))
    )


def rescaled(layer: Layer, operand_scales: Floats, scales: Floats | float = 1.0) -> Layer:
    """The layer whose operand and whose results are divided by these scales."""
    weights = layer.weights * layer.terms(operand_scales) / scales
    return replace(layer, weights=weights, bias=layer.bias / scales)
