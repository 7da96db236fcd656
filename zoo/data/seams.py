"""Polygons that meet the antimeridian, a pole or the edge of a projection.

`turn` is once round the Earth in the unit of the longitudes: 360, or 400 in grads.
"""

import numpy as np
import shapely
from pyproj import CRS
from shapely.affinity import translate

from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, reproject_points, turn_of
from zoo.data.outlines import in_cells, only_polygons
from zoo.runtime.errors import InputError

# An edge that passes 180° within this share of a turn does so. Beyond the second, it does not.
_SURELY_CROSSES, _SURELY_GOES_ROUND = 10 / 360, 60 / 360
_HAIR = 1e-9  # keeps a corner on its own side of a seam
_STEP = 0.02 / 360  # of a turn: about 2 km


def split_at_seam(shapes: np.ndarray, turn: float, label: str) -> np.ndarray:
    """Polygons as a file has them, where an edge from 179° to -179° means the short way."""
    shapes = shapes.copy()
    for i in _wide(shapes, turn):
        if any(_crosses(ring, turn, label) for ring in _rings(shapes[i])):
            shapes[i] = _unwrapped(shapes[i], turn)
    return shapes


def on_grid(shapes: np.ndarray, crs: CRS, grid: Grid) -> np.ndarray:
    """Valid polygons with short edges, with a grid's (row, column) as their coordinates.

    What lies far off the grid is cut away, since a projection folds or loses it.
    """
    assert grid.crs is not None
    if crs == grid.crs and not grid.turn:
        return in_cells(shapes, grid)
    globe = grid.crs if grid.crs.is_geographic else LON_LAT
    turn, spherical = turn_of(globe), _reprojected(shapes, crs, globe)
    west, south, east, north = reach = _reach(grid, globe)
    left, bottom, right, top = shapely.bounds(spherical).T
    with np.errstate(invalid="ignore"):
        shift = turn * np.round((left + right - west - east) / 2 / turn)
        left, right = left - shift, right - shift
        placed = np.isfinite(left + bottom + right + top)
        narrow = right - left < turn / 2
    inside = narrow & (left >= west) & (right <= east) & (bottom >= south) & (top <= north)
    apart = (bottom > north) | (top < south) | (left > east) | (right < west)
    result = np.full(len(shapes), shapely.Polygon())
    result[inside] = _reprojected(shapes[inside], crs, grid.crs)
    for i in np.flatnonzero(placed & ~inside & ~(narrow & apart)):
        jumps = any((np.abs(np.diff(ring[:, 0])) > turn / 2).any() for ring in _rings(spherical[i]))
        whole = _unwrapped(spherical[i], turn) if jumps else only_polygons(spherical[i])
        near = shapely.segmentize(_within(whole, reach, turn), _STEP * turn)
        result[i] = _reprojected(near, globe, grid.crs)
    return in_cells(result, grid)


def _reach(grid: Grid, globe: CRS) -> tuple[float, float, float, float]:
    """Bounds on the globe, well around the grid, within which its CRS has no seam."""
    assert grid.crs is not None
    turn, axes = turn_of(globe), (np.linspace(0, count, 33) for count in (grid.height, grid.width))
    lon, lat = reproject_points(*grid.coordinates(*np.meshgrid(*axes)), grid.crs, globe)
    middle = lon[16, 16] if grid.turn and np.isfinite(lon[16, 16]) else _central_meridian(grid.crs)
    world = np.array([[middle - turn / 2, -turn / 4], [middle + turn / 2, turn / 4]])
    low, high = world + np.array([[_HAIR], [-_HAIR]])
    if np.isfinite(lon + lat).all():
        points = np.stack([lon - turn * np.round((lon - middle) / turn), lat], axis=-1)
        steps = [np.abs(np.diff(points, axis=axis)).max(axis=(0, 1)) for axis in (0, 1)]
        margin = 2 * np.maximum(*steps) + turn / 360
        low = np.maximum(low, points.min(axis=(0, 1)) - margin)
        high = np.minimum(high, points.max(axis=(0, 1)) + margin)
    return low[0], low[1], high[0], high[1]


def _central_meridian(crs: CRS) -> float:
    projected = crs.source_crs if crs.is_bound and crs.source_crs else crs
    parameters = projected.coordinate_operation.params if projected.coordinate_operation else []
    meridians = (each for each in parameters if each.name.startswith("Longitude of"))
    return next((np.degrees(float(m.value) * m.unit_conversion_factor) for m in meridians), 0.0)


def _wide(shapes: np.ndarray, turn: float) -> np.ndarray:
    left, _, right, _ = shapely.bounds(shapes).T
    return np.flatnonzero((right - left > turn / 2) & (right - left < 2 * turn))


def _rings(shape: shapely.Geometry) -> list[np.ndarray]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(_parts(shape))]


def _parts(shape: shapely.Geometry) -> np.ndarray:
    parts = shapely.get_parts(shapely.get_parts(shape))
    return parts[(shapely.get_dimensions(parts) == 2) & ~shapely.is_empty(parts)]


def _crosses(ring: np.ndarray, turn: float, label: str) -> bool:
    short_ways = np.abs(1 - np.abs(np.diff(ring[:, 0])) / turn)
    jumps = short_ways[(short_ways > _HAIR) & (short_ways < _SURELY_GOES_ROUND)]
    if not len(jumps):
        # From 180° to -180° is the side of a belt or a cap, unless the ring then overlaps itself.
        return bool((short_ways <= _HAIR).any()) and not shapely.LinearRing(ring).is_simple
    may_be_a_belt = len(ring) <= 5 and np.ptp(ring[:, 1]) > turn / 9
    if jumps.max() > _SURELY_CROSSES or may_be_a_belt:
        raise InputError(
            f"{label} has an edge from longitude {ring[:, 0].min():g} to {ring[:, 0].max():g}, "
            "which may go either way round the Earth. Add a vertex along it, or split the "
            "polygon at 180°."
        )
    return True


def _unwrapped(shape: shapely.Geometry, turn: float) -> shapely.Geometry:
    """Valid, and within half a turn of longitude 0."""

    def region(ring: np.ndarray) -> shapely.Geometry:
        lon, lat = np.unwrap(ring[:, 0], period=turn), ring[:, 1]
        if abs(lon[-1] - lon[0]) > turn / 2:  # it goes round a pole
            pole = np.copysign(turn / 4, lat.mean())
            lon, lat = np.append(lon, lon[[-1, 0]]), np.append(lat, [pole, pole])
        polygon = only_polygons(shapely.Polygon(np.column_stack([lon, lat])))
        return _within(polygon, (-turn / 2, -turn / 4, turn / 2, turn / 4), turn)

    regions = ([region(ring) for ring in _rings(part)] for part in _parts(shape))
    return shapely.union_all([shell - shapely.union_all(holes) for shell, *holes in regions])


def _within(shape: shapely.Geometry, bounds: tuple, turn: float) -> shapely.Geometry:
    """The parts inside the bounds, at whichever turn of longitude they are written."""
    box = shapely.box(*bounds)
    parts = [translate(shape, turns * turn) & box for turns in range(-2, 3)]
    return only_polygons(shapely.union_all(parts))


def _reprojected(shapes: np.ndarray, source: CRS, target: CRS) -> np.ndarray:
    return shapely.transform(
        shapes, lambda xy: np.column_stack(reproject_points(xy[:, 0], xy[:, 1], source, target))
    )
