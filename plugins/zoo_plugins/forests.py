"""Averages of deep trees, trained by scikit-learn."""

from typing import Any

from sklearn import ensemble

from zoo.runtime.threads import thread_count
from zoo_plugins.tree_model import TreeRegressor, by_size

# Beyond this, each tree of a random forest draws only so many plots.
MOST_PLOTS_IN_A_TREE = 20_000


class _Forest(TreeRegressor):
    def __init__(
        self,
        *,
        n_estimators: int | None = None,
        max_features: float | int | str | None = None,
        min_samples_leaf: int | None = None,
        max_depth: int | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _settings(self, n_plots: int, max_features: float) -> dict[str, Any]:
        return {
            "n_estimators": by_size(self.n_estimators, n_plots, 150, 64),
            "max_features": self.max_features or max_features,
            "min_samples_leaf": by_size(self.min_samples_leaf, n_plots, 2, 6),
            "max_depth": self.max_depth,
            # Threads only contend for the GIL while trees are small.
            "n_jobs": thread_count(self.n_jobs) if n_plots > 500 else 1,
            "random_state": self.random_state,
        }


class RandomForestRegressor(_Forest):
    """Breiman's random forest."""

    def native(self, n_plots: int) -> ensemble.RandomForestRegressor:
        drawn = MOST_PLOTS_IN_A_TREE if n_plots > MOST_PLOTS_IN_A_TREE else None
        return ensemble.RandomForestRegressor(max_samples=drawn, **self._settings(n_plots, 0.4))


class ExtraTreesRegressor(_Forest):
    """Extremely randomised trees, which give smoother maps than a random forest."""

    def native(self, n_plots: int) -> ensemble.ExtraTreesRegressor:
        return ensemble.ExtraTreesRegressor(**self._settings(n_plots, 0.7))
