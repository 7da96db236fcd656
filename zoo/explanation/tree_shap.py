"""Exact SHAP values of a sum of trees, in time linear in its nodes.

As in TreeSHAP, an unknown feature sends a row down both branches, in the training rows' shares. A
Shapley value is an integral over the chance t that each other feature is known (Owen 1972). For a
tree the integrand is a polynomial in t, so a few Gauss-Legendre points give it exactly.
"""

from functools import partial

import numpy as np

from zoo.runtime.jit import njit
from zoo.runtime.tasks import map_on_threads
from zoo.trees.forest import LEAF, Forest
from zoo.trees.kernels.plain import edge_lists, goes_right

_ROWS_AT_A_TIME = 64


def tree_shap(forest: Forest, X: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, float]:
    """Values as (row, player), and the base. Columns of one player are only known together."""
    X = forest.checked_rows(X)
    ends = np.r_[forest.roots, len(forest.value)]
    nodes = forest.feature, forest.value, forest.left, forest.right, forest.flags, forest.cover
    paths = _paths(ends, nodes, players)
    degree = min(int(paths[-1].max()), len(set(players)))
    points, weights = np.polynomial.legendre.leggauss(max(1, (degree + 1) // 2))
    rule = (points + 1) / 2, weights / 2
    rows = forest.with_gaps(X.astype(np.float32 if X.dtype == np.float32 else forest.precision))
    parts = np.array_split(rows.astype(float), -(-len(rows) // _ROWS_AT_A_TIME))
    explain = partial(_explain, ends, nodes, edge_lists(forest), paths, rule, players.max() + 1)
    values = np.hstack([*map_on_threads(explain, [part.T.copy() for part in parts])]).T
    leaves = forest.feature == LEAF
    return values, forest.base + float((paths[4][leaves] * forest.value[leaves]).sum())


@njit(nogil=True, cache=True)
def _paths(ends: np.ndarray, nodes: tuple, players: np.ndarray) -> tuple:
    """For the edge into each node, counting nodes from their tree's root.

    Its parent, its player, the last node above with an edge of that player (or the root), the share
    of training rows that pass all that player's edges so far, the share that arrive, and its depth.
    """
    feature, _, left, right, _, cover = nodes
    count = len(feature)
    parent, player = np.zeros(count, np.int64), np.full(count, -1)
    before, depth = np.zeros(count, np.int64), np.zeros(count, np.int64)
    passing, arriving = np.ones(count), np.ones(count)
    for tree in range(len(ends) - 1):
        root = ends[tree]
        for node in range(root, ends[tree + 1]):
            if feature[node] == LEAF:
                continue
            own, above = players[feature[node]], node - root
            while above and player[root + above] != own:
                above = parent[root + above]
            both = np.float64(cover[root + left[node]]) + cover[root + right[node]]
            for child in (root + left[node], root + right[node]):
                share = max(cover[child] / both, 1e-14) if both > 0 else 0.5
                parent[child], player[child], before[child] = node - root, own, above
                passing[child] = max(passing[root + above] * share, 1e-200)
                arriving[child], depth[child] = arriving[node] * share, depth[node] + 1
    return parent, player, before, passing, arriving, depth


@njit(nogil=True, cache=True, error_model="numpy")
def _explain(
    ends: np.ndarray,
    nodes: tuple,
    lists: tuple,
    paths: tuple,
    rule: tuple,
    n_players: int,
    columns: np.ndarray,
) -> np.ndarray:
    feature, value, _, right, flags, _ = nodes
    parent, player, before, passing, _, _ = paths
    n_rows, most = columns.shape[1], np.diff(ends).max()
    values = np.zeros((n_players, n_rows))
    # Whether a row passes all the edges of a node's player down to it, and its weight there.
    passes, weight = np.ones((most, n_rows), np.bool_), np.empty((most, n_rows))
    for tree in range(len(ends) - 1):
        root, size = ends[tree], ends[tree + 1] - ends[tree]
        for node in range(1, size):
            split, earlier = root + parent[root + node], passes[before[root + node]]
            x, is_right = columns[feature[split]], right[split] == node
            for row in range(n_rows):
                turns = goes_right(x[row], value[split], flags[split], lists)
                passes[node, row] = earlier[row] & (turns == is_right)
        for t, share in zip(*rule):  # noqa: B905
            weight[0] = 1
            for node in range(1, size):
                now, earlier = passes[node], passes[before[root + node]]
                new, old = passing[root + node], passing[root + before[root + node]]
                known = t + old * (1 - t)
                stays, leaves, gone = (t + new * (1 - t)) / known, new * (1 - t) / known, new / old
                above, own = weight[parent[root + node]], weight[node]
                for row in range(n_rows):
                    own[row] = above[row] * (
                        stays if now[row] else leaves if earlier[row] else gone
                    )
            # From here on, `weight` is the weighted sum of the leaves under a node.
            for node in range(size):
                own, output = weight[node], value[root + node] * (feature[root + node] == LEAF)
                for row in range(n_rows):
                    own[row] *= output
            for node in range(size - 1, 0, -1):
                now, earlier = passes[node], passes[before[root + node]]
                new, old = passing[root + node], passing[root + before[root + node]]
                was = (1 - old) / (t + old * (1 - t))
                stays = share * ((1 - new) / (t + new * (1 - t)) - was)
                leaves = share * (-1 / (1 - t) - was)
                above, own, out = (
                    weight[parent[root + node]],
                    weight[node],
                    values[player[root + node]],
                )
                for row in range(n_rows):
                    out[row] += own[row] * (stays if now[row] else leaves if earlier[row] else 0.0)
                for row in range(n_rows):
                    above[row] += own[row]
    return values
