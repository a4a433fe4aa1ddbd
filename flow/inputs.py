"""Every job takes its model and its data either as files or as objects."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..model.data import Dataset, read_data
from ..model.data.columns import ALL_COLUMNS, Columns
from ..model.data.input_names import find_inputs
from ..model.network import as_rows
from ..model.wiring import Wiring

Data = str | Path | Dataset | ArrayLike


def open_data(
    data: Data,
    wiring: Wiring,
    columns: Columns = ALL_COLUMNS,
    *,
    names: Sequence[str] | None = None,
    needs_answers: bool = True,
) -> Dataset:
    """`wiring` and the inputs' `names` are those of the network that the rows are for.

    Data that has those names is matched by them. See `read_data`.
    """
    (inputs, outputs), has_state = wiring.ports, wiring.stateful
    if isinstance(data, str | Path):
        return read_data(
            data,
            inputs,
            outputs,
            columns,
            names=names,
            needs_answers=needs_answers,
            sequences=has_state,
        )
    columns.refuse("the data is no file, and a Dataset holds labels or targets itself")
    if isinstance(data, Dataset):
        given = data.input_names or ()
        if np.shape(data.x)[-1:] == (len(given),) and (order := _reordering(names, given)):
            return replace(data, x=np.take(data.x, order, -1), input_names=tuple(names or ()))
        return data
    frame: Any = data  # one of pandas or Polars names its columns too
    if order := _reordering(names, given := list(getattr(frame, "columns", ()))):
        frame = frame[[given[at] for at in order]]
    if not has_state and len(shape := np.shape(frame)) == 3:  # each sequence is one vector
        frame = np.reshape(frame, (shape[0], shape[1] * shape[2]))
    return Dataset(as_rows(frame, inputs, has_state))


def _reordering(names: Sequence[str] | None, given: Sequence[object]) -> list[int] | None:
    """The place of each input, unless the columns can be taken as they stand."""
    header = {at: each for at, each in enumerate(given) if isinstance(each, str)}
    order = find_inputs(names, header) if names else None
    return None if order == list(range(len(given))) else order
