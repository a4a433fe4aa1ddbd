"""A network that was quantised before it reached us, and the proof that a core can keep that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .activations import LINEAR, RELU, Floats
from .errors import InputError
from .fixed_layer import MAX_SUM, MIN_SHIFT, Finish, FixedLayer, SumTooWide
from .formats import Codes, Format, round_half_up, signed_width, steps
from .layers import Layer
from .network import Network

MAX_TRAINED_BITS = 16
FLOAT_CURE = "export the float model, which is then quantised here"
_MAX_WEIGHT_BITS = 28

# By QONNX's names, in which UP and DOWN mean away from and towards 0.
ROUNDING_MODES = {
    "HALF_EVEN": np.rint,
    "HALF_UP": lambda x: np.sign(x) * round_half_up(np.abs(x)),
    "HALF_DOWN": lambda x: -np.sign(x) * round_half_up(-np.abs(x)),
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "DOWN": np.trunc,
    "UP": lambda x: np.sign(x) * np.ceil(np.abs(x)),
}
# From 0 up, each is floor(x + offset), but for some one less where x + offset is whole.
_OFFSETS = {"FLOOR": 0.0, "DOWN": 0.0, "CEIL": 1.0, "UP": 1.0}
_LESS_WHERE_WHOLE = ("HALF_DOWN", "CEIL", "UP")


@dataclass(frozen=True)
class Rounding:
    """A trained quantiser: to steps of 2**-fraction, with codes from `low` to `high`."""

    fraction: int
    low: int
    high: int
    mode: str

    @property
    def step(self) -> float:
        return 2.0**-self.fraction

    @property
    def format(self) -> Format:
        width = signed_width(self.low, self.high) - (self.low >= 0)
        format = Format(self.low < 0, width - self.fraction, self.fraction)
        if (self.low, self.high) != (format.min_code, format.max_code):
            raise InputError(
                f"its codes run from {self.low} to {self.high}, but a core saturates at "
                f"{format.min_code} and {format.max_code}: train with the full range and a zero "
                f"point of 0, or {FLOAT_CURE}"
            )
        return format

    def __call__(self, values: Floats) -> Floats:
        codes = np.clip(np.asarray(values, dtype=np.float64) / self.step, self.low, self.high)
        return ROUNDING_MODES[self.mode](codes) * self.step


@dataclass(frozen=True, eq=False)
class QuantizedNetwork(Network):
    """`roundings` are those of the input and then of the first layers, as far as they were trained.

    `trained` lists the layers whose weights are quantised. What a core cannot keep is refused.
    """

    roundings: tuple[Rounding, ...] = ()
    trained: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.wiring.is_chain:
            raise InputError(f"a quantised model must be one chain of layers: {FLOAT_CURE}")
        for index in sorted({*self.trained, *range(len(self.roundings) - 1)}):
            weights = self.layers[index].weights
            codes = np.ldexp(weights, fraction_bits(weights))
            if not np.isfinite(codes).all() or signed_width(codes) > MAX_TRAINED_BITS:
                cause = (
                    "a scaling or BatchNorm beside them is not a power of two"
                    if index in self.trained
                    else "only the activations are quantised"
                )
                raise InputError(
                    f"the weights of layer {index + 1} are not integers of up to "
                    f"{MAX_TRAINED_BITS} bits times a power of two, as {cause}: {FLOAT_CURE}"
                )
        _ = self.exact_layers  # making them is the proof

    @cached_property
    def exact_layers(self) -> list[FixedLayer]:
        """The layers between two trained quantisers, in integers that give the same values."""
        layers: list[FixedLayer] = []
        inputs: Sequence[Format] = ()
        for stage, rounding in enumerate(self.roundings):
            try:
                if stage:
                    layers.append(_rounded_layer(self.layers[stage - 1], inputs, rounding))
                elif rounding.mode in _OFFSETS:
                    raise InputError(
                        f"it rounds by {rounding.mode}, but inputs are rounded to the nearest "
                        f"code: export it with ROUND"
                    )
                inputs = [rounding.format] * self.sizes[stage]
            except InputError as error:
                place = f"layer {stage}" if stage else "the input"
                raise InputError(f"the quantiser of {place} cannot be kept: {error}") from None
        return layers

    def rounded(self, stage: int, values: Floats) -> Floats:
        return self.roundings[stage](values) if stage < len(self.roundings) else values

    def with_log_softmax_as_layers(self) -> Network:
        if self.ending == "log_softmax":
            raise InputError(
                "the model is already quantised, and its LogSoftmax would add layers that are "
                "not: use --output logits or --output argmax"
            )
        return self

    def scaled(
        self,
        input_offset: ArrayLike = 0,
        input_scale: ArrayLike = 1,
        output_scale: ArrayLike = 1,
        output_offset: ArrayLike = 0,
    ) -> Network:
        gains = (np.subtract(input_scale, 1), np.subtract(output_scale, 1))
        if any(map(np.any, (input_offset, output_offset, *gains))):
            raise InputError(
                "the model is already quantised, and scaling would change its weights: "
                "leave out --input-offset, --input-scale, --output-scale and --output-offset"
            )
        return self


def fraction_bits(matrix: Floats) -> Codes:
    """For each column, the least n that makes all of it whole when multiplied by 2**n."""
    mantissas, exponents = np.frexp(matrix)
    digits = np.ldexp(mantissas, 53).astype(np.int64)
    trailing_zeros = np.frexp(digits & -digits)[1] - 1
    return np.where(digits != 0, 53 - exponents - trailing_zeros, MIN_SHIFT).max(axis=0)


def exact_layer(
    layer: Layer, inputs: Sequence[Format], finishes: Sequence[Finish], mode: str = "HALF_UP"
) -> FixedLayer:
    """The layer with unchanged weights, whose sums are rounded as `mode` rounds them from 0 up.

    The products lie on a grid, so one integer stands for a bias of any precision and for the mode.
    """
    sum_steps = steps([each.format for each in finishes])
    gains = layer.weights * steps(inputs)[:, None] / sum_steps
    bias = layer.bias / sum_steps + _OFFSETS.get(mode, 0.5)

    def floor(values: Floats) -> Floats:
        return np.ceil(values) - 1 if mode in _LESS_WHERE_WHOLE else np.floor(values)

    shifts = np.maximum(fraction_bits(gains), fraction_bits(floor(bias)[None]))
    weights, shared = np.ldexp(gains, shifts), np.ldexp(gains, shifts.max())
    if signed_width(shared) == signed_width(weights):  # one shifter then serves all neurons
        weights, shifts = shared, np.full_like(shifts, shifts.max())
    right = np.maximum(shifts, 0)
    bias = np.ldexp(floor(np.ldexp(bias, right)) - np.floor(2.0**right / 2), shifts - right)
    if signed_width(weights) > _MAX_WEIGHT_BITS or np.abs(bias).max() >= MAX_SUM:
        raise SumTooWide(f"a layer's scales are too far apart for its integers: {FLOAT_CURE}")
    shifted = [replace(each, shift=int(n)) for each, n in zip(finishes, shifts, strict=True)]
    return FixedLayer(
        inputs, weights.astype(np.int64), bias.astype(np.int64), shifted, layer.activation
    )


def _rounded_layer(layer: Layer, inputs: Sequence[Format], rounding: Rounding) -> FixedLayer:
    if layer.activation not in (LINEAR, RELU):
        raise InputError(
            f"it follows {layer.activation.name}, which a core only approximates: {FLOAT_CURE}"
        )
    mode, signed = rounding.mode, rounding.low < 0
    cure = f"train with QONNX's FLOOR, or HALF_UP on unsigned values, or {FLOAT_CURE}"
    if signed and mode in ("UP", "DOWN"):
        raise InputError(f"it rounds by {mode}, which a core cannot do on both sides of 0: {cure}")
    if mode == "HALF_EVEN" or (signed and mode.startswith("HALF")):
        grid = np.maximum(fraction_bits(layer.weights * inputs[0].step / rounding.step), 0)
        to_tie = np.ldexp(layer.bias / rounding.step + 0.5, grid)
        for neuron in np.flatnonzero(np.abs(to_tie - np.rint(to_tie)) < 1e-9)[:1]:
            raise InputError(
                f"the sum of neuron {neuron + 1} can lie halfway between two codes, where it "
                f"rounds by {mode} and a core rounds upwards: {cure}"
            )
    # Saturating is part of the trained function, so it is no overflow.
    finish = Finish(0, rounding.format, False, False, rectifies=layer.activation == RELU)
    return exact_layer(layer, inputs, [finish] * len(layer.bias), mode)
