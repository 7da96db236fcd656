"""The same model in PyMC, sampled with NUTS as in the paper."""

from typing import Any

import numpy as np

from zoo.runtime.errors import InputError
from zoo.runtime.threads import thread_count
from zoo_plugins.bhm.problem import Layout, Problem

TARGET_ACCEPTANCE = 0.99


class Chains:
    """PyMC cannot go on from where it stopped, so each call warms up anew."""

    def __init__(
        self, problem: Problem, count: int, random: np.random.Generator, warmup: int
    ) -> None:
        self._model, self._count, self._random = pymc_model(problem), count, random
        self._warmup, self.divergences = warmup, 0

    def draw(self, count: int, thin: int = 1) -> np.ndarray:
        import pymc

        found = pymc.sample(
            count * thin,
            tune=self._warmup,
            chains=self._count,
            cores=min(self._count, thread_count()),
            target_accept=TARGET_ACCEPTANCE,
            random_seed=self._random,
            model=self._model,
            progressbar=False,
            compute_convergence_checks=False,
        )
        self.divergences += int(found.sample_stats["diverging"].sum())
        return draws_of(found)[:, thin - 1 :: thin]


def pymc_model(problem: Problem, centred: bool = False) -> Any:
    """By default a group's coefficients are multiples of their spread, which is easier for NUTS."""
    try:
        import pymc
    except ImportError as error:
        raise InputError(
            "sampler='nuts' needs PyMC. Install carbon-zoo with its extra [nuts], or use 'gibbs'."
        ) from error
    layout, priors = problem.layout, problem.priors
    q, shape = layout.n_varying, (layout.n_groups, layout.n_varying)
    with pymc.Model() as model:
        scale = pymc.math.constant(priors.fixed)
        if problem.shrinks:
            scale = pymc.HalfNormal("learned_scale", priors.fixed)
        theta = pymc.Normal("varying", 0, problem.varying_sds)
        if layout.n_columns > q:
            fixed = scale * pymc.Normal("fixed", shape=layout.n_columns - q)
            theta = pymc.math.concatenate([theta, fixed])
        tau = pymc.HalfNormal("tau", problem.tau_sds)
        if centred:
            u = pymc.Normal("u", 0, tau, shape=shape)
        else:
            u = pymc.Deterministic("u", tau * pymc.Normal("offsets", shape=shape))
        sigma = pymc.TruncatedNormal("sigma", 0, priors.error, lower=problem.least_sigmas)
        nu = pymc.Deterministic("nu", 2 + pymc.Exponential("excess", 1 / priors.nu))
        pymc.Deterministic("theta", theta + 0)
        pymc.Deterministic("scale", scale + 0 * nu)
        mean = pymc.math.dot(problem.W, theta) + (problem.W[:, :q] * u[problem.groups]).sum(axis=1)
        pymc.StudentT("y", nu=nu, mu=mean, sigma=sigma[problem.groups], observed=problem.y)
    return model


def draws_of(found: Any) -> np.ndarray:
    """The draws of `pymc_model` as (chain, draw, parameter)."""
    return Layout.join({name: values.to_numpy() for name, values in found.posterior.items()})
