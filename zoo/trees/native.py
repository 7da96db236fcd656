"""Fitted models behind one interface: their inputs, their own predictor and what it costs."""

import copy
import json
import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from typing import Any

import numpy as np

from zoo.runtime.threads import thread_budget
from zoo.trees.convert import library_of


class Native:
    """Any regressor. A subclass adds what is special about one library's trees."""

    # Rough single-thread nanoseconds: for the library to take one row down one level of a tree,
    # and to compile a tree and each of its nodes. Only their ratios matter.
    level_cost, tree_cost, node_cost = 0.0, 0, 0

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        names = getattr(self.model, "feature_names_in_", None)
        return None if names is None else tuple(map(str, names))

    @property
    def n_features(self) -> int | None:
        return getattr(self.model, "n_features_in_", None)

    def spelling(self, column: object) -> str:
        """A column's name as the model would have recorded it."""
        return str(column)

    @cached_property
    def size(self) -> tuple[int, int]:
        """Roughly how many trees and nodes there are, found without converting them."""
        return 0, 0

    def categories(self, frame: Any) -> dict[str, list] | None:
        """The training categories of each category column; None to leave them to the library."""
        return None if _category_columns(frame) else {}

    @property
    def classes(self) -> dict[str, list]:
        """The columns that were categories in training, with their values if those are kept."""
        return {}

    def accepts(self, X: np.ndarray) -> bool:
        """False if the library would refuse these values, so that it gets to say why."""
        return True

    def predict(self, X: Any, threads: int) -> np.ndarray:
        with thread_budget(threads):
            return self.model.predict(self.named(X))

    def named(self, X: Any) -> Any:
        """X with column names or without, as in the fit. scikit-learn warns otherwise."""
        if self.feature_names is None:
            is_checked = type(self.model).__module__.startswith("sklearn.") and self.n_features
            return X.to_numpy() if is_checked and is_frame(X) else X
        if not isinstance(X, np.ndarray):
            return X
        import pandas as pd

        return pd.DataFrame(X, columns=self.feature_names, copy=False)


class ScikitLearn(Native):
    level_cost, tree_cost, node_cost = 3, 10_000, 80

    @cached_property
    def size(self) -> tuple[int, int]:
        if self._is_histogram:
            sizes = [len(trees[0].nodes) for trees in self.model._predictors]
        else:
            members = getattr(self.model, "estimators_", [self.model])
            members = members.flat if isinstance(members, np.ndarray) else members
            sizes = [each.tree_.node_count for each in members if hasattr(each, "tree_")]
        return len(sizes), sum(sizes)

    def accepts(self, X: np.ndarray) -> bool:
        if self._is_histogram:
            return True
        if self.model.__sklearn_tags__().input_tags.allow_nan:
            lowest, highest = np.fmin.reduce(X, axis=None), np.fmax.reduce(X, axis=None)
        else:
            lowest, highest = X.min(), X.max()
        largest = np.finfo(np.float32).max
        return bool(-largest <= lowest and highest <= largest)

    def predict(self, X: Any, threads: int) -> np.ndarray:
        model = self.model
        if self._is_histogram:
            with _openmp_limit("sklearn", threads):
                return model.predict(self.named(X))
        # Starting joblib's threads takes longer than predicting a small table.
        if hasattr(model, "n_jobs") and (model.n_jobs or X.shape[0] > 10_000):
            model = copy.copy(model)
            model.n_jobs = threads
        with thread_budget(threads):
            return model.predict(self.named(X))

    @property
    def _is_histogram(self) -> bool:
        return hasattr(self.model, "_predictors")


