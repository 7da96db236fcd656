"""What shows that an input has changed, without reading it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen
from uuid import uuid4

import rasterio

from zoo.runtime.files import PathLike

_SIDECARS = (".aux.xml", ".msk", ".ovr"), (".prj", ".tfw", ".hdr", ".wld")


def stamps_of(files: Iterable[PathLike]) -> list[Any]:
    """An input whose changes cannot be seen gets a new stamp each time."""
    return [_stamp(os.fspath(file)) for file in dict.fromkeys(files)]


def _stamp(file: str) -> Any:
    path = Path(file)
    if path.is_dir():
        return [_of_a_file(each) for each in sorted(path.rglob("*"))]
    if path.is_file():
        beside = [Path(file + end) for end in _SIDECARS[0]]
        beside += [path.with_suffix(end) for end in _SIDECARS[1]]
        own = [_of_a_file(each) for each in (path, *beside) if each.is_file()]
        if path.suffix.lower() != ".vrt":
            return own
        with rasterio.open(path) as dataset:
            return own, stamps_of(dataset.files[1:])
    file = file.removeprefix("/vsicurl/")
    if file.startswith(("http://", "https://")):
        with suppress(OSError), urlopen(Request(file, method="HEAD"), timeout=20) as answer:
            if version := answer.headers["ETag"] or answer.headers["Last-Modified"]:
                return file, version, answer.headers["Content-Length"]
    # Such as netcdf:FILE:variable, or /vsizip/FILE/member.
    inner = [part.strip('"') for part in file.split(":")[1:]]
    inner += [str(each).removeprefix("/vsizip/") for each in path.parents]
    return file, next((_of_a_file(Path(each)) for each in inner if Path(each).is_file()), uuid4())


def _of_a_file(path: Path) -> tuple:
    facts = path.stat()
    return str(path.resolve()), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
