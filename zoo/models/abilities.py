"""What a model may offer beyond `fit` and `predict`. Harnesses ask for these, never for names."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeGuard, runtime_checkable

import numpy as np
import pandas as pd

from zoo.models.posterior import Posterior
from zoo.models.spaces import Space
from zoo.models.trial_fold import TrialFold


@runtime_checkable
class ReadsReserved(Protocol):
    """Gets these reserved columns in `X`, such as `("_x", "_y")`. Others never see them."""

    reserved_columns: tuple[str, ...]


class GivesIntervals(Protocol):
    def predict_interval(self, X: Any, level: float) -> pd.DataFrame:
        """The columns `prediction`, `lower` and `upper`. `Calibrated` corrects their width."""


def gives_intervals(model: object) -> TypeGuard[GivesIntervals]:
    # `isinstance` would ask the class, but a wrapper has the method only if what it wraps does.
    return hasattr(model, "predict_interval")


@runtime_checkable
class GivesTrees(Protocol):
    def trees(self) -> Any:
        """The fitted library model that makes this one's predictions from the same `X`."""


class Searchable(Protocol):
    def search_space(self, n_plots: int) -> Space:
        """The settings worth searching on so many plots, and their ranges."""


def is_searchable(model: object) -> TypeGuard[Searchable]:
    return hasattr(model, "search_space")


class ScoresStages(Protocol):
    """A plain regressor has this if it has scikit-learn's `n_estimators` and `staged_predict`."""

    def predict_stages(self, fold: TrialFold, counts: Sequence[int]) -> Iterable[np.ndarray]:
        """Train once, and give the test rows' predictions after each of so many trees.

        A generator that trains as it goes can be stopped early. An array has it all at once.
        """


def scores_stages(model: object) -> TypeGuard[ScoresStages]:
    return hasattr(model, "predict_stages")


@runtime_checkable
class KeepsOutOfFold(Protocol):
    """Validates inside `fit`, and keeps the result so that nobody fits those folds again."""

    # One prediction for each training row, made and chosen without it. NaN if it was not tested.
    out_of_fold_: np.ndarray


@runtime_checkable
class Composite(Protocol):
    def parts(self) -> Sequence[Any]:
        """Each a `Part`: fitted models whose weighted predictions add up to this one's."""


@runtime_checkable
class Clips(Protocol):
    def unclipped(self) -> tuple[Any, float]:
        """The fitted model whose predictions this one raises to a lower limit, and that limit."""


@runtime_checkable
class Refits(Protocol):
    def refitted(self, X: pd.DataFrame, y: np.ndarray) -> Any:
        """A copy fitted on other rows, with the settings that this fit found."""


@runtime_checkable
class Underlies(Protocol):
    def leaves(self, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        """The target less this part, which is what a model's other parts are fitted on."""


@runtime_checkable
class Wraps(Protocol):
    def inner(self, X: pd.DataFrame) -> tuple[Any, Any, Sequence[str]]:
        """The model that makes these predictions, its input, and each column's column of `X`."""


@runtime_checkable
class GivesShap(Protocol):
    def shap_values(self, X: Any) -> np.ndarray:
        """As (row, column of `X`). With one constant, each row adds up to its prediction."""


@runtime_checkable
class GivesQuantiles(Protocol):
    def predict_quantiles(self, X: Any) -> pd.DataFrame:
        """A column for each level. Such a model's calibrated map also has the band `sd`."""


class GivesGradients(Protocol):
    def gradients(self, X: Any) -> pd.DataFrame:
        """Of each row's prediction, with a column for each numeric feature, in their units."""


@runtime_checkable
class ByGroup(Protocol):
    """Fits each group apart. A study then needs groups, and lets a group lack a band."""

    def rivals(self) -> dict[str, Any]:
        """Unfitted models by name, which the leaderboard compares it with in each group."""


@runtime_checkable
class Bayesian(Protocol):
    def posterior(self) -> Posterior:
        """The parameters' draws and their summary, for the report."""

    def predict_draws(self, X: Any, count: int) -> np.ndarray:
        """The mean under up to so many draws, as (draw, row). Totals use them for refits."""

    def predict_credible(self, X: Any, level: float) -> pd.DataFrame:
        """The interval of the mean, in the columns `credible_lower` and `credible_upper`."""


@runtime_checkable
class Storable(Protocol):
    def get_state(self) -> dict[str, Any]:
        """What `fit` learned, as numbers, text, arrays, lists and dicts."""

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore that state on a new model with the same parameters."""
