"""Fit a retrained model to a reloadable core, with no new Verilog."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..model.activations import Floats
from ..model.data import Dataset
from ..model.data.columns import Column, ColumnList, Columns
from ..model.errors import CheckFailed, InputError
from ..model.fixed import FixedNetwork
from ..model.formats import Codes
from ..model.interchange.loading import Activations, Model, load
from ..model.network import Network
from ..model.quantizer.padding import padded
from ..model.quantizer.refitting import refit
from ..model.storage import save
from .delivery import Build, deliver
from .fitting import Duty, Fit, fit
from .folder.build_folder import INITIAL, BuildFolder
from .folder.staging import staged
from .hardware import write_image
from .inputs import Data, open_data

_NOTABLE_LOSS_DB = 6.0


def reload(
    folder: str | Path,
    model: Model,
    out: str | Path,
    data: Data | None = None,
    *,
    activations: Activations = None,
    label: Column | None = None,
    targets: ColumnList = None,
    ignore: ColumnList = None,
) -> Build:
    """A folder with the same Verilog, and `model`'s weight image in the built formats and scaling.

    A smaller model is padded with zeros.
    Without `data`, accuracy is measured on the rows that the build kept. Raises `CheckFailed` if
    the model does not fit the core, or cannot keep the build's promise.
    """
    columns = Columns.of(label, targets, ignore)
    if data is None:
        columns.refuse("there is no --data")
    built = BuildFolder(folder)
    given = load(model, activations, **built.reading)
    network = padded(given, _port_sizes(given, built)).scaled(**built.scaling)
    if built.network.softmax and not network.softmax:
        raise InputError("the core ends in a softmax, but the model does not: build a new core")
    network = network if built.fixed.logits else network.with_log_softmax_as_layers()
    if built.network.layers[-1].is_identity and len(network.layers) < len(built.network.layers):
        network = network.followed_by_identity()  # as for its formats
    network = replace(network, softmax=built.network.softmax, ending=None)
    if len(network.sizes) == len(built.fixed.sizes):
        hidden = built.fixed.sizes[1 : network.wiring.hidden_layers + 1]
        network = padded(network, dict(enumerate(hidden, 1)))
    rows = Dataset(built.rows)
    if data is not None:
        rows = _rows_for_core(data, columns, given, network, built)
    target, input_range = built.target, built.input_range

    def refitted(
        rows: Floats | None, reserved: Floats | None, extra_db: float, labels: Codes | None
    ) -> FixedNetwork:
        assert rows is not None
        return refit(built.initial, network, rows, target, input_range, reserved, labels)

    duty = Duty.ESTABLISH if built.manifest.get("promise") == "envelope" else Duty.REPORT
    proves = bool(built.manifest["accuracy"].get("proved"))
    result = fit(refitted, network, rows, input_range, target, built.fixed.logits, duty, proves)
    if target is None:
        result = _held_to_built_accuracy(result, built.manifest["accuracy"]["sqnr_db"])
    if data is None:
        basis = f"rows of those that the build kept ({built.manifest['accuracy']['basis']})"
        result = replace(
            result,
            basis=basis,
            held_out=result.held_out and built.manifest["accuracy"]["held_out"],
        )

    with staged(Path(out)) as staging:
        image = built.image_of(result.fixed)
        staging.copy_build(built.path)
        save(staging.path(INITIAL), built.initial)
        write_image(staging, built.top, image)
        return deliver(staging, built.manifest, result, target, simulation=None)


def _port_sizes(network: Network, built: BuildFolder) -> dict[int, int]:
    """Class scores are not padded, as a spare class could win."""
    sizes = {0: built.fixed.sizes[0]} if network.wiring.steps == 1 else {}
    if not (built.fixed.logits or network.softmax) and network.wiring.output_layers == 1:
        sizes[len(network.layers)] = built.fixed.ports[1]
    return sizes


def _rows_for_core(
    data: Data, columns: Columns, given: Network, network: Network, built: BuildFolder
) -> Dataset:
    """The data has the `given` model's columns. Spare inputs get values that the build had."""
    if given.ports == network.ports:
        return open_data(data, built.fixed.wiring, columns, names=built.input_names)
    inputs, names = given.ports[0], built.input_names
    rows = open_data(data, given.wiring, columns, names=names and names[:inputs])
    spare = built.rows[..., inputs:]
    spare = np.resize(spare, (*np.shape(rows.x)[:-1], spare.shape[-1]))
    targets = rows.targets if given.ports[1] == network.ports[1] else None
    return Dataset(np.concatenate([rows.x, spare], axis=-1), rows.labels, targets)


def _held_to_built_accuracy(result: Fit, built_db: float) -> Fit:
    """With no target, a loss of accuracy is refused if it comes with overflows, and else named."""
    if result.comparison.sqnr_db > built_db - _NOTABLE_LOSS_DB:
        return result
    loss = f"{result.comparison.sqnr_db:.1f} dB, where the core had {built_db:.1f}"
    if overflowed := result.audit.overflowed_rows:
        raise CheckFailed(
            f"the model overflows on {overflowed} rows and gets {loss}: build a new core from it"
        )
    return replace(result, warnings=[*result.warnings, f"The model gets only {loss}."])
