"""From a network's raw outputs to quantiles that cannot cross, and from those to any level."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

LEVELS = (0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975)
# The mean, then one for each level.
N_OUTPUTS = 1 + len(LEVELS)
_MEDIAN = LEVELS.index(0.5)


def _sums() -> np.ndarray:
    """As (step, level): each quantile is the median, and the steps that lead out to it."""
    steps, levels = np.indices((len(LEVELS), len(LEVELS)))
    above = (steps > _MEDIAN) & (levels >= steps)
    below = (steps < _MEDIAN) & (levels <= steps)
    # Raw outputs of zero then give about a normal distribution with an SD of 0.7.
    gaps = np.abs(np.insert(np.diff(ndtri(LEVELS)), _MEDIAN, 0))
    return ((above * 1.0 - below) * gaps[:, None]).astype(np.float32)


SUMS = _sums()


def quantiles_of(raw: Any, softplus: Callable[[Any], Any], sums: Any = SUMS) -> Any:
    """As (..., level), from arrays or tensors as (..., output)."""
    median = raw[..., :1] + raw[..., 1 + _MEDIAN, None]
    return median + softplus(raw[..., 1:]) @ sums


def weights_for(level: float) -> np.ndarray:
    """What gives any quantile from those at `LEVELS`: a line in normal scores, also past them."""
    scores, wanted = ndtri(LEVELS), ndtri(level)
    left = int(np.clip(np.searchsorted(scores, wanted) - 1, 0, len(LEVELS) - 2))
    share = (wanted - scores[left]) / (scores[left + 1] - scores[left])
    weights = np.zeros(len(LEVELS))
    weights[left : left + 2] = 1 - share, share
    return weights
