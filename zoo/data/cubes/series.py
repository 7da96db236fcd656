"""NetCDF, Zarr and xarray data with a time axis."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from rasterio.windows import Window

from zoo.data.cubes.bands import CubeBand
from zoo.data.cubes.fields import Field, fields_of, mapped_variables
from zoo.data.cubes.files import (
    OUR_DATES,
    XARRAY_LABEL,
    Store,
    XarrayStore,
    cube_paths,
    open_stores,
)
from zoo.data.dates import Date
from zoo.data.sources.base import Band, Source
from zoo.data.sources.entries import split_name, with_names
from zoo.data.sources.patterns import files_named, is_pattern
from zoo.data.sources.series import shared_dates
from zoo.runtime.errors import InputError, listing, warn


class Cube:
    """Variables by date. Its dates are those that all of them have.

    Attributes
    ----------
    categorical
        Names of bands whose steps must not be averaged into days.
    """

    def __init__(
        self, label: str, files: list[str], bands: list[CubeBand], name: str | None
    ) -> None:
        self.label, self.files, self._name = label, files, name
        self.closing = ExitStack()
        self.categorical: set[str] = set()
        self._bands = bands
        self._recent: list[set[Store]] = []
        by_dates = {tuple(band.dates): band for band in bands if band.dates}
        self.dates = shared_dates(list(by_dates.values()))  # type: ignore[arg-type]
        self._by_grid: list[list[CubeBand]] = []
        for band in bands:
            if same := [group for group in self._by_grid if group[0].grid == band.grid]:
                same[0].append(band)
            else:
                self._by_grid.append([band])
        self._settle_accumulations()
        for note in dict.fromkeys(note for band in bands for note in band.notes):
            names = listing(band.label for band in bands if note in band.notes)
            warn(f"{label} {note.format(names)}")

    def at(self, date: Date) -> list[Source]:
        # Open files keep their chunks in memory, so only those of the last two dates stay so.
        self._recent.append({field.store for b in self._bands for field in b.fields_at(date)})
        if len(self._recent) > 2:
            for store in self._recent.pop(0).difference(*self._recent):
                store.close()
        sources: list[Source] = [CubeSource(self, bands, date) for bands in self._by_grid]
        return with_names(sources, self._name, "band")

    def close(self) -> None:
        self.closing.close()

    def _settle_accumulations(self) -> None:
        accumulated = [band for band in self._bands if band.is_accumulated]
        # Fluxes that change sign do not show it, but all variables of a product sum alike.
        running = any(band.grows_all_day() for band in accumulated)
        for band in accumulated:
            band.is_running = running
            since = "from midnight, as in ERA5-Land" if running else "by step, as in ERA5"
            band.notes.append(
                f"accumulates {{}} {since}. A day gets the mean amount of an hour, which is 1/24 "
                "of its total."
            )
            for field in band.fields:
                field.store.close()


class CubeSource:
    """The bands of one date that share a grid. Safe on threads."""

    def __init__(self, cube: Cube, bands: list[CubeBand], date: Date) -> None:
        self._cube, self._bands, self._date = cube, bands, date
        first = bands[0].fields[0]
        self.label, self.grid, self.axes = cube.label, bands[0].grid, first.layout.axes
        height, width = (first.variable.chunks.get(dim, 1) for dim in self.axes)
        self.block_shape = height, width
        self.bands = [
            Band(b.label, i, b.fields[0].dtype, unit=b.fields[0].variable.text("units") or None)
            for i, b in enumerate(bands)
        ]

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, None]:
        window = Window(*map(int, window.flatten()))
        classes = self._cube.categorical
        values = [self._bands[b.index].read(self._date, window, b.name in classes) for b in bands]
        return np.stack(values), None

    def close(self) -> None:
        """The files are the cube's."""


def open_cube(raster: Any) -> Cube | None:
    """A series from `[NAME=]FILE`, a glob or xarray data. None if it has under two steps."""
    if hasattr(raster, "dims"):
        return _cube(XARRAY_LABEL, [], [XarrayStore(raster)], None)
    name, label = split_name(os.fspath(raster))
    if not is_pattern(label):
        return cube_of_files(label, cube_paths(label), name)
    # Files that hold several steps each are dated by those, and others by their names.
    paths = files_named(label)
    if not (paths and (first := open_cube(paths[0]))):
        return None
    first.close()
    return cube_of_files(label, paths, name)


def cube_of_files(label: str, paths: list[str], name: str | None) -> Cube | None:
    with ExitStack() as closing:
        stores = (store for path in paths for store in open_stores(path, closing))
        if cube := _cube(label, paths, stores, name):
            cube.closing = closing.pop_all()
        return cube


def _cube(label: str, files: list[str], stores: Iterable[Store], name: str | None) -> Cube | None:
    by_name: dict[str, list[Field]] = defaultdict(list)
    is_ours = False
    for store in stores:
        times = [time for _, _, time in mapped_variables(store) if time]
        ours = any(OUR_DATES.keys() <= time.attrs.keys() and time.dims for time in times)
        # What stays a plain raster is for GDAL to judge, so its axes are not looked at.
        alone = len(files) < 2 and store.label == label
        if ours or not alone or any(math.prod(time.shape) > 1 for time in times):
            for field in fields_of(store):
                by_name[field.name].append(field)
        is_ours |= ours
        store.close()
    bands = [CubeBand(fields, is_ours) for fields in by_name.values()]
    if any(band.dates for band in bands):
        return Cube(label, files, bands, name)
    if len(files) > 1:
        raise InputError(
            f"The files that match {label} have no time axis of two steps or more. Give each "
            "as a raster of its own, or put {date} or {year} where their names have the date."
        )
    return None
