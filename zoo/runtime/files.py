"""Outputs that appear whole or not at all, and never replace a file unasked."""

import difflib
import glob
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from zoo.runtime.errors import InputError
from zoo.runtime.paths import as_meant, parts_of

PathLike = str | os.PathLike[str]
# A GIS writes these beside a file that it only shows.
_OF_A_VIEWER = (".xml", ".ovr", ".aux", ".rrd", ".qix", "-wal", "-shm")


def one_or_more(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def existing_file(path: PathLike) -> Path:
    path = Path(as_meant(path))
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file. Check the path.")
    if not path.is_file():
        beside = [each.name for each in path.parent.glob(f"{glob.escape(path.name[:1])}*")]
        close = difflib.get_close_matches(path.name, beside, n=1)
        guess = f"Did you mean {path.with_name(close[0])}?" if close else "Check the path."
        raise InputError(f"{path} does not exist. {guess}")
    return path


def nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next(each for each in (path, *path.parents) if each.exists())


def check_output(path: PathLike, overwrite: bool, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse an output that would destroy something. Call it before any long work."""
    path = Path(path)
    typed = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    if (meant := Path(as_meant(typed))) != typed:
        raise InputError(f"The output {str(typed)!r} would get that very name. Give {meant}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out the name of a file.")
    if path.exists():
        if any(each.exists() and path.samefile(each) for each in parts_of(inputs)):
            raise InputError(f"{path} is also an input, or part of one. Choose another --out.")
        if not overwrite:
            raise InputError(f"{path} exists. Pass --overwrite, or choose another --out.")
    return path


def version_of(path: PathLike) -> tuple[int, int] | None:
    """What changes when a local file is written or replaced. None for anything else."""
    with suppress(OSError):
        if stat.S_ISREG((facts := Path(path).stat()).st_mode):
            return facts.st_size, facts.st_mtime_ns
    return None


def watching(inputs: Iterable[PathLike]) -> Callable[[], None]:
    """A check that refuses inputs which have changed since this call."""
    parts = (each for each in parts_of(inputs) if not each.name.lower().endswith(_OF_A_VIEWER))
    versions = {path: version for path in parts if (version := version_of(path))}

    def check() -> None:
        for path in (path for path in versions if version_of(path) != versions[path]):
            raise InputError(
                f"{path} changed during the run, so its results could mix two versions. Nothing "
                "was written. Run it again."
            )

    return check


def cannot_write(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write in {folder}: {error.strerror}. Choose another --out.")


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder on the output's own disk, from which a rename is atomic."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".zoo-partial-", dir=parent)
    except OSError as error:
        raise cannot_write(parent, error) from error
    with folder as name:
        yield Path(name)


@contextmanager
def whole_file(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a draft path, which becomes `path` if the block ends without an error."""
    path = check_output(path, overwrite)
    with scratch_folder(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(check_output(path, overwrite))


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A quicker `whole_file`, for unfinished work, where a kill may leave a stray draft."""
    draft = path.with_name(f".{path.name}-{uuid4().hex}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
