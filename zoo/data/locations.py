"""Where a table's rows lie: from its geometry or from two of its columns."""

from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from zoo.data.ground import LON_LAT, circles, crs_name, parse_crs, reproject_points
from zoo.data.tables import Table
from zoo.runtime.errors import InputError

_DEGREE_COLUMNS = [("lon", "lat"), ("longitude", "latitude"), ("long", "lat"), ("lng", "lat")]
_OTHER_COLUMNS = [("x", "y"), ("easting", "northing")]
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


def locate(table: Table, x: str | None, y: str | None, crs: str | None) -> Locations | None:
    """The rows' locations, or None if the table shows none."""
    if (x is None) != (y is None):
        raise InputError("Only one of --x and --y is given. Give both.")
    stated = None if crs is None else parse_crs(crs)
    if x is not None and y is not None:
        columns = table.name(x, "--x"), table.name(y, "--y")
    elif table.geometry is not None:
        return _from_geometry(table, stated)
    elif found := usual_coordinates(table, stated):
        columns = found
    else:
        return None
    lower_case = tuple(name.lower() for name in columns)
    if lower_case[::-1] in _DEGREE_COLUMNS:
        raise InputError("--x is the latitude. Give --x the longitude and --y the latitude.")
    if stated is None and lower_case in _DEGREE_COLUMNS:
        stated = LON_LAT
    located = Locations(table.numbers(columns[0]), table.numbers(columns[1]), stated, None, columns)
    return _checked(located, table)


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
    if not located.known.any():
        raise InputError(f"No row of {table.label} has coordinates. Check --x and --y.")
    if located.crs is not None:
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
