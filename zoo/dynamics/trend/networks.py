"""Sorting the slopes of eight cells at once, one in each lane of a vector.

A sorting network takes the same steps whatever the values, so it has no branch to mispredict, and
ties and gaps cost nothing. Rows of `keys` are vectors of slopes, as integers in the same order.
Numba's cache notices edits to a kernel's own file only: clear it after editing this one.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from zoo.trees.kernels.jit import routine
from zoo.trees.kernels.simd import intrinsic

LANES = 8
LAST = 2**31 - 1  # the key of a slope that is missing
_ROWS = 16  # as many as there are registers
_KEYS, _COUNTS = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 64))
_SORT, _MERGE = -1, 0  # other kinds of step give their number of halvings

Pairs = list[tuple[int, int]]


@cache
def sorting_steps(n_slopes: int) -> tuple[np.ndarray, int]:
    """Steps that sort each half of the rows, and the rows in a half. Spare rows must be `LAST`.

    This is a bitonic sort with up to four stages in a step, which stay in registers. A step is its
    kind, the first rows of its two runs of eight, and the stride within a run.
    """

    def steps(first: int, size: int) -> Iterator[tuple[int, int, int, int]]:
        if size == _ROWS:
            yield _SORT, first, first + 8, 1
            return
        middle, stride = first + size // 2, size // _ROWS
        yield from steps(first, size // 2)
        if middle >= n_slopes:
            return
        yield from steps(middle, size // 2)
        for low, high in zip(range(stride), reversed(range(stride)), strict=True):
            if middle + high < n_slopes:
                yield _MERGE, first + low, middle + high, stride
        while stride > 1:
            halvings = min(4, stride.bit_length() - 1)
            stride >>= halvings
            for start in range(first, min(first + size, n_slopes), _ROWS * stride):
                for row in range(start, start + stride):
                    yield halvings, row, row + 8 * stride, stride

    half = max(_ROWS, 1 << (n_slopes - 1).bit_length() - 1)
    return np.array([*steps(0, half), *steps(half, half)], np.int64), half


def _odd_even_merge(rows: range) -> Pairs:
    if len(rows) == 2:
        return [(rows[0], rows[1])]
    last = list(zip(rows[1:-1:2], rows[2::2], strict=True))
    return _odd_even_merge(rows[::2]) + _odd_even_merge(rows[1::2]) + last


def _odd_even_sort(rows: range) -> Pairs:
    if not (half := len(rows) // 2):
        return []
    return _odd_even_sort(rows[:half]) + _odd_even_sort(rows[half:]) + _odd_even_merge(rows)


def _halving(rows: range, size: int) -> Pairs:
    """Sort each bitonic run of `size` rows."""
    if not (half := len(rows) // 2):
        return []
    pairs = list(zip(rows[:half], rows[half:], strict=True)) if len(rows) <= size else []
    return pairs + _halving(rows[:half], size) + _halving(rows[half:], size)


def _network(pairs: Pairs) -> Any:
    """An instruction that puts these pairs among a step's rows in order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        keys, first, second, stride = arguments
        data = builder.bitcast(_data(context, builder, signature.args[0], keys), _KEYS.as_pointer())
        places = [
            builder.gep(data, [builder.add(start, builder.mul(stride, stride.type(row)))])
            for start in (first, second)
            for row in range(8)
        ]
        values: dict[int, Any] = {}
        last_use = {row: turn for turn, pair in enumerate(pairs) for row in pair}
        for turn, pair in enumerate(pairs):
            # Late loads and early stores leave registers free.
            a, b = (values.get(row) or builder.load(places[row], align=4) for row in pair)
            for row, comparison in zip(pair, "<>", strict=True):
                values[row] = builder.select(builder.icmp_signed(comparison, a, b), a, b)
                if last_use[row] == turn:
                    builder.store(values[row], places[row], align=4)
        return context.get_dummy_value()

    @intrinsic
    def run(typing: Any, keys: Any, first: Any, second: Any, stride: Any) -> tuple:
        return types.none(keys, types.intp, types.intp, types.intp), generate

    return run


