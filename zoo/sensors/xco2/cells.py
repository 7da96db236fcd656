"""Means of soundings by day and by cell of a longitude and latitude grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError

# Sums are of the differences from this, so that squares keep their digits.
_CENTRE = 400.0


@dataclass(frozen=True)
class Sums:
    """For each of the rising `keys`: soundings, their sum and squares, and their uncertainties'."""

    keys: np.ndarray
    terms: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, xco2: np.ndarray, uncertainty: np.ndarray) -> Sums:
        differences, known = xco2.astype(float) - _CENTRE, uncertainty > 0
        terms = [None, differences, differences**2, known, np.where(known, uncertainty, 0)]
        return cls._gathered(keys, terms)

    @classmethod
    def joined(cls, parts: list[Sums]) -> Sums:
        parts = sorted(parts, key=lambda each: each.keys[:1].tolist())
        keys = np.concatenate([each.keys for each in parts])
        terms = np.hstack([each.terms for each in parts])
        return cls(keys, terms) if (keys[1:] > keys[:-1]).all() else cls._gathered(keys, [*terms])

    @classmethod
    def _gathered(cls, keys: np.ndarray, terms: list) -> Sums:
        which, distinct = pd.factorize(keys, sort=True)
        return cls(distinct, np.array([np.bincount(which, term) for term in terms], float))


@dataclass(frozen=True)
class Lattice:
    """Cells with edges on multiples of their side. Each holds its western and southern edge."""

    to_pole: int

    @classmethod
    def of(cls, side: float) -> Lattice:
        if not (0.001 <= side <= 90 and abs(round(90 / side) * side - 90) < 0.01):
            raise InputError(
                f"--cell cannot be {side:g}. Give degrees that divide 90, such as 0.1, 0.25 or 1."
            )
        return cls(round(90 / side))

    def keys(self, days: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """One number for a day and a cell. It rises with the day, then northward, then eastward."""
        quarter = self.to_pole
        rows = np.minimum(self._steps(lat) + quarter, 2 * quarter - 1)
        columns = self._steps(lon) + 2 * quarter
        columns[columns >= 4 * quarter] -= 4 * quarter  # from 180° east on
        return (days.astype(np.int64) * (2 * quarter) + rows) * (4 * quarter) + columns

    def table(self, sums: Sums) -> pd.DataFrame:
        quarter = self.to_pole
        rest, columns = np.divmod(sums.keys, 4 * quarter)
        days, rows = np.divmod(rest, 2 * quarter)
        n, total, squares, n_uncertain, uncertainty = sums.terms
        with np.errstate(invalid="ignore", divide="ignore"):
            variance = np.where(n > 1, np.maximum(squares - total**2 / n, 0) / (n - 1), np.nan)
            table = {
                # Whole numbers until the last step give 0.35, and not 0.35000000000000003.
                "lon": (2 * columns + 1 - 4 * quarter) * 45 / quarter,
                "lat": (2 * rows + 1 - 2 * quarter) * 45 / quarter,
                "date": days.astype("datetime64[D]").astype("datetime64[s]"),
                "xco2": (_CENTRE + total / n).round(5),
                "n": n.astype(np.int32),
                "sd": np.sqrt(variance).round(5),
                "uncertainty": (uncertainty / n_uncertain).round(5),
            }
        return pd.DataFrame(table, copy=False)

    def _steps(self, degrees: np.ndarray) -> np.ndarray:
        """The nearest edge is compared in the file's precision, where 0.7 is 0.69999999."""
        nearest = np.rint(degrees.astype(float) * (self.to_pole / 90))
        edges = (nearest * 90 / self.to_pole).astype(degrees.dtype)
        return nearest.astype(np.int64) - (degrees < edges)
