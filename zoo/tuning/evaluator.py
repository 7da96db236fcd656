"""The one trial evaluator. It never pays twice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from zoo.runtime.tasks import map_on_processes
from zoo.tuning.fold_fits import SharedFolds, fit_fold
from zoo.tuning.journal import Journal
from zoo.tuning.member import TREES, Member
from zoo.validation.folds import Folds
from zoo.validation.held_out import HeldOut

# After this share of the folds, a trial is dropped if its squared error exceeds its rival's by so
# many standard errors, and by this share.
_CHECKPOINTS = ((0.2, 1.5, 0.005), (0.4, 0.5, 0.0))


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
        self._folds = SharedFolds(uuid4().hex, folds.marked(frame), y, folds)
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
        stages: dict[Request, dict[int, np.ndarray]] = {request: {} for request in requests}
        ended: dict[Request, Outcome] = {}

        def fit(tasks: Sequence[tuple[Request, int, int | None]]) -> list[Request]:
            """Note the results, and give the requests that go on."""
            items = [(request.member, request.settings, *rest) for request, *rest in tasks]
            results = (
                map_on_processes(partial(fit_fold, self._folds), items, "Fitting") if items else []
            )
            for (request, fold, _), result in zip(tasks, results, strict=True):
                if not isinstance(result, str):
                    stages[request][fold] = result
                elif request not in ended:
                    nothing = np.full(len(self.held_out.rows), np.nan)
                    ended[request] = Outcome(request.settings, nothing, 0, "failed", result)
            return [request for request in requests if request not in ended]

        def up_to(share: float) -> list[tuple[Request, int, int | None]]:
            return [
                (request, fold, None)
                for request in requests
                if request not in ended
                for fold in range(
                    len(stages[request]), math.ceil(share * n_folds) if request.rival else n_folds
                )
            ]

        for share, standard_errors, margin in _CHECKPOINTS:
            for request in fit(up_to(share)):
                if request.rival and len(stages[request]) < n_folds:
                    so_far = self._at_best_stage(request, stages[request])[0]
                    if dropped := self._dropped(so_far, request.rival, standard_errors, margin):
                        ended[request] = dropped
        # A fold that stopped before the best stage of all folds is fitted that far after all.
        needed = {r: self._at_best_stage(r, stages[r])[1] + 1 for r in fit(up_to(1))}
        short = [
            (r, f, n) for r, n in needed.items() for f, each in stages[r].items() if len(each) < n
        ]
        for request in fit(short):
            exact = {fold: each[: needed[request]] for fold, each in stages[request].items()}
            ended[request] = self._at_best_stage(request, exact)[0]
        return [ended[request] for request in requests]

    def _at_best_stage(
        self, request: Request, stages: dict[int, np.ndarray]
    ) -> tuple[Outcome, int]:
        """A fold that stopped early counts with its last stage from there on."""
        places = range(max(map(len, stages.values())))
        predictions = np.hstack(
            [each.take(places, axis=0, mode="clip") for each in stages.values()]
        )
        observed = self.held_out.observed[: predictions.shape[1]]
        best = int(((predictions - observed) ** 2).sum(axis=1).argmin())
        trees = {TREES: request.member.counts[best]} if request.member.counts else {}
        return Outcome(request.settings | trees, predictions[best].copy(), len(stages)), best

    def _dropped(
        self, so_far: Outcome, rival: Outcome, standard_errors: float, margin: float
    ) -> Outcome | None:
        """If it is hopeless, the outcome with its other folds filled in."""
        observed, seen = self.held_out.observed, len(so_far.predictions)
        theirs = rival.predictions - observed
        own, other = (so_far.predictions - observed[:seen]) ** 2, theirs[:seen] ** 2
        allowed = max(standard_errors * np.std(own - other) / seen**0.5, margin * other.mean())
        if seen < 10 or not other.any() or own.mean() - other.mean() <= allowed:
            return None
        rest = observed[seen:] + theirs[seen:] * np.sqrt(own.mean() / other.mean())
        return replace(so_far, predictions=np.append(so_far.predictions, rest), state="dropped")


def _identity(request: Request) -> tuple[Any, ...]:
    rival = request.rival and request.rival.predictions
    member = request.member
    return member.model, member.counts, member.most_plots, request.settings, rival
