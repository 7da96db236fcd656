"""The output's grid, from a box, another raster or the area that all inputs cover."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from affine import Affine
from pyproj import Transformer

from zoo.data.cubes.writer import check_cube_grid
from zoo.data.grid import SAME_CELL, Grid
from zoo.data.ground import LON_LAT
from zoo.data.options import as_numbers
from zoo.data.sources.base import Source
from zoo.data.sources.inputs import first_sources
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike

RESOLUTION = 0.1
Box = tuple[float, float, float, float]


def output_grid(
    sources: Sequence[Source], bounds: Any, resolution: float | None, like: PathLike | None
) -> Grid:
    if like is not None:
        if bounds is not None or resolution is not None:
            raise InputError("--like gives the whole grid. Leave out --bounds and --resolution.")
        grid = first_sources(like, cubes=True)[0].grid
        check_cube_grid(grid)
        return grid
    size = RESOLUTION if resolution is None else resolution
    if not 0 < size <= 10:
        raise InputError(
            f"--resolution cannot be {size:g}. It is in degrees, up to 10. For a grid in metres, "
            "use --like."
        )
    box = _shared_box(sources) if bounds is None else _parsed(bounds)
    # A given box is covered whole. Of the inputs' area, cells whose centre is outside are not.
    slack = SAME_CELL if bounds is not None else 0.5 + SAME_CELL
    west, east = _edges(box[0] / size, box[2] / size, slack)
    south, north = _edges(box[1] / size, box[3] / size, slack)
    corner = round(west * size, 10), round(north * size, 10)
    width = min(east - west, math.ceil(360 / size - SAME_CELL))
    return Grid(LON_LAT, Affine(size, 0, corner[0], 0, -size, corner[1]), north - south, width)


def _edges(low: float, high: float, slack: float) -> tuple[int, int]:
    first, last = math.floor(low + slack), math.ceil(high - slack)
    return (first, last) if first < last else (math.floor(low), math.floor(low) + 1)


def _parsed(bounds: Any) -> Box:
    numbers = as_numbers(bounds, "--bounds")
    if len(numbers) == 4:
        west, south, east, north = numbers
        if -90 <= south < north <= 90 and -180 <= min(west, east) < max(west, east) <= 360:
            return _eastward(west, south, east, north)
    raise InputError(
        f"--bounds cannot be {bounds!r}. Give west, south, east and north in degrees, such as "
        "-74,-34,-34,6."
    )


def _eastward(west: float, south: float, east: float, north: float) -> Box:
    """East is above west, which lies within ±180."""
    width = east - west + 360 * (east < west)
    west = -180 if width > 360 - 1e-6 else (west + 180) % 360 - 180
    return west, max(south, -90), west + min(width, 360), min(north, 90)


def _shared_box(sources: Sequence[Source]) -> Box:
    boxes = sorted(((_box_of(s), s.label) for s in sources), key=lambda b: b[0][2] - b[0][0])
    (west, south, east, north), smallest = boxes[0]
    for (left, bottom, right, top), label in boxes[1:]:
        south, north = max(south, bottom), min(north, top)
        if right - left < 360:
            turn = 360 * round((west + east - left - right) / 720)
            west, east = max(west, left + turn), min(east, right + turn)
        if west >= east or south >= north:
            raise InputError(
                f"{label} does not overlap the area of {smallest} and the other inputs. Check "
                "that all cover the same place, and that their CRSs are right."
            )
    return _eastward(west, south, east, north)


def _box_of(source: Source) -> Box:
    grid = source.grid
    if grid.crs is None:
        raise InputError(f"{source.label} has no CRS. Give it one with .rio.write_crs().")
    x, y = grid.coordinates(*np.meshgrid([0, grid.height], [0, grid.width]))
    box = x.min(), y.min(), x.max(), y.max()
    if not grid.crs.is_geographic or grid.crs.is_derived:
        box = Transformer.from_crs(grid.crs, LON_LAT, always_xy=True).transform_bounds(*box)
    if not np.isfinite(box).all():
        raise InputError(f"{source.label} reaches beyond the Earth's edge. Give --bounds.")
    return _eastward(*map(float, box))
