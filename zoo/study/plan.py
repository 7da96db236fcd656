"""What a study will fit, on which plots and folds. Making a plan checks its inputs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from zoo.assessment.alarms import data_alarms
from zoo.assessment.by_group import rivals_of
from zoo.data.dates import Date, chosen_dates
from zoo.data.plots import Plots, count_reasons, read_plots
from zoo.data.schema import CLUSTER, GROUP, PLACE, UNMAPPED_GROUP
from zoo.models.adapter import adapt_all
from zoo.models.base import FrameRegressor
from zoo.runtime.errors import InputError, ZooError, warn
from zoo.runtime.progress import log
from zoo.runtime.threads import thread_count
from zoo.study.candidates import check_needs, innermost, make_candidates
from zoo.study.choices import summarise_choices
from zoo.study.folds import named_splitter, splitter_of, year_folds
from zoo.study.settings import EFFORT_FOLDS, Settings
from zoo.study.timing import TREND_ALONE, check_dates, is_dated, offers_trend
from zoo.tuning.best_of import BestOf
from zoo.tuning.trended import Trended
from zoo.uncertainty.calibrated import Calibrated
from zoo.validation.folds import Folds, make_folds, splitter_named
from zoo.validation.knndm import InnerFolds
from zoo.validation.loop import OutOfFold, cross_validate
from zoo.validation.units import independent_units

DEFAULT_MODEL = "auto"
# Shown beside it, so that its gain over the usual choices can be seen.
REFERENCES = ("linear", "random-forest", "lightgbm")


@dataclass(frozen=True)
class Plan:
    """The plots, with `X` carrying the folds that inner folds follow, and the unfitted models."""

    settings: Settings
    plots: Plots
    folds: Folds
    candidates: dict[str, Any]
    alarms: list[str]

    @classmethod
    def make(
        cls,
        source: Any,
        settings: Settings,
        *,
        validates: bool = True,
        tune: bool = False,
        settled: pd.Series | None = None,
    ) -> Plan:
        settings = settings.model_copy(update={"models": settings.models or (DEFAULT_MODEL,)})
        fits_in_a_row = 1 + validates * math.ceil(settings.n_folds / thread_count())
        candidates = make_candidates(settings, fits_in_a_row, tune)
        splitter_named(settings.cv or "knndm")  # a misspelling should not wait for the data
        by_group = check_needs(candidates, settings)
        plots = read_plots(settings.plots or source, settings, by_group, settled)
        check_dates(settings, plots)
        alarms = data_alarms(plots)
        for alarm in alarms:
            warn(alarm)
        dropped = f" Dropped: {count_reasons(plots.dropped)}." if len(plots.dropped) else ""
        log.info(f"{len(plots.y)} plots, {len(plots.options.features)} features.{dropped}")

        y = plots.y.to_numpy()
        folds = make_folds(splitter_of(settings, plots), plots.X, y)
        inner = folds
        if folds.labels is None:  # a holdout gives inner folds nothing to follow
            inner = make_folds(named_splitter("knndm", settings, plots), plots.X, y)
        log.info(f"Folds: {folds.scheme}.")
        own_folds = settings.holdout or settings.fold_column
        resolved = {
            "models": tuple(candidates),
            "cv": None if own_folds else settings.cv or "knndm",
        }
        settings = plots.options.model_copy(update=resolved)  # type: ignore[assignment]
        X = inner.marked(plots.X)
        # A blend that leaned on groups which its map will lack would flatter that map.
        needed = (GROUP in innermost(each).reserved_columns for each in candidates.values())
        if plots.groups_unmapped and not (by_group or any(needed)):
            X = X.rename(columns={GROUP: UNMAPPED_GROUP})
        if offers_trend(settings, plots):
            candidates = {
                name: Trended(each, trend=settings.trend, random_state=settings.seed)
                for name, each in candidates.items()
            }
        return cls(settings, replace(plots, X=X), folds, candidates, alarms)

    def with_settings(self, settings: Settings) -> Plan:
        """For settings that differ only in how the fitted model is analysed."""
        return replace(self, settings=settings)

    @property
    def y(self) -> np.ndarray:
        return self.plots.y.to_numpy()

    @cached_property
    def dates(self) -> list[Date]:
        """Those to map. Without dated rasters there are none."""
        return chosen_dates(self.plots.dates, self.settings.dates) if self.plots.dates else []

    @cached_property
    def units(self) -> np.ndarray:
        """A number for each plot, shared by plots that are not independent evidence."""
        return independent_units(self.plots.X, self.plots.mapped)

    @property
    def X_in_units(self) -> pd.DataFrame:
        """With those as its clusters, for analyses that find their units in X."""
        return self.plots.X.assign(**{CLUSTER: self.units})

    @property
    def baselines(self) -> dict[str, FrameRegressor]:
        names = ["mean", *(["coordinates"] if PLACE[0] in self.plots.X else [])]
        if [*self.candidates] == [DEFAULT_MODEL]:
            names += REFERENCES
        models = adapt_all(names, self.settings.seed) | rivals_of(self.candidates)
        if offers_trend(self.settings, self.plots):
            models[TREND_ALONE] = Trended("mean", trend=True)
        return models

    @property
    def validates_by_year(self) -> bool:
        return (self.settings.cv or "").lower() == "year"

    @cached_property
    def other_folds(self) -> Folds | None:
        """A dated study is also scored the other way: by year if its folds are by place."""
        X, settings = self.plots.X, self.settings
        if not is_dated(settings, self.plots) or self.plots.own_folds is not None:
            return None
        if self.validates_by_year:
            return make_folds(named_splitter("knndm", settings, self.plots), X, self.y)
        return year_folds(X)

    def fit(self) -> Calibrated:
        log.info(f"Fitting {', '.join(self.candidates)}.")
        try:
            model = self.calibrated().fit(self.plots.X, self.y)
        except ZooError, MemoryError:
            raise
        except Exception as error:  # each library has errors of its own
            raise self.cannot_fit(str(error)) from error
        model.scheme_ = self.folds.scheme if self.folds.labels is not None else "kNNDM"
        if summarise_choices(model).get("own_model_weights") == {}:
            warn(
                "No group has a model of its own, so the model is the global one. Check that "
                "--group has two groups or more, and lower min_plots or merge small groups."
            )
        if len(self.candidates) > 1:
            log.info(f"Chose {self.chosen_name(model)}.")
        return model

    def validate(self, folds: Folds) -> OutOfFold:
        """The whole procedure's held-out predictions and intervals, under the name "model"."""
        models = {"model": self.calibrated_in_folds}
        return cross_validate(models, self.plots.X, self.y, folds, level=self.settings.level)

    def cannot_fit(self, cause: str) -> InputError:
        remedy = "Check --set." if self.settings.params else "Choose another with --models."
        return InputError(f"The model cannot be fitted ({cause.strip()}). {remedy}")

    def chosen_name(self, model: Calibrated) -> str:
        first, *others = self.candidates
        return model.estimator_.best_name_ if others else first

    def with_table_rows(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """With `row` as a row of the table, not a position among the plots that are used."""
        return predictions.assign(row=self.plots.X.index[predictions["row"]])

    @property
    def model(self) -> Any:
        """The only candidate, or the best of several."""
        first, *others = self.candidates.values()
        return BestOf(self.candidates, random_state=self.settings.seed) if others else first

    @property
    def calibrated_in_folds(self) -> Calibrated:
        return self.calibrated(EFFORT_FOLDS[self.settings.effort][1], applicability=False)

    def calibrated(self, inner_folds: int = 10, applicability: bool = True) -> Calibrated:
        settings = self.settings
        facts = ["target", "unit", "nodata", "x", "y", "crs", "group", "time"]
        metadata = {key: value for key in facts if (value := getattr(settings, key))}
        if self.plots.band_units:
            metadata["band_units"] = self.plots.band_units
        if self.plots.dates:
            metadata["period"] = self.plots.dates[0].period
        return Calibrated(
            self.model,
            level=settings.level,
            cv=InnerFolds(inner_folds, random_state=settings.seed),
            missing=settings.missing or "predict",
            crs=self.plots.crs.to_wkt() if self.plots.crs else None,
            metadata=metadata,
            applicability=applicability,
            random_state=settings.seed,
        )
