"""The inner loop of kriging: a small linear system for each set of neighbours."""

import math

import numpy as np

from zoo.runtime.jit import njit


def kriged(
    plots: np.ndarray,
    residuals: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
    reach: float,
    nugget: float,
) -> np.ndarray:
    """An estimate for each row of `nearest`, which numbers its plots in rising order."""
    count, out = nearest.shape[1], np.zeros(len(nearest))
    factor = np.empty((count + 1, count))
    _add(plots, residuals, nearest, distances, float(reach), float(nugget), factor, out)
    return out


# The bounds are checked, since the arrays may come from a model file.
@njit(nogil=True, cache=True, error_model="numpy", boundscheck=True)
def _add(
    plots: np.ndarray,
    residuals: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
    reach: float,
    nugget: float,
    factor: np.ndarray,
    out: np.ndarray,
) -> None:
    """`factor` holds the Cholesky factor, and in its last row the plots' weights."""
    count = nearest.shape[1]
    for row in range(len(nearest)):
        # A map's cells come in rows, so equal sets lie side by side.
        is_new = row == 0
        for i in range(count):
            is_new |= nearest[row, i] != nearest[row - 1, i]
        if is_new:
            for j in range(count):
                factor[j, j], factor[count, j] = 1 + nugget, residuals[nearest[row, j]]
                for i in range(j + 1, count):
                    squared = 0.0
                    for axis in range(plots.shape[1]):
                        gap = plots[nearest[row, i], axis] - plots[nearest[row, j], axis]
                        squared += gap * gap
                    factor[i, j] = math.exp(math.sqrt(squared) / -reach)
            _solve(factor)
        for i in range(count):
            out[row] += factor[count, i] * math.exp(distances[row, i] / -reach)


@njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _solve(factor: np.ndarray) -> None:
    count = factor.shape[1]
    for j in range(count):
        for i in range(j, count + 1):
            rest = factor[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = math.sqrt(rest) if i == j else rest / factor[j, j]
    for j in range(count - 1, -1, -1):
        factor[count, j] /= factor[j, j]
        for k in range(j):
            factor[count, k] -= factor[j, k] * factor[count, j]
