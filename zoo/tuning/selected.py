"""A model that selects its own features inside `fit`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from zoo.models.adapter import Model, adapt
from zoo.models.base import FrameRegressor
from zoo.models.parts import Part
from zoo.runtime.errors import InputError, listing
from zoo.runtime.tasks import map_on_processes
from zoo.runtime.threads import one_blas_thread
from zoo.tuning.best_of import BestOf
from zoo.tuning.selectors import Selector, keeping, selector_named
from zoo.tuning.tuned import search_folds, searches
from zoo.validation.held_out import HeldOut
from zoo.validation.loop import attempt, lower_limit

# By size: a set of features, and its predictions for a fold's test rows.
Path = dict[int, tuple[list[str], np.ndarray]]


class Selected(FrameRegressor):
    """Any regressor, on the features that inner folds show it to need.

    The selector runs anew in each inner fold, which gives an unflattered score for each number of
    features. The model then gets the best number, from the selector's run on all rows.

    Parameters
    ----------
    estimator
        A registered name or a regressor.
    selector
        "rfe", "stepwise", "stepwise-by-group" or "forward".
    judge
        The model that ranks features and scores their number. By default the estimator, or extra
        trees if the estimator is itself a search, which would take hundreds of searches.
    cv
        The inner folds; by default five `InnerFolds`.

    Attributes
    ----------
    selected_
        The names of the features kept. `estimator_` is fitted on them.
    scores_
        The judge's out-of-fold `rmse` by `n_features`, and which number was `chosen`.
    """

    _not_stored = ("out_of_fold_",)

    def __init__(
        self,
        estimator: Model = "linear",
        *,
        selector: str = "rfe",
        judge: Model | None = None,
        cv: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.selector = selector
        self.judge = judge
        self.cv = cv
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.estimator_.reserved_columns if hasattr(self, "estimator_") else ()

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        selector = selector_named(self.selector)
        if not (features := list(self.schema_.features)):
            raise InputError(f"X has no feature to select, only {listing(frame.columns)}.")
        model = judge = adapt(self.estimator, self.random_state)
        if self.judge is not None or isinstance(model, BestOf) or searches(model):
            judge = adapt("extra-trees" if self.judge is None else self.judge, self.random_state)
        folds = search_folds(self.cv, frame, y, self.random_state)
        frame, held_out, everything = folds.marked(frame), HeldOut.of(folds, y), np.arange(len(y))
        *paths, final = map_on_processes(
            partial(_path, selector, judge, frame, y, features),
            [*folds.splits, (everything, everything[:0])],
            "Selecting features",
        )
        sizes = sorted(final)
        predictions = [np.concatenate([_at(path, size)[1] for path in paths]) for size in sizes]
        errors = [held_out.rmse(each) for each in predictions]
        size = sizes[np.argmin(errors)]
        chosen = np.equal(sizes, size)
        self.scores_ = pd.DataFrame({"n_features": sizes, "rmse": errors, "chosen": chosen})
        self.selected_ = [name for name in features if name in final[size][0]]
        with one_blas_thread():
            self.estimator_ = clone(model).fit(keeping(frame, features, self.selected_), y)

        winners = held_out.winners_elsewhere(predictions)
        steps = [_at(path, sizes[winner]) for path, winner in zip(paths, winners, strict=True)]
        parts = [predicted for _, predicted in steps]
        if judge is not model:
            tasks = [(kept, *split) for (kept, _), split in zip(steps, folds.splits, strict=True)]
            parts = map_on_processes(partial(_refit, model, frame, y, features), tasks, "Fitting")
        self.out_of_fold_ = held_out.by_row(np.concatenate(parts))

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.estimator_.predict(frame)

    def parts(self) -> list[Part]:
        return [Part(self.estimator_)]


def _at(path: Path, size: int) -> tuple[list[str], np.ndarray]:
    """A fold's largest set within the size, since its selector may have stopped sooner."""
    return path[max((each for each in path if each <= size), default=min(path))]


def _path(
    selector: Selector,
    judge: FrameRegressor,
    frame: pd.DataFrame,
    y: np.ndarray,
    features: list[str],
    split: tuple[np.ndarray, np.ndarray],
) -> Path:
    train, test = split
    path: Path = {}

    def follow() -> np.ndarray:
        for kept, fitted in selector(judge, frame.iloc[train], y[train], features):
            task, tested = (kept, train, test), len(test) > 0
            path[len(kept)] = (
                kept,
                _refit(judge, frame, y, features, task, fitted) if tested else y[:0],
            )
        return y[:0]

    with one_blas_thread():
        failure = attempt(follow)  # a model may need several features, and its path ends there
    if not path:
        raise InputError(
            f"Features cannot be selected with this model ({failure}). Choose another selector, "
            "or in Python another judge."
        )
    return path


def _refit(
    model: FrameRegressor,
    frame: pd.DataFrame,
    y: np.ndarray,
    features: list[str],
    task: tuple[list[str], np.ndarray, np.ndarray],
    fitted: FrameRegressor | None = None,
) -> np.ndarray:
    kept, train, test = task
    rows = keeping(frame, features, kept)
    if fitted is None:
        with one_blas_thread():
            fitted = clone(model).fit(rows.iloc[train], y[train])
    return np.maximum(fitted.predict(rows.iloc[test]), lower_limit(y[train]))
