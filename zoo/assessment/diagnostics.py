"""Where and how the out-of-fold predictions go wrong."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from zoo.data.ground import ground_points
from zoo.data.schema import Schema, has_place, place_of, reported_groups
from zoo.models.base import as_frame
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError
from zoo.uncertainty.variogram import empirical_variogram

NEIGHBOURS, PERMUTATIONS, MOST_PLOTS = 8, 999, 5000
_MOST_CLASSES, _BINS = 50, 4


@dataclass(frozen=True)
class Moran:
    """Moran's I, its mean without autocorrelation, and the one-sided p of so high a value."""

    i: float
    expected: float
    p: float


@dataclass(frozen=True)
class Diagnostics(Shown):
    """Residuals are observed minus predicted, and bias is their opposite.

    Attributes
    ----------
    errors
        `n`, `rmse`, `bias` and `coverage` for each `bin` of what they are `by`. Its `kind` is
        "group", "fold", "quartile" (of observed or predicted values) or "feature".
    saturation
        The mean `observed` and `predicted` value in each tenth of the observed values.
    correlations
        Pearson's, among the numeric features.
    moran, variogram
        Of the residuals, where the plots have coordinates.
    """

    errors: pd.DataFrame
    saturation: pd.DataFrame
    correlations: pd.DataFrame
    moran: Moran | None
    variogram: pd.DataFrame | None

    @property
    def saturation_slope(self) -> float:
        """How much predictions rise for each unit observed, in the top three tenths. 1 is ideal."""
        top = self.saturation.tail(3)
        return (
            float(np.polyfit(top["observed"], top["predicted"], 1)[0]) if len(top) > 1 else np.nan
        )


def diagnose(predictions: pd.DataFrame, X: Any) -> Diagnostics:
    """Errors by group, quartile and feature, and the residuals' spatial correlation.

    Parameters
    ----------
    predictions
        Out-of-fold predictions, as in a study's `predictions.csv`.
    X
        The plots' features, as from `load_plots`. The predictions' `row` holds labels of its index.
    """
    frame = as_frame(X)
    if not (predictions["row"].isin(frame.index).all() and frame.index.is_unique):
        raise InputError("The predictions' rows are not those of X. Give the X of their plots.")
    predictions = predictions.reset_index(drop=True)
    plots, schema = frame.loc[predictions["row"]].reset_index(drop=True), Schema.learn(frame)
    observed, predicted = predictions["observed"], predictions["prediction"]
    terms = pd.DataFrame({"rmse": (predicted - observed) ** 2, "bias": predicted - observed})
    held = "lower" in predictions and observed.between(predictions["lower"], predictions["upper"])
    terms["coverage"] = held if "lower" in predictions else np.nan

    groups = reported_groups(plots)
    cuts = [] if groups is None else [("group", "group", groups)]
    cuts.append(("fold", "fold", predictions["fold"].astype("category")))
    cuts += [("quartile", "observed", observed), ("quartile", "predicted", predicted)]
    cuts += [("feature", name, plots[name]) for name in schema.features]
    errors = [
        _by_bin(terms, values, kind in ("group", "fold") or name in schema.categories).assign(
            kind=kind, by=name
        )
        for kind, name, values in cuts
    ]
    columns = ["kind", "by", "bin", "middle", "n", "rmse", "bias", "coverage"]
    pairs = pd.DataFrame({"observed": observed, "predicted": predicted})
    saturation = pairs.groupby(_quantile_bins(observed, 10)).mean().reset_index(drop=True)

    moran = variogram = None
    if has_place(plots):
        first = ~predictions["row"].duplicated().to_numpy()
        points = ground_points(*place_of(plots[first]), frame.attrs.get("crs"))
        residuals = -terms["bias"].to_numpy()[first]
        moran, variogram = morans_i(points, residuals), empirical_variogram(points, residuals)
    numeric = frame[schema.numeric].sample(min(len(frame), MOST_PLOTS), random_state=0)
    return Diagnostics(
        pd.concat(errors, ignore_index=True)[columns], saturation, numeric.corr(), moran, variogram
    )


def morans_i(points: Any, values: Any, neighbours: int = NEIGHBOURS) -> Moran:
    """Moran's I: whether near points have like values, with a permutation test.

    `points` is an (n, 2) array of planar coordinates. Each point's nearest `neighbours` have equal
    weights. Of many points, a sample counts.
    """
    random = np.random.default_rng(0)
    rows = np.sort(random.permutation(len(values))[:MOST_PLOTS])
    points, z = np.asarray(points, float)[rows], np.asarray(values, float)[rows]
    z, count = z - z.mean(), min(neighbours, len(z) - 1)
    if not z.any():
        return Moran(np.nan, np.nan, np.nan)
    nearest = KDTree(points).query(points, count + 1)[1]
    # Among plots in one place, a plot need not be its own nearest.
    others = np.argsort(nearest == np.arange(len(z))[:, None], axis=1, kind="stable")[:, :count]
    nearest = np.take_along_axis(nearest, others, axis=1)
    orders = np.column_stack([z, random.permuted(np.tile(z, (PERMUTATIONS, 1)), axis=1).T])
    lagged = sum(orders[each] for each in nearest.T) / count
    found = (orders * lagged).sum(axis=0) / (z @ z)
    return Moran(float(found[0]), -1 / (len(z) - 1), float(np.mean(found >= found[0])))


def _quantile_bins(values: pd.Series, count: int) -> np.ndarray:
    """Equal values share a bin, so there may be fewer. A gap is NaN."""
    numbers = values.to_numpy(float, na_value=np.nan)
    present = numbers[np.isfinite(numbers)]
    edges: Any = (
        np.unique(np.quantile(present, np.arange(1, count) / count)) if len(present) else []
    )
    return np.where(np.isfinite(numbers), np.digitize(numbers, edges, right=True), np.nan)


def _by_bin(terms: pd.DataFrame, values: pd.Series, classes: bool) -> pd.DataFrame:
    bins = values if classes else _quantile_bins(values, _BINS)
    grouped = terms.groupby(bins, observed=True)
    table = grouped.mean().assign(rmse=lambda t: t["rmse"] ** 0.5, n=grouped.size())
    if classes:
        common = table["n"].nlargest(_MOST_CLASSES).index
        table = table[table.index.isin(common)].assign(bin=lambda t: [*map(str, t.index)])
        order = np.argsort(pd.to_numeric(table["bin"], errors="coerce").to_numpy(), kind="stable")
        return table.iloc[order].assign(middle=np.nan)
    own = values.astype(float).groupby(bins)
    spell = partial(np.format_float_positional, precision=4, fractional=False, trim="-")
    labels = own.min().map(spell).astype(str) + " to " + own.max().map(spell).astype(str)
    return table.assign(bin=labels, middle=own.median())
