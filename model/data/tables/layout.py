"""How a delimited text file is laid out, worked out from its first lines.

A line that holds a number is a data row, unless its shape proves it a title or a header. So a
damaged first row is reported like any other, and not skipped.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...errors import InputError
from ...files.reading import shown
from ..columns import LABEL_NAMES, Columns, folded
from ..input_names import InputNames

_SAMPLE_LINES = 200
_MOST_HEADINGS = 20  # lines in which a build's input names are looked for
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
    decimal_mark: str
    first_line: int  # of the data rows
    width: int
    names: tuple[str, ...] | None  # one for each of the `width` columns
    used: list[int]  # the columns to read, in the order of `Columns.select`
    text_labels: bool  # the last of those is text
    by_name: bool  # `used` starts with the inputs, which their names have told


def filled_lines(file: Iterable[str]) -> Iterator[Line]:
    """The lines that hold more than separators."""
    for number, line in enumerate(file, 1):
        if line.strip(_SEPARATORS + '"\n\xa0\x1a'):
            yield number, line.replace("\N{MINUS SIGN}", "-")


def trimmed(line: str) -> str:
    """Without the separators that spreadsheets leave at the end."""
    return line.rstrip(_SEPARATORS + "\n")


def padded(line: str, separator: str, width: int, needed: int) -> list[str]:
    """A line's cells, with empty ones up to `width` if it has those and none is `needed`."""
    cells = split(trimmed(line), separator)
    if len(cells) >= needed and separator != " " and line.count(separator) >= width - 1:
        cells += [""] * (width - len(cells))
    return cells


def is_comment(line: str) -> bool:
    return "#" in line and _COMMENT.match(line.lstrip(" ")) is not None


def split(line: str, separator: str) -> list[str]:
    """A line's cells without quotes or padding, and without empty cells at the end."""
    if '"' in line:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator) if separator != " " else line.split()
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_separator(lines: list[str]) -> str:
    """The one that cuts these trimmed lines into the most numbers."""
    return max(_SEPARATORS, key=lambda each: sum(_fit(line, each) for line in lines))


def find_layout(lines: Iterable[Line], columns: Columns, known: InputNames | None) -> Layout:
    comments, sample = _sample(lines)
    texts = [trimmed(line) for _, line in sample]
    separator = find_separator(texts)
    longest = max((split(line, separator) for line in texts), key=len, default=[])
    # Where names tell the inputs, the columns after them may be empty.
    reaches = (known.reach(split(line, separator)) for line in texts[:_MOST_HEADINGS] if known)
    reach = next(filter(None, reaches), 0)
    needed = reach or _needed_cells(longest, columns)
    rows = [
        (number, cells)
        for number, line in sample
        if (cells := padded(line, separator, len(longest), needed))
    ]
    widths = Counter(len(cells) for _, cells in rows[::-1] if any(map(NUMBER.fullmatch, cells)))
    if not widths:
        place = f", not even line {rows[-1][0]}, {shown(texts[-1])}" if rows else ""
        raise InputError(f"no row of numbers{place}: write one sample a line, as in 0.5,1.25,3")
    width = max(widths, key=lambda each: (widths[each], each))
    words = {folded(name) for name in known.names} if known and reach else set()
    start = _first_data_row(rows, width, columns.names | LABEL_NAMES | words)
    above, data = rows[:start], rows[start:]
    commented = [(n, split(line.lstrip("# "), separator)) for n, line in comments if n < data[0][0]]
    named = [row for row in above + commented if known and known.reach(row[1])]
    named = [row for row in named if len(row[1]) == width]  # a title may be as wide
    names = _header(named or above, commented, data, width, separator)
    index_columns = 0
    while names and index_columns < width - 1 and _UNNAMED.fullmatch(names[index_columns]):
        index_columns += 1
    by_name = known.select(names, columns, index_columns) if known and names else None
    used = by_name or columns.select(names, width, index_columns)
    last_cells = [cells[used[-1]] for _, cells in data if len(cells) == width]
    mostly_text = 2 * sum(map(_is_text, last_cells)) > len(last_cells)
    may_be_label = len(used) == len(known.names) + 1 if known and by_name else len(used) > 1
    text_labels = may_be_label and not columns.targets and mostly_text
    numeric = used[: len(used) - text_labels]
    if not names:
        _refuse_ignored_header(data, set(range(width)).difference(used))
    numbers = [(line, [cells[at] for at in numeric if at < len(cells)]) for line, cells in data]
    mark = _decimal_mark(numbers, separator)
    return Layout(separator, mark, data[0][0], width, names, used, text_labels, bool(by_name))


