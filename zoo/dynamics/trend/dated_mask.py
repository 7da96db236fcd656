"""A mask that changes with the date, such as each year's forest."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from copy import copy
from typing import Any

import numpy as np
from rasterio.windows import Window

from zoo.data.dates import Date, decimal_years, places_among, span_of
from zoo.data.grid import Grid
from zoo.data.sources.inputs import open_series
from zoo.data.sources.series import typical_date
from zoo.data.stack import Stack
from zoo.dynamics.trend.timeline import Timeline, open_timeline
from zoo.runtime.errors import InputError


def mask_timeline(mask: Any, closing_later: ExitStack) -> Timeline | None:
    """None for a mask that has no dates."""
    if mask is None or (series := open_series(mask, cubes=True)) is None:
        return None
    with closing(series):
        if sum(len(source.bands) for source in series.at(typical_date(series))) != 1:
            raise InputError(f"The mask {series.label} has several bands. Give a raster with one.")
    return open_timeline(mask, closing_later)


class DatedMask:
    """Each date of a series has the mask of the date that holds it."""

    def __init__(self, masks: Timeline, grid: Grid, dates: Sequence[Date]) -> None:
        places = places_among(masks.dates, decimal_years([date.start for date in dates]))
        self._names = {}
        for date, place in zip(dates, places, strict=True):
            if place < 0 or masks.dates[place].end < date.end:
                raise InputError(
                    f"The mask {masks.label} has nothing for the whole of {date}: it has "
                    f"{span_of(masks.dates)}. Add that mask, or leave the date out with --dates."
                )
            self._names[str(date)] = str(masks.dates[place])
        self._stack = Stack(masks.sources, grid=grid)

    def apply(self, values: np.ndarray, dates: Sequence[str], window: Window) -> None:
        """Make gaps of the cells outside it. `values` is (date, row, column)."""
        names, places = np.unique([self._names[date] for date in dates], return_inverse=True)
        stack = copy(self._stack)
        stack.select(names.tolist(), categorical=names.tolist())
        values[~(np.abs(stack.read(window)) > 0)[places]] = np.nan
