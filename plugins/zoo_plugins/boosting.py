"""Boosted trees. Each library is imported only when its model trains."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import sklearn
from sklearn.utils import check_random_state

from zoo.models.spaces import Space
from zoo.models.trial_fold import TrialFold
from zoo.runtime.threads import thread_count
from zoo.trees import to_forest
from zoo.trees.stages import predict_stages
from zoo_plugins.inner_params import InnerParams
from zoo_plugins.tree_model import BoostedRegressor, by_size

# From so many test rows, a fast predictor repays the time that it takes to set up.
MANY_TEST_ROWS = 20_000
_AFTER_BINNING = (
    *["learning_rate", "max_depth", "num_leaves", "min_child_samples", "subsample"],
    *["colsample_bynode", "reg_lambda", "n_jobs"],
)
_MOST_PLOTS_FOR_A_THREAD = 5000
_CATBOOST_BINNING = (
    *["border_count", "feature_border_type", "per_float_feature_quantization"],
    "ignored_features",
)


class _GradientBoosting(BoostedRegressor, InnerParams):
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
        Further parameters for the library, under its own names. `set_params` and search spaces
        reach one as `params__name`.
    """

    _by_size: ClassVar = {
        "n_estimators": (120, 400),
        "learning_rate": (0.035, 0.05),
        "max_depth": (3, 8),
        "min_samples_leaf": (4, 40),
    }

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

    def search_space(self, n_plots: int) -> Space:
        return {
            "n_estimators": (10, by_size(None, n_plots, 200, 600)),
            "learning_rate": (0.015, 0.25, "log"),
            "max_depth": (1, by_size(None, n_plots, 6, 12)),
            "min_samples_leaf": (1, by_size(None, n_plots, 20, 200), "log"),
            "subsample": (0.4, 1.0),
            "colsample": (0.15, 1.0),
            "l2": (0.1, 100.0, "log"),
        }

    def _settings(self, n_plots: int, **own: Any) -> dict[str, Any]:
        seed, sized = self.random_state, self.settings_for(n_plots)
        shared = {
            **{name: sized[name] for name in ("n_estimators", "learning_rate", "max_depth")},
            "subsample": self.subsample if n_plots >= 10 else 1.0,
            "reg_lambda": self.l2,
            "random_state": seed
            if isinstance(seed, int)
            else check_random_state(seed).randint(2**31),
        }
        return shared | own | (self.params or {})

    def _leaf_size(self, n_plots: int) -> int:
        if n_plots < 40:
            return self.min_samples_leaf or 1
        return self.settings_for(n_plots)["min_samples_leaf"]

    def _threads(self, n_plots: int) -> int:
        # On small tables threads spend their time waiting for each other.
        return thread_count(self.n_jobs) if n_plots > _MOST_PLOTS_FOR_A_THREAD else 1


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

    def _stages(self, fold: TrialFold, counts: Sequence[int]) -> Iterator[np.ndarray]:
        import xgboost

        (train, test), native = fold.matrices, self.native(len(fold.y))
        shared = {"missing": native.missing, "nthread": native.n_jobs}
        # Only the histogram method takes binned data.
        binned = native.tree_method in (None, "hist")
        data = fold.once(
            ("xgboost", binned, native.max_bin, repr(native.missing)),
            lambda: (
                xgboost.QuantileDMatrix(train, fold.y, max_bin=native.max_bin, **shared)
                if binned
                else xgboost.DMatrix(train, fold.y, **shared)
            ),
        )
        rows = xgboost.DMatrix(test, **shared)
        booster: Any = xgboost.Booster(native.get_xgb_params(), [data])
        booster._assign_dmatrix_features = lambda data: None  # a quarter of a small table's time
        for done, count in pairwise((0, *counts)):
            for step in range(done, count):
                booster.update(data, step)
            # It goes on from its last prediction for these rows.
            yield booster.predict(rows, validate_features=False).astype(float)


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
                feature_pre_filter=False,  # so that the same bins serve every leaf size
                colsample_bynode=self.colsample,
                subsample_freq=1,  # without it `subsample` does nothing
                deterministic=True,
                force_col_wise=True,
                verbose=-1,
                n_jobs=self._threads(n_plots),
            )
        )

    def _stages(self, fold: TrialFold, counts: Sequence[int]) -> Iterator[np.ndarray]:
        import lightgbm

        (train, test), settings = fold.matrices, self.native(len(fold.y)).get_params()
        unused = ("n_estimators", "importance_type", "class_weight")
        settings = {k: v for k, v in settings.items() if v is not None and k not in unused}
        binning = {k: v for k, v in settings.items() if k not in _AFTER_BINNING}

        def binned() -> tuple[Any, Any]:
            data = lightgbm.Dataset(train, fold.y, params=binning).construct()
            return data, data.create_valid(test, np.zeros(len(test)), params=binning).construct()

        data, rows = fold.once(("lightgbm", repr(binning)), binned)
        booster, total = lightgbm.Booster(settings | {"metric": "None"}, data), np.zeros(len(test))
        # Under the library's own parameters, new trees may not simply add to the earlier ones.
        if not (compiles := len(test) >= MANY_TEST_ROWS and not self.params):
            booster.add_valid(rows, "test")
        for done, count in pairwise((0, *counts)):
            before = booster.current_iteration()
            for _ in range(done, count):
                booster.update()
            if compiles:
                if booster.current_iteration() > before:
                    added = lightgbm.Booster(model_str=booster.model_to_string(-1, before))
                    total = total + to_forest(added).predict(test)
                yield total
                continue
            # It keeps the test rows' predictions up to date, but shows them only to a metric.
            shown: Any = lambda predicted, _: ("", predicted.copy(), False)  # noqa: E731
            yield np.asarray(booster.eval_valid(shown)[0][2])


