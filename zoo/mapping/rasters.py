"""A model's map of a raster stack."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from zoo.data.dates import Date, chosen_dates, span_of, stated_dates
from zoo.data.options import as_names
from zoo.data.sources.patterns import is_pattern, path_for
from zoo.data.stack import Stack, stack_with
from zoo.data.stamps import stamps_of
from zoo.mapping.engine import tile_shape
from zoo.mapping.map_files import CUBES, MOSAIC, write_map_files
from zoo.mapping.mapper import Mapper
from zoo.mapping.predictor import Predictor
from zoo.runtime.cluster import with_scheduler
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike
from zoo.runtime.records import fingerprint, installed, steps_so_far
from zoo.runtime.threads import thread_budget


@dataclass(frozen=True)
class Map(Shown):
    """A written map. `unseen` counts the cells of each class that training never saw."""

    path: Path
    bands: tuple[str, ...]
    mapped_cells: int
    unseen: dict[str, int]
    dates: tuple[str, ...] = ()


@with_scheduler
def predict_raster(
    model: Any,
    rasters: Any,
    out: PathLike | None = None,
    *,
    dates: Any = (),
    mask: PathLike | None = None,
    nodata: Sequence[str | float] = (),
    features: Sequence[str] = (),
    categorical: Sequence[str] = (),
    missing: str | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Any:
    """Map any fitted regressor. Trees are compiled where that pays.

    Parameters
    ----------
    model
        A fitted regressor, or the path of a model file.
    rasters
        Paths, each as `[NAME=]FILE`, or an xarray Dataset or DataArray. Bands bind by name, and
        the map has the first raster's grid.
    out
        The Cloud Optimized GeoTIFF to write. Without it the map is returned in memory. Several
        dates need `{year}` or `{date}` in its name, or the ending .nc for one CF NetCDF file.
        The endings .vrt and .zarr give a mosaic of COGs and a Zarr store. After a kill, the same
        call goes on from its finished tiles.
    dates
        Which dates of dated rasters to map, such as 2021 or "2018..2021"; by default all. With
        other rasters, they give a model with a trend its date.
    mask
        A raster whose zeros and nodata are left out.
    nodata
        Fill values that the files do not declare. Those given in training apply as well.
    features
        For a model fitted without names: its bands, in order.
    categorical
        For another library's model that does not show them itself: the bands that hold classes.
    missing
        For a model that is not `Calibrated`: whether a cell that lacks a band is nodata ("drop",
        the default) or goes to the model with NaN ("predict").
    scheduler
        A Dask scheduler's address or a `Client`, whose workers then map the tiles.

    Returns
    -------
    Map, or xarray.Dataset without `out`
        With `prediction`, and for a `Calibrated` model `lower`, `upper`, `dissimilarity` and
        `applicable`. A `Bootstrapped` model gives its refits' mean, SD and percentiles instead.
    """
    predictor = Predictor(model, missing, applicability=True)
    asked = {"nodata": nodata, "features": features, "categorical": categorical}
    with (
        thread_budget(jobs),
        opened_map(predictor, rasters, out, dates=dates, mask=mask, **asked) as opened,
    ):
        (mapper, when, paths), stack = opened, opened[0].stack
        if out is None:
            from zoo.mapping.in_memory import map_in_memory

            return map_in_memory(mapper, when)
        options = (
            when,
            [*map(str, paths)],
            nodata,
            predictor.inputs,
            predictor.categorical,
            missing,
            str(mask),
        )
        identity = _identity(model, mapper, options) if _is_long(stack, when) else None
        model_file = [model] if isinstance(model, str | os.PathLike) else []
        inputs = stack.files + model_file
        counts = write_map_files(mapper, when, paths, overwrite, inputs, identity, Path(out))
    mapped = tuple(map(str, filter(None, when)))
    return Map(Path(out), predictor.outputs, counts.cells, counts.most_unseen, mapped)


@contextmanager
def opened_map(
    predictor: Predictor,
    rasters: Any,
    out: PathLike | None,
    *,
    dates: Any = (),
    mask: PathLike | None = None,
    nodata: Sequence[Any] = (),
    features: Sequence[Any] = (),
    categorical: Sequence[Any] = (),
) -> Iterator[tuple[Mapper, Sequence[Date | None], list[Path]]]:
    """The model bound to its rasters, the dates to map, and the files to write."""
    nodata = [*predictor.fills.entries, *nodata]
    names = [*features] or predictor.features
    # A model without names takes the steps of a time axis as its features, unless dates are asked.
    opening = (
        Stack
        if not (names or dates or is_pattern(out) or _is_cube(out))
        else partial(stack_with, names)
    )
    with opening(rasters, mask=mask, nodata=nodata) as stack:
        stack.bind_nodata(predictor.fills.names)
        grid, when = stack.grid, _dates_to_map(stack, as_names(dates))
        paths = [] if out is None else _paths_for(out, when, stack)
        predictor.bind(stack.names, grid.height * grid.width * len(when), features, categorical)
        if predictor.needs_time and not when[0]:
            raise InputError("The model needs a date, which the rasters lack. Give it in --dates.")
        mapper = Mapper(predictor, stack)
        stack.check_dates([date for date in when if date])
        yield mapper, when, paths


def _is_cube(out: PathLike | None) -> bool:
    return Path(out or "").suffix.lower() in CUBES


def _is_long(stack: Stack, when: Sequence[Date | None]) -> bool:
    return len(when) * len(stack.grid.blocks(tile_shape(stack))) > 1


def _identity(model: Any, mapper: Mapper, options: tuple) -> str:
    """All that decides the map. Within a study, the steps so far stand for its model."""
    stack = mapper.stack
    model = stamps_of([model]) if isinstance(model, str | os.PathLike) else steps_so_far() or model
    rasters = [
        str(each) if isinstance(each, str | os.PathLike) else uuid4() for each in stack.rasters
    ]
    tiling = tile_shape(stack), stack.block_shape
    return fingerprint(model, rasters, stamps_of(stack.files), options, tiling, installed())


def _dates_to_map(stack: Stack, wanted: list[str]) -> Sequence[Date | None]:
    return chosen_dates(stack.dates, wanted) if stack.dates else stated_dates(wanted) or [None]


def _paths_for(out: PathLike, when: Sequence[Date | None], stack: Stack) -> list[Path]:
    if stack.grid.crs is None:
        warn(f"The input has no CRS, so {out} has none. Give it one with .rio.write_crs().")
    dates, suffix = [date for date in when if date], Path(out).suffix.lower()
    if _is_cube(out) and not is_pattern(out) and (dates or suffix != ".nc"):
        return [Path(out)]
    if suffix not in (".tif", ".tiff", MOSAIC):
        raise InputError(
            f"A map is a GeoTIFF, so {out} cannot be its name. End it in .tif, or in .vrt for a "
            "mosaic. One .zarr, or for dated maps one .nc, holds all dates."
        )
    if is_pattern(out) and not dates:
        raise InputError(f"{out} is a name for dated maps, but the rasters have no dates.")
    paths = [path_for(out, date) for date in dates] or [Path(out)]
    if len(set(paths)) < len(paths):
        part = "{year}" if dates[0].period == "year" else "{date}"
        raise InputError(
            f"The rasters have {span_of(dates)}, and {out} cannot hold them. Give --out a name "
            f"such as 'map_{part}.tif' or map.nc, or pick one with --dates."
        )
    return paths
