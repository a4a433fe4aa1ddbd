"""What every reader shares: the file is there, and each error is one line that names it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

MAX_MODEL_FILE_BYTES = 1 << 30


@contextmanager
def reading(path: Path, name: str | None = None) -> Iterator[None]:
    """Refuse a missing or empty file, and start each error of the block with the file's name."""
    try:
        if not path.exists():
            raise InputError("no such file or folder: check the path")
        if path.is_file() and path.stat().st_size == 0:
            raise InputError("the file is empty: save it again")
        yield
    except (InputError, OSError) as error:
        cause = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else error
        raise InputError(" ".join(f"{name or path}: {cause}".splitlines())) from None


def check_model_file_size(path: Path) -> None:
    size = path.stat().st_size
    if size > MAX_MODEL_FILE_BYTES:
        raise InputError(f"{size:,} bytes are past the limit of {MAX_MODEL_FILE_BYTES:,} a file")


def shown(text: str) -> str:
    """A piece of a user's file, quoted and short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
