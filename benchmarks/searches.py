"""How much sooner `hybrid` and `xgboost-bo` reach the score of the searches that they replace.

    ZOO_DATA=../shared/data python benchmarks/searches.py hybrid|xgboost-bo [--tables 'bc*' ...]

`hybrid` runs beside mealpy's Golden Jackal (10 jackals, 5 iterations) over a VotingRegressor, and
`xgboost-bo` beside plain Optuna loops of 100 trials under GPSampler and TPE. Both sides search on
the same five folds of 80% of the plots, on one core, and are scored on the other 20%. The score to
reach is the least cross-validated RMSE that the plain search saw.
Finished searches are kept in --results, so the run can be stopped and resumed.
"""

import argparse
import json
import sys
import time
import warnings
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from catboost import CatBoostRegressor
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from sklearn.ensemble import AdaBoostRegressor, VotingRegressor
from sklearn.model_selection import cross_val_predict
from tables import features_of, read_table, table_names
from timing import machine, markdown_table
from xgboost import XGBRegressor

import zoo
from zoo.data.schema import Schema
from zoo.models.encoding import Encoder
from zoo.models.spaces import as_distributions
from zoo.runtime.threads import job_limit
from zoo_plugins.hybrid import PAPER_SPACES
from zoo_plugins.xgboost_bo import scaled_space

TABLES = {
    "hybrid": ["grisons", "norway-nfi", "bc-landsat-als", "amhara-som", "bartlett-bef", "tally*"],
    "xgboost-bo": ["bartlett-bef", "amhara-som", "oco2-brazil"],
}
# Our searches go on to this many trials, in case their default length falls short.
MOST_TRIALS = {"hybrid": 60, "xgboost-bo": 200}


class Problem:
    """One table's split, and the record of a search on it."""

    def __init__(self, table: str) -> None:
        known, y = read_table(table, most=None)
        train, test = next(iter(zoo.KFold(5).split(known)))
        X = features_of(known)
        X = Encoder.learn(Schema.learn(X.iloc[train]), X.iloc[train]).matrix(X, np.float32)
        self.X, self.y, self.test = X[train], y[train], (X[test], y[test])
        self.splits = list(zoo.KFold(5).split(known.iloc[train]))
        self.record: dict[str, Any] = {"seconds": [], "rmse": [], "plots": len(y)}
        self.start = time.perf_counter()

    def errors(self, model: Any) -> np.ndarray:
        errors = cross_val_predict(model, self.X, self.y, cv=self.splits).clip(0) - self.y
        self.record["seconds"].append(time.perf_counter() - self.start)
        self.record["rmse"].append(float(np.sqrt(np.mean(errors**2))))
        return errors

    def finish(self, fitted: Any) -> dict[str, Any]:
        total = time.perf_counter() - self.start
        held_out = zoo.scores(self.test[1], fitted.predict(self.test[0]).clip(0))["rmse"]
        return self.record | {"total": total, "held out": held_out}


def voting(vector: np.ndarray) -> VotingRegressor:
    values = iter(vector[4:])
    own = {
        name: {
            key.removeprefix("params__"): round(next(values))
            if isinstance(low, int)
            else next(values)
            for key, (low, _) in space.items()
        }
        for name, space in PAPER_SPACES.items()
    }
    models = {
        "catboost": partial(
            CatBoostRegressor, thread_count=1, verbose=0, allow_writing_files=False
        ),
        "xgboost": partial(XGBRegressor, n_jobs=1),
        "lightgbm": partial(LGBMRegressor, n_jobs=1, verbose=-1),
        "adaboost": AdaBoostRegressor,
    }
    members = [(name, make(random_state=0, **own[name])) for name, make in models.items()]
    return VotingRegressor(members, weights=vector[:4] + 1e-9)


def mealpy_hybrid(problem: Problem) -> dict[str, Any]:
    from mealpy import GJO, FloatVar

    def mean_fold_rmse(vector: np.ndarray) -> float:
        errors = problem.errors(voting(vector))
        return float(np.mean([np.mean(errors[test] ** 2) ** 0.5 for _, test in problem.splits]))

    ranges = [(0, 1)] * 4 + [each for space in PAPER_SPACES.values() for each in space.values()]
    low, high = np.array(ranges, float).T
    task = {"bounds": FloatVar(low, high), "obj_func": mean_fold_rmse, "log_to": None}
    problem.start = time.perf_counter()
    best = GJO.OriginalGJO(epoch=5, pop_size=10).solve(task | {"minmax": "min"}, seed=0)
    return problem.finish(voting(best.solution).fit(problem.X, problem.y))


