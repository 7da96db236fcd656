"""Dates of rasters, and the matching of plots and of other rasters to them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError

# A decimal year comes back to its date only to within rounding.
_A_SECOND = 1 / (366 * 86_400)
# The 10 of "agb_2016_10m" is no month, but a T may start the time of day.
DATE_IN_A_NAME = re.compile(
    r"(?<!\d)(?:1[7-9]|2[01])\d\d"
    r"(?:[-_.]?(?:0[1-9]|1[0-2])(?:[-_.]?(?:0[1-9]|[12]\d|3[01]))?(?![0-9a-su-z]))?(?!\d)"
)
_STEPS = {"year": "YS", "month": "MS", "day": "D"}


@dataclass(frozen=True, order=True)
class Date:
    """The days from `start` up to `end` that a raster stands for: a year, a month, a day or any."""

    start: pd.Timestamp
    end: pd.Timestamp

    @classmethod
    def of(cls, text: str | int) -> Date:
        """From `2021`, `2021-07`, `2021-07-31` or `20210731`. Anything else is a ValueError."""
        if not (found := re.fullmatch(r"(\d{4})(?:[-_./]?(\d\d)(?:[-_./]?(\d\d))?)?", str(text))):
            raise ValueError(f"{text!r} is no date")
        year, month, day = (int(part or 1) for part in found.groups())
        start = pd.Timestamp(year, month, day)
        length = "days" if found[3] else "months" if found[2] else "years"
        return cls(start, start + pd.DateOffset(**{length: 1}))

    @property
    def period(self) -> str:
        """Whether it is a whole "year" or "month". Any other span goes by its first "day"."""
        if self.start.is_year_start and self.end == self.start + pd.DateOffset(years=1):
            return "year"
        whole_month = self.start.day == 1 and self.end == self.start + pd.DateOffset(months=1)
        return "month" if whole_month else "day"

    @property
    def years(self) -> float:
        """Its start as a decimal year, which is what models get as `_time`."""
        return float(decimal_years([self.start])[0])

    def __str__(self) -> str:
        return self.start.strftime({"year": "%Y", "month": "%Y-%m", "day": "%Y-%m-%d"}[self.period])


def decimal_years(stamps: Any) -> np.ndarray:
    times = pd.DatetimeIndex(stamps)
    days = times.day_of_year - 1 + (times - times.normalize()) / pd.Timedelta(days=1)
    return (times.year + days / (365 + times.is_leap_year)).to_numpy(float, na_value=np.nan)


def places_among(dates: Sequence[Date], years: np.ndarray) -> np.ndarray:
    """For each decimal year, the position of the date that holds it, or -1. Never the nearest."""
    starts, ends = (decimal_years([getattr(d, side) for d in dates]) for side in ("start", "end"))
    places = np.searchsorted(starts, years + _A_SECOND, side="right") - 1
    return np.where((places >= 0) & (years + _A_SECOND < ends[places]), places, -1)


def floored(years: np.ndarray, period: str | None) -> np.ndarray:
    """Decimal years at the start of their "year" or "month", as the maps of those get them."""
    if period not in ("year", "month"):
        return years
    whole, known = np.floor(years + _A_SECOND), np.unique(np.floor(years[np.isfinite(years)]))
    if period == "year" or not len(known):
        return whole
    months = pd.date_range(f"{known[0]:.0f}-01", f"{known[-1] + 1:.0f}-01", freq="MS")
    starts = decimal_years(months)
    return starts[np.searchsorted(starts, years + _A_SECOND, side="right") - 1] + years * 0


def dates_in_names(names: Sequence[str]) -> list[Date]:
    """Those at the first place in several names that tells them all apart. Else there are none."""
    for found in zip(*map(DATE_IN_A_NAME.findall, names), strict=False):
        with suppress(ValueError):
            if 1 < len(set(dates := [Date.of(text) for text in found])) == len(names):
                return dates
    return []


def stated_dates(wanted: Sequence[str], option: str = "--dates") -> list[Date]:
    """Each year, month or day that is named, or that a span of them holds."""
    dates: set[Date] = set()
    for entry in wanted:
        first, last = _ends(entry, option)
        starts = pd.date_range(first.start, last.end, freq=_STEPS[first.period])
        dates |= {Date(*pair) for pair in pairwise(starts)}
    return sorted(dates)


def _ends(entry: str, option: str) -> tuple[Date, Date]:
    ends = re.split(r"\s*(?:\.\.|:)\s*|(?<=^\d{4})-(?=\d{4}$)", entry, maxsplit=1)
    with suppress(ValueError):
        if (first := Date.of(ends[0])).start < (last := Date.of(ends[-1])).end:
            return first, last
    raise InputError(
        f"{option} cannot be {entry!r}. Give 2021, 2021-07 or 2021-07-31, or a span such as "
        "2018..2021."
    )


def chosen_dates(dates: Sequence[Date], wanted: Sequence[str]) -> list[Date]:
    """Those that start within `wanted`: years, months or days, and spans such as `2018..2021`."""
    chosen: set[Date] = set()
    for entry in wanted:
        first, last = _ends(entry, "--dates")
        if not (found := {date for date in dates if first.start <= date.start < last.end}):
            raise InputError(f"--dates names {entry}, but the rasters have {span_of(dates)}.")
        chosen |= found
    return sorted(chosen or dates)


def span_of(dates: Sequence[Date]) -> str:
    if len(dates) <= 4:
        return ", ".join(map(str, dates))
    return f"{len(dates):,} dates from {dates[0]} to {dates[-1]}"
