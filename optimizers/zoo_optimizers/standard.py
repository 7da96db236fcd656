"""Random search, a grid, and Optuna's tree-structured Parzen estimator."""

import math
import warnings

import numpy as np
from optuna.samplers import TPESampler

from zoo.models.spaces import Space
from zoo_optimizers.box import Box
from zoo_optimizers.sampler import BoxSampler


def tpe(seed: int | None = None) -> TPESampler:
    """Settings are modelled jointly, and the trials of a batch keep apart."""
    with warnings.catch_warnings(action="ignore"):  # some releases call both experimental
        return TPESampler(seed=seed, multivariate=True, constant_liar=True)


class RandomSampler(BoxSampler):
    """Uniform over each range, or over its logarithm."""

    def propose(self, box: Box, points: np.ndarray, losses: np.ndarray) -> np.ndarray:
        return self.random(len(points)).random(len(box))


class GridSampler(BoxSampler):
    """The coarsest even grid with `n_trials` points or more, in a seeded order.

    Attributes
    ----------
    n_points
        The size of the grid. A search ends when it has tried them all.
    """

    def __init__(self, search_space: Space, *, n_trials: int = 50, seed: int | None = None) -> None:
        super().__init__(seed=seed, search_space=search_space)
        axes = {k: v for k, v in Box(self.search_space or {}).axes.items() if v.size > 1}.values()
        counts = [len(axis.choices) or 2 for axis in axes]
        while math.prod(counts) < n_trials and (
            open_axes := [place for place, axis in enumerate(axes) if counts[place] < axis.size]
        ):
            counts[min(open_axes, key=counts.__getitem__)] += 1
        self.levels = [axis.levels(count) for axis, count in zip(axes, counts, strict=True)]
        self.n_points = math.prod(map(len, self.levels))

    def propose(self, box: Box, points: np.ndarray, losses: np.ndarray) -> np.ndarray:
        random, tried = self.random(0), {each.round(9).tobytes() for each in points}
        for _ in range(100 * (len(points) + 1)):
            point = np.array([levels[random.integers(len(levels))] for levels in self.levels])
            if point.round(9).tobytes() not in tried:
                break
        return point
