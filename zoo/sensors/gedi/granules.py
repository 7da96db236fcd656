"""Finding granules among files, zips and folders, and opening them."""

import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

import h5py

from zoo.runtime.errors import InputError, listing, warn
from zoo.runtime.files import PathLike, existing_file

_HDF5 = (".h5", ".hdf5", ".he5")
_UNFINISHED = (".part", ".partial", ".crdownload", ".download")
_AGAIN = "It may be cut short: download it again."


@dataclass(frozen=True)
class Granule:
    """An HDF5 file, on disk or as a member of a zip."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return Path(self.member or self.path).name

    @contextmanager
    def open(self) -> Iterator[h5py.File]:
        """Damage shows only when its part is read, so errors in the block are named too."""
        with ExitStack() as closing:
            path = self.path
            if self.member:  # HDF5 jumps about, which a compressed stream cannot do quickly
                path = self._unpack(Path(closing.enter_context(TemporaryDirectory(prefix="zoo-"))))
            with path.open("rb") as start:
                if start.read(64).lstrip().lower().startswith((b"<", b"{", b"http")):
                    raise InputError(
                        f"{self} is a web page, not a granule. Log in to Earthdata and download "
                        "it again."
                    )
            try:
                yield closing.enter_context(h5py.File(path, locking=False))
            except (OSError, KeyError, RuntimeError) as error:
                raise InputError(f"{self} cannot be read as HDF5 ({error}). {_AGAIN}") from error

    def _unpack(self, folder: Path) -> Path:
        unpacked = folder / "granule.h5"
        with (
            _open_zip(self.path) as archive,
            archive.open(str(self.member)) as packed,
            unpacked.open("wb") as out,
        ):
            shutil.copyfileobj(packed, out)
        return unpacked


def find_granules(inputs: PathLike | Iterable[PathLike]) -> list[Granule]:
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not given:
        raise InputError("No granule was given. Pass .h5 files, zips of them, or folders.")
    granules = []
    for path in map(Path, given):
        files = _files_under(path) if path.is_dir() else [existing_file(path)]
        if not (found := [granule for file in files for granule in _granules_in(file)]):
            raise InputError(f"{path} holds no .h5 file. Give GEDI granules, or zips of them.")
        granules += found
    return list(dict.fromkeys(granules))


def product_named(name: str) -> str | None:
    """Such as L4A, from a name that has GEDI04_A in it."""
    found = re.search(r"GEDI0(\d)_([A-C])", name, re.IGNORECASE)
    return f"L{found[1]}{found[2].upper()}" if found else None


def version_of(granule: Granule, file: h5py.File) -> tuple[int, int] | None:
    """The release and the production version, which end the name that NASA gave the file."""
    about = file.get("METADATA/DatasetIdentification")
    for name in (granule.name, str(about.attrs.get("fileName")) if about else ""):
        if found := re.search(r"_O\d+(?:_\d\d)?_T\d+_\d\d_\d{3}_(\d\d)(?:_V(\d{3}))?", name):
            return int(found[2] or 1), int(found[1])
    return None


def _files_under(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.rglob("*") if not _hidden(path) and path.is_file())
    if unfinished := [path for path in files if path.suffix.lower() in _UNFINISHED]:
        warn(f"Unfinished downloads are left out: {listing(unfinished, 3)}.")
    return [path for path in files if path.suffix.lower() in (*_HDF5, ".zip")]


def _granules_in(path: Path) -> list[Granule]:
    if path.suffix.lower() != ".zip":
        return [Granule(path)]
    with _open_zip(path) as archive:
        members = [Path(name) for name in sorted(archive.namelist())]
    wanted = [each for each in members if each.suffix.lower() in _HDF5 and not _hidden(each)]
    return [Granule(path, each.as_posix()) for each in wanted]


def _hidden(path: Path) -> bool:
    """macOS puts a `._NAME.h5` beside each file that it zips or copies."""
    return path.name.startswith(".")


@contextmanager
def _open_zip(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except (BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} cannot be read as a zip ({error}). {_AGAIN}") from error
    except RuntimeError as error:  # a password, or Windows's Deflate64
        raise InputError(f"{path} cannot be unpacked ({error}). Unzip it first.") from error
