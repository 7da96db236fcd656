"""Findings that must come before any score."""

import numpy as np
import pandas as pd
from scipy.stats import t as student_t

from zoo.data.plots import Plots, count_reasons
from zoo.data.schema import Schema
from zoo.validation.splitters import Sample

MOST_DROPPED = 0.2
NEARLY_PERFECT = 0.995


def data_alarms(plots: Plots) -> list[str]:
    alarms = []
    total = len(plots.y) + len(plots.dropped)
    if len(plots.dropped) > MOST_DROPPED * total:
        alarms.append(
            f"{len(plots.dropped)} of {total} plots dropped out ({count_reasons(plots.dropped)})."
        )
    if leaks := _features_that_give_the_target(plots.X, plots.y):
        alarms.append(
            f"The feature {leaks[0]!r} alone gives the target. If it is the target in another "
            "form, leave it out with --exclude."
        )
    return alarms


def skill_alarms(chosen: pd.DataFrame, mean: pd.DataFrame, X: pd.DataFrame) -> list[str]:
    """A one-sided paired test on squared errors, in which a cluster counts once.

    Under spatial folds `mean` itself does worse than R² = 0, so the model must beat that too.
    """
    errors, baseline = ((t["prediction"] - t["observed"]).to_numpy() ** 2 for t in (chosen, mean))
    units = Sample.of(X).units[chosen["row"]]
    gains = pd.Series(baseline - errors).groupby(units).sum()
    explains = len(gains) > 1 and errors.mean() < np.var(chosen["observed"])
    if explains and gains.mean() > student_t.ppf(0.95, len(gains) - 1) * gains.sem():
        return []
    return ["The model cannot be told from `mean`: it shows no skill on held-out plots."]


def _features_that_give_the_target(X: pd.DataFrame, y: pd.Series) -> list[str]:
    rows = X[Schema.learn(X).numeric].sample(min(len(X), 5000), random_state=0)
    target = y[rows.index]
    with np.errstate(invalid="ignore", divide="ignore"):
        strength = np.fmax(rows.corrwith(target).abs(), rows.rank().corrwith(target.rank()).abs())
    return list(strength.index[(strength > NEARLY_PERFECT) & (rows.count() >= 10)])
