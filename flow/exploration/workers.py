"""Where a sweep's points run: in local processes, on a Dask cluster, or on a user's executor."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from ...model.errors import InputError

_CONNECT_SECONDS = 10
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


def _new_pool() -> Any:
    import loky

    # Ctrl-C is left to the parent, from before the worker's slow imports.
    ignore = (signal.SIGINT, signal.SIG_IGN)
    pool = loky.ProcessPoolExecutor(1, initializer=signal.signal, initargs=ignore, env=_ONE_THREAD)
    pool.submit(_use_thread_lock)
    return pool


def _use_thread_lock() -> None:
    """The progress bars' own lock is a semaphore, which a killed process leaks."""
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())


class LocalProcesses(Executor):
    """Each process is a pool of its own, as one that runs out of memory breaks its whole pool.

    Loky starts them afresh without importing the main script, which so needs no guard.
    """

    def __init__(self, count: int | None = None) -> None:
        import loky

        self._threads = ThreadPoolExecutor(count or loky.cpu_count())
        self._pools: dict[int, Any] = {}
        self._lock, self._closed = threading.Lock(), False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._run, fn, *args, **kwargs)

    def _run(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        try:
            with self._lock:
                if self._closed:
                    raise RuntimeError("the sweep has ended")
                if thread not in self._pools:
                    self._pools[thread] = _new_pool()
                future = self._pools[thread].submit(fn, *args, **kwargs)
            return future.result()
        except BrokenExecutor:
            with self._lock:
                self._pools.pop(thread, None)
            raise

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """`cancel_futures` also ends the work that has started."""
        self._threads.shutdown(wait=not cancel_futures, cancel_futures=cancel_futures)
        with self._lock:
            self._closed, pools = True, list(self._pools.values())
        for pool in pools:
            pool.shutdown(kill_workers=cancel_futures)
        self._threads.shutdown()


@contextmanager
def workers(
    executor: Executor | None, scheduler: str | None, jobs: int | None
) -> Iterator[Executor]:
    """A user's own executor is left open."""
    if sum(each is not None for each in (executor, scheduler, jobs)) > 1:
        raise InputError("give one of --jobs, --scheduler and an executor, not several")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}")
    if executor is not None:
        yield executor
    elif scheduler is not None:
        with _dask_client(scheduler) as client:
            yield client.get_executor(pure=False)
    else:
        processes = LocalProcesses(jobs)
        try:
            yield processes
        finally:
            processes.shutdown(cancel_futures=True)


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client  # pyright: ignore[reportMissingImports]
    except ImportError:
        raise InputError("--scheduler needs Dask: install neurofab with its [dask] extra") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler at {address!r} ({error}): start one, and give its tcp://HOST:PORT"
        ) from None
