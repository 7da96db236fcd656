"""Every distinct condition of a forest, tested on a block of 512 rows, one bit to a row.

Each value is placed among its feature's sorted thresholds. The rows above a threshold are then
those in the bin above it or in any later one, so a condition costs one operation for the block.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from zoo.trees.forest import CATEGORICAL, MISSING_LEFT, Forest, starts
from zoo.trees.kernels.jit import routine
from zoo.trees.kernels.rows import Rows
from zoo.trees.kernels.simd import WORDS, aligned, load, repeat, store

BLOCK = 64 * WORDS
_CELLS_PER_THRESHOLD = 16
_MOST_CELLS = 4096


class Column(NamedTuple):
    """One feature's share of the conditions, and an even grid that shortens the search in it."""

    feature: int
    first: int
    n_conditions: int
    first_threshold: int
    first_cell: int
    n_cells: int
    search_span: int
    origin: float
    cells_per_unit: float


_COLUMN = np.dtype(list(Column.__annotations__.items()))


class Conditions(NamedTuple):
    """Conditions `x > threshold` by feature and threshold, then the categorical ones.

    A categorical condition is the exclusive or of `terms[term_bounds[i] : term_bounds[i + 1]]`.
    """

    columns: np.ndarray
    thresholds: np.ndarray
    missing_right: np.ndarray
    cell_bins: np.ndarray
    term_bounds: np.ndarray
    terms: np.ndarray


def collect(forest: Forest, splits: np.ndarray) -> tuple[Conditions, np.ndarray]:
    """The distinct conditions of these splits, and the one that each split tests."""
    is_set = forest.flags[splits] & CATEGORICAL > 0
    numeric, sets = splits[~is_set], splits[is_set]
    term_feature, term_threshold, term_right, term_bounds, set_of = _set_terms(forest, sets)
    feature = np.concatenate([forest.feature[numeric], term_feature])
    threshold = np.concatenate([forest.value[numeric], term_threshold])
    right = np.concatenate([forest.flags[numeric] & MISSING_LEFT == 0, term_right])

    values, rank = np.unique(threshold, return_inverse=True)
    keys = (feature.astype(np.int64) * len(values) + rank) * 2 + right
    _, member, number = np.unique(keys, return_index=True, return_inverse=True)
    columns, thresholds, cell_bins = _columns(feature[member], threshold[member])
    tested = np.empty(len(splits), np.int64)
    tested[~is_set], tested[is_set] = number[: len(numeric)], len(member) + set_of
    missing_right = -right[member].astype(np.int64)
    terms = number[len(numeric) :]
    return Conditions(columns, thresholds, missing_right, cell_bins, term_bounds, terms), tested


