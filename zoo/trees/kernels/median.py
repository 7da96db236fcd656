"""The weighted median over trees."""

import numpy as np
from numba import njit

_ROWS = 64


@njit(nogil=True, cache=True)
def weighted_median(ranks: np.ndarray, weights: np.ndarray, n_bits: int) -> np.ndarray:
    """For each column of `ranks`, the lowest at which the weights reach half their total.

    The answer is found bit by bit, highest first, which vectorises where sorting would not.
    """
    total = 0
    for weight in weights:
        total += weight
    medians = np.empty(ranks.shape[1], np.int64)
    below = np.empty(_ROWS, np.int64)
    for start in range(0, len(medians), _ROWS):
        median = medians[start : start + _ROWS]
        for row in range(len(median)):
            median[row] = 0
        for bit in range(n_bits - 1, -1, -1):
            for row in range(len(median)):
                median[row] += 1 << bit
                below[row] = 0
            for tree in range(len(weights)):
                rank, weight = ranks[tree, start : start + _ROWS], weights[tree]
                for row in range(len(median)):
                    below[row] += weight if rank[row] < median[row] else 0
            for row in range(len(median)):
                median[row] -= 1 << bit if 2 * below[row] >= total else 0
    return medians
