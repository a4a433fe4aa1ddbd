"""The trainer's own data file: layer and case counts, layer sizes, then inputs and targets."""

from array import array
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ..activations import Floats
from ..errors import InputError
from ..files.reading import reading
from ..files.text import finite_numbers, open_text
from .arrays.files import ARRAY_SUFFIXES
from .tables.table import check_value_count


@dataclass(frozen=True, eq=False)
class Cases:
    sizes: tuple[int, ...]
    x: Floats
    targets: Floats


def read_cases(path: str | Path) -> Cases | None:
    """The file's cases, or None if it does not start with the line `L P` and L + 1 sizes."""
    path = Path(path)
    if not path.is_file() or path.suffix.lower() in ARRAY_SUFFIXES:
        return None
    with reading(path), open_text(path) as file:
        lines = ((n, words) for n, line in enumerate(file, 1) if (words := _words(line)))
        head = list(islice(lines, 3))
        if not _is_header([words for _, words in head]):
            return None
        count, sizes = int(head[0][1][1]), tuple(map(int, head[1][1]))
        width = sizes[0] + sizes[-1]
        values = array("d")
        for number, words in chain(head[2:], lines):
            if len(words) != width:
                raise InputError(
                    f"line {number} has {len(words)} values, but a case is {sizes[0]} inputs and "
                    f"{sizes[-1]} targets: put one case on each line"
                )
            values.extend(finite_numbers(number, words))
            check_value_count(len(values))
        if (found := len(values) // width) != count:
            if len(sizes) == width == 2:
                return None  # a plain table of two columns can start like a header
            raise InputError(
                f"line {head[0][0]} announces {count} cases, but {found} follow: "
                "correct the count or complete the file"
            )
    table = np.frombuffer(values).reshape(count, width)
    return Cases(sizes, table[:, : sizes[0]], table[:, sizes[0] :])


def _words(line: str) -> list[str]:
    return line.partition("#")[0].replace("\N{MINUS SIGN}", "-").split()


def _is_header(head: list[list[str]]) -> bool:
    counts = [word for words in head[:2] for word in words]
    if len(head) < 2 or not all(w.isdecimal() and len(w) < 10 and int(w) for w in counts):
        return False
    if len(head[0]) != 2 or len(head[1]) != int(head[0][0]) + 1:
        return False
    return {len(words) for words in head} != {2} or head[1] == ["1", "1"]
