"""The model on standardised data, as both samplers see it.

    y ~ Student-t(nu, W theta + U u[group], sigma[group]),    u[group] ~ Normal(0, tau)

W has a column of ones, the columns whose slopes vary by group, then the fixed ones. U is W without
the fixed ones.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
import sklearn

from zoo.runtime.errors import InputError

# In SDs of the target: the floors of any group's error scale, and of one with tied targets.
_LEAST_SIGMA, LEAST_TIED_SIGMA = 1e-3, 0.1


@dataclass(frozen=True)
class Priors:
    """The SDs of normal and half-normal priors, and the mean of the exponential `nu` − 2."""

    intercept: float
    fixed: float
    slope: float
    intercept_spread: float
    slope_spread: float
    error: float
    nu: float

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            if not (isinstance(value := getattr(self, name), Real) and 0.01 <= float(value) <= 100):
                raise InputError(f"prior_{name} cannot be {value!r}. Give 0.01 to 100.")


@dataclass(frozen=True)
class Layout:
    """Where each parameter lies in a draw. `scale` is the prior SD of the fixed effects."""

    n_columns: int
    n_varying: int  # with the intercept
    n_groups: int

    def split(self, draws: np.ndarray) -> dict[str, np.ndarray]:
        """Views of `theta`, `u` (group, column), `tau`, `sigma`, `nu` and `scale`."""
        ends = np.cumsum([self.n_columns, self.n_groups * self.n_varying, self.n_varying])
        theta, u, tau, rest = np.split(draws, ends, axis=-1)
        u = u.reshape(*draws.shape[:-1], self.n_groups, self.n_varying)
        sigma, nu, scale = rest[..., :-2], rest[..., -2], rest[..., -1]
        return {"theta": theta, "u": u, "tau": tau, "sigma": sigma, "nu": nu, "scale": scale}

    @staticmethod
    def join(parts: dict[str, np.ndarray]) -> np.ndarray:
        names, leading = ("theta", "u", "tau", "sigma", "nu", "scale"), np.shape(parts["nu"])
        return np.concatenate([np.reshape(parts[name], (*leading, -1)) for name in names], axis=-1)


@dataclass(frozen=True, eq=False)
class Problem:
    """With `shrinks`, the prior SD of the fixed effects is itself half-normal, and is learned."""

    W: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    layout: Layout
    priors: Priors
    shrinks: bool

    @cached_property
    def least_sigmas(self) -> np.ndarray:
        """Each group's floor for `sigma`.

        A Student-t can fit equal targets, such as treeless plots, with no error and no slopes, and
        call all other plots outliers. So a group with many errs no less than a ridge regression.
        """
        y, sizes = pd.Series(self.y), np.bincount(self.groups, minlength=self.layout.n_groups)
        tied = y.groupby(y).transform("size") >= max(3, len(y) / 10)
        tied |= y.groupby([self.groups, y]).transform("size") >= (sizes[self.groups] / 4).clip(3)
        floored = np.bincount(self.groups, tied, len(sizes)) >= sizes / 4
        if not floored.any():
            return np.full(len(sizes), _LEAST_SIGMA)
        table = pd.DataFrame(np.column_stack([self.W, self.y]))
        within = (table - table.groupby(self.groups).transform("mean")).to_numpy()
        ridge = sklearn.linear_model.RidgeCV(np.logspace(-1, 4, 6))
        ridge.fit(within[:, :-1], within[:, -1])
        return np.where(floored, max((-ridge.best_score_) ** 0.5, LEAST_TIED_SIGMA), _LEAST_SIGMA)

    @property
    def varying_sds(self) -> np.ndarray:
        """The prior SDs of the population's intercept and varying slopes."""
        return np.r_[self.priors.intercept, [self.priors.slope] * (self.layout.n_varying - 1)]

    @property
    def tau_sds(self) -> np.ndarray:
        slopes = [self.priors.slope_spread] * (self.layout.n_varying - 1)
        return np.r_[self.priors.intercept_spread, slopes]
