"""Totals by zone: of a study, of plots and rasters, of any map, or from population means."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.dates import Date, chosen_dates
from zoo.data.names import find_name, match_names
from zoo.data.plot_errors import shared_share
from zoo.data.plots import Plots, read_plots
from zoo.data.schema import SCORED
from zoo.data.sources.inputs import band_names
from zoo.data.stack import Stack
from zoo.data.tables import Table
from zoo.data.zones import Zones, read_zones
from zoo.mapping.totals.allometry import with_allometry
from zoo.mapping.totals.estimate import estimate_means
from zoo.mapping.totals.evidence import Evidence
from zoo.mapping.totals.population import regression_means
from zoo.mapping.totals.sums import ZonedMap, band_unit, value_band
from zoo.mapping.totals.table import Density, summed_means, totals_table
from zoo.runtime.cluster import with_scheduler
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike
from zoo.runtime.progress import log
from zoo.runtime.threads import job_limit
from zoo.study.design import sampling_design
from zoo.study.folder import Study
from zoo.study.opening import Source, is_foreign_map, open_study, refuse_options, settings_of
from zoo.study.plan import Plan
from zoo.study.settings import Settings
from zoo.uncertainty.calibrated import Calibrated
from zoo.validation.loop import lower_limit

_MAP_OPTIONS = {
    "dates",
    "zones",
    "zone_column",
    "bins",
    "mask",
    "unit",
    "nodata",
    "carbon_fraction",
}
_NEED_A_MAP = ("zones", "bins", "carbon_fraction", "probability_sample")
_WITHOUT_A_MAP = "Add --rasters, or use `zoo totals` with --means."


@with_scheduler
def totals(
    source: Source,
    *,
    means: PathLike | pd.DataFrame | None = None,
    area: str | None = None,
    area_unit: str = "ha",
    band: str | None = None,
    jobs: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Each zone's mean and total, with their intervals. The zone `all` comes first.

    Parameters
    ----------
    source
        A study or its folder; plots, as for `run`, which are then fitted and mapped; or any map,
        whose sums have no intervals.
    means
        In place of a map: a table of the features' population means, with a row for each zone.
    area, area_unit
        That table's column of areas, and their unit: "ha", "acre", "km2", "m2", or the hectares of
        one cell.
    band
        The band of another's map to sum.
    **options
        Those of `run`, such as `zones`, `zone_column`, `bins`, `carbon_fraction`, `level` and
        `probability_sample`. `zones` may also be a GeoDataFrame.
    """
    shapes = pop_shapes(options)
    if means is None and area is not None:
        raise InputError("--area names a column of --means. Add that table, or leave it out.")
    with job_limit(jobs):
        if is_foreign_map(source, options):
            settings = Settings.checked(**options)
            given = options | ({} if means is None else {"means": means})
            refuse_options(given, _MAP_OPTIONS, f"{source} has no study, so it gives sums only")
            return sum_any_map(str(source), band, shapes, settings)
        if band is not None:
            raise InputError("--band applies only to a map that has no study. Leave it out.")
        settings = settings_of(source, options)
        if means is not None:
            refuse_options({"zones", "bins"} & options.keys(), (), "--means has its own zones")
            if settings.rasters and "zone_column" not in options:  # it is that of the map's zones
                settings = settings.model_copy(update={"zone_column": None})
            return _from_means(source, settings, means, area, area_unit)
        if not settings.rasters:
            raise InputError(
                "Totals need a map, or the features' population means. Add --rasters, or --means."
            )
        zones = study_zones(settings, shapes)
        opened = open_study(source, settings)
        design = sampling_design(opened.plan.plots, opened.plan.settings)
        with opened.map_file() as path:
            return study_totals(
                opened.plan, evidence_of(opened.plan, opened.model, design), path, zones
            )


def pop_shapes(options: dict[str, Any]) -> pd.DataFrame | None:
    """Zones that are given as a GeoDataFrame. Like a file, they replace any stored ones."""
    shapes = options.get("zones")
    if not isinstance(shapes, pd.DataFrame):
        return None
    options["zones"] = None
    return shapes


def study_zones(settings: Settings, shapes: pd.DataFrame | None = None) -> Zones | None:
    """The zones on the map's grid. Reading them before any fit finds bad input early."""
    if not settings.rasters:
        given = [name for name in _NEED_A_MAP if getattr(settings, name)]
        given += ["zones"] * (shapes is not None)
        refuse_options(given, (), "Without --rasters there is no map to sum", _WITHOUT_A_MAP)
        return None
    Density.of(settings.unit).check_carbon(settings.carbon_fraction)
    return zones_on(settings.rasters, settings, shapes)


