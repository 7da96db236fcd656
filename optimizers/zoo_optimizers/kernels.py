"""Covariances of Gaussian processes, and fitting them by marginal likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.linalg import cho_solve, cholesky, lapack

# From squared distances to correlations, and their derivatives by the squared distance.
Shape = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def matern52(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    root = np.sqrt(5 * squared)
    decay = np.exp(-root)
    return (1 + root + 5 / 3 * squared) * decay, -5 / 6 * (1 + root) * decay


def rational_quadratic(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mixture of all length scales, which needs no exponential."""
    correlation = 1 / (1 + 0.5 * squared)
    return correlation, -0.5 * correlation**2


@dataclass(frozen=True)
class Term:
    """A stationary covariance over some columns, with log-normal priors.

    Attributes
    ----------
    length, length_sd
        The prior's median length scale, and the SD of its logarithm.
    column_sd
        That of each column's own factor. At 0, all columns share one length scale.
    shortest
        Added to each length scale.
    """

    columns: slice
    shape: Shape
    length: float
    length_sd: float
    column_sd: float
    variance: float = 0.5
    shortest: float = 0.0


@dataclass(frozen=True, eq=False)
class Covariance:
    """The sum of the terms, a constant, a linear term over the first's columns, and noise."""

    terms: Sequence[Term]
    lengths: np.ndarray
    variances: np.ndarray
    linear: float
    noise: float

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Without the noise."""
        first = self.terms[0].columns
        total = 1 + self.linear * a[:, first] @ b[:, first].T
        a, b = a / self.lengths, b / self.lengths
        for term, variance in zip(self.terms, self.variances, strict=True):
            total += variance * term.shape(_squared(a[:, term.columns], b[:, term.columns]))[0]
        return total

    def factor(self, points: np.ndarray) -> np.ndarray:
        """The lower Cholesky factor of the covariance of observations at these points."""
        matrix = self.between(points, points) + self.noise * np.eye(len(points))
        return cholesky(matrix, lower=True, check_finite=False)

    def left_out_error(self, points: np.ndarray, y: np.ndarray) -> float:
        """The mean squared error of predicting each observation from all the others."""
        lower = self.factor(points)
        precisions = lapack.dpotri(lower, lower=True)[0].diagonal()
        return float(np.mean((cho_solve((lower, True), y) / precisions) ** 2))


@dataclass(frozen=True)
class Prior:
    """The terms, and the prior medians of the noise and of the linear term's variance."""

    terms: Sequence[Term]
    noise: float
    linear: float = 0.0
    least_noise: float = 1e-6

    def typical(self, points: np.ndarray) -> Covariance:
        """The covariance at the prior's medians."""
        return self._covariance(np.zeros(2 + 2 * len(self.terms) + points.shape[1]))

    def fit(self, points: np.ndarray, y: np.ndarray, most_steps: int) -> Covariance:
        """The most probable covariance, for a standardised `y`."""
        count = len(self.terms)
        # Logarithms, less their prior means: noise, linear, variances, lengths, column factors.
        column_sds = np.zeros(points.shape[1])
        for term in self.terms:
            column_sds[term.columns] = term.column_sd
        sds = np.r_[3.0, 1.5, [1.5] * count, [t.length_sd for t in self.terms], column_sds]
        steps = np.minimum(sds, 1)  # so that no direction is stiff

        def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self._misfit(self._covariance(free * steps), points, y)
            scaled = free / np.maximum(sds, 1)
            return value + scaled @ scaled / 2, gradient * steps + scaled / np.maximum(sds, 1)

        found = scipy.optimize.minimize(
            loss,
            np.zeros(len(sds)),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-14, 4)] + [(-6, 6)] * (len(sds) - 1),
            options={"maxfun": most_steps, "gtol": 0.03},
        )
        return self._covariance(found.x * steps)

    def _covariance(self, logs: np.ndarray) -> Covariance:
        count = len(self.terms)
        (noise, linear), variances, shared, lengths = np.split(
            np.exp(logs), [2, 2 + count, 2 + 2 * count]
        )
        for term, factor in zip(self.terms, shared, strict=True):
            lengths[term.columns] = term.shortest + term.length * factor * lengths[term.columns]
        variances *= [term.variance for term in self.terms]
        noise = self.noise * noise + self.least_noise
        return Covariance(self.terms, lengths, variances, self.linear * linear, noise)

    def _misfit(
        self, covariance: Covariance, points: np.ndarray, y: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The negative log marginal likelihood, and its gradient by the logarithms."""
        scaled, first = points / covariance.lengths, points[:, self.terms[0].columns]
        parts = [scaled[:, term.columns] for term in self.terms]
        shapes = [t.shape(_squared(each, each)) for t, each in zip(self.terms, parts, strict=True)]
        matrix = (covariance.linear * first) @ first.T + 1
        for variance, (correlation, _) in zip(covariance.variances, shapes, strict=True):
            matrix += variance * correlation
        matrix.flat[:: len(y) + 1] += covariance.noise
        lower, failed = lapack.dpotrf(matrix, lower=True)
        if failed:
            return 1e12, np.zeros(2 + 2 * len(parts) + points.shape[1])
        weights = cho_solve((lower, True), y, check_finite=False)
        value = y @ weights / 2 + np.log(lower.diagonal()).sum()

        half = lapack.dpotri(lower, lower=True)[0]
        slope = half + half.T - np.outer(weights, weights)  # twice the derivative by the matrix
        slope.flat[:: len(y) + 1] -= half.diagonal()
        by_variance, by_term, by_column = [], [], np.zeros(points.shape[1])
        for term, variance, part, (correlation, derivative) in zip(
            self.terms, covariance.variances, parts, shapes, strict=True
        ):
            by_variance.append(variance * np.vdot(slope, correlation) / 2)
            pull = slope * derivative
            sums = pull.sum(axis=1) @ part**2 - (part * (pull @ part)).sum(axis=0)
            free_share = 1 - term.shortest / covariance.lengths[term.columns]
            by_column[term.columns] = -2 * variance * sums * free_share
            by_term.append(by_column[term.columns].sum())
        by_noise = (covariance.noise - self.least_noise) * np.trace(slope) / 2
        by_linear = covariance.linear * np.vdot(first, slope @ first) / 2
        return value, np.r_[by_noise, by_linear, by_variance, by_term, by_column]


def _squared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squared = (-2 * a) @ b.T
    squared += (a**2).sum(axis=1)[:, None]
    squared += (b**2).sum(axis=1)
    return np.maximum(squared, 0, out=squared)
