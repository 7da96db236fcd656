"""Each cell's trend: Sen's slope with its bounds, Mann and Kendall's test, and the linear fit."""

import math
from itertools import count
from statistics import NormalDist

import numpy as np
from numba import uint64

from zoo.dynamics.trend.networks import LANES, LAST, slope_of, slopes_to, sort_halves, sorting_steps
from zoo.runtime.jit import njit
from zoo.trees.kernels.jit import inline, kernel
from zoo.trees.kernels.simd import aligned

FEWEST_DATES = 3
STATISTICS = (
    *("sen_slope", "sen_lower", "sen_upper", "p_value"),
    *("slope", "intercept", "r2", "mean", "n", "projected", "projected_se"),
)
_SLOPE, _N = STATISTICS.index("slope"), STATISTICS.index("n")
# Cells are copied side by side in chunks. Rows a power of two apart would share cache lines.
_CHUNK = 28 * LANES


def cell_trends(
    values: np.ndarray, years: np.ndarray, level: float = 0.9, target: float = math.nan
) -> np.ndarray:
    """The `STATISTICS` as (statistic, cell), from values as (date, cell) with NaN for gaps.

    `years` rise. The intercept is at the first of them, and the projection at the year `target`.
    """
    values = np.ascontiguousarray(values, np.result_type(values.dtype, np.float32))
    times = np.asarray(years, float) - years[0]
    later, earlier = np.tril_indices(len(times), -1)
    rates = (1 / (times[later] - times[earlier])).astype(np.float32)
    steps, half = sorting_steps(len(rates))
    keys = aligned(2 * half * LANES, np.int32).reshape(-1, LANES)
    keys[:] = LAST
    result = np.full((len(STATISTICS), values.shape[1]), np.nan, np.float32)
    z = NormalDist().inv_cdf(0.5 + level / 2)
    _trends(values, times, float(target - years[0]), z, rates, steps, keys, result)
    if (fewest := fewest_to_bound(level)) > FEWEST_DATES:
        result[1:3, result[_N] < fewest] = np.nan
    return result


def fewest_to_bound(level: float) -> int:
    """The fewest dates whose slopes can bound the true one at this level.

    Even the least and the greatest slope miss it in 2 of the n! orders of the errors.
    """
    return next(n for n in count(FEWEST_DATES) if 1 - 2 / math.factorial(n) >= level)


@njit(nogil=True, cache=True)
def _trends(
    values: np.ndarray,
    times: np.ndarray,
    target: float,
    z: float,
    rates: np.ndarray,
    steps: np.ndarray,
    keys: np.ndarray,
    result: np.ndarray,
) -> None:
    n_dates, n_cells = values.shape
    known = np.zeros(n_cells, np.int32)
    for date in range(n_dates):
        for cell in range(n_cells):
            known[cell] += values[date, cell] == values[date, cell]
    cells = np.flatnonzero(known >= FEWEST_DATES)
    chunk, found = np.zeros((n_dates, _CHUNK), values.dtype), np.zeros((len(result), _CHUNK))
    sums, work = np.empty((6, _CHUNK)), np.empty((9, LANES), np.int64)
    for start in range(0, len(cells), _CHUNK):
        own = cells[start : start + _CHUNK]
        for date in range(n_dates):
            for place in range(len(own)):
                chunk[date, place] = values[date, uint64(own[place])]
        _linear(chunk, times, target, sums, found[_SLOPE:])
        for first in range(0, len(own), LANES):
            _ranked(chunk, first, z, rates, steps, keys, work, found)
        for row in range(len(result)):
            for place in range(len(own)):
                result[row, uint64(own[place])] = found[row, place]


