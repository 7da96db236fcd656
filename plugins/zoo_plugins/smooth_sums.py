"""The inner loop of a Gaussian process's map."""

import numba
import numpy as np

from zoo.runtime.tasks import map_on_threads
from zoo.runtime.threads import thread_count

_BLOCK = 256
_ROWS_PER_THREAD = 8192


def smooth_sums(points: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each point, the weighted sum of its rational quadratic correlations with the centres."""
    padding = ((0, 0), (0, -points.shape[1] % 4))
    centres, weights = np.pad(np.ascontiguousarray(centres), padding), np.array(weights)

    def sums(rows: np.ndarray) -> np.ndarray:
        # Whole blocks, so that every row takes the same instructions and is rounded alike.
        columns = np.zeros((centres.shape[1], len(rows) + -len(rows) % _BLOCK))
        columns[: rows.shape[1], : len(rows)] = rows.T
        return _sums(columns, centres, weights)[: len(rows)]

    if thread_count() == 1 or len(points) < 2 * _ROWS_PER_THREAD:
        return sums(points)
    parts = np.array_split(points, len(points) // _ROWS_PER_THREAD)
    return np.concatenate([*map_on_threads(sums, parts)])


@numba.njit(nogil=True, cache=True, fastmath={"contract"}, error_model="numpy")
def _sums(columns: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    count = len(columns)
    totals, block, squared = np.zeros(columns.shape[1]), np.empty((count, _BLOCK)), np.zeros(_BLOCK)
    for start in range(0, len(totals), _BLOCK):
        total = totals[start : start + _BLOCK]
        for column in range(count):
            for row in range(_BLOCK):
                block[column, row] = columns[column, start + row]
        for centre in range(len(centres)):
            for at in range(0, count, 4):
                a, b, c, d = centres[centre, at : at + 4]
                for row in range(_BLOCK):
                    squared[row] += (
                        (block[at, row] - a) ** 2
                        + (block[at + 1, row] - b) ** 2
                        + (block[at + 2, row] - c) ** 2
                        + (block[at + 3, row] - d) ** 2
                    )
            weight = weights[centre]
            for row in range(_BLOCK):
                total[row] += weight / (1 + 0.5 * squared[row])
                squared[row] = 0
    return totals
