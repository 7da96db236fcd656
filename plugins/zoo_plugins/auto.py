"""The default model: a blend across families, with kriged residuals where they help."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import GROUP, PLACE, Schema, has_place
from zoo.models.base import FrameRegressor, ground_of
from zoo.models.effort import by_effort
from zoo.models.parts import Part
from zoo.models.spaces import Space
from zoo.runtime.errors import InputError
from zoo.tuning.member import TREES, Member
from zoo.tuning.search import PlannedSearch
from zoo.uncertainty.kriging import Kriging, krige_if_it_helps
from zoo.validation.folds import Folds
from zoo.validation.held_out import HeldOut
from zoo.validation.loop import lower_limit
from zoo_optimizers.ensemble import Ensemble, EnsembleRecipe
from zoo_plugins.baselines import CoordinatesRegressor
from zoo_plugins.bhm.model import BHMRegressor
from zoo_plugins.boosting import CatBoostRegressor, LightGBMRegressor
from zoo_plugins.forests import ExtraTreesRegressor
from zoo_plugins.gaussian_process import GaussianProcessRegressor
from zoo_plugins.linear import LinearRegressor
from zoo_plugins.spatial_boosting import SpatialBoostingRegressor
from zoo_plugins.tree_model import by_size

# On fewer, it would get a share of the blend without earning it, and leave edges in the map.
FEWEST_PLOTS_TO_SPLIT_ON_PLACE = 2000
# The plots that a member trains on at most, at each effort.
MOST_PLOTS = (30_000, 100_000, 1_000_000)
_NEIGHBOURS = 8


class AutoRegressor(Ensemble):
    """A blend of linear, Gaussian process and tree models, with kriged residuals if they help.

    Parameters
    ----------
    place
        Whether to use `_x` and `_y` if `X` has them. Predicting then needs them too.
    n_trials
        The first trial is the portfolio, and the others search LightGBM's settings. By default
        1, 4 or 24, by `effort`.
    most_plots
        Of more plots, each member trains on a random sample of so many, and
        `coordinates` joins them with all. By default 30,000, 100,000 or 1,000,000, by `effort`.

    The other parameters and attributes are those of `zoo_optimizers.Ensemble`.

    Attributes
    ----------
    kriging_
        The kriging of the blend's out-of-fold residuals, or None if inner folds showed no gain.
    """

    def __init__(
        self,
        *,
        effort: str = "standard",
        place: bool = True,
        most_plots: int | None = None,
        optimizer: Any = "gp",
        n_trials: int | None = None,
        patience: int | None = None,
        time_limit: float | None = None,
        cv: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.effort = effort
        self.place = place
        self.most_plots = most_plots
        self.optimizer = optimizer
        self.n_trials = n_trials
        self.patience = patience
        self.time_limit = time_limit
        self.cv = cv
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        kriged = PLACE if getattr(self, "kriging_", None) else ()
        return tuple(dict.fromkeys([*kriged, *super().reserved_columns]))

    def _recipe(self, frame: pd.DataFrame) -> EnsembleRecipe:
        search = self._search(by_effort(self.n_trials, self.effort, 1, 4, 24))
        most = by_effort(self.most_plots, self.effort, *MOST_PLOTS)
        if not (isinstance(most, int | np.integer) and most >= 100):
            raise InputError(f"most_plots cannot be {most!r}. Give a whole number from 100.")
        members = _portfolio(min(len(frame), int(most)), self._uses_place(frame), self.random_state)
        if GROUP in frame and 1 < frame[GROUP].nunique() <= len(frame) / 2:
            # A blend takes only its means, which a short chain gives.
            brief = {"chains": 1, "draws": 200, "warmup": 50, "doublings": None}
            model = BHMRegressor(random_state=self.random_state).set_params(**brief)
            members["bhm"] = Member.of(model, {}, len(frame))
        if len(frame) <= most:
            return EnsembleRecipe(members, search)
        # Each number of trees that is scored holds a prediction for every plot.
        members = {
            name: replace(each, counts=each.counts[::-3][::-1], most_plots=int(most))
            for name, each in members.items()
        }
        if self._uses_place(frame):  # it gives the fine detail that a sample lacks
            members["coordinates"] = Member.of(CoordinatesRegressor(_NEIGHBOURS), {}, len(frame))
        return EnsembleRecipe(members, search)

    def planned_search(self, frame: pd.DataFrame, y: np.ndarray) -> PlannedSearch:
        return replace(super().planned_search(frame, y), kriges=self._uses_place(frame))

    def _uses_place(self, frame: pd.DataFrame) -> bool:
        return self.place and has_place(frame)

    def _fit_on(
        self, recipe: EnsembleRecipe, frame: pd.DataFrame, y: np.ndarray, folds: Folds
    ) -> None:
        super()._fit_on(recipe, frame, y, folds)
        self.kriging_ = None
        if not self._uses_place(frame):
            return
        held_out = HeldOut.of(folds, y)
        rows, first = np.unique(held_out.rows, return_index=True)
        residuals = y[rows] - self.out_of_fold_[rows]
        points = ground_of(frame.iloc[rows], self.crs_)
        if kriged := krige_if_it_helps(points, residuals, held_out.fold[first]):
            self.kriging_, estimates = kriged
            self.out_of_fold_[rows] = np.maximum(
                self.out_of_fold_[rows] + estimates, lower_limit(y)
            )

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return super()._predict(frame) + sum(part.model.predict(frame) for part in self._kriged())

    def parts(self) -> list[Part]:
        return super().parts() + self._kriged()

    def _kriged(self) -> list[Part]:
        return [Part(_KrigedResiduals(self.kriging_, self.crs_))] if self.kriging_ else []


@dataclass(frozen=True)
class _KrigedResiduals:
    kriging: Kriging
    crs: Any
    reserved_columns = PLACE
    schema_ = Schema((), {})

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.kriging.at(ground_of(X, self.crs))

    def refitted(self, X: pd.DataFrame, y: np.ndarray) -> _KrigedResiduals:
        return replace(self, kriging=self.kriging.among(ground_of(X, self.crs)))


def _portfolio(n_plots: int, place: bool, seed: int | None) -> dict[str, Member]:
    """Families that err differently. Only LightGBM, the quickest booster, is searched further."""

    def trees(at_100: int, at_100_000: int) -> Space:
        return {TREES: (10, by_size(None, n_plots, at_100, at_100_000))}

    # Forests cost the most in a map, and a blend averages their noise away.
    few_trees = by_size(None, n_plots, 100, 32)
    long_steps = by_size(None, n_plots, 0.05, 0.12)
    members: dict[str, tuple[FrameRegressor, Space | None]] = {
        "linear": (LinearRegressor(extrapolate=False), {}),
        "gaussian-process": (GaussianProcessRegressor(place=place, random_state=seed), {}),
        "extra-trees": (ExtraTreesRegressor(n_estimators=few_trees, random_state=seed), {}),
        "catboost": (
            CatBoostRegressor(learning_rate=long_steps, random_state=seed),
            trees(250, 500),
        ),
        "lightgbm": (LightGBMRegressor(random_state=seed), None),
    }
    if place and n_plots >= FEWEST_PLOTS_TO_SPLIT_ON_PLACE:
        members["spatial-boosting"] = SpatialBoostingRegressor(random_state=seed), trees(300, 1200)
    return {name: Member.of(model, space, n_plots) for name, (model, space) in members.items()}
