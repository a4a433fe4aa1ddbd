"""Jobs that run or describe a network in software: predict, compare and inspect."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..model import accuracy
from ..model.activations import Floats
from ..model.data.columns import Column, ColumnList, Columns
from ..model.errors import InputError
from ..model.fixed import FixedNetwork
from ..model.interchange.loading import Activations, Model, load
from ..model.network import row_blocks
from ..model.progress import progress_bar
from ..model.units.heads import Argmax
from .folder.build_folder import BuildFolder, is_build_folder
from .folder.replacement import replacing, replacing_all
from .inputs import Data, open_data


@dataclass(frozen=True)
class Prediction:
    outputs: Floats
    overflowed_rows: int | None  # None for a float network


def predict(
    model: Model,
    data: Data,
    out: str | Path | None = None,
    *,
    layers: str | Path | None = None,
    activations: Activations = None,
    label: Column | None = None,
    targets: ColumnList = None,
    ignore: ColumnList = None,
) -> Prediction:
    """Float outputs for a model, bit-accurate ones for a build folder. `out` gets them as CSV.

    The folder `layers` gets a build's codes as well: `input.csv`, `layer1.csv` and so on.
    """
    columns = Columns.of(label, targets, ignore)
    sources = [Path(each) for each in (model, data) if isinstance(each, str | Path)]
    _keep_apart([Path(out)] if out else [], sources)
    if isinstance(model, str | Path) and is_build_folder(model):
        built = BuildFolder(model)
        fixed, names = built.fixed, built.input_names
        rows = open_data(data, fixed.sizes, columns, names=names, needs_answers=False).x
        outputs, overflow = fixed.run(rows)
        if layers:
            _write_codes(fixed, rows, Path(layers), sources)
        outputs = outputs.astype(np.int64) if isinstance(fixed.head, Argmax) else outputs
        result = Prediction(outputs, int(overflow.sum()))
    elif layers:
        raise InputError("a float model has no codes: give a build folder with --layers")
    else:
        network = load(model, activations)
        result = Prediction(network.predict(open_data(data, network.sizes, columns).x), None)
    if out:
        write_csv(Path(out), result.outputs)
    return result


def write_csv(path: Path, table: Floats) -> None:
    """No header, and the shortest digits that read back as the same float."""
    with replacing(path) as scratch, open(scratch, "w", newline="\n") as file:
        for block in progress_bar(row_blocks(len(table), table.shape[1:]), "writing"):
            file.write(_csv_lines(table[block]))


def _csv_lines(rows: Floats) -> str:
    line = ",".join(["%r"] * rows.shape[1]) + "\n"
    return line * len(rows) % tuple((rows + 0).ravel().tolist())  # + 0 turns -0.0 into 0.0


def _keep_apart(written: list[Path], read: list[Path]) -> None:
    for path in written:
        if path.resolve() in [each.resolve() for each in read]:
            raise InputError(f"{path} is also an input: write somewhere else")


def _write_codes(fixed: FixedNetwork, rows: Floats, folder: Path, sources: list[Path]) -> None:
    names = ["input", *(f"layer{number}" for number in range(1, len(fixed.sizes)))]
    paths = [folder / f"{name}.csv" for name in [*names, *["head"] * bool(fixed.head)]]
    _keep_apart(paths, sources)
    with replacing_all(paths) as scratches, ExitStack() as stack:
        files = [stack.enter_context(open(each, "w", newline="\n")) for each in scratches]
        for _, stages in fixed.traces(rows):
            for file, stage in zip(files, stages, strict=False):
                file.write(_csv_lines(stage.codes.T.astype(np.int64)))


def compare(
    folder: str | Path,
    data: Data,
    *,
    label: Column | None = None,
    targets: ColumnList = None,
    ignore: ColumnList = None,
) -> accuracy.Comparison:
    """The build's float network beside its fixed one."""
    built = BuildFolder(folder)
    columns = Columns.of(label, targets, ignore)
    rows = open_data(data, built.fixed.sizes, columns, names=built.input_names)
    classifies = bool(built.target and built.target.classifies)
    return accuracy.compare(
        built.network, built.fixed, rows.x, rows.labels, rows.targets, classifies
    )


@dataclass(frozen=True)
class LayerSummary:
    inputs: int
    neurons: int
    activation: str
    largest_weight: float
    largest_bias: float


@dataclass(frozen=True)
class Summary:
    inputs: int
    outputs: int
    parameters: int
    macs: int
    softmax: bool
    layers: list[LayerSummary]


def inspect(model: Model, *, activations: Activations = None) -> Summary:
    """The network as it was read. For a build folder, that is its float network."""
    is_built = isinstance(model, str | Path) and is_build_folder(model)
    network = BuildFolder(str(model)).network if is_built else load(model, activations)
    layers = [
        LayerSummary(
            len(layer.weights),
            len(layer.bias),
            str(layer.activation),
            float(np.abs(layer.weights).max()),
            float(np.abs(layer.bias).max()),
        )
        for layer in network.layers
    ]
    macs = sum(layer.weights.size for layer in network.layers)
    sizes = network.sizes
    return Summary(sizes[0], sizes[-1], network.parameter_count, macs, network.softmax, layers)
