"""Coordinate systems, and true positions on the ground in any of them."""

from functools import lru_cache
from typing import Any

import numpy as np
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import ProjError

from zoo.runtime.errors import InputError

LON_LAT = CRS.from_epsg(4326)
_GEOCENTRIC = CRS.from_epsg(4978)
_ELLIPSOID = Geod(ellps="WGS84")


def parse_crs(crs: Any, owner: str = "--crs") -> CRS:
    """A CRS from an EPSG code, a PROJ string, WKT or another library's CRS."""
    try:
        parsed = _flat_crs(crs) if isinstance(crs, str) else _flat(CRS.from_user_input(crs))
    except ProjError as error:
        raise InputError(
            f"{owner}: the CRS {str(crs)!r} is unknown. Give an EPSG code such as EPSG:4326, "
            "a PROJ string or WKT."
        ) from error
    on_earth = parsed.ellipsoid and 6.3e6 < parsed.ellipsoid.semi_major_metre < 6.45e6
    if not (on_earth and (parsed.is_geographic or parsed.is_projected)):
        raise InputError(
            f"{owner}: the CRS {parsed.name!r} has no place on Earth. Give it a geographic or "
            "projected CRS, such as EPSG:4326."
        )
    return parsed


@lru_cache(maxsize=64)
def _flat_crs(text: str) -> CRS:
    return _flat(CRS.from_user_input(text))


def _flat(crs: CRS) -> CRS:
    """Without its heights, which would make one grid seem two."""
    return crs.to_2d() if len(crs.axis_info) > 2 and not crs.is_geocentric else crs


@lru_cache(maxsize=64)
def turn_of(crs: CRS) -> float:
    """How far x runs once round the Earth, in a geographic or cylindrical CRS. Else it is 0."""
    if crs.is_geographic:
        return round(2 * np.pi / crs.axis_info[0].unit_conversion_factor, 6)
    lon, lat = np.meshgrid(np.arange(-175.0, 180, 10), [0.0, 40.0])
    x, _ = reproject_points(lon, lat, LON_LAT, crs)
    if not (np.isfinite(x).all() and np.allclose(x[0], x[1], rtol=0, atol=1e-3)):
        return 0
    return 36 * abs(float(np.median(np.diff(x[0]))))


def crs_name(crs: CRS) -> str:
    authority = crs.to_authority()
    return ":".join(authority) if authority else crs.to_string()


@lru_cache(maxsize=64)
def _transformer(source: CRS, target: CRS) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def reproject_points(
    x: np.ndarray, y: np.ndarray, source: CRS, target: CRS
) -> tuple[np.ndarray, np.ndarray]:
    """Points in another CRS. Those that it cannot hold become infinite."""
    return (x, y) if source == target else _transformer(source, target).transform(x, y)


def ground_points(x: np.ndarray, y: np.ndarray, crs: Any) -> np.ndarray:
    """Points, one a row, whose Euclidean distances are metres on the ground.

    They are geocentric, so they hold across the antimeridian and at the poles. A chord is within
    0.1% of its arc up to 1,000 km. Without a CRS the coordinates are taken as planar.
    """
    if crs is None:
        return np.column_stack([x, y]).astype(float)
    to_centre = _transformer(parse_crs(crs), _GEOCENTRIC)
    return np.column_stack(to_centre.transform(x, y, np.zeros(len(x))))


def metric_crs(x: np.ndarray, y: np.ndarray, crs: CRS) -> CRS:
    """`crs` if its units are ground metres at these points (to 1%), else a local one that is."""
    points = ground_points(x, y, crs)
    if crs.is_projected:
        steps = [
            np.linalg.norm(ground_points(x + dx, y + dy, crs) - points, axis=1)
            for dx, dy in [(1, 0), (0, 1), (0.5**0.5, 0.5**0.5)]
        ]
        if np.abs(np.array(steps) - 1).max() < 0.01:
            return crs
    lon, lat = _transformer(_GEOCENTRIC, LON_LAT).transform(*points.mean(axis=0))[:2]
    return CRS(f"+proj=aeqd +lat_0={lat:.1f} +lon_0={lon:.1f} +datum=WGS84 +units=m")


def circles(x: np.ndarray, y: np.ndarray, radius: np.ndarray, crs: CRS) -> np.ndarray:
    """Outlines, shaped (point, corner, 2), of circles with a ground radius in metres."""
    corners = 32
    angle = 2 * np.pi / corners
    equal_area_radius = radius * np.sqrt(angle / np.sin(angle))
    lon, lat = reproject_points(x, y, crs, LON_LAT)
    bearings = np.degrees(angle * np.arange(corners))
    rays = np.broadcast_arrays(lon[:, None], lat[:, None], bearings, equal_area_radius[:, None])
    lon, lat, bearings, lengths = (ray.copy() for ray in rays)
    lon, lat, _ = _ELLIPSOID.fwd(lon, lat, bearings, lengths)
    return np.stack(reproject_points(lon, lat, LON_LAT, crs), axis=-1)
