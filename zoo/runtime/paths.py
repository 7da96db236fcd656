"""Paths as people type them, and the files that belong to a path."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

# Those that replace a file's suffix, and those that follow it.
_SIDECARS = (
    *(".dbf", ".shx", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".csvt"),
    *(".tfw", ".tifw", ".wld", ".jgw", ".pgw", ".j2w", ".hdr", ".aux", ".rrd"),
)
_ENDINGS = (".aux.xml", ".xml", ".ovr", ".msk", ".vat.dbf", "-wal", "-shm")


def as_meant(path: str | os.PathLike[str]) -> str:
    """Without the quotes and spaces of a pasted path, and with `~` expanded."""
    text = os.fspath(path)
    if os.path.lexists(text):
        return text
    text = re.sub(r"""^(?:"([^"]*)"|'([^']*)'|“(.*)”)$""", r"\1\2\3", text.strip()).strip()
    return os.path.expanduser(text) if text[:2] in ("~", "~/", "~\\") else text  # noqa: PTH111


def is_sidecar(path: Path) -> bool:
    return path.name.lower().endswith((*_SIDECARS, *_ENDINGS))


def parts_of(inputs: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Each input, its sidecars, and the files that a VRT reads. Some may not exist."""
    seen: set[Path] = set()
    waiting = [path for each in inputs for path in _paths_in(as_meant(each))]
    while waiting:
        if not (path := waiting.pop()).name or (real := Path(os.path.realpath(path))) in seen:
            continue
        seen.add(real)
        for each in {path, real} if real.name else {path}:
            yield each
            yield from (each.with_name(each.name + ending) for ending in _ENDINGS)
            yield from (each.with_suffix(s) for end in _SIDECARS for s in (end, end.upper()))
        if path.suffix.lower() == ".vrt" and os.path.isfile(path):  # noqa: PTH113
            with suppress(OSError):  # whoever reads it says what is wrong
                waiting += map(Path, files_of_vrt(path))


def _paths_in(entry: str) -> list[Path]:
    """A file may be named within NAME=FILE, or GDAL's NETCDF:"FILE":name and /vsizip/FILE/name."""
    if os.path.lexists(entry):
        return [Path(entry)]
    pieces = [Path(as_meant(each)) for each in re.split(r'[=:"]|/vsi[a-z]+/', entry)]
    return [each for piece in pieces for each in (piece, *piece.parents) if os.path.isfile(each)]  # noqa: PTH113


def files_of_vrt(vrt: str | Path) -> list[str]:
    """The VRT and the files that it names itself."""
    import rasterio

    quiet = warnings.catch_warnings(
        action="ignore", category=rasterio.errors.NotGeoreferencedWarning
    )
    with quiet, rasterio.open(vrt) as dataset:
        return dataset.files
