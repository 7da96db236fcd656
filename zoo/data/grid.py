"""A raster's cells and where they lie."""

from dataclasses import dataclass

import numpy as np
from affine import Affine
from pyproj import CRS
from rasterio.windows import Window

from zoo.data.ground import turn_of
from zoo.runtime.errors import InputError

# Grids whose cells differ by less than this share of a cell are one grid.
SAME_CELL = 1e-3
MOST_CELLS = 2 * 10**12
_KEEPS_OWN_EDGES = 1 - 1e-8  # a world grid may be a rounding error wider than the world


@dataclass(frozen=True)
class Grid:
    crs: CRS | None
    transform: Affine
    height: int
    width: int

    def __str__(self) -> str:
        crs = "no CRS" if self.crs is None else self.crs.name
        return f"{self.height:,} × {self.width:,} cells of {abs(self.transform.a):g} in {crs}"

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def turn(self) -> float:
        """The distance after which x names the same places again, or 0 if it never does."""
        return 0 if self.crs is None else turn_of(self.crs)

    @property
    def circles_globe(self) -> bool:
        """Whether its last column lies beside its first."""
        t = self.transform
        in_degrees = self.crs is not None and self.crs.is_geographic and not (t.b or t.d)
        return in_degrees and abs(self.turn / abs(t.a) - self.width) < 0.05

    def coordinates(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x and y of positions in cells, where a cell's centre is its index plus a half."""
        return _apply(self.transform, columns, rows)

    def positions(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fractional rows and columns of points, which may lie off the grid."""
        with np.errstate(invalid="ignore"):
            if turn := self.turn:
                # Longitudes come as -180..180 and as 0..360, and a Mercator grid may pass 180°.
                middle, _ = _apply(self.transform, self.width / 2, self.height / 2)
                x = x - turn * np.round((x - middle) / turn * _KEEPS_OWN_EDGES)
            columns, rows = _apply(~self.transform, x, y)
        return rows, columns

    def cells(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The number (row × width + column) of the cell under each point, or -1 off the grid."""
        rows, columns = np.floor(self.positions(x, y))
        on_grid = (rows >= 0) & (rows < self.height) & (columns >= 0) & (columns < self.width)
        cells = np.full(len(x), -1)
        cells[on_grid] = rows[on_grid] * self.width + columns[on_grid]
        return cells

    def offset_in(self, other: Grid) -> tuple[int, int] | None:
        """The row and column of our first cell in `other`, if the two grids share their cells."""
        if self == other:  # its corners would not show it if it is wider than the world
            return 0, 0
        if self.crs is not None and not self.crs.equals(other.crs, ignore_axis_order=True):
            return None
        corners = np.array([[0, 0, self.height], [0, self.width, 0]])
        shifts = np.array(other.positions(*self.coordinates(*corners))) - corners
        whole_cells = np.round(shifts[:, :1])
        if np.abs(shifts - whole_cells).max() > SAME_CELL:
            return None
        return int(whole_cells[0, 0]), int(whole_cells[1, 0])

    def part(self, window: Window) -> Grid:
        t = self.transform
        x, y = _apply(t, window.col_off, window.row_off)
        return Grid(self.crs, Affine(t.a, t.b, x, t.d, t.e, y), window.height, window.width)

    def blocks(self, shape: tuple[int, int], within: Window | None = None) -> list[Window]:
        """The blocks of a regular tiling that touch a window, row by row."""
        height, width = shape
        (top, bottom), (left, right) = (within or self.whole).toranges()
        if int(bottom - top) * int(right - left) > MOST_CELLS:
            raise InputError(
                f"The first raster has {self.height:,} × {self.width:,} cells, and the limit for "
                f"a map is {MOST_CELLS:,}. Crop it, or put a smaller or coarser raster first."
            )
        return [
            Window(column, row, min(width, self.width - column), min(height, self.height - row))
            for row in range(top - top % height, bottom, height)
            for column in range(left - left % width, right, width)
        ]

    def window_around(self, rows: np.ndarray, columns: np.ndarray, pad: int = 0) -> Window | None:
        """The cells that span fractional positions, or None if all are off the grid."""
        top, left = (max(0, int(np.floor(each.min())) - pad) for each in (rows, columns))
        bottom = min(self.height, int(np.ceil(rows.max())) + pad)
        right = min(self.width, int(np.ceil(columns.max())) + pad)
        if top >= bottom or left >= right:
            return None
        return Window(left, top, right - left, bottom - top)


def slices_within(part: Window, whole: Window) -> tuple[slice, slice]:
    """Where one window's cells lie in the array of another that contains it."""
    top, left = part.row_off - whole.row_off, part.col_off - whole.col_off
    return slice(top, top + part.height), slice(left, left + part.width)


def _apply(t: Affine, u: np.ndarray | float, v: np.ndarray | float) -> tuple:
    return t.a * u + t.b * v + t.c, t.d * u + t.e * v + t.f
