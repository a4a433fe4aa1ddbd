"""How a delimited text file is laid out, worked out from its first lines.

A line that holds a number is a data row, unless its shape proves it a title or a header. So a
damaged first row is reported like any other, and not skipped.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from ...errors import InputError
from ...files.reading import shown
from ..columns import LABEL_NAMES, Columns, folded
from ..input_names import InputNames

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 16
_SEPARATORS = "\t;,| "  # in order of preference, where two fit equally well

NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
MISSING = re.compile(
    r"|[-+]?(?:nan|inf|infinity)|(?-i:NA)|#?n/a|null|\?|#[a-z/0]+[!?]", re.IGNORECASE
)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # a spreadsheet's #DIV/0! is a damaged row
_NUMBER_START = re.compile(r"[-+]?[.,]?\d")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_UNNAMED = re.compile(r"|Unnamed: \d+(?:\.\d+)?")

Line = tuple[int, str]  # its number in the file, and its text
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    used: Sequence[int]  # the columns to read, in the order of `Columns.select`
    decimal_mark: str = "."
    first_line: int = 1  # of the data rows
    names: Sequence[str] = ()  # one for each of the `width` columns, if there is a header
    text_labels: bool = False  # the last used column is text
    by_name: bool = False  # `used` starts with the inputs, which their names have told


def filled_lines(file: Iterable[str]) -> Iterator[Line]:
    """The lines that hold more than separators."""
    for number, line in enumerate(file, 1):
        if "\0" in line:
            raise InputError("not UTF-8 text: save it as CSV in UTF-8, or give its own suffix")
        if line.strip(_SEPARATORS + '"\n\xa0\x1a'):
            yield number, line.replace("\N{MINUS SIGN}", "-")


def trimmed(line: str) -> str:
    """Without the separators that spreadsheets leave at the end."""
    return line.rstrip(_SEPARATORS + "\n")


def is_comment(line: str) -> bool:
    return "#" in line and _COMMENT.match(line.lstrip(" ")) is not None


def split(line: str, separator: str, width: int = 0) -> list[str]:
    """A line's cells without quotes or padding. Empty ones at the end stay only to fill `width`."""
    if separator == " " and '"' not in line:
        return trimmed(line).split()
    (cells,) = csv.reader([trimmed(line).strip(" ")], delimiter=separator, skipinitialspace=True)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    has_room = separator != " " and line.count(separator) >= width - 1
    return cells + [""] * (width - len(cells)) if has_room else cells


def find_separator(lines: list[str]) -> str:
    """The one that cuts these lines into the most numbers."""
    return max(_SEPARATORS, key=lambda each: sum(_fit(line, each) for line in lines))


def find_layout(lines: Iterable[Line], columns: Columns, known: InputNames) -> Layout:
    comments, sample = _sample(lines)
    separator = find_separator([line for _, line in sample])
    rows = _rows(sample, separator, columns, known)
    widths = Counter(len(cells) for _, cells in rows if any(map(NUMBER.fullmatch, cells)))
    if not widths:
        raise InputError("no row of numbers: write one sample a line, as in 0.5,1.25,3")
    width = max(widths, key=lambda each: (widths[each], each))
    start = _count_headings(rows, width)
    if len(rows[start][1]) == width and _is_header(rows[start:], columns, known):
        start += 1
    above, data = rows[:start], rows[start:]
    commented = [(n, split(line.lstrip("# "), separator)) for n, line in comments if n < data[0][0]]
    names = _header(above, commented, width, separator, known)
    index_columns = len(list(takewhile(_UNNAMED.fullmatch, names[:-1])))
    by_name = known.select(names, columns, index_columns)
    used = by_name or columns.select(names, width, index_columns)
    if not names and (words := [at for at in _words_over_numbers(data) if at not in used]):
        raise InputError(  # without its first column, `time,400,410` would pass for a sample
            f"line {data[0][0]} may be a header or a sample: if it is a header, give --ignore "
            f"{shown(data[0][1][words[0]])} by name, or else write a number there"
        )
    last_cells = [cells[used[-1]] for _, cells in data if len(cells) == width]
    mostly_text = 2 * sum(map(_is_text, last_cells)) > len(last_cells)
    may_be_label = len(used) == len(known.names) + 1 if by_name else len(used) > 1
    text_labels = may_be_label and not columns.targets and mostly_text
    numeric = used[: len(used) - text_labels]
    numbers = [(line, cells[at]) for line, cells in data for at in numeric if at < len(cells)]
    mark = _decimal_mark(numbers, separator)
    return Layout(separator, width, used, mark, data[0][0], names, text_labels, bool(by_name))


def _sample(lines: Iterable[Line]) -> tuple[list[Line], list[Line]]:
    """The comments and the other lines at the start of a file."""
    comments, sample, characters = [], [], 0
    for number, line in lines:
        (comments if is_comment(line) else sample).append((number, line))
        characters += len(line)
        if len(sample) == _SAMPLE_LINES or (characters > _SAMPLE_CHARACTERS and len(sample) > 15):
            break
    return comments, sample


