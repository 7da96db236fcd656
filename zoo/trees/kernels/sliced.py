"""Small trees, evaluated whole for 512 rows at once, one bit to a row.

Running a tree's steps fills its slots. Bit k of the Gray code of a row's leaf is the exclusive
or of the slots at odd multiples of 2**k. Transposing those bits gives a byte for each row,
which picks the leaf's code from a table.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint8, uint16, uint64

from zoo.trees.forest import Forest
from zoo.trees.kernels.bins import BLOCK
from zoo.trees.kernels.conditions import Conditions, count_of, scratch_for, test
from zoo.trees.kernels.jit import inline, kernel, routine
from zoo.trees.kernels.program import ALL_ROWS, CHUNK, MOST_LEAVES, Program, build
from zoo.trees.kernels.rows import Rows, flat
from zoo.trees.kernels.simd import (
    BYTES,
    HALF,
    HAS_SMALL_TABLES,
    HAS_TABLES,
    WORDS,
    aligned,
    like,
    load,
    load_half,
    look_up,
    look_up_16,
    repeat,
    select,
    store,
    trailing_zeros,
    where,
)

# Trees whose leaves are found before their codes are added.
_GROUP = 16
# Trees whose bytes can be added up in 16 bits.
_CARRY_AFTER = 256
# Beyond 32 leaves, small tables are no quicker than fetching each code.
_MOST_BITS_FOR_TABLES = 8 if HAS_TABLES else 5 if HAS_SMALL_TABLES else -1


class _Scratch(NamedTuple):
    """In `leaves` and `sums`, row 8 i + j of the block is at 64 j + i."""

    masks: np.ndarray
    slots: np.ndarray
    bits: np.ndarray
    leaves: np.ndarray
    byte_sums: np.ndarray
    sums: np.ndarray


class Sliced:
    def __init__(self, forest: Forest, codes: np.ndarray) -> None:
        self.conditions, self.program = build(forest, codes)
        fits_a_table = self.program.trees["n_bits"] <= _MOST_BITS_FOR_TABLES
        self.n_bytewise = int(fits_a_table.sum()) * (forest.combine == "sum")

    @staticmethod
    def suits(forest: Forest) -> bool:
        return int(forest.tree_sizes.max()) < 2 * MOST_LEAVES

    def add(self, X: np.ndarray, totals: np.ndarray) -> None:
        scratch = _Scratch(
            masks=aligned((count_of(self.conditions) + 1) * WORDS, np.uint64),
            slots=aligned(int(self.program.steps["own"].max(initial=0)) + 2 * WORDS, np.uint64),
            bits=aligned(16 * WORDS, np.uint64),
            leaves=aligned(2 * _GROUP * BLOCK, np.uint8),
            byte_sums=aligned(4 * BLOCK, np.uint16),
            sums=aligned(BLOCK, np.int64),
        )
        bins = scratch_for(self.conditions)
        _run(self.conditions, self.program, self.n_bytewise, flat(X), totals, scratch, bins)


@kernel
def _run(
    conditions: Conditions,
    program: Program,
    n_bytewise: int,
    rows: Rows,
    totals: np.ndarray,
    scratch: _Scratch,
    bins: tuple,
) -> None:
    n_trees, apart, sums = len(program.trees), len(totals) > 1, scratch.sums
    store(scratch.slots, ALL_ROWS * WORDS, repeat(-1))
    for start in range(0, rows.n_rows, BLOCK):
        test(conditions, rows, start, scratch.masks, bins)
        stop: Any = int64(0)
        while stop < n_trees:
            first = stop
            stop = min(
                first + (1 if apart else _GROUP), n_bytewise if first < n_bytewise else n_trees
            )
            _find_leaves(program, first, stop, scratch)
            if first < n_bytewise:
                _add_bytes(program, first, stop, scratch)
                if stop % _CARRY_AFTER == 0 or stop == n_bytewise:
                    _carry(scratch.byte_sums, sums)
            else:
                _add_codes(program, first, stop, scratch)
            if apart or stop == n_trees:
                total = uint64(program.trees[first].number if apart else 0)
                for row in range(min(BLOCK, rows.n_rows - start)):
                    totals[total, uint64(start + row)] += sums[uint64(row % 8 * BYTES + row // 8)]
                for at in range(BLOCK):
                    sums[at] = 0


@routine
def _find_leaves(program: Program, first: int, stop: int, scratch: _Scratch) -> None:
    masks, slots, bits = scratch.masks, scratch.slots, scratch.bits
    for index in range(stop - first):
        tree = program.trees[uint64(first + index)]
        for bit in range(16 if tree.n_bits > 8 else 8):
            store(bits, bit * WORDS, repeat(0))
        if program.is_symmetric:
            for bit in range(tree.n_bits):
                step = program.steps[uint64(tree.first_step + bit)]
                store(bits, bit * WORDS, load(masks, step.condition))
        else:
            for at in range(tree.first_step, tree.stop_step):
                step = program.steps[uint64(at)]
                low, high = load(slots, step.low), load(slots, step.high)
                store(slots, step.own, select(load(masks, step.condition), low, high))
            _gray_code(slots, tree.slot, tree.n_chunks, bits)
        for byte in range(2 if tree.n_bits > 8 else 1):
            _transpose(bits, byte * 8 * WORDS, scratch.leaves, (byte * _GROUP + index) * BLOCK)


@inline
def _gray_code(slots: np.ndarray, first: int, n_chunks: int, bits: np.ndarray) -> None:
    ones = twos = fours = eights = repeat(0)
    for chunk in range(n_chunks):
        at = first + chunk * CHUNK * WORDS
        for slot in range(1, CHUNK, 2):
            ones = ones ^ load(slots, at + slot * WORDS)
        for slot in range(2, CHUNK, 4):
            twos = twos ^ load(slots, at + slot * WORDS)
        fours = fours ^ load(slots, at + 4 * WORDS) ^ load(slots, at + 12 * WORDS)
        eights = eights ^ load(slots, at + 8 * WORDS)
        bit = (4 + trailing_zeros(chunk + 1)) * WORDS
        store(bits, bit, load(bits, bit) ^ load(slots, at + CHUNK * WORDS))
    store(bits, 0, ones)
    store(bits, WORDS, twos)
    store(bits, 2 * WORDS, fours)
    store(bits, 3 * WORDS, eights)


@inline
def _transpose(bits: np.ndarray, at: int, leaves: np.ndarray, to: int) -> None:
    """Make bit j of each byte of vector k bit k of that byte of vector j, for eight vectors."""
    a, e = _swap(load(bits, at), load(bits, at + 4 * WORDS), uint8(4))
    b, f = _swap(load(bits, at + WORDS), load(bits, at + 5 * WORDS), uint8(4))
    c, g = _swap(load(bits, at + 2 * WORDS), load(bits, at + 6 * WORDS), uint8(4))
    d, h = _swap(load(bits, at + 3 * WORDS), load(bits, at + 7 * WORDS), uint8(4))
    two, one = uint8(2), uint8(1)
    (a, c), (b, d) = _swap(a, c, two), _swap(b, d, two)
    (e, g), (f, h) = _swap(e, g, two), _swap(f, h, two)
    vectors = _swap(a, b, one) + _swap(c, d, one) + _swap(e, f, one) + _swap(g, h, one)
    for index in range(8):
        store(leaves, to + index * BYTES, vectors[index])


@inline
def _swap(a: Any, b: Any, width: int) -> tuple:
    """Exchange the odd fields of `width` bits in a with the even ones in b."""
    even, shift = repeat(uint8(0xFF // ((1 << width) + 1))), int64(width)
    return select(even, a, b << shift), select(even, a >> shift, b)


@routine
def _add_by_tables(program: Program, first: int, stop: int, scratch: _Scratch) -> None:
    """Add the codes of 64 rows at a time, with each of their four bytes on its own."""
    sums, tables = scratch.byte_sums, program.code_bytes
    for at in range(0, BLOCK, BYTES):
        a = b = c = d = (repeat(uint16(0)), repeat(uint16(0)))
        for index in range(stop - first):
            tree = program.trees[uint64(first + index)]
            leaf, table = load(scratch.leaves, index * BLOCK + at), 4 * tree.codes
            a = _widen(a, _byte(leaf, tables, table, tree.n_bits))
            b = _widen(b, _byte(leaf, tables, table + BYTES, tree.n_bits))
            c = _widen(c, _byte(leaf, tables, table + 2 * BYTES, tree.n_bits))
            d = _widen(d, _byte(leaf, tables, table + 3 * BYTES, tree.n_bits))
        vectors = a + b + c + d
        for index in range(8):
            to = 4 * at + index * BYTES // 2
            store(sums, to, load(sums, to) + vectors[index])


@inline
def _byte(leaf: Any, tables: np.ndarray, at: int, n_bits: int) -> Any:
    run = 4 * BYTES
    if n_bits <= 6:
        return look_up(leaf, load(tables, at), load(tables, at))
    lower = look_up(leaf, load(tables, at), load(tables, at + run))
    if n_bits == 7:
        return lower
    upper = look_up(leaf, load(tables, at + 2 * run), load(tables, at + 3 * run))
    return where(leaf > 127, upper, lower)


@inline
def _widen(sums: tuple, found: Any) -> tuple:
    """Add the even and the odd bytes to their own 16-bit sums."""
    pairs = like(sums[0], found)
    return sums[0] + (pairs & 0xFF), sums[1] + (pairs >> 8)


@routine
def _add_by_small_tables(program: Program, first: int, stop: int, scratch: _Scratch) -> None:
    """The same for 32 rows at a time, and for 16 leaves at a time."""
    sums, tables = scratch.byte_sums, program.code_bytes
    zero, none = like(load_half(sums, 0), 0), like(load_half(tables, 0), 0)
    for at in range(0, BLOCK, HALF):
        a = b = c = d = (zero, zero)
        for index in range(stop - first):
            tree = program.trees[uint64(first + index)]
            leaf, table = load_half(scratch.leaves, index * BLOCK + at), 4 * tree.codes
            found = _or_bytes((none, none, none, none), leaf, tables, table, 0)
            if tree.n_bits > 4:
                found = _or_bytes(found, leaf, tables, table, 16)
            p, q, r, s = found
            a, b, c, d = _widen(a, p), _widen(b, q), _widen(c, r), _widen(d, s)
        vectors = a + b + c + d
        for index in range(8):
            to = 4 * (at & -BYTES) + (at & HALF) // 2 + index * HALF
            store(sums, to, load_half(sums, to) + vectors[index])


@inline
def _or_bytes(found: tuple, leaf: Any, tables: np.ndarray, table: int, low: int) -> tuple:
    """Fill in the codes of the 16 leaves from `low` on. Only their numbers stay below 128."""
    own, at = (leaf ^ low) + 112, table + low
    return (
        found[0] | look_up_16(own, tables, at),
        found[1] | look_up_16(own, tables, at + BYTES),
        found[2] | look_up_16(own, tables, at + 2 * BYTES),
        found[3] | look_up_16(own, tables, at + 3 * BYTES),
    )


_add_bytes = _add_by_tables if HAS_TABLES else _add_by_small_tables


@routine
def _carry(byte_sums: np.ndarray, sums: np.ndarray) -> None:
    for at in range(0, BLOCK, BYTES):
        for lane in range(BYTES // 2):
            even = odd = 0
            for byte in range(4):
                part = 4 * at + byte * BYTES + lane
                even += int64(byte_sums[uint64(part)]) << 8 * byte
                odd += int64(byte_sums[uint64(part + BYTES // 2)]) << 8 * byte
            sums[uint64(at + 2 * lane)] += even
            sums[uint64(at + 2 * lane + 1)] += odd
    for at in range(4 * BLOCK):
        byte_sums[at] = 0


@routine
def _add_codes(program: Program, first: int, stop: int, scratch: _Scratch) -> None:
    codes, leaves, sums = program.codes, scratch.leaves, scratch.sums
    for index in range(stop - first):
        tree = program.trees[uint64(first + index)]
        table, low, high = tree.codes, index * BLOCK, (_GROUP + index) * BLOCK
        if tree.n_bits > 8:
            for at in range(BLOCK):
                leaf = leaves[uint64(low + at)] + 256 * leaves[uint64(high + at)]
                sums[at] += codes[uint64(table + leaf)]
        else:
            for at in range(BLOCK):
                sums[at] += codes[uint64(table + leaves[uint64(low + at)])]
