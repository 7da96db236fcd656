"""Boosting that can split on place."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import PLACE, has_place
from zoo.models.base import FrameRegressor, ground_of
from zoo.models.trial_fold import TrialFold
from zoo_plugins.boosting import LightGBMRegressor


class SpatialBoostingRegressor(FrameRegressor):
    """LightGBM on features and coordinates, so that effects can differ from place to place.

    It needs thousands of plots, and can leave straight edges in a map. Without `_x` and `_y` it is
    plain LightGBM.
    """

    def __init__(self, *, n_estimators: int | None = None, random_state: int | None = 0) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return PLACE if getattr(self, "uses_place_", True) else ()

    def settings_for(self, n_plots: int) -> dict[str, Any]:
        return {"n_estimators": self._booster().settings_for(n_plots)["n_estimators"]}

    def predict_stages(self, fold: TrialFold, counts: Sequence[int]) -> Iterable[np.ndarray]:
        if has_place(fold.train):
            fold = TrialFold(_with_axes(fold.train), fold.y, _with_axes(fold.test))
        return self._booster().predict_stages(fold, counts)

    def _booster(self) -> Any:
        return LightGBMRegressor(**self.get_params())

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        self.uses_place_ = has_place(frame)
        self.booster_ = self._booster().fit(_with_axes(frame) if self.uses_place_ else frame, y)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.booster_.predict(self.inner(frame)[1])

    def inner(self, X: pd.DataFrame) -> tuple[Any, pd.DataFrame, list[str]]:
        rows = _with_axes(X) if self.uses_place_ else X
        return self.booster_, rows, [*X.columns, *[PLACE[0]] * (rows.shape[1] - X.shape[1])]


def _with_axes(frame: pd.DataFrame) -> pd.DataFrame:
    """Diagonal axes too, since splits on two alone cut the map into boxes."""
    x, y = ground_of(frame, None).T
    return frame.assign(**{"_axis0": x, "_axis45": x + y, "_axis90": y, "_axis135": y - x})
