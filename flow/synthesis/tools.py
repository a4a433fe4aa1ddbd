"""Run Yosys and nextpnr: the program on PATH if it is new enough, else its YoWASP package."""

import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from ...model.errors import InputError
from ...model.progress import log
from ...sim.processes import run_process

# Older ones tie a shift register's enable high on xc7, and some map no Gowin DSP.
_OLDEST = {"yosys": (0, 69)}


class ToolFailed(InputError):
    """A tool ended with an error. `output` is all that it printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def tool_command(program: str) -> list[str]:
    return _find(program)[0]


def run_tool(program: str, arguments: Sequence[str], folder: Path) -> None:
    """Paths in `arguments` must be relative to `folder`: YoWASP's tools have a private /tmp."""
    command, origin = _find(program)
    log.info(f"Running {program}{origin}")
    status, output = run_process([*command, *arguments], folder)
    if status:
        lines = output.strip().splitlines() or ["no message"]
        cause = next((line for line in lines if "ERROR" in line), lines[-1])
        raise ToolFailed(f"{program} failed: {cause.strip()}", output)


def _find(program: str) -> tuple[list[str], str]:
    """The command, and what to tell the user about it."""
    oldest, passed_over = _OLDEST.get(program, ()), []
    if native := shutil.which(program):
        version = _native_version(native) if oldest else ()
        if version >= oldest:
            return [str(Path(native).absolute())], ""
        passed_over.append(f"{native} is {_dotted(version) or 'of no known version'}")
    try:
        version = _version_in(metadata.version(f"yowasp-{program}"))
    except metadata.PackageNotFoundError:
        pass
    else:
        if version >= oldest:
            name = program.replace("-", "_")
            script = f"import sys, yowasp_{name} as tool; sys.exit(tool.run_{name}(sys.argv[1:]))"
            why = "".join(f" ({each}, and {_dotted(oldest)} is needed)" for each in passed_over)
            origin = f" from YoWASP{why}, which takes a minute more on first use"
            return [sys.executable, "-P", "-c", script], origin
        passed_over.append(f"yowasp-{program} is {_dotted(version)}")
    if passed_over:
        raise InputError(
            f"{' and '.join(passed_over)}, but only {program} {_dotted(oldest)} or newer is known "
            f"to be right: install that, or neurofab with its [synth] extra"
        )
    raise InputError(f"no {program} on PATH: install it, or neurofab with its [synth] extra")


def _native_version(path: str) -> tuple[int, ...]:
    try:
        result = subprocess.run([path, "-V"], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return ()
    banner = (result.stdout or result.stderr).decode(errors="replace")
    return () if result.returncode else _version_in(banner)


def _version_in(text: str) -> tuple[int, ...]:
    found = re.search(r"(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else ()


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
