"""The built-in tree models' defaults beside their libraries' own, on every real table.

    ZOO_DATA=../shared/data python benchmarks/defaults.py

Both get the same three random folds, of at most 20,000 plots, and the same encoded features.
"""

import json
import os
import sys
import time
from pathlib import Path

import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import ensemble
from timing import geometric_mean, machine, markdown_table
from xgboost import XGBRegressor

import zoo

LIBRARY_DEFAULTS = {
    "random-forest": ensemble.RandomForestRegressor(random_state=0),
    "extra-trees": ensemble.ExtraTreesRegressor(random_state=0),
    "xgboost": XGBRegressor(n_jobs=1),
    "lightgbm": LGBMRegressor(n_jobs=1, verbose=-1),
    "catboost": CatBoostRegressor(thread_count=1, verbose=0, allow_writing_files=False),
    "adaboost": ensemble.AdaBoostRegressor(random_state=0),
}


def table(task_file: Path) -> tuple[pd.DataFrame, pd.Series]:
    task = json.loads(task_file.read_text())
    rows = task_file.with_name(task["table"])
    rows = pd.read_parquet(rows) if rows.suffix == ".parquet" else pd.read_csv(rows)
    rows = rows.dropna(subset=task["target"]).sample(frac=1, random_state=0)[:20_000]
    X = rows[task["features"]].astype(dict.fromkeys(task["categorical"], "category"))
    return X, rows[task["target"]]


def rmse_and_seconds(model: object, X: pd.DataFrame, y: pd.Series) -> tuple[float, float]:
    start = time.perf_counter()
    return zoo.leaderboard([model], X, y, cv=3, jobs=1)["rmse"].item(), time.perf_counter() - start


def main() -> None:
    results = []
    for task_file in sorted(Path(os.environ["ZOO_DATA"]).glob("*/task.json")):
        X, y = table(task_file)
        for name, default in LIBRARY_DEFAULTS.items():
            ours, theirs = rmse_and_seconds(name, X, y), rmse_and_seconds(default, X, y)
            results.append((name, ours[0] / theirs[0], ours[1] / theirs[1]))
            print(task_file.parent.name, len(y), name, *ours, *theirs, file=sys.stderr)
    rows = []
    for name, each in pd.DataFrame(results, columns=["model", "rmse", "time"]).groupby("model"):
        rmse = f"{geometric_mean(each.rmse):.3f} ({each.rmse.min():.2f} to {each.rmse.max():.2f})"
        wins = f"{(each.rmse < 1).sum()} of {len(each)}"
        rows.append([name, rmse, wins, f"{geometric_mean(each.time):.2f}"])
    print(f"{machine()}. One thread. Geometric means of ours over the library's.\n")
    print(markdown_table(["model", "RMSE", "tables won", "time"], rows))


if __name__ == "__main__":
    main()
