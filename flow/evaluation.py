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
from ..model.layers import Elementwise
from ..model.progress import progress_bar
from ..model.traversal import by_vector, row_blocks
from ..model.units.heads import Argmax
from ..model.wiring import Wiring
from .connection.connecting import connect
from .connection.interface import hold_to_model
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
    on: str = "model",
    baud: int | None = None,
    layers: str | Path | None = None,
    activations: Activations = None,
    stream: bool = False,
    window: int | None = None,
    label: Column | None = None,
    targets: ColumnList = None,
    ignore: ColumnList = None,
) -> Prediction:
    """Float outputs for a model, bit-accurate ones for a build folder. `out` gets them as CSV.

    The folder `layers` gets a build's codes as well: `input.csv`, `layer1.csv` and so on.
    With state, each has a row for each step, one sequence after another.
    With `on` as in `connect`, an answer that is not the model's raises `CheckFailed`.
    """
    columns = Columns.of(label, targets, ignore)
    sources = [Path(each) for each in (model, data) if isinstance(each, str | Path)]
    _keep_apart([Path(out)] if out else [], sources)
    if built := _built(model, stream, window):
        fixed, names = built.fixed, built.input_names
        rows = open_data(data, fixed.wiring, columns, names=names, needs_answers=False).x
        outputs, overflow = fixed.run(rows)
        if on != "model":
            with connect(built.path, on, baud=baud) as core:
                hold_to_model(core.run(rows), (outputs, overflow), on)
        if layers:
            _write_codes(fixed, rows, Path(layers), sources)
        gives_class, overflowed = isinstance(fixed.head, Argmax), int(overflow.sum())
    else:
        network = load(model, activations, stream=stream, window=window)
        if layers or on != "model":
            lacks, option = ("codes", "--layers") if layers else ("core", "--on")
            raise InputError(f"a float model has no {lacks}: give a build folder with {option}")
        outputs = network.predict(open_data(data, network.wiring, columns).x)
        gives_class, overflowed = network.ending == "argmax", None
    outputs = outputs.reshape(-1, outputs.shape[-1])
    outputs = outputs.astype(np.int64) if gives_class else outputs
    if out:
        write_csv(Path(out), outputs)
    return Prediction(outputs, overflowed)


def _built(model: Model, stream: bool, window: int | None) -> BuildFolder | None:
    """The build, if the model is one. Its steps are as it was built."""
    if not (isinstance(model, str | Path) and is_build_folder(model)):
        return None
    built = BuildFolder(model)
    if (stream and not built.manifest["stateful"]) or window not in (None, built.reading["window"]):
        raise InputError(f"{model} was not built with that --stream or --window: build it again")
    return built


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
        for sequence in rows if rows.ndim == 3 else [rows]:
            for batch, stages in fixed.traces(sequence):
                for file, stage in zip(files, stages, strict=False):
                    codes = stage.codes.T.astype(np.int64)
                    codes = by_vector(codes, batch) if fixed.wiring.steps > 1 else codes
                    file.write(_csv_lines(codes))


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
    rows = open_data(data, built.fixed.wiring, columns, names=built.input_names)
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
    kind: str  # "dense" or "elementwise"
    quantizer: str | None  # the model's own, after the activation


@dataclass(frozen=True)
class Summary:
    inputs: int
    outputs: int
    parameters: int
    macs: int
    softmax: bool
    layers: list[LayerSummary]
    ending: str | None
    stateful: bool
    wiring: Wiring
    input_quantizer: str | None


def inspect(
    model: Model,
    *,
    activations: Activations = None,
    stream: bool = False,
    window: int | None = None,
) -> Summary:
    """The network as it was read. For a build folder, that is its float network."""
    built = _built(model, stream, window)
    network = built.network if built else load(model, activations, stream=stream, window=window)
    layers = [
        LayerSummary(
            layer.input_count,
            len(layer.bias),
            str(layer.activation),
            float(np.abs(layer.weights).max()),
            float(np.abs(layer.bias).max()),
            "elementwise" if isinstance(layer, Elementwise) else "dense",
            layer.quantizer and str(layer.quantizer),
        )
        for layer in network.layers
    ]
    wiring, counts = network.wiring, (network.parameter_count, network.macs)
    return Summary(
        *network.ports,
        *counts,
        network.softmax,
        layers,
        network.ending,
        wiring.stateful,
        wiring,
        network.input_quantizer and str(network.input_quantizer),
    )
