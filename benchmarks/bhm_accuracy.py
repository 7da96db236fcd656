"""How well `bhm` predicts from few plots.

    ZOO_DATA=../shared/data python benchmarks/bhm_accuracy.py [default] [paper] [auto]

default: ways to choose its features, trained on small draws of the development tables and tested on
their other plots. paper: the paper's experiment. auto: `auto` with and without the groups.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tables import DEVELOPMENT, read_table
from timing import markdown_table

import zoo
from zoo.runtime.threads import job_limit

# Scores need only the posterior's means.
BRIEF = {"chains": 1, "draws": 500, "doublings": None}
GROUPED = ("quatre-montagnes", "amhara-som", "amazon-agb-1km", "fia-oregon")
FOREST_SPACE = {"max_features": [0.33, 1.0], "min_samples_leaf": [1, 5]}


def in_parallel(function: object, cases: list[tuple]) -> pd.DataFrame:
    def alone(*case: object) -> list[dict]:
        with job_limit(1), warnings.catch_warnings(action="ignore"):
            return function(*case)

    return pd.DataFrame(
        [row for rows in Parallel(-1)(delayed(alone)(*c) for c in cases) for row in rows]
    )


def shown(table: pd.DataFrame, decimals: int = 3) -> str:
    table = table.map(lambda value: f"{value:.{decimals}f}").reset_index()
    return markdown_table(list(map(str, table.columns)), table.to_numpy().tolist()) + "\n"


def table_of(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = read_table(name, 3000, groups=True)
    return X.drop(columns=["_x", "_y", "_cluster"], errors="ignore"), y


def ways_on(name: str, count: int) -> list[dict]:
    (X, y), rows = table_of(name), []
    for seed in range(20):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [count])
        stepwise = zoo.create("bhm", selection="stepwise", **BRIEF).fit(X.iloc[train], y[train])
        ways = {
            "shrink": zoo.create("bhm", **BRIEF),
            "shrink, and stepwise slopes": zoo.create(
                "bhm", selection="shrink", fixed="*", varying=stepwise.varying_, **BRIEF
            ),
            "all fixed, the paper's prior": zoo.create("bhm", fixed="*", **BRIEF),
            "`linear`": zoo.create("linear"),
        }
        fitted = {way: model.fit(X.iloc[train], y[train]) for way, model in ways.items()}
        for way, model in ({"stepwise": stepwise} | fitted).items():
            rmse = zoo.scores(y[test], model.predict(X.iloc[test]).clip(0))["rmse"]
            rows.append({"table": name, "plots": count, "way": way, "log": np.log(rmse)})
    return rows


def default() -> None:
    names = [name for name in DEVELOPMENT if name != "oco2-brazil"]
    results = in_parallel(ways_on, [(name, count) for name in names for count in (25, 50, 80)])
    for by in ("plots", "table"):
        logs = results.pivot_table("log", by, "way")
        print("RMSE over that of shrink:\n" + shown(np.exp(logs.sub(logs["shrink"], axis=0))))


def experiment(name: str, count: int, seed: int) -> list[dict]:
    """All three models get the features that the paper's stepwise selection keeps."""
    X, y = table_of(name)
    common = X["_group"].isin(X["_group"].value_counts().index[:3]).to_numpy()
    drawn = np.random.default_rng(seed).choice(np.flatnonzero(common), count, replace=False)
    X, y, rows = X.iloc[drawn], y[drawn], []
    select = zoo.create("bhm", selection="stepwise", chains=1, draws=20, warmup=0, doublings=None)
    before = {"fixed": select.fit(X, y).fixed_, "varying": select.varying_}
    for train, test in zoo.KFold(5, random_state=seed).split(X):
        inside = {"fixed": select.fit(X.iloc[train], y[train]).fixed_, "varying": select.varying_}
        for when, kept in {"inside": inside, "before": before}.items():
            forest = zoo.create("random-forest", n_estimators=50)
            models = {
                "bhm": zoo.create("bhm", **kept, **BRIEF),
                "ols": zoo.create("ols"),
                "random-forest": zoo.Tuned(forest, space=FOREST_SPACE, optimizer="grid", cv=3),
            }
            columns = [*kept["fixed"], *kept["varying"], "_group"]
            if len(columns) == 1:
                models |= dict.fromkeys(["ols", "random-forest"], zoo.create("mean"))
            if when == "inside":
                models["bhm, default"] = zoo.create("bhm", **BRIEF)
            for label, model in models.items():
                own = X if label == "bhm, default" else X[columns]
                predicted = model.fit(own.iloc[train], y[train]).predict(own.iloc[test]).clip(0)
                facts = {"table": name, "plots": count, "seed": seed, "selection": when}
                rows += [
                    facts | {"model": label, "group": group, "square": error**2, "spread": y.var()}
                    for group, error in zip(
                        X["_group"].iloc[test], predicted - y[test], strict=True
                    )
                ]
    return rows


def paper() -> None:
    cases = [(name, n, seed) for name in GROUPED for n in (25, 30, 50, 80) for seed in range(6)]
    results = in_parallel(experiment, cases)
    results["column"] = results["model"] + ", " + results["selection"]
    results["r2"] = 1 - results["square"] / results["spread"]
    draws = results.groupby(["table", "plots", "seed", "column"])["r2"].mean().reset_index()
    print(
        "Median R² over the draws:\n"
        + shown(draws.pivot_table("r2", "plots", "column", "median"), 2)
    )
    print(shown(draws.pivot_table("r2", "table", "column", "median"), 2))
    by_group = results[results["plots"] == 80].pivot_table("square", ["table", "group"], "column")
    print("RMSE by group at 80 plots:\n" + shown(by_group**0.5, 2))


def auto_on(name: str, count: int | None) -> list[dict]:
    X, y = read_table(name, count, groups=True)
    rmse = [
        zoo.leaderboard([zoo.create("auto", effort="quick")], each, y, cv=zoo.KFold(3))["rmse"][0]
        for each in (X, X.drop(columns="_group"))
    ]
    return [{"table": name, "plots": len(y), "with / without": rmse[0] / rmse[1]}]


def auto() -> None:
    names = [*GROUPED, "grisons", "norway-nfi", "fia-wyoming-bighorn", "fia-washington"]
    results = in_parallel(auto_on, [(name, 1500) for name in names])
    print(shown(results.set_index(["table", "plots"])))


if __name__ == "__main__":
    for part in (default, paper, auto):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
