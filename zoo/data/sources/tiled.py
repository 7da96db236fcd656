"""The files that a glob matches, as one raster."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from affine import Affine
from rasterio.windows import Window, intersection

from zoo.data.grid import SAME_CELL, Grid, slices_within
from zoo.data.nodata import Nodata
from zoo.data.sources.band_units import check_units
from zoo.data.sources.base import Band
from zoo.data.sources.decoding import decode
from zoo.data.sources.files import FileSource, open_parts
from zoo.data.sources.globs import matching_files
from zoo.runtime.errors import InputError, listing

MOST_TILES = 100_000
_MOST_OPEN_TILES = 8


class Tiles:
    """Tiles share their CRS, cells and bands. Each has its own type, scale and nodata."""

    def __init__(self, pattern: str, stem: str) -> None:
        paths = matching_files(pattern)
        if not paths:
            raise InputError(f"No file matches {pattern}. Check the path.")
        if len(paths) > MOST_TILES:
            raise InputError(f"{pattern} matches over {MOST_TILES:,} files. Narrow the pattern.")
        self.label, self._tiles = pattern, [_tile(path, stem, pattern) for path in paths]
        self.files = [file for tile in self._tiles for file in tile.files]
        self.block_shape = self._tiles[0].block_shape
        self._bands = [self._in_common_order(tile) for tile in self._tiles]
        self.bands = [self._common_band(place) for place in range(len(self._bands[0]))]
        self.grid, self._starts, self._ends = self._layout()
        self._recent: dict[int, None] = {}
        self._lock = threading.Lock()

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, None]:
        dtype = np.result_type(*(band.dtype for band in bands))
        out = np.empty((len(bands), window.height, window.width), dtype)
        return self.decode(bands, window, Nodata(), out), None

    def decode(
        self, bands: Sequence[Band], window: Window, nodata: Nodata, out: np.ndarray
    ) -> np.ndarray:
        """A cell takes its value from whichever tiles have one, and they must agree."""
        out[:] = np.nan
        for number in self._touching(window):
            (top, left), (bottom, right) = (
                self._starts[number].tolist(),
                self._ends[number].tolist(),
            )
            place = Window(left, top, right - left, bottom - top)
            shared = intersection(place, window)
            part = Window.from_slices(*slices_within(shared, place))
            own = [replace(self._bands[number][band.index], name=band.name) for band in bands]
            before = out[:, *slices_within(shared, window)]
            values = decode(self._tiles[number], own, part, nodata, np.empty_like(before))
            self._keep_few_open(number)
            if not (gaps := np.isnan(before)).all():
                self._check_agreement(number, bands, shared, before, values)
            np.copyto(before, values, where=gaps)
        return out

    def close(self) -> None:
        for tile in self._tiles:
            tile.close()

    def _touching(self, window: Window) -> list[int]:
        start, end = np.transpose(window.toranges())
        return np.flatnonzero(((self._starts < end) & (self._ends > start)).all(axis=1)).tolist()

    def _keep_few_open(self, number: int) -> None:
        with self._lock:
            self._recent.pop(number, None)
            self._recent[number] = None
            if len(self._recent) > _MOST_OPEN_TILES:
                del self._recent[oldest := next(iter(self._recent))]
                self._tiles[oldest].close()

    def _check_agreement(
        self, number: int, bands: Sequence[Band], window: Window, old: np.ndarray, new: np.ndarray
    ) -> None:
        differ = np.abs(new - old) > 1e-5 * np.abs(old)
        if differ.any():
            band, row, column = at = np.unravel_index(differ.argmax(), differ.shape)
            cell = Window(window.col_off + column, window.row_off + row, 1, 1)
            files = [self._tiles[each].label for each in self._touching(cell) if each <= number]
            raise InputError(
                f"The tiles {listing(files)} overlap, and give one cell of {bands[band].name!r} "
                f"both {old[at]:.7g} and {new[at]:.7g}. If one is a fill value, declare it with "
                f"--nodata. If they are other dates or bands, narrow {self.label}. To let the "
                "last tile win, join them with gdalbuildvrt."
            )

    def _in_common_order(self, tile: FileSource) -> list[Band]:
        first = self._tiles[0]
        names, own = ([band.name for band in each.bands] for each in (first, tile))
        if own == names:
            return tile.bands
        if sorted(own) != sorted(names) or len(set(own)) < len(own):
            raise InputError(
                f"{tile.label} has the bands {listing(own)}, but {first.label} has "
                f"{listing(names)}. Narrow {self.label} to tiles with the same bands."
            )
        return [tile.bands[own.index(name)] for name in names]

    def _common_band(self, place: int) -> Band:
        own = [bands[place] for bands in self._bands]
        name, unit = own[0].name, next((band.unit for band in own if band.unit), None)
        for tile, band in zip(self._tiles, own, strict=True):
            check_units([band], tile.label, {name: unit or ""}, f"in other tiles of {self.label}")
        dtype = np.result_type(np.float32, *{band.dtype for band in own})
        return Band(name, place, dtype, unit=unit)

    def _layout(self) -> tuple[Grid, np.ndarray, np.ndarray]:
        """The grid around all tiles, and the row and column at which each starts and ends."""
        first = self._tiles[0].grid
        starts = np.array([self._start_of(tile) for tile in self._tiles])
        sizes = np.array([(tile.grid.height, tile.grid.width) for tile in self._tiles])
        turn = first.turn / abs(first.transform.a) if first.turn and not first.transform.b else 0
        if turn and abs(turn - round(turn)) < SAME_CELL:
            # Tiles on both sides of the antimeridian join across it, not round the world.
            columns = starts[:, 1]
            moved = columns + round(turn) * (columns < columns.min() + turn / 2)
            if (moved + sizes[:, 1]).max() - moved.min() < min(turn / 2, np.ptp(columns)):
                starts[:, 1] = moved
        (top, left), (bottom, right) = starts.min(axis=0), (starts + sizes).max(axis=0)
        grid = first.part(Window(int(left), int(top), int(right - left), int(bottom - top)))
        return grid, starts - (top, left), starts + sizes - (top, left)

    def _start_of(self, tile: FileSource) -> tuple[int, int]:
        first, own = self._tiles[0], tile.grid
        assert own.crs is not None
        remedy = "Give each kind of tile a pattern of its own, or join them with gdalwarp."
        if not own.crs.equals(first.grid.crs, ignore_axis_order=True):
            raise InputError(f"{tile.label} has another CRS than {first.label}. {remedy}")
        to_first: Affine = ~first.grid.transform @ own.transform
        corners = [(0, 0), (own.width, 0), (0, own.height)]
        shifts = np.array([to_first @ corner for corner in corners]) - corners
        column, row = np.round(shifts[0])
        if np.abs(shifts - (column, row)).max() > SAME_CELL:
            raise InputError(
                f"The cells of {tile.label} do not line up with those of {first.label}. {remedy}"
            )
        return int(row), int(column)


def _tile(path: str, stem: str, pattern: str) -> FileSource:
    first, *others = open_parts(path, stem)
    if others or first.driver in ("netCDF", "Zarr"):
        raise InputError(
            f"{pattern} matches {path}, whose variables cannot be joined as tiles. If the files "
            "follow each other in time, give --time. Else join them with gdalbuildvrt."
        )
    return first
