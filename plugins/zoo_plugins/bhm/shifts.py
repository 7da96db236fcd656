"""From the typical plot, on which a Student-t centres, to the mean plot, which totals need.

Biomass is skewed, so the two differ: by 10% for lognormal errors with a log SD of 0.6.
"""

import numpy as np

from zoo.runtime.threads import one_blas_thread
from zoo_plugins.bhm.problem import Problem


def mean_errors(
    problem: Problem, draws: dict[str, np.ndarray], random: np.random.Generator
) -> np.ndarray:
    """Each draw's mean error over the plots, give or take the sampling error of such a mean."""
    W, y, groups = problem.W, problem.y, problem.groups
    theta, u = draws["theta"], draws["u"]
    varying, sums = W[:, : u.shape[-1]], np.zeros(u.shape[1:])
    np.add.at(sums, groups, varying)
    with one_blas_thread():
        fitted = theta @ W.mean(axis=0) + np.einsum("dgj,gj->d", u, sums / len(y))
        errors = y - W @ theta.mean(axis=0) - (varying * u.mean(axis=0)[groups]).sum(axis=1)
    noise = random.normal(0, errors.std() / len(y) ** 0.5, len(theta))
    return y.mean() - fitted + noise - noise.mean()


def shares(draws: dict[str, np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """How much of the shift each group takes, by its errors' scale, and last a new group."""
    scales = draws["sigma"].mean(axis=0, dtype=float)
    return np.r_[scales / np.average(scales, weights=sizes), 1]
