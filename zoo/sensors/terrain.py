"""Slope and aspect from a DEM, in true ground distances and against true north."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rasterio.windows import Window

from zoo.data.areas import cell_side
from zoo.data.grid import Grid
from zoo.data.ground import ground_points, parse_crs, reproject_points
from zoo.data.halos import widened
from zoo.data.names import match_names
from zoo.data.options import as_names
from zoo.data.sampling import Places, visit_cells
from zoo.data.scene import Scene
from zoo.data.stack import Stack
from zoo.mapping.layers import Prepared, write_layers
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike
from zoo.runtime.jit import njit
from zoo.sensors.survey import only_band, opened, unit_of

UNITS = {
    "elevation": "m",
    "slope": "degree",
    "aspect": "degree",
    "northness": None,
    "eastness": None,
}
_METRES = {"m": 1.0, "ft": 0.3048, "cm": 0.01, "dm": 0.1}
_SPELLINGS = {"metre": "m", "meter": "m"}
_SPELLINGS |= dict.fromkeys(["foot", "feet", "us survey foot", "ftus", "us-ft"], "ft")
# Over so many metres, the scale and the bearing of a grid change linearly.
_LATTICE_STEP = 3000
# WGS 84: the square of the equator's radius over the pole's.
_TO_NORMAL = 1.006739496742


def prepare_terrain(
    dem: PathLike,
    out: PathLike,
    *,
    layers: str | Sequence[str] = tuple(UNITS),
    band: str | None = None,
    z_unit: str | None = None,
    nodata: Sequence[str | float] = (),
    jobs: int | None = None,
    overwrite: bool = False,
) -> Prepared:
    """Write `elevation`, `slope`, `aspect`, `northness` and `eastness`, by Horn's method.

    Aspect is the way that the slope faces, in degrees clockwise from true north. On flat ground
    it is 0, as are its cosine and sine, `northness` and `eastness`. Cells at an edge or beside a
    gap use the neighbours that they have.

    Parameters
    ----------
    layers
        Those to write.
    band
        The DEM's band, if it has several.
    z_unit
        That of its heights: "m", "ft", "dm" or "cm". By default the file's own, or metres.
    """
    names = match_names(as_names(layers) or ["*"], list(UNITS), "--layers", "the terrain's layers")
    with opened(dem, nodata, jobs) as stack:
        relief = _Relief(stack, band, z_unit)
        stack.halo = 1

        def compute(window: Window, values: np.ndarray) -> np.ndarray:
            east, north = relief.gradient(window, values[0])
            steepness = np.sqrt(east * east + north * north)
            length = np.maximum(steepness, np.float32(1e-30))
            formulas = {
                "elevation": lambda: values[0, 1:-1, 1:-1] * relief.metres,
                "slope": lambda: np.degrees(np.arctan(steepness)),
                "aspect": lambda: _bearing(0 - east, 0 - north),
                "northness": lambda: 0 - north / length,
                "eastness": lambda: 0 - east / length,
            }
            return np.array([formulas[name]() for name in names], np.float32)

        empty = f"{dem} is all nodata. Check the file, and --nodata."
        units = [UNITS[name] for name in names]
        return write_layers(
            stack,
            names,
            compute,
            out,
            if_empty=empty,
            units=units,
            classes=["aspect"],  # the mean of 359° and 1° would face south
            overwrite=overwrite,
        )


def slopes_at(dem: PathLike, x: np.ndarray, y: np.ndarray, crs: Any) -> np.ndarray:
    """In degrees, in the cells under these points. Off the DEM and on nodata they are NaN."""
    slopes = np.full(len(x), np.nan)
    with Stack(dem) as stack:
        relief, grid = _Relief(stack, None, None), stack.grid
        assert grid.crs is not None

        def fill(points: np.ndarray, window: Window, where: Places) -> None:
            heights = Scene(stack).read(widened(window, 1), stack.names)[0]
            steepness = np.hypot(*relief.gradient(window, heights)[:, *where])
            slopes[points] = np.degrees(np.arctan(steepness))

        visit_cells(stack, grid.cells(*reproject_points(x, y, parse_crs(crs), grid.crs)), fill)
    return slopes


class _Relief:
    """A stack's one band of heights, and how its grid lies on the ground."""

    def __init__(self, stack: Stack, band: str | None, z_unit: str | None) -> None:
        stack.select([only_band(stack, band)])
        self.grid, self.metres = stack.grid, _metres_in(stack, z_unit)
        self.step = int(np.clip(_LATTICE_STEP / cell_side(stack.grid), 1, 128))

    def gradient(self, window: Window, heights: np.ndarray) -> np.ndarray:
        """The rise for a metre east and north, from heights that have a halo of one cell."""
        rows, row_places = self._lattice(window.row_off, window.height, self.grid.height)
        columns, column_places = self._lattice(window.col_off, window.width, self.grid.width)
        nodes = _to_ground(self.grid, rows, columns) * self.metres
        left = column_places.astype(int)
        right, share = np.minimum(left + 1, len(columns) - 1), column_places - left
        nodes = (nodes[..., left] * (1 - share) + nodes[..., right] * share).astype(
            np.float32, order="C"
        )
        found = np.empty((2, window.height, window.width), np.float32)
        _horn(np.ascontiguousarray(heights, np.float32), nodes, row_places, found)
        return found

    def _lattice(self, start: int, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Nodes that are the same for any window, and each cell's place among them."""
        end = start + count
        nodes = np.unique(
            np.arange(start - start % self.step, end + self.step, self.step).clip(max=size - 1)
        )
        return nodes, np.interp(np.arange(start, end), nodes, np.arange(len(nodes)))


def _to_ground(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """As (row, 4, column): the matrices from rises by column and row to those east and north."""
    at = np.meshgrid(rows + 0.5, columns + 0.5, indexing="ij")
    offsets = np.array([[0, 0, 0, -0.25, 0.25], [0, -0.25, 0.25, 0, 0]])[..., None]
    places = np.reshape(at, (2, 1, -1)) + offsets
    points = ground_points(*grid.coordinates(*places.reshape(2, -1)), grid.crs).reshape(5, -1, 3)
    with np.errstate(invalid="ignore", divide="ignore"):
        up = points[0] * [1, 1, _TO_NORMAL]
        east = np.cross([0, 0, 1], up)
        axes = np.array([east, np.cross(up, east)])
        axes /= np.linalg.norm(axes, axis=-1, keepdims=True)
        (a, b), (c, d) = np.einsum("spx,apx->sap", 2 * (points[2::2] - points[1::2]), axes)
        inverse = np.array([d, -b, -c, a]) / (a * d - b * c)
    return inverse.reshape(4, len(rows), len(columns)).transpose(1, 0, 2)


@njit(nogil=True, cache=True)
def _horn(z: np.ndarray, nodes: np.ndarray, row_places: np.ndarray, found: np.ndarray) -> None:
    across, down = np.empty((2, found.shape[2]), np.float32)
    for i in range(found.shape[1]):
        above, own, below = z[i], z[i + 1], z[i + 2]
        for j in range(len(across)):
            left_to_right = above[j + 2] - above[j] + (below[j + 2] - below[j])
            top_to_bottom = below[j] - above[j] + (below[j + 2] - above[j + 2])
            across[j] = (left_to_right + 2 * (own[j + 2] - own[j])) / 8 + 0 * own[j + 1]
            down[j] = (top_to_bottom + 2 * (below[j + 1] - above[j + 1])) / 8
        for j in range(len(across)):
            if np.isnan(across[j] + down[j]) and not np.isnan(own[j + 1]):
                around = z[i : i + 3, j : j + 3]
                across[j], down[j] = _with_gaps(around), _with_gaps(around.T)
        node = int(row_places[i])
        first, second = nodes[node], nodes[min(node + 1, len(nodes) - 1)]
        share = np.float32(row_places[i] - node)
        for axis in range(2):
            k = 2 * axis
            for j in range(len(across)):
                by_column = first[k, j] + share * (second[k, j] - first[k, j])
                by_row = first[k + 1, j] + share * (second[k + 1, j] - first[k + 1, j])
                found[axis, i, j] = by_column * across[j] + by_row * down[j]


@njit(nogil=True, cache=True)
def _with_gaps(around: np.ndarray) -> float:
    """Horn's rise from left to right, from the differences that there are. A plane's is exact."""
    total = weights = 0.0
    for row in range(3):
        left, middle, right = around[row, 0], around[row, 1], around[row, 2]
        for rise in ((right - left) / 2.0, (right - middle) / 1.0, (middle - left) / 1.0):
            if not np.isnan(rise):
                total += rise * (1 + (row == 1))
                weights += 1 + (row == 1)
                break
    return total / weights if weights else 0.0


def _bearing(east: np.ndarray, north: np.ndarray) -> np.ndarray:
    degrees = np.degrees(np.arctan2(east, north))
    degrees += (degrees < 0) * np.float32(360)
    return degrees * (degrees < 360)  # a hair west of north rounds up to 360


def _metres_in(stack: Stack, z_unit: str | None) -> float:
    unit = (z_unit or unit_of(stack, stack.names[0])).lower()
    unit = _SPELLINGS.get(unit, _SPELLINGS.get(unit.removesuffix("s"), unit))
    crs = stack.grid.crs
    if unit in _METRES:
        return _METRES[unit]
    if z_unit:
        raise InputError(f"--z-unit cannot be {z_unit!r}. Choose m, ft, dm or cm.")
    if unit:
        raise InputError(
            f"{stack.files[0]} has heights in {unit!r}. Give --z-unit m, ft, dm or cm."
        )
    if crs is not None and "foot" in crs.axis_info[-1].unit_name:
        raise InputError(
            f"{stack.files[0]} lies on a grid in feet, and does not state the unit of its heights. "
            "Give --z-unit ft or --z-unit m."
        )
    return 1.0
