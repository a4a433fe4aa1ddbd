"""What the readers of text files share."""

import csv
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..errors import InputError
from .reading import shown


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    # Numbers are ASCII, so another encoding can only mar a name.
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        try:
            yield file
        except csv.Error as error:
            raise InputError(f"not CSV text ({error}): save it as CSV in UTF-8") from None


def finite_numbers(line_number: int, cells: Iterable[str]) -> Iterator[float]:
    for column, cell in enumerate(cells, 1):
        try:
            value = float(cell)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            cause = f"{shown(cell)} is not a finite number" if cell else "the value is missing"
            raise InputError(f"line {line_number}, column {column}: {cause}: write one, as in 0.5")
        yield value
