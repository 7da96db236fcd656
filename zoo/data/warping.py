"""Bringing a source's values onto another grid, the same whichever window asks for them."""

import numpy as np
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.warp import reproject
from rasterio.windows import Window, intersect, intersection

from zoo.data.grid import Grid, slices_within
from zoo.data.ground import reproject_points
from zoo.data.separable import Reader, Separable
from zoo.runtime.errors import InputError

# GDAL's results depend slightly on the window, so it always gets the tiles of one fixed tiling.
TILE = 256
MOST_SOURCE_CELLS = 2048**2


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
            columns = self._unwrapped(columns, columns[0])
            cells = np.hypot(rows[1:] - rows[0], columns[1:] - columns[0]).mean()
            self._source_cells_across = float(cells) if np.isfinite(cells) else 1.0
            self._separable = None
            if Separable.fits(source, target):
                self._separable = Separable(source, target, self.resampling is Resampling.average)
            self._tile = 4 * TILE if self._separable else TILE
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
        if self.offset is not None:
            place = Window(self.offset[1], self.offset[0], self.target.width, self.target.height)
            return intersect(place, self.source.whole)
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
            shared = intersection(tile, window)
            if self._separable:  # which gives the same values in any window
                if (warped := self._separable.warp(shared, read, categorical)) is not None:
                    out[:, *slices_within(shared, window)] = warped
            elif (around := self._source_window(tile)) is not None:
                warped = self._warp(self._read_around(read, around), around, tile, categorical)
                out[:, *slices_within(shared, window)] = warped[:, *slices_within(shared, tile)]

    def _read_around(self, read: Reader, window: Window) -> np.ndarray:
        """Columns beyond one side of a global source come from the other."""
        rows, (left, right) = window.toranges()
        width = self.source.width
        parts = [
            read(Window.from_slices(rows, (max(left - start, 0), min(right - start, width))))
            for start in range(left - left % width, right, width)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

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
        if not placed.any():
            return None
        rows, columns = rows[placed], columns[placed]
        unwrapped = self._unwrapped(columns, columns[len(columns) // 2])
        around = self.source.window_around(rows, columns, 3)
        if around is None or not self.source.circles_globe:
            return around
        left, right = int(np.floor(unwrapped.min())) - 3, int(np.ceil(unwrapped.max())) + 3
        if np.ptp(unwrapped) > self.source.width / 2:  # as around a pole
            left = round((-180 - self.source.transform.c) / self.source.transform.a) - 3
            right = left + self.source.width + 6
        return Window(left, around.row_off, right - left, around.height)

    def _unwrapped(self, columns: np.ndarray, near: float) -> np.ndarray:
        """Without the jump at a global source's first longitude."""
        if not self.source.circles_globe:
            return columns
        with np.errstate(invalid="ignore"):
            return columns - self.source.width * np.round((columns - near) / self.source.width)

    def _in_source(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.target.coordinates(rows, columns)
        if self.target.crs is not None and self.source.crs is not None:
            x, y = reproject_points(x, y, self.target.crs, self.source.crs)
        return self.source.positions(x, y)
