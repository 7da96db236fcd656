"""Gaussian process regression on features and place."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, cholesky
from sklearn.base import clone

from zoo.data.schema import PLACE, has_place
from zoo.models.base import FrameRegressor, ground_of
from zoo.models.encoding import Encoder
from zoo.models.spaces import Space
from zoo.models.stored import require_array
from zoo.runtime.errors import InputError
from zoo.runtime.threads import one_blas_thread
from zoo_optimizers.kernels import Covariance, Prior, Term, rational_quadratic

# The covariance is learned from a sample of so many plots.
MOST_PLOTS_TO_LEARN = 400
# No standardised feature goes beyond this, so that neither outliers nor a far cell runs away.
_SOFT_LIMIT = 6.0
# In SDs. Shorter length scales single out plots with equal values, such as no tree cover.
_SHORTEST = 0.5
_MOST_STEPS = 15
_ROWS_AT_A_TIME = 2048


class GaussianProcessRegressor(FrameRegressor):
    """A Gaussian process: linear and smooth in the features, plus smooth in place where known.

    Parameters
    ----------
    place
        Whether to use `_x` and `_y` if `X` has them. Predicting then needs them too.
    n_centres
        With more plots than this, so many of them serve as inducing points. A prediction takes
        time in proportion.
    relevance
        How far the features' length scales may differ: the prior SD of their logarithms.

    Attributes
    ----------
    lengths_
        A length scale for each name in `encoder_.names`, in SDs, then those of place.
    """

    def __init__(
        self,
        *,
        place: bool = True,
        n_centres: int = 512,
        relevance: float = 0.7,
        random_state: int | None = 0,
    ) -> None:
        self.place = place
        self.n_centres = n_centres
        self.relevance = relevance
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return PLACE if getattr(self, "uses_place_", self.place) else ()

    def search_space(self, n_plots: int) -> Space:
        return {"relevance": (0.0, 1.5)}

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        if not (isinstance(self.n_centres, int | np.integer) and self.n_centres > 0):
            raise InputError(f"n_centres cannot be {self.n_centres!r}. Give a whole number from 1.")
        self.uses_place_ = bool(self.place) and has_place(frame)
        self.encoder_ = Encoder.learn(self.schema_, frame)
        features = self.encoder_.matrix(frame, np.float64)
        count, self.means_, self.sds_ = features.shape[1], features.mean(0), features.std(0)
        self.sds_[len(self.schema_.numeric) :] = 0.5  # a rare class is no outlier
        self.sds_[np.ptp(features, axis=0) == 0] = np.inf
        if self.uses_place_:
            ground = ground_of(frame, self.crs_)
            self.middle_, self.reach_ = ground.mean(0), float(ground.var(0).sum() ** 0.5) or 1.0
        sample = np.random.default_rng(self.random_state).permutation(len(y))[:MOST_PLOTS_TO_LEARN]
        points, scaled = self._points(frame), (y - y.mean()) / (y.std() or 1.0)
        prior = Prior(self._terms(), noise=0.3, linear=0.2 / count, least_noise=1e-3)
        with one_blas_thread():
            covariance = _learn(prior, points[sample], scaled[sample])
        self.lengths_, self.variances_ = covariance.lengths, covariance.variances
        self.linear_, self.noise_ = covariance.linear, covariance.noise
        self._condition(points, y, points)

    def refitted(self, X: pd.DataFrame, y: np.ndarray) -> GaussianProcessRegressor:
        """With the same covariance: copies of a plot would make the likelihood deny all noise."""
        if not hasattr(self, "noise_"):  # model files of format 1 lack the covariance
            return clone(self).fit(X, y)
        model, points = copy(self), self._points(X)
        model._condition(points, y, np.unique(points, axis=0))
        return model

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        # The compiled sums take these sizes on trust.
        count = len(self.encoder_.names) or 1
        width = count + (len(self.middle_) if self.uses_place_ else 0)
        for name, length in {"means_": count, "coef_": count, "lengths_": width}.items():
            require_array(name, state[name], length)
        require_array("centres_", self.centres_, None, width)
        require_array("weights_", self.weights_, 1 + self.uses_place_, len(self.centres_))

    def _terms(self) -> list[Term]:
        count = len(self.means_)
        length = 1.5 * count**0.5
        terms = [
            Term(slice(count), rational_quadratic, length, 1.0, self.relevance, shortest=_SHORTEST),
            Term(slice(count, None), rational_quadratic, 0.15, 1.5, 0, variance=0.1),
        ]
        return terms[: 1 + self.uses_place_]

    def _condition(self, points: np.ndarray, y: np.ndarray, candidates: np.ndarray) -> None:
        covariance = Covariance(
            self._terms(), self.lengths_, self.variances_, self.linear_, self.noise_
        )
        order = np.random.default_rng(self.random_state).permutation(len(candidates))
        centres = candidates[np.sort(order[: self.n_centres])]
        centres = points if len(points) <= self.n_centres else centres
        self.mean_ = float(y.mean())
        with one_blas_thread():
            weights = _weights(covariance, points, y - self.mean_, centres)
            self.coef_ = covariance.linear * weights @ centres[:, : len(self.means_)]
        self.centres_, self.intercept_ = centres / self.lengths_, self.mean_ + weights.sum()
        self.weights_ = np.outer(covariance.variances, weights)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        from zoo_plugins.smooth_sums import smooth_sums

        points, count = self._points(frame), len(self.coef_)
        total = self.intercept_ + sum(
            c * each for c, each in zip(self.coef_, points.T, strict=False)
        )
        points /= self.lengths_
        for columns, weights in zip(
            (slice(count), slice(count, None)), self.weights_, strict=False
        ):
            total += smooth_sums(points[:, columns], self.centres_[:, columns], weights)
        return total

    def _points(self, frame: pd.DataFrame) -> np.ndarray:
        points = (self.encoder_.matrix(frame, np.float64) - self.means_) / self.sds_
        points /= np.sqrt(1 + np.square(points / _SOFT_LIMIT))
        if not self.uses_place_:
            return points
        return np.hstack([points, (ground_of(frame, self.crs_) - self.middle_) / self.reach_])


def _learn(prior: Prior, points: np.ndarray, y: np.ndarray) -> Covariance:
    """Many equal targets, such as the zeros outside forest, make the likelihood deny all noise.

    So the noise is held to half the error on left-out plots, and only falls as that error does.
    """
    best = prior.typical(points)
    error = best.left_out_error(points, y)
    while True:
        floor = max(prior.least_noise, error / 2)
        fitted = replace(prior, noise=floor / 2, least_noise=floor).fit(points, y, _MOST_STEPS)
        before, error = error, fitted.left_out_error(points, y)
        if error >= before:
            return best
        best = fitted
        if fitted.noise > 1.1 * floor or error > before / 2 or floor == prior.least_noise:
            return best


def _weights(
    covariance: Covariance, points: np.ndarray, y: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """The posterior mean, as the weight of each centre's covariance."""
    if len(centres) == len(points):
        return cho_solve((covariance.factor(points), True), y)
    among = covariance.between(centres, centres)
    # Smooth covariances leave most directions undetermined, and huge weights would cancel there.
    among.flat[:: len(centres) + 1] += 1e-5 * covariance.variances.sum()
    normal, target = covariance.noise * among, np.zeros(len(centres))
    for start in range(0, len(y), _ROWS_AT_A_TIME):
        between = covariance.between(points[start : start + _ROWS_AT_A_TIME], centres)
        normal += between.T @ between
        target += y[start : start + _ROWS_AT_A_TIME] @ between
    normal.flat[:: len(centres) + 1] += 1e-15 * normal.trace()  # its rounding error
    return cho_solve((cholesky(normal, lower=True), True), target)
