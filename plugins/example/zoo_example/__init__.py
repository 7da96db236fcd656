"""A whole carbon-zoo plugin: one scikit-learn regressor, named in pyproject.toml."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils.validation import check_is_fitted, validate_data


class NearestPlotsRegressor(RegressorMixin, BaseEstimator):
    """The mean of the most similar plots, as in k-NN forest inventories."""

    def __init__(self, n_neighbors: int = 7) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, dtype=np.float64)
        self.spread_ = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
        self.plots_, self.targets_ = X / self.spread_, y
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        chunks = pairwise_distances_chunked(
            X / self.spread_, self.plots_, reduce_func=self._mean_of_nearest, working_memory=64
        )
        return np.concatenate(list(chunks))

    def _mean_of_nearest(self, distances: np.ndarray, start: int) -> np.ndarray:
        count = min(self.n_neighbors, len(self.targets_))
        return self.targets_[np.argpartition(distances, count - 1)[:, :count]].mean(axis=1)
