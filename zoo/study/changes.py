"""The change of carbon stock between two dates: of a dated study, or of any maps."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.data.dates import Date, span_of, stated_dates
from zoo.data.names import find_name
from zoo.data.nodata import Nodata
from zoo.data.options import as_names
from zoo.data.sources.inputs import band_names
from zoo.data.sources.patterns import files_named
from zoo.data.tables import write_table
from zoo.data.zones import Zones
from zoo.dynamics.change.job import Change, measure_change
from zoo.dynamics.change.opening import Side, dates_of, open_stocks
from zoo.mapping.totals.evidence import Evidence
from zoo.mapping.totals.table import Density
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike
from zoo.runtime.threads import job_limit
from zoo.study import folder
from zoo.study.opening import open_study, refuse_options, settings_of, study_folder_of
from zoo.study.settings import Settings
from zoo.study.totals import evidence_of, pop_shapes, study_zones, zones_on

COMPARISON = "baci.csv"
FILES = (folder.CHANGE_MAP, "change.png", "modes.png", "baseline.png", COMPARISON, folder.CHANGES)
_OF_ANY_MAP = {"zones", "zone_column", "bins", "mask", "unit", "nodata"}
_OF_ANY_MAP |= {"carbon_fraction", "cover", "forest_cover"}
_STUDY_BANDS = ("prediction", "upper", "applicable")


def change(
    source: PathLike | folder.Study,
    after: PathLike | None = None,
    *,
    start: int | str | None = None,
    end: int | str | None = None,
    impact: Any = (),
    control: Any = (),
    band: str | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Change:
    """Carbon stocks at two dates and their change, by zone and by mode of forest change.

    Parameters
    ----------
    source, after
        A dated study, whose changes have intervals; any dated maps, such as "agb_{year}.tif"; or
        the earlier and the later of two maps. `band` picks one of their bands.
    start, end
        The two dates; by default the first and the last.
    impact, control
        Zones by name, for a before-after-control-impact comparison. By default every other zone
        is a control.
    out
        A folder for the tables, the map and the figures.
    **options
        `cover`, `forest_cover`, `carbon_fraction`, `zones`, `zone_column`, `bins` and `unit`, as
        on the command line; for a study `level` and `refits`, and for maps `mask` and `nodata`.
    """
    shapes, sets = pop_shapes(options), {"impact": as_names(impact), "control": as_names(control)}
    study = None if after else study_folder_of(source)
    if study:
        refuse_options(["band"] * bool(band), (), "A study has its own bands")
        settings, maps = settings_of(source, options), [str(folder.map_of(study))]
    else:
        settings, maps = (
            Settings.checked(**options),
            [str(each) for each in (source, after) if each],
        )
        refuse_options(options, _OF_ANY_MAP, f"{source} has no study, so it gives sums only")
    inputs = settings.input_files + [Path(file) for each in maps for file in files_named(each)]
    if out and Path(out, folder.SETTINGS).is_file():
        raise InputError(
            f"{out} is a study's folder, with a change of its own. Choose another --out."
        )
    with ExitStack() as context, job_limit(jobs):
        draft = context.enter_context(folder.writing(out, FILES, overwrite, inputs))
        path = (draft or Path(context.enter_context(tempfile.TemporaryDirectory()))) / FILES[0]
        if study and not folder.summary_of(study).get("dates"):
            raise InputError(f"{study} has one map. Run it with dated rasters and --time.")
        known = stated_dates(folder.summary_of(study)["dates"]) if study else dates_of(maps)
        dates = _two_dates(known, start, end, maps)
        if study and len(settings.cover) == 2 and "cover" not in options:
            _check_stored_covers(study, dates, known)
        if not study:
            every = [name for each in (*maps, *settings.cover) for name in band_names(each, True)]
            Nodata.parse(settings.nodata).bound_to(every)
        zones = study_zones(settings, shapes) if study else zones_on(maps, settings, shapes)
        if (sets["control"] or sets["impact"]) and not (sets["impact"] and zones):
            raise InputError("A comparison needs --zones, and the names of some in --impact.")
        evidence = None
        if study:
            opened = open_study(source, settings)
            maps = [str(context.enter_context(opened.map_file()))]
            evidence = evidence_of(opened.plan, opened.model, None)
            dates = [next(d for d in opened.plan.dates if str(d) == str(each)) for each in dates]
        result = change_between(maps, dates, settings, zones, path, evidence, band, **sets)
        if draft:
            _write(draft, result)
    return replace(result, map=Path(out, FILES[0]) if out else None)


def change_between(
    maps: Sequence[str],
    dates: Sequence[Date | None],
    settings: Settings,
    zones: Zones | None,
    path: Path,
    evidence: Evidence | None,
    band: str | None = None,
    impact: Sequence[str] = (),
    control: Sequence[str] = (),
) -> Change:
    bands = _STUDY_BANDS if evidence else [band] if band else []
    sides = [Side(each, date, bands) for each, date in zip([maps[0], maps[-1]], dates, strict=True)]
    covers = cover_sides(settings, dates)
    with open_stocks(sides, covers, settings.forest_cover, settings.mask, settings.nodata) as (
        stocks,
        unit,
    ):
        density, factor = Density.of(settings.unit or unit).of_stock(settings.carbon_fraction)
        return measure_change(
            replace(stocks, factor=factor),
            density,
            dates,
            zones,
            path,
            evidence=evidence,
            level=settings.level,
            impact=impact,
            control=control,
        )


def cover_sides(settings: Settings, dates: Sequence[Date | None]) -> list[Side]:
    """The cover at each date: from one or two rasters, or a band of the predictors."""
    if len(given := settings.cover) > 2:
        raise InputError("--cover is given three times. Give dated files, or one for each date.")
    named = dates_of(given) if len(given) == 2 else [None, None]
    if named[0] and named[1] and named[1] < named[0]:
        raise InputError(f"--cover {given[0]} is later than {given[1]}. Put the earlier first.")
    if all([*named, *dates]) and [str(d)[:4] for d in named] != [str(d)[:4] for d in dates]:
        warn(f"The maps are of {dates[0]} and {dates[1]}, the cover of {named[0]} and {named[1]}.")

    def side(cover: str, date: Date | None) -> Side:
        for raster in settings.rasters if not files_named(cover) else ():
            if band := find_name(cover, band_names(raster, cubes=True)):
                return Side(raster, date, (band,))
        return Side(cover, date, ())

    return [side(given[0], dates[0]), side(given[-1], dates[1])] if given else []


def _check_stored_covers(study: Path, dates: Sequence, known: Sequence) -> None:
    if [*dates] != [known[0], known[-1]]:
        raise InputError(
            f"The two cover files of {study} are for {known[0]} and {known[-1]}. Give --cover for "
            f"{dates[0]} and {dates[1]}."
        )


def _two_dates(
    known: Sequence[Date | None], start: Any, end: Any, maps: list[str]
) -> list[Date | None]:
    if len(maps) == 1 and len(known) < 2:
        raise InputError(
            f"{maps[0]} has fewer than two dates. Give the later map too, or a name such as "
            "'agb_{year}.tif'."
        )
    dates = [known[0], known[-1]]
    for place, (wanted, option) in enumerate([(start, "--from"), (end, "--to")]):
        if wanted is not None:
            stated = stated_dates([str(wanted)], option)
            found = stated if len(maps) > 1 else [d for d in known if str(d) == str(stated[0])]
            if len(found) != 1 or len(stated) > 1:
                have = span_of([date for date in known if date])
                raise InputError(f"{option} cannot be {wanted}. Give one of {have or 'the dates'}.")
            dates[place] = found[0]
    if dates[0] and dates[1] and not dates[0] < dates[1]:
        raise InputError(
            f"The change would run from {dates[0]} to {dates[1]}. Put the earlier first."
        )
    return dates


def _write(draft: Path, result: Change) -> None:
    from zoo.report.changes import change_drawings

    folder.write_pictures(draft, change_drawings(result))
    tables: dict[str, pd.DataFrame | None] = {
        COMPARISON: result.comparison,
        folder.CHANGES: result.table,
    }
    for name, table in tables.items():
        if table is not None:
            write_table(table, draft / name)
