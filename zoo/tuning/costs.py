"""What fitting a model will cost: its simple fits are counted, and one of each kind is timed."""

import math
import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from zoo.data.schema import RESERVED
from zoo.models.abilities import KeepsOutOfFold
from zoo.models.adapter import Adapted, adapt, adapt_all
from zoo.models.base import FrameRegressor, ground_of
from zoo.models.spatial import is_spatial
from zoo.runtime.measuring import Span, span, timed
from zoo.tuning.best_of import BestOf
from zoo.tuning.member import TREES, Member
from zoo.tuning.search import PlannedSearch
from zoo.tuning.selected import Selected
from zoo.tuning.selectors import MOST_STEPS
from zoo.tuning.trended import Trended
from zoo.tuning.tuned import INNER_FOLDS, searches
from zoo.uncertainty.kriging import Kriging
from zoo.validation.loop import attempt

# A timed fit grows fourfold, in rows and then in trees or epochs, until it takes so many seconds.
_ENOUGH, _GROWTH, _FEWEST_ROWS = 0.15, 4, 250
_PREDICTED_ROWS, _PREDICTED_SITES = 8192, 50
_EPOCHS = "epochs"
_NOTHING = span(0, 0)


@dataclass(frozen=True)
class Cost:
    """In CPU seconds and bytes.

    Attributes
    ----------
    fit, refit
        With all that the model tries and chooses, and with its choices kept.
    row
        Predicting one.
    size
        Of the fitted model.
    held
        The bytes of predictions that a search holds.
    validates
        Whether a fit gives out-of-fold predictions too.
    example
        The timed model, if this is a simple one. It has fewer rows and trees than the real one.
    error
        Why the model cannot be fitted, if it cannot.
    """

    fit: Span
    refit: Span
    row: Span
    size: Span
    held: float = 0
    validates: bool = False
    example: Any = None
    error: str = ""


