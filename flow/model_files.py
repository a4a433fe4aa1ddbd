"""Save a float network as an ONNX file or as a uz_nn folder."""

from pathlib import Path

from ..model.errors import InputError
from ..model.interchange.exporting import in_float32, onnx_bytes, uz_nn_files, uz_nn_names
from ..model.network import Network
from .folder.replacement import nearest_folder, replacing_all


def is_onnx(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def check_destination(path: Path, layers: int) -> None:
    """Refuse what `save_model` would refuse, so that no training is lost."""
    is_folder = path.is_dir() if path.exists() else not path.suffix
    if is_onnx(path) == is_folder:
        raise InputError(f"{path}: -o takes a file that ends in .onnx, or a folder for uz_nn")
    nearest_folder(path.parent)
    for other in path.glob("*[Ll]ayer*.csv"):
        if other.name not in uz_nn_names(layers):
            raise InputError(f"{other} would be read as part of the network: use another folder")


def save_model(network: Network, path: str | Path) -> None:
    """A path that ends in .onnx gets ONNX. Any other is a folder for uz_nn's CSV files."""
    path, network = Path(path), in_float32(network)
    check_destination(path, len(network.layers))
    if is_onnx(path):
        files = {path: onnx_bytes(network)}
    else:
        files = {path / name: text.encode() for name, text in uz_nn_files(network).items()}
    with replacing_all(list(files)) as drafts:
        for draft, content in zip(drafts, files.values(), strict=True):
            draft.write_bytes(content)
