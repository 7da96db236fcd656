"""How far good years follow good years, which makes Mann and Kendall's p too low.

One short series cannot show that, but a map's cells together can. Their residuals' correlation is
biased by the fitted line and by gaps, so it is matched with that of simulated series that have the
same dates and gaps and no trend. Those also show how much wider the test's statistic scatters.
"""

import math
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window
from scipy.special import ndtr, ndtri

from zoo.data.grid import Grid
from zoo.dynamics.trend.kernels import STATISTICS, cell_trends

_FEWEST_DATES, _FEWEST_CELLS, _MOST_CELLS, _SIMULATED = 8, 10, 50_000, 2000
_CORRELATIONS = np.linspace(0, 0.9, 7)
_NEGLIGIBLE = 0.1


@dataclass(frozen=True)
class Serial:
    """The `correlation` of neighbouring dates, and the factor on the SD of the test's statistic."""

    correlation: float = 0.0
    widening: float = 1.0

    @classmethod
    def learn(cls, values: np.ndarray, years: np.ndarray) -> Serial:
        """From values as (date, cell), with NaN for gaps."""
        values = values[:, np.isfinite(values).sum(axis=0) >= _FEWEST_DATES]
        found = _lag_correlations(values, years)
        values, found = values[:, np.isfinite(found)], found[np.isfinite(found)]
        if len(found) < _FEWEST_CELLS:
            return cls()
        gaps = 0 * values[:, np.linspace(0, len(found) - 1, _SIMULATED).astype(int)]
        series = [_simulated(each, years) + gaps for each in _CORRELATIONS]
        expected = np.maximum.accumulate(
            [np.nanmedian(_lag_correlations(each, years)) for each in series]
        )
        # The median passes over the cells that were cleared or planted. This is twice its SE.
        typical, doubt = np.median(found), 2.5 * found.std() / math.sqrt(len(found))
        least, correlation = np.interp([typical - doubt, typical], expected, _CORRELATIONS)
        if least < _NEGLIGIBLE:
            return cls()
        spreads = [
            _spread(each + gaps, years) for each in (_simulated(correlation, years), series[0])
        ]
        return cls(float(correlation), max(1.0, spreads[0] / spreads[1]))

    def corrected(self, p: np.ndarray) -> np.ndarray:
        if self.widening == 1:
            return p
        return (2 * ndtr(ndtri(p.astype(float) / 2) / self.widening)).astype(np.float32)


def lattice_cells(values: np.ndarray, window: Window, grid: Grid) -> np.ndarray:
    """Of a block as (date, row, column), the cells on a lattice over the whole grid."""
    step = math.ceil(math.sqrt(grid.height * grid.width / _MOST_CELLS))
    on_it = values[:, -window.row_off % step :: step, -window.col_off % step :: step]
    return on_it.reshape(len(values), -1).copy()


def _lag_correlations(values: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Of each cell's residuals around its line. NaN if it has none but those of rounding."""
    known = np.isfinite(values)
    count, pairs = known.sum(axis=0), (known[1:] & known[:-1]).sum(axis=0)
    y, t = (
        np.where(known, each - np.sum(each * known, axis=0, where=known) / count, 0)
        for each in (values.astype(float), years[:, None])
    )
    left = y - t * (t * y).sum(axis=0) / (t * t).sum(axis=0)
    variance = (left**2).sum(axis=0) / count
    scatters = (pairs > 0) & (variance > 1e-12 * np.fmax.reduce(values, initial=0) ** 2 + 1e-30)
    return (left[1:] * left[:-1]).sum(axis=0) / np.where(scatters, pairs * variance, np.nan)


def _simulated(correlation: float, years: np.ndarray) -> np.ndarray:
    """AR(1) series with that correlation over the usual step between dates."""
    series = np.random.default_rng(0).normal(size=(len(years), _SIMULATED))
    steps = np.diff(years)
    for date, kept in enumerate(correlation ** (steps / np.median(steps)), 1):
        series[date] = kept * series[date - 1] + math.sqrt(1 - kept**2) * series[date]
    return series


def _spread(series: np.ndarray, years: np.ndarray) -> float:
    p = cell_trends(series, years)[STATISTICS.index("p_value")].astype(float)
    return float(np.sqrt(np.mean(ndtri(p.clip(1e-300) / 2) ** 2)))
