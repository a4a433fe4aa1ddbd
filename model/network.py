"""The float network: the reference that everything else is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .activations import LINEAR, RELU, Activation, Floats, softmax
from .errors import InputError

MAX_PARAMETERS = 50_000_000
MAX_LAYERS = 256
SCALING = ("input_offset", "input_scale", "output_scale", "output_offset")
_BLOCK_VALUES = 1 << 17


@dataclass(frozen=True, eq=False)
class Layer:
    """`activation(x @ weights + bias)`, with weights of shape (inputs, neurons)."""

    weights: Floats
    bias: Floats
    activation: Activation = LINEAR

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", np.ascontiguousarray(self.weights, dtype=np.float64))
        object.__setattr__(self, "bias", np.asarray(self.bias, dtype=np.float64))
        object.__setattr__(self, "activation", Activation.parse(self.activation))
        shape = self.weights.shape
        if len(shape) != 2 or 0 in shape or self.bias.shape != shape[1:]:
            raise InputError(
                f"a layer needs weights of shape (inputs, neurons) and one bias per neuron, "
                f"not {shape} and {self.bias.shape}"
            )

    @property
    def is_identity(self) -> bool:
        plain = self.activation == LINEAR and not self.bias.any()
        return plain and np.array_equal(self.weights, np.eye(len(self.bias)))

    @classmethod
    def gain(cls, gains: Floats) -> "Layer":
        """A layer that only multiplies each value by its gain."""
        return cls(np.diag(gains), np.zeros(len(gains)))


class Pass(NamedTuple):
    """All that a network computes for some rows."""

    sums: list[Floats]  # of each layer, before its activation
    values: list[Floats]  # the rows, then each layer's activations
    outputs: Floats  # after any softmax


@dataclass(frozen=True, eq=False)
class Network:
    """Dense layers, and optionally a softmax after the last."""

    layers: Sequence[Layer]
    softmax: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        if not self.layers:
            raise InputError("the model has no dense layer")
        check_size(self.parameter_count, len(self.layers))
        for number, (before, after) in enumerate(pairwise(self.layers), 1):
            if len(before.bias) != len(after.weights):
                raise InputError(
                    f"layer {number} has {len(before.bias)} neurons, "
                    f"but layer {number + 1} takes {len(after.weights)} inputs"
                )
        for number, layer in enumerate(self.layers, 1):
            if not (np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all()):
                raise InputError(f"layer {number} has NaN or infinite parameters: train it again")

    @property
    def sizes(self) -> tuple[int, ...]:
        """The input count, then each layer's neuron count."""
        return (len(self.layers[0].weights), *(len(layer.bias) for layer in self.layers))

    @property
    def parameter_count(self) -> int:
        return sum(layer.weights.size + layer.bias.size for layer in self.layers)

    @property
    def gives_probabilities(self) -> bool:
        return self.softmax or self.layers[-1].activation.name.startswith("sigmoid")

    def rounded(self, stage: int, values: Floats) -> Floats:
        """The inputs (stage 0) or a layer's activations, after any rounding that the model has."""
        return values

    def forward(self, rows: Floats, start: int = 0) -> Pass:
        """The float forward pass. With `start`, the rows are the activations of that layer."""
        sums, values = [], [self.rounded(start, rows)]
        for stage, layer in enumerate(self.layers[start:], start + 1):
            sums.append(values[-1] @ layer.weights)
            sums[-1] += layer.bias
            values.append(self.rounded(stage, layer.activation(sums[-1])))
        return Pass(sums, values, softmax(values[-1]) if self.softmax else values[-1])

    def predict(self, x: ArrayLike) -> Floats:
        """The outputs for one vector, or for one row per sample."""
        rows = as_rows(x, self.sizes[0])
        outputs = np.empty((len(rows), self.sizes[-1]))
        for block in row_blocks(len(rows), self.sizes):
            outputs[block] = self.forward(rows[block]).outputs
        return outputs[0] if np.ndim(x) == 1 else outputs

    def without_softmax(self) -> "Network":
        return replace(self, softmax=False)

    def scaled(
        self,
        input_offset: ArrayLike = 0,
        input_scale: ArrayLike = 1,
        output_scale: ArrayLike = 1,
        output_offset: ArrayLike = 0,
    ) -> "Network":
        """The network `self((x - input_offset) * input_scale) * output_scale + output_offset`."""
        offset = per_port(input_offset, self.sizes[0], "input offset")
        scale = per_port(input_scale, self.sizes[0], "input scale")
        gain = per_port(output_scale, self.sizes[-1], "output scale")
        level = per_port(output_offset, self.sizes[-1], "output offset")
        first, *rest = self.layers
        weights = first.weights * scale[:, None]
        layers = [Layer(weights, first.bias - offset @ weights, first.activation), *rest]
        if (gain != 1).any() or level.any():
            if self.softmax:
                raise InputError("probabilities cannot be scaled: drop the output scale and offset")
            last = layers[-1]
            passes_relu = last.activation == RELU and gain.min() > 0 and not level.any()
            if last.activation == LINEAR or passes_relu:
                layers[-1] = Layer(last.weights * gain, last.bias * gain + level, last.activation)
            else:
                layers.append(Layer(np.diag(gain), level))
        return replace(self, layers=layers)


def check_size(parameters: int, layers: int = 1) -> None:
    """Refuse a network past the size limits. Readers call this before they allocate."""
    if parameters > MAX_PARAMETERS:
        raise InputError(f"{parameters:,} parameters are past the limit of {MAX_PARAMETERS:,}")
    if layers > MAX_LAYERS:
        raise InputError(f"{layers:,} layers are past the limit of {MAX_LAYERS}")


def per_port(values: ArrayLike, count: int, what: str) -> Floats:
    """One finite number for each input or output, from one in all or one each."""
    array = np.asarray(values, dtype=np.float64).ravel()
    if len(array) not in (1, count):
        raise InputError(f"{what}: give 1 or {count} values, not {len(array)}")
    if not np.isfinite(array).all():
        raise InputError(f"{what}: every value must be a finite number")
    return np.broadcast_to(array, count)


def as_rows(x: ArrayLike, columns: int) -> Floats:
    """`x` as a matrix of finite numbers with `columns` columns, not copied if it is one."""
    rows = np.atleast_2d(np.asarray(x))
    if rows.dtype.kind not in "fiub":
        raise InputError(f"the data must be real numbers, not {rows.dtype}")
    if rows.ndim != 2 or rows.shape[1] != columns:
        raise InputError(f"the network takes rows of {columns} inputs, not shape {np.shape(x)}")
    for block in row_blocks(len(rows), [columns]):
        finite = np.isfinite(rows[block])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            raise InputError(
                f"row {block.start + row + 1}, column {column + 1} is "
                f"{rows[block][row, column]}: remove or fill in that row"
            )
    return rows


def row_blocks(count: int, sizes: Sequence[int]) -> list[slice]:
    """Slices of `count` rows, each small enough that a layer's values stay in cache."""
    step = max(_BLOCK_VALUES // max(sizes), 128)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
