"""A sweep's folder: its plot, and each result under a digest of all that decides it."""

import json
import os
from itertools import count
from pathlib import Path
from typing import Any

import joblib

from ...model.progress import log
from ..folder.replacement import nearest_folder, replacing
from .points import Problem, Record

PLOT, RESULTS = "front.svg", "points"


class SweepFolder:
    """Results are JSON, since a cache of pickles would run code from a folder that was shared."""

    def __init__(self, path: Path, problem: Problem) -> None:
        self.path, self.plot = path, path / PLOT
        nearest_folder(path / RESULTS)  # a file in the way is reported before the sweep
        self._problem = joblib.hash([problem, [each.read_bytes() for each in source_files()]])

    def read(self, *facts: Any) -> Record | None:
        try:
            return json.loads(self._place(self._problem, *facts).read_bytes())
        except (OSError, ValueError):
            return None

    def keep(self, result: Record, *facts: Any) -> None:
        if not os.path.lexists(path := self._place(self._problem, *facts)):
            with replacing(path) as draft:
                draft.write_text(json.dumps(result, indent=1) + "\n", encoding="utf-8")

    def write_plot(self, svg: str) -> None:
        """Each plot leaves an empty file under its digest. Any other is a user's, and is kept."""
        if self.plot.is_file() and not self._place(self.plot.read_bytes()).exists():
            kept = next(p for n in count(1) if not (p := self.path / f"kept-{n}-{PLOT}").exists())
            log.warning(f"May hold edits of yours, so moved to {self.plot.rename(kept)}")
        self._place(svg.encode()).touch()
        with replacing(self.plot) as draft:
            draft.write_bytes(svg.encode())

    def _place(self, *facts: Any) -> Path:
        return self.path / RESULTS / f"{joblib.hash(facts)}.json"


def source_files() -> list[Path]:
    """A checkout changes without a new version number, so results are tied to the sources."""
    root = Path(__file__).parents[2]
    return sorted(path for name in ("model", "hw", "flow") for path in (root / name).rglob("*.py"))
