"""Replacing files so that a failure or an interruption leaves the earlier ones whole."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from ...model.errors import InputError
from ...sim.interruption import scratch_folder, uninterrupted


def nearest_folder(folder: Path) -> Path:
    """`folder`, or the folder in which it would be made. Refuses a file that is in the way."""
    nearest = next(filter(Path.exists, [folder, *folder.parents]), Path())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file: name another folder with -o")
    return nearest


def scratch_near(folder: Path) -> AbstractContextManager[Path]:
    """On the same file system as `folder`, which need not exist, so that a move is atomic."""
    return scratch_folder(".neurofab-", nearest_folder(folder))


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces the file `target` if the block succeeds."""
    with replacing_all([target]) as (draft,):
        yield draft


@contextmanager
def replacing_all(targets: Sequence[Path]) -> Iterator[list[Path]]:
    """A path to write to for each of `targets`. Either all of those are replaced, or none."""
    drafts, moves = [], {}
    with ExitStack() as scratches:
        for target in targets:
            if target.is_dir():
                raise InputError(f"{target} is a folder: name a file with -o")
            if target.exists() and not target.is_file():  # such as /dev/stdout
                drafts.append(target)
            else:
                target = target.resolve()
                drafts.append(scratches.enter_context(scratch_near(target.parent)) / target.name)
                moves[drafts[-1]] = target
        yield drafts
        move_together(moves)


@uninterrupted()
def move_together(moves: Mapping[Path, Path], removed: Iterable[Path] = ()) -> None:
    """Delete `removed`, and move each source over its target, in order. An error undoes it all."""
    # The last move is never undone, and so replaces atomically. A folder stays, and fails its move.
    hidden = {
        path: path.with_name(f".{secrets.token_hex(4)}-{path.name[:100]}")
        for path in [*removed, *list(moves.values())[:-1]]
        if path not in moves and (path.is_file() or path.is_symlink())
    }
    try:
        with ExitStack() as undo:
            for source, target in {**hidden, **moves}.items():
                for folder in reversed([each for each in target.parents if not each.exists()]):
                    folder.mkdir(exist_ok=True)
                    undo.callback(folder.rmdir)
                os.replace(source, target)
                undo.callback(os.replace, target, source)
            undo.pop_all()
    except OSError as error:
        if back := ", ".join(f"{x} to {path}" for path, x in hidden.items() if os.path.lexists(x)):
            raise InputError(f"writing failed, and so did undoing it: move {back}") from error
        raise
    for path in hidden.values():
        with suppress(OSError):
            path.unlink()
