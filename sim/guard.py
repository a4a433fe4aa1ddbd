"""A script that runs a command, and kills it with all its children once standard input closes.

So a tool ends with its caller, even one that is killed outright. It must lead a process group.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress


def kill_group(leader: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS's answer for one that has ended
            os.killpg(leader, signal.SIGKILL)


def _watch() -> None:
    os.read(0, 1)
    kill_group(os.getpid())


if __name__ == "__main__":
    threading.Thread(target=_watch, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL))
