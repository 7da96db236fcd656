"""Rasters that change with time: a file for each date, or a cube with a time axis."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from zoo.data.dates import Date, decimal_years, places_among, span_of
from zoo.data.sources.base import Source
from zoo.data.sources.entries import split_name
from zoo.data.sources.globs import glob_stem, is_glob
from zoo.data.sources.opening import open_file
from zoo.data.sources.patterns import files_by_date, files_named, undated
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike

_MOST_COMPARED = 12


class Series(Protocol):
    """`dates` rise, do not overlap, and are whole days."""

    label: str
    dates: list[Date]
    files: list[str]

    def at(self, date: Date) -> list[Source]:
        """The sources of one of its dates, which the caller closes."""

    def close(self) -> None: ...


class FileSeries:
    """`[NAME=]FILE` with `{year}` or `{date}` in its path. Band names drop that part."""

    def __init__(self, raster: PathLike) -> None:
        self._name, self.label = split_name(raster)
        self._paths = files_by_date(self.label)
        if not self._paths:
            raise InputError(
                f"No file matches {self.label}. Check the path: {{year}} stands for four digits, "
                "and {date} for 2021-07-31, 20210731 or 2021-07."
            )
        self.dates, self.files = list(self._paths), files_named(self.label)
        self._stem = undated(Path(self.label).stem).strip("-_. ") or "band"
        if is_glob(self._paths[self.dates[0]]):
            self._stem = glob_stem(undated(self.label))

    def at(self, date: Date) -> list[Source]:
        sources = open_file(self._paths[date], self._stem, self._name)
        own = re.compile(rf"[-_. ]?(?<!\d){str(date).replace('-', '[-_.]?')}(?!\d)")
        for source in sources if self._name is None else ():
            names = [own.sub("", band.name).strip("-_. ") or self._stem for band in source.bands]
            source.bands = [replace(b, name=n) for b, n in zip(source.bands, names, strict=True)]
        return sources

    @cached_property
    def typical(self) -> Date:
        """A date on the commonest grid, so that one cropped or coarser file does not set it."""
        dates = self.dates[:: 1 + len(self.dates) // _MOST_COMPARED]
        grids = [(g.height * g.width, g.transform) for d in dates for g in [self.at(d)[0].grid]]
        return dates[grids.index(max(grids, key=lambda grid: (grids.count(grid), grid[0])))]

    def close(self) -> None:
        """It holds no file open."""


def typical_date(series: Series) -> Date:
    """The one whose grid and bands stand for those of all."""
    return getattr(series, "typical", series.dates[0])


def shared_dates(series: Sequence[Series]) -> list[Date]:
    """The dates of the most finely dated series that all the others cover."""
    if not series:
        return []
    dates = _finest(series).dates
    years = decimal_years([date.start for date in dates])
    covered = np.all([places_among(each.dates, years) >= 0 for each in series], axis=0)
    if not covered.any():
        spans = "; ".join(f"{each.label} has {span_of(each.dates)}" for each in series)
        raise InputError(f"The rasters share no date: {spans}. Give rasters of the same time.")
    return [date for date, kept in zip(dates, covered, strict=True) if kept]


def dates_left_out(series: Sequence[Series]) -> str:
    """Words for the dates that one series has and another lacks."""
    dates, lacks = _finest(series).dates if series else [], []
    for each in series:
        places = places_among(each.dates, decimal_years([date.start for date in dates]))
        if absent := [date for date, place in zip(dates, places, strict=True) if place < 0]:
            lacks.append(f"{each.label} lacks {span_of(absent)}")
    return f"{'; '.join(lacks)}. Those dates are left out." * bool(lacks)


def _finest(series: Sequence[Series]) -> Series:
    def fineness(each: Series) -> tuple:
        days = (each.dates[0].end - each.dates[0].start).days
        return {"year": 365, "month": 30}.get(each.dates[0].period, days), -len(each.dates)

    return min(series, key=fineness)
