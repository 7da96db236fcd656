"""What shows that an input has changed, without reading it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request, urlopen
from uuid import uuid4

from zoo.runtime.files import PathLike
from zoo.runtime.paths import files_of_vrt, parts_of


def stamps_of(files: Iterable[PathLike]) -> list[Any]:
    """An input whose changes cannot be seen gets a new stamp each time."""
    return [_stamp(os.fspath(file)) for file in dict.fromkeys(files)]


def _stamp(file: str) -> Any:
    path = Path(file)
    if path.is_dir():
        return [_of_a_file(each) for each in sorted(path.rglob("*"))]
    if (url := file.removeprefix("/vsicurl/")).startswith(("http://", "https://")):
        return _of_a_url(url)
    # A reader of a GeoPackage writes to its -shm file too.
    own = [each for each in parts_of([file]) if each.is_file() and not each.match("*-shm")]
    stamps = sorted({*map(_of_a_file, own)}) or uuid4()
    if path.suffix.lower() != ".vrt" or not path.is_file():
        return stamps
    with suppress(OSError):
        return stamps, stamps_of(each for each in files_of_vrt(path) if each.startswith("/vsi"))
    return uuid4()


def _of_a_url(url: str) -> Any:
    if urlsplit(url).path.lower().endswith(".vrt"):  # it says nothing of its sources
        return uuid4()
    with suppress(OSError), urlopen(Request(url, method="HEAD"), timeout=20) as answer:
        if version := answer.headers["ETag"] or answer.headers["Last-Modified"]:
            return url, version, answer.headers["Content-Length"]
    return uuid4()


def _of_a_file(path: Path) -> tuple:
    facts = path.stat()
    return str(path.resolve()), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
