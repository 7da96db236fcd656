"""Where a table's rows lie: from its geometry or from two of its columns."""

import re
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, circles, crs_name, parse_crs, reproject_points
from zoo.data.tables.degrees import read_coordinate
from zoo.data.tables.misplaced import repair_onto, slipped
from zoo.data.tables.table import Table
from zoo.runtime.errors import InputError

_DEGREE_COLUMNS = [("lon", "lat"), ("longitude", "latitude"), ("long", "lat"), ("lng", "lat")]
_OTHER_COLUMNS = [("x", "y"), ("easting", "northing")]
_EASTWARD = r"(?:.*[_ .])?(?:lon|long|lng|longitude|east|easting)(?:[_ .(].*)?"
_NORTHWARD = r"(?:.*[_ .])?(?:lat|latitude|north|northing)(?:[_ .(].*)?"
POLYGONAL = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


@dataclass(frozen=True)
class Locations:
    """A point for each row (NaN if it has none), and the rows' polygons if they have them."""

    x: np.ndarray
    y: np.ndarray
    crs: CRS | None
    polygons: np.ndarray | None = None
    columns: tuple[str, str] | None = None

    @property
    def known(self) -> np.ndarray:
        return np.isfinite(self.x) & np.isfinite(self.y)

    def to(self, crs: CRS, owner: str) -> Locations:
        if (source := self.crs) is None:
            raise InputError(
                f"The CRS of the coordinates in {owner} is unknown. Give it with --crs: EPSG:4326 "
                f"for longitude and latitude, or {crs_name(crs)!r} if that is what they are in."
            )
        polygons = self.polygons
        if polygons is not None:
            polygons = shapely.transform(
                polygons,
                lambda xy: np.column_stack(reproject_points(xy[:, 0], xy[:, 1], source, crs)),
            )
        return Locations(
            *reproject_points(self.x, self.y, source, crs), crs, polygons, self.columns
        )

    def footprints(self, radius: np.ndarray | None) -> np.ndarray | None:
        """Circles where a radius in metres is given, else the rows' own polygons, else None."""
        if radius is None or self.crs is None:
            return self.polygons
        drawn = self.known & (radius > 0)
        polygons = np.full(len(drawn), shapely.Polygon())
        outlines = circles(self.x[drawn], self.y[drawn], radius[drawn], self.crs)
        polygons[drawn] = shapely.polygons(outlines)
        return polygons


def locate(
    table: Table, x: str | None, y: str | None, crs: str | None, target: str | None = None
) -> Locations | None:
    """The rows' locations, or None if the table shows none. A `target` named y is no northing."""
    if (x is None) != (y is None):
        raise InputError("Only one of --x and --y is given. Give both.")
    stated = None if crs is None else parse_crs(crs)
    if x is not None and y is not None:
        columns = table.name(x, "--x"), table.name(y, "--y")
    elif table.geometry is not None:
        return _from_geometry(table, stated)
    elif (found := usual_coordinates(table, stated)) and target not in found:
        columns = found
    else:
        return None
    lower_case = tuple(name.lower() for name in columns)
    if columns[0] == columns[1]:
        raise InputError(f"--x and --y are both {columns[0]!r}. Give each its own column.")
    if re.fullmatch(_NORTHWARD, lower_case[0]) and re.fullmatch(_EASTWARD, lower_case[1]):
        raise InputError(
            f"--x is the latitude or northing, {columns[0]!r}. Swap --x and --y or, if the header "
            f"of {table.label} has the two the wrong way round, correct it there."
        )
    if stated is None and lower_case in _DEGREE_COLUMNS:
        stated = LON_LAT
    east, north = read_coordinate(table, columns[0], "EW"), read_coordinate(table, columns[1], "NS")
    return _checked(Locations(east, north, stated, None, columns), table)


def usual_coordinates(table: Table, crs: CRS | None = None) -> tuple[str, str] | None:
    projected = crs is not None and crs.is_projected
    for x, y in _OTHER_COLUMNS if projected else _DEGREE_COLUMNS + _OTHER_COLUMNS:
        if (x_column := table.find(x)) and (y_column := table.find(y)):
            return x_column, y_column
    if crs is not None:
        raise InputError(
            f"--crs is given, but {table.label} shows no coordinates in it. Name their columns "
            "with --x and --y."
        )
    return None


