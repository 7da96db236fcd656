"""The model on standardised data, as both samplers see it.

    y ~ Student-t(nu, W theta + U u[group], sigma[group]),    u[group] ~ Normal(0, tau)

W has a column of ones, the columns whose slopes vary by group, then the fixed ones. U is W without
the fixed ones.
"""

from dataclasses import dataclass, fields
from numbers import Real

import numpy as np

from zoo.runtime.errors import InputError

# In SDs of the target. A group whose plots are all alike would otherwise drive its scale to zero.
LEAST_SIGMA = 1e-3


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
            if not (isinstance(value := getattr(self, name), Real) and 0 < float(value) < np.inf):
                raise InputError(f"prior_{name} cannot be {value!r}. Give a number above 0.")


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

    @property
    def varying_sds(self) -> np.ndarray:
        """The prior SDs of the population's intercept and varying slopes."""
        return np.r_[self.priors.intercept, [self.priors.slope] * (self.layout.n_varying - 1)]

    @property
    def tau_sds(self) -> np.ndarray:
        slopes = [self.priors.slope_spread] * (self.layout.n_varying - 1)
        return np.r_[self.priors.intercept_spread, slopes]
