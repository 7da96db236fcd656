"""One trial's fit on one fold, in this process or in a worker."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from zoo.models.abilities import scores_stages
from zoo.models.parts import at_most
from zoo.models.trial_fold import TrialFold
from zoo.runtime.threads import one_blas_thread
from zoo.tuning.member import TREES, Member
from zoo.validation.folds import Folds
from zoo.validation.loop import attempt, lower_limit


class SharedFolds:
    """The folds' rows. A worker process keeps its first copy, and with it the binned data."""

    def __init__(self, token: str, frame: pd.DataFrame, y: np.ndarray, folds: Folds) -> None:
        self._content = token, frame, y, folds
        self._made: dict[tuple[int, int | None], TrialFold] = {}

    def rows(self, fold: int, most_plots: int | None) -> TrialFold:
        _, frame, y, folds = self._content
        if (key := (fold, most_plots)) not in self._made:
            train, test = at_most(most_plots, folds.splits[fold][0]), folds.splits[fold][1]
            self._made[key] = TrialFold(frame.iloc[train], y[train], frame.iloc[test])
        return self._made[key]

    def test_targets(self, fold: int) -> np.ndarray:
        _, _, y, folds = self._content
        return y[folds.splits[fold][1]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, self._content


_last_received: dict[str, SharedFolds] = {}


def _received(token: str, *content: Any) -> SharedFolds:
    if token not in _last_received:
        _last_received.clear()
        _last_received[token] = SharedFolds(token, *content)
    return _last_received[token]


def fit_fold(folds: SharedFolds, task: tuple[Any, ...]) -> np.ndarray | str:
    """Predictions as (stage, test row), or the cause of the failure.

    The task is a member, its settings, a fold, and the number of stages wanted. With None, a model
    that trains as it goes is stopped once more trees no longer help.
    """
    member: Member = task[0]
    settings, fold, n_stages = task[1], folds.rows(task[2], member.most_plots), task[3]

    def predict() -> np.ndarray:
        counts = member.counts or ((settings[TREES],) if TREES in settings else ())
        model = member.with_settings(settings | ({TREES: counts[-1]} if counts else {}))
        if not (counts and scores_stages(model)):
            return model.fit(fold.train, fold.y).predict(fold.test)[None]
        stages = model.predict_stages(fold, counts)
        if n_stages or isinstance(stages, np.ndarray):
            return np.array([*islice(stages, n_stages)])
        return _while_they_help(stages, counts, folds.test_targets(task[2]))

    with one_blas_thread():
        result = attempt(predict)
    return result if isinstance(result, str) else np.maximum(result, lower_limit(fold.y))


def _while_they_help(
    stages: Iterable[np.ndarray], counts: Sequence[int], observed: np.ndarray
) -> np.ndarray:
    kept, errors = [], []
    for count, stage in zip(counts, stages, strict=True):
        kept.append(stage)
        errors.append(np.sum((stage - observed) ** 2))
        if count >= 1.5 * counts[errors.index(min(errors))] + 30:
            break
    return np.array(kept)
