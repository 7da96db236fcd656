"""The one cross-validation loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from zoo.models.abilities import gives_intervals
from zoo.models.base import FrameRegressor
from zoo.runtime.errors import InputError, ZooError
from zoo.runtime.tasks import map_on_processes
from zoo.validation.folds import Folds

INTERVAL_COLUMNS = ("prediction", "lower", "upper")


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
    """

    predictions: dict[str, pd.DataFrame]
    failures: dict[str, str]

    def require_any(self) -> "OutOfFold":
        if not self.predictions:
            name, cause = next(iter(self.failures.items()))
            raise InputError(f"The model {name!r} cannot be fitted. {cause}")
        return self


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
    jobs: int | None = None,
) -> OutOfFold:
    """Fit a fresh copy of each model on each fold's training rows, and predict its test rows."""
    tasks = [(name, fold) for name in models for fold in range(len(folds.splits))]
    results = map_on_processes(
        partial(_fit_and_predict, folds.marked(frame), y, level),
        [(models[name], *folds.splits[fold]) for name, fold in tasks],
        "Validating",
        jobs,
    )
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in models}
    failures: dict[str, str] = {}
    for (name, fold), result in zip(tasks, results, strict=True):
        if isinstance(result, str):
            failures.setdefault(name, result)
        else:
            test = folds.splits[fold][1]
            parts[name].append(
                pd.DataFrame({"row": test, "fold": fold, "observed": y[test], **result})
            )
    predictions = {
        name: pd.concat(each).sort_values(["row", "fold"], ignore_index=True)
        for name, each in parts.items()
        if name not in failures
    }
    return OutOfFold(predictions, failures)


def attempt(predict: Callable[[], np.ndarray]) -> np.ndarray | str:
    """Predictions, or why there are none: one model's failure must not cost the others' results."""
    try:
        predicted = predict()
    except MemoryError:
        raise
    except Exception as error:  # each library has errors of its own
        return str(error) if isinstance(error, ZooError) else f"{type(error).__name__}: {error}"
    finite = np.isfinite(predicted).all()
    return predicted if finite else "It predicts values that are not finite numbers."


def _fit_and_predict(
    frame: pd.DataFrame,
    y: np.ndarray,
    level: float | None,
    task: tuple[FrameRegressor, np.ndarray, np.ndarray],
) -> dict[str, np.ndarray] | str:
    model, train, test = task

    def predict() -> np.ndarray:
        fitted = clone(model).fit(frame.iloc[train], y[train])
        if level is None or not gives_intervals(fitted):
            return fitted.predict(frame.iloc[test])[None]
        interval = fitted.predict_interval(frame.iloc[test], level)
        return np.array([interval[name] for name in INTERVAL_COLUMNS], float)

    if isinstance(result := attempt(predict), str):
        return result
    return dict(zip(INTERVAL_COLUMNS, np.maximum(result, lower_limit(y[train])), strict=False))
