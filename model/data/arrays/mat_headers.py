"""What a MATLAB file of version 5 to 7 holds, from the start of each variable.

scipy reads the values, but its `whosmat` fails on any file that also holds a table or a date, and
its `loadmat` crashes the process on a damaged type code. So the codes are checked here first.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

_COMPRESSED = 15
_NUMBER_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13}
_NUMBER_CLASSES = range(6, 16)
_OTHER_CLASSES = {1: "cell", 2: "struct", 4: "char", 5: "sparse"}
_OPAQUE_CLASS = 17  # has no dimensions
_COMPLEX_FLAG = 0x800
_START_BYTES = 1 << 13


def variables(path: Path) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """Each name, shape and kind, which is `double` for all real numbers."""
    with open(path, "rb") as file:
        order = "<" if file.read(128)[126:] == b"IM" else ">"
        while tag := file.read(8):
            code, size = struct.unpack(order + "II", tag)
            end = file.tell() + size
            start = file.read(min(size, _START_BYTES))
            if code == _COMPRESSED:
                start = zlib.decompressobj().decompress(start, _START_BYTES)[8:]
            name, shape, kind = _variable(start, order)
            if name:  # the nameless one holds the contents of objects
                yield name, shape, kind
            file.seek(end)


def _variable(start: bytes, order: str) -> tuple[str, tuple[int, ...], str]:
    (flags,) = struct.unpack_from(order + "I", start, 8)
    elements, matlab_class = _elements(start, 16, order), flags & 0xFF
    dimensions = b"" if matlab_class == _OPAQUE_CLASS else next(elements)[2]
    shape = struct.unpack(f"{order}{len(dimensions) // 4}i", dimensions)
    name = next(elements)[2].decode("latin-1")
    if matlab_class not in _NUMBER_CLASSES:
        return name, shape, _OTHER_CLASSES.get(matlab_class, "table or object")
    code, size, _ = next(elements)
    if code not in _NUMBER_TYPES or size > 8 * math.prod(shape):
        raise ValueError(f"{name} is damaged")
    return name, shape, "complex" if flags & _COMPLEX_FLAG else "double"


def _elements(start: bytes, at: int, order: str) -> Iterator[tuple[int, int, bytes]]:
    """Each type code, size, and as much of the content as `start` holds."""
    while True:
        code, size = struct.unpack_from(order + "II", start, at)
        if code >> 16:  # up to four bytes share eight with their tag
            yield code & 0xFFFF, code >> 16, start[at + 4 : at + 4 + (code >> 16)]
            at += 8
        else:
            yield code, size, start[at + 8 : at + 8 + size]
            at += 8 + -(-size // 8) * 8
