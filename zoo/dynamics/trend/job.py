"""`trend`: from a series of rasters to a map of trends and a table of zones."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from zoo.data.dates import Date, span_of
from zoo.data.nodata import Nodata
from zoo.data.options import as_numbers
from zoo.data.sources.entries import split_name
from zoo.data.tables import write_table
from zoo.data.writer import check_raster_path, write_raster
from zoo.data.zones import read_zones
from zoo.dynamics.trend.dated_mask import mask_timeline
from zoo.dynamics.trend.kernels import FEWEST_DATES
from zoo.dynamics.trend.passes import SIGNIFICANT, Passes
from zoo.dynamics.trend.projection import DEGREES, Projection
from zoo.dynamics.trend.reading import TrendStack
from zoo.dynamics.trend.seasons import is_seasonal, trend_dates
from zoo.dynamics.trend.timeline import Timeline, open_timeline
from zoo.dynamics.trend.zone_means import ZoneMeans
from zoo.dynamics.trend.zone_table import BY_DATE, zone_table
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, choices, warn
from zoo.runtime.files import PathLike, check_output, scratch_folder
from zoo.runtime.progress import log
from zoo.runtime.threads import thread_budget

_MOST_STEADY_LOSS = 0.02


@dataclass(frozen=True)
class Trend(Shown):
    """A written map of trends.

    `cells` have one. `rising` and `falling` count those whose adjusted p is under 0.05.
    """

    path: Path
    bands: tuple[str, ...]
    dates: tuple[str, ...]
    cells: int
    rising: int
    falling: int
    zones: pd.DataFrame | None
    table_path: Path | None

    def __fspath__(self) -> str:
        return str(self.path)


def has_trend(dates: Sequence[Date]) -> bool:
    """Whether these dates are enough for `trend`."""
    return len(trend_dates(dates)) >= FEWEST_DATES


def trend(
    series: Any,
    out: PathLike | None = None,
    *,
    band: str | None = None,
    years: Any = (),
    dates: Any = (),
    unit: str | None = None,
    project: int | None = None,
    fit: str = "linear",
    against: Any = None,
    against_band: str | None = None,
    against_years: Any = (),
    zones: Any = None,
    zone_column: str | None = None,
    bins: Any = (),
    table: PathLike | None = None,
    mask: PathLike | None = None,
    nodata: Sequence[str | float] = (),
    level: float = 0.9,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Any:
    """Map each cell's trend per year: Sen's slope, Mann and Kendall's test, and a linear fit.

    Parameters
    ----------
    series
        A path with `{year}` or `{date}`, several files, a raster with a band for each date, a
        cube, or xarray data. `zoo.trend` also takes a dated study. A series that is finer than a
        year is first brought to yearly means.
    out
        The Cloud Optimized GeoTIFF to write. Without it the map is returned in memory.
    band
        Each date's band, by default `prediction` or the only one.
    years
        The dates of the bands or files in order, such as "2001-2020", if their names do not tell.
    dates
        Those to use, such as "2005..2015".
    unit
        The values' unit, if the rasters do not name it.
    project
        A later year to extrapolate to.
    fit
        For the projection of zones' means: "linear" or "quadratic".
    against, against_band, against_years
        Another series, on any grid, to correlate with over the shared years.
    zones, zone_column, bins
        Polygons, a raster of classes, or a raster to bin, for the table of means by date.
    table
        Where to write that table: by default `out` with `.csv`. Without zones it has only `all`.
    mask, nodata
        A raster whose zeros and nodata are left out, and fills that the files do not declare.
        A mask with `{year}`, `{date}` or a time axis makes a gap of the cell on that date alone.
    level
        Of the slope's bounds and the projection's interval.

    Returns
    -------
    Trend, or xarray.Dataset without `out`
        In a Dataset, the table's columns are the variables that start with `zone_`.
    """
    has_table = zones is not None or table is not None
    _check_options(level, fit, project, has_table)
    if against is None and (against_band or against_years):
        raise InputError("--against-band and --against-years need --against. Give that series.")
    if zones is None and zone_column:
        raise InputError("--zone-column needs --zones. Give the polygons or the raster.")
    if out is not None and has_table and table is None:
        table = Path(out).with_suffix(".csv")
    with thread_budget(jobs), ExitStack() as opened:
        own = open_timeline(series, opened, band=band, years=years, dates=dates, unit=unit)
        _check_dates(own)
        others = [
            open_timeline(each, opened, band=against_band, years=against_years, prefix="--against-")
            for each in ([] if against is None else [against])
        ]
        fills = Nodata.parse(nodata).bound_to([each.name for each in (own, *others)])
        masks = mask_timeline(mask, opened)
        stack = opened.enter_context(TrendStack(own, fills, mask=masks or mask))
        inputs = [*stack.files, *(f for each in (own, masks, *others) if each for f in each.files)]
        inputs += [split_name(zones)[1]] if isinstance(zones, str | Path) else []
        _check_outputs(out, table, overwrite, inputs)
        _check_crs(stack, out, has_table)
        found = read_zones(zones, zone_column, as_numbers(bins, "--bins"), stack.grid)
        passes = Passes(
            stack,
            level,
            None if project is None else Projection(project, stack.years, fit, level),
            opened.enter_context(TrendStack(others[0], fills, grid=stack.grid)) if others else None,
            ZoneMeans(found, stack.grid, opened) if has_table else None,
        )
        folder = None if out is None else opened.enter_context(scratch_folder(Path(out).parent))
        spool = opened.enter_context(tempfile.TemporaryFile(dir=folder))
        passes.first(spool)
        if serial := passes.serial.correlation:
            log.info(f"Neighbouring dates correlate by {serial:.2f}. p_adjusted allows for that.")
        rows, blocks, tags = _zone_rows(passes), passes.second(spool), _tags(passes)
        if out is None:
            result = _in_memory(blocks, passes, rows).assign_attrs(tags)
        else:
            names, units = zip(*passes.units.items(), strict=True)
            write_raster(
                out,
                stack.grid,
                names,
                blocks,
                block_height=stack.block_shape[0],
                classes=True,  # a mean of p-values is no p-value
                units=units,
                tags=tags,
                overwrite=overwrite,
            )
            cells, rising, falling = (passes.counts[key] for key in ("cells", "rising", "falling"))
            steps, table_path = tuple(map(str, stack.steps)), Path(table) if table else None
            result = Trend(Path(out), names, steps, cells, rising, falling, rows, table_path)
    if rows is not None and table is not None:
        write_table(rows, table, overwrite)
    return result


def _check_options(level: float, fit: str, project: int | None, has_table: bool) -> None:
    if not 0 < level < 1:
        raise InputError(f"--level {level!r} is not between 0 and 1. Give 0.9 for 90%.")
    if fit not in DEGREES:
        raise InputError(f"--fit cannot be {fit!r}. {choices(fit, DEGREES)}")
    if fit != "linear" and (project is None or not has_table):
        raise InputError(
            f"--fit {fit} is for the projection of zones' means; cells follow a line. Add "
            "--project, and --zones or --table."
        )


def _check_dates(timeline: Timeline) -> None:
    seasonal, span = is_seasonal(timeline.dates), span_of(timeline.dates)
    if not has_trend(timeline.dates):
        needs = "years, since a season is no trend" if seasonal else "dates"
        raise InputError(
            f"A trend needs {FEWEST_DATES} {needs}, and {timeline.label} gives {span}. Give a "
            "longer series."
        )
    if seasonal:
        log.info(f"{timeline.label} has {span}. The trend is that of its yearly means.")


def _check_outputs(
    out: PathLike | None, table: PathLike | None, overwrite: bool, inputs: list[str]
) -> None:
    if out is not None:
        check_raster_path(out, overwrite, inputs)
    if table is not None:
        if Path(table).suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"--table cannot be {table}. End it in .csv or .parquet.")
        check_output(table, overwrite, inputs)
        with scratch_folder(Path(table).parent):  # so that no map is left without its table
            pass


def _check_crs(stack: TrendStack, out: PathLike | None, has_table: bool) -> None:
    if stack.grid.crs is None:
        remedy = "Give it one with .rio.write_crs()."
        if has_table:
            raise InputError(f"The input has no CRS, so its areas are unknown. {remedy}")
        if out is not None:
            warn(f"The input has no CRS, so {out} has none. {remedy}")


def _zone_rows(passes: Passes) -> pd.DataFrame | None:
    if passes.means is None:
        return None
    shared = passes.shared[0] if passes.shared else None
    sums = passes.means.by_name()
    table = zone_table(
        sums, passes.stack, passes.level, passes.projection, shared, passes.floor, passes.serial
    )
    shares = table["observed_share"][table["zone"] == table["zone"][0]].dropna()
    steady = shares.is_monotonic_decreasing or shares.is_monotonic_increasing
    if steady and np.ptp(shares) > _MOST_STEADY_LOSS:
        warn(
            f"The area with values goes steadily from {shares.iloc[0]:.0%} to "
            f"{shares.iloc[-1]:.0%}, and the zones' trends are those of the cells while they have "
            "one. If nodata means no forest, they leave clearing and planting out: use "
            "`zoo change` with --cover."
        )
    return table


def _tags(passes: Passes) -> dict[str, Any]:
    stack = passes.stack
    tags = {
        "target": stack.timeline.name,
        "dates": ",".join(map(str, stack.steps)),
        "intercept_at": str(stack.steps[0]),
        "interval_level": passes.level,
        "false_discovery_rate": SIGNIFICANT,
        "serial_correlation": round(passes.serial.correlation, 2),
    }
    if is_seasonal(stack.timeline.dates):
        tags["yearly_means_of"] = span_of(stack.timeline.dates)
    if passes.projection:
        tags["extrapolation"] = (
            f"The bands extrapolated_{passes.projection.year}* continue each cell's line beyond "
            f"{stack.steps[-1]}. They are no forecast, and hold only if the trend does."
        )
    if passes.against:
        tags["against"] = Path(passes.against.timeline.label).name
    return tags


def _in_memory(
    blocks: Iterator[tuple[Window, np.ndarray]], passes: Passes, rows: pd.DataFrame | None
) -> Any:
    from zoo.data.sources.arrays import as_dataset

    grid, axes = passes.stack.grid, getattr(passes.stack.sources[0], "axes", None)
    values = np.full((len(passes.units), grid.height, grid.width), np.nan, np.float32)
    for window, block in blocks:
        values[:, *window.toslices()] = block
    dataset = as_dataset(values, list(passes.units), grid, axes)
    for name, unit in passes.units.items():
        dataset[name].attrs |= {"units": unit} if unit else {}
    if rows is not None:
        zones, times = (rows[name].unique().tolist() for name in ("zone", "time"))
        dataset = dataset.assign_coords(zone=zones, time=times)
        for name in rows.select_dtypes(["number", "bool"]):
            column = rows[name].to_numpy().reshape(len(zones), -1)
            by_date = name in (*BY_DATE, "extrapolated")
            dataset[f"zone_{name}"] = (
                (("zone", "time"), column) if by_date else ("zone", column[:, 0])
            )
    return dataset
