"""Large trees on few features, which 128 rows descend together in 16-bit lanes.

The splits on one level of a tree form tables that are read 64 entries at a time with the CPU's
permute instruction, so no row fetches a node or a value of its own. It needs AVX-512.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from zoo.trees.forest import CATEGORICAL, LEAF, MISSING_LEFT, Forest, starts
from zoo.trees.kernels.bins import BLOCK, Bins, buffers, distinct, locate
from zoo.trees.kernels.jit import inline, kernel
from zoo.trees.kernels.rows import Rows, flat
from zoo.trees.kernels.simd import (
    HAS_TABLES,
    aligned,
    any_lane,
    like,
    load,
    load_four,
    look_up,
    store,
    where,
)

_LANES, _PAGE = 128, 64
_DONE = 2**16 - 1
# A split's details: its feature's place among those of the level, three flags, and how many
# children of the earlier splits on its page are splits.
_PLACE, _NAN_LEFT_SHIFT, _LEFT_SPLITS, _RIGHT_SPLITS, _CHILDREN_SHIFT = 63, 6, 128, 256, 9

_LEVEL = np.dtype(
    [(name, np.int64) for name in ("first_page", "n_pages", "first_column", "n_columns", "below")]
)


class _Group(NamedTuple):
    """Trees that have few enough thresholds between them for a bin to fit in 16 bits.

    A page is the threshold bins of 64 splits, then their details. `page_children` has the place
    on the next level of a page's first child split. `codes` is in breadth-first order, where
    the nodes under a level start at its `below`. `bounds` has each tree's first level and code.
    """

    first_tree: int
    bins: Bins
    bounds: np.ndarray
    levels: np.ndarray
    columns: np.ndarray
    pages: np.ndarray
    page_children: np.ndarray
    codes: np.ndarray


class Layers:
    def __init__(self, forest: Forest, codes: np.ndarray) -> None:
        self.groups = [_group(forest, codes, trees) for trees in _partition(forest)]

    @staticmethod
    def suits(forest: Forest) -> bool:
        fits = forest.n_features <= _PLACE + 1 and int(forest.tree_sizes.max()) <= _DONE
        return HAS_TABLES and fits and int(forest.flags.max()) < CATEGORICAL

    def add(self, X: np.ndarray, totals: np.ndarray) -> None:
        keys = aligned(-(-len(X) // BLOCK) * BLOCK * X.shape[1], np.uint16)
        state = aligned(BLOCK, np.uint16), aligned(BLOCK, np.uint16)
        for group in self.groups:
            _bin(group.bins, flat(X), X.shape[1], keys, buffers())
            _run(group, keys, X.shape[1], totals, state)


def _partition(forest: Forest) -> list[range]:
    firsts, used = [0], np.zeros(forest.n_features, np.int64)
    for tree, feature in enumerate(np.split(forest.feature, forest.roots[1:])):
        own = np.bincount(feature + 1, minlength=forest.n_features + 1)[1:]
        used += own
        if used.max() >= _DONE - 1:
            firsts.append(tree)
            used = own
    return list(map(range, firsts, [*firsts[1:], forest.n_trees], strict=True))


def _breadth_first(forest: Forest, trees: range) -> tuple[np.ndarray, ...]:
    """The trees' nodes, tree by tree and level by level, with the tree and depth of each."""
    roots = forest.roots[trees]
    nodes, tree = [roots], [np.arange(len(trees))]
    while (is_split := forest.feature[nodes[-1]] != LEAF).any():
        splits = nodes[-1][is_split]
        tree.append(np.repeat(tree[-1][is_split], 2))
        children = np.column_stack([forest.left[splits], forest.right[splits]])
        nodes.append(roots[tree[-1]] + children.ravel())
    depth = np.repeat(np.arange(len(nodes)), list(map(len, nodes)))
    order = np.argsort(np.concatenate(tree), kind="stable")
    return np.concatenate(nodes)[order], np.concatenate(tree)[order], depth[order]


