"""LightGBM's regressor and booster, read from the text form of the model."""

from itertools import pairwise
from typing import Any

import lightgbm
import numpy as np

from zoo.trees.convert.base import NotCompilable, category_edges
from zoo.trees.forest import CATEGORICAL, LEAF, MISSING_LEFT, Forest, starts

_LINKS = {
    **dict.fromkeys(
        ["regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"], "identity"
    ),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "log"),
}
# LightGBM reads any value up to this size as zero.
_ZERO = float(np.float32(1e-35))
# A split's decision type holds two flags, then which values are missing.
_IS_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NONE_MISSING, _ZERO_MISSING, _NAN_MISSING = 0, 1, 2


def convert(model: Any) -> Forest:
    if not isinstance(model, lightgbm.Booster | lightgbm.LGBMRegressor):
        raise NotCompilable(f"{type(model).__name__} is not a regressor.")
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    # Like predict, this stops at the best round after early stopping.
    text = booster.model_to_string().partition("\nend of trees")[0]
    header, *trees = map(_entries, text.split("\nTree="))
    objective = header.get("objective", "custom")
    if objective not in _LINKS:
        raise NotCompilable(f"LightGBM's objective {objective} has an unknown link.")
    if header["num_tree_per_iteration"] != "1":
        raise NotCompilable("The model has several outputs.")
    if any(tree.get("is_linear") == "1" for tree in trees):
        raise NotCompilable("The leaves hold linear models.")
    if not trees:
        raise NotCompilable("The model has no trees.")

    n_splits = _column(trees, "num_leaves") - 1
    sizes = 2 * n_splits + 1
    # Each tree's splits come first, then its leaves.
    is_split = np.arange(sizes.sum()) < np.repeat(starts(sizes) + n_splits, sizes)

    def nodes(at_splits: np.ndarray, at_leaves: Any) -> np.ndarray:
        merged = np.empty(len(is_split), at_splits.dtype)
        merged[is_split], merged[~is_split] = at_splits, at_leaves
        return merged

    def children(key: str) -> np.ndarray:
        child = _column(trees, key)
        return np.where(child < 0, np.repeat(n_splits, n_splits) + ~child, child)

    decision = _column(trees, "decision_type")
    categorical = decision & _IS_CATEGORICAL > 0
    threshold = _around_zero(_column(trees, "threshold", float))
    threshold[categorical] = np.arange(categorical.sum())
    # LightGBM sends the listed categories left, a forest sends them right.
    left, right = children("left_child"), children("right_child")
    left, right = np.where(categorical, right, left), np.where(categorical, left, right)
    missing_left = np.where(
        decision >> 2 == _NONE_MISSING, threshold >= 0, decision & _DEFAULT_LEFT
    )
    flags = np.where(categorical, CATEGORICAL | MISSING_LEFT, (missing_left > 0) * MISSING_LEFT)
    scale = 1 / len(trees) if "average_output" in header else 1
    return Forest(
        n_features=int(header["max_feature_idx"]) + 1,
        tree_sizes=sizes,
        feature=nodes(_column(trees, "split_feature"), LEAF),
        value=nodes(threshold, _column(trees, "leaf_value", float) * scale),
        left=nodes(left, LEAF),
        right=nodes(right, LEAF),
        flags=nodes(flags, 0),
        cover=nodes(_column(trees, "internal_count"), _column(trees, "leaf_count")),
        link=_LINKS[objective],
        precision="float64",
        missing_range=_missing_range(decision),
        **category_edges([codes for tree in trees for codes in _category_sets(tree)], -1.0),
    )


def _entries(section: str) -> dict[str, str]:
    return {key: text for key, _, text in (line.partition("=") for line in section.split("\n"))}


def _column(trees: list[dict[str, str]], key: str, dtype: type = int) -> np.ndarray:
    return np.fromstring(" ".join(tree[key] for tree in trees).strip(), dtype, sep=" ")


def _around_zero(threshold: np.ndarray) -> np.ndarray:
    """Move thresholds out of the range that LightGBM reads as zero, to the side they act on."""
    outside = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    return np.where(np.abs(threshold) <= _ZERO, outside, threshold)


def _missing_range(decision: np.ndarray) -> np.ndarray:
    categorical, missing = decision & _IS_CATEGORICAL > 0, decision >> 2
    if not (missing[~categorical] == _ZERO_MISSING).any():
        return np.empty(0)
    if (categorical | (missing == _NAN_MISSING)).any():
        raise NotCompilable("Zero counts as missing at some splits and as a value at others.")
    return np.array([-_ZERO, _ZERO])


def _category_sets(tree: dict[str, str]) -> list[np.ndarray]:
    if "cat_threshold" not in tree:
        return []
    words = _column([tree], "cat_threshold").astype("<u4")
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    bounds = 32 * _column([tree], "cat_boundaries")
    return [np.flatnonzero(bits[start:stop]) for start, stop in pairwise(bounds)]
