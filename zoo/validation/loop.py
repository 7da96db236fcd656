"""The one cross-validation loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from zoo.models.abilities import gives_intervals
from zoo.models.base import FrameRegressor
from zoo.runtime.errors import InputError, ZooError
from zoo.runtime.tasks import map_on_processes
from zoo.validation.folds import Folds

INTERVAL_COLUMNS = ("prediction", "lower", "upper")
# Gets a fold's fitted model, and the positions of its training and test rows.
Inspector = Callable[[FrameRegressor, np.ndarray, np.ndarray], Any]


@dataclass(frozen=True)
class OutOfFold:
    """What the loop found for each model.

    Attributes
    ----------
    predictions
        `row` (a position in X), `fold`, `observed` and `prediction`; then `lower` and `upper` if
        intervals were asked for and the model gives them.
    failures
        The first error of each model that could not be fitted on every fold.
    findings
        For each model that had an inspector, what that returned in each fold.
    """

    predictions: dict[str, pd.DataFrame]
    failures: dict[str, str]
    findings: dict[str, list[Any]] = field(default_factory=dict)

    def require_any(self) -> OutOfFold:
        if not self.predictions:
            name, cause = next(iter(self.failures.items()))
            raise InputError(f"The model {name!r} cannot be fitted. {cause}")
        return self


def errors_by_model(predictions: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A column of prediction less observation for each table of `OutOfFold.predictions`."""
    return pd.DataFrame({n: t["prediction"] - t["observed"] for n, t in predictions.items()})


def lower_limit(y: np.ndarray) -> float:
    """A target that is never negative gets no negative prediction."""
    return 0.0 if y.min() >= 0 else -np.inf


def cross_validate(
    models: Mapping[str, FrameRegressor],
    frame: pd.DataFrame,
    y: np.ndarray,
    folds: Folds,
    *,
    level: float | None = None,
    inspectors: Mapping[str, Inspector] | None = None,
    jobs: int | None = None,
) -> OutOfFold:
    """Fit a fresh copy of each model on each fold's training rows, and predict its test rows."""
    inspectors = inspectors or {}
    tasks = [(name, fold) for name in models for fold in range(len(folds.splits))]
    results = map_on_processes(
        partial(_fit_and_predict, folds.marked(frame), y, level),
        [(models[name], inspectors.get(name), *folds.splits[fold]) for name, fold in tasks],
        "Validating",
        jobs,
    )
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in models}
    failures: dict[str, str] = {}
    findings: dict[str, list[Any]] = {name: [] for name in inspectors}
    for (name, fold), result in zip(tasks, results, strict=True):
        if isinstance(result, str):
            failures.setdefault(name, result)
        else:
            test, (columns, found) = folds.splits[fold][1], result
            findings.get(name, []).append(found)
            parts[name].append(
                pd.DataFrame({"row": test, "fold": fold, "observed": y[test], **columns})
            )
    predictions = {
        name: pd.concat(each).sort_values(["row", "fold"], ignore_index=True)
        for name, each in parts.items()
        if name not in failures
    }
    return OutOfFold(predictions, failures, findings)


def attempt[Result](predict: Callable[[], Result]) -> Result | str:
    """Predictions, or why there are none: one model's failure must not cost the others' results."""
    try:
        predicted = predict()
    except MemoryError:
        raise
    except Exception as error:  # each library has errors of its own
        return str(error) if isinstance(error, ZooError) else f"{type(error).__name__}: {error}"
    finite = not isinstance(predicted, np.ndarray) or np.isfinite(predicted).all()
    return predicted if finite else "It predicts values that are not finite numbers."


def _fit_and_predict(
    frame: pd.DataFrame,
    y: np.ndarray,
    level: float | None,
    task: tuple[FrameRegressor, Inspector | None, np.ndarray, np.ndarray],
) -> tuple[dict[str, np.ndarray], Any] | str:
    model, inspect, train, test = task
    fitted = clone(model)

    def predict() -> np.ndarray:
        fitted.fit(frame.iloc[train], y[train])
        if level is None or not gives_intervals(fitted):
            return fitted.predict(frame.iloc[test])[None]
        interval = fitted.predict_interval(frame.iloc[test], level)
        return np.array([interval[name] for name in INTERVAL_COLUMNS], float)

    if isinstance(result := attempt(predict), str):
        return result
    columns = dict(zip(INTERVAL_COLUMNS, np.maximum(result, lower_limit(y[train])), strict=False))
    return columns, inspect(fitted, train, test) if inspect else None
