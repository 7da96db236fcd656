"""A band's statistics, added up block by block, under the names that a GIS reads."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Statistics:
    """Of the finite values. `squares` is the sum of their squared distances from the mean."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    least: float = math.inf
    most: float = -math.inf

    @classmethod
    def of(cls, values: np.ndarray) -> Statistics:
        finite = np.isfinite(values)
        values = values if finite.all() else values[finite]
        if not values.size:
            return cls()
        # No BLAS, whose sums differ with the number of threads.
        wide = values.astype(np.float64).ravel()
        wide -= (mean := wide.mean())
        squares = np.square(wide, out=wide).sum()
        return cls(values.size, *map(float, (mean, squares, values.min(), values.max())))

    def __add__(self, other: Statistics) -> Statistics:
        if not other.count:
            return self
        count, step = self.count + other.count, other.mean - self.mean
        share = other.count / count
        return Statistics(
            count,
            self.mean + step * share,
            self.squares + other.squares + step * step * share * self.count,
            min(self.least, other.least),
            max(self.most, other.most),
        )

    def tags(self, cells: int) -> dict[str, float]:
        """For a band of so many cells."""
        found = {"VALID_PERCENT": 100 * self.count / cells}
        if self.count:
            found |= {"MINIMUM": self.least, "MAXIMUM": self.most, "MEAN": self.mean}
            found["STDDEV"] = math.sqrt(self.squares / self.count)
        return {f"STATISTICS_{name}": value for name, value in found.items()}