_sort = _network(_odd_even_sort(range(_ROWS)))
_merge = _network(_odd_even_merge(range(_ROWS)))
_halve_1, _halve_2, _halve_3, _halve_4 = (
    _network(_halving(range(_ROWS), size)) for size in (2, 4, 8, 16)
)


@routine
def sort_halves(keys: np.ndarray, steps: np.ndarray) -> None:
    for step in range(len(steps)):
        kind, first, second, stride = steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3]
        if kind == _MERGE:
            _merge(keys, first, second, stride)
        elif kind == _SORT:
            _sort(keys, first, second, 1)
        elif kind == 1:
            _halve_1(keys, first, second, 1)
        elif kind == 2:
            _halve_2(keys, first, second, 1)
        elif kind == 3:
            _halve_3(keys, first, second, 1)
        else:
            _halve_4(keys, first, second, stride)


@intrinsic
def slopes_to(
    typing: Any, values: Any, date: Any, cell: Any, rates: Any, keys: Any, counts: Any
) -> tuple:
    """Set the keys of the slopes from each earlier date to `date`, for eight cells from `cell` on.

    `values` is (date, cell). `rates` has one over the time between each pair, in the order of the
    rows. The rows of `counts` grow by the earlier values that are lower, by the e that are equal,
    and by e(e + 2). Over all dates, that is a sixth of Σ g(g − 1)(2g + 5) for groups of g ties.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        date, cell = arguments[1:3]
        array = context.make_array(values)(context, builder, arguments[0])
        width = builder.extract_value(array.shape, 1)
        rates, keys, counts = (
            _data(context, builder, signature.args[at], arguments[at]) for at in (3, 4, 5)
        )
        keys = builder.bitcast(keys, _KEYS.as_pointer())
        counts = builder.bitcast(counts, _COUNTS.as_pointer())
        stored = ir.VectorType(context.get_data_type(values.dtype), LANES)
        floats = ir.VectorType(ir.FloatType(), LANES)

        def values_at(row: Any) -> Any:
            place = builder.gep(array.data, [builder.add(builder.mul(row, width), cell)])
            return builder.load(builder.bitcast(place, stored.as_pointer()), align=4)

        later, zeros = values_at(date), _KEYS(None)
        first = builder.lshr(builder.mul(date, builder.sub(date, date.type(1))), date.type(1))
        totals = [cgutils.alloca_once_value(builder, zeros) for _ in range(2)]
        with cgutils.for_range(builder, date) as loop:
            row, earlier = builder.add(first, loop.index), values_at(loop.index)
            for total, comparison in zip(totals, ("<", "=="), strict=True):
                hits = builder.sext(builder.fcmp_ordered(comparison, earlier, later), _KEYS)
                builder.store(builder.sub(builder.load(total), hits), total)
            rise = builder.fsub(later, earlier)
            rise = rise if stored == floats else builder.fptrunc(rise, floats)
            rate = builder.load(builder.gep(rates, [row]))
            rate = builder.insert_element(floats(None), rate, ir.IntType(32)(0))
            slope = builder.fmul(rise, builder.shuffle_vector(rate, rate, zeros))
            bits = builder.bitcast(slope, _KEYS)
            flips = builder.lshr(builder.ashr(bits, _KEYS([31] * LANES)), _KEYS([1] * LANES))
            known = builder.fcmp_ordered("ord", slope, slope)
            key = builder.select(known, builder.xor(bits, flips), _KEYS([LAST] * LANES))
            builder.store(key, builder.gep(keys, [row]), align=4)
        lower, equal = map(builder.load, totals)
        ties = builder.mul(equal, builder.add(equal, _KEYS([2] * LANES)))
        for row, count in enumerate([lower, equal, ties]):
            place, wide = builder.gep(counts, [date.type(row)]), builder.zext(count, _COUNTS)
            builder.store(builder.add(builder.load(place, align=8), wide), place, align=8)
        return context.get_dummy_value()

    return types.none(values, types.intp, types.intp, rates, keys, counts), generate


@routine
def slope_of(key: int) -> float:
    return float(np.int32(key ^ ((key >> 31) & LAST)).view(np.float32))


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data
