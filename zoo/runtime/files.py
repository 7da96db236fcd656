"""Outputs that appear whole or not at all, and never replace a file unasked."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.runtime.errors import InputError

PathLike = str | os.PathLike[str]


def existing_file(path: PathLike) -> Path:
    path = Path(path)
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.")
    return path


def check_output(path: PathLike, overwrite: bool, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse an output that would destroy something. Call it before any long work."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out the name of a file.")
    if path.exists():
        if any(Path(each).exists() and path.samefile(each) for each in inputs):
            raise InputError(f"{path} is also an input. Choose another --out.")
        if not overwrite:
            raise InputError(f"{path} exists. Pass --overwrite, or choose another --out.")
    return path


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder on the output's own disk, from which a rename is atomic."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".zoo-partial-", dir=parent)
    except OSError as error:
        raise InputError(
            f"Cannot write in {parent}: {error.strerror}. Choose another --out."
        ) from error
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
def whole_folder(
    folder: Path, names: Iterable[str], overwrite: bool, inputs: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Yield a draft folder, whose files move into `folder` if the block ends without an error.

    `names` are all the files that this kind of folder can hold; the last marks it as finished.
    Older files of those names go, so that two runs never mix. Other files stay.
    """
    inputs = list(inputs)
    outputs = [check_output(folder / name, overwrite, inputs) for name in names]
    with scratch_folder(folder if folder.exists() else folder.parent) as draft:
        yield draft
        folder.mkdir(exist_ok=True)
        for output in reversed(outputs):
            check_output(output, overwrite).unlink(missing_ok=True)
        for output in outputs:
            if (draft / output.name).exists():
                (draft / output.name).replace(output)
