"""What the first so many trees of a forest predict."""

from collections.abc import Sequence

import numpy as np

from zoo.trees.forest import Forest
from zoo.trees.kernels.plain import Plain

_MOST_VALUES = 2**20


def predict_stages(forest: Forest, X: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """Predictions as (count, row), from one walk down each tree."""
    stops = np.minimum(counts, forest.n_trees)
    walk = Plain(forest, np.arange(len(forest.value), dtype=np.uint32))
    stages = []
    for rows in np.array_split(forest.checked_rows(X), 1 + len(X) * forest.n_trees // _MOST_VALUES):
        leaves = np.zeros((forest.n_trees, len(rows)), np.int64)
        walk.add(forest.with_gaps(rows.astype(forest.precision)), leaves)
        outputs = forest.value[leaves]
        if forest.combine == "sum":
            stages.append(outputs.cumsum(axis=0)[stops - 1])
        else:
            stages.append(_medians(outputs.T, forest.tree_weights, stops))
    raw = np.hstack(stages) + forest.base
    return np.exp(raw) if forest.link == "log" else raw


def _medians(outputs: np.ndarray, weights: np.ndarray, stops: np.ndarray) -> np.ndarray:
    order, rows = np.argsort(outputs, axis=1), np.arange(len(outputs))
    ordered = weights[order]
    medians = []
    for stop in stops:
        reached = (ordered * (order < stop)).cumsum(axis=1)
        place = (reached >= 0.5 * reached[:, -1:]).argmax(axis=1)
        medians.append(outputs[rows, order[rows, place]])
    return np.array(medians)
