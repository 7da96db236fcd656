"""A fitted model and what it was fitted on: its errors at the plots, and its refits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from zoo.assessment.bootstrap import over_refits
from zoo.data.dates import Date, places_among
from zoo.data.grid import Grid
from zoo.data.ground import ground_points, parse_crs, reproject_points
from zoo.data.schema import TIME, place_of
from zoo.mapping.mapper import cell_features
from zoo.mapping.totals.errors import PlotErrors
from zoo.models.parts import WeightedSum, bayesian_core
from zoo.uncertainty.calibrated import Calibrated

POSTERIOR_DRAWS = 250


@dataclass(frozen=True)
class Evidence:
    """`design` has each plot's `cluster` and `inclusion` probability, in a probability sample.

    `dates` are those of the rasters, and `shared_error` is the share of every value that all plots
    may be off by together.
    """

    model: Calibrated
    X: pd.DataFrame
    y: np.ndarray
    units: np.ndarray
    rasters: Any
    n_refits: int
    seed: int
    design: pd.DataFrame | None = None
    dates: tuple[Date, ...] = ()
    shared_error: float | None = None
    _known: dict[Date | None, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """The rows of X that have a held-out error."""
        return self.X.iloc[self.model.held_out_["row"]]

    @cached_property
    def predicted(self) -> np.ndarray:
        """Their held-out predictions."""
        return self.y[self.model.held_out_["row"]] - self.plots.residual

    @cached_property
    def years(self) -> np.ndarray:
        return self.held_out[TIME].to_numpy(float) if self.dates else np.zeros(len(self.held_out))

    @cached_property
    def places(self) -> np.ndarray:
        """Each held-out plot's position among the dates."""
        return places_among(self.dates, self.years) if self.dates else self.years.astype(int)

    @cached_property
    def plots(self) -> PlotErrors:
        held_out = self.model.held_out_
        return PlotErrors(
            ground_points(*place_of(self.held_out), parse_crs(self.model.crs)),
            unit=self.units[held_out["row"]],
            date=pd.factorize(self.places, sort=True)[0],
            **{name: held_out[name].to_numpy() for name in ("residual", "reach", "fold")},
        )

    def plots_on(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        assert grid.crs is not None
        return reproject_points(*place_of(self.held_out), parse_crs(self.model.crs), grid.crs)

    def plots_of(self, date: Date | None) -> np.ndarray:
        """Which held-out plots are of this date."""
        return self.places == (self.dates.index(date) if date else 0)

    def refits_at(self, cells: Mapping[Date | None, np.ndarray]) -> dict[Date | None, np.ndarray]:
        """Predictions as (refit, cell) for each date's rising cell numbers.

        Every call has the same refits. The answers for the first and last date are kept.
        """
        known = dict(self._known)
        new = {
            date: own
            for date, own in cells.items()
            if date not in known or not np.isin(own, known[date][0]).all()
        }
        if new:
            ends = np.cumsum([len(own) for own in new.values()])[:-1]
            parts = np.split(self._refit(cell_features(self.model, self.rasters, new)), ends, 1)
            known |= dict(zip(new, zip(new.values(), parts, strict=True), strict=True))
            self._known.update({date: known[date] for date in [*new][:: max(1, len(new) - 1)]})
        return {
            date: known[date][1][:, np.searchsorted(known[date][0], own)]
            for date, own in cells.items()
        }

    def _refit(self, frame: pd.DataFrame) -> np.ndarray:
        model, least = self.model, self.model.lower_limit_
        if core := bayesian_core(model):
            return core.predict_draws(frame, POSTERIOR_DRAWS).clip(least)
        predict = partial(_predict, frame, least)
        return np.array(
            over_refits(model, self.X, self.y, self.units, predict, self.n_refits, self.seed)
        )


def _predict(frame: pd.DataFrame, least: float, refit: WeightedSum, _: np.ndarray) -> np.ndarray:
    return np.maximum(refit.predict(frame), least).astype(np.float32)
