"""Polygons as edges on a grid."""

from typing import Any

import numpy as np
import shapely

from zoo.data.grid import Grid


def only_polygons(shapes: Any) -> Any:
    """Valid, and without points or lines. Parts that overlap count once."""
    # The default method would leave out the overlap. A buffer of 0 keeps only the polygons.
    return shapely.buffer(shapely.make_valid(shapes, method="structure", keep_collapsed=False), 0)


def in_cells(polygons: np.ndarray, grid: Grid) -> np.ndarray:
    """Polygons in the grid's CRS, with (row, column) as coordinates. Unplaceable ones are empty."""
    shapes = shapely.transform(polygons, lambda xy: np.column_stack(grid.positions(*xy.T)))
    with np.errstate(invalid="ignore"):
        shapes[~np.isfinite(shapely.area(shapes))] = shapely.Polygon()
    return shapes


def edges_of(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All edges as rows of two points, and where each polygon's start and the last one's end.

    Holes wind against their shell.
    """
    parts, owner_of_part = shapely.get_parts(shapely.normalize(polygons), return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    corners, ring_of_corner = shapely.get_coordinates(rings, return_index=True)
    joined = ring_of_corner[:-1] == ring_of_corner[1:]
    owners = owner_of_part[part_of_ring[ring_of_corner[:-1][joined]]]
    edges = np.hstack([corners[:-1], corners[1:]])[joined]
    return edges, np.searchsorted(owners, np.arange(len(polygons) + 1))
