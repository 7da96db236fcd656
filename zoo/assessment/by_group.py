"""Regional against global models, group by group, as more columns of the leaderboard."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from zoo.assessment.comparison import holm, paired_test
from zoo.data.schema import as_classes, reported_groups
from zoo.models.abilities import ByGroup
from zoo.models.adapter import adapt, adapt_all
from zoo.models.base import FrameRegressor
from zoo.tuning.selected import Selected
from zoo.tuning.trended import Trended
from zoo.tuning.tuned import Tuned
from zoo.validation.loop import errors_by_model


def rivals_of(models: Mapping[str, Any]) -> dict[str, FrameRegressor]:
    """Such as `regional:global` for the model `regional`."""
    found = {
        f"{name}:{kind}": rival
        for name, model in models.items()
        for kind, rival in _rivals(model).items()
    }
    return adapt_all(found) if found else {}


def _rivals(model: Any) -> dict[str, Any]:
    # A space that is given names one model's settings, and would not fit its rivals.
    tuned = type(model) is Tuned and model.space is None
    if tuned or isinstance(model, Selected | Trended):  # else the comparison mixes in what they do
        inner = _rivals(adapt(model.estimator))
        return {kind: clone(model).set_params(estimator=each) for kind, each in inner.items()}
    return model.rivals() if isinstance(model, ByGroup) else {}


def with_group_scores(
    board: pd.DataFrame, predictions: Mapping[str, pd.DataFrame], X: pd.DataFrame, units: np.ndarray
) -> pd.DataFrame:
    """Add `rmse[GROUP]` and `n[GROUP]`, if a model has a global rival.

    `p[GROUP]` is the paired test against that rival, after Holm's correction over the groups.
    """
    groups = reported_groups(X)
    rivals = {name: f"{name.partition(':')[0]}:global" for name in predictions}
    rivals = {k: rival for k, rival in rivals.items() if rival in predictions and rival != k}
    if groups is None or not rivals:
        return board
    row = next(iter(predictions.values()))["row"].to_numpy()
    errors = errors_by_model(predictions)
    labels = as_classes(groups)[row]
    by_unit = errors.abs().groupby([labels, units[row]]).mean().groupby(level=0)
    tests = {
        name: holm(np.array([paired_test((g[name] - g[rival]).to_numpy())[1] for _, g in by_unit]))
        for name, rival in rivals.items()
    }
    rmse = (errors**2).groupby(labels).mean() ** 0.5
    plots, p = pd.Series(row).groupby(labels).nunique(), pd.DataFrame(tests, rmse.index)
    columns = {
        f"{kind}[{group}]": value
        for group in rmse.index
        for kind, value in [("rmse", rmse.loc[group]), ("n", plots[group]), ("p", p.loc[group])]
    }
    return board.join(pd.DataFrame(columns, errors.columns), on="model")


def group_comparisons(board: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """For each regional model on a leaderboard, a row for each group, largest first."""
    groups = [found[1] for name in board if (found := re.fullmatch(r"rmse\[(.*)\]", name, re.S))]
    by_model, tables = board.dropna(subset="rmse").set_index("model"), {}

    def scores(model: str, kind: str) -> np.ndarray:
        return by_model.loc[model, [f"{kind}[{group}]" for group in groups]].to_numpy(float)

    for name in by_model.index if groups else ():
        if f"{name}:global" in by_model.index:
            shown = {"global": f"{name}:global", "unblended": f"{name}:unblended", "regional": name}
            table = pd.DataFrame({"group": groups, "n": scores(name, "n").astype(int)}).assign(
                **{
                    k: scores(model, "rmse")
                    for k, model in shown.items()
                    if model in by_model.index
                },
                p=scores(name, "p"),
            )
            tables[name] = table.sort_values("n", ascending=False, kind="stable")
    return tables
