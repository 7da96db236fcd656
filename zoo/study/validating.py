"""Checking any map against independent data."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.data.locations import locate
from zoo.data.stack import Stack
from zoo.data.tables import Table, is_table, write_table
from zoo.data.zones import are_polygons, band_names
from zoo.mapping.agreement import Agreement, against_map, against_plots, against_zones
from zoo.mapping.totals.sums import band_unit, value_band
from zoo.runtime.errors import InputError, choices, warn
from zoo.runtime.files import PathLike
from zoo.runtime.threads import job_limit
from zoo.study import folder
from zoo.study.opening import refuse_options, settings_of, study_folder_of
from zoo.study.settings import Settings
from zoo.study.totals import pop_shapes, sum_any_map

_PAIRS, _DIFFERENCE, _SCORES = "pairs.csv", "difference.tif", "validation.json"
FILES = (_PAIRS, _DIFFERENCE, "agreement.png", "difference.png", _SCORES)
_MOST_SHARED = 0.02
_ALWAYS = {"target", "unit", "mask", "nodata"}
_OF_PLOTS = {"x", "y", "crs", "radius", "cluster", "level"}
_OF_ZONES = {"zones", "zone_column", "bins", "level"}


def validate(
    map: PathLike | folder.Study,
    reference: PathLike | pd.DataFrame,
    *,
    band: str | None = None,
    statistic: str | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Agreement:
    """Score any map against independent plots, another map, or zone statistics.

    Parameters
    ----------
    map
        A raster, or a study. `band` picks one of several bands.
    reference
        A table of plots; with `zones`, a table with a row for each zone; or a raster. `target`
        names its column or band.
    statistic
        What of the map to compare. For plots: the "centre" cell, or the "mean", "min" or "max" over
        their polygons or `radius`. For zones: the "mean" or the "total".
    out
        A folder for the scores, the pairs and the figures.
    **options
        `target`, `unit`, `mask`, `nodata`, `level`, `x`, `y`, `crs`, `radius`, `cluster`, `zones`,
        `zone_column` and `bins`, as on the command line.
    """
    study = study_folder_of(map)
    path = str(study / folder.MAP if study else map)
    if study and not Path(path).exists():
        raise InputError(f"{study} has no map. Run the study with --rasters, or give a map.")
    shapes = pop_shapes(options)
    band, settings = value_band(path, band), Settings.checked(**options)
    is_map = not (isinstance(reference, pd.DataFrame) or is_table(reference))
    inputs = [
        path,
        *settings.input_files,
        *([] if isinstance(reference, pd.DataFrame) else [reference]),
    ]
    with folder.writing(out, FILES, overwrite, inputs) as draft, job_limit(jobs):
        if is_map:
            given = options | ({"statistic": statistic} if statistic else {})
            refuse_options(given, _ALWAYS, "The reference is a map")
            difference = draft and draft / _DIFFERENCE
            result = against_map(path, band, str(reference), settings, difference)
        elif "zones" in options:
            refuse_options(options, _ALWAYS | _OF_ZONES, "The reference is zone statistics")
            result = _against_zones(path, band, Table.read(reference), shapes, settings, statistic)
        else:
            refuse_options(options, _ALWAYS | _OF_PLOTS, "Without --zones the reference is plots")
            table = Table.read(reference)
            result = against_plots(path, band, table, settings, statistic, settings.level)
            if study:
                _warn_if_trained_on(map, path, result.pairs["cell"])
        unit = None if statistic == "total" else settings.unit or band_unit(path, band)
        result.scores["unit"] = unit
        if draft:
            _write(draft, result, unit)
    return result


def _against_zones(
    path: str, band: str, table: Table, shapes: Any, settings: Settings, statistic: str | None
) -> Agreement:
    column = next(filter(None, (table.find(n) for n in (settings.zone_column, "zone") if n)), None)
    if column is None:
        raise InputError(
            f"{table.label} needs a column that names each zone: 'zone', or the one in "
            f"--zone-column. {choices('', table.names)}"
        )
    if settings.zones and not are_polygons(settings.zones) and not settings.bins:
        only = len(band_names(settings.zones)) == 1  # so the option names only the table's column
        settings = settings.model_copy(update={"zone_column": None} if only else {})
    totals = sum_any_map(path, band, shapes, settings)
    return against_zones(totals, table, column, settings, statistic, settings.level)


def _warn_if_trained_on(study: Any, path: str, cells: pd.Series) -> None:
    settings = settings_of(study, {})
    if isinstance(study, folder.Study):
        table = study.plan.plots.table
    elif settings.plots and Path(settings.plots).is_file():
        table = Table.read(settings.plots)
    else:
        return
    located = locate(table, settings.x, settings.y, settings.crs)
    with Stack([path]) as stack:
        assert located is not None and stack.grid.crs is not None
        placed = located.to(stack.grid.crs, table.label)
        shared = cells.isin(stack.grid.cells(placed.x, placed.y))
    if shared.mean() > _MOST_SHARED:
        warn(
            f"{shared.sum()} of the {len(cells)} plots lie in cells that the map was trained on, "
            "so these scores flatter it. Use other plots."
        )


def _write(draft: Path, result: Agreement, unit: str | None) -> None:
    from zoo.report.maps import plot_map
    from zoo.report.residuals import plot_agreement

    drawings: dict[str, Any] = {"agreement": partial(plot_agreement, result.pairs, unit)}
    if (draft / _DIFFERENCE).exists():
        drawings["difference"] = partial(plot_map, draft / _DIFFERENCE)
    folder.write_pictures(draft, drawings)
    write_table(result.pairs, draft / _PAIRS)
    folder.write_json(draft / _SCORES, result.scores)
