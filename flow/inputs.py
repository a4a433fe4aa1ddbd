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
from ..model.interchange.loading import Model, load
from ..model.network import Network, as_rows

Data = str | Path | Dataset | ArrayLike
Activations = str | Sequence[str] | None


def open_model(model: Model, activations: Activations = None) -> Network:
    return load(model, activations)


def open_data(
    data: Data,
    sizes: Sequence[int],
    columns: Columns = ALL_COLUMNS,
    *,
    names: Sequence[str] | None = None,
    needs_answers: bool = True,
) -> Dataset:
    """`sizes` and the inputs' `names` are those of the network that the rows are for.

    Data that has those names is matched by them. See `read_data`.
    """
    if isinstance(data, str | Path):
        return read_data(
            data, sizes[0], sizes[-1], columns, names=names, needs_answers=needs_answers
        )
    columns.refuse("the data is no file, and a Dataset holds labels or targets itself")
    if isinstance(data, Dataset):
        return _in_order(data, names) if names else data
    return Dataset(as_rows(_frame_in_order(data, names) if names else data, sizes[0]))


def _in_order(data: Dataset, names: Sequence[str]) -> Dataset:
    given = data.input_names
    if not given or np.shape(data.x)[1:] != (len(given),):
        return data
    order = find_inputs(names, dict(enumerate(map(str, given))))
    if order is None or order == list(range(len(given))):
        return data
    return replace(data, x=np.take(data.x, order, 1), input_names=tuple(given[at] for at in order))


def _frame_in_order(data: Any, names: Sequence[str]) -> ArrayLike:
    """A data frame, as of pandas or Polars, names its columns too."""
    given = list(getattr(data, "columns", ()))
    order = find_inputs(names, {at: x for at, x in enumerate(given) if isinstance(x, str)})
    if order is None or order == list(range(len(given))):
        return data
    return data[[given[at] for at in order]]
