"""The trend and seasonal term that lies under a model."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import GROUP, TIME, Schema, as_classes
from zoo.models.drift import Drift
from zoo.models.encoding import MOST_CLASSES, Encoder
from zoo.models.time_curves import CurveFit, Curves, fenced, place_controls, years_of


@dataclass(frozen=True, eq=False)
class Trend:
    """A line in time and up to two annual waves, which average zero over the training rows.

    Attributes
    ----------
    controls
        The features that, with place and group, get the credit for what they can explain. With
        None, time gets it all.
    """

    drift: Drift
    controls: Schema | None
    coef: np.ndarray
    reserved_columns = (TIME,)

    @classmethod
    def learn(
        cls, controls: Schema | None, frame: pd.DataFrame, y: np.ndarray, line: bool = True
    ) -> Trend | None:
        """None if the dates can show neither a line nor a season."""
        years = years_of(frame)
        if (curves := Curves.shown_by(years[dated := ~np.isnan(years)], line)) is None:
            return None
        drift = Drift.learn(curves, controls or Schema((), {}), frame[dated])
        return cls(drift, controls, np.empty(0)).refitted(frame, y)

    @property
    def curves(self) -> Curves:
        return self.drift.curves

    @property
    def per_year(self) -> float:
        """The slope, in the target's units. It is 0 for a term that has only a season."""
        return float(self.coef[0] / self.curves.scale[0]) if self.curves.line else 0.0

    @property
    def seasonal_range(self) -> float:
        """From the season's low to its peak, in the target's units."""
        waves = slice(self.curves.line, None)
        return float(np.ptp(self.curves.at(np.arange(365) / 365)[:, waves] @ self.coef[waves]))

    @property
    def schema_(self) -> Schema:
        return self.controls or Schema((), {})

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        dates, date_of = np.unique(years_of(X), return_inverse=True)  # a map's block has one
        return (self.curves.at(dates) @ self.coef)[date_of]

    def leaves(self, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        return y - self.predict(X)

    def refitted(self, X: pd.DataFrame, y: np.ndarray) -> Trend:
        dated = ~np.isnan(years_of(X))
        return replace(self, coef=self.regression(X[dated], y[dated]).coef)

    def regression(self, frame: pd.DataFrame, y: np.ndarray) -> CurveFit:
        """On rows that all have a date."""
        return CurveFit.of(self.curves.at(years_of(frame)), self._controls(frame), y)

    def inner(self, X: pd.DataFrame) -> tuple[Any, np.ndarray, list[str]]:
        columns = self.curves.at(years_of(X))
        return SimpleNamespace(coef_=self.coef), columns, [TIME] * len(self.coef)

    def gradients(self, X: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(index=X.index)

    def _controls(self, frame: pd.DataFrame) -> np.ndarray:
        if self.controls is None:
            return np.empty((len(frame), 0))
        names = tuple(name for name in self.controls.features if name not in self.drift.clocks)
        schema, frame = replace(self.controls, features=names), self.drift.anomalies(frame)
        features = np.array(Encoder.learn(schema, frame).matrix(frame, np.float64))
        features[:, : len(schema.numeric)] = fenced(features[:, : len(schema.numeric)])
        columns = [features, place_controls(frame)]
        if GROUP in frame:
            codes = as_classes(frame[GROUP]).codes
            commonest = pd.Series(codes).value_counts().index[:MOST_CLASSES]
            columns.append(codes[:, None] == commonest.to_numpy())
        return np.hstack(columns)