class XGBoost(Native):
    level_cost, tree_cost, node_cost = 1.2, 50_000, 150

    @property
    def booster(self) -> Any:
        return self.model.get_booster() if hasattr(self.model, "get_booster") else self.model

    @cached_property
    def feature_names(self) -> tuple[str, ...] | None:
        return tuple(self.booster.feature_names or ()) or None

    @property
    def n_features(self) -> int:
        return self.booster.num_features()

    @cached_property
    def size(self) -> tuple[int, int]:
        settings = json.loads(self.booster.save_config())["learner"]["gradient_booster"]
        if settings["name"] != "gbtree":
            return 0, 0
        trees = int(settings["gbtree_model_param"]["num_trees"])
        depth = int(settings["tree_train_param"]["max_depth"])
        return trees, trees * (2 << min(depth or 11, 11))

    def categories(self, frame: Any) -> dict[str, list] | None:
        columns = _category_columns(frame)
        if not columns:
            return {}
        known = self.classes
        # XGBoost raises its own error for a category that it has not seen.
        if set(columns) != set(known) or any(
            not frame[name].cat.categories.isin(known[name]).all() for name in columns
        ):
            return None
        return known

    @cached_property
    def classes(self) -> dict[str, list]:
        if not hasattr(self.booster, "get_categories"):
            return {}
        pairs = self.booster.get_categories(export_to_arrow=True).to_arrow()
        return {name: values.to_pylist() for name, values in pairs if values is not None}

    def predict(self, X: Any, threads: int) -> np.ndarray:
        with _openmp_limit("xgboost", threads):
            if self.booster is not self.model:
                return self.model.predict(X)
            from xgboost import DMatrix

            return self.model.predict(DMatrix(X, enable_categorical=True), validate_features=False)


class LightGBM(Native):
    level_cost, tree_cost, node_cost = 5, 30_000, 900

    @property
    def booster(self) -> Any:
        return self.model if hasattr(self.model, "num_trees") else self.model.booster_

    @cached_property
    def feature_names(self) -> tuple[str, ...] | None:
        names = tuple(self.booster.feature_name())
        return None if names == tuple(f"Column_{i}" for i in range(len(names))) else names

    @property
    def n_features(self) -> int:
        return self.booster.num_feature()

    def spelling(self, column: object) -> str:
        return str(column).replace(" ", "_")

    @cached_property
    def size(self) -> tuple[int, int]:
        trees = self.booster.num_trees()
        return trees, trees * 2 * (self.booster.params.get("num_leaves") or 31)

    def categories(self, frame: Any) -> dict[str, list] | None:
        columns, known = _category_columns(frame), self.booster.pandas_categorical or []
        return dict(zip(columns, known, strict=True)) if len(columns) == len(known) else None

    @property
    def classes(self) -> dict[str, list]:
        params, names = self.booster.params, self.booster.feature_name()
        columns = params.get("categorical_column") or params.get("categorical_feature") or []
        known = self.booster.pandas_categorical or []
        # Ordered categories count as numbers to LightGBM, so their columns cannot be told.
        if len(columns) != len(known) or not all(isinstance(each, int) for each in columns):
            return {}
        return {names[column]: values for column, values in zip(columns, known, strict=True)}

    def predict(self, X: Any, threads: int) -> np.ndarray:
        if hasattr(self.model, "classes_"):
            return self.model.predict(X, num_threads=threads)
        return self.booster.predict(X, num_threads=threads)


class CatBoost(Native):
    level_cost, tree_cost, node_cost = 0.1, 5_000, 300

    @cached_property
    def feature_names(self) -> tuple[str, ...] | None:
        names = tuple(self.model.feature_names_ or ())
        return None if names == tuple(map(str, range(len(names)))) else names

    @property
    def n_features(self) -> int:
        return len(self.model.feature_names_ or ())

    @cached_property
    def size(self) -> tuple[int, int]:
        leaves = self.model.get_tree_leaf_counts()
        return len(leaves), 2 * int(leaves.sum())

    @property
    def classes(self) -> dict[str, list]:
        names = self.model.feature_names_
        return {names[column]: [] for column in self.model.get_cat_feature_indices()}

    def predict(self, X: Any, threads: int) -> np.ndarray:
        return self.model.predict(X, thread_count=threads)


_BY_LIBRARY: dict[str | None, type[Native]] = {
    "sklearn": ScikitLearn,
    "xgboost": XGBoost,
    "lightgbm": LightGBM,
    "catboost": CatBoost,
}


def native_of(model: Any) -> Native:
    return _BY_LIBRARY.get(library_of(model), Native)(model)


def is_frame(X: Any) -> bool:
    return hasattr(X, "iloc")


def _category_columns(frame: Any) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype.name == "category"]


def _openmp_limit(library: str, threads: int) -> AbstractContextManager:
    """Cap OpenMP in the calling thread. Finding its runtimes is slow, so do so only if needed."""
    if threads >= (os.cpu_count() or 1):
        return nullcontext()
    return _openmp(library).limit(limits=threads)


@cache
def _openmp(library: str) -> Any:
    """The OpenMP runtimes that are loaded once `library` is."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