def evidence_of(plan: Plan, model: Calibrated, design: pd.DataFrame | None) -> Evidence:
    plots, settings = plan.plots, plan.settings
    return Evidence(
        *(model, plots.X, plan.y, plan.units, settings.rasters, settings.n_refits, settings.seed),
        design=design,
        dates=plots.dates,
        shared_error=_allometric_share(plots, design),
    )


def study_totals(plan: Plan, evidence: Evidence, path: Path, zones: Zones | None) -> pd.DataFrame:
    log.info("Summing the map, and refitting for the totals' errors.")
    settings, least = plan.settings, evidence.model.lower_limit_
    with ZonedMap(path, zones, mask=settings.mask, errors=True) as zoned:
        sums = zoned.sum_by_date(plan.dates)
        errors = estimate_means(zoned, sums, evidence, settings.level)
    means = _by_date({date: summed_means(sums[date].table).join(errors[date]) for date in sums})
    means = with_allometry(
        means.assign(level=settings.level), evidence.shared_error, settings.level
    )
    return totals_table(means, Density.of(settings.unit), least, settings.carbon_fraction)


def _by_date(tables: dict[Date | None, pd.DataFrame]) -> pd.DataFrame:
    """One table, in which each zone's dates follow each other."""
    if None in tables:
        return tables[None]
    table = pd.concat([each.assign(time=str(date)) for date, each in tables.items()])
    order = np.argsort(pd.factorize(table["zone"])[0], kind="stable")
    return table.iloc[order].reset_index(drop=True)


def _allometric_share(plots: Plots, design: pd.DataFrame | None) -> float | None:
    if plots.shared_error is None:
        return None
    weights = plots.X[SCORED].to_numpy(float) if SCORED in plots.X else 1.0
    if design is not None:
        weights = weights / design["inclusion"].to_numpy()
    return shared_share(plots.shared_error, plots.y.to_numpy(), weights)


def sum_any_map(
    path: str, band: str | None, shapes: pd.DataFrame | None, settings: Settings
) -> pd.DataFrame:
    band = value_band(path, band)
    density = Density.of(settings.unit or band_unit(path, band))
    density.check_carbon(settings.carbon_fraction)
    zones = zones_on([path], settings, shapes)
    with ZonedMap(path, zones, mask=settings.mask, band=band, nodata=settings.nodata) as zoned:
        zoned.stack.bind_nodata()
        if settings.dates and not zoned.stack.dates:
            raise InputError(f"{path} has no dates. Leave out --dates.")
        sums = zoned.sum_by_date(chosen_dates(zoned.stack.dates, settings.dates))
    means = _by_date({date: summed_means(each.table) for date, each in sums.items()})
    means = means.assign(note="no interval without a study")
    return totals_table(means, density, -np.inf, settings.carbon_fraction)


def zones_on(rasters: Sequence[str], settings: Settings, shapes: Any) -> Zones | None:
    source = settings.zones if shapes is None else shapes
    if source is None and (band := settings.zone_column):  # such as the predictor of elevation
        names = {each: band_names(each) for each in rasters}
        known = [name for own in names.values() for name in own]
        band = match_names([band], known, "--zone-column without --zones", "the rasters")[0]
        source = next(each for each in rasters if band in names[each])
    with Stack(rasters[:1], cubes=True) as stack:
        return read_zones(source, settings.zone_column, settings.bins, stack.grid)


def _from_means(
    source: Source, settings: Settings, means: Any, area: str | None, area_unit: str
) -> pd.DataFrame:
    if not settings.probability_sample:
        raise InputError(
            "An estimate from --means holds only if the plots are a probability sample of the "
            "whole area. If they are, say so with --probability-sample."
        )
    density = Density.of(settings.unit)
    density.check_carbon(settings.carbon_fraction)
    zone_column = settings.zone_column or settings.group
    table = source.plan.plots.table.rows if isinstance(source, Study) else settings.plots or source
    bands = [name for each in settings.rasters for name in band_names(each)]
    if settings.zone_column and not find_name(settings.zone_column, bands):
        Table.read(table).name(settings.zone_column, "--zone-column, for each plot's zone")
    settings = settings.model_copy(update={"group": zone_column})
    plots = read_plots(table, settings)
    design, y = sampling_design(plots, settings), plots.y.to_numpy()
    assert design is not None
    estimates = regression_means(
        means,
        plots.X,
        y,
        design,
        zone_column=zone_column,
        area=area,
        area_unit=area_unit,
        level=settings.level,
    )
    estimates = with_allometry(estimates, _allometric_share(plots, design), settings.level)
    estimates["level"] = settings.level
    return totals_table(estimates, density, lower_limit(y), settings.carbon_fraction)
