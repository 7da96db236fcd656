"""A weighted mean of models, whose weights and settings are tuned together."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from zoo.models.adapter import Models, adapt_all
from zoo.models.base import FrameRegressor
from zoo.models.effort import by_effort
from zoo.models.parts import Part, WeightedSum, at_most
from zoo.models.spaces import Space
from zoo.runtime.errors import InputError, choices, warn
from zoo.runtime.tasks import map_on_processes
from zoo.runtime.threads import one_blas_thread
from zoo.tuning.evaluator import Evaluator
from zoo.tuning.member import Member
from zoo.tuning.search import PlannedSearch, Search
from zoo.tuning.tuned import search_folds
from zoo.validation.folds import Folds
from zoo_optimizers.blending import SearchedWeights, SolvedWeights


@dataclass(frozen=True)
class EnsembleRecipe:
    """What an ensemble searches, and how. A model with recipes of its own makes one."""

    members: dict[str, Member]
    search: Search
    shortcuts: bool = True


class Ensemble(FrameRegressor):
    """A weighted mean of any regressors, with weights and settings tuned together.

    Parameters
    ----------
    members
        Registered names or regressors, as a list or by name.
    spaces
        Search spaces by member's name, in place of their own. A member with none stays as it is.
    n_trials
        By default 8, 24 or 72, by `effort`.
    shortcuts
        Those of `zoo.Tuned`. The weights are then solved on the kept out-of-fold predictions,
        shrunk toward equal, and each member's settings may come from another trial. Without, the
        optimizer searches the weights too.

    The other parameters, `best_rmse_`, `history_`, `study_` and `out_of_fold_` are as in
    `zoo.Tuned`.

    Attributes
    ----------
    weights_
        A Series by member. They are not negative, and sum to one.
    members_
        Those with a weight, refitted on all rows.
    best_params_
        Each member's settings.
    """

    _not_stored = ("study_", "out_of_fold_")

    def __init__(
        self,
        members: Models = ("linear", "extra-trees", "lightgbm"),
        *,
        spaces: Mapping[str, Space] | None = None,
        effort: str = "standard",
        optimizer: Any = "gjo",
        n_trials: int | None = None,
        patience: int | None = None,
        time_limit: float | None = None,
        cv: Any = None,
        shortcuts: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.members = members
        self.spaces = spaces
        self.effort = effort
        self.optimizer = optimizer
        self.n_trials = n_trials
        self.patience = patience
        self.time_limit = time_limit
        self.cv = cv
        self.shortcuts = shortcuts
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        members = getattr(self, "members_", {}).values()
        return tuple(dict.fromkeys(name for each in members for name in each.reserved_columns))

    def _recipe(self, frame: pd.DataFrame) -> EnsembleRecipe:
        models, spaces = adapt_all(self.members, self.random_state), self.spaces or {}
        for name in spaces.keys() - models.keys():
            raise InputError(f"spaces names {name!r}, which is no member. {choices(name, models)}")
        members = {
            name: Member.of(model, spaces.get(name), len(frame), self.shortcuts)
            for name, model in models.items()
        }
        search = self._search(by_effort(self.n_trials, self.effort, 8, 24, 72))
        return EnsembleRecipe(members, search, self.shortcuts)

    def _search(self, n_trials: int) -> Search:
        return Search(self.optimizer, n_trials, self.patience, self.time_limit, self.random_state)

    def planned_search(self, frame: pd.DataFrame, y: np.ndarray) -> PlannedSearch:
        recipe, folds = self._recipe(frame), self.cv if isinstance(self.cv, int) else None
        return PlannedSearch(recipe.members, recipe.search, recipe.shortcuts, folds)

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        recipe = self._recipe(frame)
        folds = search_folds(self.cv, frame, y, self.random_state)
        with one_blas_thread():
            self._fit_on(recipe, folds.marked(frame), y, folds)

    def _fit_on(
        self, recipe: EnsembleRecipe, frame: pd.DataFrame, y: np.ndarray, folds: Folds
    ) -> None:
        route = SolvedWeights if recipe.shortcuts else SearchedWeights
        blends = route(Evaluator(frame, y, folds), recipe.members)
        self.history_, self.study_ = recipe.search.run(blends.space, blends.evaluate, blends.start)
        assert blends.best is not None
        for name in recipe.members.keys() - blends.best.outcomes.keys():
            warn(f"The member {name!r} failed, and is left out. {blends.errors[name]}")
        self.best_rmse_, self.out_of_fold_ = blends.best_rmse, blends.out_of_fold()
        self.best_params_ = {name: each.settings for name, each in blends.best.outcomes.items()}
        weights = pd.Series(blends.best.weights, [*blends.best.outcomes], name="weight")
        self.weights_ = weights.reindex([*recipe.members], fill_value=0.0)
        names = list(weights.index[weights > 0])
        models = [recipe.members[name].with_settings(self.best_params_[name]) for name in names]
        self.most_plots_ = {name: recipe.members[name].most_plots for name in names}
        tasks = [*zip(models, self.most_plots_.values(), strict=True)]
        fitted = map_on_processes(partial(_refitted, frame, y), tasks, "Fitting")
        self.members_ = dict(zip(names, fitted, strict=True))
        self._blend = self._weighted()

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state({"most_plots_": {}} | state)
        self._blend = self._weighted()

    def parts(self) -> list[Part]:
        return [*self._blend.terms]

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self._blend.predict(frame)

    def _weighted(self) -> WeightedSum:
        return WeightedSum(
            [
                Part(model, self.weights_[name], name, self.most_plots_.get(name))
                for name, model in self.members_.items()
            ]
        )


def _refitted(
    frame: pd.DataFrame, y: np.ndarray, task: tuple[FrameRegressor, int | None]
) -> FrameRegressor:
    model, rows = task[0], at_most(task[1], np.arange(len(y)))
    with one_blas_thread():
        return model.fit(frame.iloc[rows], y[rows])
