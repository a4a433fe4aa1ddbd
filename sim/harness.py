"""The simulator's side of `runner`: take the job, report progress, and leave a verdict."""

import faulthandler
import pickle
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import cocotb

from ..model.errors import CheckFailed
from .runner import JOB, TICK, VERDICT

_STUCK_SECONDS = 300


def tick(steps: int = 1) -> None:
    """Report progress. Without it the process ends, as no timer in simulated time could fire."""
    print(TICK * steps, end="", flush=True)
    faulthandler.dump_traceback_later(_STUCK_SECONDS, exit=True, file=sys.__stderr__ or sys.stderr)


def bench(check: Callable[[Any, Any], Awaitable[Any]]) -> Any:
    """Makes `check(dut, job)` a cocotb test, whose result or failure is the verdict."""

    async def serve(dut: Any) -> None:
        tick(0)
        try:
            verdict = await check(dut, pickle.loads(Path(JOB).read_bytes()))
        except CheckFailed as failure:
            verdict = failure
        Path(VERDICT).write_bytes(pickle.dumps(verdict))

    return cocotb.test(serve)


def read(signal: Any) -> int:
    """A signal's value, which must have no X or Z in it."""
    bits = str(signal.value)
    try:
        return int(bits, 2)
    except ValueError:
        raise CheckFailed(f"{signal._name} is undefined ({bits[:64]})") from None
