"""Faults of a plan that would otherwise show only after its fits."""

import tempfile
from pathlib import Path

import numpy as np

from zoo.data.schema import FOLD, GROUP, SCORED, TIME
from zoo.models.adapter import Adapted
from zoo.models.base import FrameRegressor
from zoo.runtime.errors import InputError, warn
from zoo.storage.model_file import save
from zoo.study.candidates import innermost, with_needy_members
from zoo.study.plan import Plan
from zoo.uncertainty.conformal import plots_needed


def check_calibration(plan: Plan) -> None:
    """Each outer fold must leave enough plots to calibrate on."""
    X, level = plan.plots.X, plan.settings.level
    scored = X[SCORED].to_numpy() if SCORED in X else np.ones(len(X), bool)
    fewest = min(scored[train].sum() for train, _ in plan.folds.splits)
    if fewest < plots_needed(level):
        raise InputError(
            f"A {100 * level:g}% interval needs {plots_needed(level)} plots to calibrate on, "
            f"but a fold leaves only {fewest} of the {scored.sum()}. Lower --level, or "
            "add plots."
        )


def check_models(plan: Plan, will_map: bool) -> None:
    """Fail now, not after the fitting, if a model could not be saved or mapped."""
    X = plan.plots.X.drop(columns=[FOLD, SCORED], errors="ignore")
    rows = np.random.default_rng(0).permutation(len(X))[:200]
    for name, candidate in plan.candidates.items():
        model = innermost(candidate)
        if will_map:
            for pair in with_needy_members(name, candidate).items():
                _check_mappable(plan, *pair)
        elif GROUP in model.reserved_columns and plan.plots.groups_unmapped:
            warn(f"No band gives the plots' groups, so {name!r} can predict only for tables.")
        if isinstance(model, Adapted):
            try:
                model.fit(X.iloc[rows], plan.y[rows])
            except Exception:  # the real fits report their own failures
                continue
            with tempfile.TemporaryDirectory() as folder:
                save(model, Path(folder) / f"{name}.zoo")


def _check_mappable(plan: Plan, name: str, model: FrameRegressor) -> None:
    if TIME in model.reserved_columns and plan.settings.time and not plan.dates:
        raise InputError(
            f"The model {name!r} needs a date, which these rasters lack. Choose another."
        )
    if GROUP in model.reserved_columns and plan.plots.groups_unmapped:
        group = plan.settings.group
        raise InputError(
            f"The model {name!r} needs each cell's group, but no band named {group!r} gives "
            f"the plots' groups. Add one with --rasters {group}=FILE, in the codes of their "
            "column; or name a band that the table lacks in --group; or leave out --group."
        )
