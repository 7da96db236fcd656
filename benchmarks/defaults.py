"""The built-in tree models' defaults beside their libraries' own, on every real table.

    ZOO_DATA=../shared/data python benchmarks/defaults.py

Both get the same three random folds, of at most 20,000 plots, and the same encoded features.
"""

import sys
import time

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import ensemble
from tables import features_of, read_table, table_names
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


def rmse_and_seconds(model: object, X: pd.DataFrame, y: np.ndarray) -> tuple[float, float]:
    start = time.perf_counter()
    return zoo.leaderboard([model], X, y, cv=3, jobs=1)["rmse"].item(), time.perf_counter() - start


def main() -> None:
    results = []
    for table in table_names(["*"]):
        X, y = read_table(table)
        X = features_of(X)
        for name, default in LIBRARY_DEFAULTS.items():
            ours, theirs = rmse_and_seconds(name, X, y), rmse_and_seconds(default, X, y)
            results.append((name, ours[0] / theirs[0], ours[1] / theirs[1]))
            print(table, len(y), name, *ours, *theirs, file=sys.stderr)
    rows = []
    for name, each in pd.DataFrame(results, columns=["model", "rmse", "time"]).groupby("model"):
        rmse = f"{geometric_mean(each.rmse):.3f} ({each.rmse.min():.2f} to {each.rmse.max():.2f})"
        wins = f"{(each.rmse < 1).sum()} of {len(each)}"
        rows.append([name, rmse, wins, f"{geometric_mean(each.time):.2f}"])
    print(f"{machine()}. One thread. Geometric means of ours over the library's.\n")
    print(markdown_table(["model", "RMSE", "tables won", "time"], rows))


if __name__ == "__main__":
    main()
