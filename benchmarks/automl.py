"""`auto` beside AutoGluon, FLAML, a random forest and each single model, on the real tables.

    ZOO_DATA=../shared/data python benchmarks/automl.py [--place] [--tables 'fia*' ...]

All get the same three random folds, which keep clusters and revisited plots whole, of at most
20,000 plots, and every core. With --place they also get the coordinates: peers as two more
features. Finished fits are kept in --results, so the run can be stopped and resumed.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from tables import DEVELOPMENT, features_of, read_table, table_names
from timing import geometric_mean, machine, markdown_table

import zoo
from zoo.models.adapter import adapt

Predict = Callable[[pd.DataFrame], np.ndarray]
SINGLES = ("linear", "gaussian-process", "random-forest", "extra-trees")
SINGLES += ("xgboost", "lightgbm", "catboost", "adaboost", "spatial-boosting")


def as_features(X: pd.DataFrame) -> pd.DataFrame:
    return X.rename(columns={"_x": "easting", "_y": "northing"})


def autogluon(X: pd.DataFrame, y: np.ndarray, folder: str) -> Predict:
    from autogluon.tabular import TabularPredictor

    predictor = TabularPredictor("_target", "regression", path=f"{folder}/models", verbosity=0)
    predictor.fit(
        as_features(X).assign(_target=y),
        time_limit=30,
        num_bag_folds=8,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    print(*predictor.model_names(), file=sys.stderr)
    return lambda rows: predictor.predict(as_features(rows)).to_numpy()


def flaml(X: pd.DataFrame, y: np.ndarray, folder: str) -> Predict:
    from flaml import AutoML

    search = AutoML(task="regression", metric="rmse", time_budget=10, seed=0, verbose=0)
    search.fit(as_features(X), y)
    return lambda rows: search.predict(as_features(rows))


def plain_forest(X: pd.DataFrame, y: np.ndarray, folder: str) -> Predict:
    forest = adapt(RandomForestRegressor(500, n_jobs=-1, random_state=0)).fit(as_features(X), y)
    return lambda rows: forest.predict(as_features(rows))


def ours(name: str, X: pd.DataFrame, y: np.ndarray, folder: str) -> Predict:
    """Inner folds are random like the outer ones, as in `zoo run --cv kfold`."""
    folds = {"cv": zoo.KFold(5)} if "cv" in zoo.create(name).get_params() else {}
    return zoo.create(name, **folds).fit(X, y).predict


PEERS = {"AutoGluon": autogluon, "FLAML": flaml, "plain forest": plain_forest}
CONTENDERS = PEERS | {name: partial(ours, name) for name in ("auto", *SINGLES)}


def measure(table: str, contender: str, place: bool) -> dict[str, float]:
    """The pooled RMSE, and the mean seconds to fit and predict a fold."""
    known, y = read_table(table)
    X = known.drop(columns="_cluster", errors="ignore") if place else features_of(known)
    predicted, start = np.empty(len(y)), time.perf_counter()
    for train, test in zoo.KFold(3).split(known):
        with tempfile.TemporaryDirectory() as folder:
            predicted[test] = CONTENDERS[contender](X.iloc[train], y[train], folder)(X.iloc[test])
    seconds = (time.perf_counter() - start) / 3
    return {"rmse": zoo.scores(y, predicted.clip(0))["rmse"], "seconds": seconds, "plots": len(y)}


def report(results: pd.DataFrame) -> str:
    rmse = results.pivot(index="table", columns="contender", values="rmse")
    seconds = results.pivot(index="table", columns="contender", values="seconds")
    plots = results.groupby("table")["plots"].first().sort_values()
    rivals = rmse.filter(PEERS).assign(**{"best single": rmse.filter(SINGLES).min(axis=1)})
    ratios = rivals.rdiv(rmse["auto"], axis=0)
    timed = seconds.filter(["auto", "AutoGluon"])

    def line(label: str, tables: list[str], *first: str) -> list[str]:
        means = (f"{geometric_mean(ratios[name][tables]):.3f}" for name in ratios)
        return [label, *first, *means, *(f"{each:.1f}" for each in timed.loc[tables].mean())]

    halves = {
        "development half": [name for name in plots.index if name in DEVELOPMENT],
        "held-out half (*)": [name for name in plots.index if name not in DEVELOPMENT],
        "all": list(plots.index),
    }
    rows = [
        line(name + " *" * (name not in DEVELOPMENT), [name], f"{n:,}", f"{rmse.auto[name]:.4g}")
        for name, n in plots.items()
    ]
    rows += [line(f"**{label}**", names, "", "") for label, names in halves.items() if names]
    header = ["table", "plots", "RMSE of auto", *(f"÷ {name}" for name in ratios)]
    return markdown_table([*header, *(f"{name}, s" for name in timed)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tables", nargs="+", default=["*"], help="names or globs")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--place", action="store_true")
    parser.add_argument("--results", type=Path, default=Path("automl-results"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    options.results.mkdir(exist_ok=True)
    results = []
    for table in table_names(options.tables):
        place = options.place and "_x" in read_table(table)[0]
        for contender in options.contenders:
            kept = options.results / f"{table}, {contender}{', place' * place}.json"
            if not kept.exists():
                kept.write_text(json.dumps(measure(table, contender, place)))
            results.append({"table": table, "contender": contender, **json.loads(kept.read_text())})
            print(*results[-1].values(), file=sys.stderr)
    if "auto" in options.contenders:
        print(f"{machine()}.\n\n{report(pd.DataFrame(results))}")


if __name__ == "__main__":
    main()
