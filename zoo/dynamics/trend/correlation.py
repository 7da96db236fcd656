"""Pearson's correlation over time between two series."""

import numpy as np
from scipy.special import betainc

from zoo.data.dates import span_of
from zoo.dynamics.trend.kernels import FEWEST_DATES
from zoo.dynamics.trend.reading import TrendStack
from zoo.runtime.errors import InputError
from zoo.runtime.jit import njit

CORRELATION = ("correlation", "correlation_p", "correlation_n")


def shared_steps(own: TrendStack, other: TrendStack) -> tuple[np.ndarray, np.ndarray]:
    """The places in both series of each calendar year that they share: its two closest dates."""
    pairs: dict[int, tuple[int, int]] = {}
    same_year = np.argwhere(own.years.astype(int)[:, None] == other.years.astype(int))
    for a, b in sorted(same_year, key=lambda at: abs(own.years[at[0]] - other.years[at[1]])):
        pairs.setdefault(int(own.years[a]), (a, b))
    if len(pairs) < FEWEST_DATES:
        spans = "; ".join(f"{s.timeline.label} has {span_of(s.steps)}" for s in (own, other))
        raise InputError(
            f"A correlation needs {FEWEST_DATES} shared years, and there are {len(pairs)}: "
            f"{spans}. Give --against a series of the same time."
        )
    rows, others = np.array(sorted(pairs.values())).T
    return rows, others


def correlations(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The `CORRELATION` bands, from two arrays of (date, cell). A constant has no correlation."""
    r, n = _pearson(np.ascontiguousarray(a), np.ascontiguousarray(b))
    n[n < FEWEST_DATES] = np.nan
    r[np.isnan(n)] = np.nan
    return np.array([r, betainc(n / 2 - 1, 0.5, 1 - r * r), n])


@njit(nogil=True, cache=True, error_model="numpy")
def _pearson(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By Welford's updates, under which a constant's spread is exactly zero."""
    sums = np.zeros((6, a.shape[1]))
    n, mean_a, mean_b, aa, ab, bb = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for date in range(len(a)):
        for cell in range(len(n)):
            x, y = a[date, cell] - mean_a[cell], b[date, cell] - mean_b[cell]
            if x + y == x + y:
                n[cell] += 1
                share = 1 / n[cell]
                mean_a[cell] += x * share
                mean_b[cell] += y * share
                aa[cell] += x * x * (1 - share)
                ab[cell] += x * y * (1 - share)
                bb[cell] += y * y * (1 - share)
    return np.clip(ab / np.sqrt(aa * bb), -1.0, 1.0), n
