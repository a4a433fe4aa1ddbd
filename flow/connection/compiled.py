"""A folder's own Verilog as a library: Yosys reads it, and its C++ is compiled once."""

import ctypes
import hashlib
import json
import os
import shlex
import shutil
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...hw.board.protocol import ACCESS_BYTES, Command, vector_bytes
from ...hw.interface import Interface
from ...hw.ports import Bytes
from ...hw.verilog.tables import copies_for_yosys
from ...model.errors import CheckFailed, InputError
from ...model.progress import log
from ...sim.interruption import scratch_folder
from ...sim.processes import first_error, raise_if_cancelled, run_process
from ...sim.simulators import cache_folder
from ..synthesis.tools import run_tool, tool_command
from ..templating import template_text
from . import cells, translation

_COMPILERS = ("c++", "g++", "clang++")
_CYCLES_PER_BLOCK = 1_000_000
_KEPT_SECONDS = 30 * 24 * 3600


class CompiledCore:
    """A `Transport`. It must be used from one thread at a time."""

    def __init__(self, sources: Sequence[Path], interface: Interface) -> None:
        input, output = interface.input, interface.output
        facts = {
            "STREAMS": interface.has_streams,
            "REGISTERS": bool(interface.registers),
            "INPUT_BEATS": input.beats,
            "OUTPUT_BEATS": output.beats,
            "STATEFUL": input.clears,
            "PATIENCE": interface.patience,
            "INPUT_BYTES": input.beat_bytes,
            "OUTPUT_BYTES": output.beat_bytes,
            "ACCESS_BYTES": ACCESS_BYTES,
            **{each.name: each for each in Command},
        }
        constants = "".join(f"#define NF_{name} {int(value)}\n" for name, value in facts.items())
        library = compile_verilog(sources, interface.top, constants + template_text("core.cc"))
        library.create.restype = ctypes.c_void_p
        self._execute, self._core = library.execute, ctypes.c_void_p(library.create())
        self._destroy = weakref.finalize(self, library.destroy, self._core)
        self._answer_bytes = vector_bytes(interface)[1]
        self.block_rows = _CYCLES_PER_BLOCK // interface.interval + 1

    def execute(self, commands: Bytes) -> Bytes:
        if not self._destroy.alive:
            raise InputError("the connection is closed")
        raise_if_cancelled()
        data, size = commands.tobytes(), len(commands) * self._answer_bytes
        if data[0] not in (Command.VECTOR, Command.FIRST_VECTOR):
            size = 4 * data[::ACCESS_BYTES].count(Command.READ)
        results = ctypes.create_string_buffer(size)
        if not self._execute(self._core, data, ctypes.c_size_t(len(commands)), results):
            raise CheckFailed("the core hangs: run `neurofab sim` on its folder")
        return np.frombuffer(results, np.uint8)

    def close(self) -> None:
        self._destroy()


def compile_verilog(sources: Sequence[Path], top: str, harness: str) -> ctypes.CDLL:
    """`harness` is C++ that may use the class `Design` of `translated`. The result is cached."""
    makers = [Path(each.__file__ or "") for each in (cells, translation)]
    texts = (top, template_text("prelude.cc"), harness)
    parts = [*map(str.encode, texts), *(each.read_bytes() for each in (*makers, *sources))]
    library = cache_folder() / "rtl" / f"{hashlib.sha256(b'\0'.join(parts)).hexdigest()[:32]}.so"
    if not library.exists():
        compiler = find_tools()
        library.parent.mkdir(parents=True, exist_ok=True)
        _remove_old(library.parent)
        with scratch_folder("work-", library.parent) as work:
            os.replace(_compile(sources, top, harness, compiler, work), library)
    return ctypes.CDLL(str(library))


def _remove_old(folder: Path) -> None:
    """Each build compiles its own core, so the folder would otherwise only grow."""
    for library in folder.glob("*.so"):
        with suppress(FileNotFoundError):  # another build was quicker
            if library.stat().st_mtime < time.time() - _KEPT_SECONDS:
                library.unlink()


def is_available() -> bool:
    try:
        return bool(find_tools())
    except InputError:
        return False


def find_tools() -> list[str]:
    """The compiler's command. Raises `InputError` if it or Yosys is missing."""
    tool_command("yosys")
    for command in [shlex.split(os.environ["CXX"])] if os.environ.get("CXX") else zip(_COMPILERS):
        if shutil.which(command[0]):
            return list(command)
    raise InputError(
        "running the Verilog needs a C++ compiler on PATH, or in CXX: run `sudo apt install g++` "
        "or `sudo dnf install gcc-c++`, or on macOS `xcode-select --install`"
    )


def _compile(
    sources: Sequence[Path], top: str, harness: str, compiler: list[str], work: Path
) -> Path:
    log.info("Compiling the Verilog, which is needed only once")
    script = [
        copies_for_yosys(sources, work),
        f"hierarchy -check -top {top}",
        translation.PREPARATION,
        # Names and source lines would be most of the file.
        "rename -hide; setattr -unset src -unset hdlname; write_json design.json",
    ]
    run_tool("yosys", ["-q", "-p", "; ".join(script)], work)
    design = translation.translated(json.loads((work / "design.json").read_bytes())["modules"][top])
    (work / "main.cc").write_text(template_text("prelude.cc") + design + harness)
    options = ["-std=c++17", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden"]
    options += ["main.cc", "-o", "core.so"]
    status, output = run_process([*compiler, *options], work)
    if status:
        raise InputError(f"{compiler[0]} cannot compile the core ({first_error(output)})")
    return work / "core.so"
