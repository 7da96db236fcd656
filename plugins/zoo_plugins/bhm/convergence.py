"""Split R-hat, and bulk and tail effective sample sizes.

They are the rank-normalised ones of Vehtari et al. (2021, Bayesian Analysis 16:667).
"""

import numpy as np
import pandas as pd
from scipy import fft, special

from zoo.runtime.tasks import map_on_threads

MOST_RHAT, LEAST_ESS = 1.01, 400
_AT_A_TIME = 8  # parameters, whose draws then stay in the cache


def convergence(draws: np.ndarray) -> pd.DataFrame:
    """`rhat`, `ess_bulk` and `ess_tail` for each parameter of (chain, draw, parameter)."""
    parts = np.array_split(draws, -(-draws.shape[-1] // _AT_A_TIME), axis=-1)
    found = np.hstack([*(map_on_threads if len(parts) > 1 else map)(_of_part, parts)])
    return pd.DataFrame(found.T, columns=["rhat", "ess_bulk", "ess_tail"])


def failing(table: pd.DataFrame) -> pd.Series:
    least = table[["ess_bulk", "ess_tail"]].min(axis=1)
    return ~((table["rhat"] <= MOST_RHAT) & (least >= LEAST_ESS))


def _of_part(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1).copy()
    normal, ordered = _normal_scores(halves)
    low, middle, high = np.quantile(ordered, [0.05, 0.5, 0.95], axis=1)[..., None, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        rhat = np.maximum(_rhat(normal), _rhat(_normal_scores(np.abs(halves - middle))[0]))
        tails = [_ess((halves <= end).astype(np.float32)) for end in (low, high)]
        return np.array([rhat, _ess(normal), np.minimum(*tails)])


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And each parameter's values in order. Ties are too rare to need shared ranks."""
    flat = values.reshape(len(values), -1)
    order, scores = flat.argsort(axis=1), np.empty(flat.shape, np.float32)
    quantiles = special.ndtri((np.arange(flat.shape[1]) + 5 / 8) / (flat.shape[1] + 1 / 4))
    np.put_along_axis(scores, order, quantiles[None], axis=1)
    return scores.reshape(values.shape), np.take_along_axis(flat, order, axis=1)


def _variances(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within chains, and of the whole posterior."""
    within = values.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / values.shape[2]) + values.mean(axis=2).var(axis=1, ddof=1)


def _rhat(values: np.ndarray) -> np.ndarray:
    within, whole = _variances(values)
    return np.sqrt(whole / within)


def _ess(values: np.ndarray) -> np.ndarray:
    count, length = values[0].size, values.shape[2]
    size = fft.next_fast_len(2 * length, real=True)
    spectra = fft.rfft(values - values.mean(axis=2, keepdims=True), size)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    covariances = fft.irfft(power, size)[:, : length - length % 2] / length
    within, whole = _variances(values)
    correlations = 1 - (within[:, None] - covariances) / whole[:, None]
    correlations[:, 0] = 1
    # Geyer's rule: sums of neighbouring lags count while they are positive, and never rise.
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    time = 2 * pairs.clip(0).sum(axis=1, dtype=float) - 1
    return count / np.maximum(time, 1 / np.log10(count))
