"""Run a tool so that neither its children nor its temporary files outlive the call."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from . import guard
from .interruption import scratch_folder, uninterrupted


def run_process(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str] = os.environ,
    while_waiting: Callable[[], object] = lambda: None,
) -> tuple[int, str]:
    """The exit status, and all that the tool printed."""
    with ExitStack() as stack:
        temporary = str(stack.enter_context(scratch_folder("neurofab-tool-")))
        watched, held = os.pipe()
        stack.callback(os.close, watched)
        stack.callback(os.close, held)
        with uninterrupted():
            # Out of the terminal's reach: Icarus would take Ctrl-C as a call for its prompt.
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", guard.__file__, *command],
                cwd=folder,
                env={**environment, **dict.fromkeys(["TMPDIR", "TMP", "TEMP"], temporary)},
                stdin=watched,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            stack.callback(_stop, process)
        while True:
            with suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=0.2)[0]
                return process.returncode, output.decode(errors="replace")
            while_waiting()


def _stop(process: "subprocess.Popen[bytes]") -> None:
    if process.returncode is None:
        with uninterrupted():
            guard.kill_group(process.pid)
            process.communicate()  # the pipe closes when the last child has gone