class CatBoostRegressor(_GradientBoosting):
    """Gradient boosting of symmetric trees by CatBoost."""

    # Symmetric trees are weaker, so they take more and longer steps.
    _by_size: ClassVar = {
        "n_estimators": (200, 600),
        "learning_rate": (0.04, 0.09),
        "max_depth": (4, 8),
    }

    def search_space(self, n_plots: int) -> Space:
        space = {k: v for k, v in super().search_space(n_plots).items() if k != "min_samples_leaf"}
        return space | {
            "n_estimators": (10, by_size(None, n_plots, 300, 800)),
            "max_depth": (1, by_size(None, n_plots, 6, 9)),
        }

    def native(self, n_plots: int) -> Any:
        import catboost

        return catboost.CatBoostRegressor(
            **self._settings(
                n_plots,
                bootstrap_type="Bernoulli",
                rsm=self.colsample,
                border_count=by_size(None, n_plots, 32, 254),
                allow_writing_files=False,
                verbose=False,
                thread_count=self._threads(n_plots),
            )
        )

    def _stages(self, fold: TrialFold, counts: Sequence[int]) -> np.ndarray:
        from catboost import Pool

        (train, test), native = fold.matrices, self.native(len(fold.y))
        binning = {k: v for k, v in native.get_params().items() if k in _CATBOOST_BINNING}

        def binned() -> Any:
            data = Pool(train, fold.y, thread_count=self._threads(len(train)))
            # This takes every core, and on busy ones it waits longer than a small fit takes.
            if len(train) > _MOST_PLOTS_FOR_A_THREAD:
                data.quantize(**binning)
            return data

        trained = native.fit(fold.once(("catboost", repr(binning)), binned))
        if len(test) < MANY_TEST_ROWS:
            return predict_stages(to_forest(trained), test, counts)
        rows, threads = Pool(np.asfortranarray(test)), thread_count(self.n_jobs)
        ends = np.minimum(counts, trained.tree_count_).tolist()
        return np.array([trained.predict(rows, ntree_end=k, thread_count=threads) for k in ends])


class AdaBoostRegressor(BoostedRegressor):
    """AdaBoost.R2 by scikit-learn: the weighted median of its trees."""

    _by_size: ClassVar = {"max_depth": (4, 10)}

    def __init__(
        self,
        *,
        n_estimators: int = 50,
        learning_rate: float = 0.1,
        max_depth: int | None = None,
        min_samples_leaf: int = 3,
        max_features: float = 0.4,
        loss: str = "exponential",
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.loss = loss
        self.random_state = random_state

    def search_space(self, n_plots: int) -> Space:
        return {
            "n_estimators": (10, 60),
            "learning_rate": (0.01, 1.0, "log"),
            "max_depth": (2, by_size(None, n_plots, 7, 12)),
        }

    def native(self, n_plots: int) -> sklearn.ensemble.AdaBoostRegressor:
        tree = sklearn.tree.DecisionTreeRegressor(
            max_depth=self.settings_for(n_plots)["max_depth"],
            min_samples_leaf=self.min_samples_leaf,
            max_features=self.max_features,
        )
        return sklearn.ensemble.AdaBoostRegressor(
            tree,
            n_estimators=self.n_estimators,
            learning_rate=self.learning_rate,
            loss=self.loss,
            random_state=self.random_state,
        )
