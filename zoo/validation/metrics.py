"""Scores of predictions against observations."""

from typing import Any

import numpy as np

METRICS = ("rmse", "mae", "bias", "r2", "pearson_r", "relative_rmse", "relative_bias", "mape")


def scores(observed: Any, predicted: Any) -> dict[str, float]:
    """Every metric in `METRICS`. One that is undefined for the data is NaN.

    Bias is predicted minus observed. R² is one minus the squared error over the observed
    variance, so it can be negative. The relative scores are percentages of the observed mean.
    MAPE is a percentage too, over the observations that are not zero.
    """
    observed, predicted = np.asarray(observed, float), np.asarray(predicted, float)
    errors = predicted - observed
    rmse, bias = np.sqrt(np.mean(errors**2)), errors.mean()
    covariance = np.mean((observed - observed.mean()) * (predicted - predicted.mean()))
    varies = np.ptp(predicted) > 0
    nonzero = observed != 0
    values = (
        rmse,
        np.abs(errors).mean(),
        bias,
        1 - _ratio(rmse**2, observed.var()),
        _ratio(covariance, observed.std() * predicted.std() * varies),
        100 * _ratio(rmse, abs(observed.mean())),
        100 * _ratio(bias, abs(observed.mean())),
        100 * _ratio(np.abs(errors[nonzero] / observed[nonzero]).sum(), nonzero.sum()),
    )
    return dict(zip(METRICS, map(float, values), strict=True))


def coverage(observed: Any, lower: Any, upper: Any) -> float:
    """The share of observations within their intervals, bounds included."""
    return float(np.mean((lower <= observed) & (observed <= upper)))


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else np.nan
