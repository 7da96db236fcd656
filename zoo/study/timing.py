"""What makes a study a dated one, and its folds by year."""

import numpy as np
import pandas as pd

from zoo.data.dates import Date, chosen_dates, floored
from zoo.data.extraction import open_stack
from zoo.data.plots import Plots
from zoo.data.schema import SCORED, TIME
from zoo.runtime.errors import InputError
from zoo.study.settings import Settings
from zoo.validation.folds import Folds

TREND_ALONE = "trend-and-season"
MOST_YEAR_FOLDS = 10


def raster_dates(settings: Settings) -> list[Date]:
    if not (settings.rasters and settings.time):
        return []
    with open_stack(settings) as stack:
        return stack.dates


def is_dated(settings: Settings, plots: Plots) -> bool:
    """The plots have several dates, and so has whatever the model will predict for."""
    several = TIME in plots.X and plots.X[TIME].nunique() > 1
    return several and (bool(plots.dates) or not settings.rasters)


def offers_trend(settings: Settings, plots: Plots) -> bool:
    return settings.trend is not False and is_dated(settings, plots)


def check_dates(settings: Settings, plots: Plots) -> None:
    if settings.trend and not is_dated(settings, plots):
        raise InputError(
            "--trend needs plots of several dates in --time, and any rasters must be dated too."
        )
    if plots.dates:
        chosen_dates(plots.dates, settings.dates)
    elif settings.dates or settings.cover:
        raise InputError(
            f"--{'dates' if settings.dates else 'cover'} needs dated rasters, such as "
            "'landsat_{year}.tif', and --time."
        )


def year_folds(X: pd.DataFrame, most: int) -> Folds | None:
    """Leave out each year, or each run of years if there are over `most`. Within a year, months."""
    time = X[TIME].to_numpy(float)
    scored = np.isfinite(time) & (X[SCORED].to_numpy(bool) if SCORED in X else True)
    for period in ("year", "month"):
        starts = floored(time, period)
        if len(found := np.unique(starts[scored])) > 1:
            break
    else:
        return None
    count = min(len(found), most + 2 * (period == "month"))
    # Plots that are not scored are held out with their date all the same.
    labels = np.searchsorted(found, starts).clip(max=len(found) - 1)
    labels = labels * count // len(found)
    splits = [
        (np.flatnonzero(labels != fold), np.flatnonzero((labels == fold) & scored))
        for fold in range(count)
    ]
    kind = f"leave one {period} out" if count == len(found) else f"runs of {period}s left out"
    return Folds(splits, f"{kind} ({count} folds)", None)
