"""Rasters with and without dates, opened together for one date at a time."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from zoo.data.cubes.series import open_cube
from zoo.data.dates import Date
from zoo.data.sources.base import Source
from zoo.data.sources.entries import split_name
from zoo.data.sources.opening import open_sources
from zoo.data.sources.patterns import is_pattern
from zoo.data.sources.series import FileSeries, Series, typical_date
from zoo.runtime.files import PathLike


class Inputs:
    """Each dated raster gives its own date that holds the start of the one asked for."""

    def __init__(self, rasters: Sequence[Any], cubes: bool) -> None:
        self._opened = [open_series(each, cubes) or _undated(each) for each in rasters]
        self.series = [each for each in self._opened if not isinstance(each, list)]
        self._first = {id(each): each.at(typical_date(each)) for each in self.series}
        self._dated: list[Source] = []

    @property
    def files(self) -> list[str]:
        parts = [p for each in self._opened for p in (each if isinstance(each, list) else [each])]
        return [file for part in parts for file in getattr(part, "files", [part.label])]

    def at(self, date: Date | None) -> list[Source]:
        """Without a date, each dated raster gives a typical one."""
        sources: list[Source] = []
        for each in self._opened:
            if isinstance(each, list):
                sources += each
            elif date is None:
                sources += self._first[id(each)]
            else:
                own = each.at(each.dates[bisect_right(each.dates, date.start, key=_start) - 1])
                self._dated += own
                sources += own
        return sources

    def close_dates(self) -> None:
        while self._dated:
            self._dated.pop().close()

    def close(self) -> None:
        self.close_dates()
        for source in self.at(None):
            source.close()
        for series in self.series:
            series.close()


def _start(date: Date) -> Any:
    return date.start


def _undated(raster: Any) -> list[Source]:
    if isinstance(raster, Source):
        return [raster]
    if not hasattr(raster, "dims"):
        return open_sources(raster)
    from zoo.data.sources.arrays import ArraySource

    return [ArraySource(raster)]


def open_series(raster: Any, cubes: bool) -> Series | None:
    """None for a raster without dates. Unless `cubes`, a time axis counts as bands."""
    if cubes and not isinstance(raster, Source) and (cube := open_cube(raster)):
        return cube
    return FileSeries(raster) if is_pattern(raster) else None


def first_sources(raster: PathLike, cubes: bool = False) -> list[Source]:
    """For a look at a raster's grid and bands, whether it is dated or not."""
    if (series := open_series(raster, cubes)) is None:
        return open_sources(raster)
    with closing(series):
        return series.at(typical_date(series))


def band_names(raster: Any, cubes: bool = False) -> list[str]:
    return [band.name for source in first_sources(raster, cubes) for band in source.bands]


def renamed(raster: Any, band: str | None, name: str, cubes: bool = False) -> str:
    """`[NAME=]FILE`, with its only band, or the one named, under a name that cannot clash."""
    names = [
        name if band in (None, each) else f"{name}_{place}"
        for place, each in enumerate(band_names(raster, cubes))
    ]
    return f"{','.join(names)}={split_name(raster)[1]}"
