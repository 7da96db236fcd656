"""The area that shots and soundings are clipped to: a box, polygons, or a raster's extent."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS, Transformer

from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, parse_crs, reproject_points
from zoo.data.sources.opening import open_sources
from zoo.data.tables import Table
from zoo.data.zones import are_polygons
from zoo.runtime.errors import InputError

_BOX = "Give west,south,east,north in degrees, a file of polygons, or a raster."


@dataclass(frozen=True)
class Area:
    """A box in degrees, which rules out most points cheaply, and the exact shape within it.

    West lies beyond east where the box crosses the antimeridian.
    """

    west: float = -180
    south: float = -90
    east: float = 180
    north: float = 90
    shape: Grid | shapely.Geometry | None = None
    crs: CRS = LON_LAT

    def __str__(self) -> str:
        return (
            f"longitude {self.west:.2f} to {self.east:.2f}, "
            f"latitude {self.south:.2f} to {self.north:.2f}"
        )

    def spans(self, lat: np.ndarray) -> np.ndarray:
        return (lat >= self.south) & (lat <= self.north)

    def contains(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        width = self.east - self.west + 360 * (self.east < self.west)
        inside = (np.abs(lon) <= 180) & self.spans(lat)
        if width < 360:
            inside[inside] = (lon[inside] - self.west) % 360 <= width
        if self.shape is not None:
            x, y = reproject_points(lon[inside], lat[inside], LON_LAT, self.crs)
            if isinstance(self.shape, Grid):
                inside[inside] = self.shape.cells(x, y) >= 0
            else:
                shapely.prepare(self.shape)
                # A file in degrees may count its longitudes from -180 or from 0.
                turns = (0, -360, 360) if self.crs.is_geographic else (0,)
                hits = [shapely.intersects_xy(self.shape, x + turn, y) for turn in turns]
                inside[inside] = np.logical_or.reduce(hits)
        return inside


def read_area(area: Any) -> Area:
    if area is None:
        return Area()
    if isinstance(area, shapely.Geometry):
        return _polygons(np.array([area]), LON_LAT, "--area")
    if hasattr(area, "to_frame") and hasattr(area, "crs"):
        area = area.to_frame("geometry")
    if not isinstance(area, str | os.PathLike | pd.DataFrame):
        return _box(area)
    if isinstance(area, str) and not Path(area).exists() and not any(map(str.isalpha, area)):
        return _box(area.replace(",", " ").split())
    if are_polygons(area):
        table = Table.read(area)
        if table.geometry is None:
            raise InputError(f"{table.label} has no polygons for --area. {_BOX}")
        if table.geometry.crs is None:
            raise InputError(f"{table.label} has no CRS. Assign it in a GIS, and save it again.")
        crs = parse_crs(table.geometry.crs, table.label)
        return _polygons(table.geometry.to_numpy(), crs, table.label)
    grid = open_sources(area)[0].grid
    assert grid.crs is not None
    x, y = grid.coordinates(np.array([0, 0, 1, 1]) * grid.height, np.array([0, 1] * 2) * grid.width)
    return _around(grid, (x.min(), y.min(), x.max(), y.max()), grid.crs, str(area))


def _box(numbers: Any) -> Area:
    try:
        west, south, east, north = map(float, numbers)
    except TypeError, ValueError:
        raise InputError(f"--area is not four numbers. {_BOX}") from None
    if not (-90 <= south < north <= 90 and -180 <= west <= 360 and -180 <= east <= 360):
        raise InputError(f"--area {west:g},{south:g},{east:g},{north:g} is no box on Earth. {_BOX}")
    if east < west and (east - west) % 360 > 180:
        raise InputError(f"--area has its west, {west:g}, beyond its east, {east:g}. {_BOX}")
    return Area(west, south, east, north)


def _polygons(shapes: np.ndarray, crs: CRS, label: str) -> Area:
    shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    shape = shapely.union_all(shapes[shapely.area(shapes) > 0])
    if shape.is_empty:
        raise InputError(f"{label} has points or lines, but --area needs polygons. {_BOX}")
    return _around(shape, shape.bounds, crs, label)


def _around(
    shape: Grid | shapely.Geometry, bounds: tuple[float, float, float, float], crs: CRS, label: str
) -> Area:
    if crs.is_geographic and max(np.abs(bounds)) > 400:
        raise InputError(f"The coordinates of {label} cannot be in {crs.name}. Correct its CRS.")
    to_degrees = Transformer.from_crs(crs, LON_LAT, always_xy=True)
    west, south, east, north = to_degrees.transform_bounds(*bounds, densify_pts=100)
    width = east - west + 360 * (east < west)
    margin = 0.01 * max(width, north - south)  # edges bend between the points that were placed
    if not width < 180:  # corners of a map of the world may lie nowhere
        return Area(shape=shape, crs=crs)
    return Area(west - margin, south - margin, east + margin, north + margin, shape, crs)
