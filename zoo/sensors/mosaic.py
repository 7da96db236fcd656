"""One grid for scenes that each have their own."""

from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from zoo.data.grid import Grid
from zoo.data.ground import reproject_points
from zoo.data.stack import Stack
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike

# A grid may be so many times as large as its scenes together. Beyond that they are far apart.
_MOST_EMPTY = 20


def common_grid(grids: Sequence[Grid], like: PathLike | None = None) -> Grid:
    """That of the raster `like`, or else the first one's, grown to hold them all."""
    if like is not None:
        with Stack(like) as stack:
            return stack.grid
    first, spans = grids[0], []
    for grid in grids:
        places = np.round(lattice_on(first, grid, 9), 3)
        spans.append([np.floor(places.min(axis=1)), np.ceil(places.max(axis=1))])
    starts, ends = np.transpose(spans, (1, 0, 2))
    (top, left), (height, width) = starts.min(axis=0), ends.max(axis=0) - starts.min(axis=0)
    if not height * width < _MOST_EMPTY * np.prod(ends - starts, axis=1).sum():
        raise InputError(
            "The scenes lie far apart. Give those of one area, or a raster of that area as --like."
        )
    return first.part(Window(int(left), int(top), int(width), int(height)))


def lattice_on(target: Grid, grid: Grid, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns in `target` of count × count points that span `grid`."""
    lattice = np.meshgrid(np.linspace(0, grid.height, count), np.linspace(0, grid.width, count))
    x, y = grid.coordinates(*(axis.ravel() for axis in lattice))
    if grid.crs is not None and target.crs is not None:
        x, y = reproject_points(x, y, grid.crs, target.crs)
    return target.positions(x, y)
