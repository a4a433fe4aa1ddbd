"""Files of named arrays: safetensors and `.npz`. Shapes are checked before any value is read."""

from pathlib import Path

from ...data.arrays.files import list_arrays, load_array
from ...errors import InputError
from ...files.parsing import parsing
from ...files.reading import shown
from ...network import Layer
from .names import arrange

_FLOATS = {"F64", "F32", "F16", "BF16"}


def read_safetensors(path: Path) -> list[Layer]:
    import ml_dtypes  # noqa: F401 (it teaches numpy bfloat16)
    import safetensors

    with parsing("a safetensors file"), safetensors.safe_open(path, "numpy") as file:
        headers = {name: file.get_slice(name) for name in file.keys()}
        plan = arrange({name: tuple(header.get_shape()) for name, header in headers.items()})
        for name, header in headers.items():
            _require_floats(name, header.get_dtype(), header.get_dtype() in _FLOATS)
        arrays = {name: file.get_tensor(name) for name in headers}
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
