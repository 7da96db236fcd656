"""The dates of a stack as one tall raster, for models that read the cells around their rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from rasterio.windows import Window, intersect, intersection

from zoo.data.dates import places_among, span_of
from zoo.data.grid import slices_within
from zoo.data.stack import Stack
from zoo.runtime.errors import InputError

# Empty rows keep one date out of another's halo, and each date starts on a network's stride.
_LEAST_GAP, _MULTIPLE = 192, 64


class Strip:
    """Reads like a `Stack` in which each date lies below the one before."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self._rows = _MULTIPLE * -(-(stack.grid.height + _LEAST_GAP) // _MULTIPLE)
        self.grid = replace(stack.grid, height=self._rows * len(stack.dates))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stack, name)

    def cells_at(self, cells: np.ndarray, years: Any) -> np.ndarray:
        """The strip's numbers for the stack's cells, each at its decimal year."""
        dates = self.stack.dates
        places = places_among(dates, np.asarray(np.nan if years is None else years, float))
        if (places < 0).any():
            raise InputError(
                f"Some rows of X have no raster of their `_time`: {self.stack.dated_label} has "
                f"{span_of(dates)}. Leave them out."
            )
        return cells + places * self._rows * self.grid.width

    def read(self, window: Window) -> np.ndarray:
        values = np.full((len(self.names), window.height, window.width), np.nan, self.dtype)
        last = (window.row_off + window.height - 1) // self._rows
        for place in range(window.row_off // self._rows, last + 1):
            top = window.row_off - place * self._rows
            own = Window(window.col_off, top, window.width, window.height)
            if intersect(own, self.stack.grid.whole):
                part = intersection(own, self.stack.grid.whole)
                values[:, *slices_within(part, own)] = self.stack.read(part, self.dates[place])
        return values
