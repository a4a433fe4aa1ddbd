"""From a data file to a trained model file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..model.accuracy import predicted_class
from ..model.activations import LINEAR, Floats
from ..model.data import Dataset
from ..model.data.cases import read_cases
from ..model.data.columns import Column, ColumnList, Columns
from ..model.errors import InputError
from ..model.interchange.exporting import in_float32
from ..model.interchange.loading import parse_activations
from ..model.network import Network
from ..model.training.trainer import Recipe, fit_network, initial_network
from ..model.wiring import Wiring
from .inputs import Data, open_data
from .model_files import check_destination, save_model

TABLE_RECIPE = Recipe(passes=200, eta=0.003, optimizer="adam", batch=32, shuffle=True, decay=0.1)
TABLE_VALIDATION = 0.2


@dataclass(frozen=True)
class Score:
    rows: int
    rmse: float
    accuracy: float | None


@dataclass(frozen=True)
class Training:
    network: Network
    recipe: Recipe
    cases: Dataset | None  # the rows, if they came from a case file
    training: Score
    validation: Score | None


def train(
    data: Data = "data.txt",
    out: str | Path | None = None,
    *,
    layers: Sequence[int] | None = None,
    label: Column | None = None,
    targets: ColumnList = None,
    ignore: ColumnList = None,
    function: str | Sequence[str] | None = None,
    validation: float | None = None,
    seed: int = 0,
    on_pass: Callable[[int, float], None] | None = None,
    **recipe_changes: Any,
) -> Training:
    """Train on a case file, or on a table given `layers`: the input count, then each layer's size.

    The two have different defaults: `Recipe()` and `TABLE_RECIPE`, changed by any of their fields.
    `out` is an `.onnx` file or a folder for uz_nn.
    """
    if seed < 0:
        raise InputError("the seed cannot be negative")
    cases = read_cases(data) if isinstance(data, str | Path) else None
    sizes = tuple(layers or (cases.sizes if cases else ()))
    if len(sizes) < 2 or min(sizes) < 1:
        if isinstance(data, str | Path) and not Path(data).is_file():
            raise InputError(f"{data}: no such file: name the data with -d")
        raise InputError(
            "a table needs --layers: the input count, then each layer's size, as in 64,32,10 "
            "(a case file starts with the line 'L P', then L + 1 sizes)"
        )
    rows = open_data(data, Wiring.chain(sizes), Columns.of(label, targets, ignore))
    answers = _targets(rows, sizes[-1])
    names = _activation_names(function, sizes, bool(cases), rows.labels is not None)
    network = initial_network(sizes, *parse_activations(names), seed=seed)
    recipe = Recipe() if cases else TABLE_RECIPE
    if not cases and (network.softmax or (network.gives_probabilities and rows.labels is not None)):
        recipe = replace(recipe, loss="cross-entropy")
    if not cases and recipe_changes.get("optimizer") == "momentum":
        recipe = replace(recipe, eta=0.01, alpha=0.9, decay=1e-4)
    recipe = replace(recipe, **recipe_changes)
    share = (0 if cases else TABLE_VALIDATION) if validation is None else validation
    held = _validation_rows(len(answers), share, seed)
    if out:
        check_destination(Path(out), len(network.layers))

    x, wanted = np.asarray(rows.x[~held], dtype=np.float64), answers[~held]
    if cases:
        network = fit_network(network, x, wanted, recipe, seed, on_pass)
    else:
        network = _fit_normalised(network, x, wanted, recipe, seed, on_pass)
    network = in_float32(network)
    if out:
        save_model(network, out)

    def score(part: Floats) -> Score:
        y = network.predict(rows.x[part])
        hits = None if rows.labels is None else predicted_class(y) == rows.labels[part]
        rmse = float(np.sqrt(((y - answers[part]) ** 2).mean()))
        return Score(len(y), rmse, None if hits is None else float(hits.mean()))

    shown = Dataset(rows.x, targets=answers) if cases else None
    return Training(network, recipe, shown, score(~held), score(held) if held.any() else None)


def _targets(rows: Dataset, outputs: int) -> Floats:
    if rows.targets is not None:
        return np.asarray(rows.targets, dtype=np.float64)
    if rows.labels is None:
        raise InputError("the rows hold only inputs: add a label or the targets to each")
    return (rows.labels[:, None] == (np.arange(outputs) if outputs > 1 else 1)).astype(np.float64)


def _activation_names(
    function: str | Sequence[str] | None, sizes: Sequence[int], is_cases: bool, has_labels: bool
) -> list[str]:
    """One name serves all layers of a case file, and the hidden layers of a table."""
    function = function or ("sigmoid" if is_cases else "relu")
    names = function.split(",") if isinstance(function, str) else list(function)
    depth = len(sizes) - 1
    if len(names) == 1 and is_cases:
        return names * depth
    if len(names) == 1 and (depth > 1 or names == ["relu"]):
        last = ("softmax" if sizes[-1] > 1 else "sigmoid") if has_labels else "linear"
        return [*names * (depth - 1), last]
    if len(names) != depth:
        raise InputError(f"-f: give one activation, or one for each of the {depth} layers")
    return names


def _validation_rows(count: int, share: float, seed: int) -> Floats:
    if not 0 <= share < 1:
        raise InputError("the validation share must be from 0 to below 1")
    return np.random.default_rng(seed).permutation(count) < int(share * count)


def _fit_normalised(
    network: Network, x: Floats, targets: Floats, recipe: Recipe, seed: int, on_pass: Any
) -> Network:
    """Train on centred and scaled columns, then fold that in: the result takes physical units."""
    offset, spread = x.mean(axis=0), np.maximum(x.std(axis=0), np.ptp(x, axis=0) / 4)
    # An input that never moved teaches nothing, so it gets no weight.
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=np.ptp(x, axis=0) > 0)
    centre, gain = 0.0, 1.0
    if network.layers[-1].activation == LINEAR and not network.softmax:
        centre, gain = targets.mean(axis=0), targets.std(axis=0)
        targets = (targets - centre) / np.where(gain > 0, gain, 1)
    trained = fit_network(network, (x - offset) * scale, targets, recipe, seed, on_pass)
    return trained.scaled(offset, scale, gain, centre)
