"""Choosing one model among several, inside `fit`."""

from typing import Any

import numpy as np
import pandas as pd

from zoo.models.adapter import Models, adapt_all
from zoo.models.base import FrameRegressor
from zoo.models.parts import Part
from zoo.validation.folds import make_folds
from zoo.validation.held_out import HeldOut
from zoo.validation.loop import cross_validate

DEFAULT_CANDIDATES = (
    "linear",
    "ols",
    "random-forest",
    "extra-trees",
    "xgboost",
    "lightgbm",
    "catboost",
    "adaboost",
)


class BestOf(FrameRegressor):
    """The candidate with the least squared error on inner folds, refitted on all rows.

    Parameters
    ----------
    candidates
        Registered names or regressors, as a list or by name.
    cv
        The inner folds; by default `InnerFolds`.
    random_state
        Seeds the folds, and the candidates that are given by name.

    Attributes
    ----------
    best_name_, best_model_
        The winner.
    validation_
        Every candidate's out-of-fold predictions.
    out_of_fold_
        For each fold, the predictions of the candidate that won on the other folds. The winner's
        own would flatter it.
    """

    _not_stored = ("validation_", "out_of_fold_")

    def __init__(
        self, candidates: Models = DEFAULT_CANDIDATES, cv: Any = None, random_state: int | None = 0
    ) -> None:
        self.candidates = candidates
        self.cv = cv
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.best_model_.reserved_columns if hasattr(self, "best_model_") else ()

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        models = adapt_all(self.candidates, self.random_state)
        folds = make_folds(self.cv, frame, y, seed=self.random_state)
        self.validation_ = cross_validate(models, frame, y, folds).require_any()
        names, tables = zip(*self.validation_.predictions.items(), strict=True)
        rows, fold = tables[0]["row"].to_numpy(), tables[0]["fold"].to_numpy()
        held_out = HeldOut(rows, fold, y[rows], len(y))
        predictions = [table["prediction"].to_numpy() for table in tables]
        self.best_name_ = names[np.argmin([held_out.rmse(each) for each in predictions])]
        self.best_model_ = models[self.best_name_].fit(folds.marked(frame), y)
        self.out_of_fold_ = held_out.chosen_elsewhere(predictions)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.best_model_.predict(frame)

    def parts(self) -> list[Part]:
        return [Part(self.best_model_)]
