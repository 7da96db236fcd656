"""True ground areas of cells and polygons, in any CRS."""

import numpy as np
from pyproj import CRS
from rasterio.windows import Window

from zoo.data.grid import Grid
from zoo.data.ground import ground_points, reproject_points

_EQUAL_AREA = CRS("+proj=cea +datum=WGS84")
_EQUATOR = 2 * np.pi * 6_378_137
_POLE = 6_363_885.331926  # its northing in that CRS
# Over so many metres, a cell's area changes linearly to within a part in 100,000.
_LATTICE_STEP = 30_000


def hectares_at(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The area of a cell centred on each of these positions. Off the Earth it is NaN."""
    up, down, left, right = (
        ground_points(*grid.coordinates(rows + a, columns + b), grid.crs)
        for a, b in [(-0.25, 0), (0.25, 0), (0, -0.25), (0, 0.25)]
    )
    with np.errstate(invalid="ignore"):
        areas = 4 * np.linalg.norm(np.cross(down - up, right - left), axis=-1) / 10_000
    return np.where(np.isfinite(areas), areas, np.nan)


def cell_side(grid: Grid) -> float:
    """The side in metres of a square as large as the middle cell."""
    middle = hectares_at(grid, np.array([grid.height / 2]), np.array([grid.width / 2]))
    return float(np.nan_to_num(100 * middle[0] ** 0.5, nan=_LATTICE_STEP))


class CellAreas:
    """Each cell's hectares, interpolated from one lattice, since PROJ starts slowly in a thread."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self.side = grid, cell_side(grid)
        self._knots = [
            np.linspace(0.5, count - 0.5, min(count, 2 + int(count * self.side / _LATTICE_STEP)))
            for count in (grid.height, grid.width)
        ]
        self._lattice = self._exact(self._knots)

    def within(self, window: Window) -> np.ndarray:
        centres = [np.arange(*ends) + 0.5 for ends in window.toranges()]
        spans = [
            slice(np.searchsorted(knots, at[0], "right") - 1, np.searchsorted(knots, at[-1]) + 1)
            for at, knots in zip(centres, self._knots, strict=True)
        ]
        areas = self._lattice[*spans]
        if np.isnan(areas).any():  # the window reaches beyond the edge of the world
            return np.nan_to_num(self._exact(centres))
        down, across = (
            np.array([np.interp(at, knots[span], unit) for unit in np.eye(len(knots[span]))])
            for at, knots, span in zip(centres, self._knots, spans, strict=True)
        )
        return down.T @ areas @ across

    def _exact(self, axes: list[np.ndarray]) -> np.ndarray:
        rows, columns = np.meshgrid(*axes, indexing="ij")
        return hectares_at(self._grid, rows.ravel(), columns.ravel()).reshape(rows.shape)


def polygon_hectares(edges: np.ndarray, starts: np.ndarray, crs: CRS) -> np.ndarray:
    """Areas from short edges, as `edges_of` gives them. They may hold 180° or a pole."""
    x, y = reproject_points(edges[:, ::2], edges[:, 1::2], crs, _EQUAL_AREA)
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    run = x[:, 1] - x[:, 0]
    run -= _EQUATOR * np.round(run / _EQUATOR)
    base = y[starts[owners], 0]
    round_a_pole = np.abs(np.bincount(owners, run)) > _EQUATOR / 2
    height = y.mean(axis=1) - np.where(round_a_pole[owners], np.copysign(_POLE, base), base)
    return np.abs(np.bincount(owners, run * height, len(starts) - 1)) / 10_000
