"""Raster values at the plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely

from zoo.data.dates import Date, places_among, span_of
from zoo.data.names import match_names
from zoo.data.options import PlotOptions
from zoo.data.sampling import sample_cells, sample_footprints
from zoo.data.sources.inputs import open_series
from zoo.data.sources.patterns import is_pattern
from zoo.data.stack import Stack, stack_with
from zoo.data.tables import Table
from zoo.data.tables.locations import Locations, check_on_the_raster, locate
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike

NO_COORDINATES, OFF_RASTER = "no coordinates", "off the raster"
NO_DATE, NO_RASTER_OF_DATE = "no date", "no raster of its date"


@dataclass(frozen=True)
class Extraction:
    """For each row: its bands' values, its cell (-1 off the raster), and if the mask holds it.

    With dated rasters, `dated` says whether they have the row's date.
    """

    values: pd.DataFrame
    cells: np.ndarray
    inside_mask: np.ndarray
    dated: np.ndarray
    dates: list[Date]
    units: dict[str, str]


def extract(
    plots: PathLike | pd.DataFrame, rasters: Sequence[PathLike], **options: object
) -> pd.DataFrame:
    """Add each band's value at the plots to their table.

    Parameters
    ----------
    plots
        A table file, or a DataFrame or GeoDataFrame.
    rasters
        Paths, each as `[NAME=]FILE`.
    **options
        `x`, `y`, `crs`, `features`, `exclude`, `categorical`, `nodata`, `mask`, `radius` and
        `time`, as on the command line.

    Returns
    -------
    DataFrame
        Every row, in order, with a column for each band, and `in_mask` if there is a mask. Values
        are NaN where a plot has none. A column that has a band's name gains the ending `_table`.
    """
    settings = PlotOptions.checked(rasters=rasters, **options)
    table = Table.read(plots)
    with open_stack(settings) as stack:
        stack.bind_nodata()
        bands = settings.choose_features(stack.names, "the rasters")
        categorical = match_names(settings.categorical, bands, "--categorical", "the rasters")
        stack.select(bands, categorical)
        located = locate(table, settings.x, settings.y, settings.crs)
        found = extract_at(table, located, stack, categorical, settings.radius, time=settings.time)
    assert located is not None
    counts = {
        NO_COORDINATES: (~located.known).sum(),
        OFF_RASTER: (located.known & (found.cells < 0)).sum(),
        f"with {NO_DATE} or {NO_RASTER_OF_DATE}": (~found.dated & (found.cells >= 0)).sum(),
        "on nodata in a band": (
            found.values.isna().any(axis=1) & found.dated & (found.cells >= 0)
        ).sum(),
    }
    if reasons := ", ".join(f"{count} {reason}" for reason, count in counts.items() if count):
        warn(f"Of {len(table.rows)} plots, some lack values: {reasons}.")
    added = (
        found.values if settings.mask is None else found.values.assign(in_mask=found.inside_mask)
    )
    return with_columns(table.rows, added)


def with_columns(rows: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """The rows and new columns. An old column of the same name is kept as `NAME_table`."""
    renamed = {}
    for name in rows.columns.intersection(added.columns):
        renamed[name] = f"{name}_table"
        while renamed[name] in rows.columns:
            renamed[name] += "_table"
    return pd.concat([rows.rename(columns=renamed), added], axis=1)


def open_stack(options: PlotOptions) -> Stack:
    opening: dict[str, Any] = {"mask": options.mask, "nodata": options.nodata}
    if options.time:
        return stack_with(options.features, options.rasters, **opening)
    for raster in options.rasters:
        if not is_pattern(raster) and (cube := open_series(raster, cubes=True)):
            cube.close()
            warn(f"Without --time, each date of {cube.label} is a band of its own.")
    return Stack(options.rasters, **opening)


def extract_at(
    table: Table,
    located: Locations | None,
    stack: Stack,
    categorical: list[str],
    radius: float | str | None,
    statistic: str = "mean",
    time: str | None = None,
) -> Extraction:
    """`statistic` is taken over a plot's polygon or circle, unless it is "centre".

    Each row reads its own date by the column `time`, unless the stack has gone to one.
    """
    if located is None:
        raise InputError(
            f"{table.label} shows no coordinates, which are needed to read the rasters. Name "
            "their columns with --x and --y, and their CRS with --crs."
        )
    assert stack.grid.crs is not None
    placed = located.to(stack.grid.crs, table.label)
    cells = stack.grid.cells(placed.x, placed.y)
    check_on_the_raster(located, placed, cells, stack.grid, table.label, stack.sources[0].label)
    footprints = placed.footprints(_radii(table, radius)) if statistic != "centre" else None
    values = np.full((len(cells), len(stack.names)), np.nan, stack.dtype)
    inside, dated = np.zeros((2, len(cells)), bool)
    by_date = rows_by_date(table, stack, time)
    for date, rows in by_date.items():
        stack.go_to(date)
        values[rows], inside[rows] = sample_cells(stack, cells[rows])
        dated[rows] = True
        if footprints is not None:
            spread = rows[(cells[rows] >= 0) & (shapely.area(footprints[rows]) > 0)]
            if len(spread):
                values[spread] = sample_footprints(
                    stack, footprints[spread], categorical, statistic
                )
    # The stack is left on the date with the most values, to stand for the mapped area.
    stack.go_to(max(by_date, key=lambda date: np.isfinite(values[by_date[date]]).sum()))
    frame = pd.DataFrame(values, columns=stack.names)
    return Extraction(frame, cells, inside, dated, stack.dates, stack.units)


def rows_by_date(table: Table, stack: Stack, time: str | None) -> dict[Date | None, np.ndarray]:
    if not stack.dates or stack.date:
        return {stack.date: np.arange(len(table.rows))}
    have = f"{stack.dated_label} has {span_of(stack.dates)}"
    if time is None:
        raise InputError(
            f"{have}. Name the column of {table.label} with the years or dates in --time, or give "
            "the date that all rows share, as in --time 2020."
        )
    years = table.times(time)
    known = years[np.isfinite(years)]
    if stack.dates[0].period != "year" and len(known) and not (known % 1).any():
        raise InputError(
            f"{have}, but --time {time} gives only years. Give dates such as 2021-07-31, or make "
            "yearly rasters with `zoo prepare align --step year`."
        )
    places = places_among(stack.dates, years)
    if (places < 0).all():
        found = f"run from {known.min():.0f} to {known.max():.0f}" if len(known) else "are empty"
        raise InputError(f"{have}, but the dates in {table.label} {found}. Check --time.")
    groups = pd.Series(places).groupby(places).indices.items()
    return {stack.dates[place]: rows for place, rows in groups if place >= 0}


def _radii(table: Table, radius: float | str | None) -> np.ndarray | None:
    if isinstance(radius, str):
        return table.numbers(table.name(radius, "--radius"))
    return None if radius is None else np.full(len(table.rows), radius)
