"""XCO2 over Brazil: scores on a random fifth, on held-out places and on held-out later years.

    ZOO_DATA=../shared/data python benchmarks/oco2_brazil.py [--effort quick] [--rows 8000]

`--rows` samples the training rows only. The last column is how often the default's calibrated
90% interval holds. Plain XGBoost gets the coordinates as features too, and `xgboost-bo` does not.
"""

import argparse
import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from timing import machine, markdown_table
from xgboost import XGBRegressor

import zoo
from zoo.validation.splitters import SpatialBlocks


def read_task(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    folder = Path(os.environ["ZOO_DATA"]) / name
    task = json.loads((folder / "task.json").read_text())
    options = {key: task[key] for key in ("target", "features", "x", "y", "crs", "time")}
    with warnings.catch_warnings(action="ignore"):  # of the undeclared fills
        plots = zoo.load_plots(folder / task["table"], **options)
    return plots.X, np.asarray(plots.y)


def splits_of(X: pd.DataFrame) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Masks of the training and the test rows."""
    time = X["_time"].to_numpy()
    fifth = np.random.default_rng(0).permutation(len(X)) < len(X) // 5
    places = np.isin(np.arange(len(X)), next(SpatialBlocks(5, crs=X.attrs["crs"]).split(X))[1])
    last = time > time.max() - 1
    return {
        "random 20%": (~fifth, fifth),
        "held-out places": (~places, places),
        "last 12 months": (~last, last),
        "2019 and later": (time < 2019, time >= 2019),
        "2018, from earlier years": (time < 2018, time // 1 == 2018),
        "2017, from earlier years": (time < 2017, time // 1 == 2017),
    }


def least_squares(time: np.ndarray, y: np.ndarray, later: np.ndarray) -> np.ndarray:
    """A line and two annual harmonics, without the package."""

    def columns(t: np.ndarray) -> np.ndarray:
        waves = [wave(2 * np.pi * k * t) for k in (1, 2) for wave in (np.sin, np.cos)]
        return np.column_stack([np.ones(len(t)), t - 2017, *waves])

    return columns(later) @ np.linalg.lstsq(columns(time), y)[0]


def scores(
    X: pd.DataFrame, y: np.ndarray, test: pd.DataFrame, observed: np.ndarray, effort: str
) -> dict[str, str]:
    def fitted(model: object) -> np.ndarray:
        return model.fit(X, y).predict(test)

    def plain(rows: pd.DataFrame) -> np.ndarray:
        return rows.drop(columns="_time").to_numpy(float)

    default = zoo.Calibrated(zoo.Trended(zoo.create("auto", effort=effort)), applicability=False)
    interval = default.fit(X, y).predict_interval(test)
    predictions = {
        "plain XGBoost": XGBRegressor().fit(plain(X), y).predict(plain(test)),
        "xgboost-bo": fitted(zoo.create("xgboost-bo", effort=effort)),
        "least-squares trend and season": least_squares(X["_time"], y, test["_time"]),
        "trend-and-season": fitted(zoo.Trended("mean", trend=True)),
        "default": interval["prediction"].to_numpy(),
    }
    errors = {name: np.mean((each - observed) ** 2) for name, each in predictions.items()}
    cells = {name: f"{e**0.5:.3f} ({1 - e / observed.var():.2f})" for name, e in errors.items()}
    trend = default.estimator_.trend_
    held = (interval["lower"] <= observed) & (observed <= interval["upper"])
    slope = f"{trend.per_year:.2f}" if trend else "none"
    return cells | {"ppm a year": slope, "coverage": f"{held.mean():.1%}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--splits", default="", help="only those whose name holds this text")
    options = parser.parse_args()
    X, y = read_task("oco2-brazil")
    table = {}
    for name, (train, test) in splits_of(X).items():
        if options.splits in name:
            rows = np.random.default_rng(0).permutation(np.flatnonzero(train))[: options.rows]
            rows.sort()
            table[name] = scores(X.iloc[rows], y[rows], X[test], y[test], options.effort)
            print(name, table[name], file=sys.stderr)
    print(f"{machine('xgboost')}. RMSE in ppm (R²), at {options.effort} effort.\n")
    header = ["test rows", *next(iter(table.values()))]
    print(markdown_table(header, [[name, *cells.values()] for name, cells in table.items()]))


if __name__ == "__main__":
    main()
