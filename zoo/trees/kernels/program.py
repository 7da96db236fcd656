"""The trees of a forest as a list of bitwise steps, for the sliced kernel.

Number a tree's leaves from left to right, and let slot i hold the rows that end in leaf i or
beyond. The slot that starts a split's right subtree is then a bitwise choice, by the split's
condition, between the slots at the two ends of its own subtree.
"""

from typing import NamedTuple

import numpy as np

from zoo.trees.forest import LEAF, Forest, starts
from zoo.trees.kernels.conditions import Conditions, collect
from zoo.trees.kernels.jit import kernel
from zoo.trees.kernels.simd import BYTES, WORDS, aligned

# The slots before the first leaf and after the last are the same for every tree.
ALL_ROWS, NO_ROWS = 0, 1
# A tree's slots come in whole chunks.
CHUNK = 16
MOST_LEAVES = 4096
# Steps that wait for their parent's result are spread out by mixing those of several trees,
# but only as many as keep their slots in the first-level cache.
_BATCH_SLOTS = 256

# Slots and conditions are given as offsets in words.
_STEP = np.dtype([("condition", "u4"), ("low", "u2"), ("high", "u2"), ("own", "u2")], align=True)
_TREE = np.dtype(
    [
        (name, np.int64)
        for name in ("number", "n_bits", "first_step", "stop_step", "slot", "n_chunks", "codes")
    ]
)


class Program(NamedTuple):
    """Trees by rising size. The steps of a batch of trees belong to the first of them.

    If all trees are symmetric, each has one step for each bit of a leaf's number, and no slots.
    Otherwise a tree's table of codes is in the order of its leaves' Gray codes. `code_bytes`
    is `codes` again, with each run of 64 split into four vectors: lowest bytes to highest.
    """

    trees: np.ndarray
    steps: np.ndarray
    is_symmetric: bool
    codes: np.ndarray
    code_bytes: np.ndarray


class _Places(NamedTuple):
    """For each node: its tree, its depth, and the leaves at which it starts, divides and ends."""

    tree: np.ndarray
    depth: np.ndarray
    low: np.ndarray
    middle: np.ndarray
    high: np.ndarray

    def of(self, nodes: np.ndarray) -> _Places:
        return _Places(*(column[nodes] for column in self))


def build(forest: Forest, codes: np.ndarray) -> tuple[Conditions, Program]:
    order = np.argsort(forest.tree_sizes, kind="stable")
    tree = np.repeat(np.argsort(order), forest.tree_sizes)
    places = _Places(tree, *np.zeros((4, len(tree)), np.int64))
    _place(forest.roots, forest.tree_sizes, forest.feature, forest.left, forest.right, places)
    splits, leaves = np.flatnonzero(forest.feature != LEAF), np.flatnonzero(forest.feature == LEAF)
    conditions, tested = collect(forest, splits)

    n_splits = forest.tree_sizes[order] // 2
    trees = np.zeros(forest.n_trees, _TREE)
    trees["number"], trees["n_bits"] = order, np.frexp(n_splits)[1]
    at_splits, position = places.of(splits), places.low[leaves]
    steps = _symmetric_steps(trees, n_splits, at_splits, tested)
    is_symmetric = steps is not None
    if steps is None:
        steps = _steps(trees, n_splits, at_splits, tested)
        position ^= position >> 1

    room = np.maximum(1 << trees["n_bits"], BYTES)
    trees["codes"] = starts(room)
    table = np.zeros(room.sum(), np.uint32)
    table[trees["codes"][tree[leaves]] + position] = codes[leaves]
    code_bytes = aligned(table.nbytes, np.uint8)
    code_bytes[:] = table.view(np.uint8).reshape(-1, BYTES, 4).transpose(0, 2, 1).ravel()
    return conditions, Program(trees, steps, is_symmetric, table, code_bytes)


def _symmetric_steps(
    trees: np.ndarray, n_splits: np.ndarray, splits: _Places, tested: np.ndarray
) -> np.ndarray | None:
    """If each tree is full and tests one condition on each level, those are the leaf's bits."""
    n_bits = trees["n_bits"]
    bit = n_bits[splits.tree] - 1 - splits.depth
    if (n_splits + 1 != 1 << n_bits).any() or (bit < 0).any():
        return None
    steps = np.zeros(n_bits.sum(), _STEP)
    step = starts(n_bits)[splits.tree] + bit
    steps["condition"][step] = tested * WORDS
    if (steps["condition"][step] != tested * WORDS).any():
        return None
    trees["first_step"], trees["stop_step"] = starts(n_bits), np.cumsum(n_bits)
    return steps


def _steps(
    trees: np.ndarray, n_splits: np.ndarray, splits: _Places, tested: np.ndarray
) -> np.ndarray:
    """One step for each slot, parents first. Fills in where each tree's steps and slots are."""
    n_slots = -(-n_splits // CHUNK) * CHUNK
    first = starts(n_slots)
    _, leader, batch = np.unique(first // _BATCH_SLOTS, return_index=True, return_inverse=True)
    zero = NO_ROWS + first - first[leader][batch]
    trees["slot"], trees["n_chunks"] = zero * WORDS, n_slots // CHUNK
    trees["first_step"][leader] = first[leader]
    trees["stop_step"][leader] = [*first[leader][1:], n_slots.sum()]

    # Steps that belong to no split clear the rest of a tree's last chunk.
    steps = np.zeros(n_slots.sum(), _STEP)
    steps["low"] = steps["high"] = NO_ROWS * WORDS
    steps["own"] = (np.arange(len(steps)) + np.repeat(zero - first, n_slots) + 1) * WORDS
    tree = splits.tree
    step = first[tree] + splits.middle - 1
    steps["condition"][step] = tested * WORDS
    steps["low"][step] = WORDS * np.where(splits.low == 0, ALL_ROWS, zero[tree] + splits.low)
    is_last = splits.high > n_splits[tree]
    steps["high"][step] = WORDS * np.where(is_last, NO_ROWS, zero[tree] + splits.high)
    # Level by level, and in a large tree one stretch of leaves at a time.
    turn = np.repeat(batch, n_slots) << 32
    turn[step] += (splits.low // _BATCH_SLOTS << 16) + splits.depth
    return steps[np.argsort(turn, kind="stable")]


@kernel
def _place(
    roots: np.ndarray,
    sizes: np.ndarray,
    feature: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    places: _Places,
) -> None:
    _, depth, low, middle, high = places
    for tree in range(len(roots)):
        root = roots[tree]
        # First count the leaves under each node, then shift the counts to where it starts.
        for node in range(root + sizes[tree] - 1, root - 1, -1):
            high[node] = 1
            if feature[node] != LEAF:
                middle[node] = high[root + left[node]]
                high[node] = middle[node] + high[root + right[node]]
        for node in range(root, root + sizes[tree]):
            middle[node] += low[node]
            high[node] += low[node]
            if feature[node] != LEAF:
                low[root + left[node]], low[root + right[node]] = low[node], middle[node]
                depth[root + left[node]] = depth[root + right[node]] = depth[node] + 1
