"""Every distinct condition of a forest, tested on a block of 512 rows, one bit to a row.

Each value is placed among its feature's sorted thresholds. The rows above a threshold are then
those in the bin above it or in any later one, so a condition costs one operation for the block.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from zoo.trees.forest import CATEGORICAL, MISSING_LEFT, Forest, starts
from zoo.trees.kernels.bins import Bins, buffers, distinct, locate
from zoo.trees.kernels.jit import routine
from zoo.trees.kernels.rows import Rows
from zoo.trees.kernels.simd import WORDS, aligned, load, repeat, store


class Conditions(NamedTuple):
    """Conditions `x > threshold` by feature and threshold, then the categorical ones.

    A categorical condition is the exclusive or of `terms[term_bounds[i] : term_bounds[i + 1]]`.
    """

    bins: Bins
    missing_right: np.ndarray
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

    bins, number = distinct(feature, threshold, right)
    missing_right = np.zeros(number.max(initial=-1) + 1, np.int64)
    missing_right[number[right]] = -1
    tested = np.empty(len(splits), np.int64)
    tested[~is_set], tested[is_set] = number[: len(numeric)], len(missing_right) + set_of
    return Conditions(bins, missing_right, term_bounds, number[len(numeric) :]), tested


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


def count_of(conditions: Conditions) -> int:
    return len(conditions.missing_right) + len(conditions.term_bounds) - 1


def scratch_for(conditions: Conditions) -> tuple[np.ndarray, ...]:
    most = conditions.bins.columns["n_thresholds"].max(initial=0)
    hits = aligned((most + 2) * WORDS, np.uint64)
    return *buffers(), hits


@routine
def test(conditions: Conditions, rows: Rows, start: int, masks: np.ndarray, scratch: tuple) -> None:
    """Set, in each condition's mask, the bits of the rows from `start` on that go right."""
    x, bins, hits = scratch
    none = repeat(0)
    for column in conditions.bins.columns:
        locate(conditions.bins, column, rows, start, x, bins)
        # Neighbouring rows often share a bin. Taking them apart keeps each from waiting.
        for bit in range(64):
            for word in range(WORDS):
                found = bins[uint64(word * 64 + bit)]
                hits[uint64(found * WORDS + word)] |= uint64(1) << uint64(bit)
        missing_bin = column.n_thresholds + 1
        above, missing = none, load(hits, missing_bin * WORDS)
        store(hits, missing_bin * WORDS, none)
        store(hits, 0, none)
        missing_right = conditions.missing_right[column.first :]
        for index in range(column.n_thresholds - 1, -1, -1):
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
