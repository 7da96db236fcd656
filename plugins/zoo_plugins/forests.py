"""Averages of deep trees, trained by scikit-learn."""

from typing import Any, ClassVar

import sklearn

from zoo.models.spaces import Space
from zoo.runtime.threads import thread_count
from zoo_plugins.tree_model import TreeRegressor, by_size

# Beyond this, each tree of a random forest draws only so many plots.
MOST_PLOTS_IN_A_TREE = 20_000
_BY_SIZE: dict[str, tuple[float, float]] = {"n_estimators": (150, 64), "min_samples_leaf": (2, 6)}


class _Forest(TreeRegressor):
    """What scikit-learn's two forests share.

    Parameters
    ----------
    n_estimators, min_samples_leaf
        The number of trees, and the fewest plots in a leaf. By default set by the plots' number.
    max_features
        The share of the features that each split chooses among: by default 0.4 in a random forest,
        and 0.7 in extra trees.
    """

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

    def search_space(self, n_plots: int) -> Space:
        return {
            "max_features": (0.1, 1.0),
            "min_samples_leaf": (1, by_size(None, n_plots, 12, 100), "log"),
        }

    def _settings(self, n_plots: int) -> dict[str, Any]:
        return self.settings_for(n_plots) | {
            "max_depth": self.max_depth,
            # Threads only contend for the GIL while trees are small.
            "n_jobs": thread_count(self.n_jobs) if n_plots > 500 else 1,
            "random_state": self.random_state,
        }


class RandomForestRegressor(_Forest):
    """Breiman's random forest."""

    _by_size: ClassVar = _BY_SIZE | {"max_features": (0.4, 0.4)}

    def native(self, n_plots: int) -> sklearn.ensemble.RandomForestRegressor:
        drawn = MOST_PLOTS_IN_A_TREE if n_plots > MOST_PLOTS_IN_A_TREE else None
        return sklearn.ensemble.RandomForestRegressor(max_samples=drawn, **self._settings(n_plots))


class ExtraTreesRegressor(_Forest):
    """Extremely randomised trees, which give smoother maps than a random forest."""

    _by_size: ClassVar = _BY_SIZE | {"max_features": (0.7, 0.7)}

    def native(self, n_plots: int) -> sklearn.ensemble.ExtraTreesRegressor:
        return sklearn.ensemble.ExtraTreesRegressor(**self._settings(n_plots))
