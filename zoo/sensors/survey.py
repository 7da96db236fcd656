"""A look at a raster's bands before a step commits to them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from zoo.data.names import find_name
from zoo.data.stack import Stack
from zoo.runtime.errors import InputError, choices, listing
from zoo.runtime.files import PathLike
from zoo.runtime.tasks import map_on_threads
from zoo.runtime.threads import thread_budget

_TILE, _TILES, _EVERY = (256, 256), 48, 3


@contextmanager
def opened(rasters: Any, nodata: Any, jobs: int | None) -> Iterator[Stack]:
    with thread_budget(jobs), Stack(rasters, nodata=nodata) as stack:
        stack.bind_nodata()
        yield stack


def tags_of(path: PathLike) -> dict[str, str]:
    """A file's metadata. If it cannot be opened there is none, and reading it names the fault."""
    with suppress(RasterioError), rasterio.open(path) as dataset:
        return dataset.tags()
    return {}


def dated(stack: Stack) -> dict[str, str]:
    """The tag that keeps a scene's date on what is made from it."""
    return {key: value for key, value in tags_of(stack.files[0]).items() if key == "date"}


def only_band(stack: Stack, band: str | None) -> str:
    """The band that is named, or the stack's only one."""
    if band is None and len(stack.names) == 1:
        return stack.names[0]
    if found := find_name(band, stack.names):
        return found
    problem = f"no band {band!r}" if band else "several bands"
    raise InputError(
        f"{listing(stack.files)} has {problem}. Name one with --band. "
        + choices(band or "", stack.names)
    )


def unit_of(stack: Stack, name: str) -> str:
    return (stack.unit_of(name) or "").strip().lower()


def typical_values(stack: Stack) -> list[np.ndarray]:
    """For each band, its values in a small raster, or in a fixed sample of a large one's tiles."""
    tiles = stack.grid.blocks(_TILE)
    every = _EVERY if len(tiles) > _TILES else 1
    order, parts = np.random.default_rng(0).permutation(len(tiles)), []
    for values in map_on_threads(stack.read, (tiles[number] for number in order)):
        if not np.isnan(values).all():
            parts.append(values[:, ::every, ::every].reshape(len(values), -1))
        if len(parts) == _TILES:
            break
    found = [
        band[~np.isnan(band)] for band in np.hstack(parts or [np.empty((len(stack.names), 0))])
    ]
    if empty := [name for name, band in zip(stack.names, found, strict=True) if not len(band)]:
        raise InputError(
            f"The band {listing(empty)} of {listing(stack.files)} is all nodata. Check the file, "
            "and --nodata."
        )
    return found
