"""The weighted median over trees."""

import numpy as np
from numba import uint64

from zoo.trees.kernels.jit import kernel

_ROWS = 128


def weighted_median(ranks: np.ndarray, weights: np.ndarray, n_ranks: int) -> np.ndarray:
    """For each column of `ranks`, the lowest at which the integer weights reach half their sum."""
    medians = np.zeros(ranks.shape[1], np.int64)
    half = (int(weights.sum()) + 1) // 2
    _search(ranks, weights, half, n_ranks.bit_length(), medians, np.empty(_ROWS, np.int64))
    return medians


@kernel
def _search(
    ranks: np.ndarray,
    weights: np.ndarray,
    half: int,
    n_bits: int,
    medians: np.ndarray,
    below: np.ndarray,
) -> None:
    """Find the medians bit by bit, highest first, which vectorises where sorting would not."""
    for start in range(0, len(medians), _ROWS):
        first, n_rows = uint64(start), uint64(min(_ROWS, len(medians) - start))
        for bit in range(n_bits - 1, -1, -1):
            for row in range(n_rows):
                medians[first + row] += 1 << bit
                below[row] = 0
            for tree in range(len(weights)):
                weight = weights[tree]
                for row in range(n_rows):
                    below[row] += weight if ranks[tree, first + row] < medians[first + row] else 0
            for row in range(n_rows):
                medians[first + row] -= 1 << bit if below[row] >= half else 0
