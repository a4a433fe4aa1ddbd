"""Files of named arrays: safetensors and `.npz`. Shapes are checked before any value is read."""

from pathlib import Path

import numpy as np

from ...data.arrays.files import list_arrays, load_array
from ...errors import InputError
from ...files.parsing import parsing
from ...files.reading import shown
from ...network import Layer
from .names import arrange

_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_safetensors(path: Path) -> list[Layer]:
    import safetensors

    with parsing("a safetensors file"):
        with safetensors.safe_open(path, "numpy") as file:
            headers = {name: file.get_slice(name) for name in file.keys()}
            shapes = {name: tuple(header.get_shape()) for name, header in headers.items()}
            kinds = {name: header.get_dtype() for name, header in headers.items()}
        plan = arrange(shapes)
        for name, kind in kinds.items():
            _require_floats(name, kind, kind in _FLOATS)
        arrays = {}
        for name, tensor in safetensors.deserialize(path.read_bytes()):  # numpy has no bfloat16
            array = np.frombuffer(tensor["data"], _FLOATS[kinds[name]]).reshape(shapes[name])
            if kinds[name] == "BF16":  # the upper half of a float32
                array = (array.astype(np.uint32) << 16).view(np.float32)
            arrays[name] = array
        return [each.layer(arrays) for each in plan]


def read_npz(path: Path) -> list[Layer]:
    stored = list_arrays(path)
    for each in stored:
        each.require_readable()
    plan = arrange({each.name: each.shape for each in stored})
    arrays = {each.name: load_array(path, each) for each in stored}
    for name, array in arrays.items():
        _require_floats(name, str(array.dtype), array.dtype.kind == "f")
    return [each.layer(arrays) for each in plan]


def _require_floats(name: str, kind: str, is_float: bool) -> None:
    if not is_float:
        raise InputError(
            f"{shown(name)} holds {kind} values, whose scale is unknown: "
            f"save the weights as float32, before any quantisation"
        )
