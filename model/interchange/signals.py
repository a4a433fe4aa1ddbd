"""What a tensor that depends on a model's input is, in terms of dense layers.

Every such tensor is `(h @ matrix) * scale + offset`, where h is the latest activation's output.
Operators change that affine map or the tensor's shape, and an activation closes it into a layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ..activations import LINEAR, Activation, Floats
from ..errors import InputError
from ..network import Layer, Network, check_size
from ..prequantized import QuantizedNetwork, Rounding

Shape = tuple[int, ...]

# Stands in for a symbolic batch size. As a large prime, it is no product of other dimensions.
ANY_BATCH = 2**61 - 1
BRANCHES = "branches and skip connections are not supported, so export a plain chain of layers"


class Quantized(np.ndarray):
    """A constant that was stored or trained as integers. Its views and copies stay marked."""

    limits: tuple[int, int] | None = None  # of its type, where it is as the file stored it


def describe(shape: Sequence[int]) -> str:
    return "[" + ", ".join("batch" if size == ANY_BATCH else str(size) for size in shape) + "]"


@dataclass(frozen=True, eq=False)
class Signal:
    """One sample's values are the tensor's elements in row-major order, batch axis aside."""

    shape: Shape
    batch_axis: int | None  # None: the tensor holds one sample
    layers: tuple[Layer, ...] = ()
    matrix: Floats | None = None  # None: the identity
    scale: Floats | float = 1.0
    offset: Floats | float = 0.0
    softmax: bool = False
    whole: tuple[int, int] | None = None  # the limits of its type, if that is an integer
    roundings: tuple[Rounding, ...] = ()  # trained: of the input, then of the first layers
    trained: tuple[int, ...] = ()  # the layers with quantised weights, counting `matrix` as one

    @property
    def sample_shape(self) -> Shape:
        return tuple(1 if axis == self.batch_axis else n for axis, n in enumerate(self.shape))

    @property
    def width(self) -> int:
        return prod(self.sample_shape)

    @property
    def is_plain(self) -> bool:
        """Whether the affine map changes nothing."""
        return self.matrix is None and not (np.any(self.scale != 1) or np.any(self.offset != 0))

    @property
    def is_rounded(self) -> bool:
        """Whether h comes from a trained quantiser."""
        return len(self.roundings) > len(self.layers)

    def scaled(self, factor: Floats) -> "Signal":
        signal, factor = self.broadcast(factor)
        return replace(signal, scale=self.scale * factor, offset=self.offset * factor)

    def shifted(self, term: Floats) -> "Signal":
        signal, term = self.broadcast(term)
        return replace(signal, offset=self.offset + term)

    def contracted(self, axis: int, weights: Floats) -> "Signal":
        """The product with weights of shape (inputs, neurons), summed along `axis`."""
        self._require_whole_sample([axis], "sums")
        inputs, neurons = weights.shape
        if inputs != self.width:
            raise InputError(
                f"its weights take {inputs} values, but get {self.width}: export the model again"
            )
        is_trained = isinstance(weights, Quantized)
        if self.matrix is not None:
            # Quantised weights stay as they are, and a bottleneck is cheaper as it is.
            is_larger = len(self.matrix) * neurons > self.matrix.size + weights.size
            if is_trained or len(self.layers) in self.trained or is_larger:
                return self.activated(LINEAR).contracted(axis, weights)
        weights = np.asarray(weights)
        matrix = self._per_value(self.scale)[:, None] * weights
        return replace(
            self,
            shape=(*self.shape[:axis], neurons, *self.shape[axis + 1 :]),
            matrix=matrix if self.matrix is None else self.matrix @ matrix,
            scale=1.0,
            offset=self._per_value(self.offset) @ weights,
            trained=self.trained + (len(self.layers),) * is_trained,
        )

    def activated(self, activation: Activation) -> "Signal":
        self.require_no_softmax()
        before = sum(layer.weights.size + layer.bias.size for layer in self.layers)
        check_size(before + (self.sources + 1) * self.width, len(self.layers) + 1)
        layer = Layer(self.weights(), self._per_value(self.offset).copy(), activation)
        return replace(self, layers=(*self.layers, layer), matrix=None, scale=1.0, offset=0.0)

    @property
    def sources(self) -> int:
        """The length of h."""
        return self.width if self.matrix is None else len(self.matrix)

    def weights(self) -> Floats:
        scale = self._per_value(self.scale)
        # With no product since the last activation, only a diagonal layer can hold the next.
        return np.diag(scale) if self.matrix is None else self.matrix * scale

    def reopened(self) -> "Signal":
        """The sums that the last activation took. There must be no product since."""
        last = self.layers[-1]
        return replace(
            self, layers=self.layers[:-1], matrix=last.weights, scale=1.0, offset=last.bias
        )

    def selected(self, axis: int, places: Floats) -> "Signal":
        """As `take` along an axis that is not the batch. Neurons that are left out are dropped."""
        self.require_no_softmax()
        kept = np.arange(self.width).reshape(self.sample_shape).take(places, axis).ravel()
        layers, matrix = self.layers, self.matrix
        if matrix is not None:
            check_size(len(matrix) * len(kept))
            matrix = matrix[:, kept]
        elif layers:
            last = layers[-1]
            check_size(len(last.weights) * len(kept))
            layers = (*layers[:-1], Layer(last.weights[:, kept], last.bias[kept], last.activation))
        else:
            check_size(self.width * len(kept))
            matrix = np.equal.outer(np.arange(self.width), kept).astype(np.float64)
        batch_axis = self.batch_axis
        if batch_axis is not None and batch_axis > axis:
            batch_axis += places.ndim - 1
        return replace(
            self,
            shape=(*self.shape[:axis], *places.shape, *self.shape[axis + 1 :]),
            batch_axis=batch_axis,
            layers=layers,
            matrix=matrix,
            scale=self._per_value(self.scale)[kept],
            offset=self._per_value(self.offset)[kept],
        )

    def normalised(self, axes: Sequence[int]) -> "Signal":
        """The softmax over `axes`."""
        self._require_whole_sample(axes, "normalises")
        return replace(self, softmax=True)

    def transposed(self, order: Sequence[int]) -> "Signal":
        sizes = self.sample_shape
        moved = [axis for axis in order if sizes[axis] > 1]
        if moved != sorted(moved):
            raise InputError(
                f"it reorders the values of a sample of shape {describe(self.shape)}: "
                f"export the model with a flat input"
            )
        batch_axis = None if self.batch_axis is None else order.index(self.batch_axis)
        return replace(self, shape=tuple(self.shape[axis] for axis in order), batch_axis=batch_axis)

    def reshaped(self, shape: Shape) -> "Signal":
        """The same elements in the same order. The batch must keep an axis to itself."""
        if self.batch_axis is None:
            return replace(self, shape=shape)
        batch, before = self.shape[self.batch_axis], prod(self.shape[: self.batch_axis])
        for axis, size in enumerate(shape):
            if size == batch and prod(shape[:axis]) == before:
                return replace(self, shape=shape, batch_axis=axis)
        raise InputError(
            f"it mixes the samples of {describe(self.shape)}: export the model with a batch of 1"
        )

    def network(self) -> Network:
        signal = replace(self, softmax=False)
        if not self.is_plain:
            signal = signal.activated(LINEAR)
        if self.roundings or self.trained:
            return QuantizedNetwork(
                signal.layers, self.softmax, roundings=self.roundings, trained=self.trained
            )
        return Network(signal.layers, self.softmax)

    def _per_value(self, values: Floats | float) -> Floats:
        return np.broadcast_to(values, self.width)

    def broadcast(self, constant: Floats) -> tuple["Signal", Floats]:
        """The signal at the rank of the result, and the constant for each value of a sample."""
        self.require_no_softmax()
        signal = self.reshaped((1,) * (constant.ndim - len(self.shape)) + self.shape)
        try:
            return signal, np.broadcast_to(constant, signal.sample_shape).astype(np.float64).ravel()
        except ValueError:
            raise InputError(
                f"its constant of shape {describe(constant.shape)} is not one number for each "
                f"value of a sample in {describe(self.shape)}: export with a batch of 1"
            ) from None

    def _require_whole_sample(self, axes: Sequence[int], verb: str) -> None:
        self.require_no_softmax()
        if self.batch_axis in axes or prod(self.shape[axis] for axis in axes) != self.width:
            raise InputError(
                f"it {verb} along axis {axes[0]} of {describe(self.shape)}, not over the values of "
                f"one sample: correct the axis, or export the model for one flat vector"
            )

    def require_no_softmax(self) -> None:
        if self.softmax:
            raise InputError("it follows a Softmax: export the model with the Softmax last")


def joined(parts: Sequence[Signal], axis: int) -> Signal:
    """Affine maps of the same h, side by side along `axis`."""
    first, *others = parts
    if not others:
        return first

    def frame(x: Signal) -> tuple[object, ...]:
        return (
            x.layers,
            x.roundings,
            x.batch_axis,
            len(x.shape),
            x.shape[:axis],
            x.shape[axis + 1 :],
        )

    for part in parts:
        if frame(part) != frame(first):
            raise InputError(f"it joins the results of different layers: {BRANCHES}")
        part._require_whole_sample([axis], "joins")
    width = sum(part.width for part in parts)
    check_size(first.sources * width)
    matrix = np.hstack([part.weights() for part in parts])
    offset = np.concatenate([part._per_value(part.offset) for part in parts])
    result = replace(
        first,
        shape=(*first.shape[:axis], width, *first.shape[axis + 1 :]),
        matrix=matrix,
        scale=1.0,
        offset=offset,
        trained=tuple(sorted({index for part in parts for index in part.trained})),
    )
    after_sigmoid = first.layers and first.layers[-1].activation.name == "sigmoid"
    if after_sigmoid and width == 2 and (matrix.tolist(), offset.tolist()) == ([[-1, 1]], [1, 0]):
        both = both_classes(first.layers[-1])
        return replace(result, layers=(*first.layers[:-1], both), matrix=None, offset=0.0)
    return result


def both_classes(sigmoid: Layer) -> Layer:
    """A binary classifier's 1 - p and p from its one neuron: 1 - sigmoid(z) is sigmoid(-z)."""
    signs = np.array([-1, 1])
    return Layer(sigmoid.weights * signs, sigmoid.bias * signs, sigmoid.activation)
