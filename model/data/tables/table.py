"""A table of numbers from delimited text or an array, whatever its columns mean."""

import unicodedata
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ...activations import Floats
from ...errors import InputError
from ...files.reading import shown
from ...files.text import open_text
from ...network import row_blocks
from ..columns import Columns
from ..input_names import InputNames
from .layout import (
    MISSING,
    NUMBER,
    Layout,
    filled_lines,
    find_layout,
    is_comment,
    padded,
    split,
    trimmed,
)

MAX_DATA_VALUES = 1_000_000_000

_CELL_END = "\x01"  # what numpy splits at: unlike a comma or a tab, no label holds it
_SUMMARY_NAMES = {"total", "totals", "sum", "mean", "average"}
_SWAP_MARKS = str.maketrans(",.", ".,")  # a point among decimal commas then fails to parse


@dataclass(frozen=True, eq=False)
class Table:
    """Finite numbers, a row to a sample, with the columns in the order of `Columns.select`.

    Where the last column is text, `classes` lists it in sorted order and `values` holds indices.
    """

    values: Floats
    positions: Sequence[int]  # of each column in the file, from 0
    names: tuple[str, ...] | None = None
    classes: tuple[str, ...] | None = None
    lines: Sequence[int] | None = None  # each row's line in a text file
    array: str | None = None  # the name, in a file of several
    turned: bool = False  # the file has a column to a sample
    by_name: bool = False  # the inputs come first, and any other column is an answer

    @property
    def width(self) -> int:
        return len(self.positions)

    def place(self, row: int, column: int) -> str:
        """Where in the file a value is, for a message."""
        row, column = row + 1 if self.lines is None else self.lines[row], self.positions[column] + 1
        row, column = (column, row) if self.turned else (row, column)
        array = f"{shown(self.array)}, " if self.array else ""
        return f"{array}{'row' if self.lines is None else 'line'} {row}, column {column}"

    def part(self, start: int, stop: int | None = None) -> "Table":
        """Some columns, as a view."""
        return replace(
            self,
            values=self.values[:, start:stop],
            positions=self.positions[start:stop],
            names=self.names and self.names[start:stop],
            classes=self.classes if stop is None else None,
        )

    def checked(self) -> "Table":
        for block in row_blocks(len(self.values), [self.width]):
            finite = np.isfinite(self.values[block])
            if not finite.all():
                row, column = map(int, np.argwhere(~finite)[0])
                raise InputError(
                    f"{self.place(block.start + row, column)} is "
                    f"{self.values[block][row, column]}: fill it in or remove the row"
                )
        return self


def check_value_count(count: int) -> None:
    if count > MAX_DATA_VALUES:
        raise InputError(
            f"{count:,} values are past the limit of {MAX_DATA_VALUES:,}: save a part of the rows"
        )


def read_text(path: Path, columns: Columns, known: InputNames | None) -> Table:
    with open_text(path) as file:
        layout = find_layout(filled_lines(file), columns, known)
        file.seek(0)
        return _TextRows(layout).read(file).checked()


class _TextRows:
    """Feeds the data rows to numpy's parser one by one, and explains the one that it stops at."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.needed = max(layout.used) + 1
        self.lines = array("I")
        self.line = ""
        self.labels: dict[str, int] = {}  # in order of appearance

    def read(self, file: Iterable[str]) -> Table:
        layout, used = self.layout, self.layout.used
        converters: dict[int | str, Callable[[str], float]] = {}
        if layout.text_labels:
            converters[used[-1]] = self._label_code
        try:
            values = np.loadtxt(
                islice(self._rows(file), MAX_DATA_VALUES // len(used) + 1),
                delimiter=_CELL_END,
                comments=None,
                converters=converters,
                usecols=used,
                ndmin=2,
            )
        except ValueError:
            raise InputError(f"line {self.lines[-1]}, {self._fault()}") from None
        check_value_count(values.size)
        first = self._cells()[0]
        if 0 not in used and first.lower().rstrip(":") in _SUMMARY_NAMES:
            raise InputError(f"line {self.lines[-1]}, {shown(first)}, is no sample: delete it")
        classes = None
        if layout.text_labels:
            classes = tuple(sorted(self.labels))
            ranks = np.argsort([self.labels[name] for name in classes])
            values[:, -1] = ranks[values[:, -1].astype(np.intp)]
        names = layout.names and tuple(layout.names[at] for at in used)
        return Table(values, used, names, classes, self.lines, by_name=layout.by_name)

    def _rows(self, file: Iterable[str]) -> Iterator[str]:
        layout, separator = self.layout, self.layout.separator
        for number, line in filled_lines(file):
            if number < layout.first_line or is_comment(line):
                continue
            self.line, line = line, trimmed(line)
            self.lines.append(number)
            if '"' in line or separator == " ":
                row = _CELL_END.join(split(line, separator) if '"' in line else line.split())
            else:
                row = line.replace(separator, _CELL_END)
            if not row or row.count(_CELL_END) != layout.width - 1:
                cells = self._cells()
                if len(cells) != layout.width or _CELL_END in line:
                    raise ValueError("ragged row")
                row = _CELL_END.join(cells)
            yield row.translate(_SWAP_MARKS) if layout.decimal_mark == "," else row

    def _cells(self) -> list[str]:
        return padded(self.line, self.layout.separator, self.layout.width, self.needed)

    def _label_code(self, cell: str) -> int:
        name = (cell.translate(_SWAP_MARKS) if self.layout.decimal_mark == "," else cell).strip()
        name = unicodedata.normalize("NFC", name)
        if name not in self.labels and MISSING.fullmatch(name):
            raise ValueError("missing label")
        return self.labels.setdefault(name, len(self.labels))

    def _fault(self) -> str:
        layout = self.layout
        cells = self._cells()
        if self.line.count('"') % 2:
            return "a quote is left open: close it, or take the line break out of the cell"
        if len(cells) != layout.width:
            cause = "is empty" if len(cells) < layout.width else "is one too many"
            return (
                f"column {min(len(cells), layout.width) + 1} {cause}: the row has {len(cells)} "
                f"values and others have {layout.width}, so correct or remove it"
            )
        wrong_mark = "." if layout.decimal_mark == "," else ","
        for column, cell in sorted((at + 1, cells[at]) for at in layout.used):
            if MISSING.fullmatch(cell):
                content = shown(cell) if cell else "empty"
                return f"column {column} is {content}: fill it in or remove the row"
            if layout.text_labels and column == layout.used[-1] + 1:
                continue
            if not NUMBER.fullmatch(cell):
                return (
                    f"column {column} is {shown(cell)}, not a plain number: correct it or, if "
                    f"the column is no input, give --ignore {column} or --label {column}"
                )
            if wrong_mark in cell:
                return (
                    f"column {column} is {shown(cell)}, but the file marks decimals with "
                    f"{layout.decimal_mark!r}: use that mark alone, and no thousands marks"
                )
        return f"{shown(trimmed(self.line))}, is not a row of numbers: correct or remove it"
