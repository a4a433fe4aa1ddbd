"""Tables of numbers as bits, for memories, beats and weight images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model.formats import Codes


def table_bits(table: ArrayLike, widths: int | Sequence[int]) -> NDArray[np.uint8]:
    """The bits of each row of a table, lowest first, with the first column in the lowest."""
    columns = np.asarray(table, dtype=np.int64)
    sizes = np.broadcast_to(widths, columns.shape[1])
    starts = np.cumsum(sizes) - sizes
    bits = np.empty((len(columns), sizes.sum()), dtype=np.uint8)
    for bit in range(sizes.max()):
        bits[:, starts[sizes > bit] + bit] = columns[:, sizes > bit] >> min(bit, 63) & 1
    return bits


def pack_words(table: ArrayLike, widths: int | Sequence[int]) -> list[int]:
    """One integer for each row of a table, with the first column in its lowest bits."""
    rows = np.packbits(table_bits(table, widths), axis=1, bitorder="little")
    return [int.from_bytes(row, "little") for row in rows]


def bus_words(table: Codes, width: int) -> list[int]:
    """Each row of `pack_words` in 32-bit words, the highest first. Released cores load these."""
    size = 4 * -(-table.shape[1] * width // 32)
    rows = b"".join(row.to_bytes(size, "big") for row in pack_words(table, width))
    return np.frombuffer(rows, ">u4").tolist()