def check_on_the_raster(
    located: Locations, placed: Locations, cells: np.ndarray, grid: Grid, owner: str, raster: str
) -> None:
    """Refuse points that all miss the grid, or mostly do by a slip that hides among the rest."""
    on, known = int((cells >= 0).sum()), int(located.known.sum())
    if on and on >= known / 2:
        return
    assert located.crs is not None
    words, repaired = repair_onto(grid, located.x, located.y, located.crs)
    if on and repaired < 0.9 * known:
        return
    remedy = "Check --crs, --x and --y, and that the raster covers the plots."
    if repaired:
        remedy = f"{'They' if repaired == known else f'{repaired:,}'} would be with {words}."
    x, y = grid.coordinates(np.array([0, grid.height]), np.array([0, grid.width]))
    first = int(np.argmax(located.known & (cells < 0)))
    amount = (
        f"Only {on:,} of the {known:,} plots of {owner} lie" if on else f"No plot of {owner} lies"
    )
    raise InputError(
        f"{amount} on {raster}. In the raster's CRS it spans x {x.min():.8g} to {x.max():.8g} and "
        f"y {y.min():.8g} to {y.max():.8g}, while data row {first + 1} is at "
        f"({placed.x[first]:.8g}, {placed.y[first]:.8g}). {remedy}"
    )


def _from_geometry(table: Table, stated: CRS | None) -> Locations:
    own = table.geometry.crs
    if stated is None and own is not None:
        stated = parse_crs(own, table.label)
    elif stated is not None and own is not None and not stated.equals(own, ignore_axis_order=True):
        raise InputError(
            f"{table.label} says that its CRS is {crs_name(own)}, but --crs says "
            f"{crs_name(stated)}. Leave out --crs, or correct the file."
        )
    shapes = table.geometry.to_numpy().copy()
    shapes[shapely.is_empty(shapes)] = None
    polygonal = np.isin(shapely.get_type_id(shapes), POLYGONAL)
    polygons = None
    if polygonal.any():
        polygons = shapely.make_valid(np.where(polygonal, shapes, shapely.Polygon()))
    centres = shapely.centroid(shapes)
    return _checked(
        Locations(shapely.get_x(centres), shapely.get_y(centres), stated, polygons), table
    )


def _checked(located: Locations, table: Table) -> Locations:
    if table.settled is None:
        located.x[slipped(located.x, located.y, located.crs, table.label)] = np.nan
    if not located.known.any():
        raise InputError(f"No row of {table.label} has coordinates. Check --x and --y.")
    if located.crs is not None:
        _check_not_degrees(located, located.crs, table)
        lon, lat = reproject_points(located.x, located.y, located.crs, LON_LAT)
        impossible = located.known & ~((np.abs(lon) <= 360) & (np.abs(lat) <= 90))
        if impossible.sum() > located.known.sum() / 2:
            row = int(np.argmax(impossible))
            raise InputError(
                f"The point ({located.x[row]:.10g}, {located.y[row]:.10g}) in {table.label} cannot "
                f"be in {crs_name(located.crs)}. Correct --crs, or swap --x and --y."
            )
        located.x[impossible] = np.nan
    return located


def _check_not_degrees(located: Locations, crs: CRS, table: Table) -> None:
    """Degrees pass for metres, and would put all plots within a few of each other."""
    named = tuple(name.lower() for name in located.columns or ()) in _DEGREE_COLUMNS
    x, y = located.x[located.known], located.y[located.known]
    small = np.abs(x).max() <= 360 and np.abs(y).max() <= 90
    if small and crs.is_projected and (named or crs.utm_zone):
        raise InputError(
            f"The coordinates of {table.label} look like degrees, such as ({x[0]:.8g}, "
            f"{y[0]:.8g}), but their CRS is {crs_name(crs)}. Correct it to EPSG:4326."
        )
