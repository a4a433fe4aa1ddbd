"""A large matrix that is mostly zeros, as a convolution's is, as a few small dense ones."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_FEW_ZEROS = 1 / 16  # of the weights: skipping so few would only lengthen a core's program
_LEAST_WEIGHTS = 1 << 18
_NEURONS = 32  # in a block
_MOST_SHARE = 0.3  # of the weights; above it, one product of the whole matrix is quicker


class Block(NamedTuple):
    """Some neurons, and all the inputs that any of them reads."""

    inputs: NDArray[np.intp] | slice
    neurons: slice
    weights: NDArray[Any]


def is_sparse(weights: NDArray[Any]) -> bool:
    return weights.size - int(np.count_nonzero(weights)) >= _FEW_ZEROS * weights.size


def blocks_of(weights: NDArray[Any]) -> list[Block]:
    """Each neuron is in one block. Where that would not be quicker, one block is the whole."""
    whole = [Block(slice(None), slice(None), weights)]
    if weights.size < _LEAST_WEIGHTS or weights.shape[1] <= _NEURONS:
        return whole
    starts = range(0, weights.shape[1], _NEURONS)
    is_read = np.logical_or.reduceat(weights != 0, starts, axis=1)
    if is_read.mean() > _MOST_SHARE:
        return whole
    is_read[0] |= ~is_read.any(axis=0)  # no block is empty
    neurons = (slice(start, start + _NEURONS) for start in starts)
    pairs = zip(map(np.flatnonzero, is_read.T), neurons, strict=True)
    return [Block(inputs, each, weights[inputs, each]) for inputs, each in pairs]
