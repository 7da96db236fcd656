"""A line and annual waves in time, and least squares for them beside other causes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.data.dates import decimal_years
from zoo.data.schema import PLACE, TIME, has_place
from zoo.runtime.errors import InputError

# Of a wave's variance over the whole year, the dates must show this share in every phase.
_LEAST_COVER = 0.25
# Where the controls leave less of a curve's variance than this, it cannot be told from them.
_LEAST_LEFT = 0.01
_ROWS_PER_CONTROL = 5


def years_of(frame: pd.DataFrame) -> np.ndarray:
    """`_time` as decimal years, with NaN for rows that have no date."""
    if TIME not in frame:
        raise InputError(
            f"The trend needs each row's date: --time, or in Python the column {TIME!r} of X."
        )
    if (time := frame[TIME]).dtype.kind == "M":
        return decimal_years(time)
    try:
        years = time.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{TIME!r} must hold dates or decimal years ({error}).") from error
    return np.where(np.isfinite(years), years, np.nan)


@dataclass(frozen=True, eq=False)
class Curves:
    """Columns of unit variance around the training dates: the line, then a pair for each wave."""

    line: bool
    harmonics: int
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def shown_by(cls, years: np.ndarray, line: bool = True) -> Curves | None:
        """Those that these dates can tell apart, or None if there is none."""
        if len(years) < 3:
            return None
        line = line and _shows_line(years)
        harmonics = next((count for count in (2, 1) if _shows_waves(years, count)), 0)
        if not (line or harmonics):
            return None
        raw = _raw(years, line, harmonics)
        return cls(line, harmonics, raw.mean(axis=0), raw.std(axis=0))

    def at(self, years: np.ndarray) -> np.ndarray:
        """As (row, curve). A row with no date gets the mean of the training dates: zeros."""
        return np.nan_to_num((_raw(years, self.line, self.harmonics) - self.centre) / self.scale)


def _raw(years: np.ndarray, line: bool, harmonics: int) -> np.ndarray:
    angles = 2 * np.pi * (years % 1)[:, None] * np.arange(1, harmonics + 1)
    return np.column_stack([*[years] * line, np.cos(angles), np.sin(angles)])


def _shows_line(years: np.ndarray) -> bool:
    """Over a short span, only months that come twice tell a rise from the season."""
    if (span := np.ptp(np.percentile(years, [1, 99]))) >= 1.5:
        return True
    within_months = years - pd.Series(years).groupby(years % 1 * 12 // 1).transform("mean")
    return bool(span > 0.5 and np.var(within_months) > years.var() / 2)


def _shows_waves(years: np.ndarray, harmonics: int) -> bool:
    """Waves fitted to part of the year would swing freely in the rest of it."""
    return bool(np.linalg.eigvalsh(np.cov(_raw(years, False, harmonics).T))[0] > _LEAST_COVER / 2)


def fenced(values: np.ndarray) -> np.ndarray:
    """Complete columns with their wild values pulled in, so that no few rows steer a line."""
    low, high = np.percentile(values, [5, 95], axis=0)
    return values.clip(2 * low - high, 2 * high - low)


def place_controls(frame: pd.DataFrame) -> np.ndarray:
    """A cubic surface in `_x` and `_y`, or no column without them."""
    if not has_place(frame):
        return np.empty((len(frame), 0))
    x, y = (_standardised(frame[name].to_numpy(float)) for name in PLACE)
    xx, yy = x * x, y * y
    return np.column_stack([x, y, xx, x * y, yy, xx * x, xx * y, x * yy, yy * y])


def _standardised(values: np.ndarray) -> np.ndarray:
    """With 0 for a gap."""
    known = values[~np.isnan(values)]
    spread = known.std(ddof=1) if len(known) > 1 else 0
    return np.nan_to_num((values - known.mean()) / spread) if spread else np.zeros(len(values))


def left_by(controls: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What a constant and the controls do not explain. Few rows get only their main directions."""
    values = values - values.mean(axis=0)
    controls = controls[:, np.ptp(controls, axis=0) > 0]
    if not controls.size:
        return values
    controls = (controls - controls.mean(axis=0)) / controls.std(axis=0)
    sizes, directions = np.linalg.eigh(controls.T @ controls)
    kept = np.flatnonzero(sizes > 1e-9 * sizes[-1])[::-1][: len(values) // _ROWS_PER_CONTROL]
    axes = controls @ (directions[:, kept] / np.sqrt(sizes[kept]))
    return values - axes @ (axes.T @ values)


@dataclass(frozen=True, eq=False)
class CurveFit:
    """Least squares on curves, beside controls.

    Attributes
    ----------
    lever
        The first curve, less all that the controls and the other curves explain of it.
    axes
        Orthonormal columns that span what the controls leave of the curves.
    """

    coef: np.ndarray
    residuals: np.ndarray
    lever: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, curves: np.ndarray, controls: np.ndarray, y: np.ndarray) -> CurveFit:
        left = left_by(controls, np.column_stack([curves, y]))
        curves, y = left[:, :-1], left[:, -1]
        sizes, directions = np.linalg.eigh(curves.T @ curves)
        told = sizes > _LEAST_LEFT * len(y)
        whitening = directions[:, told] / np.sqrt(sizes[told])
        axes = curves @ whitening
        coef = whitening @ (axes.T @ y)
        return cls(coef, y - curves @ coef, left_by(curves[:, 1:], curves[:, 0]), axes)
