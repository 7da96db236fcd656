"""Bayesian optimization: a Matérn 5/2 process with fitted noise, and expected improvement."""

import warnings
from functools import lru_cache

import numpy as np
import scipy
from scipy import special
from scipy.linalg import solve_triangular

from zoo.models.spaces import Space
from zoo.runtime.threads import one_blas_thread
from zoo_optimizers.box import Box
from zoo_optimizers.kernels import Covariance, Prior, Term, matern52
from zoo_optimizers.sampler import BoxSampler

# Beyond this, the process sees the best half and the latest half of so many trials.
MOST_TRIALS = 300
_STEP_SIZES = (0.2, 0.1, 0.05, 0.02, 0.01, 0.003)


class GaussianProcessSampler(BoxSampler):
    """Tries the settings that are expected to improve most on the best so far.

    A trial that still runs counts as giving what the process expects of it, and one that failed
    as the worst so far.

    Parameters
    ----------
    n_startup_trials
        So many are first spread evenly. By default 8, or half of a shorter search.
    """

    def __init__(
        self,
        *,
        n_trials: int = 50,
        n_startup_trials: int | None = None,
        seed: int | None = None,
        search_space: Space | None = None,
    ) -> None:
        super().__init__(seed=seed, search_space=search_space)
        self.n_startup_trials = n_startup_trials or min(8, n_trials // 2)

    def propose(self, box: Box, points: np.ndarray, losses: np.ndarray) -> np.ndarray:
        number, drawn = len(points), np.isfinite(points).all(axis=1)
        points, losses = points[drawn], losses[drawn]
        scored = losses[np.isfinite(losses)]
        if number < self.n_startup_trials or len(np.unique(scored)) < 2:
            with warnings.catch_warnings(action="ignore"):  # of counts that are no power of 2
                return scipy.stats.qmc.Sobol(len(box), seed=self.random(0)).random(number + 1)[-1]
        running = np.isnan(losses)
        done, losses = points[~running], np.clip(losses[~running], scored.min(), scored.max())
        if len(done) > MOST_TRIALS:
            half = MOST_TRIALS // 2
            kept = np.union1d(np.argsort(losses)[:half], np.arange(len(done))[-half:])
            done, losses = done[kept], losses[kept]
        with one_blas_thread():
            process = _Process(box.spread(done), losses, box.spread(points[running]))
            return _best_point(box, process, done[np.argsort(losses)[:4]], self.random(number))


class _Process:
    def __init__(self, points: np.ndarray, losses: np.ndarray, running: np.ndarray) -> None:
        self.covariance, y = _fitted(points.tobytes(), losses.tobytes())
        self._observe(points, y)
        if len(running):
            self._observe(np.vstack([points, running]), np.append(y, self._predict(running)[0]))

    def log_improvement(self, points: np.ndarray) -> np.ndarray:
        mean, sd = self._predict(points)
        z = np.maximum((self.best - mean) / sd, -1e4)
        # The tail as a multiple of the density, which does not underflow.
        low = np.minimum(z, -1)
        tail = np.log1p(low * np.sqrt(np.pi / 2) * special.erfcx(-low / np.sqrt(2))) - low**2 / 2
        high = np.maximum(z, -1)
        body = np.log(np.exp(-(high**2) / 2) + np.sqrt(2 * np.pi) * high * special.ndtr(high))
        return np.log(sd) + np.where(z < -1, tail, body)

    def _observe(self, points: np.ndarray, y: np.ndarray) -> None:
        self.points, self.lower = points, self.covariance.factor(points)
        self.whitened = solve_triangular(self.lower, y, lower=True)
        # With noise, the lowest loss seen was partly luck.
        self.best = self._predict(points)[0].min()

    def _predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        between = self.covariance.between(self.points, points)
        explained = solve_triangular(self.lower, between, lower=True, check_finite=False)
        variance = 1 + self.covariance.variances[0] - (explained**2).sum(axis=0)
        return self.whitened @ explained, np.sqrt(np.maximum(variance, 1e-12))


@lru_cache(maxsize=1)  # the trials of a batch share it
def _fitted(points: bytes, losses: bytes) -> tuple[Covariance, np.ndarray]:
    # A few dreadful trials must not flatten the differences among the good ones.
    y = scipy.stats.zscore(scipy.stats.yeojohnson(scipy.stats.zscore(np.frombuffer(losses)))[0])
    X = np.frombuffer(points).reshape(len(y), -1)
    term = Term(slice(None), matern52, 0.35 * X.shape[1] ** 0.5, 0.7, 0.7, variance=1.5)
    return Prior([term], noise=1e-3).fit(X, y, most_steps=60), y


def _best_point(
    box: Box, process: _Process, leaders: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Scatter points, then scatter again around the best, ever more closely."""
    points = random.random((512, len(box)))
    for step in _STEP_SIZES:
        moved = np.repeat(leaders, 40, axis=0)
        changes = random.random(moved.shape) < 0.5
        # Now and then a jump, since small steps never leave a whole number or a choice.
        sizes = np.where(random.random(moved.shape) < 0.05, 0.4, step)
        moved += changes * sizes * random.normal(size=moved.shape)
        points = box.snapped(np.vstack([points, moved.clip(0, 1)]))
        gains = process.log_improvement(spread := box.spread(points))
        tried = {each.tobytes() for each in process.points}
        gains[[each.tobytes() in tried for each in spread]] = -np.inf
        points = leaders = points[np.argsort(-gains, kind="stable")[:4]]
    return leaders[0]
