"""Refits of a model on plots drawn with replacement, clusters whole."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import CLUSTER
from zoo.models.adapter import Model, adapt
from zoo.models.base import FrameRegressor
from zoo.models.parts import Part, WeightedSum, refit, simple_parts, unclipped
from zoo.runtime.errors import InputError
from zoo.runtime.tasks import map_on_processes
from zoo.runtime.threads import one_blas_thread
from zoo.validation.loop import attempt, lower_limit
from zoo.validation.units import independent_units

MOST_REFITS = 2000
_MOST_VALUES = 2**23


def over_refits[Result](
    model: FrameRegressor,
    frame: pd.DataFrame,
    y: np.ndarray,
    units: np.ndarray,
    use: Callable[[WeightedSum, np.ndarray], Result],
    count: int,
    seed: int | None,
) -> list[Result]:
    """`use(refit, rows that it never saw)` for each resample that the model can be fitted on."""
    if not 2 <= count <= MOST_REFITS:
        raise InputError(f"There cannot be {count} refits. Ask for 2 to {MOST_REFITS}.")
    parts = simple_parts(unclipped(model)[0])
    work = partial(_refit_and_use, parts, frame.assign(**{CLUSTER: units}), y, use)
    results = map_on_processes(work, np.random.SeedSequence(seed).spawn(count), "Refitting")
    if 2 * len(failures := [each for each in results if isinstance(each, str)]) >= count:
        raise InputError(f"The model cannot be refitted on resampled plots. {failures[0]}")
    return [each for each in results if not isinstance(each, str)]


def _refit_and_use[Result](
    parts: Sequence[Part],
    frame: pd.DataFrame,
    y: np.ndarray,
    use: Callable[[WeightedSum, np.ndarray], Result],
    seed: np.random.SeedSequence,
) -> Result | str:
    units = frame[CLUSTER].to_numpy()
    count = units.max() + 1
    copies = np.bincount(np.random.default_rng(seed).integers(count, size=count), minlength=count)
    rows, unseen = np.repeat(np.arange(len(y)), copies[units]), np.flatnonzero(copies[units] == 0)
    with one_blas_thread():
        return attempt(lambda: use(refit(parts, frame.iloc[rows], y[rows]), unseen))


class Bootstrapped(FrameRegressor):
    """Any regressor, with the spread of its predictions over refits on resampled plots.

    The spread is the model's variance: how far another sample of plots would move a prediction.
    It leaves out all that the features cannot see, so it is no prediction interval.

    Parameters
    ----------
    estimator
        A registered name, a regressor, or one of this package's models that is already fitted on
        the same rows. Refits keep the settings, features and weights that its own fit chose.
    n_refits
        The number of resamples.
    level
        The share of the refits between the two outer percentiles.

    Attributes
    ----------
    out_of_bag_
        The spread for each training row, from the refits that never saw it.
    """

    def __init__(
        self,
        estimator: Model = "linear",
        *,
        n_refits: int = 100,
        level: float = 0.9,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.n_refits = n_refits
        self.level = level
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.estimator_.reserved_columns if hasattr(self, "estimator_") else ()

    @property
    def spread_names(self) -> tuple[str, ...]:
        return ("mean", "sd", *(f"p{100 * share:.4g}" for share in self._shares))

    def predict_spread(self, X: Any) -> pd.DataFrame:
        """The refits' `mean`, `sd` and three percentiles, such as `p5`, `p50` and `p95`."""
        frame = self._bind(X)
        step, spread = _MOST_VALUES // len(self.refits_), np.empty((5, len(frame)))
        for start in range(0, len(frame), step):
            rows = frame.iloc[start : start + step]
            predictions = np.empty((len(self.refits_), len(rows)), np.float32)
            for values, each in zip(predictions, self.refits_, strict=True):
                values[:] = each.predict(rows)
            spread[:, start : start + step] = self._spread(predictions.T.copy())
        return pd.DataFrame(spread.T, frame.index, self.spread_names, copy=False)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.predict_spread(frame)["mean"].to_numpy()

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        if not 0 < self.level < 1:
            raise InputError(f"The level {self.level!r} is not between 0 and 1. Give 0.9 for 90%.")
        model: Any = self.estimator
        if not (isinstance(model, FrameRegressor) and model.__sklearn_is_fitted__()):
            model = adapt(model, self.random_state).fit(frame, y)
        self.estimator_, self.lower_limit_ = model, lower_limit(y)
        use, units = partial(_with_unseen, frame), independent_units(frame)
        results = over_refits(model, frame, y, units, use, self.n_refits, self.random_state)
        self.refits_ = [each for each, _ in results]
        spread = self._spread(np.column_stack([unseen for _, unseen in results]))
        self.out_of_bag_ = pd.DataFrame(spread.T, frame.index, self.spread_names)

    @property
    def _shares(self) -> tuple[float, ...]:
        return (1 - self.level) / 2, 0.5, (1 + self.level) / 2

    def _spread(self, predictions: np.ndarray) -> np.ndarray:
        """As (statistic, row), from values as (row, refit), which it sorts. NaN does not count."""
        np.maximum(predictions, self.lower_limit_, out=predictions).sort(axis=1)
        rows = np.arange(len(predictions))
        counts, values = np.full(len(rows), predictions.shape[1]), predictions - predictions[:, :1]
        if np.isnan(predictions[:, -1]).any():
            counts, values = np.isfinite(predictions).sum(axis=1), np.nan_to_num(values)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = values.sum(axis=1) / counts
            variance = (np.einsum("ij,ij->i", values, values) - counts * mean**2) / (counts - 1)
        spread = [mean + predictions[:, 0], np.sqrt(np.maximum(variance, 0))]
        for share in self._shares:
            place = share * np.maximum(counts - 1, 0)
            low, high = (predictions[rows, side(place).astype(int)] for side in (np.floor, np.ceil))
            spread.append(low + place % 1 * (high - low))
        return np.array(spread)


def _with_unseen(
    frame: pd.DataFrame, model: WeightedSum, unseen: np.ndarray
) -> tuple[WeightedSum, np.ndarray]:
    predictions = np.full(len(frame), np.nan, np.float32)
    if len(unseen):
        predictions[unseen] = model.predict(frame.iloc[unseen])
    return model, predictions
