"""Long jobs keep numpy's matrix products to one thread.

They make thousands of small ones. Where another program has a core, each would wait for a thread
that is not running, and the job would take many times as long. One thread also sums in one order.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    """For a block, or as a function's decorator."""
    with threadpool_limits(1):
        yield
