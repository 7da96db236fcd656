"""Features that rise with time, and so leave the range that a model learned them in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import TIME, Schema
from zoo.models.parts import refitted
from zoo.models.time_curves import CurveFit, Curves, fenced, place_controls, years_of

# The share of a feature's variance that a line in time explains, if it drifts or is a clock.
_DRIFTS, _IS_CLOCK = 0.15, 0.999
_LEAST_T, _MOST_STAND_INS = 4, 5


@dataclass(frozen=True, eq=False)
class Drift:
    """How a model above a trend sees the features that follow the rise.

    Attributes
    ----------
    coef
        For each drifting feature, such as modelled CO2, its own coefficients of the curves. The
        model sees its anomaly from them.
    clocks
        For each feature that is the date itself, its change in a year. It tells the model what
        was unusual about each training date. That says nothing of later ones, so beyond `span`
        the model's predictions for the same day of several training years are averaged.
    """

    curves: Curves
    coef: dict[str, np.ndarray]
    clocks: dict[str, float]
    span: tuple[float, float]

    @classmethod
    def learn(cls, curves: Curves, schema: Schema, frame: pd.DataFrame) -> Drift:
        """From rows that all have a date."""
        years, coef, clocks = years_of(frame), {}, {}
        columns, place = curves.at(years), place_controls(frame)
        numbers = schema.numbers(frame, np.float64).T
        for name, values in zip(schema.numeric, numbers, strict=True) if curves.line else ():
            known = np.isfinite(values)
            if known.sum() < 3:
                continue
            values = fenced(values[known])
            if not (np.ptp(values) and np.ptp(years[known])):
                continue
            share = np.corrcoef(years[known], values)[0, 1] ** 2
            if share > _IS_CLOCK:
                clocks[name] = float(np.polyfit(years[known], values, 1)[0])
            elif share > _DRIFTS / 2:
                # Beside place, or elevation would drift in a survey that moved uphill.
                fit = CurveFit.of(columns[known], place[known], values)
                rise = np.var(fit.coef[0] * fit.lever)
                sure = rise * len(values) > _LEAST_T**2 * fit.residuals.var()
                if sure and rise > _DRIFTS * values.var():
                    coef[name] = fit.coef
        return cls(curves, coef, clocks, (float(years.min()), float(years.max())))

    def anomalies(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not (names := [name for name in self.coef if name in frame]):
            return frame
        columns = self.curves.at(years_of(frame))
        return frame.assign(**{n: _numbers(frame, n) - columns @ self.coef[n] for n in names})

    def through(self, predict: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> np.ndarray:
        """What a model that was fitted on `anomalies` predicts, as (row, ...)."""
        frame, years, (first, last) = self.anomalies(frame), years_of(frame), self.span
        values = np.array(predict(frame), float)
        clocks = {name: rate for name, rate in self.clocks.items() if name in frame}
        if clocks and (beyond := (years < first) | (years > last)).any():
            rows, years, count = frame[beyond], years[beyond], max(1, int(last - first))
            nearest = np.where(years > last, np.floor(last - years), np.ceil(first - years))
            steps = np.linspace(0, count - 1, min(count, _MOST_STAND_INS)).round()
            values[beyond] = 0
            for step in steps:
                shift = nearest + step * np.sign(nearest)
                moved = {name: _numbers(rows, name) + rate * shift for name, rate in clocks.items()}
                values[beyond] += np.asarray(predict(rows.assign(**moved)), float) / len(steps)
        return values

    def around(self, model: Any) -> Any:
        """A fitted part of the model above the trend, as one that takes the features as given."""
        affected = {*self.coef, *self.clocks} & {*model.schema_.features}
        return _OnAnomalies(model, self) if affected else model


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    return Schema((name,), {}).numbers(frame, np.float64)[:, 0]


@dataclass(frozen=True)
class _OnAnomalies:
    model: Any
    drift: Drift

    @property
    def reserved_columns(self) -> tuple[str, ...]:
        return (*dict.fromkeys([*self.model.reserved_columns, TIME]),)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.drift.through(self.model.predict, X)

    def inner(self, X: pd.DataFrame) -> tuple[Any, pd.DataFrame, list[str]]:
        return self.model, self.drift.anomalies(X), list(X.columns)

    def refitted(self, X: pd.DataFrame, y: np.ndarray) -> _OnAnomalies:
        return replace(self, model=refitted(self.model, self.drift.anomalies(X), y))

    def __getattr__(self, name: str) -> Any:
        if name not in ("schema_", "groups_", "halo", "stride", "gradients"):
            raise AttributeError(name)
        found = getattr(self.model, name)
        return (lambda X: found(self.drift.anomalies(X))) if name == "gradients" else found
