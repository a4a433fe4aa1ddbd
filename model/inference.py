"""Bit-accurate inference, on BLAS wherever a layer's bounds prove that exact.

Integer products and sums are exact in float32 below 2**24 and in float64 below 2**53, in any order
of summation. Wider layers use int64. Arrays here hold one column per sample, so that whatever
differs by neuron is constant along numpy's inner loop.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .activations import Floats
from .fixed_layer import FixedLayer
from .formats import MAX_WIDTH, Codes, code_limits, round_half_up, steps
from .network import row_blocks
from .units.heads import Head
from .units.unit import Unit

Array = NDArray[Any]


class Stage(NamedTuple):
    """The inputs, one layer or the head: its codes, and which of them overflowed."""

    codes: Array
    clipped: NDArray[np.bool_]


class Engine:
    """The layers of a `FixedNetwork`, prepared for speed."""

    def __init__(self, layers: Sequence[FixedLayer], head: Head | None) -> None:
        self._kernels = [_Kernel(layer) for layer in layers]
        self._head = head
        self._sizes = [len(layers[0].inputs), *(len(layer.finishes) for layer in layers)]
        self._input_scale = 1 / steps(layers[0].inputs)[:, None]
        self._input_limits = _limits(*code_limits(layers[0].inputs), np.float64)

    def round_inputs(self, rows: Floats) -> Floats:
        """Input codes before saturation, one column per row of values."""
        return round_half_up(np.ascontiguousarray(rows.T), self._input_scale)

    def trace(self, codes: Array) -> Iterator[Stage]:
        """Every stage's result for columns of input codes, which may lie outside their formats."""
        held = np.clip(codes.astype(np.float64), *self._input_limits)
        yield Stage(held, held != codes)
        for kernel in self._kernels:
            terms = np.ones((len(held) + 1, held.shape[1]), dtype=kernel.dtype)
            terms[:-1] = held
            held = kernel.round_sums(terms)
            clipped = (held < kernel.overflow_below) | (held > kernel.overflow_above)
            kernel.finish(held)
            yield Stage(held, clipped)
        if self._head:
            held = self._head(held.astype(np.int64))
            yield Stage(held, np.zeros(held.shape, dtype=bool))

    def predict(self, rows: Floats, output_steps: Floats) -> Floats:
        """The outputs alone, in blocks that stay in cache and in buffers that are reused."""
        outputs = np.empty((len(rows), len(output_steps)))
        dtypes = [kernel.dtype for kernel in self._kernels]
        buffers: list[Array] = []
        for block in row_blocks(len(rows), self._sizes):
            count = block.stop - block.start
            if not buffers or buffers[0].shape[1] != count:
                # The last row stays 1: it brings the bias into the matrix product.
                buffers = [
                    np.ones((size + 1, count), dtype=dtype)
                    for size, dtype in zip(self._sizes, [*dtypes, dtypes[-1]], strict=True)
                ]
            codes = self.round_inputs(rows[block])
            buffers[0][:-1] = codes.clip(*self._input_limits, out=codes)
            for kernel, terms, result in zip(self._kernels, buffers, buffers[1:], strict=False):
                direct = result.dtype == kernel.dtype
                codes = kernel.round_sums(terms, result[:-1] if direct else None)
                kernel.finish(codes)
                if not direct:
                    result[:-1] = codes
            if self._head:
                codes = self._head(codes.astype(np.int64))
            np.multiply(codes, output_steps[:, None], out=outputs[block].T)
        return outputs


class _Kernel:
    """One layer, in the narrowest type that is exact for it."""

    def __init__(self, layer: FixedLayer) -> None:
        least, most = layer.product_limits
        bias = layer.rounding_bias
        reach = int(np.maximum(most + np.maximum(bias, 0), -least - np.minimum(bias, 0)).max())
        formats = [finish.format for finish in layer.finishes]
        bits = max(reach.bit_length(), *(each.width for each in {*formats, *layer.outputs}))
        self.dtype: Any = np.float32 if bits <= 24 else np.float64 if bits <= 53 else np.int64
        self._shifts = layer.shifts[:, None]
        matrix = np.column_stack([layer.weights.T, bias])
        if self.dtype is not np.int64:
            matrix = np.ldexp(matrix, -self._shifts)
        self._matrix = np.ascontiguousarray(matrix, dtype=self.dtype)
        lowest = np.array([finish.min_code for finish in layer.finishes])
        self._limits = _limits(lowest, code_limits(formats)[1], self.dtype)
        flags = np.array([(finish.flags_low, finish.flags_high) for finish in layer.finishes])
        self.overflow_below = np.where(flags[:, :1], self._limits[0], -np.inf)
        self.overflow_above = np.where(flags[:, 1:], self._limits[1], np.inf)
        neurons: dict[Unit, list[int]] = {}
        for neuron, finish in enumerate(layer.finishes):
            if finish.unit:
                neurons.setdefault(finish.unit, []).append(neuron)
        self._units = [
            (slice(None) if len(rows) == len(bias) else rows, unit.look_up)
            for unit, rows in neurons.items()
        ]

    def round_sums(self, terms: Array, out: Array | None = None) -> Array:
        """Each neuron's sum, rounded to the step of its format but not yet saturated."""
        sums = np.matmul(self._matrix, terms, out=out)
        if self.dtype is not np.int64:
            return np.floor(sums, out=sums)
        sums >>= np.maximum(self._shifts, 0)
        # Past every format already, so that a left shift cannot wrap.
        sums.clip(-2 << MAX_WIDTH, 2 << MAX_WIDTH, out=sums)
        sums <<= np.maximum(-self._shifts, 0)
        return sums

    def finish(self, sums: Array) -> None:
        """Saturate rounded sums and apply the units, in place."""
        sums.clip(*self._limits, out=sums)
        for neurons, evaluate in self._units:
            sums[neurons] = evaluate(sums[neurons].astype(np.int64))


def _limits(lowest: Codes, highest: Codes, dtype: Any) -> tuple[Any, Any]:
    """The lowest and highest codes: scalars where all agree, since those clip fastest."""
    low, high = (
        dtype(limit[0]) if (limit == limit[0]).all() else limit.astype(dtype)[:, None]
        for limit in (lowest, highest)
    )
    return low, high
