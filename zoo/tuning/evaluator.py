"""The one trial evaluator. It never pays twice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from zoo.models.abilities import scores_stages
from zoo.models.trial_fold import TrialFold
from zoo.runtime.tasks import map_on_processes
from zoo.runtime.threads import one_blas_thread
from zoo.tuning.journal import Journal
from zoo.tuning.member import TREES, Member
from zoo.validation.folds import Folds
from zoo.validation.held_out import HeldOut
from zoo.validation.loop import attempt, lower_limit

# After this share of the folds, a trial is dropped if its squared error exceeds its rival's by so
# many standard errors, and by this share.
_CHECKPOINTS = ((0.2, 1.5, 0.02), (0.4, 0.5, 0.0))


@dataclass(frozen=True, eq=False)
class Outcome:
    """What some settings gave.

    Attributes
    ----------
    settings
        With the best number of trees, where one fit scored several.
    predictions
        For the evaluator's held-out rows. In folds that a dropped trial never reached, they are
        its rival's, with errors scaled to match: fit to steer a search, and for nothing else.
    folds
        How many were fitted.
    """

    settings: dict[str, Any]
    predictions: np.ndarray
    folds: int
    state: str = "complete"  # or "dropped" or "failed"
    error: str = ""


@dataclass(frozen=True, eq=False)
class Request:
    """Settings to try. If they are hopeless beside `rival`, the remaining folds are spared."""

    member: Member
    settings: dict[str, Any]
    rival: Outcome | None = None


class Evaluator:
    """Scores settings on fixed folds, in parallel, and keeps every outcome."""

    def __init__(self, frame: pd.DataFrame, y: np.ndarray, folds: Folds) -> None:
        self.held_out = HeldOut.of(folds, y)
        self._folds = _SharedFolds(uuid4().hex, folds.marked(frame), y, folds)
        self._journal = Journal.open(frame, y, folds.splits)
        self._kept: dict[tuple[Member, str], Outcome] = {}

    def run(self, requests: Sequence[Request]) -> list[Outcome]:
        keys = [(request.member, repr(request.settings)) for request in requests]
        new = {}
        for key, request in zip(keys, requests, strict=True):
            if key in self._kept:
                continue
            if recorded := self._journal.read(_identity(request)):
                trees = recorded.pop("trees")
                self._kept[key] = Outcome(request.settings | trees, **recorded)
            else:
                new[key] = request
        for (key, request), outcome in zip(new.items(), self._race([*new.values()]), strict=True):
            self._kept[key] = outcome
            if not outcome.error:  # a failure may have been the machine's, so it is tried again
                trees = {k: v for k, v in outcome.settings.items() if k not in request.settings}
                facts = {"trees": trees, "folds": outcome.folds, "state": outcome.state}
                self._journal.write(_identity(request), outcome.predictions, facts)
        return [self._kept[key] for key in keys]

    def _race(self, requests: list[Request]) -> list[Outcome]:
        n_folds = self.held_out.n_folds
        stages: dict[Request, list[np.ndarray]] = {request: [] for request in requests}
        ended: dict[Request, Outcome] = {}
        for share, standard_errors, margin in (*_CHECKPOINTS, (1, math.inf, math.inf)):
            running = [request for request in requests if request not in ended]
            tasks = [
                (request, fold)
                for request in running
                for fold in range(
                    len(stages[request]), math.ceil(share * n_folds) if request.rival else n_folds
                )
            ]
            for (request, _), result in zip(tasks, self._fit(tasks), strict=True):
                if not isinstance(result, str):
                    stages[request].append(result)
                elif request not in ended:
                    nothing = np.full(len(self.held_out.rows), np.nan)
                    ended[request] = Outcome(request.settings, nothing, 0, "failed", result)
            for request in (request for request in running if request not in ended):
                outcome = self._at_best_stage(request, stages[request])
                if outcome.folds < n_folds:
                    outcome = self._dropped(outcome, request.rival, standard_errors, margin)
                if len(outcome.predictions) == len(self.held_out.rows):
                    ended[request] = outcome
        return [ended[request] for request in requests]

    def _fit(self, tasks: list[tuple[Request, int]]) -> list[np.ndarray | str]:
        items = [(request.member, request.settings, fold) for request, fold in tasks]
        return map_on_processes(partial(_fit_fold, self._folds), items, "Fitting") if items else []

    def _at_best_stage(self, request: Request, stages: list[np.ndarray]) -> Outcome:
        predictions = np.hstack(stages)
        observed = self.held_out.observed[: predictions.shape[1]]
        best = int(((predictions - observed) ** 2).sum(axis=1).argmin())
        trees = {TREES: request.member.counts[best]} if request.member.counts else {}
        return Outcome(request.settings | trees, predictions[best].copy(), len(stages))

    def _dropped(
        self, so_far: Outcome, rival: Outcome | None, standard_errors: float, margin: float
    ) -> Outcome:
        """The outcome with its other folds filled in if it is hopeless, else as it is."""
        assert rival is not None
        observed, seen = self.held_out.observed, len(so_far.predictions)
        theirs = rival.predictions - observed
        own, other = (so_far.predictions - observed[:seen]) ** 2, theirs[:seen] ** 2
        allowed = max(standard_errors * np.std(own - other) / seen**0.5, margin * other.mean())
        if seen < 10 or not other.any() or own.mean() - other.mean() <= allowed:
            return so_far
        rest = observed[seen:] + theirs[seen:] * np.sqrt(own.mean() / other.mean())
        return replace(so_far, predictions=np.append(so_far.predictions, rest), state="dropped")


class _SharedFolds:
    """The folds' rows. A worker process keeps its first copy, and with it the binned data."""

    def __init__(self, token: str, frame: pd.DataFrame, y: np.ndarray, folds: Folds) -> None:
        self._content = token, frame, y, folds
        self._made: dict[int, TrialFold] = {}

    def __getitem__(self, fold: int) -> TrialFold:
        _, frame, y, folds = self._content
        if fold not in self._made:
            train, test = folds.splits[fold]
            self._made[fold] = TrialFold(frame.iloc[train], y[train], frame.iloc[test])
        return self._made[fold]

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, self._content


_last_received: dict[str, _SharedFolds] = {}


def _received(token: str, *content: Any) -> _SharedFolds:
    if token not in _last_received:
        _last_received.clear()
        _last_received[token] = _SharedFolds(token, *content)
    return _last_received[token]


def _fit_fold(folds: _SharedFolds, task: tuple[Member, dict[str, Any], int]) -> np.ndarray | str:
    """Predictions as (stage, test row), or the cause of the failure."""
    member, settings, fold = task[0], task[1], folds[task[2]]

    def predict() -> np.ndarray:
        own_count = () if member.counts or TREES not in settings else (settings[TREES],)
        counts = member.counts or own_count
        model = member.with_settings(settings | ({TREES: counts[-1]} if counts else {}))
        if counts and scores_stages(model):
            return model.predict_stages(fold, counts)
        return model.fit(fold.train, fold.y).predict(fold.test)[None]

    with one_blas_thread():
        result = attempt(predict)
    return result if isinstance(result, str) else np.maximum(result, lower_limit(fold.y))


def _identity(request: Request) -> tuple[Any, ...]:
    rival = request.rival and request.rival.predictions
    return request.member.model, request.member.counts, request.settings, rival
