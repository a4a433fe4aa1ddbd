"""A sweep's folder: its plot, and each result under a digest of all that decides it."""

import hashlib
import json
import os
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...model.errors import InputError
from ...model.progress import log
from ..folder.replacement import replacing
from .points import Problem, Record

PLOT, RESULTS = "front.svg", "points"


class SweepFolder:
    def __init__(self, path: Path, problem: Problem) -> None:
        self.path, self.plot = path, path / PLOT
        for folder in (path / RESULTS, path, *path.parents):
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{folder} is a file: name another folder with -o")
        self._check_plot()
        self._problem = _digest([problem, _code_version()])

    def key(self, *facts: Any) -> str:
        return _digest([self._problem, facts])[:32]

    def read(self, key: str) -> Record | None:
        path = self._result(key)
        if not os.path.lexists(path):
            return None
        try:
            kept = json.loads(path.read_bytes())
            if kept["digest"] == _digest([key, kept["result"]]):
                return kept["result"]
        except (OSError, ValueError, KeyError, TypeError):
            pass
        log.warning(f"{path} is not as explore wrote it, and is ignored: delete it")
        return None

    def keep(self, key: str, result: Record) -> None:
        if not os.path.lexists(path := self._result(key)):
            kept = {"result": result, "digest": _digest([key, result])}
            with replacing(path) as draft:
                draft.write_text(json.dumps(kept, indent=1) + "\n", encoding="utf-8")

    def write_plot(self, svg: str) -> None:
        self._check_plot()
        with replacing(self.plot) as draft:
            draft.write_bytes(_signed(svg.encode()))

    def _check_plot(self) -> None:
        if os.path.lexists(self.plot):
            found = self.plot.read_bytes() if self.plot.is_file() else b""
            if found != _signed(found[: -len(_signed(b""))]):
                raise InputError(
                    f"{self.plot} is not as explore wrote it: move it, or use another -o"
                )

    def _result(self, key: str) -> Path:
        return self.path / RESULTS / f"{key}.json"


def _signed(svg: bytes) -> bytes:
    """The last line tells an untouched plot from a user's own or edited one."""
    return svg + f"<!-- neurofab {hashlib.sha256(svg).hexdigest()} -->\n".encode()


def _digest(facts: Any) -> str:
    def plain(value: Any) -> Any:
        if is_dataclass(value):
            return [type(value).__name__, [getattr(value, each.name) for each in fields(value)]]
        if isinstance(value, np.ndarray):
            return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        return repr(value)

    return hashlib.sha256(json.dumps(facts, default=plain).encode()).hexdigest()


@cache
def _code_version() -> list[str]:
    """The sources themselves, as a checkout changes without a new version number."""
    root = Path(__file__).parents[2]
    paths = (path for name in ("model", "hw", "flow") for path in (root / name).rglob("*.py"))
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(paths)]
