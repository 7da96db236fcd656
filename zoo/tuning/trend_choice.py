"""Whether a dated target needs a trend under its model. A false one would be a false change."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from zoo.data.schema import PLACE, TIME, Schema
from zoo.models.encoding import Encoder
from zoo.models.time_curves import years_of
from zoo.models.trend import Trend
from zoo.validation.splitters import Sample, forward_splits
from zoo.validation.units import variance_of_mean

# The chances of keeping a slope, and of seeing a gain, where there is none.
FALSE_SLOPE, FALSE_GAIN = 0.02, 0.1
_FEWEST_ROWS, _MOST_PROBED_ROWS, _MOST_PERIODS = 30, 5000, 12
_PROBE = {"num_leaves": 12, "learning_rate": 0.15, "max_bin": 63, "min_data_in_leaf": 10}
_PROBE_TREES = 40


def trend_if_it_helps(
    controls: Schema | None, frame: pd.DataFrame, y: np.ndarray, seed: int | None
) -> Trend | None:
    """The term, if it predicts later dates from earlier ones better than trees do without it.

    It keeps its line only if the slope is beyond what chance gives whole periods and clusters.
    """
    if TIME not in frame or (dated := ~np.isnan(years_of(frame))).sum() < _FEWEST_ROWS:
        return None
    frame, y = frame[dated], y[dated]
    if (trend := Trend.learn(controls, frame, y)) is None:
        return None
    units = Sample.of(frame.drop(columns=_incomplete_place(frame))).units
    periods = _periods(years_of(frame), trend.curves.harmonics > 0)
    if trend.curves.line and not _slope_is_sure(trend, frame, y, periods, units):
        trend = Trend.learn(controls, frame, y, line=False)
    if trend is None:
        return None
    rows = np.sort(np.random.default_rng(seed).permutation(len(y))[:_MOST_PROBED_ROWS])
    gains = _forward_gains(trend, frame.iloc[rows], y[rows])
    rows, gains = rows[tested := ~np.isnan(gains)], gains[tested]
    if trend.curves.line:
        return trend if _above_zero(gains, units[rows], FALSE_GAIN) else None
    months = years_of(frame) * 12 // 1
    helps = all(_above_zero(gains, each[rows], FALSE_SLOPE) for each in (units, months))
    return trend if helps else None


def _incomplete_place(frame: pd.DataFrame) -> list[str]:
    return [name for name in PLACE if name in frame and frame[name].isna().any()]


def _periods(years: np.ndarray, all_year: bool) -> np.ndarray:
    """A number for the rows that share their weather, crew and sensor: mostly a year's."""
    span = np.ptp(years)
    length = 0.25 if all_year and span < 4 else max(1, np.ceil(span / _MOST_PERIODS))
    return pd.factorize(years // length)[0]


def _slope_is_sure(
    trend: Trend, frame: pd.DataFrame, y: np.ndarray, periods: np.ndarray, units: np.ndarray
) -> bool:
    """A t-test with the jackknife's error, once over periods and once over clusters."""
    fit = trend.regression(frame, y)
    if periods.max() < 2 or not (total := fit.lever @ fit.lever):
        return False
    for sets in (periods, units) if units.max() > 1 else (periods,):
        sizes = np.bincount(sets)
        leverage = sizes / len(y) + sum(np.bincount(sets, axis) ** 2 for axis in fit.axes.T) / sizes
        pulls = np.bincount(sets, fit.lever * fit.residuals) / total
        error = np.linalg.norm(pulls / np.maximum(1 - leverage, 0.05))
        if not abs(fit.coef[0]) > scipy.stats.t.isf(FALSE_SLOPE / 2, sets.max()) * error:
            return False
    return True


def _above_zero(gains: np.ndarray, sets: np.ndarray, chance: float) -> bool:
    if not len(gains):
        return False
    if (count := len(np.unique(sets))) < 3:  # one site's record: each row is all there is
        sets, count = np.arange(len(gains)), len(gains)
    return bool(
        gains.mean() > scipy.stats.t.isf(chance, count - 1) * variance_of_mean(gains, sets) ** 0.5
    )


def _forward_gains(whole: Trend, frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """How much the term lowers each row's squared error, or NaN where no fold tests it.

    A season alone is learned in each fold. A slope has passed its own test, so the folds only ask
    whether trees need it: one El Niño in a fold's few years would hide even the rise of CO2.
    """
    gains, tests, controls = np.zeros(len(y)), np.zeros(len(y)), whole.controls
    for train, test in forward_splits(years_of(frame)):
        past, future = frame.iloc[train], frame.iloc[test]
        if whole.curves.line:
            span = years_of(past).min(), years_of(past).max()
            trend: Trend | None = replace(whole, drift=replace(whole.drift, span=span))
        else:
            trend = Trend.learn(controls, past, y[train], line=False)
        if trend is None:
            continue
        plain = _probe(controls, past, y[train])(future)
        above = _probe(controls, trend.drift.anomalies(past), trend.leaves(past, y[train]))
        trended = trend.predict(future) + trend.drift.through(above, future)
        gains[test] += (y[test] - plain) ** 2 - (y[test] - trended) ** 2
        tests[test] += 1
    return gains / np.where(tests, tests, np.nan)


def _probe(
    schema: Schema | None, frame: pd.DataFrame, y: np.ndarray
) -> Callable[[pd.DataFrame], np.ndarray]:
    """A few boosted trees on the features and place, which stand in for the real model."""
    import lightgbm

    mean = y.mean()
    if schema is None:
        return lambda rows: np.full(len(rows), mean)
    encoder, place = Encoder.learn(schema, frame), [name for name in PLACE if name in frame]

    def matrix(rows: pd.DataFrame) -> np.ndarray:
        return np.column_stack([encoder.matrix(rows, np.float64), *(rows[name] for name in place)])

    spread = y.std() or 1.0
    settings = {**_PROBE, "num_threads": 1, "verbose": -1, "force_col_wise": True}
    rows = lightgbm.Dataset(matrix(frame), (y - mean) / spread)
    # Or it writes the trees as text, and reads them again.
    trees = lightgbm.train(settings, rows, _PROBE_TREES, keep_training_booster=True)
    return lambda rows: mean + spread * np.asarray(trees.predict(matrix(rows), num_threads=1))
