"""Checks of the arrays that scikit-learn's compiled code indexes with, in a loaded model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from zoo.models.stored import require, require_array, require_places
from zoo.storage.checks import checked
from zoo.storage.library_blobs import require_tree
from zoo.trees.forest import LEAF, Forest
from zoo.uncertainty.applicability import Applicability


def check_objects(model: Any) -> None:
    for each in _objects_in(model):
        if isinstance(each, Forest):  # skops rebuilds it without its constructor
            each.__post_init__()
        elif isinstance(each, Applicability):
            checked(each)
        # By name, so that no model imports the others' modules.
        kinds = {cls.__name__ for cls in type(each).__mro__ if cls.__module__.startswith("sklearn")}
        for kind, (learned, check) in _CHECKS.items():
            if kind in kinds and hasattr(each, learned):
                check(each)


def check_tree_sizes(
    n_features: int, n_classes: np.ndarray, n_outputs: int, n_categories: np.ndarray | None = None
) -> None:
    """The arguments of a Tree, which sets memory aside by them. Before 1.10 there were three."""
    require_array("a tree's outputs", n_classes, max(n_outputs, 1), kinds="i")
    require(n_outputs > 0 and n_classes.min() > 0, "a tree has no output")
    require(n_categories is None or len(n_categories) == n_features, "a tree has other features")


def _objects_in(root: Any) -> Iterator[Any]:
    waiting, seen = [root], set()
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, np.ndarray):
            waiting += value.ravel().tolist() if value.dtype == object else []
        elif isinstance(value, list | tuple | dict):
            waiting += value.values() if isinstance(value, dict) else value
        elif hasattr(value, "__dict__") and not callable(value):
            yield value
            waiting += vars(value).values()


def _decision_tree(model: Any) -> None:
    tree = model.tree_
    require(0 < tree.node_count == tree.capacity, "a tree lacks some nodes")
    require_tree(tree.children_left, tree.children_right, tree.feature, model.n_features_in_)


def _boosting(model: Any) -> None:
    """It walks its members' trees itself, without their checks of the input."""
    for member in model.estimators_.flat:
        _decision_tree(member)
        require(member.n_features_in_ == model.n_features_in_, "a tree has other features")
    require(model.estimators_.shape[1] == model.n_trees_per_iteration_, "a round lacks a tree")


def _histogram_boosting(model: Any) -> None:
    for tree in (tree for trees in model._predictors for tree in trees):
        nodes = tree.nodes
        left = np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64))
        require_tree(left, nodes["right"], nodes["feature_idx"], model.n_features_in_)
        sets = nodes[(nodes["is_categorical"] > 0) & (left != LEAF)]
        bits = tree.raw_left_cat_bitsets
        require_array("a tree's classes", bits, len(bits), 8, kinds="u")
        require_places("a split's classes", sets["bitset_idx"], len(bits))
        is_class = model._bin_mapper.is_categorical_
        require(is_class[sets["feature_idx"]].all(), "a split takes numbers as classes")


def _neighbours(model: Any) -> None:
    if model._tree is None:
        return
    points, order, nodes, bounds = model._tree.get_arrays()
    require_array("the neighbours", points, None, model.n_features_in_)
    require_array("their order", order, len(points), kinds="i")
    require_places("a neighbour", order, len(points))
    require_places("a box of neighbours", [nodes["idx_start"], nodes["idx_end"]], len(points) + 1)
    # Node n has the children 2n + 1 and 2n + 2.
    require(len(nodes) % 2 and nodes["is_leaf"][len(nodes) // 2 :].all(), "a box has no children")
    sides = 2 if type(model._tree).__name__.startswith("KD") else 1
    require_array("the boxes", bounds, sides, len(nodes), points.shape[1])


def _support_vectors(model: Any) -> None:
    count = len(model.support_)
    keeps_vectors = isinstance(model.kernel, str) and model.kernel != "precomputed"
    if keeps_vectors and isinstance(vectors := model.support_vectors_, np.ndarray):
        require_array("the support vectors", vectors, count, model.n_features_in_)
    sides = max(2, len(model._n_support))  # a regression has two, as two classes do
    require_array("the numbers of support vectors", model._n_support, sides, kinds="i")
    require(model._dual_coef_.shape == (sides - 1, count), "a support vector lacks its weight")
    require_array("the intercepts", model._intercept_, sides * (sides - 1) // 2)
    require_places("a support vector", model.support_, model.shape_fit_[0])


# For each base class, an attribute that only a fitted one has.
_CHECKS = {
    "BaseDecisionTree": ("tree_", _decision_tree),
    "BaseGradientBoosting": ("estimators_", _boosting),
    "BaseHistGradientBoosting": ("_predictors", _histogram_boosting),
    "NeighborsBase": ("_tree", _neighbours),
    "BaseLibSVM": ("support_", _support_vectors),
}
