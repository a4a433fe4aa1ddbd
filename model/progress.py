"""Progress of long steps: silent in the library until the `neurofab` logger is set to INFO."""

import logging
from collections.abc import Iterable
from typing import Any

log = logging.getLogger("neurofab")


def progress_bar(items: Iterable[Any] | None, label: str, total: int | None = None) -> Any:
    """A tqdm bar that appears on a terminal, and only once the step has proved slow."""
    hidden = None if log.isEnabledFor(logging.INFO) else True
    if hidden and items is not None:  # a bar takes a semaphore, which a killed worker would leak
        return items
    from tqdm import tqdm  # slow to import, and most commands never need it

    return tqdm(items, desc=label, total=total, leave=False, delay=0.5, disable=hidden)
