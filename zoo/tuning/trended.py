"""A model above a trend and seasonal term, which follows a rise beyond the training years."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from zoo.data.schema import TIME
from zoo.models.abilities import KeepsOutOfFold, gives_intervals
from zoo.models.adapter import Model, adapt
from zoo.models.base import FrameRegressor
from zoo.models.parts import Part, simple_parts
from zoo.models.trend import Trend
from zoo.runtime.errors import InputError
from zoo.runtime.threads import one_blas_thread
from zoo.tuning.trend_choice import trend_if_it_helps
from zoo.validation.loop import INTERVAL_COLUMNS, lower_limit


class Trended(FrameRegressor):
    """Any regressor, fitted on what a line in time and an annual cycle leave of the target.

    The dates are `_time` in `X`. Without the term, this is just the estimator.

    Parameters
    ----------
    estimator
        A registered name or a regressor.
    trend
        True takes the term, as far as the dates can show one, and False bars it. By default,
        folds that run forward in time decide.

    Attributes
    ----------
    trend_
        The term, with its `per_year` and `seasonal_range`, or None if it is not used.
    estimator_
        The model, fitted on the target less the term. It takes a feature that follows the rise
        as its anomaly.
    """

    _not_stored = ("out_of_fold_",)

    def __init__(
        self,
        estimator: Model = "linear",
        *,
        trend: bool | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.trend = trend
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        if not hasattr(self, "estimator_"):
            return self._model.reserved_columns
        return (*dict.fromkeys([*self.estimator_.reserved_columns, *[TIME] * bool(self.trend_)]),)

    @property
    def cv(self) -> Any:
        """The estimator's inner folds, on which `out_of_fold_` is made."""
        return getattr(self._model, "cv", None)

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        if self.trend not in (None, True, False):
            raise InputError(f"trend cannot be {self.trend!r}. Choose True, False or None.")
        model, least = adapt(self.estimator, self.random_state), lower_limit(y)
        controls = self.schema_ if getattr(model, "reads_features", True) else None
        with one_blas_thread():
            if self.trend is None:
                self.trend_ = trend_if_it_helps(controls, frame, y, self.random_state)
            else:
                self.trend_ = Trend.learn(controls, frame, y) if self.trend else None
        if trend := self.trend_:
            self.estimator_ = model.fit(trend.drift.anomalies(frame), trend.leaves(frame, y))
        else:
            self.estimator_ = model.fit(frame, y)
        self.__dict__.pop("out_of_fold_", None)
        if isinstance(self.estimator_, KeepsOutOfFold):
            own = self.estimator_.out_of_fold_
            self.out_of_fold_ = np.maximum(own + trend.predict(frame), least) if trend else own

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        if self.trend_ is None:
            return self.estimator_.predict(frame)
        above = self.trend_.drift.through(self.estimator_.predict, frame)
        return above + self.trend_.predict(frame)

    @available_if(lambda self: gives_intervals(getattr(self, "estimator_", None) or self._model))
    def predict_interval(self, X: Any, level: float) -> pd.DataFrame:
        frame, columns = self._bind(X), list(INTERVAL_COLUMNS)
        model: Any = self.estimator_
        if self.trend_ is None:
            return model.predict_interval(frame, level)
        above = self.trend_.drift.through(
            lambda rows: pd.DataFrame(model.predict_interval(rows, level))[columns], frame
        )
        return pd.DataFrame(above + self.trend_.predict(frame)[:, None], frame.index, columns)

    @property
    def _model(self) -> FrameRegressor:
        return adapt(self.estimator)

    def parts(self) -> list[Part]:
        if self.trend_ is None:
            return [Part(self.estimator_)]
        around = self.trend_.drift.around
        above = [replace(part, model=around(part.model)) for part in simple_parts(self.estimator_)]
        return [*above, Part(self.trend_)]
