"""Hold a folder's weight image, in both of its files, to the folder's network."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...model.errors import CheckFailed, InputError
from .build_folder import BuildFolder

IMAGE = "weights.bin"
_CURE = "build or reload again"
_C_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def image_header_name(top: str) -> str:
    return f"{top}_weights.h"


def shipped_image(built: BuildFolder) -> list[int]:
    """The words of `weights.bin`. Each is compared, as vectors alone could miss a wrong low bit."""
    binary, header = built.path / IMAGE, built.path / image_header_name(built.top)
    for path in (binary, header):
        if not path.is_file():
            raise InputError(f"{path} is missing: {_CURE}")
    expected, content = built.image_of(built.fixed), binary.read_bytes()
    _check_length(binary, len(content), 4 * len(expected), "bytes")
    words = np.frombuffer(content, "<u4").tolist()
    _check_words(binary, words, expected)
    declared, listed = _read_header(header, built.top)
    for length in (len(listed), declared):
        _check_length(header, length, len(expected), "words")
    _check_words(header, listed, expected)
    return words


def _read_header(path: Path, top: str) -> tuple[int, list[int]]:
    """The length that it declares, and its array. Comments, layout and attributes are free."""
    text = _C_COMMENT.sub(" ", path.read_text(encoding="utf-8", errors="replace"))
    length = re.search(rf"#\s*define\s+{top.upper()}_WEIGHTS_WORDS\s+(\w+)", text)
    array = re.search(rf"\b{top}_weights\s*\[[^;{{]*\{{([^}}]*)\}}", text)
    with suppress(ValueError):
        if length and array:
            cells = [length[1], *array[1].replace(",", " ").split()]
            declared, *words = (int(cell.rstrip("uUlL"), 0) for cell in cells)
            return declared, words
    raise CheckFailed(f"{path} holds no whole array {top}_weights with its length: {_CURE}")


def _check_length(path: Path, found: int, expected: int, unit: str) -> None:
    if found != expected:
        raise CheckFailed(f"{path} has {found:,} {unit}, but the core takes {expected:,}: {_CURE}")


def _check_words(path: Path, found: list[int], expected: list[int]) -> None:
    for at, (word, wanted) in enumerate(zip(found, expected, strict=True)):
        if word != wanted:
            cause = f"word {at}: expected code {wanted:#010x}, got {word:#010x}"
            if at == 0:
                cause = f"design ID {word:#010x}, but the core's LOAD_KEY takes {wanted:#010x}"
            raise CheckFailed(f"{path} does not hold the folder's network ({cause}): {_CURE}")
