"""The float network: the reference that everything else is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .activations import LINEAR, RELU, Activation, Floats, log_softmax, softmax
from .blocks import is_sparse
from .coding import Quantizer
from .errors import InputError
from .layers import Elementwise, Layer
from .traversal import (
    Batch,
    answer_count,
    arranged,
    batches,
    outputs_of,
    row_blocks,
    split,
    walk,
    whole_batch,
)
from .wiring import CHAIN, Wiring, picked, width_of

MAX_PARAMETERS = 50_000_000
MAX_LAYERS = 1024
SCALING = ("input_offset", "input_scale", "output_scale", "output_offset")
ENDINGS = {
    "argmax": lambda scores: scores.argmax(axis=1, keepdims=True),
    "log_softmax": log_softmax,
}


class Pass(NamedTuple):
    """All that a network computes for a batch. Each array has a row for each of its samples."""

    batch: Batch
    operands: list[Floats]  # of each layer
    sums: list[Floats]  # of each layer, before its activation
    values: list[Floats]  # the inputs, then each layer's activations
    outputs: Floats  # after any softmax or other ending


@dataclass(frozen=True, eq=False)
class Network:
    """Layers in a chain, or as `wiring` joins them. A softmax or one of `ENDINGS` may follow.

    The model itself may round one step's inputs, or clip them to a row of lower and a row of upper
    `input_limits`.
    """

    layers: Sequence[Layer]
    softmax: bool = False
    wiring: Wiring = CHAIN
    ending: str | None = None
    input_quantizer: Quantizer | None = None
    input_limits: Floats | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        if not self.layers:
            raise InputError("the model has no dense layer")
        check_size(self.parameter_count, len(self.layers))
        shapes = [(layer.input_count, len(layer.bias)) for layer in self.layers]
        object.__setattr__(self, "wiring", checked_wiring(self.wiring, shapes))
        if self.ending and (self.softmax or self.ending not in ENDINGS):
            raise InputError(f"a network ends in at most one of softmax, {', '.join(ENDINGS)}")
        for number, layer in enumerate(self.layers, 1):
            if not (np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all()):
                raise InputError(f"layer {number} has NaN or infinite parameters: train it again")
        self._check_quantizers()

    def _check_quantizers(self) -> None:
        quantizers = [self.input_quantizer, *(layer.quantizer for layer in self.layers)]
        if self.input_quantizer and len(self.input_quantizer.scale) != self.sizes[0]:
            raise InputError("the inputs' quantiser needs an entry for each input of a step")
        for index, (layer, taps) in enumerate(zip(self.layers, self.wiring.reads, strict=True)):
            parts = split(taps, layer.factors[None]) if any(quantizers) else ()
            if any(
                (tap.delay and quantizer.coding.zero_points.any())
                or (is_factor.any() and not quantizer.coding.is_binary_point)
                for tap, is_factor in parts
                if (quantizer := quantizers[tap.value])
            ):
                raise InputError(
                    f"layer {index + 1} delays or multiplies codes that have a zero point or a "
                    "scale of their own: put a linear layer between them"
                )

    @property
    def is_quantized(self) -> bool:
        """Whether any of it was quantised before it was read."""
        return bool(self.input_quantizer) or any(each.is_quantized for each in self.layers)

    @property
    def own_range(self) -> Floats | None:
        """A pair for each input of a step, where the model itself limits them."""
        if self.input_limits is None:
            return self.input_quantizer and self.input_quantizer.limits.T
        return self.input_limits.T

    @property
    def has_quantizers(self) -> bool:
        return bool(self.input_quantizer) or any(each.quantizers for each in self.layers)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The inputs of one step, then each layer's neuron count."""
        return self.wiring.sizes

    @property
    def ports(self) -> tuple[int, int]:
        """How many inputs and outputs a vector has. An argmax chooses among those outputs."""
        return self.wiring.ports

    @property
    def output_layers(self) -> Sequence[Layer]:
        return self.layers[self.wiring.hidden_layers :]

    @property
    def parameter_count(self) -> int:
        return sum(layer.weights.size + layer.bias.size for layer in self.layers)

    @property
    def macs(self) -> int:
        """The multiplications for one vector. The zeros of a sparse layer need none."""
        weights = [layer.weights for layer in self.layers]
        counts = (int(np.count_nonzero(x)) if is_sparse(x) else x.size for x in weights)
        return sum(count * self.wiring.runs(index) for index, count in enumerate(counts))

    @property
    def gives_probabilities(self) -> bool:
        names = (layer.activation.name for layer in self.output_layers)
        return self.softmax or all(name.startswith("sigmoid") for name in names)

    def taken_in(self, inputs: Floats) -> Floats:
        """Rows of one step's inputs, after any clip or rounding that the model has."""
        inputs = inputs if self.input_limits is None else inputs.clip(*self.input_limits)
        return self.input_quantizer(inputs) if self.input_quantizer else inputs

    def forward(self, rows: Floats | Batch, known: Sequence[Floats] = ()) -> Pass:
        """The float forward pass. `known` values, from the inputs on, are taken as they are."""
        batch = rows if isinstance(rows, Batch) else whole_batch(self.wiring, rows)
        operands, sums = [], []

        def compute(index: int, operand: Floats) -> Floats:
            operands.append(operand)
            sums.append(self.layers[index].sums(operand))
            return self.layers[index].activated(sums[-1])

        def in_loops(index: int, operand: Floats) -> Floats:
            return self.layers[index].activated(self.layers[index].sums(operand))

        known = known or [self.taken_in(batch.inputs)]
        values = walk(self.wiring, batch, known, compute, in_loops)
        outputs = outputs_of(self.wiring, values)
        ending = softmax if self.softmax else self.ending and ENDINGS[self.ending]
        return Pass(batch, operands, sums, values, ending(outputs) if ending else outputs)

    def predict(self, x: ArrayLike) -> Floats:
        """The outputs for one vector, or for one row per sample.

        With state, rows are consecutive steps from a state of zero, and `x` may also have the shape
        (sequences, steps, inputs).
        """
        rows = as_rows(x, self.ports[0], self.wiring.stateful)
        outputs = np.empty((answer_count(rows), 1 if self.ending == "argmax" else self.ports[1]))
        for batch in batches(self.wiring, rows):
            outputs[batch.answers] = self.forward(batch).outputs
        return outputs[0] if np.ndim(x) == 1 else arranged(outputs, rows)

    def without_ending(self) -> Network:
        """The network up to its scores."""
        return replace(self, softmax=False, ending=None)

    def followed_by(self, layer: Layer) -> Network:
        """With a layer that reads all the outputs, and gives the new ones."""
        wiring = self.wiring.with_layer(self.wiring.output, len(layer.bias))
        return replace(self, layers=[*self.layers, layer], wiring=wiring)

    def followed_by_identity(self) -> Network:
        """With a last layer that changes no value, but lets the outputs take other formats."""
        return self.followed_by(Layer.gain(np.ones(self.ports[1])))

    def with_steps(self, steps: int) -> Network:
        """On whole sequences of this many steps or, with 1, on a stream."""
        return replace(self, wiring=replace(self.wiring, steps=steps))

    def windowed(self, window: int) -> Network:
        """On a stream, whose last `window` steps are the inputs, oldest first."""
        wiring, quantizer = self.wiring.windowed(window), self.input_quantizer
        if self.input_limits is not None or (
            quantizer and (quantizer.coding.zero_points.any() or not quantizer.is_uniform)
        ):
            raise InputError(
                "the model clips its inputs, or gives them a zero point or scales of their own, "
                "so they cannot be steps of one stream: leave out --window"
            )
        quantizer = quantizer and quantizer.taken(np.arange(wiring.sizes[0]))
        return replace(self, wiring=wiring, input_quantizer=quantizer)

    def with_log_softmax_as_layers(self) -> Network:
        """The same function from layers alone, as log(e^a + e^b) is a + softplus(b - a)."""
        if self.ending != "log_softmax":
            return self
        layers, wiring, operand = list(self.layers), self.wiring, self.wiring.output
        partial = np.eye(self.ports[1])  # each column gives the log of some scores' summed powers
        while (count := partial.shape[1]) > 1:
            differences = partial[:, 1::2] - partial[:, : count - 1 : 2]
            layers.append(Layer(differences, np.zeros(count // 2), Activation("softplus")))
            wiring = wiring.with_layer(operand, count // 2)
            operand += wiring.output
            partial = np.vstack([partial[:, ::2], np.eye(count // 2, -(-count // 2))])
        layers.append(Layer(np.eye(len(partial), self.ports[1]) - partial, np.zeros(self.ports[1])))
        wiring = wiring.with_layer(operand, self.ports[1])
        return replace(self, layers=layers, wiring=wiring, ending=None)

    def scaled(
        self,
        input_offset: ArrayLike = 0,
        input_scale: ArrayLike = 1,
        output_scale: ArrayLike = 1,
        output_offset: ArrayLike = 0,
    ) -> Network:
        """The network `self((x - input_offset) * input_scale) * output_scale + output_offset`.

        All steps of a sequence are scaled alike, and the state is zero in the model's own units.
        """
        offset = per_step(input_offset, self.wiring, "input offset")
        scale = per_step(input_scale, self.wiring, "input scale")
        gain = per_port(output_scale, self.ports[1], "output scale")
        level = per_port(output_offset, self.ports[1], "output offset")
        network = self._after_scaling(offset, scale) if offset.any() or (scale != 1).any() else self
        return network._before_scaling(gain, level) if level.any() or (gain != 1).any() else network

    def _after_scaling(self, offset: Floats, scale: Floats) -> Network:
        wiring, layers = self.wiring, list(self.layers)
        quantizer, limits = self.input_quantizer, self.input_limits
        if (quantizer or limits is not None) and not scale.all():
            raise InputError("the model rounds or clips its inputs: no input scale can be 0")
        scaled = partial(
            replace,
            self,
            input_quantizer=quantizer and quantizer.before(scale, -offset * scale),
            input_limits=None if limits is None else np.sort(limits / scale + offset, axis=0),
        )
        offsets = [offset, *map(np.zeros, self.sizes[1:])]
        scales = [scale, *map(np.ones, self.sizes[1:])]
        reads_before_start = any(
            tap.value == 0 and tap.delay >= (1 if index < wiring.stepped_layers else wiring.steps)
            for index, tap in wiring.taps()
        )
        for index in wiring.readers(0):
            shift, gain = (np.array(picked(wiring.reads[index], x)) for x in (offsets, scales))
            in_product = (((gain != 1) | (shift != 0)) & layers[index].factors).any()
            if in_product or (reads_before_start and offset.any()):
                first = Elementwise(scale[None], -offset * scale)
                return scaled(layers=[first, *self.layers], wiring=wiring.with_input_layer())
            layers[index] = layers[index].after_scaling(shift, gain)
        return scaled(layers=layers)

    def _before_scaling(self, gain: Floats, level: Floats) -> Network:
        if self.softmax or self.ending:
            what = "classes" if self.ending == "argmax" else "probabilities"
            raise InputError(f"{what} cannot be scaled: drop the output scale and offset")
        layers, start = list(self.layers[: self.wiring.hidden_layers]), 0
        for layer in self.output_layers:
            times, plus = (each[start : start + len(layer.bias)] for each in (gain, level))
            start += len(layer.bias)
            passes_relu = layer.activation == RELU and times.min() > 0 and not plus.any()
            passes = (layer.activation == LINEAR or passes_relu) and not layer.factors.any()
            passes = passes and not layer.sum_quantizer and (times.all() or not layer.quantizer)
            if not passes and (plus.any() or (times != 1).any()):
                return self.followed_by(Layer(np.diag(gain), level))
            quantizer = layer.quantizer and layer.quantizer.before(1 / times, -plus / times)
            weights, bias = layer.weights * times, layer.bias * times + plus
            layers.append(replace(layer, weights=weights, bias=bias, quantizer=quantizer))
        return replace(self, layers=layers)


def checked_wiring(wiring: Wiring, shapes: Sequence[tuple[int, int]]) -> Wiring:
    """The wiring of layers with these counts of inputs and neurons. A chain follows from them."""
    if wiring.is_chain:
        wiring = Wiring.chain([shapes[0][0], *(neurons for _, neurons in shapes)])
    if wiring.sizes[1:] != tuple(neurons for _, neurons in shapes):
        raise InputError("the wiring is for layers of other sizes")
    for index, (operand, (inputs, _)) in enumerate(zip(wiring.reads, shapes, strict=True)):
        if (given := width_of(operand)) != inputs:
            source = f"layer {index} has {given} neurons"
            source = source if wiring.is_chain else f"the wiring gives {given} values"
            raise InputError(f"{source}, but layer {index + 1} takes {inputs} inputs")
    return wiring


def check_size(parameters: int, layers: int = 1) -> None:
    """Refuse a network past the size limits. Readers call this before they allocate."""
    if parameters > MAX_PARAMETERS:
        raise InputError(f"{parameters:,} parameters are past the limit of {MAX_PARAMETERS:,}")
    if layers > MAX_LAYERS:
        raise InputError(f"{layers:,} layers are past the limit of {MAX_LAYERS:,}")


def per_port(values: ArrayLike, count: int, what: str) -> Floats:
    """One finite number for each input or output, from one in all or one each."""
    array = np.asarray(values, dtype=np.float64).ravel()
    if len(array) not in (1, count):
        raise InputError(f"{what}: give 1 or {count} values, not {len(array)}")
    if not np.isfinite(array).all():
        raise InputError(f"{what}: every value must be a finite number")
    return np.broadcast_to(array, count)


def per_step(values: ArrayLike, wiring: Wiring, what: str) -> Floats:
    """The same for the inputs of one step. They may also be repeated for a whole sequence."""
    array, count = np.ravel(values), wiring.sizes[0]
    if len(array) == wiring.ports[0] and (array.reshape(-1, count) == array[:count]).all():
        array = array[:count]
    return per_port(array, count, what)


def as_rows(x: ArrayLike, columns: int, sequences: bool = False) -> Floats:
    """`x` as a matrix of finite numbers with `columns` columns, not copied if it is one.

    With `sequences`, it may also be a stack of such matrices.
    """
    rows = np.atleast_2d(np.asarray(x))
    if rows.dtype.kind not in "fiub":
        raise InputError(f"the data must be real numbers, not {rows.dtype}")
    if rows.ndim > 2 + sequences or rows.shape[-1] != columns:
        raise InputError(f"the network takes rows of {columns} inputs, not shape {np.shape(x)}")
    flat = rows.reshape(-1, columns)
    for block in row_blocks(len(flat), [columns]):
        finite = np.isfinite(flat[block])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            raise InputError(
                f"row {block.start + row + 1}, column {column + 1} is "
                f"{flat[block][row, column]}: remove or fill in that row"
            )
    return rows
