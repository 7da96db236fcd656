"""Where the validation's error holds: the area of applicability.

The method is that of Meyer and Pebesma (2021, Methods in Ecology and Evolution 12:1620).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from zoo.models.encoding import Encoder
from zoo.runtime.errors import InputError, choices
from zoo.validation.splitters import Split

APPLICABILITY_COLUMNS = ("dissimilarity", "applicable")
_MOST_PLOTS_FOR_PAIRS = 2000


@dataclass(frozen=True, eq=False)
class Applicability:
    """The plots in the space of the features, and how far from them validation has tested.

    Attributes
    ----------
    points, scales
        The plots' encoded features, and for each column the factor that standardises and weights
        it, and makes the mean distance between plots 1.
    threshold
        The largest dissimilarity that is inside.
    plots_outside
        The share of held-out plots that were themselves beyond it.
    """

    encoder: Encoder
    points: np.ndarray
    scales: np.ndarray
    threshold: float
    plots_outside: float

    @classmethod
    def learn(
        cls,
        encoder: Encoder,
        frame: pd.DataFrame,
        weights: Mapping[str, float],
        splits: Sequence[Split],
    ) -> Applicability:
        features = encoder.schema.features
        for name in weights.keys() - set(features):
            raise InputError(f"The weights name {name!r}, no feature. {choices(name, features)}")
        points = encoder.matrix(frame, np.float32)
        spread = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0, dtype=float), np.inf)
        scales = np.fmax([weights.get(name, 0) for name in encoder.sources], 0) / spread
        scales = scales if scales.any() else 1 / spread
        sample = np.random.default_rng(0).permutation(points)[:_MOST_PLOTS_FOR_PAIRS]
        scales /= pdist(sample * scales).mean() or 1

        held_out = np.full(len(points), np.nan)
        for train, test in splits:
            if np.isnan(held_out[test]).any():  # repeats add nothing
                held_out[test] = _nearest(points[train], scales).distances(points[test])
        held_out = held_out[~np.isnan(held_out)]
        low, high = np.percentile(held_out, [25, 75])
        threshold = float(min(high + 1.5 * (high - low), held_out.max()))
        return cls(encoder, points, scales, threshold, float(np.mean(held_out > threshold)))

    def at(self, frame: pd.DataFrame) -> np.ndarray:
        """The dissimilarity, and 1 or 0 for inside or outside, as (output, row).

        A class that no plot had is outside. So is a gap in a feature that every plot had, which
        has no dissimilarity.
        """
        schema = self.encoder.schema
        dissimilarity = self._plots.distances(self.encoder.matrix(frame, np.float32))
        gaps = ~np.isfinite(schema.numbers(frame))
        if gaps.any():
            dissimilarity[np.delete(gaps, self.encoder.marked, axis=1).any(axis=1)] = np.nan
        return np.array([dissimilarity, (dissimilarity <= self.threshold) & ~schema.unseen(frame)])

    @cached_property
    def _plots(self) -> Any:
        return _nearest(self.points, self.scales)


def _nearest(points: np.ndarray, scales: np.ndarray) -> Any:
    from zoo.uncertainty.nearest import Nearest  # numba is slow to import

    return Nearest(points, scales)
