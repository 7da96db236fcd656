"""The leaderboard: models scored out of fold, on the same folds."""

from typing import Any

import numpy as np
import pandas as pd

from zoo.assessment.by_group import rivals_of, with_group_scores
from zoo.assessment.comparison import compare_with_best
from zoo.data.schema import CLUSTER, GROUP
from zoo.models.adapter import Models, adapt_all
from zoo.models.base import as_frame, as_target, in_crs
from zoo.runtime.errors import warn
from zoo.validation.folds import make_folds
from zoo.validation.loop import OutOfFold, cross_validate
from zoo.validation.metrics import METRICS, score_intervals, scores
from zoo.validation.units import independent_units


def leaderboard(
    models: Models,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    crs: Any = None,
    level: float = 0.9,
    random_state: int | None = 0,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Score models on the same folds, best first.

    Parameters
    ----------
    models
        Registered names or regressors, as a list or by name.
    X
        Features, with any of the reserved columns `_x`, `_y`, `_time`, `_cluster` and `_group`.
    cv
        A splitter, a scheme's name, a number of folds or a list of splits. By default kNNDM where
        `X` has `_x` and `_y`, else k-fold.
    groups
        Labels of rows that must stay in one fold, in place of `_cluster` and `_group`.
    crs
        That of `_x` and `_y`.
    level
        That of the scores' bootstrap intervals.

    Returns
    -------
    DataFrame
        `model`, the metrics of the pooled out-of-fold predictions, `n` plots tested, and the fold
        scheme `cv`. Then the test against the best model, `tied_with_best`, and each metric's
        bounds. A model that fails gets empty scores, and its cause in `error`. A regional model
        brings its global rival, and the columns `rmse[GROUP]`, `n[GROUP]` and `p[GROUP]`.
    """
    frame = splittable = in_crs(as_frame(X), crs)
    if groups is not None:
        frame = frame.assign(**{CLUSTER: pd.factorize(pd.Series(groups))[0]})
        splittable = frame.drop(columns=GROUP, errors="ignore")
    target = as_target(y, len(frame))
    adapted = adapt_all(models, random_state)
    folds = make_folds(cv, splittable, target, crs, random_state)
    rivals = rivals_of(adapted) if GROUP in frame else {}
    results = cross_validate(adapted | rivals, frame, target, folds, jobs=jobs)
    units = independent_units(frame)
    board = rank(results, folds.scheme, units, level)
    return with_group_scores(board, results.predictions, frame, units)


def rank(results: OutOfFold, scheme: str, units: np.ndarray, level: float) -> pd.DataFrame:
    rows = [
        {
            "model": name,
            **scores(table["observed"], table["prediction"]),
            "n": table["row"].nunique(),
        }
        for name, table in results.require_any().predictions.items()
    ]
    for name, cause in results.failures.items():
        warn(f"The model {name!r} failed, and has no score. {cause}")
        rows.append({"model": name, "n": 0})
    board = pd.DataFrame(rows, columns=["model", *METRICS, "n"]).assign(cv=scheme)
    if results.failures:
        board["error"] = board["model"].map(results.failures)
    bounds = {
        name: score_intervals(table["observed"], table["prediction"], units[table["row"]], level)
        for name, table in results.predictions.items()
    }
    board = board.join(compare_with_best(results.predictions, units), on="model")
    board["tied_with_best"] = board["tied_with_best"].eq(True)
    board = board.join(pd.DataFrame(bounds).T, on="model")
    return board.sort_values("rmse", kind="stable", ignore_index=True)
