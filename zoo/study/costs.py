"""What each step of a study will cost, from timing small pieces of it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.assessment import perturbation
from zoo.data.cubes.writer import check_cube_grid
from zoo.mapping.costs import MapCost, map_cost
from zoo.mapping.map_files import CUBES
from zoo.mapping.predictor import Predictor
from zoo.mapping.rasters import opened_map
from zoo.models.adapter import adapt, adapt_all
from zoo.models.parts import bayesian_core
from zoo.models.spatial import is_spatial
from zoo.runtime.measuring import Span, memory_in_use, span
from zoo.study import folder
from zoo.study.plan import Plan
from zoo.study.settings import EFFORT_FOLDS
from zoo.tuning.costs import Cost, Costs
from zoo.uncertainty.new_dates import DATE_FOLDS

_PROBED_CELLS = span(4096, 20_000)


class StudyCosts:
    """The CPU seconds and the bytes of a study's steps, which follow those of `jobs.run`."""

    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan, self.threads, self.rows = plan, threads, len(plan.y)
        self.costs, self.model = Costs(plan.plots.X, plan.y, threads), adapt(plan.model)
        self.n_folds = len(plan.folds.splits) if plan.folds.labels is not None else 10
        self.cost = self.costs.of(self.model, self.rows, self.n_folds)
        if self.cost.error:
            raise plan.cannot_fit(self.cost.error)
        # Around the cheapest model, what is timed is the calibration itself.
        self.calibration = self.costs.simple(
            plan.calibrated().set_params(estimator="ols"), self.rows
        )
        self.held = self.cost.held + 32 * self.rows * (len(plan.baselines) + len(plan.candidates))
        self.size = self.cost.size * span(0.1, 1) + self.calibration.size * span(0.3, 1)

    def fitting(self) -> Span:
        return self._calibrated(self.rows, min(10, self.n_folds))

    def validating(self) -> Span:
        plan, inner = self.plan, EFFORT_FOLDS[self.plan.settings.effort][1]
        inner = max(2, min(inner, self.n_folds - 1))
        own = plan.folds.splits
        splits = own + (plan.other_folds.splits if plan.other_folds else [])
        trained = sum(len(train) for train, _ in splits) // len(splits)
        seconds = len(splits) * self._calibrated(trained, inner)
        seconds += sum(len(test) for _, test in splits) * self.cost.row
        # Of several candidates, the scores of the choice serve only if it had the same folds.
        several = len(plan.candidates) > 1 and (len(own) > 10 or plan.folds.labels is None)
        trained = sum(len(train) for train, _ in own) // len(own)
        for model in (plan.baselines | (adapt_all(plan.candidates) if several else {})).values():
            cost = self.costs.of(model, trained, inner)
            seconds += len(own) * cost.fit + sum(len(test) for _, test in own) * cost.row
        return seconds + self._perturbed_rows() * self.cost.row

    def map_cost(self) -> MapCost | None:
        """That of the calibrated stand-in, and the real model's predictions on top."""
        settings, example = self.plan.settings, self.cost.example
        if not settings.rasters:
            return None
        cost = self._mapped_by(self.calibration.example or self.plan.calibrated().fit(*self._data))
        if example is not None and is_spatial(example):
            return replace(cost, predicting=cost.predicting + self._mapped_by(example).predicting)
        return replace(cost, predicting=cost.predicting + self.cost.row * cost.cells)

    def totals(self, mapping: MapCost) -> Span:
        """Summing reads the map again, and so do the change and the trend between dates."""
        passes = span(0.3, 1) if mapping.n_dates == 1 else span(0.5, 6)
        seconds = passes * (mapping.writing + mapping.reading) + self.calibration.fit * span(0, 2)
        example = self.cost.example
        if example is not None and bayesian_core(example):
            return seconds
        probes = np.minimum(_PROBED_CELLS * min(mapping.n_dates, 12), mapping.cells)
        return seconds + self.plan.settings.n_refits * (self.cost.refit + probes * self.cost.row)

    def explaining(self) -> Span:
        """Sampled SHAP values predict 64 rows for each feature of each of 300 plots."""
        if self.cost.example is not None and is_spatial(self.cost.example):
            return min(self.rows, 600) * self.cost.row * span(1, 4)
        rows = min(self.rows, 300) * 64 * len(self.plan.settings.features)
        return rows * self.cost.row * span(0.2, 2)

    def table_bytes(self) -> Span:
        """Of predictions.csv: three numbers at full precision, the observation, and two counts."""
        return sum(len(test) for _, test in self.plan.folds.splits) * span(40, 90)

    def memory(self) -> Span:
        """Each process has the libraries, its folds' copies of the plots, and a model or three."""
        plots = self.rows * self.plan.plots.X.shape[1] * 8
        own = memory_in_use() + 12 * plots + 3 * self.cost.held + 6 * self.cost.size[1]
        return span(0.8 * memory_in_use(), self.threads * (1.25 * own) + 3 * self.held)

    @property
    def _data(self) -> tuple[pd.DataFrame, np.ndarray]:
        return self.plan.plots.X, self.plan.y

    def _calibrated(self, rows: int, folds: int) -> Span:
        cost: Cost = self.costs.of(self.model, rows, folds)
        seconds = cost.fit + self.calibration.fit * span(0.3, 1)
        if getattr(self.calibration.example, "days_", None) is not None:
            seconds += DATE_FOLDS * cost.refit * span(0.5, 1)
        return (
            seconds if cost.validates else seconds + self.costs.validation(self.model, rows, folds)
        )

    def _perturbed_rows(self) -> int:
        features, example = len(self.plan.settings.features), self.cost.example
        runs, shuffles, most = perturbation.RUNS, perturbation.SHUFFLES, perturbation.MOST_ROWS
        if example is not None and is_spatial(example):
            runs, shuffles, most = *[perturbation.SPATIAL_RUNS] * 2, perturbation.MOST_SPATIAL_ROWS
        sizes = len(perturbation.NOISE) + len(perturbation.MISSING)
        return min(self.rows, most) * (1 + sizes * runs + (2 + shuffles) * features)

    def _mapped_by(self, model: Any) -> MapCost:
        settings, name = self.plan.settings, folder.map_name(self.plan.dates)
        predictor = Predictor(model, None, applicability=True)
        options = settings.model_dump(include={"dates", "mask", "nodata"})
        with opened_map(predictor, settings.rasters, name, **options) as (mapper, dates, _):
            if Path(name).suffix in CUBES:
                check_cube_grid(mapper.stack.grid)
            return map_cost(mapper, dates)