def optuna_loop(sampler: str, problem: Problem) -> dict[str, Any]:
    space = {k.removeprefix("params__"): v for k, v in scaled_space(problem.y).items()}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=0))
    problem.start = time.perf_counter()
    for _ in range(100):
        trial = study.ask(as_distributions(space))
        problem.errors(XGBRegressor(n_jobs=1, **trial.params))
        study.tell(trial, problem.record["rmse"][-1])
    return problem.finish(XGBRegressor(n_jobs=1, **study.best_params).fit(problem.X, problem.y))


def ours(name: str, n_trials: int | None, problem: Problem) -> dict[str, Any]:
    zoo.create(name, n_trials=1).fit(problem.X[:40], problem.y[:40])  # imports, as the others did
    model = zoo.create(name, n_trials=n_trials, cv=problem.splits)
    started, problem.start = datetime.now(), time.perf_counter()
    ends = [trial.datetime_complete for trial in model.fit(problem.X, problem.y).study_.trials]
    problem.record["seconds"] = [(end - started).total_seconds() for end in ends]
    problem.record["rmse"] = model.history_["best"].tolist()
    return problem.finish(model)


def kept(path: Path, search: Callable[[Problem], dict[str, Any]], table: str) -> dict[str, Any]:
    if not path.exists():
        warnings.simplefilter("ignore")
        with job_limit(1):
            path.write_text(json.dumps(search(Problem(table))))
        print(path.stem, file=sys.stderr)
    return json.loads(path.read_text())


def first_at(search: dict[str, Any], rmse: float) -> float:
    pairs = zip(search["seconds"], search["rmse"], strict=True)
    return next((seconds for seconds, value in pairs if value <= rmse), np.nan)


def compare(name: str, table: str, folder: Path, plain: list[dict[str, Any]]) -> dict[str, Any]:
    theirs = min(plain, key=lambda search: min(search["rmse"]))
    target = min(theirs["rmse"])
    longer = default = kept(folder / f"{table}, {name}.json", partial(ours, name, None), table)
    if min(default["rmse"]) > target:
        search = partial(ours, name, MOST_TRIALS[name])
        longer = kept(folder / f"{table}, {name}, longer.json", search, table)
    reached = first_at(longer, target)
    return {
        "table": table,
        "plots": theirs["plots"],
        "plain search, s": theirs["total"],
        "ours to its score, s": reached,
        "× sooner than it ends": theirs["total"] / reached,
        "× sooner than it gets there": first_at(theirs, target) / reached,
        "our default, s": default["total"],
        "its CV RMSE ÷": min(default["rmse"]) / target,
        "its held-out RMSE ÷": default["held out"] / theirs["held out"],
    }


def report(rows: list[dict[str, Any]]) -> str:
    """A score that ours never reaches is nan, and so is a mean over it."""
    table = pd.DataFrame(rows).sort_values("plots")
    table.index = table.pop("table") + table.pop("plots").map(", {:,} plots".format)
    table.loc["geometric mean"] = np.exp(np.log(table).mean(skipna=False))
    digits = [3 if "÷" in name else 1 for name in table]
    lines = [
        [label, *(f"{value:,.{n}f}" for value, n in zip(row, digits, strict=True))]
        for label, row in table.iterrows()
    ]
    return markdown_table(["table", *table], lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=TABLES)
    parser.add_argument("--tables", nargs="+", help="names or globs")
    parser.add_argument("--plain-only", action="store_true", help="run only the plain searches")
    parser.add_argument("--results", type=Path, default=Path("search-results"))
    options = parser.parse_args()
    name, folder = options.model, options.results
    folder.mkdir(exist_ok=True)
    plain = {each: partial(optuna_loop, each) for each in ("GPSampler", "TPESampler")}
    searches = {"mealpy": mealpy_hybrid} if name == "hybrid" else plain
    tables = table_names(options.tables or TABLES[name])
    tasks = [(folder / f"{t}, {k}.json", each, t) for t in tables for k, each in searches.items()]
    records = iter(Parallel(-1)(delayed(kept)(*task) for task in tasks))
    if options.plain_only:
        return
    tasks = [(name, table, folder, [next(records) for _ in searches]) for table in tables]
    rows = Parallel(-1)(delayed(compare)(*task) for task in tasks)
    print(f"{machine('optuna', 'xgboost')}.\n\n{report(rows)}")


if __name__ == "__main__":
    main()
