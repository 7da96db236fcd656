"""Measures of the grey-level co-occurrence matrix, for a window that slides along each row.

Pairs enter and leave running sums. These are integers, so no result depends on where its row began.
"""

from typing import Any

import numpy as np

from zoo.runtime.jit import njit

MEASURES = (
    *["mean", "variance", "homogeneity", "contrast", "dissimilarity", "entropy"],
    *["second_moment", "correlation"],
)
# Rows down and columns right from a pair's left cell to the other, by degrees anticlockwise.
STEPS = {0: (0, 1), 45: (-1, 1), 90: (1, 0), 135: (1, 1)}
_ONE = 2.0**36  # fractions are counted in these parts


def measures_of(grey: np.ndarray, levels: int, size: int, angles: list[int]) -> np.ndarray:
    """As (measure, row, column), from levels with a halo of size // 2. A gap is `levels`.

    The matrix is symmetric, and pools the pairs of all angles.
    """
    counts = np.arange(4 * size * size + 2)
    # An unordered pair's count fills two cells of the matrix, or twice that fills one.
    cells = np.array([counts, 2 * counts])
    information = np.round(2 * counts * np.log(cells.clip(1)) * _ONE).astype(np.int64)
    closeness = np.round(_ONE / (1 + np.arange(levels) ** 2)).astype(np.int64)
    steps = np.array([STEPS[angle] for angle in angles])
    logs = np.log(2 * counts.clip(1))
    found = np.empty((len(MEASURES), *(np.array(grey.shape) - size + 1)), np.float32)
    _slide(grey, levels, size, steps, np.diff(information), closeness, logs, found)
    return found


@njit(nogil=True, cache=True, error_model="numpy")
def _slide(
    grey: np.ndarray,
    levels: int,
    size: int,
    steps: np.ndarray,
    gains: np.ndarray,
    closeness: np.ndarray,
    logs: np.ndarray,
    found: np.ndarray,
) -> None:
    counts = np.zeros(levels * levels, np.int64)
    a: Any
    b: Any
    for top in range(found.shape[1]):
        counts[:] = 0
        n = total = squares = distance = contrast = close = information = energy = 0
        for right in range(grey.shape[1]):
            for sign in (-1, 1):
                for k in range(len(steps)):
                    down, across = steps[k, 0], steps[k, 1]
                    column = right - across if sign > 0 else right - size
                    if column < 0:
                        continue
                    for row in range(top + max(0, -down), top + size - max(0, down)):
                        a = np.int64(grey[np.uint64(row), np.uint64(column)])
                        b = np.int64(grey[np.uint64(row + down), np.uint64(column + across)])
                        low, high = min(a, b), max(a, b)
                        if high == levels:
                            continue
                        gap, code = high - low, np.uint64(low * levels + high)
                        count, same = counts[code] - (sign < 0), gap == 0
                        counts[code] += sign
                        n += sign
                        total += sign * (a + b)
                        squares += sign * (a * a + b * b)
                        distance += sign * gap
                        contrast += sign * gap * gap
                        close += sign * closeness[np.uint64(gap)]
                        information += sign * gains[np.uint64(same), np.uint64(count)]
                        energy += sign * (2 * count + 1) * (4 if same else 2)
            left = right - size + 1
            if left < 0:
                continue
            own = grey[top + size // 2, left + size // 2]
            if own == levels:
                found[:, top, left] = np.nan
            elif n == 0:  # a cell with no neighbour is as uniform as can be
                for i, value in enumerate((float(own), 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 1.0)):
                    found[i, top, left] = value
            else:
                share, spread = 0.5 / n, 2 * n * squares - total * total
                found[0, top, left] = total * share
                found[1, top, left] = spread * share * share
                found[2, top, left] = 2 * close * share / _ONE
                found[3, top, left] = 2 * contrast * share
                found[4, top, left] = 2 * distance * share
                found[5, top, left] = logs[n] - information * share / _ONE if spread else 0
                found[6, top, left] = energy * share * share
                found[7, top, left] = 1 - 2 * n * contrast / spread if spread else 1
