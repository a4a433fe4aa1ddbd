"""One layer of the frozen spec: its integers, and how each sum becomes an output."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from .activations import Activation, Floats
from .blocks import Block, blocks_of
from .coding import Coding
from .errors import InputError
from .finish import Finish, scaled_sums
from .formats import Codes, Format, code_limits, signed_width, steps
from .layers import check_products, elementwise_terms, term_ends

MAX_SUM = 1 << 61  # leaves int64 room for the rounding half


class SumTooWide(InputError):
    """A layer's sums do not fit in 62 bits."""


@dataclass(frozen=True, eq=False)
class FixedLayer:
    """`codes @ weights + bias` in plain integers, then each neuron's finish.

    The weights multiply codes, not values, so each input's step is already folded into its row.
    With `scales` and `zero_points`, the float network has `(code - zero point) * step * scale`
    there. A layer `is_exact` if it gives just what the model's own layer does for the same operand.
    """

    inputs: Sequence[Format]
    weights: Codes
    bias: Codes
    finishes: Sequence[Finish]
    activation: Activation
    scales: Floats | None = None
    _: KW_ONLY
    zero_points: Floats | None = None
    is_exact: bool = False
    products = 0  # as in `Layer`

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", tuple(self.inputs))
        object.__setattr__(self, "finishes", tuple(self.finishes))
        for name in ("weights", "bias"):
            codes = np.asarray(getattr(self, name)).astype(np.int64, casting="safe", copy=False)
            object.__setattr__(self, name, codes)
        shape = (len(self.inputs), len(self.finishes))
        if self.weights.shape != self._weight_shape or self.bias.shape != shape[1:] or 0 in shape:
            raise InputError(f"weights {self.weights.shape} do not suit a {shape} layer")
        low, high = code_limits(self.inputs)
        largest = self.terms(np.maximum(-low, high).astype(np.float64))
        parts = (np.broadcast_arrays(largest[x.inputs], np.abs(x.weights)) for x in self.blocks)
        reach = np.concatenate([np.einsum("tn,tn->n", *each) for each in parts])
        if (reach * self.multipliers + np.abs(self.bias, dtype=np.float64)).max() >= MAX_SUM:
            raise SumTooWide("a layer's sums need over 62 bits: use narrower formats")

    @property
    def _weight_shape(self) -> tuple[float, int]:
        return len(self.inputs), len(self.finishes)

    def terms(self, operand: Floats) -> Floats:
        """As in `Layer`."""
        return operand[..., None]

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_of(self.weights)

    @cached_property
    def outputs(self) -> tuple[Format, ...]:
        return tuple(finish.output for finish in self.finishes)

    @cached_property
    def coding(self) -> Coding:
        scales = steps(self.outputs) * (1.0 if self.scales is None else self.scales)
        return Coding(scales, 0 * scales if self.zero_points is None else self.zero_points)

    @cached_property
    def multipliers(self) -> Codes:
        return np.array([finish.multiplier for finish in self.finishes], dtype=np.int64)

    @cached_property
    def weight_bits(self) -> int:
        """Of what enters a multiplier."""
        return signed_width(self.weights)

    @cached_property
    def shifts(self) -> Codes:
        return np.array([finish.shift for finish in self.finishes], dtype=np.int64)

    @cached_property
    def sum_steps(self) -> Floats:
        return np.array([finish.sum_step for finish in self.finishes])

    @cached_property
    def rounding_bias(self) -> Codes:
        """The bias plus half an output step, so that a plain shift rounds half up."""
        return self.bias + ((1 << np.maximum(self.shifts, 0)) >> 1)

    @cached_property
    def product_limits(self) -> tuple[Codes, Codes]:
        """For each neuron, bounds on the sum of any of its products, for any input."""
        ends = np.array(code_limits(self.inputs))
        parts = [
            ends[:, inputs] @ np.maximum(weights, 0) + ends[::-1, inputs] @ np.minimum(weights, 0)
            for inputs, _, weights in self.blocks
        ]
        least, most = np.hstack(parts)
        return least, most

    @cached_property
    def sum_limits(self) -> Codes:
        """The same once they are scaled and have the rounding bias, as two rows."""
        return scaled_sums(self.finishes, np.transpose(self.product_limits)).T + self.rounding_bias


@dataclass(frozen=True, eq=False)
class FixedElementwise(FixedLayer):
    """`Elementwise` in integers. A product's weight is the shift that aligns it with its sum."""

    products: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_products(self.weights, self.products)

    @property
    def _weight_shape(self) -> tuple[float, int]:
        terms = len(self.inputs) / max(len(self.finishes), 1) - self.products
        return terms, len(self.finishes)

    def terms(self, operand: Floats) -> Floats:
        return elementwise_terms(operand, self.weights.shape, self.products)

    @cached_property
    def blocks(self) -> list[Block]:
        return [Block(slice(None), slice(None), self.weights)]

    @cached_property
    def alignments(self) -> Codes:
        """The part of each weight that needs no multiplier: 0 or a signed power of two.

        Beside products, sums are so fine that the other terms' weights end in many zeros.
        """
        if not self.products:
            return np.ones_like(self.weights)
        bits = np.bitwise_or.reduce(self.weights, axis=1, keepdims=True)
        is_product = np.arange(len(self.weights))[:, None] < self.products
        return np.where(is_product, self.weights, (bits & -bits) * (self.weights != 0))

    @cached_property
    def mantissas(self) -> Codes:
        """The rest of each weight."""
        return self.weights // np.where(self.alignments, self.alignments, 1)

    @cached_property
    def weight_bits(self) -> int:
        return signed_width(self.mantissas)

    @cached_property
    def product_limits(self) -> tuple[Codes, Codes]:
        operand = np.array(code_limits(self.inputs))
        ends = term_ends(operand, self.weights.shape, self.products) * self.weights
        return ends.min(axis=0).sum(axis=0), ends.max(axis=0).sum(axis=0)
