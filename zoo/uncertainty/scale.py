"""The expected size of a model's error at a place, learned from out-of-fold errors."""

from dataclasses import dataclass

import numpy as np
import sklearn

from zoo.trees import Forest, to_forest

FEWEST_PLOTS = 40
MOST_PLOTS = 5000
CROSS_FITS = 3
# Never 1: the mean error's share is the floor that keeps an interval from closing.
_TRUSTS = np.array([0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95])


@dataclass(frozen=True, eq=False)
class ErrorScale:
    """A small forest's estimate of the absolute error, shrunk toward the mean error.

    `trust` is the forest's weight. It is 0, and widths are constant, unless held-out folds show
    that the forest foresees the errors.
    """

    mean: float
    trust: float
    forest: Forest | None

    def at(self, matrix: np.ndarray) -> np.ndarray | float:
        if self.forest is None:
            return self.mean
        return self.trust * self.forest.predict(matrix) + (1 - self.trust) * self.mean


def learn_scale(
    matrix: np.ndarray, errors: np.ndarray, folds: np.ndarray, seed: int | None
) -> tuple[ErrorScale, np.ndarray]:
    """The scale, and its value for each row from forests that did not see that row's fold."""
    mean = float(errors.mean()) or np.finfo(float).eps
    parts = np.unique(folds, return_inverse=True)[1] % CROSS_FITS
    if len(errors) < FEWEST_PLOTS or not parts.any():
        return ErrorScale(mean, 0.0, None), np.full(len(errors), mean)
    foreseen = np.empty(len(errors))
    for part in np.unique(parts):
        held_out = parts == part
        forest = _grow(matrix[~held_out], errors[~held_out], seed)
        foreseen[held_out] = forest.predict(matrix[held_out])
    scales = _TRUSTS[:, None] * foreseen + (1 - _TRUSTS[:, None]) * mean
    # The Laplace likelihood, whose best scale is the mean absolute error.
    best = (np.log(scales) + errors / scales).mean(axis=1).argmin()
    forest_or_none = _grow(matrix, errors, seed) if _TRUSTS[best] else None
    return ErrorScale(mean, float(_TRUSTS[best]), forest_or_none), scales[best]


def _grow(matrix: np.ndarray, errors: np.ndarray, seed: int | None) -> Forest:
    rows = np.random.default_rng(seed).permutation(len(errors))[:MOST_PLOTS]
    forest = sklearn.ensemble.ExtraTreesRegressor(
        32, min_samples_leaf=max(5, len(rows) // 100), max_leaf_nodes=32, random_state=seed
    )
    return to_forest(forest.fit(matrix[rows], errors[rows]))
