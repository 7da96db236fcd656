"""Zones to sum a map over: polygons, a raster's classes, or bins of a band."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from zoo.data.areas import polygon_hectares
from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, parse_crs, reproject_points, turn_of
from zoo.data.names import match_names
from zoo.data.outlines import edges_of, only_polygons
from zoo.data.schema import label_of
from zoo.data.seams import on_grid, split_at_seam
from zoo.data.sources.entries import split_name
from zoo.data.sources.inputs import band_names, first_sources
from zoo.data.tables import VECTORS, Table, is_table
from zoo.data.tables.locations import POLYGONAL
from zoo.data.warping import Alignment
from zoo.runtime.errors import InputError, choices, listing, warn

WHOLE = "all"
MOST_ZONES = 200_000
_USUAL_NAMES = ("zone", "name", "zone_name")
_OFF_THE_MAP = (
    "No zone of {} lies on the map. Check that both cover the same place, and that their CRSs "
    "are right."
)
# A straight edge bends in another CRS, so none is left longer than this many metres.
_LONGEST_EDGE = 2000


@dataclass(frozen=True, eq=False)
class Polygons:
    """Zones that may overlap. `shapes` and `edges` have a grid's (row, column) as coordinates."""

    names: list[str]
    hectares: np.ndarray
    shapes: np.ndarray
    edges: np.ndarray
    starts: np.ndarray

    @classmethod
    def read(cls, source: Any, column: str | None, grid: Grid) -> Polygons:
        layer, file = (None, source) if isinstance(source, pd.DataFrame) else split_name(source)
        table = Table.read(file, layer)
        if table.geometry is None:
            raise InputError(
                f"{table.label} has no polygons. Give --zones a GeoPackage, Shapefile or GeoJSON, "
                "or a raster."
            )
        if table.geometry.crs is None:
            raise InputError(f"{table.label} has no CRS. Assign it in a GIS, and save it again.")
        assert grid.crs is not None
        crs = parse_crs(table.geometry.crs, table.label)
        codes, names = pd.factorize(_zone_names(table, column))
        if len(names) > MOST_ZONES:
            raise InputError(f"{table.label} has over {MOST_ZONES:,} zones. Split the file.")
        # Before edges are cut: metres taken as degrees would make millions of them.
        _check_coordinates(table, crs)
        shapes = _polygons(table, crs)
        if len(names) < len(shapes):
            rows = pd.Series(codes).groupby(codes).indices.values()
            shapes = np.array([shapely.union_all(shapes[each]) for each in rows])
        metres = 111_320 if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
        shapes = shapely.segmentize(shapes, _LONGEST_EDGE / metres)
        hectares = polygon_hectares(*edges_of(shapes), crs)
        shapes = on_grid(shapes, crs, grid)
        if not shapely.intersects(shapes, shapely.box(0, 0, grid.height, grid.width)).any():
            raise InputError(_OFF_THE_MAP.format(table.label))
        return cls(list(names), hectares, shapes, *edges_of(shapes))


@dataclass(frozen=True)
class Classes:
    """Zones from one band of a raster: its whole numbers or, with `edges`, bins of its values."""

    raster: str
    band: str
    edges: tuple[float, ...] = ()

    @classmethod
    def read(cls, raster: Any, band: str | None, edges: Sequence[float], grid: Grid) -> Classes:
        names = band_names(raster)
        if not Alignment(first_sources(raster)[0].grid, grid).overlaps():
            raise InputError(_OFF_THE_MAP.format(raster))
        if band is None and len(names) > 1:
            raise InputError(
                f"{raster} has several bands. Name one with --zone-column. {choices('', names)}"
            )
        chosen = match_names([band], names, "--zone-column", str(raster)) if band else names
        rising = edges[:-1] if _is_circular(edges) else edges
        if not (np.isfinite(edges).all() and (np.diff(rising) > 0).all()):
            raise InputError(
                f"--bins {listing(edges)} do not rise. Give edges such as 500,1000,1500, or end "
                "on the first one for a circle, as in 45,135,225,315,45."
            )
        return cls(str(raster), chosen[0], tuple(edges))

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Each value's zone as a number, or NaN for none."""
        if not self.edges:
            return values
        edges = np.array(self.edges[: len(self.edges) - _is_circular(self.edges)], values.dtype)
        bins = np.digitize(values, edges)
        if _is_circular(self.edges):
            bins[bins == 0] = len(edges)
        return np.where(np.isnan(values), np.nan, bins)

    def check(self, codes: np.ndarray) -> None:
        if len(codes) > MOST_ZONES or (codes % 1).any():
            raise InputError(
                f"The band {self.band!r} of {self.raster} holds measured values, or over "
                f"{MOST_ZONES:,} classes. Cut it into zones with --bins, such as 500,1000,1500."
            )

    def names(self, codes: np.ndarray) -> list[str]:
        if not self.edges:
            return [label_of(code) for code in codes]
        labels = [
            f"{self.band} under {self.edges[0]:g}",
            *(f"{self.band} {low:g} to {high:g}" for low, high in pairwise(self.edges)),
            f"{self.band} {self.edges[-1]:g} and over",
        ]
        return [labels[int(code)] for code in codes]


