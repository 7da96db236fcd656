"""Simple kriging of a model's out-of-fold residuals, from the nearest plots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from zoo.runtime.threads import thread_count

NEIGHBOURS = 12
FEWEST_PLOTS = 30
MOST_PROBES = 2000
# Kriging is kept if it removes this share of the squared error, and so many standard errors.
LEAST_GAIN, LEAST_EVIDENCE = 0.01, 1.5
# Ranges in typical distances from a held-out plot to a training plot, and nuggets in sills.
_RANGES, _NUGGETS = (0.7, 2, 6, 20), (0.03, 0.15, 0.6, 2.5, 10)
_ROWS_AT_A_TIME = 4096


@dataclass(frozen=True, eq=False)
class Kriging:
    """Residuals at points in metres, with a covariance of exp(-distance / range) and a nugget.

    Far from every plot it gives 0, which leaves the model's own prediction.
    """

    points: np.ndarray
    residuals: np.ndarray
    range: float
    nugget: float

    def at(self, points: np.ndarray) -> np.ndarray:
        parts = np.array_split(points, 1 + len(points) // _ROWS_AT_A_TIME)
        around = (_Neighbours(self._tree, self.residuals, part) for part in parts)
        return np.concatenate([each.estimates(self.range, [self.nugget])[0] for each in around])

    def among(self, points: np.ndarray) -> Kriging:
        """The kriging of only the residuals at these points."""
        kept = (
            KDTree(points, balanced_tree=False).query(self.points, distance_upper_bound=1e-3)[0]
            < 1e-3
        )
        if not kept.any():
            return replace(self, residuals=np.zeros(len(kept)))
        return replace(self, points=self.points[kept], residuals=self.residuals[kept])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)


def krige_if_it_helps(
    points: np.ndarray, residuals: np.ndarray, folds: np.ndarray
) -> tuple[Kriging, np.ndarray] | None:
    """The kriging, and each plot's estimate from the plots of other folds, if those show a gain."""
    labels = np.unique(folds)
    if len(residuals) < FEWEST_PLOTS or len(labels) < 2:
        return None
    probed = np.random.default_rng(0).permutation(len(folds)) < MOST_PROBES
    tests = [(folds == label) & probed for label in labels]
    around = [
        _Neighbours(KDTree(points[folds != label]), residuals[folds != label], points[test])
        for label, test in zip(labels, tests, strict=True)
        if test.any()
    ]
    nearest = np.concatenate([each.distances.min(axis=1) for each in around])
    if not nearest.any():
        return None
    ranges = np.median(nearest[nearest > 0]) * np.array(_RANGES)
    observed = np.concatenate([residuals[test] for test in tests])
    estimates = np.hstack(
        [np.vstack([each.estimates(r, _NUGGETS) for r in ranges]) for each in around]
    )
    gains = observed**2 - (observed - estimates) ** 2
    best = gains.mean(axis=1).argmax()
    needed = LEAST_EVIDENCE * gains[best].std() / len(observed) ** 0.5
    if gains[best].mean() <= max(needed, LEAST_GAIN * np.mean(observed**2)):
        return None
    # Neighbours' errors are not independent evidence, so the folds must agree too.
    ends = np.cumsum([len(each.distances) for each in around])[:-1]
    by_fold = np.array([each.sum() for each in np.split(gains[best], ends)])
    if by_fold.mean() <= LEAST_EVIDENCE * by_fold.std() / max(1, len(by_fold) - 1) ** 0.5:
        return None
    reach, nugget = map(float, [*product(ranges, _NUGGETS)][best])
    held_out = np.empty(len(residuals))
    for test in (folds == label for label in labels):
        held_out[test] = Kriging(points[~test], residuals[~test], reach, nugget).at(points[test])
    return Kriging(points, residuals, reach, nugget), held_out


class _Neighbours:
    """The nearest plots of some points. Points that have the same ones share a kriging system."""

    def __init__(self, tree: KDTree, residuals: np.ndarray, points: np.ndarray) -> None:
        count = min(NEIGHBOURS, tree.n)
        distances, nearest = tree.query(points, range(1, count + 1), workers=thread_count())
        order = nearest.argsort(axis=1)
        self.distances = np.take_along_axis(distances, order, axis=1)
        self.nearest = np.take_along_axis(nearest, order, axis=1)
        self.plots, self.residuals = tree.data, residuals

    def estimates(self, reach: float, nuggets: Sequence[float]) -> np.ndarray:
        """As (nugget, point)."""
        from zoo.uncertainty.kriging_systems import kriged  # numba is slow to import

        known = self.plots, self.residuals, self.nearest, self.distances
        return np.array([kriged(*known, reach, nugget) for nugget in nuggets])
