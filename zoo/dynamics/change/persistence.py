"""How much of a place's error lasts from one date to another, and so cancels in a change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from zoo.mapping.totals.assisted import FEWEST_UNITS
from zoo.mapping.totals.errors import PlotErrors
from zoo.uncertainty.variogram import Correlation

_MOST_OF_A_CELL, _MOST_OF_A_PATTERN = 0.98, 0.9
_NEIGHBOURS, _MOST_PLOTS = 12, 20_000


@dataclass(frozen=True)
class Persistence:
    """From the held-out plots at their `years`, for two dates that are `span` years apart."""

    plots: PlotErrors
    years: np.ndarray
    span: float

    @cached_property
    def of_a_cell(self) -> float:
        """The correlation of its two errors. Without remeasured plots it is a cautious 0."""
        first, last = self._visits
        if len(first) < FEWEST_UNITS:
            return 0.0
        alike = 1 - np.mean((self._z[last] - self._z[first]) ** 2) / 2
        return self._over_the_span(min(alike, _MOST_OF_A_CELL), first, last)

    def of_changes(self, shortest: float, longest: float) -> Correlation:
        """The correlation between the errors of two cells' changes."""
        plots, (first, last) = self.plots, self._visits
        if len(first) >= 3 * FEWEST_UNITS:
            z = self._z[last] - self._z[first]
            z /= np.sqrt(np.mean(z**2)) or 1
            return Correlation.learn(plots.points[first], z, plots.fold[first], shortest, longest)
        of_errors = plots.correlation(shortest, longest)
        passing = (1 - self._of_the_pattern(of_errors)) / (1 - self.of_a_cell)
        return Correlation(of_errors.lags, np.minimum(passing * of_errors.values, 1))

    def _of_the_pattern(self, correlation: Correlation) -> float:
        """The share of the correlation that neighbours of different dates show, less its error."""
        plots, z, pairs = self.plots, self._z, []
        drawn = np.random.default_rng(0).permutation(len(z))[:_MOST_PLOTS]
        for rows in (drawn[plots.fold[drawn] == fold] for fold in np.unique(plots.fold[drawn])):
            count = min(_NEIGHBOURS, len(rows))
            near = KDTree(plots.points[rows]).query(plots.points[rows], [*range(1, count + 1)])[1]
            pairs.append(np.column_stack([np.repeat(rows, count), rows[near.ravel()]]))
        one, other = np.unique(np.sort(np.vstack(pairs), axis=1), axis=0).T
        apart = (plots.date[one] != plots.date[other]) & (plots.unit[one] != plots.unit[other])
        one, other = one[apart], other[apart]
        expected = correlation.at(np.linalg.norm(plots.points[one] - plots.points[other], axis=1))
        if (information := expected @ expected) == 0:
            return 0.0
        share = expected @ (z[one] * z[other]) / information - information**-0.5
        return self._over_the_span(min(share, _MOST_OF_A_PATTERN), one, other)

    def _over_the_span(self, alike: float, one: np.ndarray, other: np.ndarray) -> float:
        """Over a longer time than these pairs saw, errors drift further apart."""
        seen = np.abs(self.years[one] - self.years[other]).mean()
        return float(max(alike, 0) ** max(1, self.span / seen))

    @cached_property
    def _z(self) -> np.ndarray:
        return self.plots.residual / self.plots.reach / self.plots.sd_per_reach

    @cached_property
    def _visits(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last visit to each place that has several dates."""
        places = pd.Series(self.years).groupby([*self.plots.points.round(1).T])
        first, last = places.idxmin().to_numpy(), places.idxmax().to_numpy()
        again = self.plots.date[first] != self.plots.date[last]
        return first[again], last[again]