class Costs:
    """For models on these plots. Ask for a model's largest fit first, since that one is timed."""

    def __init__(self, frame: pd.DataFrame, y: np.ndarray, threads: int) -> None:
        self.frame, self.y, self.threads = frame, y, threads
        self._order = np.random.default_rng(0).permutation(len(y))
        self._timed: dict[str, tuple[int, Cost]] = {}
        self._warm: set[type] = set()

    def of(self, model: FrameRegressor, rows: int, folds: int) -> Cost:
        """On so many of the plots, which come in so many folds."""
        if isinstance(model, Trended):
            inner = self.of(adapt(model.estimator), rows, folds)
            choice = self.simple(clone(model).set_params(estimator="ols"), rows)
            return replace(inner, fit=inner.fit + choice.fit)
        if isinstance(model, BestOf):
            return self._of_best(model, rows, folds)
        if isinstance(model, Selected):
            return self._of_selection(model, rows, min(folds, INNER_FOLDS))
        if hasattr(model, "planned_search"):
            chosen = np.sort(self._order[:rows])
            planned = model.planned_search(self.frame.iloc[chosen], self.y[chosen])
            return self._of_search(planned, rows, planned.n_folds or min(folds, INNER_FOLDS))
        return self.simple(model, rows)

    def validation(self, model: FrameRegressor, rows: int, folds: int) -> Span:
        """The seconds of fitting it on each fold, and of predicting all rows."""
        cost = self.of(model, _trained(rows, folds), max(2, folds - 1))
        return folds * cost.fit + rows * cost.row

    def simple(self, model: FrameRegressor, rows: int, key: Any = None) -> Cost:
        key = str(key or (type(model), model.get_params()))
        if key not in self._timed:
            self._timed[key] = rows, self._time(model, rows)
        timed_rows, cost = self._timed[key]
        share = np.sort((rows / timed_rows) ** span(1, 0.5))
        return replace(cost, fit=cost.fit * share, refit=cost.refit * share)

    def _of_best(self, model: BestOf, rows: int, folds: int) -> Cost:
        models = adapt_all(model.candidates).values()
        costs = [self.of(each, rows, folds) for each in models]
        fit, refit, row, size = (
            span(min(getattr(c, name)[0] for c in costs), max(getattr(c, name)[1] for c in costs))
            for name in ("fit", "refit", "row", "size")
        )
        fit += sum(self.validation(each, rows, folds) for each in models)
        held, error = max(cost.held for cost in costs), min(cost.error for cost in costs)
        return Cost(fit, refit, row, size, held, validates=True, error=error)

    def _of_selection(self, model: Selected, rows: int, folds: int) -> Cost:
        inner = judge = adapt(model.estimator)
        cost = self.of(inner, rows, folds)
        fit = cost.fit
        if isinstance(inner, BestOf) or searches(inner):
            judge, fit = adapt("extra-trees"), fit + self.validation(inner, rows, folds)
        count = sum(name not in RESERVED for name in self.frame)
        # Each step of the forward search tries four features on three folds.
        most = min(count, MOST_STEPS) * (13 if model.selector == "forward" else 1)
        paths = (folds + 1) * span(1 + math.log(count), most) * self.of(judge, rows, folds).fit
        return replace(cost, fit=fit + paths, validates=True, example=None)

    def _of_search(self, planned: PlannedSearch, rows: int, folds: int) -> Cost:
        search = planned.search
        later = span(min(search.n_trials - 1, search.patience or math.inf), search.n_trials - 1)
        # Trials have other settings than the first, and under shortcuts many end after one fold.
        later *= span(0.15, 1.3) if planned.shortcuts else span(0.5, 2)
        first = others = refit = row = size = _NOTHING
        for name, member in planned.members.items():
            model, most = _at_start(member), member.most_plots or rows
            cost = self.simple(model, min(rows, most), (name, type(model)))
            fold = self.simple(model, min(_trained(rows, folds), most), (name, type(model)))
            # Trees are added only while they help.
            kept = span(0.3, 1) if member.counts else span(1, 1)
            trial = kept * (folds * fold.fit + rows * cost.row)
            first, others = first + trial, others + trial * later * bool(member.space)
            refit, row, size = refit + kept * cost.fit, row + kept * cost.row, size + cost.size
        if search.time_limit:
            others = np.minimum(others, search.time_limit * span(1, 2 * self.threads))
        # A blend drops the members that add nothing.
        share = span(max(0.3, 1 / len(planned.members)), 1)
        kriging = self._kriging * span(0, 1) if planned.kriges else _NOTHING
        stages = sum(len(each.counts) or 1 for each in planned.members.values())
        fit = first + others + share * refit + rows * kriging
        size = size * span(0.05, 1)
        return Cost(fit, share * refit, share * row + kriging, size, 8 * rows * stages, True)

    @cached_property
    def _kriging(self) -> float:
        """The seconds for a row."""
        points = ground_of(self.frame.iloc[self._order[:2000]], self.frame.attrs.get("crs"))
        kriging = Kriging(points, np.zeros(len(points)), float(points.std()) or 1.0, 1.0)
        return timed(partial(kriging.at, points))[0] / len(points)

    def _time(self, model: FrameRegressor, rows: int) -> Cost:
        name, all_steps = _steps_of(model, rows)
        unwritten = {key: None for key in model.get_params() if key.endswith("checkpoint")}

        def fit(size: int, steps: int = min(all_steps, 2)) -> tuple[float, Any]:
            own, chosen = clone(model), np.sort(self._order[:size])
            own.set_params(**({name: steps} if name else {}) | unwritten)
            frame, y = self.frame.iloc[chosen], self.y[chosen]
            return timed(lambda: attempt(partial(own.fit, frame, y)))

        if type(model) not in self._warm:  # the first fit imports and compiles
            self._warm.add(type(model))
            fit(min(rows, _FEWEST_ROWS))
        size, seconds, fitted, more = _on_more_rows(fit, rows)
        if isinstance(fitted, str):
            return Cost(_NOTHING, _NOTHING, _NOTHING, _NOTHING, error=fitted)

        steps, found = min(all_steps, 2), np.array([seconds, *self._predicting(fitted)])
        each = np.zeros(3)
        while steps < all_steps and (found[0] < seconds + _ENOUGH or not each.any()):
            earlier, fewer, steps = found, steps, min(all_steps, steps * _GROWTH)
            longer, fitted = fit(size, steps)
            found = np.array([longer, *self._predicting(fitted)])
            each = np.maximum((found - earlier) / (steps - fewer), 0.1 * found / steps)
        seconds, row, n_bytes = found + each * (all_steps - steps)
        if name == _EPOCHS:  # they leave the network's size as it is, and end when it stalls
            more, (row, n_bytes) = more * span(0.25, 1), found[1:]
        sizes, validates = n_bytes * span(1, rows / size), isinstance(fitted, KeepsOutOfFold)
        fit_time = seconds * more
        return Cost(fit_time, fit_time, row * span(0.7, 1.3), sizes, 0, validates, fitted)

    def _predicting(self, fitted: Any) -> tuple[float, int]:
        """The seconds for a row, and the model's bytes."""
        if isinstance(fitted, str):
            return 0.0, 0
        count = _PREDICTED_SITES if is_spatial(fitted) else _PREDICTED_ROWS
        rows, size = self.frame.iloc[np.resize(self._order, count)], 0
        with suppress(Exception):  # a stranger's model may hold anything
            size = len(pickle.dumps(fitted))
        # The first call may compile.
        return min(timed(partial(fitted.predict, rows))[0] for _ in range(2)) / count, size


def _on_more_rows(
    fit: Callable[[int], tuple[float, Any]], rows: int
) -> tuple[int, float, Any, Span]:
    """The largest fit that is quick: its rows, seconds and model, and the factor up to all rows."""
    size, power = min(rows, _FEWEST_ROWS), 2.0
    seconds, fitted = fit(size)
    # A steep rise is often a change of method, which the next size tells from real growth.
    while size < rows and (size == _FEWEST_ROWS or seconds < _ENOUGH * (5 if power > 1.1 else 1)):
        before, smaller, size = seconds, size, min(rows, size * _GROWTH)
        seconds, fitted = fit(size)
        power = float(np.clip(math.log(seconds / before, size / smaller), 0, 2))
    # Fixed costs hide the growth at first, so it may yet become proportional.
    powers = span(min(power, 1), max(power, 0.55 + power / 2))
    return size, seconds, fitted, (rows / size) ** powers


def _trained(rows: int, folds: int) -> int:
    return max(1, rows * (folds - 1) // folds)


def _at_start(member: Member) -> FrameRegressor:
    trees: Any = member.space.get(TREES)
    count = member.counts[-1] if member.counts else trees and getattr(trees, "high", None)
    return member.with_settings(member.start | ({TREES: count} if count else {}))


def _steps_of(model: FrameRegressor, rows: int) -> tuple[str | None, int]:
    """The parameter that a fit's time is proportional to, if there is one, and its value."""
    prefix = "estimator__" * isinstance(model, Adapted)
    known = model.get_params()
    sized = model.settings_for(rows) if hasattr(model, "settings_for") else {}
    for name in (prefix + TREES, _EPOCHS):
        if name in known and isinstance(value := known[name] or sized.get(name), int):
            return name, value
    return None, 1
