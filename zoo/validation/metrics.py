"""Scores of predictions against observations, and their bootstrap intervals."""

from typing import Any

import numpy as np

METRICS = ("rmse", "mae", "bias", "r2", "pearson_r", "relative_rmse", "relative_bias", "mape")
RESAMPLES = 1000
_MOST_UNITS = 1000


def scores(observed: Any, predicted: Any) -> dict[str, float]:
    """`rmse`, `mae`, `bias`, `r2`, `pearson_r`, `relative_rmse`, `relative_bias` and `mape`.

    One that is undefined for the data is NaN.

    Bias is predicted minus observed. R² is one minus the squared error over the observed
    variance, so it can be negative. The relative scores are percentages of the observed mean.
    MAPE is a percentage too, over the observations that are not zero.
    """
    return scores_from(score_terms(observed, predicted).sum(axis=1))


def score_intervals(
    observed: Any, predicted: Any, units: Any = None, level: float = 0.9
) -> dict[str, float]:
    """`rmse_lower`, `rmse_upper` and so on: percentiles over resamples of the rows.

    Rows that share a number in `units` are drawn together.
    """
    terms, random = score_terms(observed, predicted), np.random.default_rng(0)
    units = np.unique(np.arange(terms.shape[1]) if units is None else units, return_inverse=True)[1]
    # Random batches of many units vary as the units do, and are quicker to draw.
    batches = (random.permutation(units.max() + 1) % _MOST_UNITS)[units]
    sums = np.array([np.bincount(batches, term) for term in terms])
    count = sums.shape[1]
    copies = random.multinomial(count, np.full(count, 1 / count), RESAMPLES)
    bounds: dict[str, float] = {}
    for name, values in zip(METRICS, _metrics(np.einsum("tu,ru->tr", sums, copies)), strict=True):
        values = values[np.isfinite(values) & (count > 1)]
        ends = (
            np.quantile(values, [(1 - level) / 2, (1 + level) / 2]) if len(values) else [np.nan] * 2
        )
        bounds |= {f"{name}_lower": float(ends[0]), f"{name}_upper": float(ends[1])}
    return bounds


def score_terms(observed: Any, predicted: Any, centres: Any = None) -> np.ndarray:
    """What every score is a function of the sums of, as (term, row).

    Sums add up across batches that share their `centres`: a typical value of each of the two.
    """
    observed, predicted = np.asarray(observed, float), np.asarray(predicted, float)
    centres = (np.median(observed), np.median(predicted)) if centres is None else centres
    errors, a, b = predicted - observed, observed - centres[0], predicted - centres[1]
    nonzero = observed != 0
    relative = np.abs(errors / np.where(nonzero, observed, np.inf))
    return np.array(
        [
            *(np.ones(len(errors)), observed, errors, np.abs(errors), errors**2),
            *(a, b, a * a, b * b, a * b, nonzero, relative),
        ]
    )


def scores_from(sums: np.ndarray) -> dict[str, float]:
    return dict(zip(METRICS, map(float, _metrics(sums)), strict=True))


def coverage(observed: Any, lower: Any, upper: Any) -> float:
    """The share of observations within their intervals, bounds included."""
    return float(np.mean((lower <= observed) & (observed <= upper)))


def _metrics(sums: np.ndarray) -> tuple[np.ndarray, ...]:
    mean, bias, mae, mse, a, b, aa, bb, ab, nonzero, relative = sums[1:] / sums[0]
    variances = [np.where(xx - x * x > 1e-12 * xx, xx - x * x, 0) for x, xx in [(a, aa), (b, bb)]]
    return (
        np.sqrt(mse),
        mae,
        bias,
        1 - _ratio(mse, variances[0]),
        _ratio(ab - a * b, np.sqrt(variances[0] * variances[1])),
        100 * _ratio(np.sqrt(mse), np.abs(mean)),
        100 * _ratio(bias, np.abs(mean)),
        100 * _ratio(relative, nonzero),
    )


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator != 0, denominator, np.nan)
