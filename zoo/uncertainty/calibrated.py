"""A model with conformal prediction intervals and an area of applicability."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from zoo.data.schema import FOLD, GROUP, SCORED, as_classes, class_codes
from zoo.explanation.variants import influence
from zoo.models.abilities import GivesQuantiles, KeepsOutOfFold, gives_intervals
from zoo.models.adapter import Model, adapt, default_name
from zoo.models.base import FrameRegressor, in_crs
from zoo.models.encoding import Encoder
from zoo.models.parts import bayesian_core, simple_parts
from zoo.models.posterior import CREDIBLE_COLUMNS
from zoo.runtime.errors import InputError
from zoo.uncertainty.applicability import APPLICABILITY_COLUMNS, Applicability
from zoo.uncertainty.conformal import conformal_quantile, plots_needed
from zoo.uncertainty.forecast import forecast_sd, learn_wander, trend_under
from zoo.uncertainty.new_dates import at_new_places_too, days_of, predicted_without_their_date
from zoo.uncertainty.scale import learn_scale
from zoo.validation.folds import Folds, make_folds
from zoo.validation.knndm import InnerFolds
from zoo.validation.loop import INTERVAL_COLUMNS, cross_validate, lower_limit

SD, _SD_LEVEL = "sd", 0.95
_SINCE_FORMAT_2 = ("applicability_", "held_out_", "groups_", "group_effect_")


class Calibrated(FrameRegressor):
    """Any regressor, with intervals whose width follows its local out-of-fold error.

    A model's own intervals keep their shape and are stretched to reach the level. A target that
    is never negative gets no negative prediction or bound. For a class that training never saw,
    the interval also spans the central `level` of the training targets. Under a trend, it widens
    beyond the training dates. A `_time` that no plot had is calibrated on folds by date.

    Parameters
    ----------
    estimator
        A registered name or a regressor.
    level
        The share of new observations that the intervals should hold.
    cv
        The folds that give the residuals. By default kNNDM where `X` has `_x` and `_y`, else
        k-fold with clusters kept whole.
    missing
        With "drop", a row that lacks a feature does not train and is predicted as NaN. With
        "predict", only a row that lacks all of them.
    crs
        The CRS of `_x` and `_y`. Mapping gives pixel centres in it.
    metadata
        Facts for maps and tables to use: `target`, `unit`, `nodata`, and the plots' `x`, `y`
        and `crs`.
    applicability
        Whether to learn the area of applicability, or a weight for each feature to learn it with.
        By default a feature's weight is how far shuffling it moves the predictions.

    Attributes
    ----------
    estimator_
        The model, fitted on all rows.
    scheme_
        The folds that calibrated it.
    held_out_
        For each plot that they tested: its `row` in X, `fold`, `residual` (observed minus
        predicted) and `reach`, the distance from its prediction to its upper bound.
    """

    def __init__(
        self,
        estimator: Model = "linear",
        *,
        level: float = 0.9,
        cv: Any = None,
        missing: str = "predict",
        crs: str | None = None,
        metadata: dict[str, Any] | None = None,
        applicability: bool | Mapping[str, float] = True,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.level = level
        self.cv = cv
        self.missing = missing
        self.crs = crs
        self.metadata = metadata
        self.applicability = applicability
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.estimator_.reserved_columns if hasattr(self, "estimator_") else ()

    @property
    def gives_sd(self) -> bool:
        """Whether maps and tables get `sd`: the model has quantiles, and plots enough."""
        first, *others = simple_parts(self.estimator_)
        enough = len(self.scores_) >= plots_needed(_SD_LEVEL)
        return isinstance(first.model, GivesQuantiles) and not others and enough

    def predict_interval(
        self, X: Any, level: float | None = None, *, sd: bool = False
    ) -> pd.DataFrame:
        """The columns `prediction`, `lower` and `upper`, at the model's level or another.

        With `sd`, also a quarter of the width of the 95% interval, before it is clipped at zero.
        """
        frame, columns = self._bind(X), [*INTERVAL_COLUMNS, *[SD] * sd]
        level = self.level if level is None else level
        values = self._where_usable(frame, len(columns), lambda x: self._interval(x, level, sd))
        return pd.DataFrame(values.T, frame.index, columns, copy=False)

    def predict_applicability(self, X: Any) -> pd.DataFrame:
        """The columns `dissimilarity`, and `applicable`: 1 inside the area, and 0 outside."""
        frame = self._bind(X)
        if self.applicability_ is None:
            raise InputError("The model has no area of applicability. Fit it again to get one.")
        values = self._where_usable(frame, 2, self.applicability_.at)
        return pd.DataFrame(values.T, frame.index, APPLICABILITY_COLUMNS, copy=False)

    def predict_credible(self, X: Any) -> pd.DataFrame:
        """A Bayesian model's interval of the mean, as its posterior gives it."""
        frame, core = self._bind(X), bayesian_core(self)
        if core is None:
            raise InputError("Only a Bayesian model, such as `bhm`, has credible intervals.")

        def bounds(rows: pd.DataFrame) -> np.ndarray:
            return core.predict_credible(rows, self.level)[list(CREDIBLE_COLUMNS)].to_numpy().T

        values = self._where_usable(frame, 2, bounds)
        return pd.DataFrame(values.T, frame.index, CREDIBLE_COLUMNS, copy=False)

    def unclipped(self) -> tuple[FrameRegressor, float]:
        return self.estimator_, self.lower_limit_

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(
            dict.fromkeys([*_SINCE_FORMAT_2, "wander_", "days_", "new_day_scores_"]) | state
        )

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        values = self._where_usable(frame, 1, lambda rows: self.estimator_.predict(rows)[None])
        return values[0]

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        if self.missing not in ("drop", "predict"):
            raise InputError(f"missing cannot be {self.missing!r}. Choose 'drop' or 'predict'.")
        plots_needed(self.level)
        if not (usable := self.schema_.usable(frame, self.missing)).all():
            frame, y = frame[usable], y[usable]
            self.schema_ = type(self.schema_).learn(frame)
        folds = make_folds(self.cv, frame, y, self.crs, self.random_state)
        frame = in_crs(folds.marked(frame), self.crs)
        self.scheme_ = folds.scheme
        self.lower_limit_ = lower_limit(y)
        scored = frame[SCORED].to_numpy(bool) if SCORED in frame else slice(None)
        self.target_percentiles_ = np.percentile(y[scored], np.arange(101))
        self.encoder_ = Encoder.learn(self.schema_, frame)
        model = adapt(self.estimator, self.random_state)
        self.estimator_ = adapt(model).fit(frame, y)

        held_out = self._out_of_fold(model, frame, y, folds)
        prediction = held_out["prediction"].to_numpy()
        residuals = held_out["observed"].to_numpy() - prediction
        if "lower" in held_out:
            self.scale_ = None
            self.least_spread_ = 0.05 * float(np.abs(residuals).mean()) or np.finfo(float).eps
            below, above = self._own_spreads(held_out)
            scales = np.asarray(np.where(residuals < 0, below, above))
        else:
            matrix = self._scale_inputs(frame.iloc[held_out["row"]], prediction)
            self.scale_, scales = learn_scale(
                matrix, np.abs(residuals), held_out["fold"].to_numpy(), self.random_state
            )
            below = above = scales
        self.scores_ = np.sort(np.abs(residuals) / scales)
        self.held_out_ = pd.DataFrame(
            {
                "row": np.flatnonzero(usable)[held_out["row"]],
                "fold": held_out["fold"].to_numpy(),
                "residual": residuals,
                "reach": conformal_quantile(self.scores_, self.level) * above,
            }
        )
        self.days_: np.ndarray | None = None
        self.new_day_scores_: np.ndarray | None = None
        self._calibrate_new_dates(frame, y, folds, held_out["row"].to_numpy(), (below, above))
        self.groups_ = self._calibrated_groups(frame, folds)
        self.group_effect_ = 0.0 if self.groups_ is None else self._group_effect(frame)
        trend = trend_under(self.estimator_)
        self.wander_ = learn_wander(trend, frame, y) if trend else None
        self.applicability_ = self._learn_applicability(frame, folds)

    def _calibrate_new_dates(
        self, frame: pd.DataFrame, y: np.ndarray, folds: Folds, rows: np.ndarray, spreads: Any
    ) -> None:
        predicted = predicted_without_their_date(self.estimator_, frame, y, folds.splits)
        if predicted is None:
            return
        by_date, days = (y - np.maximum(predicted, self.lower_limit_))[rows], days_of(frame)
        by_place = self.held_out_["residual"].to_numpy()
        residuals = np.array([by_date, at_new_places_too(by_date, by_place, days[rows])])
        scores = (np.abs(residuals) / np.where(residuals < 0, *spreads))[:, np.isfinite(by_date)]
        if scores.shape[1] >= plots_needed(self.level):
            self.days_ = np.unique(days)
            self.new_day_scores_ = np.sort(scores).max(axis=0)

    def _quantile(self, frame: pd.DataFrame, level: float) -> np.ndarray | float:
        quantile = conformal_quantile(self.scores_, level)
        if self.days_ is None or self.new_day_scores_ is None:
            return quantile
        days, wider = days_of(frame), conformal_quantile(self.new_day_scores_, level)
        return np.where(np.isnan(days) | np.isin(days, self.days_), quantile, max(quantile, wider))

    def _calibrated_groups(self, frame: pd.DataFrame, folds: Folds) -> list[str] | None:
        """The groups that the scale holds for, or None if it holds for any."""
        if self.scale_ is None or GROUP not in self.reserved_columns or GROUP not in frame:
            return None
        groups = as_classes(frame[GROUP]).remove_unused_categories()
        seen = [np.isin(groups.codes[test], groups.codes[train]) for train, test in folds.splits]
        return list(groups.categories) if np.concatenate(seen).mean() > 0.5 else None

    def _group_effect(self, frame: pd.DataFrame) -> float:
        """How far another plot's group moves a prediction: what an unknown group may add."""
        others = np.random.default_rng(0).permutation(len(frame))
        swapped = frame.assign(**{GROUP: frame[GROUP].array[others]})
        return float(np.std(self.estimator_.predict(swapped) - self.estimator_.predict(frame)))

    def _learn_applicability(self, frame: pd.DataFrame, folds: Folds) -> Applicability | None:
        weights, features = self.applicability, self.schema_.features
        if not (weights and features):
            return None
        if isinstance(weights, bool | np.bool_):
            weights = dict(
                zip(features, influence(self.estimator_, frame, features) ** 0.5, strict=True)
            )
        return Applicability.learn(self.encoder_, frame, weights, folds.splits)

    def _out_of_fold(
        self, model: FrameRegressor, frame: pd.DataFrame, y: np.ndarray, folds: Folds
    ) -> pd.DataFrame:
        cv = getattr(model, "cv", None)
        follows = folds.labels is not None and isinstance(cv, int | InnerFolds | Folds | None)
        if follows and isinstance(self.estimator_, KeepsOutOfFold):
            kept = {"row": np.arange(len(y)), "fold": frame[FOLD].to_numpy(), "observed": y}
            return pd.DataFrame({**kept, "prediction": self.estimator_.out_of_fold_}).dropna()
        name = default_name(self.estimator)
        result = cross_validate({name: model}, frame, y, folds, level=self.level).require_any()
        # Repeated folds test a plot several times, but it is still one plot.
        return result.predictions[name].drop_duplicates("row")

    def _interval(self, frame: pd.DataFrame, level: float, sd: bool) -> np.ndarray:
        if self.scale_ is None:
            assert gives_intervals(self.estimator_)
            own = self.estimator_.predict_interval(frame, self.level)
            own = pd.DataFrame(own).clip(lower=self.lower_limit_)
            prediction, (below, above) = own["prediction"].to_numpy(), self._own_spreads(own)
        else:
            prediction = np.maximum(self.estimator_.predict(frame), self.lower_limit_)
            below = above = self.scale_.at(self._scale_inputs(frame, prediction))
        values = self._bounded(frame, prediction, below, above, level)
        if not sd:
            return values
        _, lower, upper = self._bounded(frame, prediction, below, above, _SD_LEVEL)
        return np.vstack([values, (upper - lower) / 4])

    def _bounded(
        self, frame: pd.DataFrame, prediction: np.ndarray, below: Any, above: Any, level: float
    ) -> np.ndarray:
        quantile = self._quantile(frame, level)
        below, above = quantile * below, quantile * above
        if self.groups_ is not None:
            new = class_codes(frame[GROUP], self.groups_) < 0 if GROUP in frame else True
            below = above = np.hypot(above, new * ndtri((1 + level) / 2) * self.group_effect_)
        if self.wander_ is not None and (trend := trend_under(self.estimator_)):
            extra = ndtri((1 + level) / 2) * forecast_sd(trend, self.wander_, frame)
            below, above = np.hypot(below, extra), np.hypot(above, extra)
        values = np.array([prediction, prediction - below, prediction + above])
        if self.schema_.categories and (unseen := self.schema_.unseen(frame)).any():
            tails = [50 * (1 - level), 50 * (1 + level)]
            low, high = np.interp(tails, np.arange(101), self.target_percentiles_)
            values[1, unseen] = np.minimum(values[1, unseen], low)
            values[2, unseen] = np.maximum(values[2, unseen], high)
        return values

    def _own_spreads(self, interval: pd.DataFrame) -> np.ndarray:
        prediction, lower, upper = interval[list(INTERVAL_COLUMNS)].to_numpy(float).T
        return np.maximum([prediction - lower, upper - prediction], self.least_spread_)

    def _scale_inputs(self, frame: pd.DataFrame, prediction: np.ndarray) -> np.ndarray:
        if trend := trend_under(self.estimator_):
            # Or every later date would get the scale of the highest and latest training rows.
            prediction = trend.leaves(frame, prediction)
            frame = trend.drift.anomalies(frame).assign(**dict.fromkeys(trend.drift.clocks, 0.0))
        matrix = self.encoder_.matrix(frame, np.float32, spare=1)
        matrix[:, -1] = prediction
        return matrix

    def _where_usable(self, frame: pd.DataFrame, outputs: int, compute: Any) -> np.ndarray:
        usable = self.schema_.usable(frame, self.missing)
        if len(frame) and usable.all():
            return np.maximum(compute(frame), self.lower_limit_)
        values = np.full((outputs, len(frame)), np.nan)
        if usable.any():
            values[:, usable] = np.maximum(compute(frame[usable]), self.lower_limit_)
        return values
