"""The frozen spec: every integer, format and table that software and hardware share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .activations import Floats
from .errors import InputError
from .fixed_layer import FixedLayer
from .formats import Codes, Format, code_limits, steps
from .inference import Engine
from .network import as_rows, row_blocks
from .units.heads import Head


@dataclass(frozen=True)
class Capacity:
    """The signed bits that a reloadable core keeps for each weight and each rounding bias."""

    weight_bits: int
    bias_bits: int


@dataclass(frozen=True, eq=False)
class FixedNetwork:
    """A network in integers. Every core built from it gives exactly the bits of `predict`.

    `logits` says that the last layer's outputs are class scores, which share one scale.
    """

    layers: Sequence[FixedLayer]
    logits: bool = False
    head: Head | None = None
    capacity: Capacity | None = None  # set where the weights can be rewritten

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        taken = [layer.inputs for layer in self.layers[1:]]
        given = [layer.outputs for layer in self.layers[:-1]]
        if self.head:
            taken.append((self.head.input,) * self.head.classes)
            given.append(self.layers[-1].outputs)
        if not self.layers or taken != given:
            raise InputError("each layer must take the formats that the one before gives")

    @property
    def input_formats(self) -> Sequence[Format]:
        return self.layers[0].inputs

    @property
    def output_formats(self) -> Sequence[Format]:
        return self.head.outputs if self.head else self.layers[-1].outputs

    @property
    def sizes(self) -> tuple[int, ...]:
        """The input count, then each layer's neuron count."""
        return (len(self.input_formats), *(len(layer.finishes) for layer in self.layers))

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.layers, self.head)

    def encode(self, x: ArrayLike) -> Codes:
        """The input codes for rows of real values, rounded and saturated."""
        codes = self.engine.round_inputs(as_rows(x, self.sizes[0]))
        return np.clip(codes.T, *code_limits(self.input_formats)).astype(np.int64)

    def decode(self, codes: ArrayLike) -> Floats:
        """The real values of output codes."""
        return np.asarray(codes) * steps(self.output_formats)

    def predict(self, x: ArrayLike) -> Floats:
        """Bit-accurate outputs as real values, for one vector or for one row per sample."""
        rows = as_rows(x, self.sizes[0])
        outputs = self.engine.predict(rows, steps(self.output_formats))
        return outputs[0] if np.ndim(x) == 1 else outputs

    def run(self, x: ArrayLike) -> tuple[Floats, NDArray[np.bool_]]:
        """`predict` for rows, with the overflow flag that the core raises for each."""
        codes, overflow = self._run(as_rows(x, self.sizes[0]), self.engine.round_inputs)
        return self.decode(codes), overflow

    def run_codes(self, codes: ArrayLike) -> tuple[Codes, NDArray[np.bool_]]:
        """Output codes and overflow flags for rows of input codes, as the core gives them."""
        return self._run(as_rows(codes, self.sizes[0]), np.transpose)

    def _run(
        self, rows: Floats, to_columns: Callable[[Floats], Floats]
    ) -> tuple[Codes, NDArray[np.bool_]]:
        outputs = np.empty((len(rows), len(self.output_formats)), dtype=np.int64)
        overflow = np.zeros(len(rows), dtype=bool)
        for block in row_blocks(len(rows), self.sizes):
            stages = list(self.engine.trace(to_columns(rows[block])))
            overflow[block] = np.any([stage.clipped.any(axis=0) for stage in stages], axis=0)
            outputs[block] = stages[-1].codes.T
        return outputs, overflow
