"""The trainer's own data file: layer and case counts, layer sizes, then inputs and targets."""

from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from ..errors import InputError
from ..files.reading import open_text, reading
from .arrays.files import ARRAY_SUFFIXES
from .tables.layout import Layout, filled_lines
from .tables.table import Table, read_rows


@dataclass(frozen=True, eq=False)
class Cases:
    sizes: tuple[int, ...]
    table: Table  # the inputs, then the targets


def read_cases(path: str | Path) -> Cases | None:
    """The file's cases, or None if it does not start with the line `L P` and L + 1 sizes."""
    path = Path(path)
    if not path.is_file() or path.suffix.lower() in ARRAY_SUFFIXES:
        return None
    with reading(path), open_text(path) as file:
        lines = filled_lines(line.partition("#")[0] for line in file)
        head = list(islice(lines, 3))
        words = [line.split() for _, line in head]
        if len(words) < 3 or not _is_header(*words):
            return None
        count, sizes = int(words[0][1]), tuple(map(int, words[1]))
        width = sizes[0] + sizes[-1]
        table = read_rows(chain(head[2:], lines), Layout(" ", width, range(width)))
        if len(table.values) != count and len(sizes) == width == 2:
            return None  # a plain table of two columns can start like a header
        if len(table.values) != count:
            raise InputError(
                f"line {head[0][0]} announces {count} cases, but {len(table.values)} follow: "
                "correct the count or complete the file"
            )
    return Cases(sizes, table)


def _is_header(counts: list[str], sizes: list[str], case: list[str]) -> bool:
    if not all(word.isdecimal() and len(word) < 10 and int(word) for word in counts + sizes):
        return False
    is_two_columns = len(sizes) == len(case) == 2 and sizes != ["1", "1"]
    return len(counts) == 2 and len(sizes) == int(counts[0]) + 1 and not is_two_columns
