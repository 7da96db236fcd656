"""Chains of the Gibbs sampler, side by side, which can go on from where they stopped."""

from dataclasses import replace

import numpy as np

from zoo.runtime.tasks import map_on_threads
from zoo.runtime.threads import one_blas_thread, thread_count
from zoo_plugins.bhm.problem import Problem
from zoo_plugins.bhm.sweeps import sweep


class Chains:
    """Each chain has its own random numbers, so the draws do not depend on the threads."""

    def __init__(self, problem: Problem, count: int, random: np.random.Generator) -> None:
        self._problem, self._randoms = problem, random.spawn(count)
        layout, priors = problem.layout, problem.priors
        varying, fixed = np.split(problem.W, [layout.n_varying], axis=1)
        # The prior is the same in every direction, so only those that the plots span need sampling.
        self._axes = None
        if fixed.shape[1] > len(fixed):
            with one_blas_thread():
                self._axes = np.linalg.svd(fixed, full_matrices=False)[2]
                fixed = fixed @ self._axes.T
        self._layout = replace(layout, n_columns=layout.n_varying + fixed.shape[1])
        order = np.argsort(problem.groups, kind="stable")
        self._data = (
            np.column_stack([varying, fixed, problem.y])[order].T.copy(),
            np.searchsorted(problem.groups[order], np.arange(layout.n_groups + 1)),
            (
                *(problem.varying_sds, problem.tau_sds),
                *(float(priors.fixed), (float(priors.error), problem.least_sigmas)),
                float(priors.nu),
                bool(problem.shrinks),
            ),
        )
        self._states = [self._start(each) for each in self._randoms]

    def draw(self, count: int, thin: int = 1) -> np.ndarray:
        """As (chain, draw, parameter), in the problem's `Layout`."""
        draws = np.empty((len(self._states), count, len(self._states[0])))

        def run(chain: int) -> None:
            sweep(*self._data, self._states[chain], thin, self._randoms[chain], draws[chain])

        chains = range(len(draws))
        list(
            map_on_threads(run, chains) if min(len(draws), thread_count()) > 1 else map(run, chains)
        )
        return draws if self._axes is None else self._in_features(draws, self._axes)

    def _start(self, random: np.random.Generator) -> np.ndarray:
        """Far apart, so that chains which agree have really mixed."""
        layout, priors = self._layout, self._problem.priors
        start = {
            "theta": random.normal(0, layout.n_columns**-0.5, layout.n_columns),
            "u": random.normal(0, 0.3, (layout.n_groups, layout.n_varying)),
            "tau": self._problem.tau_sds * random.uniform(0.1, 2, layout.n_varying),
            "sigma": self._problem.least_sigmas + random.uniform(0.2, 2, layout.n_groups),
            "nu": np.array(2 + priors.nu * random.uniform(0.2, 3)),
            "scale": np.array(priors.fixed * random.uniform(0.2, 2) ** self._problem.shrinks),
        }
        return layout.join(start)

    def _in_features(self, draws: np.ndarray, axes: np.ndarray) -> np.ndarray:
        parts = self._layout.split(draws)
        varying, spanned = np.split(parts["theta"], [self._layout.n_varying], axis=-1)
        shape = draws.shape[1], axes.shape[1]
        prior = parts["scale"][..., None] * [each.standard_normal(shape) for each in self._randoms]
        with one_blas_thread():
            fixed = prior + (spanned - prior @ axes.T) @ axes
        return self._layout.join(parts | {"theta": np.concatenate([varying, fixed], axis=-1)})
