"""Extrapolation to a later year, with its prediction interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from zoo.runtime.errors import InputError

DEGREES = {"linear": 1, "quadratic": 2}
ENDS = ("", "_lower", "_upper")


@dataclass(frozen=True)
class Projection:
    """To `year` from dates at the decimal `years`. Zones' means follow `fit`; cells, a line."""

    year: int
    years: np.ndarray
    fit: str
    level: float

    def __post_init__(self) -> None:
        last = int(self.years[-1])
        if not (last < self.year <= last + 500 and self.year == int(self.year)):
            raise InputError(
                f"--project cannot be {self.year}. Give a year after the series' last, such as "
                f"{last + 10}."
            )
        if len(self.years) < DEGREES[self.fit] + 2:
            raise InputError(
                f"--fit {self.fit} needs {DEGREES[self.fit] + 2} dates, and there are "
                f"{len(self.years)}. Leave it out."
            )

    @property
    def bands(self) -> list[str]:
        return [f"extrapolated_{self.year}{end}" for end in ENDS]

    @property
    def ahead(self) -> np.ndarray:
        """Each year up to `year`, at the time of year of the last date."""
        return np.arange(int(self.years[-1]) + 1, self.year + 1) + self.years[-1] % 1

    def of_cells(self, value: np.ndarray, se: np.ndarray, n: np.ndarray) -> np.ndarray:
        quantiles = stdtrit(np.arange(len(self.years) + 1) - 2, 0.5 + self.level / 2)
        reach = se * quantiles[np.nan_to_num(n).astype(int)]
        return np.array([value, value - reach, value + reach], np.float32)

    def of_means(self, means: np.ndarray) -> np.ndarray:
        """The value and its bounds in the years `ahead`, from one zone's means with gaps."""
        known, terms = ~np.isnan(means), DEGREES[self.fit] + 1
        if (freedom := known.sum() - terms) < 1:
            return np.full((len(ENDS), len(self.ahead)), np.nan)
        past, future = (
            np.vander(years - self.years.mean(), terms) for years in (self.years[known], self.ahead)
        )
        solver = np.linalg.pinv(past)
        weights, residuals = future @ solver, means[known] - past @ solver @ means[known]
        variance = residuals @ residuals / freedom * (1 + (weights**2).sum(axis=1))
        reach = stdtrit(freedom, 0.5 + self.level / 2) * np.sqrt(variance)
        return weights @ means[known] + np.outer([0, -1, 1], reach)