def _group(forest: Forest, codes: np.ndarray, trees: range) -> _Group:
    nodes, tree, depth = _breadth_first(forest, trees)
    is_split = forest.feature[nodes] != LEAF
    splits, child_splits = nodes[is_split], is_split[depth > 0].reshape(-1, 2)
    feature, tree, depth = forest.feature[splits], tree[is_split], depth[is_split]
    first = np.flatnonzero(np.diff(tree << 16 | depth, prepend=-1))
    width = np.diff(first, append=len(splits))
    level = np.repeat(np.arange(len(first)), width)

    uses = np.zeros((len(first), forest.n_features), bool)
    uses[level, feature] = True
    levels = np.zeros(len(first), _LEVEL)
    levels["n_pages"], levels["n_columns"] = -(-width // _PAGE), uses.sum(axis=1)
    levels["first_page"] = starts(levels["n_pages"])
    levels["first_column"] = starts(levels["n_columns"])
    sizes = forest.tree_sizes[trees]
    levels["below"] = 1 + 2 * (first - starts(sizes // 2)[tree[first]])

    page, entry = np.divmod(np.arange(len(splits)) - first[level], _PAGE)
    page += levels["first_page"][level]
    children = starts(child_splits[:, 0] + child_splits[:, 1].astype(np.int64))
    page_children = children[entry == 0]
    bins, number = distinct(feature, forest.value[splits])
    first_number = np.zeros(forest.n_features, np.int64)
    first_number[bins.columns["feature"]] = bins.columns["first"]
    nan_left = forest.flags[splits].astype(np.int64) & MISSING_LEFT
    pages = aligned(len(page_children) * 2 * _PAGE, np.uint16).reshape(-1, 2, _PAGE)
    pages[page, 0, entry] = number - first_number[feature] + nan_left
    pages[page, 1, entry] = (
        uses.cumsum(axis=1)[level, feature] - 1
        | nan_left << _NAN_LEFT_SHIFT
        | child_splits[:, 0] * _LEFT_SPLITS
        | child_splits[:, 1] * _RIGHT_SPLITS
        | children - page_children[page] << _CHILDREN_SHIFT
    )
    page_children -= np.repeat(children[first], levels["n_pages"])

    first_level = np.searchsorted(tree[first], np.arange(len(trees) + 1))
    return _Group(
        first_tree=trees.start,
        bins=bins,
        bounds=np.column_stack([first_level, np.cumsum([0, *sizes])]),
        levels=levels,
        columns=np.nonzero(uses)[1] * BLOCK,
        pages=pages.ravel(),
        page_children=page_children.astype(np.uint16),
        codes=codes[nodes],
    )


@kernel
def _bin(bins: Bins, rows: Rows, n_features: int, keys: np.ndarray, room: tuple) -> None:
    """Block by block and column by column. NaN is on top, and wraps to zero if one is added."""
    x, found = room
    for column in bins.columns:
        last = column.n_thresholds
        for start in range(0, rows.n_rows, BLOCK):
            locate(bins, column, rows, start, x, found)
            first = uint64(start * n_features + column.feature * BLOCK)
            for row in range(uint64(min(BLOCK, rows.n_rows - start))):
                keys[first + row] = found[row] if found[row] <= last else _DONE


@kernel
def _run(
    group: _Group, keys: np.ndarray, n_features: int, totals: np.ndarray, state: tuple
) -> None:
    places, reached = state
    bounds, n_rows = group.bounds, totals.shape[1]
    for tree in range(len(bounds) - 1):
        total = uint64(group.first_tree + tree if len(totals) > 1 else 0)
        first_code = uint64(bounds[tree, 1])
        for start in range(0, n_rows, BLOCK):
            for row in range(BLOCK):
                places[row] = reached[row] = 0
            for level in range(bounds[tree, 0], bounds[tree + 1, 0]):
                busy = False
                for at in range(0, BLOCK, _LANES):
                    busy |= _step(group, level, keys, start * n_features + at, state, at)
                if not busy:
                    break
            for row in range(uint64(min(BLOCK, n_rows - start))):
                totals[total, uint64(start) + row] += group.codes[first_code + reached[row]]


@inline
def _step(
    group: _Group, number: int, keys: np.ndarray, first_key: int, state: tuple, at: int
) -> bool:
    """Take 128 rows down one level. False if all of them were at a leaf already."""
    places, reached = state
    level, pages, place = group.levels[uint64(number)], group.pages, load_four(places, at)
    is_active = (place ^ _DONE) > 0
    if not any_lane(is_active):
        return False
    # A lane keeps its place until the page comes that replaces it with an entry.
    threshold = details = children = place
    own_page = place >> 6
    for index in range(level.n_pages):
        page, here = level.first_page + index, own_page == index
        entries = page * 2 * _PAGE
        threshold = where(here, _entry(pages, entries, threshold), threshold)
        details = where(here, _entry(pages, entries + _PAGE, details), details)
        children = where(here, group.page_children[uint64(page)], children)
    x = column = details & _PLACE
    for index in range(level.n_columns):
        values = load_four(keys, first_key + group.columns[uint64(level.first_column + index)])
        x = where(column == index, values, x)

    right = x + (details >> _NAN_LEFT_SHIFT & 1) > threshold
    node = place + place + level.below
    store(reached, at, where(is_active, where(right, node + 1, node), load_four(reached, at)))
    child = children + (details >> _CHILDREN_SHIFT)
    child = where(right & (details & _LEFT_SPLITS > 0), child + 1, child)
    goes_on = details & where(right, _RIGHT_SPLITS, like(details, _LEFT_SPLITS)) > 0
    store(places, at, where(is_active & goes_on, child, like(child, _DONE)))
    return True


@inline
def _entry(pages: np.ndarray, at: int, place: Any) -> Any:
    return look_up(place, load(pages, at), load(pages, at + _PAGE // 2))
