"""Keras files read in a child process, as damaged bytes can hang or crash the HDF5 library."""

import faulthandler
import os
import pickle
import subprocess
import sys
from pathlib import Path

from ...errors import InputError
from ...network import Network

BASE_SECONDS = 20
_BYTES_PER_SECOND = 1 << 20
_CURE = "the file is probably damaged, so copy or save it again"


def read_in_child(path: Path, size: int) -> Network:
    """`size` is that of the HDF5 file, in bytes."""
    seconds = BASE_SECONDS + size // _BYTES_PER_SECOND
    # The child imports from where this process does, and -P keeps the working folder out.
    command = [sys.executable, "-P", "-m", __name__, str(path), str(2 * seconds)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))}
    try:
        child = subprocess.run(command, env=environment, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise InputError(f"the HDF5 reader did not finish in {seconds} s: {_CURE}") from None
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"the HDF5 reader stopped ({cause or child.returncode}): {_CURE}")
    result = pickle.loads(child.stdout)  # written below: the file's own bytes are never unpickled
    if isinstance(result, Exception):
        raise result
    return result


def _serve(path: Path, seconds: int) -> None:
    from .files import read_hdf5_model

    faulthandler.dump_traceback_later(seconds, exit=True)  # in case the parent was killed
    try:
        result = read_hdf5_model(path)
    except (InputError, OSError) as error:
        result = error
    pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), int(sys.argv[2]))
