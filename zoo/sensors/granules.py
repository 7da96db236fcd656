"""Finding granules among files, zips and folders, and opening them."""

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
from zoo.runtime.files import PathLike, existing_file, one_or_more

_UNFINISHED = (".part", ".partial", ".crdownload", ".download")
_AGAIN = "It may be cut short: download it again."


@dataclass(frozen=True)
class Kind:
    """What a step's files are called in messages, and how their names end, the usual way first."""

    name: str
    suffixes: tuple[str, ...]


@dataclass(frozen=True)
class Granule:
    """An HDF5 or NetCDF-4 file, on disk or as a member of a zip."""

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
            with path.open("rb") as file:
                start = file.read(64)
            if start.lstrip().lower().startswith((b"<", b"{", b"http")):
                raise InputError(
                    f"{self} is a web page, not a granule. Log in to Earthdata and download it "
                    "again."
                )
            if start.startswith(b"CDF"):
                raise InputError(
                    f"{self} is NetCDF-3. Download it as NetCDF-4, or convert it with: nccopy -4"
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


def find_granules(inputs: PathLike | Iterable[PathLike], kind: Kind) -> list[Granule]:
    given = one_or_more(inputs)
    usual = kind.suffixes[0]
    if not given:
        raise InputError(f"No granule was given. Pass {usual} files, zips of them, or folders.")
    granules = []
    for path in map(Path, given):
        files = _files_under(path, kind) if path.is_dir() else [existing_file(path)]
        if not (found := [granule for file in files for granule in _granules_in(file, kind)]):
            raise InputError(f"{path} holds no {usual} file. Give {kind.name} or zips of them.")
        granules += found
    return list(dict.fromkeys(granules))


def _files_under(folder: Path, kind: Kind) -> list[Path]:
    files = sorted(path for path in folder.rglob("*") if not _hidden(path) and path.is_file())
    if unfinished := [path for path in files if path.suffix.lower() in _UNFINISHED]:
        warn(f"Unfinished downloads are left out: {listing(unfinished, 3)}.")
    return [path for path in files if path.suffix.lower() in (*kind.suffixes, ".zip")]


def _granules_in(path: Path, kind: Kind) -> list[Granule]:
    if path.suffix.lower() != ".zip":
        return [Granule(path)]
    with _open_zip(path) as archive:
        members = [Path(name) for name in sorted(archive.namelist())]
    wanted = [
        each for each in members if each.suffix.lower() in kind.suffixes and not _hidden(each)
    ]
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
