"""Which plots count as one piece of evidence, for resampling and for tests."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from zoo.data.clusters import linked
from zoo.data.schema import SITE
from zoo.validation.knndm import KNNDM
from zoo.validation.splitters import Sample

# In typical distances from a mapped cell to its nearest plot.
_NEAR = 0.25


def independent_units(frame: pd.DataFrame, mapped: np.ndarray | None = None) -> np.ndarray:
    """A number from 0 for each row, shared by the plots of a cluster, declared or not.

    Where most plots are far nearer to another plot than the map's cells are to any, they are
    gathered around leading plots. `mapped` is as in `KNNDM`.
    """
    sample, crs = Sample.of(frame), frame.attrs.get("crs")
    if not sample.has_place or len(frame) < 3 or SITE in frame:  # nearness would chain tracks
        return sample.units
    points = sample.points(crs)
    tree = KDTree(points)
    radius = _NEAR * np.median(tree.query(KNNDM(mapped=mapped, crs=crs).mapped_points(sample))[0])
    # A map far from all plots must not make one cluster of them.
    radius = min(radius, 0.1 * points.var(axis=0).sum() ** 0.5)
    firsts = points[np.unique(sample.units, return_index=True)[1]]
    if np.median(KDTree(firsts).query(firsts, k=2)[0][:, 1]) > radius:
        return sample.units
    leaders = np.full(len(points), -1)
    for plot in np.argsort(-tree.query_ball_point(points, radius / 2, return_length=True)):
        if leaders[plot] < 0:
            near = np.array(tree.query_ball_point(points[plot], radius))
            leaders[near[leaders[near] < 0]] = plot
    return linked([sample.units, leaders])


def variance_of_mean(
    values: np.ndarray, units: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The variance of a weighted mean, in which a unit counts once. With one unit it is NaN."""
    weights = np.ones(len(values)) if weights is None else weights
    if len(values) == 0 or (units == units[0]).all():
        return np.nan
    deviations = weights * (values - np.average(values, weights=weights)) / weights.sum()
    by_unit = np.bincount(pd.factorize(units)[0], deviations)
    return float(by_unit @ by_unit * len(by_unit) / (len(by_unit) - 1))
