"""Means and intervals for any number of rows, without evaluating every draw at every row.

In one group, the draws of a row's mean have an exact mean and SD, from those of the coefficients.
The predictive interval then depends on little but that SD. So it is solved from all the draws at a
few SDs, and interpolated.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
from scipy import special

from zoo.runtime.jit import njit

_PROBES = 8
# The knots' angles, whose tangent is a row's SD over the error's typical scale.
_ANGLES = np.linspace(0, np.pi / 2, 17)
_MOST_STEPS, _NU_STEPS, _Z_STEPS = 40, 32, 1024


@dataclass(frozen=True, eq=False)
class GroupPosterior:
    """One group's draws: `coefficients` as (draw, column), `sigma` and `nu`."""

    coefficients: np.ndarray
    sigma: np.ndarray
    nu: np.ndarray
    _tables: dict[float, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, draws: dict[str, np.ndarray], group: int, sizes: np.ndarray, shifts: np.ndarray
    ) -> GroupPosterior:
        """Group -1 is a new one: it differs as the others do, and errs as any of their plots."""
        coefficients, tau = draws["theta"].astype(float), draws["tau"]
        own, sigma = draws["u"][:, group], draws["sigma"][:, group]
        if group < 0:
            random = np.random.default_rng(0)
            own = tau * random.standard_normal(tau.shape)
            own -= own.mean(axis=0)
            lenders = random.choice(len(sizes), len(tau), p=sizes / sizes.sum())
            sigma = draws["sigma"][np.arange(len(tau)), lenders]
        coefficients[:, : tau.shape[1]] += own
        coefficients[:, 0] += shifts
        return cls(coefficients, sigma.astype(float), draws["nu"].astype(float))

    def half_widths(self, W: np.ndarray, level: float, predictive: bool) -> np.ndarray:
        sd = np.sqrt(np.einsum("ij,ij->i", W @ self._covariance, W).clip(0))
        if level not in self._tables:
            self._tables[level] = self._table(level)
        if not predictive:
            return sd * self._tables[level][-1]
        angles = np.arctan2(sd, self._scale)
        return np.hypot(sd, self._scale) * np.interp(angles, _ANGLES, self._tables[level])

    @cached_property
    def _covariance(self) -> np.ndarray:
        return np.atleast_2d(np.cov(self.coefficients.T, ddof=0))

    @cached_property
    def _scale(self) -> float:
        return float(np.median(self.sigma))

    def _table(self, level: float) -> np.ndarray:
        """Half widths at the knots, in units of the hypotenuse."""
        # Typical rows show how a mean's draws spread together with sigma's.
        count, width = self.coefficients.shape
        rows = np.random.default_rng(0).standard_normal((width, _PROBES))
        rows[0] = 1
        means = self.coefficients @ rows
        means = np.abs(means - means.mean(axis=0)) / means.std(axis=0)
        shifts, scales = (
            means[np.arange(count), np.arange(count) % _PROBES],
            self.sigma / self._scale,
        )
        shifts /= np.sqrt(np.mean(shifts**2))
        solved = _solve(shifts, scales, self.nu, level, _ANGLES[:-1], _t_table())
        return np.r_[solved, np.quantile(means, level)]


@cache
def _t_table() -> np.ndarray:
    """Student's distribution function, by 2 / nu from 0 to 1, and by z / (1 + |z|) from −1 to 1."""
    nu = 2 / np.linspace(1e-9, 1, _NU_STEPS + 1)
    squeezed = np.linspace(-1, 1, _Z_STEPS + 1) * (1 - 1e-12)
    return special.stdtr(nu[:, None], squeezed / (1 - np.abs(squeezed)))


@njit(nogil=True, cache=True, error_model="numpy")
def _solve(
    shifts: np.ndarray,
    scales: np.ndarray,
    nu: np.ndarray,
    level: float,
    angles: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:
    """By Newton's method: the h that bounds sin × shift + cos × scale × t with this chance."""
    found, half = np.empty(len(angles)), 1.0
    for knot, angle in enumerate(angles):
        sin, cos, low, high = np.sin(angle), np.cos(angle), 0.0, np.inf
        for _ in range(_MOST_STEPS):
            chance, density = -level * len(nu), 0.0
            for draw in range(len(nu)):
                place = min(2 / nu[draw], 0.999999) * _NU_STEPS
                per_scale = 1 / (cos * scales[draw])
                row, share = int(place), place - int(place)
                for sign in (-1.0, 1.0):
                    z = (half + sign * sin * shifts[draw]) * per_scale
                    squeeze = 1 / (1 + abs(z))
                    at = min((z * squeeze + 1) / 2 * _Z_STEPS, _Z_STEPS - 1e-9)
                    step = int(at) if at > 0 else 0  # so that NaN stays in the table too
                    left = table[row, step] + share * (table[row + 1, step] - table[row, step])
                    right = table[row, step + 1] * (1 - share) + share * table[row + 1, step + 1]
                    chance += left + (at - step) * (right - left) - 0.5
                    density += (right - left) * _Z_STEPS / 2 * squeeze**2 * per_scale
            low, high = (half, high) if chance < 0 else (low, half)
            before, half = half, half - chance / density
            if not low <= half <= min(high, 4 * before):
                half = (low + min(high, 4 * before)) / 2
            elif abs(half - before) < 0.01 * before:
                break
        found[knot] = half
    return found
