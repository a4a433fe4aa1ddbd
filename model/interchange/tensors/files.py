"""Files of named arrays: safetensors and `.npz`. Shapes are checked before any value is read."""

from pathlib import Path

from ...activations import Floats
from ...data.arrays.files import list_arrays, load_array
from ...errors import InputError
from ...files.parsing import parsing
from ...files.reading import shown
from ...layers import Layer
from .names import arrange

_FLOATS = {"F64", "F32", "F16", "BF16"}


def read_safetensors(path: Path) -> list[Layer]:
    import ml_dtypes  # noqa: F401 (it teaches numpy bfloat16)
    import safetensors

    with parsing("a safetensors file"), safetensors.safe_open(path, "numpy") as file:

        def load(name: str) -> Floats:
            kind = file.get_slice(name).get_dtype()
            _require_floats(name, kind, kind in _FLOATS)
            return file.get_tensor(name)

        return arrange({x: tuple(file.get_slice(x).get_shape()) for x in file.keys()}, load)


def read_npz(path: Path) -> list[Layer]:
    stored = {each.name: each for each in list_arrays(path)}
    for each in stored.values():
        each.require_readable()

    def load(name: str) -> Floats:
        array = load_array(path, stored[name])
        _require_floats(name, str(array.dtype), array.dtype.kind == "f")
        return array

    return arrange({name: each.shape for name, each in stored.items()}, load)


def _require_floats(name: str, kind: str, is_float: bool) -> None:
    if not is_float:
        raise InputError(
            f"{shown(name)} holds {kind} values, whose scale is unknown: "
            f"save the weights as float32, before any quantisation"
        )
