"""The folds that a study's settings ask for, and a dated study's folds by year."""

import numpy as np
import pandas as pd

from zoo.data.dates import floored
from zoo.data.plots import Plots
from zoo.data.schema import SCORED, TIME
from zoo.runtime.errors import InputError
from zoo.study.settings import Settings
from zoo.validation.folds import Folds, splitter_named
from zoo.validation.splitters import OwnFolds, Splitter


def splitter_of(settings: Settings, plots: Plots) -> Splitter:
    ways = [settings.cv, settings.holdout, settings.fold_column]
    if sum(way is not None for way in ways) > 1:
        raise InputError("--cv, --holdout and --fold-column each set the folds. Give only one.")
    name = (settings.cv or "knndm").lower()
    if settings.repeats > 1 and name != "kfold":
        raise InputError("--repeats applies to random folds only. Add --cv kfold.")
    if settings.block_size and name != "blocks":
        raise InputError("--block-size applies to spatial blocks only. Add --cv blocks.")
    if plots.own_folds is None:
        return named_splitter(name, settings, plots)
    kind = "holdout" if settings.holdout else "folds"
    return OwnFolds(
        plots.own_folds, f"{kind} from column {settings.holdout or settings.fold_column}"
    )


def named_splitter(name: str, settings: Settings, plots: Plots) -> Splitter:
    return splitter_named(
        name,
        settings.n_folds,
        n_repeats=settings.repeats,
        block_size=settings.block_size,
        mapped=plots.mapped,
        crs=plots.crs,
        seed=settings.seed,
    )


_MOST_YEAR_FOLDS = 10


def year_folds(X: pd.DataFrame) -> Folds | None:
    """Leave out each year, or runs of years if there are many. Within a year, months.

    Nobody asked for these folds, so unlike `LeaveOneYearOut` they suit any dates, and stay few.
    """
    time = X[TIME].to_numpy(float)
    scored = np.isfinite(time) & (X[SCORED].to_numpy(bool) if SCORED in X else True)
    for period in ("year", "month"):
        starts = floored(time, period)
        if len(found := np.unique(starts[scored])) > 1:
            break
    else:
        return None
    count = min(len(found), _MOST_YEAR_FOLDS + 2 * (period == "month"))
    # Plots that are not scored are held out with their date all the same.
    labels = np.searchsorted(found, starts).clip(max=len(found) - 1)
    labels = labels * count // len(found)
    splits = [
        (np.flatnonzero(labels != fold), np.flatnonzero((labels == fold) & scored))
        for fold in range(count)
    ]
    kind = f"leave one {period} out" if count == len(found) else f"runs of {period}s left out"
    return Folds(splits, f"{kind} ({count} folds)", None)
