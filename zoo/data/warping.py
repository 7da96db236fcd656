"""Bringing a source's values onto another grid, the same whichever window asks for them."""

from collections.abc import Callable

import numpy as np
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.warp import reproject
from rasterio.windows import Window, intersect, intersection

from zoo.data.grid import Grid, slices_within
from zoo.data.ground import reproject_points
from zoo.runtime.errors import InputError

# GDAL's results depend slightly on the window, so it always gets the tiles of one fixed tiling.
TILE = 256
MOST_SOURCE_CELLS = 2048**2
Reader = Callable[[Window], np.ndarray]


class Alignment:
    """Reads a source on the target's grid. Cells that the source does not reach are NaN."""

    def __init__(self, source: Grid, target: Grid) -> None:
        if (source.crs is None) != (target.crs is None):
            raise InputError("The xarray input has no CRS. Give it one with .rio.write_crs().")
        self.source, self.target = source, target
        self.offset = target.offset_in(source)
        if self.offset is None:
            middle = np.add([[0, 1, 0], [0, 0, 1]], [[target.height / 2], [target.width / 2]])
            rows, columns = self._in_source(*middle)
            cells = np.hypot(rows[1:] - rows[0], columns[1:] - columns[0]).mean()
            self._source_cells_across = float(cells) if np.isfinite(cells) else 1.0
            self._tile = TILE
            while self._tile > 1 and (self._tile * cells) ** 2 > MOST_SOURCE_CELLS:
                self._tile //= 2

    @property
    def is_identity(self) -> bool:
        return self.offset == (0, 0) and self.source.whole == self.target.whole

    @property
    def resampling(self) -> Resampling:
        """For measured values. Categories always take the nearest cell."""
        return Resampling.average if self._source_cells_across > 1.5 else Resampling.bilinear

    def overlaps(self) -> bool:
        return self._source_window(self.target.whole) is not None or (
            Alignment(self.target, self.source)._source_window(self.source.whole) is not None
        )

    def fill(self, out: np.ndarray, window: Window, read: Reader, categorical: list[bool]) -> None:
        """Set `out`, shaped (band, row, column), from what `read` gives on the source's grid."""
        out[:] = np.nan
        if self.offset is not None:
            top, left = window.row_off + self.offset[0], window.col_off + self.offset[1]
            wanted = Window(left, top, window.width, window.height)
            if intersect(wanted, self.source.whole):
                there = intersection(wanted, self.source.whole)
                out[:, *slices_within(there, wanted)] = read(there)
            return
        for tile in self.target.blocks((self._tile, self._tile), window):
            if (around := self._source_window(tile)) is not None:
                shared = intersection(tile, window)
                warped = self._warp(read(around), around, tile, categorical)
                out[:, *slices_within(shared, window)] = warped[:, *slices_within(shared, tile)]

    def _warp(
        self, values: np.ndarray, around: Window, tile: Window, categorical: list[bool]
    ) -> np.ndarray:
        source, target = self.source.part(around), self.target.part(tile)

        def resampled(bands: np.ndarray, resampling: Resampling) -> np.ndarray:
            warped = np.full((bands.sum(), tile.height, tile.width), np.nan, values.dtype)
            if bands.any():
                reproject(
                    values[bands],
                    warped,
                    src_transform=source.transform,
                    src_crs=CRS.from_user_input(source.crs),
                    dst_transform=target.transform,
                    dst_crs=CRS.from_user_input(target.crs),
                    src_nodata=np.nan,
                    dst_nodata=np.nan,
                    resampling=resampling,
                    UNIFIED_SRC_NODATA="NO",  # each band has its own gaps
                    XSCALE=1,
                    YSCALE=1,
                )
            return warped

        classes = np.array(categorical)
        warped = np.empty((len(values), tile.height, tile.width), values.dtype)
        warped[classes] = resampled(classes, Resampling.nearest)
        warped[~classes] = resampled(~classes, self.resampling)
        if self.resampling is Resampling.bilinear:
            # GDAL would fill a gap from its neighbours, but only if another band has data there.
            gappy = ~classes & np.isnan(values).any(axis=(1, 2))
            gaps = np.isnan(resampled(gappy, Resampling.nearest))
            warped[gappy] = np.where(gaps, np.nan, warped[gappy])
        return warped

    def _source_window(self, window: Window) -> Window | None:
        (top, bottom), (left, right) = window.toranges()
        lattice = np.meshgrid(np.linspace(top, bottom, 17), np.linspace(left, right, 17))
        rows, columns = self._in_source(*(axis.ravel() for axis in lattice))
        placed = np.isfinite(rows) & np.isfinite(columns)
        return self.source.window_around(rows[placed], columns[placed], 3) if placed.any() else None

    def _in_source(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.target.coordinates(rows, columns)
        if self.target.crs is not None and self.source.crs is not None:
            x, y = reproject_points(x, y, self.target.crs, self.source.crs)
        return self.source.positions(x, y)
