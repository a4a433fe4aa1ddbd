"""The layout of a core's weight image, stored as data, so that later schedules need not know it."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...hw.image import Table
from ...model.errors import InputError

LAYOUT = "layout.npz"


def save_layout(path: Path, tables: Sequence[Table]) -> None:
    # Neighbouring rows differ by much the same, which then compresses to little.
    arrays = (np.diff([each.places, each.constants], axis=1, prepend=0) for each in tables)
    with open(path, "wb") as file:
        np.savez_compressed(file, *arrays, bits=[each.field_bits for each in tables])


def read_layout(path: Path, parameters: int) -> list[Table]:
    """For a network with this many weights and biases."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            tables = []
            for k, bits in enumerate(archive["bits"].tolist()):
                places, constants = np.cumsum(archive[f"arr_{k}"], axis=1)
                tables.append(Table(f"table{k}", places, constants, bits))
        if not all(-1 <= x.places.min() and x.places.max() < parameters for x in tables):
            raise ValueError("it is for another network")
    except (
        *(OSError, ValueError, LookupError, TypeError, EOFError),
        *(zipfile.BadZipFile, zlib.error),
    ) as error:
        raise InputError(f"{path} cannot be read ({error}): build again") from None
    return tables