@njit(nogil=True, cache=True, error_model="numpy")
def _linear(
    chunk: np.ndarray, times: np.ndarray, target: float, sums: np.ndarray, found: np.ndarray
) -> None:
    """Least squares, about the means, so that an offset such as 400 ppm costs no digits."""
    sums[:] = 0
    n, mean_t, mean_y, tt, ty, yy = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for date in range(len(times)):
        row, time = chunk[date], times[date]
        for cell in range(_CHUNK):
            y = row[cell]
            n[cell] += 1.0 if y == y else 0.0
            mean_t[cell] += time if y == y else 0.0
            mean_y[cell] += y if y == y else 0.0
    for cell in range(_CHUNK):
        mean_t[cell] /= n[cell]
        mean_y[cell] /= n[cell]
    for date in range(len(times)):
        row, time = chunk[date], times[date]
        for cell in range(_CHUNK):
            y, t = row[cell] - mean_y[cell], time - mean_t[cell]
            y, t = (y, t) if y == y else (0.0, 0.0)
            tt[cell] += t * t
            ty[cell] += t * y
            yy[cell] += y * y
    for cell in range(_CHUNK):
        slope, ahead = ty[cell] / tt[cell], target - mean_t[cell]
        scatter = max(yy[cell] - slope * ty[cell], 0.0) / (n[cell] - 2)
        found[0, cell] = slope
        found[1, cell] = mean_y[cell] - slope * mean_t[cell]
        found[2, cell] = slope * ty[cell] / yy[cell] if yy[cell] else 0.0
        found[3, cell] = mean_y[cell]
        found[4, cell] = n[cell]
        found[5, cell] = mean_y[cell] + slope * ahead
        found[6, cell] = math.sqrt(scatter * (1 + 1 / n[cell] + ahead * ahead / tt[cell]))


@kernel
def _ranked(
    chunk: np.ndarray,
    first: int,
    z: float,
    rates: np.ndarray,
    steps: np.ndarray,
    keys: np.ndarray,
    work: np.ndarray,
    found: np.ndarray,
) -> None:
    """The statistics that rest on pairs of dates, for the eight cells from `first` on."""
    rising, level, ties, ranks, taken = work[0], work[1], work[2], work[3:6], work[6:]
    work[:3] = 0
    for date in range(1, len(chunk)):
        slopes_to(chunk, date, first, rates, keys, work)
    sort_halves(keys, steps)
    for lane in range(LANES):
        n = int(found[_N, first + lane])
        pairs = n * (n - 1) // 2
        sd = math.sqrt((n * (n - 1) * (2 * n + 5) - 6 * ties[lane]) / 18)
        score = abs(2 * rising[lane] + level[lane] - pairs)
        found[3, first + lane] = math.erfc((score - 1) / sd / math.sqrt(2)) if score else 1.0
        ranks[0, lane] = pairs // 2
        ranks[1, lane] = max(int(np.rint((pairs - z * sd) / 2)) - 1, 0)
        ranks[2, lane] = max(min(int(np.rint((pairs + z * sd) / 2)), pairs - 1), 0)
    _split(keys, ranks, taken)
    for lane in range(LANES):
        for row in range(3):
            found[row, first + lane] = _next(keys, lane, taken[row, lane], ranks[row, lane])
        if int(found[_N, first + lane]) % 4 < 2:  # an even number of pairs
            below = _previous(keys, lane, taken[0, lane], ranks[0, lane])
            found[0, first + lane] = (found[0, first + lane] + below) / 2


@inline
def _split(keys: np.ndarray, ranks: np.ndarray, taken: np.ndarray) -> None:
    """How many of the slopes below each rank are in the first sorted half.

    Searching is cheaper than merging the halves. The searches take turns, so none waits for memory.
    """
    step = half = len(keys) // 2
    for row in range(3):
        for lane in range(LANES):
            taken[row, lane] = max(ranks[row, lane] - half, 0)
    while step:
        for row in range(3):
            for lane in range(LANES):
                rank, so_far = ranks[row, lane], taken[row, lane]
                more = min(so_far + step, rank, half)
                own, other = uint64(max(more - 1, 0)), uint64(half + rank - more)
                # By its sign bit, since a comparison would be compiled to a branch.
                too_many = (np.int64(keys[other, lane]) - keys[own, lane]) >> 63
                taken[row, lane] = more - ((more - so_far) & too_many)
        step //= 2


@inline
def _next(keys: np.ndarray, lane: int, taken: int, rank: int) -> float:
    half = len(keys) // 2
    own = keys[taken, lane] if taken < half else LAST
    return slope_of(min(own, keys[half + rank - taken, lane] if rank - taken < half else LAST))


@inline
def _previous(keys: np.ndarray, lane: int, taken: int, rank: int) -> float:
    own = keys[taken - 1, lane] if taken else -LAST
    other = keys[len(keys) // 2 + rank - taken - 1, lane] if rank > taken else -LAST
    return slope_of(max(own, other))
