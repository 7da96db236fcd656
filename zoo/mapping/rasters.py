"""A model's map of a raster stack."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from zoo.data.dates import Date, chosen_dates, span_of, stated_dates
from zoo.data.options import as_names
from zoo.data.series import is_pattern, path_for
from zoo.data.stack import Stack, stack_with
from zoo.data.writer import check_raster_path, write_raster
from zoo.mapping.mapper import Mapper
from zoo.mapping.predictor import Predictor
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike, check_output
from zoo.runtime.progress import counted
from zoo.runtime.threads import thread_budget
from zoo.uncertainty.applicability import APPLICABILITY_COLUMNS


@dataclass(frozen=True)
class Map:
    """A written map. `unseen` counts the cells of each class that training never saw."""

    path: Path
    bands: tuple[str, ...]
    mapped_cells: int
    unseen: dict[str, int]
    dates: tuple[str, ...] = ()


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

    Returns
    -------
    Map, or xarray.Dataset without `out`
        With `prediction`, and for a `Calibrated` model `lower`, `upper`, `dissimilarity` and
        `applicable`. A `Bootstrapped` model gives its refits' mean, SD and percentiles instead.
    """
    predictor = Predictor(model, missing, applicability=True)
    nodata = [*predictor.metadata.get("nodata", ()), *nodata]
    names = [*features] or predictor.features
    # A model without names takes the steps of a time axis as its features, unless dates are asked.
    opening = (
        Stack
        if not (names or dates or is_pattern(out) or _is_cube(out))
        else partial(stack_with, names)
    )
    with thread_budget(jobs), opening(rasters, mask=mask, nodata=nodata) as stack:
        grid, when = stack.grid, _dates_to_map(stack, as_names(dates))
        paths = [] if out is None else _checked_paths(out, when, stack, overwrite)
        predictor.bind(stack.names, grid.height * grid.width * len(when), features, categorical)
        if predictor.needs_time and not when[0]:
            raise InputError("The model needs a date, which the rasters lack. Give it in --dates.")
        mapper = Mapper(predictor, stack)
        stack.check_dates([date for date in when if date])
        if out is None:
            return _in_memory(mapper, when)
        _write(mapper, when, paths, overwrite)
    mapped = tuple(map(str, filter(None, when)))
    return Map(Path(out), predictor.outputs, mapper.mapped_cells, dict(mapper.unseen), mapped)


def _is_cube(out: PathLike | None) -> bool:
    return Path(out or "").suffix.lower() == ".nc"


def _dates_to_map(stack: Stack, wanted: list[str]) -> Sequence[Date | None]:
    return chosen_dates(stack.dates, wanted) if stack.dates else stated_dates(wanted) or [None]


def _checked_paths(
    out: PathLike, when: Sequence[Date | None], stack: Stack, overwrite: bool
) -> list[Path]:
    if stack.grid.crs is None:
        warn(f"The input has no CRS, so {out} has none. Give it one with .rio.write_crs().")
    dates = [date for date in when if date]
    if dates and _is_cube(out) and not is_pattern(out):
        return [check_output(out, overwrite, stack.files)]
    if is_pattern(out) and not dates:
        raise InputError(f"{out} is a name for dated maps, but the rasters have no dates.")
    paths = [path_for(out, date) for date in dates] or [Path(out)]
    if len(set(paths)) < len(paths):
        part = "{year}" if dates[0].period == "year" else "{date}"
        raise InputError(
            f"The rasters have {span_of(dates)}, and {out} cannot hold them. Give --out a name "
            f"such as 'map_{part}.tif' or map.nc, or pick one with --dates."
        )
    for path in paths:
        check_raster_path(path, overwrite, stack.files)
    return paths


def _write(mapper: Mapper, when: Sequence[Any], paths: list[Path], overwrite: bool) -> None:
    stack, names = mapper.stack, mapper.predictor.outputs
    unit = mapper.predictor.metadata.get("unit")
    shared: dict[str, Any] = {
        "units": [None if name in APPLICABILITY_COLUMNS else unit for name in names],
        "tags": mapper.tags,
        "overwrite": overwrite,
    }
    if _is_cube(paths[0]):
        from zoo.data.cube_writer import write_cube

        with closing(_of_all_dates(mapper, when)) as parts:
            write_cube(paths[0], stack.grid, names, when, parts, **shared)
        return
    for date, path in zip(when, paths, strict=True):
        mapper.tags |= {"date": str(date)} if date else {}
        with closing(mapper.blocks(date, date == when[-1])) as blocks:
            write_raster(
                path, stack.grid, names, blocks, block_height=stack.block_shape[0], **shared
            )


def _of_all_dates(
    mapper: Mapper, when: Sequence[Date | None]
) -> Generator[tuple[int, Window, np.ndarray]]:
    for place, date in enumerate(counted(when, "Mapping")):
        for window, values in mapper.blocks(date, date == when[-1]):
            yield place, window, values


def _in_memory(mapper: Mapper, when: Sequence[Any]) -> Any:
    import xarray

    from zoo.data.arrays import as_dataset

    stack, names = mapper.stack, mapper.predictor.outputs
    values = np.full((len(when), len(names), stack.grid.height, stack.grid.width), np.nan, "f4")
    with closing(_of_all_dates(mapper, when)) as parts:
        for place, window, block in parts:
            values[place][:, *window.toslices()] = block
    axes = getattr(stack.sources[0], "axes", None)
    maps = [as_dataset(each, names, stack.grid, axes) for each in values]
    if not when[0]:
        return maps[0]
    return xarray.concat(maps, pd.DatetimeIndex([date.start for date in when], name="time"))
