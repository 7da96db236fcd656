"""Several outputs that appear together, from work that one run holds and a later one can resume."""

import errno
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike, cannot_write, check_output, nearest_existing, watching
from zoo.runtime.progress import log

UNFINISHED = ".zoo-unfinished"
# An output that is a folder may replace only a folder that has one of these files.
FOLDER_MARKS = ("zarr.json", "tiles.txt")
_LOCK, _PUBLISHING = "lock", "publishing"


@dataclass(frozen=True)
class Work:
    """What is in `draft` becomes the outputs. `kept` is for work that a kill should not undo."""

    draft: Path
    kept: Path


@contextmanager
def whole_outputs(
    outputs: Mapping[str, Path],
    overwrite: bool,
    inputs: Iterable[PathLike] = (),
    identity: str | None = None,
    folders: Iterable[str] = (),
    pattern: Path | None = None,
    read_once: Collection[PathLike] = (),
) -> Iterator[Work]:
    """Files of the draft move to their `outputs`, by name, if the block ends without an error.

    The last output marks the whole as finished. Older outputs go, so that two runs never mix.
    Kept work outlives a failure if there is an `identity`, and only the same one meets it again.
    `folders` names the outputs that are folders. Runs that share a `pattern`, such as
    map_{year}.tif, exclude each other, whichever of its files they write. No input may change
    meanwhile, but those that are `read_once`.
    """
    inputs, folders = list(inputs), set(folders)
    home, shown = _home_of(outputs, folders, pattern)
    own = home / (identity or uuid4().hex)
    # A run that was killed while it moved its outputs may finish that.
    overwrite = overwrite or (own / _PUBLISHING).exists()

    check = partial(_check_names, outputs, overwrite, inputs, folders)
    check()
    with _held(home, shown):
        for path in outputs.values():
            if nearest_existing(path.parent).stat().st_dev != home.stat().st_dev:
                raise InputError(
                    f"{path} is on another disk than {home.parent}. Keep --out on one."
                )
        work, check_inputs = _cleared(home, own), watching({*inputs} - {*read_once})
        try:
            yield work
            check_inputs()
            check()
            (own / _PUBLISHING).touch()
            _publish(work.draft, outputs)
        except BaseException:
            shutil.rmtree(work.draft, ignore_errors=True)
            if not (identity and any(path.is_file() for path in work.kept.rglob("[!.]*"))):
                shutil.rmtree(own, ignore_errors=True)
            raise
        shutil.rmtree(own.rename(own.with_name("done")), ignore_errors=True)


def check_outputs(
    outputs: Mapping[str, Path],
    overwrite: bool,
    inputs: Sequence[PathLike] = (),
    folders: Collection[str] = (),
    pattern: Path | None = None,
) -> None:
    """Refuse what `whole_outputs` would, and write nothing."""
    _check_names(outputs, overwrite, inputs, folders)
    home, shown = _home_of(outputs, folders, pattern)
    for folder in {nearest_existing(path.parent) for path in outputs.values()}:
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            cause = errno.EACCES if folder.is_dir() else errno.ENOTDIR
            raise cannot_write(folder, OSError(cause, os.strerror(cause)))
    if (home / _LOCK).exists():
        with _held(home, shown):
            pass


def _check_names(
    outputs: Mapping[str, Path],
    overwrite: bool,
    inputs: Sequence[PathLike],
    folders: Collection[str],
) -> None:
    for name, path in outputs.items():
        (_check_folder if name in folders else check_output)(path, overwrite, inputs)


def _home_of(
    outputs: Mapping[str, Path], folders: Collection[str], pattern: Path | None = None
) -> tuple[Path, Path]:
    """The folder of the unfinished work, and the path that messages call the outputs by."""
    if pattern and "{" in str(pattern):
        folder = next(each for each in pattern.absolute().parents if "{" not in str(each))
        name = re.sub(r"[{}/\\]", "", str(pattern.absolute().relative_to(folder)))
        return folder / f"{UNFINISHED}-{name}", pattern
    last = [*outputs.values()][-1]
    shown = last.parent if len(outputs) > 1 and not folders else last
    return last.absolute().with_name(f"{UNFINISHED}-{last.name}"), shown


@contextmanager
def whole_folder(
    folder: Path,
    names: Iterable[str],
    overwrite: bool,
    inputs: Iterable[PathLike] = (),
    read_once: Collection[PathLike] = (),
) -> Iterator[Path]:
    """Yield the draft of a folder that can hold these `names`. Its other files stay."""
    outputs = {name: folder / name for name in names}
    with whole_outputs(outputs, overwrite, inputs, read_once=read_once) as work:
        yield work.draft


@contextmanager
def _held(home: Path, shown: Path) -> Iterator[None]:
    """The system frees the lock when its process ends, however that ends."""
    made = [each for each in (home, *home.parents) if each == home or not each.exists()]
    with ExitStack() as context:
        try:
            home.mkdir(parents=True, exist_ok=True)
            context.enter_context(FileLock(home / _LOCK, blocking=False))
        except Timeout:
            raise InputError(
                f"Another run is writing {shown}. Wait for it to end, or choose another --out."
            ) from None
        except OSError as error:
            raise cannot_write(home.parent, error) from error
        try:
            yield
        finally:
            context.close()
            with suppress(OSError):  # what is not empty stays
                if not any(each.is_dir() for each in home.iterdir()):
                    (home / _LOCK).unlink(missing_ok=True)
                for each in made:
                    each.rmdir()


def _cleared(home: Path, own: Path) -> Work:
    for other in (each for each in home.iterdir() if each.is_dir() and each != own):
        if any((other / "kept").glob("*")):
            log.info("An unfinished run here had other inputs or settings, so its work is dropped.")
        shutil.rmtree(other, ignore_errors=True)
    work = Work(own / "draft", own / "kept")
    if any(work.kept.glob("*")):
        log.info("Going on from the finished work of an earlier run.")
    shutil.rmtree(work.draft, ignore_errors=True)
    for folder in (work.draft, work.kept):
        folder.mkdir(parents=True, exist_ok=True)
    return work


def _check_folder(path: Path, overwrite: bool, inputs: Iterable[PathLike]) -> None:
    if not path.is_dir():
        check_output(path, overwrite, inputs)
    elif any(Path(each).resolve().is_relative_to(path.resolve()) for each in inputs):
        raise InputError(f"{path} is also an input. Choose another --out.")
    elif not any((path / mark).exists() for mark in FOLDER_MARKS):
        raise InputError(f"{path} is a folder of other files. Choose another --out.")
    elif not overwrite:
        raise InputError(f"{path} exists. Pass --overwrite, or choose another --out.")


def _publish(draft: Path, outputs: Mapping[str, Path]) -> None:
    """The old outputs leave, the mark first. After an error they come back."""
    # A single file is replaced in one step.
    old = [p for p in outputs.values() if p.is_dir() or (len(outputs) > 1 and p.exists())]
    moves = [(path, draft / f".old-{number}") for number, path in enumerate(reversed(old))]
    moves += [(draft / name, path) for name, path in outputs.items() if (draft / name).exists()]
    with ExitStack() as undoing:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undoing.callback(os.replace, target, source)
        undoing.pop_all()
