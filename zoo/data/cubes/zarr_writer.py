"""A Zarr store that several processes fill, each its own chunks."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from rasterio.windows import Window

from zoo.data.cubes.files import OUR_DATES
from zoo.data.cubes.writer import check_cube_grid
from zoo.data.dates import Date
from zoo.data.sources.arrays import as_dataset
from zoo.data.writer import Layout


def create_store(path: Path, layout: Layout, dates: Sequence[Date], chunk: tuple[int, int]) -> None:
    """The axes, and a variable of NaN for each band."""
    grid = layout.grid
    check_cube_grid(grid)
    axes = as_dataset(np.empty(0), [], grid, None)
    described = {axis["axis"].lower(): axis for axis in grid.crs.cs_to_cf()} if grid.crs else {}
    for name in described.keys() & {"x", "y"}:
        axes[name].attrs.update(described[name])
    if dates:
        spans = np.array([[date.start, date.end] for date in dates], "datetime64[s]")
        axes = axes.assign_coords(
            time=("time", spans[:, 0], {"bounds": "time_bnds"} | OUR_DATES),
            time_bnds=(("time", "bnds"), spans),
        )
        axes["time"].encoding["units"] = "days since 1970-01-01"
    axes.to_zarr(path, mode="w", consolidated=False)
    placed: Any = grid.crs and {
        **dict.fromkeys(["grid_mapping", "coordinates"], "spatial_ref"),
        "_CRS": {"wkt": grid.crs.to_wkt()},  # where GDAL looks
    }
    for name, unit in zip(layout.names, layout.units, strict=True):
        zarr.create_array(
            path,
            name=name,
            shape=(*[len(dates)] * bool(dates), grid.height, grid.width),
            chunks=(*[1] * bool(dates), *chunk),
            dtype="float32",
            fill_value=np.nan,
            dimension_names=(*["time"] * bool(dates), "y", "x"),
            attributes=(placed or {}) | ({"units": unit} if unit else {}),
        )


def write_chunks(
    path: Path, names: Sequence[str], position: int, blocks: Iterable[tuple[Window, np.ndarray]]
) -> None:
    """`position` is that of the date, if the store has dates."""
    arrays = [zarr.open_array(path, path=name, mode="r+") for name in names]
    for window, values in blocks:
        for array, band in zip(arrays, values, strict=True):
            array[*[position] * (array.ndim - 2), *window.toslices()] = band


def finish_store(path: Path, tags: Mapping[str, object]) -> None:
    zarr.open_group(path, mode="r+").attrs.update({key: str(v) for key, v in tags.items()})
    with warnings.catch_warnings(action="ignore"):  # that it is not yet in the specification
        zarr.consolidate_metadata(path)
