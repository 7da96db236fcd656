"""Checking any map against independent data."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.data.tables import Table, is_table, write_table
from zoo.data.zones import band_names
from zoo.mapping.agreement import Agreement, against_map, against_plots, against_zones
from zoo.mapping.totals.sums import band_unit, value_band
from zoo.runtime.errors import InputError, choices, warn
from zoo.runtime.files import PathLike
from zoo.runtime.threads import job_limit
from zoo.study import folder
from zoo.study.opening import refuse_options, study_folder_of
from zoo.study.settings import Settings
from zoo.study.totals import sum_any_map

_PAIRS, _DIFFERENCE, _SCORES = "pairs.csv", "difference.tif", "validation.json"
FILES = (_PAIRS, _DIFFERENCE, "agreement.png", "difference.png", _SCORES)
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
    band, settings = value_band(path, band), Settings.checked(**options)
    settings = settings.model_copy(update={"unit": settings.unit or band_unit(path, band)})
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
            result = against_map(path, band, str(reference), settings.target, settings, difference)
        elif settings.zones:
            refuse_options(options, _ALWAYS | _OF_ZONES, "The reference is zone statistics")
            result = _against_zones(path, band, Table.read(reference), settings, statistic)
        else:
            refuse_options(options, _ALWAYS | _OF_PLOTS, "Without --zones the reference is plots")
            table = Table.read(reference)
            result = against_plots(path, band, table, settings, statistic, settings.level)
            if study and not isinstance(reference, pd.DataFrame):
                _warn_if_trained_on(study, Path(reference))
        unit = None if statistic == "total" else settings.unit
        result.scores["unit"] = unit
        if draft:
            _write(draft, result, unit)
    return result


def _against_zones(
    path: str, band: str, table: Table, settings: Settings, statistic: str | None
) -> Agreement:
    column = next(filter(None, (table.find(n) for n in (settings.zone_column, "zone") if n)), None)
    if column is None:
        raise InputError(
            f"{table.label} needs a column that names each zone: 'zone', or the one in "
            f"--zone-column. {choices('', table.names)}"
        )
    if not is_table(str(settings.zones)) and not settings.bins:
        only = len(band_names(settings.zones)) == 1  # so the option names only the table's column
        settings = settings.model_copy(update={"zone_column": None} if only else {})
    totals = sum_any_map(path, band, None, settings)
    return against_zones(totals, table, column, settings, statistic, settings.level)


def _warn_if_trained_on(study: Path, reference: Path) -> None:
    summary = json.loads((study / folder.SUMMARY).read_text(encoding="utf-8"))
    if folder.sha256(reference) in summary["input_hashes"].values():
        warn(f"The map was trained on {reference}, so these scores flatter it. Use other plots.")


def _write(draft: Path, result: Agreement, unit: str | None) -> None:
    from zoo.report.maps import plot_map
    from zoo.report.residuals import plot_agreement

    drawings: dict[str, Any] = {"agreement": partial(plot_agreement, result.pairs, unit)}
    if (draft / _DIFFERENCE).exists():
        drawings["difference"] = partial(plot_map, draft / _DIFFERENCE)
    folder.write_pictures(draft, drawings)
    write_table(result.pairs, draft / _PAIRS)
    folder.write_json(draft / _SCORES, result.scores)
