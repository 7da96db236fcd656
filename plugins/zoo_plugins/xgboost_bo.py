"""XGBoost, with nine settings under Bayesian optimization."""

from dataclasses import replace
from typing import Any

import numpy as np

from zoo.models.effort import by_effort
from zoo.tuning.member import Member
from zoo.tuning.search import Search
from zoo.tuning.tuned import EFFORT_TRIALS, Recipe, Tuned
from zoo_plugins.boosting import XGBoostRegressor
from zoo_plugins.recipes import follows_the_paper
from zoo_plugins.tree_model import by_size

PAPER_SPACE = {
    "n_estimators": (6000, 15_000, 1000),
    "learning_rate": (0.01, 1.0, "log"),
    "max_depth": (1, 14),
    "subsample": (0.5, 1.0),
    "params__colsample_bytree": (0.5, 1.0),
    "params__min_child_weight": (1, 10),
    "params__gamma": (0.0, 1.0),
    "params__reg_alpha": (0.0, 1.0),
    "params__reg_lambda": (0.0, 1.0),
}
PAPER_FOLDS, PAPER_TRIALS, PAPER_PATIENCE = 10, 500, 50


def scaled_space(y: np.ndarray) -> dict[str, Any]:
    """The nine settings, for so many plots. Penalties follow the target, whatever its unit."""
    n_plots, sd = len(y), float(np.std(y)) or 1.0
    return {
        "n_estimators": (10, by_size(None, n_plots, 200, 600)),
        "learning_rate": (0.015, 0.3, "log"),
        "max_depth": (1, by_size(None, n_plots, 7, 14)),
        "subsample": (0.4, 1.0),
        "params__colsample_bytree": (0.3, 1.0),
        "params__min_child_weight": (1, by_size(None, n_plots, 15, 100), "log"),
        "params__gamma": (1e-3 * sd**2, 3 * sd**2, "log"),
        "params__reg_alpha": (1e-3 * sd, 3 * sd, "log"),
        "params__reg_lambda": (0.1, 100.0, "log"),
    }


class XGBoostBORegressor(Tuned):
    """XGBoost, with nine settings tuned by Bayesian optimization.

    Parameters
    ----------
    recipe
        "paper" has the paper's bounds (6,000 to 15,000 trees), 10 folds, 500 trials and a patience
        of 50, and takes hours. "default" has bounds that follow the data, and takes shortcuts.
    n_trials
        By default 12, 40 or 120, by `effort`.

    The other parameters and the attributes are those of `zoo.Tuned`.
    """

    def __init__(
        self,
        *,
        recipe: str = "default",
        effort: str = "standard",
        optimizer: Any = "gp",
        n_trials: int | None = None,
        patience: int | None = None,
        time_limit: float | None = None,
        cv: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.recipe = recipe
        self.effort = effort
        self.optimizer = optimizer
        self.n_trials = n_trials
        self.patience = patience
        self.time_limit = time_limit
        self.cv = cv
        self.random_state = random_state

    def _recipe(self, y: np.ndarray) -> Recipe:
        paper = follows_the_paper(self.recipe)
        trials = by_effort(
            self.n_trials, self.effort, *([PAPER_TRIALS] * 3 if paper else EFFORT_TRIALS.values())
        )
        patience = PAPER_PATIENCE if paper and self.patience is None else self.patience
        search = Search(self.optimizer, trials, patience, self.time_limit, self.random_state)
        model = XGBoostRegressor(colsample=1.0, random_state=self.random_state)
        if paper:
            member = Member.of(model, PAPER_SPACE, len(y), shortcuts=False)
            return Recipe(member, search, PAPER_FOLDS if self.cv is None else self.cv, False)
        # On few plots, finer bins only cost time and fit noise.
        model.set_params(params__max_bin=min(256, by_size(None, len(y), 32, 512)))
        space = scaled_space(y)
        member = Member.of(model, space, len(y))
        start = {
            "params__colsample_bytree": 0.8,
            "params__min_child_weight": model.settings_for(len(y))["min_samples_leaf"],
            "params__gamma": 10 * space["params__gamma"][0],
            "params__reg_alpha": 10 * space["params__reg_alpha"][0],
            "params__reg_lambda": model.l2,
        }
        return Recipe(replace(member, start=member.start | start), search, self.cv, True)