def _needed_cells(longest: list[str], columns: Columns) -> int:
    """How many cells a row must fill: an ignored last column, of remarks say, may be empty."""
    try:
        return max(Columns(ignore=columns.ignore).select(longest, len(longest))) + 1
    except InputError:
        return len(longest)  # this row is no header, or the option is refused later


def _refuse_ignored_header(data: list[Row], ignored: set[int]) -> None:
    """Without its first column, the header `time,400,410` would pass for a sample."""
    (number, first), below = data[0], [cells for _, cells in data[1:]]
    for at in sorted(ignored):
        numbers = below and all(at < len(row) and NUMBER.fullmatch(row[at]) for row in below)
        if numbers and at < len(first) and _is_text(first[at]):
            raise InputError(
                f"line {number} may be a header or a sample: if it is a header, give --ignore "
                f"{shown(first[at])} by name, or else write a number there"
            )


def _sample(lines: Iterable[Line]) -> tuple[list[Line], list[Line]]:
    """The comments and the other lines at the start of a file."""
    comments, sample, characters = [], [], 0
    for number, line in lines:
        if "\0" in line:
            raise InputError(
                "neither UTF-8 text nor a .npy, .npz or .mat file: save it as CSV in UTF-8"
            )
        if is_comment(line):
            comments.append((number, trimmed(line)))
            continue
        sample.append((number, line))
        characters += len(line)
        if len(sample) == _SAMPLE_LINES or (characters > _SAMPLE_CHARACTERS and len(sample) > 15):
            break
    return comments, sample


def _is_text(cell: str) -> bool:
    return not (NUMBER.fullmatch(cell) or MISSING.fullmatch(cell))


def _fit(line: str, separator: str) -> int:
    """How well a separator cuts a line into numbers."""
    if separator == " " and "\t" in line:
        return 0  # spaces would hide an empty cell between two tabs
    cells = split(line, separator)
    numbers = sum(1 for cell in cells if NUMBER.fullmatch(cell))
    return max(3 * numbers - sum(map(_is_text, cells)), min(numbers, 1))


def _first_data_row(rows: list[Row], width: int, known_names: set[str]) -> int:
    start = _count_headings(rows, width)
    (number, cells), below = rows[start], [cells for _, cells in rows[start + 1 :]]
    if not below or len(cells) != width:
        return start
    # A known name proves a header, however much the others look like numbers: `label,1x1,1x2`.
    named = [at for at, cell in enumerate(cells) if folded(cell) in known_names]
    if named and not any(cells[at] in row[at : at + 1] for at in named for row in below):
        return start + 1
    # Columns without names get their numbers for a header from pandas: `,0,1,2` or `0,1,2,label`.
    unnamed = int(cells[0] == "")
    counted = cells[unnamed : width - _is_text(cells[-1])]
    if not counted or counted != [str(column) for column in range(len(counted))]:
        return start
    if unnamed and all(row[0].isdigit() for row in below):
        return start + 1
    if _is_text(cells[-1]) and len(counted) > 1 and not any(_is_text(row[-1]) for row in below):
        return start + 1
    alone_whole = not any(cell.lstrip("-").isdigit() for row in below for cell in row)
    if not unnamed and (len(counted) > 2 or alone_whole):
        raise InputError(
            f"line {number} counts the columns from 0, so it may be a header or a sample: "
            f"delete it or, if it is a sample, write its 0 as 0.0"
        )
    return start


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
    above: list[Row], comments: list[Row], data: list[Row], width: int, separator: str
) -> tuple[str, ...] | None:
    """The column names: a line above the data with a cell for each column."""
    # A line of units may follow the names. A title may precede them with as many words.
    for _, cells in (above[::-1] if separator == " " else above) + comments[-1:]:
        if len(cells) == width:
            return tuple(cells)
    if not above or separator == " ":
        return None
    number, cells = above[-1]
    if len(cells) > 1 and not any(map(NUMBER.fullmatch, cells)):
        raise InputError(
            f"line {number} names {len(cells)} columns, but line {data[0][0]} has values in "
            f"{len(data[0][1])}: give every column a name and values, --ignore the last ones "
            f"if they are empty, or delete line {number}"
        )
    return None


def _decimal_mark(data: list[Row], separator: str) -> str:
    usual, other = ",." if separator == ";" else ".,"
    numbers = [(line, cell) for line, cells in data for cell in cells if NUMBER.fullmatch(cell)]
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
