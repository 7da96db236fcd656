"""One raster file or array: its grid, its named bands and their stored values."""

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Protocol, runtime_checkable

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, parse_crs
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike


@dataclass(frozen=True)
class Band:
    name: str
    index: int
    dtype: np.dtype
    nodata: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    unit: str | None = None


@runtime_checkable
class Source(Protocol):
    label: str
    grid: Grid
    bands: list[Band]
    block_shape: tuple[int, int]

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """Stored values as (band, row, column), and where a mask band hides them."""

    def close(self) -> None: ...


class FileSource:
    """Anything that GDAL reads. Safe on threads: each read borrows a handle of its own."""

    # An open file holds on to its last tile, which adds up over many scenes.
    stays_open = True

    def __init__(self, path: str, dataset: rasterio.DatasetReader, stem: str) -> None:
        self.label = path
        # NetCDF files on a longitude and latitude grid seldom name a CRS.
        in_degrees = "degrees_east" in dataset.tags().values()
        if (dataset.crs is None and not in_degrees) or dataset.transform.is_identity:
            raise InputError(
                f"{path} has no CRS or no position, so its place on Earth is unknown. Assign "
                "them, for example with: rio edit-info FILE --crs EPSG:32633"
            )
        crs = parse_crs(dataset.crs.to_wkt(version="WKT2_2019"), path) if dataset.crs else LON_LAT
        self.grid = Grid(crs, dataset.transform, dataset.height, dataset.width)
        self.block_shape = dataset.block_shapes[0]
        self._masked = any(
            not {MaskFlags.all_valid, MaskFlags.nodata} & set(flags)
            for flags in dataset.mask_flag_enums
        )
        self.bands = [
            Band(
                (dataset.descriptions[i] or "").strip()
                or (stem if dataset.count == 1 else f"{stem}_{i + 1}"),
                i + 1,
                _real_dtype(dataset.dtypes[i], path),
                dataset.nodatavals[i],
                dataset.scales[i],
                dataset.offsets[i],
                dataset.units[i] or None,
            )
            for i in range(dataset.count)
            if not (self._masked and dataset.colorinterp[i] == ColorInterp.alpha)
        ]
        self._handles: SimpleQueue[rasterio.DatasetReader] = SimpleQueue()

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        try:
            dataset = self._handles.get_nowait()
        except Empty:
            dataset = rasterio.open(self.label)
        indexes = [band.index for band in bands]
        try:
            if len({band.dtype for band in bands}) == 1:
                values = dataset.read(indexes, window=window)
            else:
                values = np.stack([dataset.read(index, window=window) for index in indexes])
            hidden = dataset.read_masks(indexes, window=window) == 0 if self._masked else None
        except RasterioError as error:
            raise InputError(
                f"{self.label} cannot be read at row {window.row_off}, column {window.col_off} "
                f"({error.__cause__ or error}). It may be cut short: fetch or export it again."
            ) from error
        finally:
            self._handles.put(dataset)
            if not self.stays_open:
                self.close()
        return values, hidden

    def close(self) -> None:
        with suppress(Empty):
            while True:
                self._handles.get_nowait().close()


def split_name(raster: PathLike) -> tuple[str | None, str]:
    """The two parts of `[NAME=]FILE`."""
    text = os.fspath(raster)
    named = re.fullmatch(r"([^=/\\:?]+)=(.+)", text)
    return (named[1], named[2]) if named and not Path(text).exists() else (None, text)


def anchored(entry: Any, folder: Path) -> Any:
    """`[NAME=]FILE` with an absolute path. What is no local path stays as it is."""
    if not isinstance(entry, str | os.PathLike):
        return entry
    name, path = split_name(entry)
    if ":" in path and not (folder / path).exists():  # a URL, or one of GDAL's own forms
        return entry
    return f"{name}=" * bool(name) + os.path.abspath(folder / Path(path).expanduser())  # noqa: PTH100


def open_sources(raster: PathLike) -> list[Source]:
    """The sources behind `[NAME=]FILE`: one, or one for each variable of a NetCDF or HDF file."""
    name, path = split_name(raster)
    return open_file(path, Path(path).stem.strip("-_. ") or "band", name)


def open_file(path: str, stem: str, name: str | None) -> list[Source]:
    """Bands without a description go by `stem`."""
    return with_names(_open(path, stem), name, stem)


def _open(path: str, stem: str, is_variable: bool = False) -> list[Source]:
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            dataset = rasterio.open(path)
    except RasterioError as error:
        raise InputError(
            f"{path} cannot be opened as a raster ({error}). Check the path and the format."
        ) from error
    with dataset:
        if dataset.count == 0 and dataset.subdatasets:
            parts = [_open(part, re.split("[:/]", part)[-1], True) for part in dataset.subdatasets]
            if any(parts):
                return [source for part in parts for source in part]
        elif is_variable and dataset.transform.is_identity:  # such as the bounds of an axis
            return []
        variable = (
            dataset.tags(1).get("NETCDF_VARNAME")
            if dataset.driver == "netCDF" and dataset.count
            else None
        )
        return [FileSource(path, dataset, variable or stem)]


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


def _real_dtype(name: str, path: str) -> np.dtype:
    if name.startswith("complex"):
        raise InputError(f"{path} holds complex numbers. Convert them to amplitude or dB first.")
    return np.dtype(name)
