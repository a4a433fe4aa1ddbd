"""Keras models, read without Keras: `.keras`, `.h5`, and JSON beside a weights file."""

import io
import json
import re
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import h5py

from ...errors import InputError
from ...files.child import read_in_child
from ...files.parsing import open_member, parsing
from ...files.reading import MAX_MODEL_FILE_BYTES, check_file_size, reading
from ...network import Network
from ..file_kinds import HDF5, ZIP
from .network import build_network
from .program import Program, read_program
from .weights import LAYER_LISTS, Weights, refuse_links

MAX_CONFIG_BYTES = 1 << 24
_HDF5_SUFFIXES = (".h5", ".hdf5")
_KERAS_NAMES = ("model_config", "model_weights", "layer_names", "vars", *LAYER_LISTS)
_ROLE_WORDS = {"model", "weights", "weight", "architecture", "arch", "config"}


def read_keras(path: Path, stream: bool) -> Network:
    with parsing("a Keras model"):
        if path.suffix.lower() == ".json":
            program = _program_of_json(path)  # any other JSON is named as that, not as half a model
            weights = _partner(path, _HDF5_SUFFIXES, f"{path.stem}.weights.h5", "save_weights()")
            with reading(weights, weights.name):
                check_file_size(weights)
                return read_in_child(_read_hdf5, weights, program, stream)
        if h5py.is_hdf5(path):  # older versions wrote HDF5 under the name .keras too
            return read_in_child(_read_hdf5, path, None, stream)
        # The archive's checksums keep damaged bytes from the HDF5 library.
        with ZipFile(path) as archive:
            if "config.json" not in archive.namelist():
                raise InputError(f"not a known format: it is {ZIP}, but holds no Keras model")
            program = _program(_unpacked(archive, "config.json", MAX_CONFIG_BYTES))
            content = _unpacked(archive, "model.weights.h5", MAX_MODEL_FILE_BYTES)
        with h5py.File(io.BytesIO(content)) as file:
            refuse_links(file)
            return build_network(program, Weights(file), stream)


def _read_hdf5(path: Path, program: Program | None, stream: bool) -> Network:
    with parsing("a Keras file"), h5py.File(path, locking=False) as file:
        refuse_links(file)
        if not any(name.startswith(_KERAS_NAMES) for name in (*file.attrs, *file)):
            raise InputError(f"not a known format: it is {HDF5}, but holds no Keras model")
        if program is None and "model_config" in file.attrs:
            text: Any = file.attrs["model_config"]
            program = _program(text)
        elif program is None:
            name = re.sub(r"[._-]weights$", "", path.stem) + ".json"
            config = _partner(path, (".json",), name, "to_json()")
            with reading(config, config.name), parsing("a Keras model"):
                program = _program_of_json(config)
        return build_network(program, Weights(file), stream)


def _partner(path: Path, suffixes: tuple[str, ...], example: str, method: str) -> Path:
    """The other half of a model: the one file whose name differs only in words like `weights`."""

    def subject(file: Path) -> list[str]:
        return [word for word in re.split(r"[._ -]", file.stem.lower()) if word not in _ROLE_WORDS]

    found = [
        other
        for other in sorted(path.parent.iterdir())
        if other.suffix.lower() in suffixes and subject(other) == subject(path)
    ]
    if not found:
        raise InputError(
            f"this is half of a Keras model: save the result of model.{method} beside it as "
            f'{example}, or use model.save("model.keras")'
        )
    if len(found) > 1:
        raise InputError(
            f"both {found[0].name} and {found[1].name} may belong to it: "
            f"give the one that you mean in its place, or move the other away"
        )
    return found[0]


def _unpacked(archive: ZipFile, name: str, limit: int) -> bytes:
    member = archive.getinfo(name)
    if member.file_size > limit:
        raise InputError(
            f"{name} unpacks to {member.file_size:,} bytes, past the limit of {limit:,}"
        )
    with open_member(archive, name) as file:
        return file.read(member.file_size)  # the count holds it to its declared size


def _program_of_json(path: Path) -> Program:
    with path.open("rb") as file:
        return _program(file.read(MAX_CONFIG_BYTES + 1))


def _program(text: str | bytes) -> Program:
    if len(text) > MAX_CONFIG_BYTES:
        raise InputError(f"the list of layers is past the limit of {MAX_CONFIG_BYTES:,} bytes")
    model = json.loads(text, object_hook=_unwrapped)
    if isinstance(model, str):  # json.dump(model.to_json(), file) encodes it twice
        model = json.loads(model, object_hook=_unwrapped)
    if not (isinstance(model, dict) and {"class_name", "config"} <= {*model}):
        raise InputError(
            "not a known format: it is JSON, but not of a Keras model: export the model to ONNX"
        )
    return read_program(model)


def _unwrapped(entry: dict[str, Any]) -> Any:
    """Keras wraps tuples and arrays in objects. Plain lists serve as well."""
    if entry.get("class_name") in ("__tuple__", "__numpy__", "__tensor__", "TensorShape"):
        return entry["items"] if "items" in entry else entry["config"]["value"]
    return entry
