"""Rasters with and without dates, opened together for one date at a time."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data.dates import Date, decimal_years, places_among, span_of
from zoo.data.sources.files import Source, open_sources
from zoo.data.sources.series import Series, open_series, typical_date
from zoo.runtime.errors import InputError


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


def _start(date: Date) -> Any:
    return date.start


def _undated(raster: Any) -> list[Source]:
    if isinstance(raster, Source):
        return [raster]
    if not hasattr(raster, "dims"):
        return open_sources(raster)
    from zoo.data.sources.arrays import ArraySource

    return [ArraySource(raster)]
