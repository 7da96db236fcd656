"""NumPy's `interp` for millions of values in no order, whose searches it cannot foresee."""

import numpy as np
from numba import uint64

from zoo.runtime.jit import njit


def interpolate(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`knots` rise strictly."""
    out, slopes = np.empty(np.shape(x)), np.r_[np.diff(values) / np.diff(knots), 0]
    table = (np.ascontiguousarray(each, float) for each in (knots, values, slopes))
    _fill(np.asarray(x, float).ravel(), *table, out.ravel())
    return out


@njit(nogil=True, cache=True)
def _fill(
    x: np.ndarray, knots: np.ndarray, values: np.ndarray, slopes: np.ndarray, out: np.ndarray
) -> None:
    """Each halving is taken for a whole run of values, so it has no branch and no wait."""
    below = np.empty(256, np.int64)
    for start in range(0, len(x), len(below)):
        count, size = min(len(below), len(x) - start), len(knots)
        for i in range(count):
            below[i] = 0
        while size > 1:
            half = size // 2
            for i in range(count):
                below[i] += half * (knots[uint64(below[i] + half)] <= x[uint64(start + i)])
            size -= half
        for i in range(count):
            j, at = uint64(below[i]), x[uint64(start + i)]
            at = knots[0] if at < knots[0] else knots[-1] if at > knots[-1] else at
            out[uint64(start + i)] = slopes[j] * (at - knots[j]) + values[j]
