"""How errors are correlated in space.

Plots seldom pin this down, least of all at short distances. So no single variogram is fitted.
Many, each a nugget and two exponential structures, are weighted by their likelihood. A correlation
that the plots cannot rule out then still counts.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from zoo.runtime.threads import one_blas_thread

MOST_PLOTS = 1200
_BLOCK = 100
_SHORT_SILLS = (0, 0.1, 0.25, 0.45, 0.65, 0.85)
_LONG_SILLS = (0, 0.01, 0.03, 0.1, 0.25, 0.5, 0.8)
_RANGES = 8
# In SDs: the upper quartile, since too little correlation is the costlier mistake.
_CAUTION = 0.67


@dataclass(frozen=True, eq=False)
class Correlation:
    """The correlation between two different cells, tabulated by their distance in metres."""

    lags: np.ndarray
    values: np.ndarray

    @classmethod
    def learn(
        cls, points: np.ndarray, z: np.ndarray, folds: np.ndarray, shortest: float, longest: float
    ) -> Correlation:
        """From out-of-fold errors of unit variance, at points in metres.

        Only errors of one fold are compared. Like a map's, they come from one model, whereas two
        neighbours in different folds have each trained the other's.
        """
        ranges = np.geomspace(shortest, max(longest, 8 * shortest), _RANGES)
        candidates = np.zeros((0, _RANGES))
        for short, long in product(range(_RANGES // 2), range(_RANGES // 2, _RANGES)):
            pairs = [pair for pair in product(_SHORT_SILLS, _LONG_SILLS) if sum(pair) < 0.96]
            candidates = np.vstack([candidates, pairs @ np.eye(_RANGES)[[short, long]]])
        distinct, which = np.unique(candidates, axis=0, return_inverse=True)
        with one_blas_thread():
            fits = sum(
                _log_likelihoods(points[block], z[block], ranges, distinct)
                for block in _blocks(points, folds)
            )
        weights = np.exp(fits - np.max(fits))[which]
        weights /= weights.sum()
        lags = np.r_[0, np.geomspace(ranges[0] / 20, ranges[-1] * 20, 200)]
        curves = candidates @ np.exp(-lags / ranges[:, None])
        mean = weights @ curves
        return cls(lags, mean + _CAUTION * np.sqrt(weights @ (curves - mean) ** 2))

    def at(self, distances: np.ndarray) -> np.ndarray:
        from zoo.uncertainty.interpolation import interpolate  # numba is slow to import

        return interpolate(distances, self.lags, self.values)


def _blocks(points: np.ndarray, folds: np.ndarray) -> list[np.ndarray]:
    """Plots of one fold, in sets that are small enough to factor many times."""
    blocks, share = [], min(1, MOST_PLOTS / len(points))
    random = np.random.default_rng(0)
    for rows in pd.Series(folds).groupby(folds).indices.values():
        if share < 1:  # with their nearest neighbours, or no close pair would be left
            drawn = random.permutation(rows)[: 1 + int(share * len(rows) / 2)]
            nearest = KDTree(points[rows]).query(points[drawn], k=[1, min(2, len(rows))])[1]
            rows = rows[np.unique(nearest)]
        rows = rows[np.argsort(points[rows, points[rows].var(axis=0).argmax()], kind="stable")]
        blocks += np.array_split(rows, -(-len(rows) // _BLOCK))
    return blocks


def _log_likelihoods(
    points: np.ndarray, z: np.ndarray, ranges: np.ndarray, sills: np.ndarray
) -> np.ndarray:
    count, distances = len(z), np.linalg.norm(points[:, None] - points, axis=-1)
    # With the errors as its last row, the Cholesky factor holds the whitened errors there.
    shapes = np.zeros((len(ranges), count + 1, count + 1))
    shapes[:, :count, :count] = np.exp(-distances / ranges[:, None, None])
    matrices = np.tensordot(sills, shapes, 1)
    matrices[:, range(count), range(count)] = 1
    matrices[:, -1, :-1] = matrices[:, :-1, -1] = z
    matrices[:, -1, -1] = 1e9
    factors = np.linalg.cholesky(matrices)
    diagonals = factors.diagonal(axis1=1, axis2=2)[:, :-1]
    return -np.log(diagonals).sum(axis=1) - (factors[:, -1, :-1] ** 2).sum(axis=1) / 2


def empirical_variogram(points: np.ndarray, values: np.ndarray, bins: int = 12) -> pd.DataFrame:
    """Half the mean squared difference (`semivariance`), by `distance`, and the `pairs`."""
    rows = np.random.default_rng(0).permutation(len(values))[:2000]
    distances, halves = pdist(points[rows]), pdist(values[rows, None], "sqeuclidean") / 2
    apart = distances[distances > 0]
    if len(apart) < 60:
        return pd.DataFrame(columns=["distance", "semivariance", "pairs"])
    first, last = np.partition(apart, 29)[29], apart.max() / 2
    which = np.digitize(distances, np.geomspace(first, max(last, 2 * first), bins), right=True)
    pairs = np.bincount(which, minlength=bins)[:bins]
    sums = (np.bincount(which, each, bins)[:bins][pairs > 0] for each in (distances, halves))
    distance, semivariance = (each / pairs[pairs > 0] for each in sums)
    return pd.DataFrame(
        {"distance": distance, "semivariance": semivariance, "pairs": pairs[pairs > 0]}
    )
