"""Sensitivity, permutation importance and the learning curve, pooled over held-out folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zoo.assessment.perturbation import BASELINE, ROBUSTNESS, Key, Perturbed, Perturber
from zoo.assessment.ranking import rank
from zoo.data.names import match_names
from zoo.data.schema import Schema, sizeable_groups
from zoo.models.adapter import Model, adapt, default_name
from zoo.models.base import FrameRegressor, as_frame, as_target
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, listing
from zoo.tuning.selectors import keeping
from zoo.validation.folds import Folds, make_folds
from zoo.validation.loop import OutOfFold, cross_validate
from zoo.validation.units import independent_units

_KEY = ["test", "subject", "amount"]
FeatureSets = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class Sensitivity(Shown):
    """What changes to the held-out plots did. A table is empty if its test was not run.

    Attributes
    ----------
    runs
        For each `test`, `subject`, `amount` and random `run`: the `rmse`, its `rmse_change`, `r2`,
        and the predictions' `mean_change` and `mean_abs_change`.
    importance
        The rise in RMSE when a `feature` gets other plots' values: over all plots, and by `group`.
    learning_curve
        The `rmse` by the number of training plots, and a projection to more.
    """

    runs: pd.DataFrame
    importance: pd.DataFrame
    learning_curve: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """`runs`, averaged over the random runs, with the SD of their RMSE."""
        by_change = self.runs.drop(columns="run").groupby(_KEY, sort=False)
        return by_change.mean().assign(rmse_sd=by_change["rmse"].std()).reset_index()


def perturb(
    model: Model,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    tests: Sequence[str] = (*ROBUSTNESS, "shuffle", "plots"),
    feature_sets: FeatureSets | None = None,
    random_state: int | None = 0,
    jobs: int | None = None,
) -> Sensitivity:
    """Fit a model on each fold, and see how changes to the held-out rows move its predictions.

    Parameters
    ----------
    model
        A registered name or a regressor.
    tests
        "feature" (±0.1 SD, one at a time), "noise", "missing", "weight" (of a blend's members),
        "shuffle" (permutation importance) and "plots" (the learning curve).
    feature_sets
        Names or globs by set, such as `{"optical": "B*"}`. Each set is also shuffled as one.
    """
    if unknown := set(tests) - {*ROBUSTNESS, "shuffle", "plots"}:
        raise InputError(f"No test is named {listing(unknown)}. See help(zoo.perturb).")
    frame = as_frame(X)
    y, name = as_target(y, len(frame)), default_name(model)
    folds = make_folds(cv, frame, y, seed=random_state)
    units = independent_units(frame) if "plots" in tests else np.arange(len(y))
    sets = matched_sets(feature_sets or {}, frame)
    inspectors = {name: Perturber(frame, y, units, tests, sets, random_state)}
    models = {name: adapt(model, random_state)}
    results = cross_validate(models, frame, y, folds, inspectors=inspectors, jobs=jobs)
    return pool(results.require_any().findings[name], frame, y)


def pool(folds: Sequence[Perturbed], frame: pd.DataFrame, y: np.ndarray) -> Sensitivity:
    """A change that a fold lacks, such as to a member that it left out, does nothing there."""
    rows = np.concatenate([fold.rows for fold in folds])
    keys = [*dict.fromkeys(key for fold in folds for key in fold.predictions)]
    keys = [k for k in keys if k[0] != "plots" or all(k in fold.predictions for fold in folds)]
    # A fold whose winner is a spatial model makes fewer random runs.
    last_run = min(max(key[-1] for key in fold.predictions) for fold in folds)
    keys = [key for key in keys if key[-1] <= last_run]
    predictions = np.hstack(
        [[f.predictions.get(key, f.predictions[BASELINE]) for key in keys] for f in folds]
    )
    runs = _score(keys, predictions, y[rows])
    importance = [_importance(runs, "all")]
    if len(importance[0]):
        for name, own in sizeable_groups(frame.iloc[rows]).items():
            importance.append(_importance(_score(keys, predictions[:, own], y[rows[own]]), name))
    curve = runs[runs["test"] == "plots"].sort_values("amount")
    n_plots = [np.mean([fold.n_plots[share] for fold in folds]) for share in curve["amount"]]
    return Sensitivity(
        runs[runs["test"].isin(["baseline", *ROBUSTNESS])].reset_index(drop=True),
        pd.concat(importance, ignore_index=True),
        _learning_curve(np.round(n_plots), curve["rmse"].to_numpy(), len(y)),
    )


def compare_feature_sets(
    model: Model,
    X: Any,
    y: Any,
    feature_sets: FeatureSets,
    *,
    cv: Any = None,
    level: float = 0.9,
    random_state: int | None = 0,
    jobs: int | None = None,
) -> pd.DataFrame:
    """A leaderboard of one model, fitted anew on each named set of features and on all of them.

    `feature_sets` has names or globs by set, such as `{"optical": "B*"}`. The other parameters are
    those of `leaderboard`.
    """
    frame = as_frame(X)
    y, features = as_target(y, len(frame)), list(Schema.learn(frame).features)
    folds: Folds = make_folds(cv, frame, y, seed=random_state)
    sets = matched_sets(feature_sets, frame)
    if not any(len(names) == len(features) for names in sets.values()):
        sets["all features"] = features
    adapted: FrameRegressor = adapt(model, random_state)
    results = OutOfFold({}, {})
    for name, kept in sets.items():
        own = cross_validate({name: adapted}, keeping(frame, features, kept), y, folds, jobs=jobs)
        results = OutOfFold(results.predictions | own.predictions, results.failures | own.failures)
    board = rank(results, folds.scheme, independent_units(frame), level)
    board.insert(1, "n_features", [len(sets[name]) for name in board["model"]])
    return board.rename(columns={"model": "feature_set"})


def matched_sets(sets: FeatureSets, frame: pd.DataFrame) -> dict[str, list[str]]:
    features, matched = Schema.learn(frame).features, {}
    for name, patterns in sets.items():
        patterns = (
            [p.strip() for p in patterns.split(",")] if isinstance(patterns, str) else patterns
        )
        if name in features or not patterns:
            raise InputError(
                f"The feature set {name!r} needs features, and a name that no feature has."
            )
        matched[name] = match_names(patterns, features, "--feature-set", "the features")
    return matched


def _score(keys: list[Key], predictions: np.ndarray, observed: np.ndarray) -> pd.DataFrame:
    """The baseline is first."""
    mse, changes = ((predictions - observed) ** 2).mean(axis=1), predictions - predictions[0]
    return pd.DataFrame(keys, columns=[*_KEY, "run"]).assign(
        rmse=mse**0.5,
        rmse_change=mse**0.5 - mse[0] ** 0.5,
        r2=1 - mse / (observed.var() or np.nan),
        mean_change=changes.mean(axis=1),
        mean_abs_change=np.abs(changes).mean(axis=1),
    )


def _importance(runs: pd.DataFrame, group: object) -> pd.DataFrame:
    rises = runs[runs["test"] == "shuffle"].groupby("subject", sort=False)["rmse_change"]
    table = pd.DataFrame({"rmse_rise": rises.mean(), "rmse_rise_sd": rises.std()})
    table = table.sort_values("rmse_rise", ascending=False, kind="stable")
    return (
        table.rename_axis("feature")
        .reset_index()
        .assign(group=str(group))[["group", "feature", "rmse_rise", "rmse_rise_sd"]]
    )


def _learning_curve(n_plots: np.ndarray, rmse: np.ndarray, n_now: int) -> pd.DataFrame:
    """Projected along MSE = floor + b / √n, the usual slow gain of flexible models."""
    curve = pd.DataFrame({"n_plots": n_plots.astype(int), "rmse": rmse, "projected": False})
    if len(set(n_plots)) < 3:
        return curve
    slope = max(0, np.polyfit(n_plots[-4:] ** -0.5, rmse[-4:] ** 2, 1)[0])
    slope = min(slope, rmse[-1] ** 2 * n_plots[-1] ** 0.5)  # the floor is not negative
    more = n_now * np.array([2, 4])
    projected = np.sqrt(rmse[-1] ** 2 - slope * (n_plots[-1] ** -0.5 - more**-0.5))
    extra = pd.DataFrame({"n_plots": more, "rmse": projected, "projected": True})
    return pd.concat([curve, extra], ignore_index=True)
