"""Checks of the boosting libraries' own model formats, made before their readers see them."""

import re
import struct
from typing import Any

import numpy as np

from zoo.models.stored import require, require_places
from zoo.trees.convert import ubjson
from zoo.trees.forest import LEAF, MOST_DEPTH, too_deep

_MOST_FEATURES = 2**24


def require_tree(left: Any, right: Any, feature: Any, n_features: int) -> None:
    """Every path from node 0 ends at a leaf, whose left child is -1."""
    require(len(left) == len(right) == len(feature) > 0, "a tree's arrays differ in length")
    nodes, reached = np.zeros(1, int), 1
    for _ in range(MOST_DEPTH + 1):
        if not len(splits := nodes[left[nodes] != LEAF]):
            return
        nodes = np.concatenate([left[splits], right[splits]])
        require_places("a split's feature", feature[splits], n_features)
        require_places("a split's child", nodes, len(left))
        reached += len(nodes)
        require(reached <= len(left), "a tree has a cycle")
    raise too_deep()


def check_xgboost(blob: bytes) -> None:
    learner = ubjson.loads(blob)["Model"]["learner"]
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    n_features = int(sizes["num_feature"])
    outputs = max(int(sizes["num_class"]), int(sizes["num_target"]))
    require_places("the number of features or outputs", [n_features, outputs], _MOST_FEATURES)
    model = booster.get("gbtree", booster)["model"]
    if "trees" not in model:
        require(len(model["weights"]) == (n_features + 1) * outputs, "it lacks some weights")
        return
    trees = model["trees"]
    require([tree["id"] for tree in trees] == [*range(len(trees))], "its trees are out of order")
    require_places("a tree's output", model["tree_info"], outputs)
    require_places("a round's first tree", model["iteration_indptr"], len(trees) + 1)
    for tree in trees:
        left = tree["left_children"]
        require(int(tree["tree_param"]["num_nodes"]) == len(left), "a tree lacks some nodes")
        require_tree(left, tree["right_children"], tree["split_indices"], n_features)
        require_places("a node's parent", tree["parents"][1:], len(left))
        starts, counts = tree["categories_segments"], tree["categories_sizes"]
        ends = [starts, counts, starts + counts]
        require_places("a split's classes", ends, len(tree["categories"]) + 1)
        require_places("a class", tree["categories"], _MOST_FEATURES)


def check_lightgbm(text: str) -> None:
    head, *trees = re.split(r"(?m)^(?=Tree=)", text.partition("end of trees\n")[0])
    header = _lines(head)
    # The reader finds each tree by these sizes.
    sizes = _integers(header, "tree_sizes").tolist()
    require(sizes == [len(each.encode()) for each in trees], "its trees are out of place")
    outputs = int(header["num_class"])
    whole = 0 < outputs <= len(trees) and int(header["num_tree_per_iteration"]) == outputs
    require(whole, "it lacks a tree for some output")
    n_features = int(header["max_feature_idx"]) + 1
    for tree in map(_lines, trees):
        n_splits = int(tree["num_leaves"]) - 1
        require(len(tree["leaf_value"].split()) == n_splits + 1, "a tree lacks some leaves")
        names = "left_child", "right_child", "split_feature", "decision_type"
        left, right, feature, kind = columns = [_integers(tree, name) for name in names]
        threshold = np.array(tree["threshold"].split(), float)
        require({*map(len, [*columns, threshold])} == {n_splits}, "a tree lacks some splits")
        # A leaf is linked as the complement of its number. Here the leaves follow the splits.
        require((np.r_[left, right] < n_splits).all(), "a split's child is out of range")
        leaves = np.full(n_splits + 1, LEAF)
        left, right = (np.where(side < 0, n_splits + ~side, side) for side in (left, right))
        require_tree(np.r_[left, leaves], np.r_[right, leaves], np.r_[feature, leaves], n_features)
        require_places("a leaf's feature", _integers(tree, "leaf_features"), n_features)
        bounds, n_sets = _integers(tree, "cat_boundaries"), int(tree["num_cat"])
        require(len(bounds) == (n_sets and n_sets + 1), "a tree lacks some classes")
        require_places("a split's classes", threshold[kind & 1 == 1].astype(int), n_sets)
        require_places("a split's classes", bounds, len(_integers(tree, "cat_threshold")) + 1)


