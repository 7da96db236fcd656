"""A model that searches its own settings inside `fit`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zoo.models.adapter import Model, adapt, default_name
from zoo.models.base import FrameRegressor
from zoo.models.parts import Part
from zoo.models.spaces import Space
from zoo.runtime.errors import InputError
from zoo.runtime.threads import one_blas_thread
from zoo.tuning.evaluator import Evaluator, Outcome, Request
from zoo.tuning.member import Member
from zoo.tuning.search import PlannedSearch, Search, Trial
from zoo.validation.folds import Folds, make_folds

INNER_FOLDS = 5
# The trials that each effort buys in a search of one model.
EFFORT_TRIALS = {"quick": 12, "standard": 40, "thorough": 120}


def search_folds(cv: Any, frame: pd.DataFrame, y: np.ndarray, seed: int | None) -> Folds:
    return make_folds(INNER_FOLDS if cv is None else cv, frame, y, seed=seed)


def searches(model: Any) -> bool:
    """Whether a model runs a search of ours inside `fit`."""
    return isinstance(model, FrameRegressor) and "n_trials" in model.get_params(deep=False)


@dataclass(frozen=True)
class Recipe:
    """What a tuned model searches, and how. A model with recipes of its own makes one."""

    member: Member
    search: Search
    cv: Any
    shortcuts: bool


class Tuned(FrameRegressor):
    """Any regressor, with the settings that do best on inner folds.

    Parameters
    ----------
    estimator
        A registered name or a regressor.
    space
        For each setting: `(low, high)`, `(low, high, "log")`, `(low, high, step)`, a list of
        choices, or an Optuna distribution. By default the model's own, less what you have set.
    optimizer
        "gp", "gjo", "tpe", "random", "grid", "mealpy:<Algorithm>", a plugin's name, or an
        Optuna sampler.
    n_trials, patience, time_limit
        The search ends after so many trials, so many in a row without a gain, or so many seconds.
        A search that the clock ends is not repeatable.
    cv
        The inner folds; by default five `InnerFolds`.
    shortcuts
        Start from the model's own settings, score every number of trees from one fit, and drop
        hopeless trials. Without, it is the textbook search of the mean RMSE of the folds.

    Attributes
    ----------
    best_estimator_, best_params_
        The winner, refitted on all rows, and its settings.
    best_rmse_
        Its RMSE on the inner folds. Having been chosen on them, it flatters.
    history_, study_
        The trials, as a table and as an Optuna study.
    out_of_fold_
        For each fold, the predictions of the trial that won on the other folds.
    """

    _not_stored = ("study_", "out_of_fold_")

    def __init__(
        self,
        estimator: Model = "lightgbm",
        *,
        space: Space | None = None,
        optimizer: Any = "gp",
        n_trials: int = 50,
        patience: int | None = None,
        time_limit: float | None = None,
        cv: Any = None,
        shortcuts: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.optimizer = optimizer
        self.n_trials: Any = n_trials  # a subclass may leave it to its recipe
        self.patience = patience
        self.time_limit = time_limit
        self.cv = cv
        self.shortcuts = shortcuts
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.best_estimator_.reserved_columns if hasattr(self, "best_estimator_") else ()

    def _recipe(self, y: np.ndarray) -> Recipe:
        model = adapt(self.estimator, self.random_state)
        member = Member.of(model, self.space, len(y), self.shortcuts)
        if not member.space and not member.counts:
            raise InputError(
                f"The model {default_name(self.estimator)!r} has no setting left to search. Choose "
                "another or, in Python, give a space such as {'alpha': (0.001, 10.0, 'log')}."
            )
        search = Search(
            self.optimizer, self.n_trials, self.patience, self.time_limit, self.random_state
        )
        return Recipe(member, search, self.cv, self.shortcuts)

    def planned_search(self, frame: pd.DataFrame, y: np.ndarray) -> PlannedSearch:
        recipe = self._recipe(y)
        member, folds = recipe.member, recipe.cv if isinstance(recipe.cv, int) else None
        return PlannedSearch({"tuned": member}, recipe.search, recipe.shortcuts, folds)

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        recipe = self._recipe(y)
        member, folds = recipe.member, search_folds(recipe.cv, frame, y, self.random_state)
        trials = _Trials(Evaluator(frame, y, folds), member, recipe.shortcuts)
        start = member.start if recipe.shortcuts else None
        with one_blas_thread():
            self.history_, self.study_ = recipe.search.run(member.space, trials.evaluate, start)
            assert trials.best is not None
            self.best_params_, self.best_rmse_ = trials.best.settings, trials.best_rmse
            model = member.with_settings(self.best_params_)
            self.best_estimator_ = model.fit(folds.marked(frame), y)
        self.out_of_fold_ = trials.evaluator.held_out.chosen_elsewhere(trials.complete)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.best_estimator_.predict(frame)

    def parts(self) -> list[Part]:
        return [Part(self.best_estimator_)]


class _Trials:
    def __init__(self, evaluator: Evaluator, member: Member, shortcuts: bool) -> None:
        self.evaluator, self.member, self.shortcuts = evaluator, member, shortcuts
        self.best: Outcome | None = None
        self.best_rmse = math.inf
        self.complete: list[np.ndarray] = []

    def evaluate(self, batch: list[dict[str, Any]]) -> list[Trial]:
        rival = self.best if self.shortcuts else None
        requests = [Request(self.member, settings, rival) for settings in batch]
        return [self._record(outcome) for outcome in self.evaluator.run(requests)]

    def _record(self, outcome: Outcome) -> Trial:
        held_out = self.evaluator.held_out
        rmse = (held_out.rmse if self.shortcuts else held_out.mean_fold_rmse)(outcome.predictions)
        if outcome.state == "complete":
            self.complete.append(outcome.predictions)
            if rmse < self.best_rmse:
                self.best, self.best_rmse = outcome, rmse
        return Trial(
            outcome.settings, rmse, self.best_rmse, outcome.state, outcome.folds, outcome.error
        )
