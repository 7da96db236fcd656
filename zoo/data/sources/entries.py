"""Rasters as users name them: `[NAME=]FILE`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.data.sources.base import Source
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike
from zoo.runtime.paths import as_meant


def split_name(raster: PathLike) -> tuple[str | None, str]:
    """The two parts of `[NAME=]FILE`."""
    text = as_meant(raster)
    named = re.fullmatch(r"([^=/\\:?]+)=(.+)", text)
    return (named[1], as_meant(named[2])) if named and not Path(text).exists() else (None, text)


def anchored(entry: Any, folder: Path) -> Any:
    """`[NAME=]FILE` with an absolute path. What is no local path stays as it is."""
    if not isinstance(entry, str | os.PathLike):
        return entry
    name, path = split_name(entry)
    if path.startswith("/vsi") or (":" in path and not (folder / path).exists()):
        if "://" in path:
            return entry

        def absolute(part: re.Match) -> str:
            return str(folder / part[0]) if (folder / part[0]).is_file() else part[0]

        # One of GDAL's own forms, with a file in it: netcdf:FILE:name, or /vsizip/FILE/name.
        inner = r'(?<=/vsizip/)[^/].*?\.zip|(?<=[:"])[^:"]+'
        return f"{name}=" * bool(name) + re.sub(inner, absolute, path)
    return f"{name}=" * bool(name) + os.path.abspath(folder / Path(path).expanduser())  # noqa: PTH100


def with_names(sources: list[Source], given: str | None, stem: str) -> list[Source]:
    """Name each band, or put a single name in front of the names of several."""
    if given is None:
        return sources
    names = [part.strip() for part in given.split(",")]
    old = [band.name for source in sources for band in source.bands]
    if len(names) == 1 and len(old) > 1:
        names = [f"{names[0]}_{name.removeprefix(f'{stem}_')}" for name in old]
    if len(names) != len(old):
        raise InputError(
            f"{sources[0].label} has {len(old)} bands but {len(names)} names. Give one name for "
            "each band, or a single prefix."
        )
    new = iter(names)
    for source in sources:
        source.bands = [replace(band, name=next(new)) for band in source.bands]
    return sources
