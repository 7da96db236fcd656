"""What our samplers share. Each proposal follows from the seed and the earlier trials alone."""

from typing import Any
from zlib import crc32

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.search_space import intersection_search_space
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from zoo.models.spaces import Distributions, Space, as_distributions
from zoo_optimizers.box import Box


class BoxSampler(BaseSampler):
    """An Optuna sampler that proposes points of the unit cube.

    It keeps no state that matters, so a study that is loaded again goes on where it stopped.

    Parameters
    ----------
    search_space
        By default the settings that all complete trials share. Until there is one, it is random.
    """

    def __init__(self, *, seed: int | None = None, search_space: Space | None = None) -> None:
        self.seed = np.random.SeedSequence(seed).entropy
        self.search_space = None if search_space is None else as_distributions(search_space)

    def propose(self, box: Box, points: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """The next point, given each earlier trial's point and loss, in order.

        A loss is NaN while its trial runs, and infinite if it failed. A setting that a trial
        has not drawn is NaN.
        """
        raise NotImplementedError

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=stream))

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Distributions:
        space = self.search_space or intersection_search_space(study.get_trials(deepcopy=False))
        return {name: each for name, each in space.items() if not each.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Distributions
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        box, earlier = Box(search_space), study.get_trials(deepcopy=False)[: trial.number]
        sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        points, losses = (
            box.points([each.params for each in earlier]),
            np.full(len(earlier), np.nan),
        )
        for place, each in enumerate(earlier):
            if each.state == TrialState.COMPLETE and each.value is not None:
                losses[place] = sign * each.value
            elif each.state.is_finished():
                losses[place] = np.inf
        return box.settings(self.propose(box, points, losses))

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        share = self.random(trial.number, crc32(param_name.encode())).random(1)
        return Box({param_name: param_distribution}).settings(share)[param_name]


def population_for(n_trials: int, fewest: int) -> int:
    """Enough agents for five moves after the start, as far as that gives a sensible pack."""
    return int(np.clip(n_trials // 6, fewest, 20))
