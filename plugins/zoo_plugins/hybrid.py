"""Four boosters, blended and tuned by Golden Jackal Optimization."""

from typing import Any

import pandas as pd

from zoo.models.adapter import adapt_all
from zoo.models.effort import by_effort
from zoo.tuning.member import Member
from zoo_optimizers.ensemble import Ensemble, EnsembleRecipe
from zoo_plugins.boosting import (
    AdaBoostRegressor,
    CatBoostRegressor,
    LightGBMRegressor,
    XGBoostRegressor,
)
from zoo_plugins.recipes import follows_the_paper

# The paper names these twelve settings. Its text gives no bounds, so these are ours.
_BOOSTER = {"max_depth": (3, 8), "learning_rate": (0.01, 0.3), "n_estimators": (50, 500)}
PAPER_SPACES = {
    "catboost": _BOOSTER,
    "xgboost": _BOOSTER,
    "lightgbm": _BOOSTER | {"params__num_leaves": (15, 127)},
    "adaboost": {"n_estimators": (50, 200), "learning_rate": (0.01, 1.0)},
}
# Ten jackals, which start once and move five times.
PAPER_TRIALS = 60


class HybridRegressor(Ensemble):
    """CatBoost, XGBoost, LightGBM and AdaBoost, blended under Golden Jackal Optimization.

    Parameters
    ----------
    recipe
        "paper" searches 4 weights and 12 settings as one vector, for the least mean RMSE of the
        folds, with the libraries' defaults otherwise. "default" takes the shortcuts of `Ensemble`.
    n_trials
        By default 4, 8 or 60, by `effort`. The paper's recipe has 60.

    The other parameters and the attributes are those of `zoo_optimizers.Ensemble`.
    """

    def __init__(
        self,
        *,
        recipe: str = "default",
        effort: str = "standard",
        optimizer: Any = "gjo",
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

    def _recipe(self, frame: pd.DataFrame) -> EnsembleRecipe:
        if follows_the_paper(self.recipe):
            members = {
                name: Member.of(model, PAPER_SPACES[name], len(frame), shortcuts=False)
                for name, model in _with_library_defaults(self.random_state).items()
            }
            trials = by_effort(self.n_trials, self.effort, *[PAPER_TRIALS] * 3)
            return EnsembleRecipe(members, self._search(trials), shortcuts=False)
        models = adapt_all([*PAPER_SPACES], self.random_state)
        members = {name: Member.of(model, None, len(frame)) for name, model in models.items()}
        return EnsembleRecipe(
            members, self._search(by_effort(self.n_trials, self.effort, 4, 8, 60))
        )


def _with_library_defaults(seed: int | None) -> dict[str, Any]:
    whole: dict[str, Any] = {"subsample": 1.0, "colsample": 1.0, "random_state": seed}
    catboost = {"bootstrap_type": "MVS", "subsample": None, "border_count": 254}
    return {
        "catboost": CatBoostRegressor(params=catboost, **whole),
        "xgboost": XGBoostRegressor(min_samples_leaf=1, l2=1.0, **whole),
        "lightgbm": LightGBMRegressor(
            min_samples_leaf=20, l2=0.0, params={"min_data_in_bin": 3}, **whole
        ),
        "adaboost": AdaBoostRegressor(
            max_depth=3, min_samples_leaf=1, max_features=1.0, loss="linear", random_state=seed
        ),
    }
