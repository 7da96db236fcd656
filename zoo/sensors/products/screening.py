"""A product's bands, masked on their own grid, so that no flagged value is ever resampled."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import RasterioError
from rasterio.windows import Window

from zoo.data.grid import SAME_CELL, Grid
from zoo.data.nodata import HUGE, USUAL_FILLS
from zoo.data.options import as_words
from zoo.data.sources.base import Band, Source
from zoo.runtime.errors import InputError, choices
from zoo.sensors.products.downloads import AGAIN, File

Rule = Callable[[np.ndarray], np.ndarray]
_GLANCE_SIDE = 400


@dataclass(frozen=True)
class Layer:
    """One band of an open file."""

    source: Source
    band: Band

    @classmethod
    def of(cls, file: File, closing: ExitStack, index: int = 0) -> Layer:
        source = file.open()
        closing.callback(source.close)
        return cls(source, source.bands[index])

    def read(self, window: Window, fills: Collection[float] = (0,)) -> np.ndarray:
        """Stored values as float32, with NaN for no data."""
        stored, hidden = self.source.read([self.band], window)
        values = self._without(fills, stored[0])
        if hidden is not None:
            values[hidden[0]] = np.nan
        return values

    def glance(self) -> tuple[np.ndarray, Grid]:
        """A small version of the band, from overviews where there are some, and its grid."""
        grid = self.source.grid
        height, width = min(grid.height, _GLANCE_SIDE), min(grid.width, _GLANCE_SIDE)
        try:
            with rasterio.open(self.source.label) as dataset:
                stored = dataset.read(self.band.index, out_shape=(height, width))
        except RasterioError as error:
            raise InputError(f"{self.source.label} cannot be read. {AGAIN}") from error
        transform = grid.transform @ Affine.scale(grid.width / width, grid.height / height)
        return self._without((0,), stored), Grid(grid.crs, transform, height, width)

    def sample(self) -> np.ndarray:
        """Some of the values. It is empty only if the band is."""
        values = self.glance()[0]
        for window in self.source.grid.blocks((1024, 1024)):
            if not np.isnan(values).all():
                break
            values = self.read(window)
        return values[~np.isnan(values)]

    def is_scaled(self, limit: float) -> bool:
        """Whether someone has turned the stored numbers into physical ones, all below `limit`."""
        return self.band.dtype.kind == "f" and np.max(self.sample(), initial=0) < limit

    def check_depth(self) -> None:
        if self.band.dtype.itemsize == 1:
            raise InputError(
                f"{self.source.label} holds 8-bit values, as a picture does, so it cannot be "
                "calibrated. Give the provider's original file."
            )

    def _without(self, fills: Collection[float], stored: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32)
        # No product comes near the usual fills, from -9999 down, whether they are declared or not.
        missing = ~((values > max(USUAL_FILLS)) & (values < HUGE))
        for fill in {*fills, self.band.nodata} - {None}:
            missing |= stored == fill
        values[missing] = np.nan
        return values


@dataclass(frozen=True)
class Flags:
    """A quality layer, and the rule that says which of its codes are bad."""

    layer: Layer
    is_bad: Rule

    def codes(self, window: Window) -> np.ndarray:
        # The nodata tag is not used: exports put it on codes that have a meaning, such as 0.
        stored = self.layer.source.read([self.layer.band], window)[0][0]
        return np.nan_to_num(stored).clip(0).astype(np.uint16, copy=False)

    def bad(self, grid: Grid, window: Window) -> np.ndarray:
        """The cells of a window that share any ground with a bad cell, or have no flag."""
        own = self.layer.source.grid
        if own == grid:
            return self.is_bad(self.codes(window))
        (top, bottom), (left, right) = window.toranges()
        rows, columns = np.arange(top, bottom + 1), np.arange(left, right + 1)
        edges = (
            own.positions(*grid.coordinates(rows, 0 * rows))[0],
            own.positions(*grid.coordinates(0 * columns, columns))[1],
        )
        around = own.window_around(*edges)
        if around is None:
            return np.ones((window.height, window.width), bool)
        bad = np.pad(self.is_bad(self.codes(around)), 1, constant_values=True)
        for axis, start in enumerate((around.row_off, around.col_off)):
            bad = _any_between(bad, edges[axis] - start + 1, axis)
        return bad

    def check_covers(self, source: Source) -> None:
        own, grid = self.layer.source.grid, source.grid
        relative = ~own.transform @ grid.transform
        if own.crs != grid.crs or max(abs(relative.b), abs(relative.d)) > 1e-9:
            raise InputError(
                f"{source.label} and its mask {self.layer.source.label} differ in CRS or rotation. "
                "Give the files as they were downloaded, and reproject with --like."
            )


def _any_between(bad: np.ndarray, edges: np.ndarray, axis: int) -> np.ndarray:
    last = bad.shape[axis] - 1
    starts = np.floor(np.minimum(edges[:-1], edges[1:]) + SAME_CELL).astype(int).clip(0, last)
    ends = np.floor(np.maximum(edges[:-1], edges[1:]) - SAME_CELL).astype(int).clip(starts, last)
    found = bad.take(starts, axis)
    for step in range(1, int((ends - starts).max()) + 1):
        found |= bad.take(np.minimum(starts + step, ends), axis)
    return found


class Computed:
    """A source of one float32 band, given by a function of the window."""

    def __init__(
        self, name: str, label: str, grid: Grid, values: Callable[[Window], np.ndarray]
    ) -> None:
        self.label, self.grid, self.values = label, grid, values
        self.bands = [Band(name, 1, np.dtype(np.float32))]
        self.block_shape = (512, 512)

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, None]:
        return self.values(window)[np.newaxis], None

    def close(self) -> None:
        """The files belong to whoever opened them."""


def linear(scale: float, offset: float) -> Rule:
    return lambda stored: (stored * np.float64(scale) + offset).astype(np.float32)


def screened(
    name: str, layer: Layer, flags: Sequence[Flags], convert: Rule, fills: Collection[float] = (0,)
) -> Computed:
    """The band with NaN at its fills and flags, and only then converted."""
    grid = layer.source.grid
    for each in flags:
        each.check_covers(layer.source)

    def values(window: Window) -> np.ndarray:
        stored = layer.read(window, fills)
        for each in flags:
            stored[each.bad(grid, window)] = np.nan
        return convert(stored)

    source = Computed(name, layer.source.label, grid, values)
    source.block_shape = layer.source.block_shape
    return source


def with_cell_size(grid: Grid, size: float) -> Grid:
    """Square cells from the same corner, over the same ground."""
    t = grid.transform
    across, down = size / math.hypot(t.a, t.d), size / math.hypot(t.b, t.e)
    height, width = (math.ceil(n - SAME_CELL) for n in (grid.height / down, grid.width / across))
    return Grid(grid.crs, t @ Affine.scale(across, down), height, width)


def subdivided(source: Computed, target: Grid) -> Computed:
    """Repeat each value, if the target's cells nest in the source's. That needs no warping."""
    size = math.hypot(target.transform.a, target.transform.d)
    factor = round(math.hypot(source.grid.transform.a, source.grid.transform.d) / size)
    if factor < 2 or source.grid.crs != target.crs:
        return source
    own = source.grid
    fine = Grid(
        own.crs, own.transform @ Affine.scale(1 / factor), own.height * factor, own.width * factor
    )
    if target.offset_in(fine) is None:
        return source

    def values(window: Window) -> np.ndarray:
        rows, columns = (np.arange(*span) // factor for span in window.toranges())
        coarse = Window.from_slices((rows[0], rows[-1] + 1), (columns[0], columns[-1] + 1))
        return source.values(coarse).take(rows - rows[0], 0).take(columns - columns[0], 1)

    return Computed(source.bands[0].name, source.label, fine, values)


def classes_to_drop(
    known: Collection[str],
    kept_by_default: Collection[str],
    keep: str | Iterable[str],
    drop: str | Iterable[str],
) -> set[str]:
    keep, drop = ([name.lower() for name in as_words(each)] for each in (keep, drop))
    for name in [*keep, *drop]:
        if name not in known and not (name == "all" and name not in drop):
            raise InputError(f"The mask has no class {name!r}. {choices(name, known)}")
        if name in keep and name in drop:
            raise InputError(f"{name!r} is in both --keep and --drop. Leave it out of one.")
    return {*drop, *(() if "all" in keep else set(known) - {*kept_by_default, *keep})}
