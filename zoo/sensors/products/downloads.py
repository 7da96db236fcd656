"""The files of downloaded products, wherever they lie: loose, in folders or in archives."""

import glob
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from zoo.data.sources.base import Source
from zoo.data.sources.opening import open_sources
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike, one_or_more, scratch_folder
from zoo.sensors.survey import tags_of

Inputs = PathLike | Iterable[PathLike]
_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_UNFINISHED = (".part", ".crdownload", ".download", ".incomplete")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError)
STEP_TAG = "prepared_from"  # marks these steps' own outputs
AGAIN = "It may be cut short or damaged: download it again."


@dataclass(frozen=True)
class File:
    """`path` is where the user sees it, with an archive as a folder. GDAL opens `address`."""

    path: Path
    address: str
    size: int
    archive: Path | None = None  # that holds it, unless it has been unpacked

    @classmethod
    def on_disk(cls, path: Path) -> File:
        return cls(path, str(path), path.stat().st_size)

    @property
    def is_raster(self) -> bool:
        return self.path.suffix.lower() in (".tif", ".tiff", ".jp2", ".img", ".vrt")

    def open(self) -> Source:
        try:
            return open_sources(self.address)[0]
        except InputError as error:
            raise InputError(f"{error} If it is a download, it may be cut short.") from error

    def read_bytes(self, most: int = -1) -> bytes:
        if self.archive is None:
            with Path(self.address).open("rb") as stream:
                return stream.read(most)
        member = self.address.removeprefix(_inside(self.archive))
        with _naming_damage(self.archive):
            if _is_zip(self.archive):
                with zipfile.ZipFile(self.archive) as zipped, zipped.open(member) as stream:
                    return stream.read(most)
            with tarfile.open(self.archive) as tar:
                entry = next(each for each in tar if each.name.removeprefix("./") == member)
                return tar.extractfile(entry).read(most)  # type: ignore[union-attr]


class Downloads:
    """Every file under the inputs. A compressed tar has no index, so it is unpacked to scratch."""

    def __init__(self, inputs: Inputs, scratch: Path) -> None:
        entries = one_or_more(inputs)
        if not entries:
            raise InputError("No input was given. Pass product folders, archives or band files.")
        self.scratch = scratch
        self.given = [path for entry in entries for path in _expand(entry)]
        paths = dict.fromkeys(path for each in self.given for path in _walk(each))
        self.files = [file for path in paths for file in self._contents(path)]
        self._paths = list(paths)
        self._folders: dict[Path, list[File]] = {}

    def inputs_among(self, outputs: Iterable[Path]) -> list[Path]:
        """Those that must not be replaced. An earlier output that lies among the inputs may be."""
        clashes = [
            path
            for output in filter(Path.is_file, outputs)
            for path in self._paths
            if path.samefile(output)
        ]
        return [path for path in clashes if path in self.given or STEP_TAG not in tags_of(path)]

    def in_folder(self, folder: Path) -> list[File]:
        """Also those that were not given, since a band's mask and metadata lie beside it."""
        if folder not in self._folders:
            self._folders[folder] = (
                [File.on_disk(each) for each in sorted(folder.iterdir()) if _is_plain(each)]
                if folder.is_dir()
                else [file for file in self.files if file.path.parent == folder]
            )
        return self._folders[folder]

    def _contents(self, path: Path) -> list[File]:
        if path.suffix.lower() in _UNFINISHED:
            raise InputError(f"{path} is an unfinished download. Finish it, or move it away.")
        if not (_is_zip(path) or path.name.lower().endswith(_TARS)):
            return [File.on_disk(path)]
        with _naming_damage(path):
            files = _in_zip(path) if _is_zip(path) else self._in_tar(path)
        return sorted((f for f in files if not f.path.name.startswith(".")), key=lambda f: f.path)

    def _in_tar(self, path: Path) -> list[File]:
        files = []
        folders: dict[Path, str] = defaultdict(
            lambda: tempfile.mkdtemp(prefix=f"{path.name}-", dir=self.scratch)
        )
        with tarfile.open(path) as tar:
            stream = tar.fileobj
            packed = not (hasattr(stream, "raw") and path.suffix.lower() == ".tar")
            for entry in filter(tarfile.TarInfo.isfile, tar):
                name = entry.name.removeprefix("./")
                if packed:
                    # Only the last part of the name is used, so no entry can point elsewhere.
                    copy = Path(folders[Path(name).parent], Path(name).name)
                    with copy.open("wb") as target:
                        shutil.copyfileobj(tar.extractfile(entry), target)  # type: ignore[arg-type]
                    files.append(File(path / name.lstrip("/"), str(copy), entry.size))
                else:
                    files.append(_member(path, name, entry.size))
            # tarfile takes a cut between two entries for the end, and skips the final checksum.
            if stream.tell() < tar.offset + tarfile.BLOCKSIZE:
                raise EOFError("its end is missing")
            while stream.read(2**20):
                pass
        return files


@contextmanager
def downloads(inputs: Inputs, out: Path) -> Iterator[Downloads]:
    """Scratch lies on the output's disk, since the system's temporary folder may be memory."""
    out = out.absolute()
    with scratch_folder(next(each for each in (out, *out.parents) if each.is_dir())) as scratch:
        yield Downloads(inputs, scratch)


def add_once[Key](files: dict[Key, File], key: Key, file: File) -> None:
    """An archive and its unpacked copy count once. Different files in one role are an error."""
    first = files.setdefault(key, file)
    if first != file and len({(f.size, f.read_bytes(2**16)) for f in (first, file)}) > 1:
        raise InputError(
            f"{first.path} and {file.path} are the same layer of one scene, but they differ. One "
            "may be cut short or clipped. Give only one of them."
        )


def _expand(entry: PathLike) -> list[Path]:
    path = Path(os.path.abspath(Path(entry).expanduser()))  # noqa: PTH100
    if path.exists():
        return [path]
    if matches := sorted(glob.glob(str(path))):  # noqa: PTH207
        return [Path(each) for each in matches]
    raise InputError(f"{entry} does not exist. Check the path.")


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    seen = set()
    for folder, folders, names in path.walk(follow_symlinks=True):
        seen.add(folder.resolve())
        folders[:] = sorted(
            each for each in folders if each[0] != "." and (folder / each).resolve() not in seen
        )
        yield from filter(_is_plain, (folder / name for name in sorted(names)))


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.name.startswith(".")


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _inside(archive: Path) -> str:
    return f"/vsi{'zip' if _is_zip(archive) else 'tar'}/{{{archive}}}/"


def _member(archive: Path, name: str, size: int) -> File:
    return File(archive / name.lstrip("/"), _inside(archive) + name, size, archive)


def _in_zip(path: Path) -> list[File]:
    with zipfile.ZipFile(path) as zipped:
        return [_member(path, e.filename, e.file_size) for e in zipped.infolist() if not e.is_dir()]


@contextmanager
def _naming_damage(archive: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the archive's
            raise
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{archive} cannot be read as an archive ({reason}). {AGAIN}") from error
