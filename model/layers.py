"""The two kinds of float layer. Each neuron of either is a weighted sum of terms, plus a bias."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from .activations import LINEAR, Activation, Floats
from .blocks import Block, blocks_of
from .coding import Quantizer
from .errors import InputError


@dataclass(frozen=True, eq=False)
class Layer:
    """A dense layer: `activation(x @ weights + bias)`, with weights of shape (inputs, neurons).

    In a model that is already quantised, `sum_quantizer` rounds before the activation and
    `quantizer` after it. `whole_weights` says that the weights are integers times a scale.
    """

    weights: Floats
    bias: Floats
    activation: Activation = LINEAR
    _: KW_ONLY
    sum_quantizer: Quantizer | None = None
    quantizer: Quantizer | None = None
    whole_weights: bool = False
    products = 0  # of its terms; only an `Elementwise` has any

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
        if any(len(each.scale) != shape[1] for each in self.quantizers):
            raise InputError("a layer's quantiser needs an entry for each neuron")

    @property
    def quantizers(self) -> list[Quantizer]:
        return [each for each in (self.sum_quantizer, self.quantizer) if each]

    @property
    def is_quantized(self) -> bool:
        return self.whole_weights or bool(self.quantizers)

    def activated(self, sums: Floats) -> Floats:
        sums = self.sum_quantizer(sums, computed=True) if self.sum_quantizer else sums
        values = self.activation(sums)
        return self.quantizer(values, computed=True) if self.quantizer else values

    @property
    def input_count(self) -> int:
        return len(self.weights)

    @property
    def is_identity(self) -> bool:
        plain = self.activation == LINEAR and not (self.bias.any() or self.quantizers)
        return plain and np.array_equal(self.weights, np.eye(len(self.bias)))

    @staticmethod
    def gain(gains: Floats) -> Layer:
        """A layer that only multiplies each value by its gain."""
        return Layer(np.diag(gains), np.zeros(len(gains)))

    def terms(self, operand: Floats) -> Floats:
        """What each weight multiplies. The last axis becomes two, which broadcast to `weights`."""
        return operand[..., None]

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_of(self.weights)

    def on_views(self, weights: Floats, bias: Floats) -> Layer:
        """The same layer on arrays of any precision, which may then be changed in place."""
        layer, whole = replace(self), Block(slice(None), slice(None), weights)
        vars(layer).update(weights=weights, bias=bias, blocks=[whole])
        return layer

    def sums(self, operand: Floats) -> Floats:
        parts = [operand[..., inputs] @ weights for inputs, _, weights in self.blocks]
        sums = np.concatenate(parts, axis=-1) if parts[1:] else parts[0]
        sums += self.bias
        return sums

    def by_operand(self, operand: Floats, by_sums: Floats) -> Floats:
        """From a derivative by the sums to that by the operand."""
        return by_sums @ self.weights.T

    def by_weights(self, operand: Floats, by_sums: Floats, out: Floats) -> None:
        """The same for the weights, summed over the rows."""
        np.matmul(operand.T, by_sums, out=out)

    def after_scaling(self, offset: Floats, scale: Floats) -> Layer:
        """The layer `self((operand - offset) * scale)`. Factors of products must be left alone."""
        weights = self.weights * self.terms(scale)
        bias = self.bias - (self.terms(offset) * weights).sum(axis=0)
        return replace(self, weights=weights, bias=bias)

    @property
    def factors(self) -> Floats:
        """Which elements of the operand are multiplied by one another."""
        return np.zeros(self.input_count, dtype=bool)


@dataclass(frozen=True, eq=False)
class Elementwise(Layer):
    """`activation(w1*a1*b1 + w2*a2*b2 + … + w3*a3 + … + bias)`, neuron by neuron.

    `weights` has the shape (terms, neurons). The first `products` terms are products of two values,
    and their weights are 0 or signed powers of two. The operand is every a, then every b.
    """

    products: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_products(self.weights, self.products)

    @property
    def input_count(self) -> int:
        return self.weights.size + self.products * len(self.bias)

    @property
    def is_identity(self) -> bool:
        plain = self.activation == LINEAR and not (self.bias.any() or self.products)
        plain = plain and not self.quantizers
        return plain and len(self.weights) == 1 and bool((self.weights == 1).all())

    def terms(self, operand: Floats) -> Floats:
        return elementwise_terms(operand, self.weights.shape, self.products)

    @cached_property
    def blocks(self) -> list[Block]:
        return [Block(slice(None), slice(None), self.weights)]

    def sums(self, operand: Floats) -> Floats:
        return np.einsum("...tn,tn->...n", self.terms(operand), self.weights) + self.bias

    def by_operand(self, operand: Floats, by_sums: Floats) -> Floats:
        a, b = factors_of(operand, self.weights.shape)
        by_a = by_sums[:, None] * self.weights
        by_b = by_a[:, : self.products] * a[:, : self.products]
        by_a[:, : self.products] *= b
        return np.concatenate([by_a, by_b], axis=1).reshape(operand.shape)

    def by_weights(self, operand: Floats, by_sums: Floats, out: Floats) -> None:
        np.einsum("rtn,rn->tn", self.terms(operand), by_sums, out=out)

    @property
    def factors(self) -> Floats:
        term = np.arange(self.input_count) // len(self.bias)
        return (term < self.products) | (term >= len(self.weights))


def factors_of(operand: Floats, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """An elementwise layer's a and b, by term and neuron. `shape` is that of its weights."""
    terms, neurons = shape
    both = operand.reshape(*operand.shape[:-1], operand.shape[-1] // neurons, neurons)
    return both[..., :terms, :], both[..., terms:, :]


def elementwise_terms(operand: Floats, shape: tuple[int, ...], products: int) -> Floats:
    a, b = factors_of(operand, shape)
    if products in (0, shape[0]):
        return a * b if products else a
    return np.concatenate([a[..., :products, :] * b, a[..., products:, :]], axis=-2)


def term_ends(ends: Floats, shape: tuple[int, ...], products: int) -> Floats:
    """From the least and the greatest operand to the least and the greatest terms."""
    a, b = factors_of(ends, shape)
    corners = a[:, None] * np.concatenate([b, np.ones_like(a[:, products:])], axis=1)
    return np.array([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])


def check_products(weights: Floats, products: int) -> None:
    """A product is shifted into its sum. Any other weight would take a second multiplier."""
    mantissas = np.abs(np.frexp(weights[:products])[0])
    if not 0 <= products <= len(weights) or not np.isin(mantissas, (0, 0.5)).all():
        raise InputError("the weight of a product must be 0 or a signed power of two")
