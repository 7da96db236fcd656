"""A timeline as a stack for the block engine, with a layer for each date of its trend."""

from copy import copy
from itertools import groupby
from typing import Any

import numpy as np
from rasterio.windows import Window

from zoo.data.dates import decimal_years
from zoo.data.grid import Grid
from zoo.data.nodata import Nodata
from zoo.data.stack import Stack
from zoo.dynamics.trend.dated_mask import DatedMask
from zoo.dynamics.trend.seasons import is_seasonal, trend_dates, yearly_means
from zoo.dynamics.trend.timeline import Timeline
from zoo.runtime.files import PathLike


class TrendStack(Stack):
    """`read` gives a layer for each of `steps`, which lie at the decimal `years`."""

    def __init__(
        self,
        timeline: Timeline,
        nodata: Nodata,
        *,
        grid: Grid | None = None,
        mask: PathLike | Timeline | None = None,
    ) -> None:
        super().__init__(
            timeline.sources, grid=grid, mask=None if isinstance(mask, Timeline) else mask
        )
        self._dated_mask = (
            DatedMask(mask, self.grid, timeline.dates) if isinstance(mask, Timeline) else None
        )
        self.timeline, self.steps = timeline, trend_dates(timeline.dates)
        self.years = decimal_years([step.start for step in self.steps])
        self.nodata = _OneBand(nodata, timeline.name)
        self.select([str(date) for date in timeline.dates])
        # A month at a time, so that a block never holds every day.
        self._months: dict[tuple[int, int], Stack] = {}
        if is_seasonal(timeline.dates):
            rows = {step.start.year: row for row, step in enumerate(self.steps)}
            for key, dates in groupby(timeline.dates, lambda d: (d.start.year, d.start.month)):
                self._months[rows[key[0]], key[1] - 1] = part = copy(self)
                part._announced = True
                part.select([str(date) for date in dates])

    def read(self, window: Window, time: Any = None) -> np.ndarray:
        if not self._months:
            return self._masked(self, window)
        shape = len(self.steps), window.height, window.width
        monthly = np.full((len(self.steps), 12, window.height * window.width), np.nan, np.float32)
        for place, part in self._months.items():
            days = self._masked(part, window).reshape(len(part.names), -1)
            with np.errstate(invalid="ignore"):
                monthly[place] = np.nansum(days, axis=0, dtype=float) / (days == days).sum(axis=0)
        # Rounding also keeps equal years tied.
        return yearly_means(monthly).astype(np.float32).reshape(shape)

    def _masked(self, part: Stack, window: Window) -> np.ndarray:
        values = Stack.read(part, window)
        if self._dated_mask:
            self._dated_mask.apply(values, part.names, window)
        return values


class _OneBand(Nodata):
    """All dates are one band, whose fills are declared and reported once."""

    def __init__(self, nodata: Nodata, name: str) -> None:
        super().__init__(nodata.declared)
        self._name = name

    def missing(
        self, raw: np.ndarray, name: str, owner: str, tagged: float | None = None
    ) -> np.ndarray | None:
        return super().missing(raw, self._name, owner, tagged)
