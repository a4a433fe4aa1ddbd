"""Samples for a network: a table's columns, told apart into inputs and labels or targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..activations import Floats
from ..errors import InputError
from ..files.reading import check_file_size, reading, shown
from ..formats import Codes
from ..progress import log
from .arrays.files import ARRAY_SUFFIXES
from .arrays.roles import read_arrays
from .cases import read_cases
from .columns import ALL_COLUMNS, LABEL_NAMES, Columns, folded, listed
from .input_names import ANSWER_NAMES, INDEX_NAMES, TIME_NAME, InputNames
from .tables.table import Table, read_text

MAX_DATA_FILE_BYTES = 1 << 34
_MAX_CLASSES = 1 << 31


@dataclass(frozen=True, eq=False)
class Dataset:
    """One row of `x` for each sample, with its class index, its wanted outputs or neither.

    Where `x` is (sequences, steps, inputs), the answers have a row for each step, in that order.
    """

    x: Floats
    labels: Codes | None = None
    targets: Floats | None = None
    input_names: tuple[str, ...] | None = None


def read_data(
    path: str | Path,
    inputs: int,
    outputs: int | None = None,
    columns: Columns = ALL_COLUMNS,
    *,
    names: Sequence[str] | None = None,
    needs_answers: bool = True,
    sequences: bool = False,
) -> Dataset:
    """Read rows of `inputs` values, each followed by nothing, one label or `outputs` targets.

    With one output, a last column of only 0 and 1 is labels. Where `outputs` is not given, one
    further column is allowed: labels if they are whole numbers from 0 or text, or else targets.
    Text labels are numbered in sorted order. What `columns` names may stand anywhere.

    Where the header has the inputs' `names`, all may stand anywhere, and unless `needs_answers`
    only the inputs are read.

    An array of shape (sequences, steps, inputs) keeps that shape for a model that takes `sequences`
    step by step. Otherwise each sequence becomes one row.
    """
    if names and len(names) != inputs:
        raise InputError(f"there are {len(names)} names for {inputs} inputs: give one for each")
    known = InputNames(tuple(names or ()), outputs, needs_answers)
    path = Path(path)
    with reading(path):
        if not path.is_file():
            raise InputError("not a file: give a CSV, .npy, .npz or .mat file")
        check_file_size(path, MAX_DATA_FILE_BYTES)
    cases = read_cases(path)
    with reading(path):
        if cases:
            columns.refuse("a case file says itself which columns are targets")
            if cases.sizes[0] != inputs or outputs not in (None, cases.sizes[-1]):
                raise InputError(
                    f"the cases have {cases.sizes[0]} inputs and {cases.sizes[-1]} targets, but "
                    f"the network has {inputs} and {outputs}: use the file that it was trained on"
                )
            return Dataset(cases.table.values[:, :inputs], targets=cases.table.values[:, inputs:])
        if path.suffix.lower() in ARRAY_SUFFIXES:
            table, answers, is_lone = read_arrays(path, inputs, outputs, columns, sequences)
        else:
            table, answers, is_lone = read_text(path, columns, known), None, True
        if is_lone:
            table, answers = _split(table, inputs, outputs, len(columns.answers))
        if table.width != inputs:
            raise _wrong_width(table, [inputs], f"{inputs} inputs beside the answers")
        labels, targets = _answers(answers, outputs, columns) if answers else (None, None)
        x = table.values.reshape(-1, table.steps, inputs) if table.steps else table.values
        return Dataset(x, labels, targets, table.names or None)


def _split(
    table: Table, inputs: int, outputs: int | None, named: int
) -> tuple[Table, Table | None]:
    """The inputs, and the label or targets that follow them, of which options name `named`."""
    if not table.by_name:
        table = _without_named_index(table, inputs + named)
        if named:
            return table.part(0, -named), table.part(-named)
        _check_width(table, inputs, outputs)
        _check_order(table, inputs, outputs)
    return table.part(0, inputs), table.part(inputs) if table.width > inputs else None


def _wrong_width(table: Table, allowed: list[int], takes: str) -> InputError:
    """`allowed` widths, the least first, are what the network `takes`."""
    names = f" ({listed(table.names)})" if table.names else ""
    cure = "add the missing columns"
    if table.width > allowed[0]:
        cure = "name the others with --label, --targets or --ignore"
    if len(table.values) in allowed:
        cure = f"transpose the table, or {cure}"
    return InputError(
        f"there are {table.width} columns{names}, but the network takes {takes}: {cure}"
    )


def _answers(
    table: Table, outputs: int | None, columns: Columns
) -> tuple[Codes | None, Floats | None]:
    """The labels and the targets, of which one is None."""
    is_label = columns.label is not None
    if table.width == 1 and not columns.targets:
        if (labels := _labels(table, outputs, is_label)) is not None:
            return labels, None
    if is_label or outputs not in (None, table.width):
        raise InputError(
            f"there are {table.width} target columns, and the network has {outputs} outputs: "
            f"give --targets one for each, or --label one column of class numbers"
        )
    return None, table.values


def _counts_rows(table: Table) -> bool:
    """Whether the first column goes 0, 1, 2… or 1, 2, 3…, as an index does."""
    first = table.values[:, 0]
    return len(first) > 2 and first[0] in (0, 1) and bool((np.diff(first) == 1).all())


def _without_named_index(table: Table, needed: int) -> Table:
    name = folded(table.names[0]) if table.names else ""
    # Other names must prove themselves by counting: `id` is also a motor's d-axis current.
    is_index = name == "index" and not (table.values[:, 0] % 1).any()
    is_index = is_index or (name in INDEX_NAMES and _counts_rows(table))
    if is_index and table.width == needed:
        log.warning(f"Column {shown(name)} looks like an index, but is read as the first input")
    return table.part(1) if is_index and table.width > needed else table


def _check_width(table: Table, inputs: int, outputs: int | None) -> None:
    rows, width = table.values.shape
    allowed = [inputs, inputs + 1, inputs + (outputs or 1)]
    is_time = table.names and TIME_NAME.fullmatch(folded(table.names[0]))
    is_time = is_time and rows > 2 and (np.diff(table.values[:, 0]) >= 0).all()
    if width - 1 in allowed and (is_time or _counts_rows(table)):
        first = table.positions[0] + 1
        cause = "holds the time" if is_time else "counts the rows"
        cure = f"give --ignore {first}{_if_input(table, inputs) if width in allowed else ''}"
        raise InputError(f"column {first} {cause}, so it may be an index and no input: {cure}")
    if width not in allowed:
        takes = f"{inputs} inputs, or {allowed[1]} with a label or {allowed[2]} with targets"
        raise _wrong_width(table, allowed, takes)


def _if_input(table: Table, inputs: int) -> str:
    """How a user confirms that the columns after the inputs are the answers."""
    options = "--label or --targets" if table.width == inputs + 1 else "--targets"
    numbers = ",".join(str(at + 1) for at in table.positions[inputs:])
    return f"; if it is an input, give {options} {numbers}"


def _check_order(table: Table, inputs: int, outputs: int | None) -> None:
    """Refuse labels that stand where inputs would be read."""
    names, last = [folded(name) for name in table.names], table.positions[-1] + 1
    has_labels = table.classes or "label" in names or LABEL_NAMES.intersection(names[-1:])
    if table.width == inputs and has_labels:
        cause = f"one column holds labels, which leaves {inputs - 1} inputs"
        raise InputError(f"{cause}, but the network takes {inputs}: add the missing column")
    if table.classes and table.width > inputs + 1:
        raise InputError(f"column {last} is text, so no target: name it with --label or --ignore")
    if table.width == inputs or ANSWER_NAMES.intersection(names[inputs:]):
        return
    suspects = [at for at, name in enumerate(names) if name in ANSWER_NAMES]
    if suspects or (table.width == inputs + 1 and _has_labels_first(table.values, outputs)):
        column = table.positions[suspects[0] if suspects else 0] + 1
        cure = f"give --label or --targets {column}{_if_input(table, inputs)}"
        raise InputError(f"the labels or targets seem to be in column {column}: {cure}")


def _has_labels_first(values: Floats, outputs: int | None) -> bool:
    """MNIST is usually saved so, and its last pixel, always 0, would pass for a label."""
    if not outputs or outputs < 2 or len(values) < 3 or values[:, -1].any():
        return False
    first = np.unique(values[:, 0])
    return len(first) > 1 and bool(np.isin(first, np.arange(outputs)).all())


def _labels(table: Table, outputs: int | None, is_label: bool) -> Codes | None:
    """The one column as class indices, or None where it holds one output's targets."""
    column = table.values[:, 0]
    count = _MAX_CLASSES if outputs is None else max(outputs, 2)
    if table.classes and outputs is not None and len(table.classes) != count:
        raise InputError(
            f"there are {len(table.classes)} different labels ({listed(table.classes, 4)}), but "
            f"the network has {count} classes: write class numbers from 0, or --ignore the column"
        )
    wrong = (column < 0) | (column >= count) | (column != np.floor(column))
    if not wrong.any():
        return column.astype(np.int64)
    if outputs in (None, 1) and not is_label:
        return None
    row = int(wrong.argmax())
    cure = "number the classes so, or name the columns with --label, --targets or --ignore"
    if (column.min(), column.max()) == (1, count):
        cure = "subtract 1 from labels that count from 1"
    raise InputError(
        f"{table.place(row, 0)} is {column[row]:g}, but a label must be a "
        f"whole number from 0 to {count - 1}: {cure}"
    )
