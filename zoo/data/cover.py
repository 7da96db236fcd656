"""The exact share of each cell that a polygon covers."""

import numpy as np

from zoo.runtime.jit import njit


@njit(nogil=True, cache=True)
def cover_fractions(edges: np.ndarray, height: int, width: int) -> np.ndarray:
    """Cover of a window's cells, from edges given as rows of (row, column, row, column).

    Each piece of an edge adds the signed area to its right; a running sum along the row then
    leaves the area inside. Holes must wind against their shell. Edges may leave the window.
    """
    area = np.zeros((height, width + 1))
    for edge in range(len(edges)):
        y0, x0, y1, x1 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
        if y0 == y1:
            continue
        sign = 1.0 if y1 > y0 else -1.0
        slope = (x1 - x0) / (y1 - y0)
        top, bottom = max(min(y0, y1), 0.0), min(max(y0, y1), float(height))
        for row in range(int(top), int(np.ceil(bottom))):
            upper, lower = max(top, float(row)), min(bottom, row + 1.0)
            if lower <= upper:
                continue
            start, end = x0 + (upper - y0) * slope, x0 + (lower - y0) * slope
            _add_piece(area[row], min(start, end), max(start, end), sign * (lower - upper))
    cover = np.empty((height, width))
    for row in range(height):
        total = 0.0
        for column in range(width):
            total += area[row, column]
            cover[row, column] = abs(total) if abs(total) > 1e-12 else 0.0
    return cover


@njit(nogil=True, cache=True)
def _add_piece(area: np.ndarray, left: float, right: float, rise: float) -> None:
    """Spread one row's piece of an edge over the cells that it crosses."""
    width = len(area) - 1
    if right <= 0:
        area[0] += rise
        return
    if left >= width:
        return
    run = right - left
    if left < 0:
        area[0] += rise * -left / run
    first = int(max(left, 0.0))
    for column in range(first, max(first + 1, min(width, int(np.ceil(right))))):
        start, end = max(left, float(column)), min(right, column + 1.0)
        part = rise if run == 0 else rise * (end - start) / run
        beyond = (start + end) / 2 - column
        area[column] += part * (1 - beyond)
        area[column + 1] += part * beyond
