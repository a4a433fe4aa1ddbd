"""Replacing files so that a failure or an interruption leaves the earlier ones whole."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from ...model.errors import InputError
from ...sim.interruption import scratch_folder, uninterrupted


def scratch_near(folder: Path) -> AbstractContextManager[Path]:
    """On the same file system as `folder`, which need not exist, so that a move is atomic."""
    nearest = next(
        each for each in (folder.absolute(), *folder.absolute().parents) if each.exists()
    )
    return scratch_folder(".neurofab-", nearest)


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


def move_together(moves: Mapping[Path, Path], removed: Iterable[Path] = ()) -> None:
    """Delete `removed`, and move each source over its target, in order. An error undoes it all."""
    done: list[tuple[Path, Path]] = []
    made: list[Path] = []
    replaced: list[Path] = []

    def move(source: Path, target: Path) -> None:
        os.replace(source, target)
        done.append((source, target))

    def clear(path: Path) -> None:
        if path.is_file() or path.is_symlink():  # a folder stays, and fails the move onto it
            replaced.append(path.with_name(f".{secrets.token_hex(4)}-{path.name[:100]}"))
            move(path, replaced[-1])

    place = None
    with uninterrupted():
        try:
            for place in removed:
                clear(place)
            for step, (source, place) in enumerate(moves.items(), 1):
                for folder in reversed([each for each in place.parents if not each.exists()]):
                    folder.mkdir(exist_ok=True)
                    made.append(folder)
                if step < len(moves):  # the last is never undone, and so replaces atomically
                    clear(place)
                move(source, place)
        except OSError as error:
            _undo(done, made, replaced, error)
            raise OSError(error.errno, error.strerror or str(error), str(place)) from None
        for path in replaced:
            with suppress(OSError):
                path.unlink()


def _undo(
    done: list[tuple[Path, Path]], made: list[Path], replaced: list[Path], cause: OSError
) -> None:
    stuck = []
    for source, target in reversed(done):
        try:
            os.replace(target, source)
        except OSError:
            stuck.append((source, target))
    for folder in reversed(made):
        with suppress(OSError):
            folder.rmdir()
    if stuck:
        back = [f"{target} to {source}" for source, target in stuck if target in replaced]
        raise InputError(
            f"writing failed ({cause.strerror}), and so did undoing it: "
            f"{'move ' + ', '.join(back) if back else 'write the files again'}"
        ) from None
