"""The bin of a value: how many of its feature's thresholds lie below it."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32, uint64

from zoo.trees.forest import starts
from zoo.trees.kernels.jit import routine
from zoo.trees.kernels.rows import Rows
from zoo.trees.kernels.simd import aligned

BLOCK = 512


class _Column(NamedTuple):
    feature: int
    first: int
    n_thresholds: int
    first_padded: int
    first_cell: int
    n_cells: int
    search_span: int
    origin: float
    cells_per_unit: float


class Bins(NamedTuple):
    """Each feature's thresholds, with an even grid of cells over them.

    `cell_bins` gives the first bin of each cell, so a search covers only one cell's thresholds.
    It may look past the last threshold, hence the padding.
    """

    columns: np.ndarray
    padded: np.ndarray
    cell_bins: np.ndarray


def distinct(
    feature: np.ndarray, threshold: np.ndarray, variant: np.ndarray | bool = False
) -> tuple[Bins, np.ndarray]:
    """Bins for the distinct splits, and each split's number in order of feature and threshold."""
    values, rank = np.unique(threshold, return_inverse=True)
    keys = (feature.astype(np.int64) * len(values) + rank) * 2 + variant
    keys, number = np.unique(keys, return_inverse=True)
    feature, rank = np.divmod(keys // 2, len(values) or 1)
    return _bins(feature, values[rank]), number


def _bins(feature: np.ndarray, threshold: np.ndarray) -> Bins:
    columns: list[_Column] = []
    padded, cell_bins = [np.empty(0)], [np.empty(0, np.int64)]
    n_padded = n_cells = 0
    found = np.unique(feature, return_index=True, return_counts=True)
    for which, first, count in zip(*found, strict=True):
        own = threshold[first : first + count]
        # Libraries split missing values from all others with a huge or infinite threshold.
        usual = own[np.abs(own) < 1e37]
        origin, end = (usual[0], usual[-1]) if len(usual) else (0.0, 0.0)
        cells = min(16 * count, max(4096, count))
        scale = cells / max(end - origin, 1e-30)
        with np.errstate(over="ignore"):
            cell = np.clip((own - origin) * scale, 0, cells - 1).astype(np.int64)
        crowd = np.bincount(cell, minlength=cells)
        span = 1 << int(crowd.max()).bit_length()
        columns.append(_Column(which, first, count, n_padded, n_cells, cells, span, origin, scale))
        padded += [own, np.full(span, np.inf)]
        cell_bins.append(starts(crowd))
        n_padded, n_cells = n_padded + count + span, n_cells + cells
    return Bins(
        np.array(columns, list(_Column.__annotations__.items())),
        np.concatenate(padded),
        np.concatenate(cell_bins).astype(np.uint32),
    )


def buffers() -> tuple[np.ndarray, np.ndarray]:
    """Room for one block's values and their bins."""
    return aligned(BLOCK, np.float64), aligned(BLOCK, np.uint32)


@routine
def locate(bins: Bins, column: Any, rows: Rows, start: int, x: np.ndarray, out: np.ndarray) -> None:
    """Bin one column of the block from `start` on. NaN gets one more than the last bin.

    Each stage is a loop of its own: it then vectorises, or at least no row waits for another.
    """
    n_rows = uint64(min(BLOCK, rows.n_rows - start))
    first = uint64(start * rows.row_step + column.feature * rows.column_step)
    for row in range(n_rows):
        x[row] = rows.values[first + row * uint64(rows.row_step)]
    origin, scale, last_cell = column.origin, column.cells_per_unit, column.n_cells - 1.0
    n_missing = 0
    for row in range(n_rows):
        place = (x[row] - origin) * scale
        place = place if place > 0 else 0.0
        out[row] = np.int32(place if place < last_cell else last_cell)
        n_missing += x[row] != x[row]
    first = uint64(column.first_cell)
    for row in range(n_rows):
        out[row] = bins.cell_bins[first + out[row]]
    step = column.search_span >> 1
    while step:
        first = uint64(column.first_padded + step - 1)
        for row in range(n_rows):
            out[row] += uint32(step) * uint32(x[row] > bins.padded[first + out[row]])
        step >>= 1
    if n_missing:
        for row in range(n_rows):
            out[row] = out[row] if x[row] == x[row] else column.n_thresholds + 1
