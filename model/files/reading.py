"""What every reader shares: the file is there, and each error is one line that names it."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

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
    except (InputError, OSError, csv.Error) as error:
        cause = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else error
        raise InputError(" ".join(f"{name or path}: {cause}".splitlines())) from None


@contextmanager
def naming(part: object) -> Iterator[None]:
    """Start each error of the block with the part of the file that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{part}: {error}") from None


def open_text(path: Path) -> TextIO:
    # Numbers are ASCII, so another encoding can only mar a name.
    return open(path, encoding="utf-8-sig", errors="replace")


def check_file_size(path: Path, limit: int = MAX_MODEL_FILE_BYTES) -> None:
    if (size := path.stat().st_size) > limit:
        raise InputError(f"{size:,} bytes are past the limit of {limit:,}: save a smaller file")


def shown(text: str) -> str:
    """A piece of a user's file, quoted and short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def shortened(items: Sequence[object], most: int = 12) -> str:
    return ", ".join(map(str, items[:most])) + ", ..." * (len(items) > most)
