"""Heights for the trees that have none: one curve, raised or lowered for each plot."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from zoo.runtime.errors import InputError, warn
from zoo.sensors.allometry.errors import Errors
from zoo.sensors.allometry.regression import FEWEST_TREES, design, fit_best, loadings

FORMS = [("ln(D)",), ("ln(D)", "ln(D)^2")]
_MOST_TALLER = 1.5  # than the tallest measured tree


@dataclass(frozen=True)
class _Curve:
    """A random-intercept fit. `trust` is how far each plot's own trees count, from 0 to 1."""

    coefficients: np.ndarray
    covariance: np.ndarray
    tree_variance: float
    plot_variance: float
    trust: np.ndarray
    plot_means: np.ndarray


def fill_heights(
    D: np.ndarray, H: np.ndarray, gaps: np.ndarray, plot: np.ndarray, label: str
) -> tuple[np.ndarray, Errors, str]:
    """The heights with the gaps filled, their errors, and the curve in words."""
    known = np.flatnonzero(H > 0)
    if len(known) < FEWEST_TREES:
        raise InputError(
            f"{label} has {len(known)} heights, and a height curve needs {FEWEST_TREES}. Name "
            "their column with --height, give a published curve with --height-equation, or use an "
            "--equation without H."
        )
    fit = fit_best(FORMS, {"D": D[known]}, H[known], f"The trees with a height in {label}")
    X = design(fit.terms, {"D": D[known]})
    curve = _with_plot_effects(X, np.log(H[known]), plot[known], plot.max() + 1)

    rows = np.flatnonzero(gaps)
    low, high = fit.diameters
    if beyond := np.count_nonzero((D[rows] > 1.5 * high) | (D[rows] < low / 1.5)):
        warn(
            f"{beyond} trees get a height far outside the {low:.3g} to {high:.3g} cm at which "
            "heights were measured. Measure some of that size, or give --height-equation."
        )
    X = design(fit.terms, {"D": _on_the_rising_side(D[rows], curve.coefficients, low, high)})
    trust, means = curve.trust[plot[rows]], curve.plot_means[plot[rows]]
    X -= trust[:, None] * means[:, :-1]
    of_plot = curve.plot_variance * (1 - trust)
    logs = X @ curve.coefficients + trust * means[:, -1]
    filled = H.copy()
    filled[rows] = np.exp(logs + (curve.tree_variance + of_plot) / 2).clip(
        max=_MOST_TALLER * H[known].max()
    )

    def spread(values: np.ndarray) -> np.ndarray:
        whole = np.zeros(len(D))
        whole[rows] = values
        return whole

    errors = Errors(
        np.expm1(curve.tree_variance) * gaps,
        [spread(of_plot**0.5)],
        [(spread(each), None) for each in loadings(X, curve.covariance)],
    )
    slopes = zip(curve.coefficients[1:], fit.terms, strict=True)
    words = (
        f"ln(H) = {curve.coefficients[0]:.4g}{''.join(f' {b:+.4g} {term}' for b, term in slopes)}, "
        f"fitted on {len(known):,} trees (SD {curve.tree_variance**0.5:.3f} for trees and "
        f"{curve.plot_variance**0.5:.3f} for plots)"
    )
    return filled, errors, words


def _on_the_rising_side(
    D: np.ndarray, coefficients: np.ndarray, low: float, high: float
) -> np.ndarray:
    """A parabola turns, but thicker trees do not get shorter: it is held level from there on."""
    if len(coefficients) < 3:
        return D
    turn = np.exp(np.clip(-coefficients[1] / (2 * coefficients[2]), -9, 9))
    return D.clip(max=max(turn, low)) if coefficients[2] < 0 else D.clip(min=min(turn, high))


def _with_plot_effects(X: np.ndarray, y: np.ndarray, plot: np.ndarray, n_plots: int) -> _Curve:
    """Restricted maximum likelihood, over the ratio of the two variances, from the plots' means."""
    both, freedom = np.column_stack([X, y]), len(y) - X.shape[1]
    counts = np.bincount(plot, minlength=n_plots)
    means = np.column_stack([np.bincount(plot, each, n_plots) for each in both.T])
    means = means / counts.clip(1)[:, None]
    products = both.T @ both

    def solve(ratio: float) -> tuple[float, _Curve]:
        trust = counts * ratio / (1 + counts * ratio)
        weighted = products - means.T @ (means * (counts * trust)[:, None])
        gram, moments = weighted[:-1, :-1], weighted[:-1, -1]
        coefficients = np.linalg.solve(gram, moments)
        variance = max((weighted[-1, -1] - moments @ coefficients) / freedom, 1e-12)
        deviance = freedom * np.log(variance) + np.log1p(counts * ratio).sum()
        covariance = variance * np.linalg.inv(gram)
        curve = _Curve(coefficients, covariance, variance, variance * ratio, trust, means)
        return deviance + np.linalg.slogdet(gram)[1], curve

    if np.count_nonzero(counts) < 2 or counts.max() < 2:  # the two variances cannot be told apart
        return solve(0)[1]
    best = minimize_scalar(lambda log: solve(np.exp(log))[0], bounds=(-12, 5), method="bounded")
    return solve(np.exp(best.x))[1]
