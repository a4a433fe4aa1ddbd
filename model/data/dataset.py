"""Samples for a network: a table's columns, told apart into inputs and labels or targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..activations import Floats
from ..errors import InputError
from ..files.reading import check_file_size, reading, shown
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
    """One row of `x` for each sample, with its class index, its wanted outputs or neither."""

    x: Floats
    labels: NDArray[np.int64] | None = None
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
) -> Dataset:
    """Read rows of `inputs` values, each followed by nothing, one label or `outputs` targets.

    With one output, a last column of only 0 and 1 is labels. Where `outputs` is not given, one
    further column is allowed: labels if they are whole numbers from 0 or text, or else targets.
    Text labels are numbered in sorted order. What `columns` names may stand anywhere.

    Where the header has the inputs' `names`, all may stand anywhere, and unless `needs_answers`
    only the inputs are read.
    """
    if names and len(names) != inputs:
        raise InputError(f"there are {len(names)} names for {inputs} inputs: give one for each")
    known = InputNames(tuple(names), outputs, needs_answers) if names else None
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
            return Dataset(cases.x, targets=cases.targets)
        if path.suffix.lower() in ARRAY_SUFFIXES:
            table, answers = read_arrays(path, inputs, outputs, columns)
        else:
            table, answers = read_text(path, columns, known), None
        if answers is None:
            table, answers = _split(table, inputs, outputs, columns)
        return _dataset(table, answers, outputs, columns)


def _split(
    table: Table, inputs: int, outputs: int | None, columns: Columns
) -> tuple[Table, Table | None]:
    """The inputs, and the label or targets that follow them."""
    named = len(columns.answers)
    if not table.by_name:
        table = _without_named_index(table, inputs + named)
        _check_inputs(table, inputs, outputs, named)
    return table.part(0, inputs), table.part(inputs) if table.width > inputs else None


def _check_inputs(table: Table, inputs: int, outputs: int | None, named: int) -> None:
    """Whether the first columns can be the inputs, where the last `named` are answers."""
    if not named:
        _check_width(table, inputs, outputs)
        _check_order(table, inputs, outputs)
    elif table.width - named != inputs:
        found = table.width - named
        names = f" ({listed(table.names[:found])})" if table.names else ""
        cure = "name the others with --ignore" if found > inputs else "add the missing ones"
        raise InputError(
            f"{found} columns{names} are left as inputs, but the network takes {inputs}: {cure}"
        )


def _dataset(x: Table, answers: Table | None, outputs: int | None, columns: Columns) -> Dataset:
    if answers is None:
        return Dataset(x.values, input_names=x.names)
    is_label = columns.label is not None
    if answers.width == 1 and not columns.targets:
        labels = _labels(answers, outputs, is_label)
        if labels is not None:
            return Dataset(x.values, labels, input_names=x.names)
    if is_label:
        raise InputError(f"a label is one column, not {answers.width}: give them as --targets")
    if outputs not in (None, answers.width):
        raise InputError(
            f"there are {answers.width} target columns, but the network has {outputs} outputs: "
            f"give --targets one for each, or --label for class numbers"
        )
    return Dataset(x.values, targets=answers.values, input_names=x.names)


def _counts_rows(table: Table) -> bool:
    """Whether the first column goes 0, 1, 2… or 1, 2, 3…, as an index does."""
    first = table.values[:, 0]
    return len(first) > 2 and first[0] in (0, 1) and bool((np.diff(first) == 1).all())


def _without_named_index(table: Table, needed: int) -> Table:
    name = folded(table.names[0]) if table.names else ""
    if name not in INDEX_NAMES:
        return table
    # Other names must prove themselves by counting: `id` is also a motor's d-axis current.
    if not (_counts_rows(table) or (name == "index" and not (table.values[:, 0] % 1).any())):
        return table
    if table.width == needed:
        log.warning(f"Column {shown(name)} looks like an index, but is read as the first input")
    return table.part(1) if table.width > needed else table


def _check_width(table: Table, inputs: int, outputs: int | None) -> None:
    rows, width = table.values.shape
    allowed = {inputs, inputs + 1, inputs + (outputs or 1)}
    is_time = table.names and TIME_NAME.fullmatch(folded(table.names[0]))
    is_time = is_time and rows > 2 and (np.diff(table.values[:, 0]) >= 0).all()
    if width - 1 in allowed and (is_time or _counts_rows(table)):
        first = table.positions[0] + 1
        if_input = f"; if it is an input, give {_option(table, inputs)}" if width in allowed else ""
        raise InputError(
            f"column {first} {'holds the time' if is_time else 'counts the rows'} and may be an "
            f"index, as the network takes {inputs} inputs: give --ignore {first}{if_input}"
        )
    if width not in allowed:
        further = f"{inputs + 1} with a label or target"
        if outputs and outputs > 1:
            further = f"{inputs + 1} with a label or {inputs + outputs} with targets"
        cures = ["transpose the table"] * (rows in allowed)
        cures.append(
            "name the others with --label, --targets or --ignore"
            if width > inputs
            else "add the missing columns"
        )
        raise InputError(
            f"the rows have {width} columns, but the network takes {inputs} inputs, "
            f"or {further}: {', or '.join(cures)}"
        )


def _option(table: Table, inputs: int) -> str:
    """What a user gives to confirm that the columns after the inputs are the answers."""
    numbers = ",".join(str(at + 1) for at in table.positions[inputs:])
    return (
        f"--label or --targets {numbers}" if table.width == inputs + 1 else f"--targets {numbers}"
    )


def _check_order(table: Table, inputs: int, outputs: int | None) -> None:
    """Refuse labels that stand where inputs would be read."""
    names = [folded(name) for name in table.names or ()]
    if table.width == inputs:
        if table.classes or "label" in names or LABEL_NAMES.intersection(names[-1:]):
            column = table.positions[names.index("label") if "label" in names else -1] + 1
            raise InputError(
                f"column {column} holds labels, which leaves {inputs - 1} inputs, "
                f"but the network takes {inputs}: add the missing column"
            )
        return
    if table.classes and table.width > inputs + 1:
        raise InputError(
            f"column {table.positions[-1] + 1} is text, so it is no target: name it with "
            f"--label or --ignore, and any other column that is no input with --ignore"
        )
    if ANSWER_NAMES.intersection(names[inputs:]):
        return
    suspects = [at for at, name in enumerate(names) if name in ANSWER_NAMES]
    if suspects or (table.width == inputs + 1 and _has_labels_first(table.values, outputs)):
        column = table.positions[suspects[0] if suspects else 0] + 1
        raise InputError(
            f"the labels or targets seem to be in column {column}: give --label or --targets "
            f"{column}; if it is an input, give {_option(table, inputs)}"
        )


def _has_labels_first(values: Floats, outputs: int | None) -> bool:
    """MNIST is usually saved so, and its last pixel, always 0, would pass for a label."""
    if not outputs or outputs < 2 or len(values) < 3 or values[:, -1].any():
        return False
    first = np.unique(values[:, 0])
    return len(first) > 1 and bool(np.isin(first, np.arange(outputs)).all())


def _labels(table: Table, outputs: int | None, is_label: bool) -> NDArray[np.int64] | None:
    """The one column as class indices, or None where it holds one output's targets."""
    column = table.values[:, 0]
    count = _MAX_CLASSES if outputs is None else max(outputs, 2)
    if table.classes and outputs is not None and len(table.classes) != count:
        where = shown(table.array) if table.array else f"column {table.positions[0] + 1}"
        raise InputError(
            f"{where} has {len(table.classes)} different labels ({listed(table.classes, 4)}), but "
            f"the network has {count} classes: write each label as its class number, from 0, "
            f"or --ignore it"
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
