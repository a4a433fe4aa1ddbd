"""Folders of uz_nn CSV files: a list of weights and a list of biases for each layer.

Each file is the inside of a C initialiser list. Weights are row-major [inputs][neurons], and the
shapes follow from the lengths of the biases.
"""

import math
import re
from array import array
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np

from ..activations import Floats
from ..data.tables.layout import filled_lines, find_separator, split, trimmed
from ..errors import InputError
from ..files.reading import check_file_size, open_text, reading, shown
from ..layers import Layer
from ..network import check_size

_LAYER = re.compile(r"layer[ _-]?(\d+|out(?:put)?)")
_HALF = re.compile(r"(weight)s?|bias(?:es)?")
_COMMENT = re.compile(r"(?://|^# )[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL | re.MULTILINE)  # C, numpy
_FLOAT_SUFFIX = re.compile(r"(?<=[\d.])[fF]\b")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_OUT = math.inf  # the layer named `out` sorts after every number


def read_uz_nn(folder: Path) -> list[Layer]:
    """The folder's layers, all linear, as the files do not say what follows each."""
    layers: list[Layer] = []
    parameters = 0
    for weights_file, bias_file in _layer_files(folder):
        with reading(bias_file, bias_file.name):
            bias, _ = _read_numbers(bias_file, parameters)
        with reading(weights_file, weights_file.name):
            weights, line_lengths = _read_numbers(weights_file, parameters + len(bias))
            neurons = len(bias)
            inputs = len(layers[-1].bias) if layers else len(weights) // neurons
            if len(weights) != inputs * neurons:
                needed = f"{inputs} x {neurons}" if layers else f"a multiple of {neurons}"
                raise InputError(
                    f"{len(weights)} weights, but the {neurons} biases of {bias_file.name} need "
                    f"{needed}: export the network again, as a file is cut off or of another one"
                )
            if line_lengths == {inputs} and inputs not in (1, neurons) and neurons > 1:
                raise InputError(
                    f"{neurons} lines of {inputs} weights look like [neurons][inputs], but uz_nn "
                    f"takes [inputs][neurons]: transpose them or, if they are right, use one line"
                )
        parameters += len(weights) + len(bias)
        layers.append(Layer(weights.reshape(inputs, neurons), bias))
    return layers


def _layer_files(folder: Path) -> list[tuple[Path, Path]]:
    """Each layer's weights file and bias file, first layer first."""
    files: dict[tuple[float, str], Path] = {}  # by layer, and `weights` or `bias`
    networks: dict[str, Path] = {}  # by what is left of a name, such as `ac` for an actor
    for path in sorted(folder.iterdir()):
        name = path.stem.lower()
        layer, half = _LAYER.search(name), _HALF.search(name)
        if not (layer and half) or path.suffix.lower() != ".csv" or name.startswith("."):
            continue
        rest = re.sub(r"[\W_]", "", _HALF.sub("", _LAYER.sub("", name, count=1), count=1))
        networks.setdefault(rest, path)
        number = int(layer[1]) if layer[1].isdigit() else _OUT
        twin = files.setdefault((number, "weights" if half[1] else "bias"), path)
        if len(networks) > 1 or twin != path:
            other = twin if twin != path else next(iter(networks.values()))
            raise InputError(f"{other.name} and {path.name} are of two networks: keep them apart")
    numbers = sorted({number for number, _ in files})
    if not numbers:
        raise InputError("no uz_nn files such as layer1_weights.csv: give their folder, or a model")
    check_size(0, len(numbers))
    for expected, number in enumerate(numbers, 0 if 0 in numbers else 1):
        if number not in (expected, _OUT):
            raise InputError(f"layer {expected} has no files, but layer {number} has: add them")
    for ((number, _), path), half in product(files.items(), ["weights", "bias"]):
        if (number, half) not in files:
            raise InputError(f"{path.name} has no {half} file beside it: add that file")
    return [(files[number, "weights"], files[number, "bias"]) for number in numbers]


def _read_numbers(path: Path, parameters_so_far: int) -> tuple[Floats, set[int]]:
    """The numbers of one file, and how many of them its lines hold."""
    check_file_size(path)
    with open_text(path) as file:
        text = _FLOAT_SUFFIX.sub("", _COMMENT.sub(_blanked, file.read()))
    lines = [(number, trimmed(line)) for number, line in filled_lines(text.split("\n"))]
    if not lines:
        raise InputError("the file holds no numbers: export it again")
    separator = find_separator([line[:1000] for _, line in lines[:20]])
    mark = ";" if separator == ";" else ","  # spaces may be padding, so they are not counted
    check_size(parameters_so_far + sum(line.count(mark) for _, line in lines))
    # One number to a line, with decimal commas, would read as twice as many whole numbers.
    if len(lines) > 1 and all(_DECIMAL_COMMA.fullmatch(line) for _, line in lines):
        raise InputError(f"{shown(lines[0][1])} may be one number or two: write decimal points")
    numbers, line_lengths = array("d"), set()
    for number, line in lines:
        cells = split(line.replace(",", ".") if separator == ";" else line, separator)
        check_size(parameters_so_far + len(numbers) + len(cells))
        numbers.extend(_finite(cell, number, column) for column, cell in enumerate(cells, 1))
        line_lengths.add(len(cells))
    return np.frombuffer(numbers), line_lengths


def _finite(cell: str, line: int, column: int) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(cell)):
            return value
    cause = f"{shown(cell)} is not a finite number" if cell else "the value is missing"
    raise InputError(f"line {line}, column {column}: {cause}: write one, as in 0.5")


def _blanked(comment: re.Match[str]) -> str:
    # Its line breaks stay, so that messages give the file's own line numbers.
    return " " + "\n" * comment[0].count("\n")