def _lines(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.split("\n"))


def _integers(lines: dict[str, str], key: str) -> np.ndarray:
    return np.array(lines.get(key, "").split(), np.int64)


def check_catboost(blob: bytes) -> None:
    """CatBoost verifies the layout of its FlatBuffer, but not what the numbers in it point at."""
    data = memoryview(blob)[8:]  # after the signature and the size
    trees = _Table(data, _number(data, 0, "I")).table(1)
    outputs = trees.number(0, 0)
    splits, sizes, starts = (trees.vector(slot, "<i4").astype(int) for slot in (1, 2, 3))
    classes, numeric, one_hot, counters, estimated = map(trees.tables, (4, 5, 6, 7, 13))
    borders = [(numeric, 3), (one_hot, 1), (counters, 1), (estimated, 3)]
    n_conditions = sum(len(each.vector(slot, "<i4")) for kind, slot in borders for each in kind)
    for features, slot in [(classes, 0), (classes, 1), (numeric, 1), (numeric, 2)]:
        places = [each.number(slot, -1) for each in features]
        require_places("a feature", places, _MOST_FEATURES)
        require(places == sorted(set(places)), "its features are out of order")
    in_order = np.array_equal(starts, np.cumsum(sizes) - sizes) and sizes.sum() == len(splits)
    require(in_order and outputs > 0, "its trees are out of place")
    require_places("a split's condition", splits, max(n_conditions, 1))
    n_values = len(trees.vector(8, "<f8"))
    steps = trees.vector(10, "<2u2").astype(int)
    if not len(steps):  # symmetric trees, whose size is their depth
        require_places("a tree's depth", sizes, 17)
        require((2**sizes).sum() * outputs == n_values, "a tree lacks some leaves")
        return
    leaves = trees.vector(11, "<u4")
    require(len(steps) == len(leaves) == len(splits), "a tree's arrays differ in length")
    require_places("a split's child", steps + np.arange(len(steps))[:, None], len(steps))
    require_places("a leaf", leaves[(steps == 0).any(axis=1)], n_values - outputs + 1)


def _number(data: memoryview, at: int, code: str) -> int:
    require(at >= 0, "a part of it is out of place")
    return struct.unpack_from(f"<{code}", data, at)[0]


class _Table:
    """A FlatBuffers table. A field's slot is its place in CatBoost's model.fbs or features.fbs."""

    def __init__(self, data: memoryview, at: int) -> None:
        self.data, self.at = data, at

    def number(self, slot: int, default: int) -> int:
        return _number(self.data, at, "i") if (at := self._field(slot)) else default

    def table(self, slot: int) -> _Table:
        return _Table(self.data, self._follow(self._field(slot)))

    def vector(self, slot: int, dtype: str) -> np.ndarray:
        start, count = self._span(slot)
        return np.frombuffer(self.data, dtype, count, start)

    def tables(self, slot: int) -> list[_Table]:
        start, count = self._span(slot)
        return [_Table(self.data, self._follow(start + 4 * place)) for place in range(count)]

    def _field(self, slot: int) -> int:
        """Where it is, or 0 if it is absent."""
        index, entry = self.at - _number(self.data, self.at, "i"), 4 + 2 * slot
        listed = entry < _number(self.data, index, "H")
        offset = _number(self.data, index + entry, "H") if listed else 0
        return offset and self.at + offset

    def _follow(self, at: int) -> int:
        return at + _number(self.data, at, "I")

    def _span(self, slot: int) -> tuple[int, int]:
        if not (at := self._field(slot)):
            return 0, 0
        start = self._follow(at)
        return start + 4, _number(self.data, start, "I")
