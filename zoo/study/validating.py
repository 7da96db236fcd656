"""Checking any map against independent data."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.data.sources.inputs import band_names
from zoo.data.sources.patterns import files_named
from zoo.data.stack import Stack
from zoo.data.tables import Table, is_table, write_table
from zoo.data.tables.locations import locate
from zoo.data.zones import are_polygons
from zoo.mapping.agreement.maps import against_map
from zoo.mapping.agreement.pairs import Agreement
from zoo.mapping.agreement.tables import against_plots, against_zones
from zoo.mapping.totals.sums import band_unit, value_band
from zoo.runtime.errors import InputError, choices, warn
from zoo.runtime.files import PathLike
from zoo.runtime.threads import job_limit
from zoo.sensors.xco2.stations import Collocation, against_stations, xco2_band
from zoo.sensors.xco2.tccon import is_tccon
from zoo.sensors.xco2.units import SCALE_COLUMN, SCALES, checked_scale
from zoo.study import folder
from zoo.study.opening import refuse_options, settings_of, study_folder_of
from zoo.study.settings import Settings
from zoo.study.totals import pop_shapes, sum_any_map

_PAIRS, _GROUPS, _DIFFERENCE = "pairs.csv", "scores.csv", "difference.tif"
_SCORES = "validation.json"
_PICTURES = ("agreement.png", "difference.png", "stations.png", "scatter.png")
FILES = (_PAIRS, _GROUPS, _DIFFERENCE, *_PICTURES, _SCORES)
_MOST_SHARED = 0.02
_ALWAYS = {"unit", "mask", "nodata", "dates"}
_OF_TABLES = {"target", "time", "level", "statistic"}
_OF_STATIONS = {"scale", "min_spectra", "hours", "against", "against_band"}
# For each kind of reference: how messages say so, and its own options.
_KINDS = {
    "map": ("The reference is a map", {"target"}),
    "stations": ("The reference is TCCON", {"level", *_OF_STATIONS}),
    "zones": ("The reference is zone statistics", {"zones", "zone_column", "bins", *_OF_TABLES}),
    "plots": (
        "Without --zones the reference is plots",
        {"x", "y", "crs", "radius", "cluster", *_OF_TABLES},
    ),
}


def validate(
    map: PathLike | folder.Study,
    reference: PathLike | pd.DataFrame | Sequence[PathLike],
    *,
    band: str | None = None,
    statistic: str | None = None,
    scale: str | None = None,
    min_spectra: int | None = None,
    hours: float | None = None,
    against: PathLike | None = None,
    against_band: str | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Agreement:
    """Score any map against independent plots, another map, zone statistics or TCCON.

    Parameters
    ----------
    map
        A raster, a path with `{year}` or `{date}`, a cube, or a study. `band` picks one of several
        bands.
    reference
        A table of plots; with `zones`, a table with a row for each zone; or a raster. `target`
        names its column or band. Or TCCON files, or folders of them.
    statistic
        What of the map to compare. For plots: the "centre" cell, or the "mean", "min" or "max" over
        their polygons or `radius`. For zones: the "mean" or the "total".
    scale
        TCCON's calibration scale, "X2007" or "X2019". By default it is that of the study's
        soundings, or else X2007.
    min_spectra, hours
        A station's day needs so many spectra (5), if need be within so many hours of 13:30 local
        solar time.
    against, against_band
        A dated product, such as CAMS, to score against TCCON on the same pairs, and its variable.
    out
        A folder for the scores, the pairs and the figures.
    **options
        `target`, `unit`, `mask`, `nodata`, `time`, `dates`, `level`, `x`, `y`, `crs`, `radius`,
        `cluster`, `zones`, `zone_column` and `bins`, as on the command line.
    """
    study, path = study_folder_of(map), _map_path(map)
    references = _listed(reference)
    if study and "zone_column" in options and "zones" not in options:
        options |= {"zones": zones} if (zones := settings_of(map, {}).zones) else {}
    shapes = pop_shapes(options)
    settings, kind = Settings.checked(**options), _kind_of(references, options)
    rules: dict[str, Any] = {"scale": scale, "min_spectra": min_spectra, "hours": hours}
    rules |= {"against": against and _map_path(against), "against_band": against_band}
    rules = {name: value for name, value in rules.items() if value is not None}
    reason, allowed = _KINDS[kind]
    refuse_options([*options, *rules, *["statistic"] * bool(statistic)], _ALWAYS | allowed, reason)
    band = (xco2_band if kind == "stations" else value_band)(path, band, "--band")
    named = [path, rules.get("against"), *references]
    inputs = [f for each in named if isinstance(each, str) for f in files_named(each)]
    level, dates = settings.level, settings.dates
    with (
        folder.writing(out, FILES, overwrite, [*inputs, *settings.input_files]) as draft,
        job_limit(jobs),
    ):
        unit = None if statistic == "total" else settings.unit or band_unit(path, band)
        if kind == "stations":
            rules["scale"], why = _scale_for(map if study else None, scale)
            unit, rule = "ppm", Collocation(**rules)
            result = against_stations(path, band, references, rule, settings, level, dates)
            result.scores["scale_from"] = why
        elif kind == "map":
            other, difference = _map_path(references[0]), draft and draft / _DIFFERENCE
            result = against_map(path, band, other, settings, difference, dates)
        elif kind == "zones":
            table = Table.read(references[0])
            result = _against_zones(path, band, table, shapes, settings, statistic)
        else:
            table = Table.read(references[0])
            result = against_plots(path, band, table, settings, statistic, level, dates)
            if study:
                _warn_if_trained_on(map, path, result.pairs["cell"])
        result.scores["unit"] = unit
        if draft:
            _write(draft, result, unit)
    return result


def _map_path(source: Any) -> str:
    """The raster itself, or a study's map."""
    if (study := study_folder_of(source)) is None:
        return str(source)
    if not files_named(path := str(folder.map_of(study))):
        raise InputError(f"{study} has no map. Run the study with --rasters, or give a map.")
    return path


