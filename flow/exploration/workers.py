"""Where a sweep's points run: in local processes, on a Dask cluster, or on a user's executor."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext

from ...model.errors import InputError

_CONNECT_SECONDS = 10
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)

Workers = Callable[[], AbstractContextManager[Executor]]


def workers(executor: Executor | None, scheduler: str | None, jobs: int | None) -> Workers:
    """A way to open an executor, again and again. A user's own is left open."""
    if sum(each is not None for each in (executor, scheduler, jobs)) > 1:
        raise InputError("give one of --jobs, --scheduler and an executor, not several")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}")
    if executor is not None:
        return lambda: nullcontext(executor)
    return lambda: _processes(jobs) if scheduler is None else _cluster(scheduler)


@contextmanager
def _processes(count: int | None) -> Iterator[Executor]:
    """Loky starts them afresh without importing the main script, which so needs no guard."""
    import loky

    # Ctrl-C is left to the parent, from before the worker's slow imports.
    ignore = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    pool = loky.ProcessPoolExecutor(count, env=_ONE_THREAD, **ignore)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client  # pyright: ignore[reportMissingImports]
    except ImportError:
        raise InputError("--scheduler needs Dask: install neurofab with its [dask] extra") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler at {address!r} ({error}): start one, and give its tcp://HOST:PORT"
        ) from None
    with client:
        yield client.get_executor(pure=False)
