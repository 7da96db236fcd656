"""Large trees, which a queue of rows descends one level at a time, without branches.

The steps of different rows do not depend on each other, so their cache misses overlap. The
busiest splits, the tree's crown, are tested beforehand on 16 rows at a time.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from zoo.trees.forest import CATEGORICAL, LEAF, MISSING_LEFT, Forest
from zoo.trees.kernels.jit import inline, kernel, routine
from zoo.trees.kernels.rows import Rows, flat
from zoo.trees.kernels.simd import (
    WORDS,
    aligned,
    load,
    prefetch,
    repeat,
    store,
    trailing_zeros,
    where,
)

_LANES = 16
_INTAKE = 4 * _LANES
_QUEUE = 3 * _INTAKE
_STEPS = 3
_EXITS = 32
# The keys of a block of rows share the second-level cache with one tree.
_BLOCK_KEYS = 100_000


class _Trees(NamedTuple):
    """A node is 64 bits: a threshold's key, above it a column's offset, then the left child.

    The right child follows the left. A leaf is its own child, holds its code as the threshold
    and tests column 0, whose keys are all zero. For each tree, `crown` has the busiest splits,
    `exits` the nodes just below them from left to right, and `kept` a bit for each exit that
    a row can still reach if it goes right at a split.
    """

    nodes: np.ndarray
    bounds: np.ndarray
    child_shift: int
    crown: np.ndarray
    kept: np.ndarray
    exits: np.ndarray


class _Tile(NamedTuple):
    """The keys of 16 rows, column by column, with NaN below every threshold.

    Splits that send NaN right have one more bit in their offset, `second`. It leads to a second
    set of columns, with NaN on top. Without any NaN, the mask `offsets` drops that bit.
    """

    n_features: int
    width: int
    second: int
    offsets: int


class _Scratch(NamedTuple):
    """The queue is `nodes` and `rows`: a row's number, above the offset of its keys."""

    keys: np.ndarray
    found: np.ndarray
    open_exits: np.ndarray
    nodes: np.ndarray
    rows: np.ndarray


