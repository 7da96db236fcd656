"""What a study will fit, on which plots and folds. Making a plan checks every input."""

import math
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.assessment.alarms import data_alarms
from zoo.assessment.by_group import rivals_of
from zoo.data.dates import Date, chosen_dates
from zoo.data.plots import Plots, count_reasons, read_plots
from zoo.data.schema import CLUSTER, FOLD, GROUP, PLACE, SCORED, TIME, UNMAPPED_GROUP
from zoo.models.abilities import ByGroup
from zoo.models.adapter import Adapted, adapt, adapt_all
from zoo.models.base import FrameRegressor
from zoo.models.spatial import NEEDS_RASTERS, is_spatial
from zoo.runtime.errors import InputError, ZooError, warn
from zoo.runtime.progress import log
from zoo.runtime.threads import thread_count
from zoo.storage.model_file import save
from zoo.study.candidates import make_candidates
from zoo.study.choices import summarise_choices
from zoo.study.settings import EFFORT_FOLDS, Settings
from zoo.study.timing import (
    MOST_YEAR_FOLDS,
    TREND_ALONE,
    check_dates,
    is_dated,
    offers_trend,
    year_folds,
)
from zoo.tuning.best_of import BestOf
from zoo.tuning.selected import Selected
from zoo.tuning.trended import Trended
from zoo.tuning.tuned import Tuned
from zoo.uncertainty.calibrated import Calibrated
from zoo.uncertainty.conformal import plots_needed
from zoo.validation.folds import Folds, make_folds, splitter_named
from zoo.validation.knndm import InnerFolds
from zoo.validation.splitters import OwnFolds, Splitter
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
        by_group = _check_needs(candidates, settings)
        plots = read_plots(settings.plots or source, settings, by_group, settled)
        check_dates(settings, plots)
        alarms = data_alarms(plots)
        for alarm in alarms:
            warn(alarm)
        dropped = f" Dropped: {count_reasons(plots.dropped)}." if len(plots.dropped) else ""
        log.info(f"{len(plots.y)} plots, {len(plots.options.features)} features.{dropped}")

        y = plots.y.to_numpy()
        folds = make_folds(_splitter(settings, plots), plots.X, y)
        inner = folds
        if folds.labels is None:  # a holdout gives inner folds nothing to follow
            inner = make_folds(_named_splitter("knndm", settings, plots), plots.X, y)
        log.info(f"Folds: {folds.scheme}.")
        own_folds = settings.holdout or settings.fold_column
        resolved = {
            "models": tuple(candidates),
            "cv": None if own_folds else settings.cv or "knndm",
        }
        settings = plots.options.model_copy(update=resolved)  # type: ignore[assignment]
        X = inner.marked(plots.X)
        # A blend that leaned on groups which its map will lack would flatter that map.
        needed = (GROUP in _innermost(each).reserved_columns for each in candidates.values())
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
            return make_folds(_named_splitter("knndm", settings, self.plots), X, self.y)
        return year_folds(X, MOST_YEAR_FOLDS)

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

    def check_calibration(self) -> None:
        """Each outer fold must leave enough plots to calibrate on."""
        X, level = self.plots.X, self.settings.level
        scored = X[SCORED].to_numpy() if SCORED in X else np.ones(len(X), bool)
        fewest = min(scored[train].sum() for train, _ in self.folds.splits)
        if fewest < plots_needed(level):
            raise InputError(
                f"A {100 * level:g}% interval needs {plots_needed(level)} plots to calibrate on, "
                f"but a fold leaves only {fewest} of the {scored.sum()}. Lower --level, or "
                "add plots."
            )

    def check_models(self, will_map: bool) -> None:
        """Fail now, not after the fitting, if a model could not be saved or mapped."""
        X = self.plots.X.drop(columns=[FOLD, SCORED], errors="ignore")
        rows = np.random.default_rng(0).permutation(len(X))[:200]
        for name, candidate in self.candidates.items():
            model = _innermost(candidate)
            if will_map:
                for pair in _named(name, candidate).items():
                    self._check_mappable(*pair)
            elif GROUP in model.reserved_columns and self.plots.groups_unmapped:
                warn(f"No band gives the plots' groups, so {name!r} can predict only for tables.")
            if isinstance(model, Adapted):
                try:
                    model.fit(X.iloc[rows], self.y[rows])
                except Exception:  # the real fits report their own failures
                    continue
                with tempfile.TemporaryDirectory() as folder:
                    save(model, Path(folder) / f"{name}.zoo")

    def _check_mappable(self, name: str, model: FrameRegressor) -> None:
        if TIME in model.reserved_columns and self.settings.time and not self.dates:
            raise InputError(
                f"The model {name!r} needs a date, which these rasters lack. Choose another."
            )
        if GROUP in model.reserved_columns and self.plots.groups_unmapped:
            group = self.settings.group
            raise InputError(
                f"The model {name!r} needs each cell's group, but no band named {group!r} gives "
                f"the plots' groups. Add one with --rasters {group}=FILE, in the codes of their "
                "column; or name a band that the table lacks in --group; or leave out --group."
            )


def _check_needs(candidates: dict[str, Any], settings: Settings) -> bool:
    """Refuse a model that the options cannot serve, and tell whether one is fitted by group."""
    models = {k: v for name, each in candidates.items() for k, v in _named(name, each).items()}
    for name, model in models.items():
        if is_spatial(model) and not (settings.rasters and settings.plot_values == "rasters"):
            raise InputError(f"The model {name!r} {NEEDS_RASTERS}")
        if isinstance(model, ByGroup) and not settings.group:
            raise InputError(
                f"The model {name!r} is fitted for each group. Name their column or band with "
                "--group."
            )
    return any(isinstance(model, ByGroup) for model in models.values())


def _named(name: str, candidate: Any) -> dict[str, FrameRegressor]:
    """A candidate, and those members of a blend that cannot do without groups or rasters."""
    model = _innermost(candidate)
    members = model.get_params().get("members")
    members = adapt_all(members) if isinstance(members, str | list | tuple | dict) else {}
    needy = {
        k: each for k, each in members.items() if isinstance(each, ByGroup) or is_spatial(each)
    }
    return needy | {name: model}


def _innermost(candidate: Any) -> FrameRegressor:
    model = adapt(candidate)
    while isinstance(model, Tuned | Selected | Trended) and hasattr(model, "estimator"):
        model = adapt(model.estimator)
    return model


def _splitter(settings: Settings, plots: Plots) -> Splitter:
    ways = [settings.cv, settings.holdout, settings.fold_column]
    if sum(way is not None for way in ways) > 1:
        raise InputError("--cv, --holdout and --fold-column each set the folds. Give only one.")
    name = (settings.cv or "knndm").lower()
    if settings.repeats > 1 and name != "kfold":
        raise InputError("--repeats applies to random folds only. Add --cv kfold.")
    if settings.block_size and name != "blocks":
        raise InputError("--block-size applies to spatial blocks only. Add --cv blocks.")
    if plots.own_folds is None:
        return _named_splitter(name, settings, plots)
    kind = "holdout" if settings.holdout else "folds"
    return OwnFolds(
        plots.own_folds, f"{kind} from column {settings.holdout or settings.fold_column}"
    )


def _named_splitter(name: str, settings: Settings, plots: Plots) -> Splitter:
    return splitter_named(
        name,
        settings.n_folds,
        n_repeats=settings.repeats,
        block_size=settings.block_size,
        mapped=plots.mapped,
        crs=plots.crs,
        seed=settings.seed,
    )
