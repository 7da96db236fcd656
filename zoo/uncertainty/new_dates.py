"""Errors at dates that have no plots.

A model learns what the plots of one date share, such as that day's weather or haze. Folds by place
test dates that also trained, so they miss that error, which a map has at every other date.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import TIME
from zoo.models.parts import Part, refit, simple_parts
from zoo.models.time_curves import years_of
from zoo.runtime.tasks import map_on_processes
from zoo.validation.loop import attempt
from zoo.validation.splitters import Split

DATE_FOLDS, _FEWEST_DATES = 4, 3


def days_of(frame: pd.DataFrame) -> np.ndarray:
    """A number for each row's day, or NaN."""
    if TIME not in frame:
        return np.full(len(frame), np.nan)
    years = years_of(frame)
    whole = np.floor(years)
    return 366 * whole + np.floor((years - whole) * (365 + (whole % 4 == 0)) + 1e-4)


def predicted_without_their_date(
    model: Any, frame: pd.DataFrame, y: np.ndarray, splits: Sequence[Split]
) -> np.ndarray | None:
    """From refits of the fitted model. None if the `splits` mostly test new dates themselves."""
    days = days_of(frame)
    dates = np.unique(days[~np.isnan(days)])
    if len(dates) < _FEWEST_DATES:
        return None
    if np.concatenate([np.isin(days[test], days[train]) for train, test in splits]).mean() < 0.5:
        return None
    # In turns, since a map's dates mostly lie between those of the plots.
    folds = np.where(np.isnan(days), -1, np.searchsorted(dates, days) % DATE_FOLDS)
    tests = [folds == fold for fold in range(min(DATE_FOLDS, len(dates)))]
    work, predicted = partial(_predict, simple_parts(model), frame, y), np.full(len(y), np.nan)
    for test, found in zip(tests, map_on_processes(work, tests, "Leaving out dates"), strict=True):
        predicted[test] = np.nan if isinstance(found, str) else found
    return predicted


def at_new_places_too(by_date: np.ndarray, by_place: np.ndarray, days: np.ndarray) -> np.ndarray:
    """The residuals of folds by place, moved to each date's mean residual in the folds by date.

    Folds by date train on other visits to the same plots, which a map's cells do not have.
    """
    return by_place + pd.Series(by_date - by_place).groupby(days).transform("mean").to_numpy()


def _predict(
    parts: Sequence[Part], frame: pd.DataFrame, y: np.ndarray, test: np.ndarray
) -> np.ndarray | str:
    return attempt(lambda: refit(parts, frame[~test], y[~test]).predict(frame[test]))
