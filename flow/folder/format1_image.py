"""The weight image that a core of format 1 takes. Released cores are fixed, so never change this.

It repeats what the folded core's schedule did when those cores were built, and on purpose takes
no order from it. A core that orders its memories in another way needs a new format.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ...hw.packing import bus_words
from ...model.fixed import FixedNetwork
from ...model.formats import Codes
from ...model.units.heads import Argmax

_PADDING = -1  # indexes the zero that is put after a layer's weights and biases


def format1_image(
    fixed: FixedNetwork, arrays: Sequence[Mapping[str, int]], input_lanes: int, output_lanes: int
) -> list[int]:
    """The words after the design ID: for each of the manifest's `arrays`, its weight memories
    and then its biases."""
    assert fixed.capacity
    image, first, lanes = [], 0, input_lanes
    for array in arrays:
        rows, columns, drains = array["rows"], array["columns"], array["drains"]
        steps, biases = [], []
        for index, layer in enumerate(fixed.layers[first : first + array["layers"]], first):
            to_port = index == len(fixed.layers) - 1 and not isinstance(fixed.head, Argmax)
            inputs = _slots(len(layer.weights), lanes if index == first else columns, columns)
            neurons = _slots(len(layer.bias), output_lanes if to_port else drains, drains)
            groups = _split(neurons.reshape(1, -1), rows)
            cells = np.pad(layer.weights, (0, 1))[inputs[:, None], groups[:, None, :, None]]
            steps.append(cells.reshape(-1, rows, columns))
            biases.append(np.append(layer.rounding_bias, 0)[neurons])
        weights, lags = np.concatenate(steps), _column_lags(columns)
        for lag in np.unique(lags):  # columns that lag alike share a memory
            memory = weights[:, :, lags == lag].reshape(len(weights), -1)
            image += bus_words(memory, fixed.capacity.weight_bits)
        image += bus_words(np.concatenate(biases), fixed.capacity.bias_bits)
        first, lanes = first + array["layers"], drains
    return image


def _slots(count: int, lanes: int, slots: int) -> Codes:
    """Which of `count` elements each of an array's `slots` holds in each beat.

    A beat of the array takes whole beats of the stream, or a part of just one.
    """
    beats = _split(_split(np.arange(count)[None], slots // lanes * lanes or lanes), slots)
    return beats[beats[:, 0] != _PADDING]


def _split(table: Codes, width: int) -> Codes:
    """Each row as padded rows of `width`."""
    padded = np.pad(table, ((0, 0), (0, -table.shape[1] % width)), constant_values=_PADDING)
    return padded.reshape(-1, width)


def _column_lags(columns: int) -> Codes:
    """In cycles. Products were summed in chains of up to four, the shorter chains first."""
    chains = -(-columns // 4)
    lengths = [(columns + chain) // chains for chain in range(chains)]
    return np.array([max(k - 1, 0) + lengths[-1] - n for n in lengths for k in range(n)])
