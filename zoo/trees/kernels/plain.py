"""One row down one tree at a time. It needs no preparation and handles every forest."""

import numpy as np

from zoo.trees.forest import CATEGORICAL, LEAF, MISSING_LEFT, Forest, starts
from zoo.trees.kernels.jit import kernel


class Plain:
    def __init__(self, forest: Forest, codes: np.ndarray) -> None:
        self.nodes = (forest.feature, forest.value, forest.left, forest.right, forest.flags, codes)
        self.lists = (starts(forest.edge_counts), forest.edge_counts, forest.edges)
        self.roots = forest.roots

    def add(self, rows: np.ndarray, totals: np.ndarray) -> None:
        _walk(np.array(rows, np.float64, order="C"), self.roots, self.nodes, self.lists, totals)


@kernel
def _walk(
    rows: np.ndarray, roots: np.ndarray, nodes: tuple, lists: tuple, totals: np.ndarray
) -> None:
    feature, value, left, right, flags, codes = nodes
    first_edges, edge_counts, edges = lists
    for tree in range(len(roots)):
        root = roots[tree]
        total = tree if len(totals) > 1 else 0
        for row in range(len(rows)):
            node = root
            while feature[node] != LEAF:
                x = rows[row, feature[node]]
                if x != x:
                    goes_right = flags[node] & MISSING_LEFT == 0
                elif flags[node] & CATEGORICAL:
                    goes_right = False
                    which = np.int64(value[node])
                    for edge in range(edge_counts[which]):
                        goes_right ^= x > edges[first_edges[which] + edge]
                else:
                    goes_right = x > value[node]
                node = root + (right[node] if goes_right else left[node])
            totals[total, row] += codes[node]
