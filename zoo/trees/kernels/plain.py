"""One row down one tree at a time. It needs no preparation and handles every forest."""

import numpy as np

from zoo.trees.forest import CATEGORICAL, LEAF, MISSING_LEFT, Forest, starts
from zoo.trees.kernels.jit import inline, kernel


def edge_lists(forest: Forest) -> tuple:
    return starts(forest.edge_counts), forest.edge_counts, forest.edges


class Plain:
    def __init__(self, forest: Forest, codes: np.ndarray) -> None:
        self.nodes = (forest.feature, forest.value, forest.left, forest.right, forest.flags, codes)
        self.lists = edge_lists(forest)
        self.roots = forest.roots

    def add(self, rows: np.ndarray, totals: np.ndarray) -> None:
        _walk(np.array(rows, np.float64, order="C"), self.roots, self.nodes, self.lists, totals)


@kernel
def _walk(
    rows: np.ndarray, roots: np.ndarray, nodes: tuple, lists: tuple, totals: np.ndarray
) -> None:
    feature, value, left, right, flags, codes = nodes
    for tree in range(len(roots)):
        root = roots[tree]
        total = tree if len(totals) > 1 else 0
        for row in range(len(rows)):
            node = root
            while feature[node] != LEAF:
                turns = goes_right(rows[row, feature[node]], value[node], flags[node], lists)
                node = root + (right[node] if turns else left[node])
            totals[total, row] += codes[node]


@inline
def goes_right(x: float, value: float, flags: int, lists: tuple) -> bool:
    if x != x:
        return flags & MISSING_LEFT == 0
    if not flags & CATEGORICAL:
        return x > value
    first_edges, edge_counts, edges = lists
    which, odd = np.int64(value), False
    for edge in range(edge_counts[which]):
        odd ^= x > edges[first_edges[which] + edge]
    return odd
