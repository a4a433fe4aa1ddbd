"""Which arrays of a file are the inputs and the labels or targets, and which way they lie."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...files.child import read_in_child
from ...files.reading import shortened, shown
from ...progress import log
from ..columns import ALL_COLUMNS, Column, Columns, is_number, listed, matches
from ..tables.table import Table, check_value_count
from .files import Stored, list_arrays, load_array
from .sequences import is_per_step, one_row_per_sequence, one_row_per_step

_INPUT_WORDS = {"x", "input", "inputs", "features", "data"}
_ANSWER_WORDS = {"y", "label", "labels", "target", "targets", "output", "outputs"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")  # of x_test, XTest or irisInputs


def read_arrays(
    path: Path, inputs: int, outputs: int | None, columns: Columns, sequences: bool
) -> tuple[Table, Table | None, bool]:
    """The inputs, their answers, and whether the first is a lone matrix that may hold both.

    A number in `columns` is a column's.
    """
    read = partial(read_in_child, _read_tables) if path.suffix.lower() == ".mat" else _read_tables
    return read(path, inputs, outputs, columns, sequences)


def _read_tables(
    path: Path, inputs: int, outputs: int | None, columns: Columns, sequences: bool
) -> tuple[Table, Table | None, bool]:
    arrays = list_arrays(path)
    ignored_columns = tuple(filter(is_number, columns.ignore))
    ignored = [_find(each, arrays) for each in columns.ignore if not is_number(each)]
    answers = [_find(each, arrays) for each in columns.answers if not is_number(each)]
    numbered = replace(ALL_COLUMNS if answers else columns, ignore=ignored_columns)
    if answers and len(answers) < len(columns.answers):
        raise InputError("--targets mixes arrays and column numbers: give one kind")
    left = [each for each in arrays if each not in ignored + answers]
    matrix, beside = _choose(left, bool(columns.answers), arrays)
    answers += beside
    check_value_count(sum(math.prod(each.shape) for each in [matrix, *answers]))

    further = {0} if answers else {0, 1, outputs or 1}
    further = {len(numbered.answers)} if numbered.answers else further
    widths = {inputs + len(numbered.ignore) + each for each in further}
    steps, turned, left_out = 0, False, []
    if len(matrix.shape) == 3 and sequences:
        left_out = [x.name for x in answers if not is_per_step(x, matrix, outputs, columns)]
        answers = [one_row_per_step(each) for each in answers if each.name not in left_out]
        steps, matrix = matrix.shape[1], one_row_per_step(matrix)
    elif len(matrix.shape) == 3:
        matrix = one_row_per_sequence(matrix, inputs)
    elif path.suffix.lower() == ".mat":
        turned = _has_samples_in_columns(matrix, answers, widths)
    else:
        turned = not answers and not numbered and matrix.shape in ((inputs,), (inputs, 1))
    table = _table(path, matrix, turned, steps, numbered)
    parts = [_table(path, x, _is_turned(x, len(table.values), turned), steps) for x in answers]
    for stored, part in zip([matrix, *answers], [table, *parts], strict=True):
        if part.classes and (part is table or columns.targets or part.width > 1):
            raise InputError(f"{stored} holds text: save numbers, as only labels may be text")
        if len(part.values) != len(table.values):
            cure = "give each a row for each sample, or transpose the first"
            raise InputError(f"{matrix} and {stored} do not match: {cure}")
    if turned and path.suffix.lower() == ".mat":
        log.info(f"Reading each column of {shown(matrix.name)} as a sample")
    if left_out:
        log.warning(f"Not reading {listed(left_out)}: it has one answer for a sequence, not a step")
    if len(parts) < 2:
        return table, parts[0] if parts else None, not (parts or left_out)
    values = np.hstack([part.values for part in parts])
    return table, Table(values, range(values.shape[1])), False


def _listed(arrays: list[Stored]) -> str:
    return shortened(arrays) or "no array"


def _find(name: Column, arrays: list[Stored]) -> Stored:
    found = matches(str(name), [each.name for each in arrays])
    if len(found) != 1:
        cure = f"give a column's number, or the exact name of one of {_listed(arrays)}"
        raise InputError(f"{shown(str(name))} does not name one array: {cure}")
    return arrays[found[0]]


def _role(stored: Stored) -> tuple[str | None, set[str]]:
    """What a conventional name says, and its other words, which tell x_train from x_test."""
    words = {word.lower() for word in _WORD.findall(stored.name)}
    role = "answers" if words & _ANSWER_WORDS else "inputs" if words & _INPUT_WORDS else None
    return role, words - _ANSWER_WORDS - _INPUT_WORDS


def _choose(
    left: list[Stored], has_answers: bool, arrays: list[Stored]
) -> tuple[Stored, list[Stored]]:
    """The matrix of inputs and, unless the user named them, the answers that go with it."""
    # A sample rate saved beside the data needs no --ignore.
    left = [each for each in left if each.unreadable or math.prod(each.shape) != 1] or left
    if len(left) == 1:
        return left[0], []
    candidates = [each for each in left if _role(each)[0] == "inputs"]
    if len(candidates) == 1:
        partners = [each for each in left if _role(each) == ("answers", _role(candidates[0])[1])]
        if has_answers or len(partners) == 1:
            return candidates[0], [] if has_answers else partners
    raise InputError(
        f"it is unclear which array holds what, among {_listed(arrays)}: name the answers with "
        f"--label or --targets, and all others but the inputs with --ignore"
    )


def _is_turned(answer: Stored, samples: int, turned: bool) -> bool:
    """A vector may lie either way, but a matrix lies as the inputs do."""
    if math.prod(answer.shape) == samples:
        return answer.shape == (1, samples)
    return turned or (samples == 1 and len(answer.shape) == 1)


def _has_samples_in_columns(matrix: Stored, answers: list[Stored], widths: set[int]) -> bool:
    """MATLAB's toolboxes disagree on that, so only the shapes can tell."""
    if any(len(each.shape) != 2 for each in [matrix, *answers]) or matrix.shape == (1, 1):
        return False

    def fits(axis: int) -> bool:
        samples = matrix.shape[axis]
        return matrix.shape[1 - axis] in widths and all(
            samples in (each.shape[axis], math.prod(each.shape)) for each in answers
        )

    if fits(0) and fits(1):
        cure = "save more samples, or write one to a row with writematrix"
        raise InputError(f"the samples of {matrix} may be its rows or its columns: {cure}")
    return fits(1)


def _table(
    path: Path, stored: Stored, turned: bool, steps: int, columns: Columns = ALL_COLUMNS
) -> Table:
    values, classes = load_array(path, stored), ()
    if values.dtype.kind in "SU":
        texts, values = np.unique(values, return_inverse=True)
        classes, values = tuple(map(str, texts)), values.reshape(stored.shape)
    values = values.reshape(len(values), -1)
    values = values.T if turned else values
    used = columns.select((), values.shape[1]) if columns else range(values.shape[1])
    values = values[:, used] if columns else values  # a mapped file is not copied
    if values.dtype not in (np.float32, np.float64):
        with np.errstate(invalid="ignore", over="ignore"):  # reported below, with the place
            values = values.astype(np.float64)
    table = Table(values, used, classes=classes, array=stored.name, turned=turned, steps=steps)
    return table.checked()