def _listed(reference: Any) -> list[Any]:
    """Paths as text, or the one DataFrame."""
    if isinstance(reference, pd.DataFrame):
        return [reference]
    if isinstance(reference, str | os.PathLike):  # a glob of TCCON files may have come unexpanded
        files = files_named(str(reference))
        return files if files and all(map(is_tccon, files)) else [str(reference)]
    return [str(each) for each in reference]


def _kind_of(references: list[Any], options: dict[str, Any]) -> str:
    if len(references) != 1:
        tables = [each for each in references if is_table(each) or each.lower().endswith(".tif")]
        if tables or not references:
            raise InputError(
                "Give one reference: only TCCON files may be several. Join tables into one, and "
                "name dated maps as in 'map_{year}.tif'."
            )
        return "stations"
    if isinstance(reference := references[0], pd.DataFrame) or is_table(reference):
        return "zones" if "zones" in options else "plots"
    is_study = Path(reference, folder.SUMMARY).is_file()
    return "stations" if not is_study and is_tccon(reference) else "map"


def _scale_for(study: Any, stated: str | None) -> tuple[str, str]:
    """The scale to compare on, and where that comes from."""
    trained = []
    if study and (table := _training_table(study)) and (column := table.find(SCALE_COLUMN)):
        trained = [each for each in SCALES if (table.rows[column] == each).any()]
    if stated is not None:
        scale = checked_scale(stated)
        if trained and trained != [scale]:
            warn(f"The study was trained on {' and '.join(trained)}, but --scale is {scale}.")
        return scale, "--scale"
    if len(trained) > 1:
        raise InputError("The study's soundings mix both scales. Choose one with --scale.")
    return (trained[0], "the study's soundings") if trained else (SCALES[0], "default")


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

    def summed(dates: Sequence[str]) -> pd.DataFrame:
        return sum_any_map(path, band, shapes, settings.model_copy(update={"dates": dates}))

    return against_zones(
        path, band, summed, table, column, settings, statistic, settings.level, settings.dates
    )


def _training_table(study: Any) -> Table | None:
    if isinstance(study, folder.Study):
        return study.plan.plots.table
    plots = settings_of(study, {}).plots
    return Table.read(plots) if plots and is_table(plots) and Path(plots).is_file() else None


def _warn_if_trained_on(study: Any, path: str, cells: pd.Series) -> None:
    if (table := _training_table(study)) is None:
        return
    settings = settings_of(study, {})
    located = locate(table, settings.x, settings.y, settings.crs)
    with Stack([path], cubes=True) as stack:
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
    from zoo.report.stations import plot_station_scatter, plot_station_series

    drawings: dict[str, Any] = {"agreement": partial(plot_agreement, result.pairs, unit)}
    if (draft / _DIFFERENCE).exists():
        drawings["difference"] = partial(plot_map, draft / _DIFFERENCE)
    if "station" in result.pairs:
        name = Path(result.scores["against"] or "").name
        drawings["stations"] = partial(plot_station_series, result.pairs, name)
        drawings["scatter"] = partial(plot_station_scatter, result.pairs, name)
    folder.write_pictures(draft, drawings)
    if result.groups is not None:
        write_table(result.groups, draft / _GROUPS)
    write_table(result.pairs, draft / _PAIRS)
    folder.write_json(draft / _SCORES, result.scores)
