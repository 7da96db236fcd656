"""Boosted trees. Each library is imported only when its model trains."""

from typing import Any

from sklearn import ensemble
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_random_state

from zoo.runtime.threads import thread_count
from zoo_plugins.tree_model import TreeRegressor, by_size


class _GradientBoosting(TreeRegressor):
    """Few plots get shallow trees and small steps; many plots get deeper and more trees.

    Parameters
    ----------
    subsample, colsample
        The shares of plots and of features that a tree sees.
    min_samples_leaf
        The fewest plots in a leaf. CatBoost's symmetric trees have no such limit.
    l2
        The penalty on leaf values.
    params
        Further parameters for the library, under its own names.
    """

    def __init__(
        self,
        *,
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        subsample: float = 0.7,
        colsample: float = 0.6,
        l2: float = 3.0,
        params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.subsample = subsample
        self.colsample = colsample
        self.l2 = l2
        self.params = params
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _settings(self, n_plots: int, **own: Any) -> dict[str, Any]:
        seed = self.random_state
        shared = {
            "n_estimators": by_size(self.n_estimators, n_plots, 120, 400),
            "learning_rate": by_size(self.learning_rate, n_plots, 0.035, 0.05),
            "max_depth": by_size(self.max_depth, n_plots, 3, 8),
            "subsample": self.subsample if n_plots >= 10 else 1.0,
            "reg_lambda": self.l2,
            "random_state": seed
            if isinstance(seed, int)
            else check_random_state(seed).randint(2**31),
        }
        return shared | own | (self.params or {})

    def _leaf_size(self, n_plots: int) -> int:
        return by_size(self.min_samples_leaf, n_plots, 4 if n_plots >= 40 else 1, 40)

    def _threads(self, n_plots: int) -> int:
        # On small tables threads spend their time waiting for each other.
        return thread_count(self.n_jobs) if n_plots > 5000 else 1


class XGBoostRegressor(_GradientBoosting):
    """Gradient boosting by XGBoost."""

    def native(self, n_plots: int) -> Any:
        from xgboost import XGBRegressor

        return XGBRegressor(
            **self._settings(
                n_plots,
                min_child_weight=self._leaf_size(n_plots),
                colsample_bynode=self.colsample,
                n_jobs=self._threads(n_plots),
            )
        )


class LightGBMRegressor(_GradientBoosting):
    """Gradient boosting by LightGBM, whose trees grow leaf by leaf."""

    def native(self, n_plots: int) -> Any:
        from lightgbm import LGBMRegressor

        return LGBMRegressor(
            **self._settings(
                n_plots,
                max_depth=self.max_depth or -1,
                num_leaves=2 ** min(self.max_depth, 12)
                if self.max_depth
                else by_size(None, n_plots, 6, 96),
                min_child_samples=self._leaf_size(n_plots),
                min_data_in_bin=1,
                colsample_bynode=self.colsample,
                subsample_freq=1,  # without it `subsample` does nothing
                deterministic=True,
                force_col_wise=True,
                verbose=-1,
                n_jobs=self._threads(n_plots),
            )
        )


class CatBoostRegressor(_GradientBoosting):
    """Gradient boosting of symmetric trees by CatBoost."""

    def native(self, n_plots: int) -> Any:
        import catboost

        return catboost.CatBoostRegressor(
            **self._settings(
                n_plots,
                # Symmetric trees are weaker, so they take more and longer steps.
                n_estimators=by_size(self.n_estimators, n_plots, 200, 600),
                learning_rate=by_size(self.learning_rate, n_plots, 0.04, 0.09),
                max_depth=by_size(self.max_depth, n_plots, 4, 8),
                bootstrap_type="Bernoulli",
                rsm=self.colsample,
                border_count=by_size(None, n_plots, 32, 254),
                allow_writing_files=False,
                verbose=False,
                thread_count=self._threads(n_plots),
            )
        )


class AdaBoostRegressor(TreeRegressor):
    """AdaBoost.R2 by scikit-learn: the weighted median of its trees."""

    def __init__(
        self,
        *,
        n_estimators: int = 50,
        learning_rate: float = 0.1,
        max_depth: int | None = None,
        loss: str = "exponential",
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.loss = loss
        self.random_state = random_state

    def native(self, n_plots: int) -> ensemble.AdaBoostRegressor:
        tree = DecisionTreeRegressor(
            max_depth=by_size(self.max_depth, n_plots, 4, 10), min_samples_leaf=3, max_features=0.4
        )
        return ensemble.AdaBoostRegressor(
            tree,
            n_estimators=self.n_estimators,
            learning_rate=self.learning_rate,
            loss=self.loss,
            random_state=self.random_state,
        )
