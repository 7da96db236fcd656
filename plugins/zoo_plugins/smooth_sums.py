"""The inner loop of a Gaussian process's map."""

import numpy as np

from zoo.runtime.jit import njit
from zoo.runtime.tasks import map_on_threads
from zoo.runtime.threads import thread_count

_BLOCK = 256
_ROWS_PER_THREAD = 8192


def smooth_sums(points: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each point, the weighted sum of its rational quadratic correlations with the centres.

    Each term is in float32, which is twice as fast, so the weights must not be huge.
    """
    if centres.shape != (len(weights), points.shape[1]):  # the kernel checks no bounds
        raise ValueError(f"centres of shape {centres.shape} do not match the points or weights")
    padding = ((0, 0), (0, -points.shape[1] % 4))
    centres, weights = (
        np.pad(np.ascontiguousarray(centres, np.float32), padding),
        (2 * weights).astype(np.float32),
    )

    def sums(rows: np.ndarray) -> np.ndarray:
        # Whole blocks, so that every row takes the same instructions and is rounded alike.
        columns = np.pad(rows.T.astype(np.float32), (padding[1], (0, -len(rows) % _BLOCK)))
        blocks = columns.reshape(len(columns), -1, _BLOCK).transpose(1, 0, 2).copy()
        return _sums(blocks, centres, weights).ravel()[: len(rows)]

    if thread_count() == 1 or len(points) < 2 * _ROWS_PER_THREAD:
        return sums(points)
    parts = np.array_split(points, len(points) // _ROWS_PER_THREAD)
    return np.concatenate([*map_on_threads(sums, parts)])


@njit(nogil=True, cache=True, fastmath={"contract"}, error_model="numpy")
def _sums(blocks: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`blocks` is (block, column, row). The loops over rows become vector instructions."""
    n_blocks, n_columns, n_rows = blocks.shape
    totals, squared = np.zeros((n_blocks, n_rows)), np.zeros(n_rows, np.float32)
    for block in range(n_blocks):
        for centre in range(len(centres)):
            for at in range(0, n_columns, 4):
                a, b = centres[centre, at], centres[centre, at + 1]
                c, d = centres[centre, at + 2], centres[centre, at + 3]
                for row in range(n_rows):
                    p, q = blocks[block, at, row] - a, blocks[block, at + 1, row] - b
                    r, s = blocks[block, at + 2, row] - c, blocks[block, at + 3, row] - d
                    squared[row] += p * p + q * q + (r * r + s * s)
            weight = weights[centre]
            for row in range(n_rows):
                totals[block, row] += weight / (np.float32(2) + squared[row])
                squared[row] = 0
    return totals
