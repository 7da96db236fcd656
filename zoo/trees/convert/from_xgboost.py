"""XGBoost's regressors and boosters."""

from typing import Any

import numpy as np
import xgboost

from zoo.trees.convert import ubjson
from zoo.trees.convert.base import NotCompilable, category_edges
from zoo.trees.forest import CATEGORICAL, LEAF, MISSING_LEFT, Forest, starts

_LINKS = {
    "reg:squarederror": "identity",
    "reg:squaredlogerror": "identity",
    "reg:pseudohubererror": "identity",
    "reg:absoluteerror": "identity",
    "reg:quantileerror": "identity",
    "reg:gamma": "log",
    "reg:tweedie": "log",
    "count:poisson": "log",
}
# The feature number of a node that pruning has cut off.
_PRUNED = 2**31 - 1


def convert(model: Any) -> Forest:
    is_booster = isinstance(model, xgboost.Booster)
    if not (is_booster or isinstance(model, xgboost.XGBRegressor)):
        raise NotCompilable(f"{type(model).__name__} is not a regressor.")
    booster = model if is_booster else model.get_booster()
    learner = ubjson.loads(bytes(booster.save_raw("ubj")))["learner"]
    settings, ensemble = learner["learner_model_param"], learner["gradient_booster"]
    objective = learner["objective"]["name"]
    if ensemble["name"] != "gbtree":
        raise NotCompilable(f"XGBoost's {ensemble['name']} booster is not a sum of trees.")
    if "weight_drop" in ensemble["model"]:
        raise NotCompilable("Dropout gives each of XGBoost's trees a weight of its own.")
    if objective not in _LINKS:
        raise NotCompilable(f"XGBoost's objective {objective} has an unknown link.")
    if int(settings["num_target"]) > 1 or int(settings["num_class"]) > 1:
        raise NotCompilable("The model has several outputs.")

    trees = ensemble["model"]["trees"]
    # After early stopping the regressor predicts with the best round, a booster with all.
    best = learner["attributes"].get("best_iteration")
    if best is not None and not is_booster:
        trees = trees[: ensemble["model"]["iteration_indptr"][int(best) + 1]]
    if not trees:
        raise NotCompilable("The model has no trees.")
    link = _LINKS[objective]
    base = float(np.float32(settings["base_score"].strip("[]")))
    missing = np.float32(np.nan if is_booster or model.missing is None else model.missing)
    return Forest(
        n_features=int(settings["num_feature"]),
        base=np.log(base) if link == "log" else base,
        link=link,
        missing_range=np.full(0 if np.isnan(missing) else 2, missing),
        **_nodes(trees),
        **category_edges([codes for tree in trees for codes in _category_sets(tree)]),
    )


def _nodes(trees: list[dict[str, Any]]) -> dict[str, Any]:
    sizes = np.array([len(tree["left_children"]) for tree in trees])
    kept = np.concatenate([tree["split_indices"] for tree in trees]) != _PRUNED

    def column(key: str) -> np.ndarray:
        return np.concatenate([tree[key] for tree in trees])[kept]

    left, right = column("left_children"), column("right_children")
    is_leaf = left < 0
    if not kept.all():
        roots, position = starts(sizes), np.cumsum(kept)
        root = np.repeat(roots, sizes)[kept]
        left = np.where(is_leaf, LEAF, position[root + left] - position[root])
        right = np.where(is_leaf, LEAF, position[root + right] - position[root])
        sizes = np.add.reduceat(kept, roots)

    # XGBoost sends a value equal to the threshold right: lower the threshold by one step.
    value = column("split_conditions")
    value = np.where(is_leaf, value, np.nextafter(value, np.float32(-np.inf))).astype(np.float64)
    categorical = (column("split_type") == 1) & ~is_leaf
    value[categorical] = np.arange(categorical.sum())
    return {
        "tree_sizes": sizes,
        "feature": np.where(is_leaf, LEAF, column("split_indices")),
        "value": value,
        "left": left,
        "right": right,
        "flags": column("default_left") * MISSING_LEFT + categorical * np.uint8(CATEGORICAL),
        "cover": column("sum_hessian"),
    }


def _category_sets(tree: dict[str, Any]) -> list[np.ndarray]:
    spans = zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    )
    return [
        tree["categories"][start : start + size]
        for node, start, size in (spans if len(tree["categories_nodes"]) else ())
        if tree["left_children"][node] >= 0
    ]
