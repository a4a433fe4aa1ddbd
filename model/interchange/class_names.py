"""The classes that a classifier was fitted on."""

from collections.abc import Sequence
from typing import Any

from ..errors import InputError
from ..files.reading import shortened, shown
from ..progress import log


def check_classes(classes: Sequence[Any]) -> None:
    """A core knows a class by its place. That cannot be taken for a text, but can for a number."""
    names = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in classes]
    texts = [each for each in names if isinstance(each, str)]
    if texts:
        order = shortened([f"{n} is {shown(text)}" for n, text in enumerate(texts)])
        log.warning(f"Classes are numbered in the model's order: {order}")
    elif list(classes) != list(range(len(classes))):
        raise InputError(
            f"its classes are {shown(', '.join(map(str, classes[:20])))}, but a core numbers them "
            f"from 0 to {len(classes) - 1}: fit the model on those numbers, as LabelEncoder gives"
        )
