"""What a trend may get wrong beyond its training dates, which no fold within them shows."""

from typing import Any

import numpy as np
import pandas as pd

from zoo.models.parts import simple_parts
from zoo.models.time_curves import Curves, years_of
from zoo.models.trend import Trend
from zoo.validation.splitters import forward_splits


def trend_under(model: Any) -> Trend | None:
    """The line under a fitted model, if there is one."""
    terms = (part.model for part in simple_parts(model) if isinstance(part.model, Trend))
    return next((term for term in terms if term.curves.line), None)


def learn_wander(trend: Trend, frame: pd.DataFrame, y: np.ndarray) -> float:
    """The size of the error that all rows of a quarter share, on folds forward in time."""
    dated = ~np.isnan(years_of(frame))
    frame, y = frame[dated], y[dated]
    years, whole = years_of(frame), trend.regression(frame, y)
    splits, squares, reach = forward_splits(years), 0.0, 0.0
    able = [(a, b) for a, b in splits if (own := Curves.shown_by(years[a])) and own.line]
    for train, test in able or splits:
        earlier = trend.regression(frame.iloc[train], y[train])
        errors = whole.residuals + trend.curves.at(years) @ (whole.coef - earlier.coef)
        ahead = years[test] - years[train].max()
        shared = pd.Series(errors[test] - errors[train].mean()).groupby(ahead * 4 // 1)
        squares += (shared.transform("mean") ** 2).sum()
        reach += _growth(ahead, np.ptp(years[train])).sum()
    return float(np.sqrt(squares / reach)) if reach else 0.0


def forecast_sd(trend: Trend, wander: float, frame: pd.DataFrame) -> np.ndarray:
    """0 within the training dates. A row with no date may be from any of them."""
    years, (first, last) = years_of(frame), trend.drift.span
    ahead = np.maximum(first - years, years - last).clip(min=0)
    return np.where(
        np.isnan(years), abs(trend.coef[0]), wander * np.sqrt(_growth(ahead, last - first))
    )


def _growth(ahead: np.ndarray, span: float) -> np.ndarray:
    """The variance of a random walk so many years ahead, with its drift learned over a span."""
    return ahead + ahead**2 / max(span, 1)
