"""From the kept fits to a result for each task, and a rank for each entrant."""

import numpy as np
import pandas as pd

from board.store import LEVEL, TEST_FOLD, Store

_DRAWS = 2000
# Resampling fewer would make a coin's toss look certain.
FEWEST_TASKS = 5
_FIELDS = ["plots", "mse", "coverage", "width", "fit_s", "pixels_per_s", "error", "unsuited"]


def by_task(store: Store) -> pd.DataFrame:
    """A row for each entrant and task whose folds are all tried. One failed fold fails the task."""
    records = store.records().reindex(columns=["entrant", "task", "library", *_FIELDS])
    folds = {task: store.plots(task)[TEST_FOLD].max() + 1 for task in records["task"].unique()}
    rows = []
    for (entrant, task), fits in records.groupby(["entrant", "task"]):
        if len(fits) < folds[task] or fits["unsuited"].notna().any():
            continue
        row = {"entrant": entrant, "task": task, "error": next(iter(fits["error"].dropna()), None)}
        if row["error"] is None:
            pooled = fits[["mse", "coverage", "width"]].T @ fits["plots"] / fits["plots"].sum()
            row |= {"rmse": pooled["mse"] ** 0.5, **pooled[["coverage", "width"]]}
            row |= {**fits[["fit_s", "pixels_per_s"]].mean(), "library": fits["library"].iloc[0]}
        rows.append(row)
    columns = ["entrant", "task", "rmse", *_FIELDS[2:-1], "library"]
    results = pd.DataFrame(rows, columns=columns)
    best = results.groupby("task")["rmse"].transform("min")
    return results.assign(rmse_ratio=results["rmse"] / best, width_ratio=results["width"] / best)


def mean_ranks(rmse: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """As (draw, entrant), from RMSEs as (task, entrant) and weights as (draw, task).

    An entrant's rank is one, plus for each rival the share of their common tasks that it loses.
    Where all run everything that is the usual mean rank, and it stays fair where they do not.
    """
    own, rival = rmse.to_numpy()[:, :, None], rmse.to_numpy()[:, None, :]
    common = ~np.isnan(own) & ~np.isnan(rival)
    lost = np.tensordot(weights, (own > rival) + (own == rival) / 2, 1)
    met = np.tensordot(weights, common, 1)
    ranks = 0.5 + np.divide(lost, met, out=np.full_like(lost, 0.5), where=met > 0).sum(axis=2)
    return np.where(np.diagonal(met, axis1=1, axis2=2) > 0, ranks, np.nan)


def standings(results: pd.DataFrame) -> pd.DataFrame:
    """Best first. A failure loses to every result; the rank's interval resamples the tasks."""
    rmse = results.fillna({"rmse": np.inf}).pivot(index="task", columns="entrant", values="rmse")
    n_tasks = len(rmse)
    draws = np.random.default_rng(0).multinomial(n_tasks, [1 / n_tasks] * n_tasks, _DRAWS)
    ranks = mean_ranks(rmse, np.vstack([np.ones(n_tasks), draws]))
    lower, upper = np.nanquantile(ranks[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    each = results.groupby("entrant")
    ratios = results[["rmse_ratio", "width_ratio", "fit_s", "pixels_per_s"]].astype(float)
    table = np.exp(np.log(ratios).groupby(results["entrant"]).mean()).assign(
        rank=ranks[0],
        rank_lower=lower,
        rank_upper=upper,
        first=(ranks[1:] == np.nanmin(ranks[1:], axis=1, keepdims=True)).mean(axis=0),
        tasks=each.size(),
        failed=each["error"].count(),
        worst_ratio=each["rmse_ratio"].max(),
        coverage=each["coverage"].mean(),
        least_coverage=each["coverage"].min(),
    )
    table.loc[table["tasks"] < FEWEST_TASKS, ["rank_lower", "rank_upper", "first"]] = np.nan
    return table.sort_values("rank")
