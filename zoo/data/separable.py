"""Resampling between unrotated grids of one CRS, where rows and columns are independent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from rasterio.windows import Window

from zoo.data.grid import Grid

Reader = Callable[[Window], np.ndarray]
_MOST_SKIPPED = 64  # unneeded cells that are read rather than asking twice


@dataclass(frozen=True)
class _Axis:
    """The source's cells in `runs`, end to end, and how the target's draw on them."""

    runs: list[tuple[int, int]]
    weights: scipy.sparse.csr_array
    nearest: np.ndarray
    inside: np.ndarray
    reached: np.ndarray


class Separable:
    """Gives GDAL's bilinear, average and nearest values, several times faster."""

    def __init__(self, source: Grid, target: Grid, average: bool) -> None:
        self._source, self._target, self._average = source, target, average
        self._axis = lru_cache(maxsize=256)(self._weigh)

    @staticmethod
    def fits(source: Grid, target: Grid) -> bool:
        if any(grid.transform.b or grid.transform.d for grid in (source, target)):
            return False
        return source.crs is None or source.crs.equals(target.crs, ignore_axis_order=True)

    def warp(self, tile: Window, read: Reader, categorical: list[bool]) -> np.ndarray | None:
        """None if the source does not reach the tile."""
        down = self._axis(False, tile.row_off, tile.height)
        across = self._axis(True, tile.col_off, tile.width)
        if down is None or across is None:
            return None
        ((top, bottom),) = down.runs
        parts = [read(Window.from_slices((top, bottom), run)) for run in across.runs]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

        def nearest(band: np.ndarray) -> np.ndarray:
            picked = band[down.nearest][:, across.nearest]
            picked[~down.inside], picked[:, ~across.inside] = np.nan, np.nan
            return picked

        def weighted(band: np.ndarray) -> np.ndarray:
            if self._average:  # the large array is never transposed
                return (across.weights @ (down.weights @ band).T).T
            return down.weights @ (across.weights @ band.T).T

        warped = np.empty((len(values), tile.height, tile.width), values.dtype)
        for band, out, is_class in zip(values, warped, categorical, strict=True):
            if is_class:
                out[:] = nearest(band)
            elif (gaps := np.isnan(band)).any():
                known = weighted(~gaps)
                known[known > 1 - 1e-12] = 1  # to the last bit as in a window without gaps
                with np.errstate(invalid="ignore"):
                    out[:] = weighted(np.where(gaps, 0, band)) / known
                if not self._average:
                    out[np.isnan(nearest(band))] = np.nan
            else:
                out[:] = weighted(band)
                out[~down.reached], out[:, ~across.reached] = np.nan, np.nan
        return warped

    def _weigh(self, is_x: bool, start: int, count: int) -> _Axis | None:
        source, target = self._source, self._target
        own = start + np.arange(count) + 0.5
        centres = source.positions(*target.coordinates(own, own))[is_x]
        size = source.width if is_x else source.height
        if self._average:
            s, t = source.transform, target.transform
            half = abs(t.a / s.a if is_x else t.e / s.e) / 2
        else:
            half = 0.5  # bilinear weights are the overlaps with a cell of the source's size
        low, high = centres[:, None] - half, centres[:, None] + half
        cells = np.floor(low).astype(int) + np.arange(int(np.ceil(2 * half)) + 1)
        weights = np.minimum(cells + 1, high) - np.maximum(cells, low)
        nearest = np.floor(centres + 1e-10).astype(int)
        if is_x and source.circles_globe:
            cells, nearest = cells % size, nearest % size
        inside = (nearest >= 0) & (nearest < size)
        used = (weights > 1e-9) & (cells >= 0) & (cells < size) & (inside[:, None] | self._average)
        if not used.any():
            return None
        needed = np.unique(cells[used])
        breaks: Any = np.flatnonzero(np.diff(needed) > _MOST_SKIPPED) + 1 if is_x else []
        runs = [(int(part[0]), int(part[-1]) + 1) for part in np.split(needed, breaks)]
        held = np.concatenate([np.arange(*run) for run in runs])
        rows = np.nonzero(used)[0]
        shares = weights[used] / np.bincount(rows, weights[used])[rows]
        matrix = scipy.sparse.csr_array(
            (shares, (rows, held.searchsorted(cells[used]))), (count, len(held))
        )
        picks = held.searchsorted(nearest).clip(max=len(held) - 1)
        return _Axis(runs, matrix, picks, inside, used.any(axis=1))
