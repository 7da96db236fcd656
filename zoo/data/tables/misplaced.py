"""Slips in coordinates, each known by the repair that puts the points where they belong."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pyproj import CRS

from zoo.data.grid import Grid
from zoo.data.ground import crs_name, reproject_points
from zoo.runtime.errors import warn

# In units of the points' median distance from their middle.
_FAR, _FAR_FOR_A_ZONE, _AMONG = 10, 20, 2.5
_FEWEST_POINTS = 5


@dataclass(frozen=True)
class Repair:
    """`words` end the sentence "They would be right with ..."."""

    words: str
    x: np.ndarray
    y: np.ndarray
    far: float = _FAR


def repairs(x: np.ndarray, y: np.ndarray, crs: CRS | None) -> Iterator[Repair]:
    yield Repair("x and y swapped", y, x)
    yield Repair("the other sign on x", -x, y)
    yield Repair("the other sign on y", x, -y)
    yield Repair("the other sign on both x and y", -x, -y)
    if crs is not None and (zone := crs.utm_zone):
        number, half = int(zone[:-1]), zone[-1]
        others = [((number + step - 1) % 60 + 1, half) for step in (-1, 1)]
        for other, side in [*others, (number, "S" if half == "N" else "N")]:
            source = CRS.from_epsg((32600 if side == "N" else 32700) + other)
            words = f"UTM zone {other}{side} ({crs_name(source)}) as their CRS"
            yield Repair(words, *reproject_points(x, y, source, crs), _FAR_FOR_A_ZONE)


def slipped(x: np.ndarray, y: np.ndarray, crs: CRS | None, owner: str) -> np.ndarray:
    """Which points are at 0,0 for want of a fix, or far from the rest by a slip. It warns."""
    faulty, rows = np.zeros(len(x), bool), np.flatnonzero(np.isfinite(x) & np.isfinite(y))

    def leave_out(found: np.ndarray, why: str) -> None:
        faulty[found] = True
        more = f" and {len(found) - 1:,} more" * (len(found) > 1)
        warn(f"In {owner}, data row {found[0] + 1}{more} count as having no coordinates: {why}")

    origin = (x[rows] == 0) & (y[rows] == 0)
    if origin.any() and _origin_is_a_gap(x[rows[~origin]], y[rows[~origin]], crs):
        leave_out(rows[origin], "they are at 0,0.")
        rows = rows[~origin]
    if len(rows) < _FEWEST_POINTS:
        return faulty
    middle_x, middle_y = np.median(x[rows]), np.median(y[rows])
    distance = np.hypot(x[rows] - middle_x, y[rows] - middle_y)
    radius = np.median(distance)
    rows, distance = rows[distance > _FAR * radius], distance[distance > _FAR * radius]
    for repair in repairs(x[rows], y[rows], crs) if len(rows) else ():
        among = np.hypot(repair.x - middle_x, repair.y - middle_y) < _AMONG * radius
        if len(found := rows[among & (distance > repair.far * radius) & ~faulty[rows]]):
            why = f"they lie far from the others, and would be among them with {repair.words}."
            leave_out(found, f"{why} Correct them there.")
    return faulty


def _origin_is_a_gap(x: np.ndarray, y: np.ndarray, crs: CRS | None) -> bool:
    """It is a place on a grid of points, and among points of a local system."""
    if not len(x) or ((x == 0).any() and (y == 0).any()):
        return False
    is_local = crs is None or not crs.is_geographic
    return not (is_local and np.hypot(x, y).min() <= np.hypot(np.ptp(x), np.ptp(y)))


def repair_onto(grid: Grid, x: np.ndarray, y: np.ndarray, crs: CRS) -> tuple[str, int]:
    """The repair that puts the most points on the grid, and how many it does."""
    assert grid.crs is not None
    moved = {r.words: reproject_points(r.x, r.y, crs, grid.crs) for r in repairs(x, y, crs)}
    # The raster's own CRS is the likeliest, so it wins a tie.
    moved = {f"--crs {crs_name(grid.crs)!r}": (x, y)} | moved
    counts = {words: int((grid.cells(*points) >= 0).sum()) for words, points in moved.items()}
    return max(counts.items(), key=lambda item: item[1])
