"""What a dated study adds: its other validation, and the trend and change of its maps."""

from pathlib import Path

import pandas as pd

from zoo.data.sources.patterns import is_pattern, path_for
from zoo.data.zones import Zones
from zoo.dynamics.change.job import Change
from zoo.dynamics.change.opening import open_stocks
from zoo.dynamics.trend import has_trend, trend
from zoo.mapping.rasters import predict_raster
from zoo.mapping.totals.evidence import Evidence
from zoo.mapping.totals.table import Density
from zoo.runtime.errors import InputError, warn
from zoo.runtime.progress import log
from zoo.study import folder
from zoo.study.changes import change_between, cover_sides
from zoo.study.plan import Plan
from zoo.uncertainty.calibrated import Calibrated
from zoo.validation.metrics import coverage, scores


def both_validations(plan: Plan, chosen: pd.DataFrame) -> pd.DataFrame | None:
    """The whole procedure's scores with places left out, and with dates left out."""
    if (folds := plan.other_folds) is None:
        return None
    log.info(f"Validating again. Folds: {folds.scheme}.")
    other = plan.validate(folds)
    if other.failures:
        warn(f"The folds '{folds.scheme}' cannot be scored. {other.failures['model']}")
        return None
    found = [(plan.folds.scheme, chosen), (folds.scheme, other.predictions["model"])]
    kinds = ("time", "place") if plan.validates_by_year else ("place", "time")
    return pd.DataFrame(
        {
            "left_out": kind,
            "cv": scheme,
            **scores(table["observed"], table["prediction"]),
            "coverage": coverage(table["observed"], table["lower"], table["upper"]),
        }
        for kind, (scheme, table) in zip(kinds, found, strict=True)
    )


def check_cover(plan: Plan) -> None:
    """Bad input should not wait for the fits."""
    settings = plan.settings
    if not settings.cover:
        return
    if len(plan.dates) < 2:
        raise InputError("--cover splits the change between two dates, but only one is mapped.")
    Density.of(settings.unit).of_stock(None)
    covers = cover_sides(settings, [plan.dates[0], plan.dates[-1]])
    with open_stocks(covers, covers, settings.forest_cover, None, settings.nodata):
        pass


def first_to_last(
    plan: Plan, evidence: Evidence, maps: Path, zones: Zones | None, draft: Path
) -> Change | None:
    if len(plan.dates) < 2 or not Density.of(plan.settings.unit).is_stock:
        return None
    dates, path = [plan.dates[0], plan.dates[-1]], draft / folder.CHANGE_MAP
    try:
        return change_between([str(maps)], dates, plan.settings, zones, path, evidence)
    except InputError as error:  # the maps and their totals stand without it
        warn(f"The study has no change from {dates[0]} to {dates[1]}. {error}")
        return None


def trend_map(plan: Plan, maps: Path, draft: Path) -> Path | None:
    if not (plan.dates and has_trend(plan.dates)):
        return None
    try:
        return trend(str(maps), draft / folder.TREND, level=plan.settings.level).path
    except InputError as error:
        warn(f"The study has no map of trends. {error}")
        return None


def latest_map(plan: Plan, model: Calibrated, maps: Path, date: str, draft: Path) -> Path:
    """One GeoTIFF, for the report's pictures."""
    if not plan.dates:
        return maps
    if is_pattern(maps):
        return path_for(maps, next(each for each in plan.dates if str(each) == date))
    settings, path = plan.settings, draft / "latest.tif"
    return predict_raster(model, settings.rasters, path, dates=date, mask=settings.mask).path
