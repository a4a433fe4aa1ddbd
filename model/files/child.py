"""Reading a file in a child process, as damaged bytes can hang or crash HDF5 and scipy."""

import faulthandler
import logging
import os
import pickle
import sys
from collections.abc import Callable
from logging.handlers import BufferingHandler
from pathlib import Path
from subprocess import PIPE, run
from tempfile import TemporaryFile
from typing import Any

from ..errors import InputError
from ..progress import log

BASE_SECONDS = 20
_BYTES_PER_SECOND = 1 << 20
_CURE = "the file is probably damaged, so copy or save it again"


def read_in_child[Result](read: Callable[..., Result], path: Path, *arguments: Any) -> Result:
    """`read(path, *arguments)`, within a time that grows with the file's size. Its log is ours."""
    seconds = BASE_SECONDS + path.stat().st_size // _BYTES_PER_SECOND
    # The child imports from where this process does, and -P keeps the working folder out.
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({seconds})"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))}
    job = pickle.dumps((read, path, *arguments))
    with TemporaryFile() as answer:  # through a pipe, large arrays would be in memory three times
        child = run(command, env=environment, input=job, stdout=answer, stderr=PIPE)
        if b"Timeout (" in child.stderr:
            raise InputError(f"the reader did not finish in {seconds} s: {_CURE}")
        if child.returncode:
            cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"the reader stopped ({cause or child.returncode}): {_CURE}")
        answer.seek(0)
        # It is written below: the file's own bytes are never unpickled.
        result, messages = pickle.load(answer)
    for level, message in messages:
        log.log(level, message)
    if isinstance(result, Exception):
        raise result
    return result


def serve(seconds: int) -> None:
    """The child's side. It ends itself after `seconds`, even inside a library's own loop."""
    faulthandler.dump_traceback_later(seconds, exit=True)
    read, *arguments = pickle.load(sys.stdin.buffer)
    log.addHandler(kept := BufferingHandler(sys.maxsize))
    log.setLevel(logging.INFO)
    try:
        result = read(*arguments)
    except (InputError, OSError) as error:
        result = error
    messages = [(record.levelno, record.getMessage()) for record in kept.buffer]
    pickle.dump((result, messages), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