def _set_terms(forest: Forest, sets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each distinct categorical split as thresholds, of which an odd number send a row right."""
    first_edges = starts(forest.edge_counts)
    known: dict[tuple, int] = {}
    set_of = np.empty(len(sets), np.int64)
    for index, node in enumerate(sets):
        which = int(forest.value[node])
        edges = forest.edges[first_edges[which] :][: forest.edge_counts[which]]
        terms = [(forest.feature[node], edge, False) for edge in edges.tolist()]
        if not forest.flags[node] & MISSING_LEFT:
            terms.append((forest.feature[node], np.inf, True))
        set_of[index] = known.setdefault(tuple(terms), len(known))
    table = np.array([term for terms in known for term in terms], "i4,f8,?")
    return table["f0"], table["f1"], table["f2"], np.cumsum([0, *map(len, known)]), set_of


def _columns(feature: np.ndarray, threshold: np.ndarray) -> tuple[np.ndarray, ...]:
    columns: list[Column] = []
    padded, cell_bins = [np.empty(0)], [np.empty(0, np.int64)]
    n_thresholds = n_cells = 0
    found = np.unique(feature, return_index=True, return_counts=True)
    for which, first, count in zip(*found, strict=True):
        own = threshold[first : first + count]
        # Libraries split missing values from all others with a huge or infinite threshold.
        usual = own[np.abs(own) < 1e37]
        origin, end = (usual[0], usual[-1]) if len(usual) else (0.0, 0.0)
        cells = min(_CELLS_PER_THRESHOLD * count, _MOST_CELLS)
        scale = cells / max(end - origin, 1e-30)
        with np.errstate(over="ignore"):
            cell = np.clip((own - origin) * scale, 0, cells - 1).astype(np.int64)
        crowd = np.bincount(cell, minlength=cells)
        span = 1 << int(crowd.max()).bit_length()
        columns.append(
            Column(which, first, count, n_thresholds, n_cells, cells, span, origin, scale)
        )
        padded += [own, np.full(span, np.inf)]
        cell_bins.append(starts(crowd))
        n_thresholds, n_cells = n_thresholds + count + span, n_cells + cells
    return (
        np.array(columns, _COLUMN),
        np.concatenate(padded),
        np.concatenate(cell_bins).astype(np.uint32),
    )


def count_of(conditions: Conditions) -> int:
    return len(conditions.missing_right) + len(conditions.term_bounds) - 1


def scratch_for(conditions: Conditions) -> tuple[np.ndarray, ...]:
    most = conditions.columns["n_conditions"].max(initial=0)
    hits = aligned((most + 2) * WORDS, np.uint64)
    return aligned(BLOCK, np.float64), aligned(BLOCK, np.uint32), hits


@routine
def test(conditions: Conditions, rows: Rows, start: int, masks: np.ndarray, scratch: tuple) -> None:
    """Set, in each condition's mask, the bits of the rows from `start` on that go right."""
    x, bins, hits = scratch
    n_rows = uint64(min(BLOCK, rows.n_rows - start))
    none = repeat(0)
    for column in conditions.columns:
        values = rows.values[start * rows.row_step + column.feature * rows.column_step :]
        origin, scale, last_cell = column.origin, column.cells_per_unit, column.n_cells - 1.0
        for row in range(n_rows):
            x[row] = values[row * uint64(rows.row_step)]
        n_missing = 0
        for row in range(n_rows):
            place = (x[row] - origin) * scale
            place = place if place > 0 else 0.0
            bins[row] = np.int32(place if place < last_cell else last_cell)
            n_missing += x[row] != x[row]

        cell_bins = conditions.cell_bins[column.first_cell :]
        thresholds = conditions.thresholds[column.first_threshold :]
        for row in range(n_rows):
            bins[row] = cell_bins[bins[row]]
        step = column.search_span >> 1
        while step:
            ahead = thresholds[step - 1 :]
            for row in range(n_rows):
                bins[row] += uint32(step) * uint32(x[row] > ahead[bins[row]])
            step >>= 1

        missing_bin = column.n_conditions + 1
        if n_missing:
            for row in range(n_rows):
                bins[row] = bins[row] if x[row] == x[row] else missing_bin
        for bit in range(64):
            for word in range(WORDS):
                hits[uint64(bins[uint64(word * 64 + bit)] * WORDS + word)] |= uint64(1) << uint64(
                    bit
                )
        above, missing = none, load(hits, missing_bin * WORDS)
        store(hits, missing_bin * WORDS, none)
        store(hits, 0, none)
        missing_right = conditions.missing_right[column.first :]
        for index in range(column.n_conditions - 1, -1, -1):
            above = above | load(hits, (index + 1) * WORDS)
            store(hits, (index + 1) * WORDS, none)
            mask = above | missing & repeat(missing_right[uint64(index)])
            store(masks, (column.first + index) * WORDS, mask)

    bounds = conditions.term_bounds
    for index in range(len(bounds) - 1):
        mask = none
        for term in range(bounds[index], bounds[index + 1]):
            mask = mask ^ load(masks, conditions.terms[uint64(term)] * WORDS)
        store(masks, (len(conditions.missing_right) + index) * WORDS, mask)
