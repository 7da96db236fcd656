"""Where a GDAL dataset lies on Earth."""

import numpy as np
import rasterio

from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, parse_crs
from zoo.runtime.errors import InputError

MOST_CELLS_ACROSS = 10_000_000


def grid_of(dataset: rasterio.DatasetReader, label: str) -> Grid:
    transform = dataset.transform
    if transform.is_identity and (tie := _tied_by(dataset)):
        raise InputError(
            f"{label} is placed by {tie}, and has no regular grid. Put it on one with: gdalwarp "
            "-t_srs CRS -dstalpha FILE NEW.tif"
        )
    # NetCDF files on a longitude and latitude grid seldom name a CRS.
    has_crs = dataset.crs is not None or "degrees_east" in dataset.tags().values()
    has_cells = np.isfinite(transform[:6]).all() and not transform.is_degenerate
    if transform.is_identity or not (has_crs and has_cells):
        raise InputError(
            f"{label} has no CRS or no position, so its place on Earth is unknown. Assign "
            "them, for example with: rio edit-info FILE --crs EPSG:32633"
        )
    if max(dataset.shape) > MOST_CELLS_ACROSS:
        raise InputError(
            f"{label} has {dataset.height:,} × {dataset.width:,} cells, and the limit is "
            f"{MOST_CELLS_ACROSS:,} a side. Crop it, or check its cell size."
        )
    crs = parse_crs(dataset.crs.to_wkt(version="WKT2_2019"), label) if dataset.crs else LON_LAT
    grid = Grid(crs, transform, dataset.height, dataset.width)
    _, y = transform @ (grid.width / 2, grid.height / 2)
    if crs.is_geographic and abs(y) > grid.turn / 4:
        raise InputError(
            f"{label} lies at latitude {y:.6g}, which its CRS, {crs.name}, does not have. Assign "
            "the right one, for example with: rio edit-info FILE --crs EPSG:32633"
        )
    return grid


def _tied_by(dataset: rasterio.DatasetReader) -> str | None:
    if dataset.gcps[0]:
        return "ground control points"
    if dataset.tags(ns="RPC"):
        return "RPCs"
    return "geolocation arrays" if dataset.tags(ns="GEOLOCATION") else None
