"""The one search loop: ask and tell, in batches that do not depend on the number of cores."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from threading import Event
from typing import Any

import pandas as pd

from zoo.models.spaces import Distributions
from zoo.runtime.errors import InputError
from zoo.runtime.progress import progress
from zoo.tuning.member import Member
from zoo.tuning.optimizers import make_sampler

BATCH = 4


@dataclass(frozen=True)
class Trial:
    """A line of the history. `best` is the RMSE of what the search would return if it ended now."""

    settings: dict[str, Any]
    rmse: float
    best: float
    state: str
    fits: int
    error: str


@dataclass(frozen=True)
class Search:
    """An optimizer and when it stops."""

    optimizer: Any
    n_trials: int
    patience: int | None = None
    time_limit: float | None = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        patience = 1 if self.patience is None else self.patience
        for name, value in [("n_trials", self.n_trials), ("patience", patience)]:
            if not (isinstance(value, Integral) and value > 0):
                raise InputError(f"{name} cannot be {value!r}. Give a whole number from 1.")

    def run(
        self,
        space: Distributions,
        evaluate: Callable[[list[dict[str, Any]]], list[Trial]],
        start: dict[str, Any] | None = None,
    ) -> tuple[pd.DataFrame, Any]:
        """The history and the Optuna study. The first trial is `start`, if there is one."""
        sampler = make_sampler(self.optimizer, space, self.n_trials, self.seed)
        study, deadline = _new_study(sampler), time.monotonic() + (self.time_limit or math.inf)
        if start and not hasattr(sampler, "n_points"):  # a grid has no trial to spare
            study.enqueue_trial(start)
        population = getattr(sampler, "population", BATCH)
        total = min(self.n_trials, getattr(sampler, "n_points", self.n_trials)) if space else 1
        trials: list[Trial] = []
        # A sampler that has tried everything calls this, which Optuna allows only in its own loop.
        study.stop = (exhausted := Event()).set
        with progress("Searching", total) as advance:
            while (left := self._left(trials, total, deadline)) and not exhausted.is_set():
                # The start runs alone, so that the next trials have a rival to be dropped against.
                size = 1 if start is not None and not trials else getattr(sampler, "batch", BATCH)
                size = min(size, left, population - len(trials) % population)
                asked = [study.ask(space) for _ in range(size)]
                for own, trial in zip(asked, evaluate([t.params for t in asked]), strict=True):
                    _tell(study, own, trial)
                    trials.append(trial)
                    advance()
        del study.stop
        if not math.isfinite(trials[-1].best):
            raise InputError(f"All {len(trials)} trials failed. The first: {trials[0].error}")
        return _history(trials, population), study

    def _left(self, trials: list[Trial], total: int, deadline: float) -> int:
        if trials and time.monotonic() > deadline:
            return 0
        if self.patience and trials:
            bests = [trial.best for trial in trials]
            total = min(total, bests.index(bests[-1]) + 1 + self.patience)
        return max(0, total - len(trials))


@dataclass(frozen=True)
class PlannedSearch:
    """What a model's `planned_search(frame, y)` tells a dry run. Unset folds follow the study's."""

    members: dict[str, Member]
    search: Search
    shortcuts: bool
    n_folds: int | None = None
    kriges: bool = False


def _new_study(sampler: Any) -> Any:
    import optuna

    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.WARNING)  # it announces each new study
    try:
        return optuna.create_study(sampler=sampler)
    finally:
        optuna.logging.set_verbosity(before)


def _tell(study: Any, own: Any, trial: Trial) -> None:
    from optuna.trial import TrialState

    if trial.state == "failed":
        study.tell(own, state=TrialState.FAIL)
    else:  # a dropped trial's estimate too, or the sampler would go there again
        study.tell(own, trial.rmse)


def _history(trials: list[Trial], population: int) -> pd.DataFrame:
    facts = pd.DataFrame(map(vars, trials)).replace(math.inf, math.nan)
    facts.insert(0, "trial", facts.index)
    facts.insert(1, "generation", facts.index // population)
    settings = pd.DataFrame([trial.settings for trial in trials], index=facts.index)
    return pd.concat([facts.drop(columns=["settings", "error"]), settings, facts["error"]], axis=1)
