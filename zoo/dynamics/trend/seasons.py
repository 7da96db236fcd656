"""Yearly means of a series that is finer than a year, since a season is no trend."""

from collections.abc import Sequence

import numpy as np

from zoo.data.dates import Date, decimal_years
from zoo.runtime.jit import njit

_SEASONAL_STEP = 0.75  # years
_MOST_ROUNDS = 200
_CELLS_AT_ONCE = 4096


def is_seasonal(dates: Sequence[Date]) -> bool:
    """Whether dates usually follow each other within a year."""
    steps = np.diff(decimal_years([date.start for date in dates]))
    return bool(len(steps) and np.median(steps) < _SEASONAL_STEP)


def trend_dates(dates: Sequence[Date]) -> list[Date]:
    """The dates that a trend is fitted through."""
    if not is_seasonal(dates):
        return list(dates)
    return [Date.of(year) for year in sorted({date.start.year for date in dates})]


def yearly_means(monthly: np.ndarray) -> np.ndarray:
    """As (year, cell), from (year, month, cell) with NaN for gaps, which it changes.

    Each cell is fitted as its year's level plus its month's offset, so a year that lacks its winter
    is no higher for that. Without gaps this is the plain mean. A year with under half the months
    of the cell's fullest one is a gap.
    """
    known = ~np.isnan(monthly)
    months = known.sum(axis=1, dtype=np.int8)
    kept = (2 * months >= months.max(axis=0)) & (months > 0)
    np.copyto(monthly, np.nan, where=~kept[:, None])
    in_season = (known & kept[:, None]).any(axis=0).sum(axis=0)
    means = np.zeros(months.shape)
    for month in range(monthly.shape[1]):
        means += np.nan_to_num(monthly[:, month])
    means /= np.maximum(months, 1)
    gappy = np.flatnonzero((kept & (months < in_season)).any(axis=0))
    for cells in np.array_split(gappy, 1 + len(gappy) // _CELLS_AT_ONCE):
        values = np.ascontiguousarray(monthly[:, :, cells].transpose(2, 0, 1))
        levels, offsets = _levels_and_offsets(values)
        means[:, cells] = levels.T + offsets.sum(axis=1) / in_season[cells]
    return np.where(kept, means, np.nan)


@njit(nogil=True, cache=True)
def _levels_and_offsets(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares by turns, for (cell, year, month).

    The months go first, so a year that shares no month with others gets no level of its own.
    """
    n_cells, n_years, n_months = values.shape
    levels, offsets = np.zeros((n_cells, n_years)), np.zeros((n_cells, n_months))
    for cell in range(n_cells):
        small = 1e-10 * _fit(values[cell].T, levels[cell], offsets[cell])
        for _ in range(_MOST_ROUNDS):
            if _fit(values[cell], offsets[cell], levels[cell]) <= small:
                break
            _fit(values[cell].T, levels[cell], offsets[cell])
    return levels, offsets


@njit(nogil=True, cache=True)
def _fit(values: np.ndarray, other: np.ndarray, own: np.ndarray) -> float:
    """Set each row's effect, given those of the columns. It returns the largest change."""
    change = 0.0
    for row in range(len(own)):
        total, count = 0.0, 0
        for column in range(len(other)):
            rest = values[row, column] - other[column]
            total += rest if rest == rest else 0.0
            count += rest == rest
        effect = total / max(count, 1)
        change, own[row] = max(change, abs(effect - own[row])), effect
    return change