Zones = Polygons | Classes


def read_zones(source: Any, column: str | None, bins: Sequence[float], grid: Grid) -> Zones | None:
    """`column` names the polygons' attribute, or the raster's band."""
    if source is None:
        if bins:
            raise InputError("--bins need a band. Name it with --zone-column, or give --zones.")
        return None
    if are_polygons(source):
        if bins:
            raise InputError("--bins cut a raster's band, but --zones are polygons. Leave it out.")
        return Polygons.read(source, column, grid)
    return Classes.read(source, column, bins, grid)


def are_polygons(source: Any) -> bool:
    return (
        isinstance(source, pd.DataFrame)
        or is_table(source)
        or str(source).lower().endswith(VECTORS)
    )


def _is_circular(edges: Sequence[float]) -> bool:
    return len(edges) > 2 and edges[0] == edges[-1]


def _check_coordinates(table: Table, crs: CRS) -> None:
    x, y = shapely.get_coordinates(shapely.envelope(table.geometry.to_numpy())).T
    if crs.is_geographic:
        fits = ((np.abs(x) <= 1.5 * turn_of(crs)) & (np.abs(y) <= turn_of(crs) / 3.999)).all()
    else:
        fits = not len(x) or np.isfinite(reproject_points(x, y, crs, LON_LAT)).all(axis=0).any()
    if not fits:
        raise InputError(
            f"The coordinates of {table.label} cannot be in {crs.name}. Correct its CRS."
        )


def _polygons(table: Table, crs: CRS) -> np.ndarray:
    shapes = shapely.force_2d(table.geometry.to_numpy())
    shapes[shapely.is_missing(shapes)] = shapely.Polygon()
    if crs.is_geographic:
        shapes = split_at_seam(shapes, turn_of(crs), table.label)
    broken = ~shapely.is_valid(shapes) | ~np.isin(shapely.get_type_id(shapes), POLYGONAL)
    shapes[broken] = only_polygons(shapes[broken])
    if shapely.is_empty(shapes).all():
        raise InputError(f"{table.label} has points or lines, but zones must be polygons.")
    return shapes


def _zone_names(table: Table, column: str | None) -> pd.Series:
    guessed, advice = column is None, f"--zone-column. {choices('', table.names)}"
    column = _usual_column(table) if column is None else table.name(column, "--zone-column")
    if column is None:
        if table.names:
            warn(f"The zones of {table.label} are numbered by row. To name them, give {advice}")
        return pd.Series(np.arange(1, len(table.rows) + 1).astype(str))
    values = table.rows[column]
    names = values.astype(object).map(str).str.strip()
    if values.dtype.kind == "f":
        names = names.str.removesuffix(".0")
    names = names.mask(values.isna() | (names == ""), "(no name)")
    if guessed and names.duplicated().any():
        warn(
            f"The {len(names)} polygons of {table.label} are {names.nunique()} zones, by their "
            f"{column!r}. For other zones, give {advice}"
        )
    return names.mask(names == WHOLE, f"{WHOLE} (zone)")


def _usual_column(table: Table) -> str | None:
    """A name may repeat. An identifier that does is only a GIS's empty default."""
    names = [found for name in _USUAL_NAMES if (found := table.find(name))]
    others = [table.find("zone_id"), table.find("id"), *table.names[: len(table.names) == 1]]
    columns = [table.rows[name] for name in others if name]
    names += [c.name for c in columns if c.is_unique and c.dtype.kind != "f"]
    return next((name for name in names if table.rows[name].notna().any()), None)
