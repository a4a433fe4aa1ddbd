"""Finding a build's inputs among a table's columns, by the names that they had at the build."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..errors import InputError
from ..files.reading import shown
from ..progress import log
from .columns import LABEL_NAMES, Columns, folded, listed

INDEX_NAMES = frozenset({"index", "idx", "id", "row", "sample", "no", "no.", "nr", "nr."})
TIME_NAME = re.compile(r"(?:t|time|timestamp)(?![a-z0-9]).*")  # also `time_s` and `t [ms]`
ANSWER_NAMES = LABEL_NAMES | {"target", "targets"}

Header = Mapping[int, str]  # the names of the columns that may be inputs, by position from 0


@dataclass(frozen=True)
class InputNames:
    """What a build knows of a table: its inputs' names, and how many outputs there are."""

    names: tuple[str, ...] = ()
    outputs: int | None = None
    needs_answers: bool = True

    def select(self, header: Sequence[str], columns: Columns, start: int = 0) -> list[int] | None:
        """As `Columns.select`, but by name. None where the header does not name every input."""
        if not (self.names and header):
            return None
        selected = columns.select(header, len(header), start)
        cut = len(selected) - len(columns.answers)
        free = {at: header[at] for at in selected[:cut]}
        inputs = find_inputs(self.names, free)
        if inputs is None or not self.needs_answers:
            return inputs
        return inputs + (selected[cut:] or _find_answers(free, inputs, self.outputs))

    def reach(self, cells: Sequence[str]) -> int:
        """How many of a row's cells it takes to hold every name, or 0 if it is no such header."""
        if all(name.isdecimal() and int(name) <= len(cells) for name in self.names):
            return 0  # there are no names, or they only count the columns as a sample could
        places = {_loose(cell): at for at, cell in enumerate(cells, 1)}
        found = [places.get(_loose(name), 0) for name in self.names]
        return max(found) if all(found) else 0


def _loose(name: str) -> str:
    return re.sub(r"[\s_]+", "", folded(name))


# A looser spelling is tried only for the names that a stricter one leaves over.
_SPELLINGS: tuple[Callable[[str], str], ...] = (str.strip, folded, _loose)


def find_inputs(wanted: Sequence[str], header: Header) -> list[int] | None:
    """The position of each input, or None where the columns are to be read in their order."""
    order, found = list(header), _paired(wanted, header)
    if len(found) == len(wanted):
        return [found[index] for index in range(len(wanted))]
    if not found:
        return None
    # Some columns were renamed. That is safe only if the others have kept their places.
    has_index = len(order) > len(wanted) and folded(header[order[0]]) in INDEX_NAMES
    missing = listed([name for index, name in enumerate(wanted) if index not in found])
    for places in (order, *[order[1:]] * has_index):
        if len(places) >= len(wanted) and all(places[k] == at for k, at in found.items()):
            log.warning(f"No column is named {missing}, so the inputs are read in their order")
            return None
    raise InputError(
        f"no column that can be an input is named {missing}, though others have the build's "
        f"names: name the inputs {listed(wanted)}, or remove the names to have them read in order"
    )


def _paired(wanted: Sequence[str], header: Header) -> dict[int, int]:
    """The position of each input that has its name there, by the input's index."""
    order, found = list(header), {}
    for spelled in _SPELLINGS:
        indices, positions = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        taken = set(found.values())
        for index, name in enumerate(wanted):
            if index not in found:
                indices[spelled(name)].append(index)
        for at in order:
            if at not in taken:
                positions[spelled(header[at])].append(at)
        for name, group in indices.items():
            places = positions[name]
            # Names cannot tell twins apart, so they must stand as they did at the build.
            has_twins = places and len(group) + len(places) > 2
            if has_twins and [order[k] for k in group if k < len(order)] != places[: len(group)]:
                raise InputError(_twins(wanted[group[0]], len(group), places))
            found.update(zip(group, places, strict=False))
    return found


def _twins(name: str, inputs: int, places: list[int]) -> str:
    if inputs > 1:
        return f"{inputs} of the build's inputs are named {shown(name)}: keep the build's order"
    return (
        f"columns {places[0] + 1} and {places[1] + 1} are both named {shown(name)}: "
        f"rename one, or give its number to --ignore"
    )


def _find_answers(header: Header, inputs: Sequence[int], outputs: int | None) -> list[int]:
    """Which of the other columns are the label or the targets, where no option says so."""
    taken, counts = set(inputs), (1, outputs)
    others = [at for at in header if at not in taken]
    names = {at: folded(header[at]) for at in others}
    labels = [at for at in others if names[at] in LABEL_NAMES]
    if len(labels) != 1 and len(others) in counts and others[0] > max(inputs):
        return others  # as in a table without names
    rest = [at for at in others if not (names[at] in INDEX_NAMES or TIME_NAME.fullmatch(names[at]))]
    named = [at for at in rest if names[at] in ANSWER_NAMES]
    if len(labels) == 1 or (len(named) == 1 and len(rest) != outputs):
        return labels or named
    is_read = len(rest) in counts
    if rest:
        log.warning(
            f"{'Reading' if is_read else 'Not reading'} {listed([header[at] for at in rest])} "
            f"as the label or targets: --label, --targets and --ignore say otherwise"
        )
    return rest if is_read else []
