"""Raster values at the plots."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from zoo.data.ground import crs_name
from zoo.data.locations import Locations, locate
from zoo.data.options import PlotOptions, match_names
from zoo.data.sampling import sample_cells, sample_footprints
from zoo.data.stack import Stack
from zoo.data.tables import Table
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike

NO_COORDINATES, OFF_RASTER = "no coordinates", "off the raster"


@dataclass(frozen=True)
class Extraction:
    """For each row: its bands' values, its cell (-1 off the raster), and if the mask holds it."""

    values: pd.DataFrame
    cells: np.ndarray
    inside_mask: np.ndarray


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
        `x`, `y`, `crs`, `features`, `exclude`, `categorical`, `nodata`, `mask` and `radius`, as
        on the command line.

    Returns
    -------
    DataFrame
        Every row, in order, with a column for each band, and `in_mask` if there is a mask. Values
        are NaN where a plot has none. A column that has a band's name gains the ending `_table`.
    """
    settings = PlotOptions.checked(rasters=rasters, **options)
    table = Table.read(plots)
    with open_stack(settings) as stack:
        bands = settings.choose_features(stack.names, "the rasters")
        categorical = match_names(settings.categorical, bands, "--categorical", "the rasters")
        stack.select(bands, categorical)
        located = locate(table, settings.x, settings.y, settings.crs)
        found = extract_at(table, located, stack, categorical, settings.radius)
    assert located is not None
    counts = {
        NO_COORDINATES: (~located.known).sum(),
        OFF_RASTER: (located.known & (found.cells < 0)).sum(),
        "on nodata in a band": (found.values.isna().any(axis=1) & (found.cells >= 0)).sum(),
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
    return Stack(options.rasters, mask=options.mask, nodata=options.nodata)


def extract_at(
    table: Table,
    located: Locations | None,
    stack: Stack,
    categorical: list[str],
    radius: float | str | None,
    statistic: str = "mean",
) -> Extraction:
    """`statistic` is taken over a plot's polygon or circle, unless it is "centre"."""
    if located is None:
        raise InputError(
            f"{table.label} shows no coordinates, which are needed to read the rasters. Name "
            "their columns with --x and --y, and their CRS with --crs."
        )
    assert stack.grid.crs is not None
    placed = located.to(stack.grid.crs, table.label)
    cells = stack.grid.cells(placed.x, placed.y)
    if (cells < 0).all():
        raise InputError(_no_plot_on_the_raster(table, located, placed, stack))
    values, inside = sample_cells(stack, cells)
    footprints = placed.footprints(_radii(table, radius))
    if footprints is not None and statistic != "centre":
        spread = (cells >= 0) & (shapely.area(footprints) > 0)
        if spread.any():
            values[spread] = sample_footprints(stack, footprints[spread], categorical, statistic)
    return Extraction(pd.DataFrame(values, columns=stack.names), cells, inside)


def _radii(table: Table, radius: float | str | None) -> np.ndarray | None:
    if isinstance(radius, str):
        return table.numbers(table.name(radius, "--radius"))
    return None if radius is None else np.full(len(table.rows), radius)


def _no_plot_on_the_raster(
    table: Table, located: Locations, placed: Locations, stack: Stack
) -> str:
    grid = stack.grid
    assert grid.crs is not None and located.crs is not None
    x, y = grid.coordinates(np.array([0, grid.height]), np.array([0, grid.width]))
    swapped = Locations(located.y, located.x, located.crs).to(grid.crs, table.label)
    if (grid.cells(swapped.x, swapped.y) >= 0).any():
        remedy = "They would be with --x and --y swapped."
    elif (grid.cells(located.x, located.y) >= 0).any():
        remedy = f"They would be with --crs {crs_name(grid.crs)!r}."
    else:
        remedy = "Check --crs, --x and --y, and that the raster covers the plots."
    first = int(np.argmax(located.known))
    return (
        f"No plot of {table.label} lies on {stack.sources[0].label}. In the raster's CRS it spans "
        f"x {x.min():.8g} to {x.max():.8g} and y {y.min():.8g} to {y.max():.8g}, while the first "
        f"plot is at ({placed.x[first]:.8g}, {placed.y[first]:.8g}). {remedy}"
    )