class Descent:
    """Takes float32 rows only."""

    def __init__(self, forest: Forest, codes: np.ndarray) -> None:
        second = _second_columns(forest.n_features)
        shift = 32 + second.bit_length()
        packed = np.empty(len(codes), np.uint64)
        nodes = np.empty(len(codes), np.uint64)
        bounds = np.append(forest.roots, len(codes))
        arrays = (forest.feature, forest.value, forest.left, forest.right, forest.flags, codes)
        _pack(arrays, bounds, second, shift, packed, nodes)
        crown, kept, exits = _crown(forest)
        self.trees = _Trees(nodes, bounds, shift, packed[crown], kept, packed[exits])

    @staticmethod
    def suits(forest: Forest) -> bool:
        largest = int(forest.tree_sizes.max()), _second_columns(forest.n_features)
        return (
            sum(each.bit_length() for each in largest) <= 32
            and int(forest.flags.max()) < CATEGORICAL
        )

    def add(self, X: np.ndarray, totals: np.ndarray) -> None:
        n_features, has_missing = X.shape[1], bool(np.isnan(X.min()))
        second = _second_columns(n_features)
        width = 1 + n_features + has_missing * second // _LANES
        tile = _Tile(n_features, width, second * has_missing, (second << has_missing) - 1)
        wanted = min(max(_BLOCK_KEYS // width, 2048), len(X))
        block = -(-wanted // _INTAKE) * _INTAKE
        scratch = _Scratch(
            keys=aligned(block * width, np.uint32),
            found=aligned(block, np.uint32),
            open_exits=aligned(_INTAKE, np.uint32),
            nodes=aligned(_QUEUE + _INTAKE, np.uint64),
            rows=aligned(_QUEUE + _INTAKE, np.uint64),
        )
        _run(self.trees, flat(X), tile, totals, scratch)


def _second_columns(n_features: int) -> int:
    return 1 << (n_features * _LANES).bit_length()


def _crown(forest: Forest) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In all trees at once, keep splitting the exit that most of the training weight reached."""
    roots, trees = forest.roots, np.arange(forest.n_trees)
    exits = roots[:, None]
    crown = np.zeros((forest.n_trees, _EXITS - 1), np.int64)
    closed = np.zeros_like(crown)
    for turn in range(_EXITS - 1):
        busiest = np.where(forest.feature[exits] == LEAF, -np.inf, forest.cover[exits]).argmax(1)
        node = crown[:, turn] = exits[trees, busiest]
        # A tree that has run out of splits repeats a leaf, where no row goes right.
        is_leaf = forest.feature[node] == LEAF
        exit, place = busiest[:, None], np.arange(turn + 2)
        exits = np.take_along_axis(exits, place - (place > exit), axis=1)
        exits[trees, busiest] = np.where(is_leaf, node, roots + forest.left[node])
        exits[trees, busiest + 1] = np.where(is_leaf, node, roots + forest.right[node])
        closed = closed & (2 << exit) - 1 | closed >> exit << exit + 1
        closed[:, turn] = 1 << busiest
    return crown, ~closed.astype(np.uint32), exits


@inline
def _key(x: Any) -> Any:
    """An unsigned integer that sorts as the float32 does, with both zeros alike."""
    bits = np.float32(x).view(np.int32)
    return uint32(2**31 + (bits if bits >= 0 else -(bits & 0x7FFFFFFF)))


@kernel
def _pack(
    arrays: tuple,
    bounds: np.ndarray,
    second: int,
    shift: int,
    packed: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Pack each node, into `packed` in the forest's order and into `nodes` in the kernel's."""
    feature, value, left, right, flags, codes = arrays
    for tree in range(len(bounds) - 1):
        root, child = bounds[tree], 1
        packed[root] = 0
        for node in range(root, bounds[tree + 1]):
            # The parent has left the node's place here.
            place = int64(packed[node])
            if feature[node] == LEAF:
                packed[node] = codes[node] + (place << shift)
            else:
                rounded = np.float32(value[node])
                key = _key(rounded) - (rounded > value[node])
                offset = (1 + feature[node]) * _LANES + (
                    0 if flags[node] & MISSING_LEFT else second
                )
                packed[node] = key + (offset << 32) + (child << shift)
                packed[root + left[node]], packed[root + right[node]] = child, child + 1
                child += 2
            nodes[root + place] = packed[node]


@kernel
def _run(trees: _Trees, rows: Rows, tile: _Tile, totals: np.ndarray, scratch: _Scratch) -> None:
    keys, found = scratch.keys, scratch.found
    for start in range(0, rows.n_rows, len(found)):
        n_rows = min(len(found), rows.n_rows - start)
        for row in range(n_rows):
            at = row // _LANES * _LANES * tile.width + row % _LANES
            for feature in range(tile.n_features):
                x = rows.values[uint64((start + row) * rows.row_step + feature * rows.column_step)]
                at += _LANES
                keys[uint64(at + tile.second)] = _key(x) if x == x else 2**32 - 1
                keys[uint64(at)] = _key(x) if x == x else 0
        for tree in range(len(trees.crown)):
            _descend(trees, tree, n_rows, tile, scratch)
            total = uint64(tree if len(totals) > 1 else 0)
            for row in range(n_rows):
                totals[total, uint64(start + row)] += found[row]


@routine
def _descend(trees: _Trees, tree: int, n_rows: int, tile: _Tile, scratch: _Scratch) -> None:
    """Put the code of each row's leaf in `found`."""
    keys, found, open_exits, nodes, rows = scratch
    own = trees.nodes[trees.bounds[tree] :]
    shift, offsets, width = uint64(trees.child_shift), uint64(tile.offsets), tile.width
    ahead = trees.bounds[tree + 1] - trees.bounds[tree]
    lines = ahead * _INTAKE // (WORDS * n_rows) + 1
    count = taken = int64(0)
    while count or taken < n_rows:
        while count < _QUEUE and taken < n_rows:
            _pass_crown(trees, tree, keys, taken * width, _LANES * width, offsets, open_exits)
            for part in range(0, _INTAKE, _LANES):
                first = (taken + part << 32) + (taken + part) * width
                for lane in range(_LANES):
                    exit = trailing_zeros(open_exits[part + lane])
                    nodes[uint64(count + part + lane)] = trees.exits[uint64(tree), exit]
                    rows[uint64(count + part + lane)] = first + (lane << 32) + lane
            count, taken = count + _INTAKE, taken + _INTAKE
            # Fetch the next tree meanwhile.
            for _ in range(lines):
                prefetch(own, ahead)
                ahead += WORDS
        for _ in range(_STEPS):
            for at in range(count):
                node = nodes[at]
                x = keys[uint32(rows[at]) + (node >> uint64(32) & offsets)]
                nodes[at] = own[(node >> shift) + uint64(x > uint32(node))]
        remaining = uint64(0)
        for at in range(count):
            node, row = nodes[at], rows[at]
            found[row >> uint64(32)] = node
            nodes[remaining], rows[remaining] = node, row
            remaining += uint64(node & offsets << uint64(32) != 0)
        count = int64(remaining)


@inline
def _pass_crown(
    trees: _Trees, tree: int, keys: np.ndarray, first: int, tile: int, offsets: int, out: np.ndarray
) -> None:
    """For 64 rows, mark the exits that no split has closed. A row takes the first of them."""
    a = b = c = d = repeat(uint32(2**32 - 1))
    for split in range(_EXITS - 1):
        node, kept = trees.crown[uint64(tree), split], trees.kept[uint64(tree), split]
        at, key = first + int64(node >> uint64(32) & offsets), uint32(node)
        a = where(load(keys, at) > key, a & kept, a)
        b = where(load(keys, at + tile) > key, b & kept, b)
        c = where(load(keys, at + 2 * tile) > key, c & kept, c)
        d = where(load(keys, at + 3 * tile) > key, d & kept, d)
    store(out, 0, a)
    store(out, _LANES, b)
    store(out, 2 * _LANES, c)
    store(out, 3 * _LANES, d)
