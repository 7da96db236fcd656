"""Leaf outputs as 32-bit integers, and the way back to predictions.

Integers add up to the same total in any order, so every kernel gives the same bits.
"""

import numpy as np

from zoo.trees.forest import LEAF, Forest
from zoo.trees.kernels.median import weighted_median


class Summed:
    """Each leaf as a number of equal steps above the lowest leaf of its tree."""

    def __init__(self, forest: Forest) -> None:
        leaves = np.flatnonzero(forest.feature == LEAF)
        counts = (forest.tree_sizes + 1) // 2
        heights = forest.value[leaves]
        lowest = np.minimum.reduceat(heights, np.searchsorted(leaves, forest.roots))
        heights -= np.repeat(lowest, counts)
        self.step = max(heights.max() / (2**32 - 1), np.finfo(np.float64).tiny)
        self.base = forest.base + lowest.sum()
        self.codes = np.zeros(len(forest.value), np.uint32)
        self.codes[leaves] = np.rint(heights / self.step)
        self.n_totals = 1

    def decode(self, totals: np.ndarray) -> np.ndarray:
        return totals[0] * self.step + self.base


class Ranked:
    """Each leaf as its rank among all leaves, since a median only needs their order."""

    def __init__(self, forest: Forest) -> None:
        leaves = forest.feature == LEAF
        self.codes = np.zeros(len(forest.value), np.uint32)
        values, self.codes[leaves] = np.unique(forest.value[leaves], return_inverse=True)
        self.values = values + forest.base
        # Scaling by a power of two rounds nothing, so weights that reach exactly half still do.
        exponent = np.frexp(forest.tree_weights.sum())[1]
        self.weights = np.ldexp(forest.tree_weights, 62 - exponent).astype(np.int64)
        self.n_totals = forest.n_trees

    def decode(self, totals: np.ndarray) -> np.ndarray:
        return self.values[weighted_median(totals, self.weights, len(self.values))]
