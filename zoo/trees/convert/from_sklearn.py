"""scikit-learn's trees, forests and boosting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from zoo.trees.convert import library_of
from zoo.trees.convert.base import NotCompilable
from zoo.trees.forest import LEAF, MISSING_LEFT, Forest

_HISTOGRAM_LINKS = {
    "squared_error": "identity",
    "absolute_error": "identity",
    "quantile": "identity",
    "poisson": "log",
    "gamma": "log",
}


def convert(model: Any) -> Forest:
    check_is_fitted(model)
    if isinstance(model, DecisionTreeRegressor):
        return _join([model], 1.0)
    if isinstance(model, RandomForestRegressor | ExtraTreesRegressor):
        return _join(model.estimators_, 1 / len(model.estimators_))
    if isinstance(model, AdaBoostRegressor):
        weights = model.estimator_weights_[: len(model.estimators_)]
        # If even the first tree was poor, it is kept alone with no weight.
        weights = weights if len(weights) > 1 else np.ones(1)
        return _join(model.estimators_, 1.0, combine="median", tree_weights=weights)
    if isinstance(model, GradientBoostingRegressor):
        return _join(model.estimators_[:, 0], model.learning_rate, base=_start(model.init_))
    if isinstance(model, HistGradientBoostingRegressor):
        return _from_histograms(model)
    raise NotCompilable(f"{type(model).__name__} is not a known ensemble of regression trees.")


def _start(initial: Any) -> float:
    if isinstance(initial, str):
        return 0.0
    if type(initial) is not DummyRegressor:
        raise NotCompilable("Boosting starts from another model, not from a constant.")
    return initial.constant_.item()


def _join(members: Sequence[Any], scale: float, **settings: Any) -> Forest:
    for member in members:
        if not isinstance(member, DecisionTreeRegressor) or library_of(member) != "sklearn":
            raise NotCompilable(f"The ensemble holds a {type(member).__name__}, not a plain tree.")
    trees = [member.tree_ for member in members]
    if trees[0].n_outputs > 1:
        raise NotCompilable("The model has several outputs.")

    def column(name: str, dtype: type) -> np.ndarray:
        pieces = [getattr(tree, name) for tree in trees]
        return np.concatenate(pieces, dtype=dtype, casting="unsafe").ravel()

    left = column("children_left", np.int32)
    is_leaf = left < 0
    return Forest(
        n_features=trees[0].n_features,
        tree_sizes=np.array([tree.node_count for tree in trees]),
        feature=np.maximum(column("feature", np.int32), LEAF),
        value=np.where(is_leaf, column("value", float) * scale, column("threshold", float)),
        left=left,
        right=column("children_right", np.int32),
        flags=(column("missing_go_to_left", bool) & ~is_leaf) * np.uint8(MISSING_LEFT),
        cover=column("weighted_n_node_samples", np.float32),
        **settings,
    )


def _from_histograms(model: Any) -> Forest:
    if model.is_categorical_ is not None and model.is_categorical_.any():
        raise NotCompilable("HistGradientBoostingRegressor encodes categories in its own way.")
    if not isinstance(model.loss, str) or model.loss not in _HISTOGRAM_LINKS:
        raise NotCompilable(f"The loss {model.loss} has an unknown link.")
    trees = [predictor.nodes for (predictor,) in model._predictors]
    nodes = np.frombuffer(b"".join(tree.tobytes() for tree in trees), trees[0].dtype)
    is_leaf = nodes["is_leaf"] > 0
    return Forest(
        n_features=model.n_features_in_,
        tree_sizes=np.array([len(tree) for tree in trees]),
        feature=np.where(is_leaf, LEAF, nodes["feature_idx"]),
        value=np.where(is_leaf, nodes["value"], nodes["num_threshold"]),
        left=np.where(is_leaf, LEAF, nodes["left"].astype(np.int32)),
        right=np.where(is_leaf, LEAF, nodes["right"].astype(np.int32)),
        flags=nodes["missing_go_to_left"] * MISSING_LEFT,
        cover=nodes["count"],
        base=model._baseline_prediction.item(),
        link=_HISTOGRAM_LINKS[model.loss],
        precision="float64",
    )