def _rows(sample: list[Line], separator: str, columns: Columns, known: InputNames) -> list[Row]:
    """Columns that are ignored, or follow inputs that have their names, may be empty."""
    filled = [split(line, separator) for _, line in sample]
    longest = max(filled, key=len, default=[])
    needed = len(longest)
    with suppress(InputError):  # that row is no header, or the option is refused later
        needed = max(Columns(ignore=columns.ignore).select(longest, len(longest))) + 1
    needed = next(filter(None, map(known.reach, filled)), needed)
    return [
        (number, split(line, separator, len(longest)) if len(cells) >= needed else cells)
        for (number, line), cells in zip(sample, filled, strict=True)
        if cells
    ]


def _is_text(cell: str) -> bool:
    return not (NUMBER.fullmatch(cell) or MISSING.fullmatch(cell))


def _fit(line: str, separator: str) -> int:
    """How well a separator cuts a line into numbers."""
    if separator == " " and "\t" in trimmed(line):
        return 0  # spaces would hide an empty cell between two tabs
    cells = split(line, separator)
    numbers = sum(1 for cell in cells if NUMBER.fullmatch(cell))
    return max(3 * numbers - sum(map(_is_text, cells)), min(numbers, 1))


def _words_over_numbers(rows: list[Row]) -> list[int]:
    """The columns in which only the first row has text."""
    columns = enumerate(zip(*(cells for _, cells in rows), strict=False)) if rows[1:] else ()
    is_number = NUMBER.fullmatch
    return [at for at, (top, *rest) in columns if _is_text(top) and all(map(is_number, rest))]


def _is_header(rows: list[Row], columns: Columns, known: InputNames) -> bool:
    """Whether the first row names the columns, although it holds numbers."""
    (number, cells), below = rows[0], [cells for _, cells in rows[1:]]
    # A known name proves it, however much the others look like numbers: `label,1x1,1x2`.
    names, pairs = columns.names | LABEL_NAMES, zip(cells, *below, strict=False)
    named = any(folded(top) in names and top not in rest for top, *rest in pairs)
    if not below or named or known.reach(cells):
        return bool(below)
    # Columns without names get their numbers for a header from pandas: `,0,1,2` or `0,1,2,label`.
    has_index, has_label = cells[0] == "", _is_text(cells[-1])
    counted = cells[has_index : len(cells) - has_label]
    if not counted or counted != [str(column) for column in range(len(counted))]:
        return False
    if has_index:
        return all(row[0].isdigit() for row in below)
    if len(counted) > 1 and _words_over_numbers(rows):
        return True
    if len(counted) > 2 or not any(cell.lstrip("-").isdigit() for row in below for cell in row):
        raise InputError(
            f"line {number} counts the columns from 0, so it may be a header or a sample: "
            f"delete it or, if it is a sample, write its 0 as 0.0"
        )
    return False


def _count_headings(rows: list[Row], width: int) -> int:
    """How many rows at the top are titles, names or units."""
    samples = [row for _, row in rows if len(row) == width and any(map(NUMBER.fullmatch, row))]
    labels = {(at, cell) for row in samples for at, cell in enumerate(row) if _is_text(cell)}
    below_header = False
    for count, (_, cells) in enumerate(rows):
        filled = [cell for cell in cells if cell]
        numbers = sum(1 for cell in filled if NUMBER.fullmatch(cell))
        if any(map(MISSING.fullmatch, filled)):
            return count
        if len(cells) == width:
            with_units = sum(1 for cell in filled if _NUMBER_START.match(cell))  # such as `5 V`
            if numbers or 2 * with_units > len(filled) or labels.intersection(enumerate(cells)):
                return count
            below_header = True
        elif below_header and any(map(_NUMBER_START.match, filled)):
            return count
        elif numbers and (not _is_text(cells[0]) or 2 * numbers > len(cells)):
            return count  # only a title above the header may hold a number: `Sample rate,1000`
    raise AssertionError("the width is that of a row with numbers")


def _header(
    above: list[Row], comments: list[Row], width: int, separator: str, known: InputNames
) -> list[str]:
    """The column names: a line above the data with a cell for each column."""
    # A line of units may follow the names. A title may precede them with as many words.
    rows = (above[::-1] if separator == " " else above) + comments[::-1]
    if candidates := [cells for _, cells in rows if len(cells) == width]:
        return max(candidates, key=known.reach)
    for number, cells in above[-1:]:
        if separator != " " and len(cells) > 1 and not any(map(NUMBER.fullmatch, cells)):
            raise InputError(
                f"line {number} names {len(cells)} columns, but the rows have {width}: give each "
                f"column a name and values, --ignore empty ones at the end, or delete that line"
            )
    return []


def _decimal_mark(cells: list[tuple[int, str]], separator: str) -> str:
    """From cells that should be numbers, each with its line."""
    usual, other = ",." if separator == ";" else ".,"
    numbers = [(line, cell) for line, cell in cells if NUMBER.fullmatch(cell)]
    unusual = [(line, cell) for line, cell in numbers if other in cell]
    if len(unusual) <= sum(usual in cell for _, cell in numbers):
        return usual
    if all(_THOUSANDS.fullmatch(cell) for _, cell in unusual):
        line, cell = unusual[0]
        raise InputError(
            f"line {line}: the {other!r} in {shown(cell)} may mark decimals or thousands: "
            f"write decimals with {usual!r}, and no thousands marks"
        )
    return other
