"""How often `zoo.Trended` takes a slope: where there is none, and where there is one.

    ZOO_DATA=../shared/data python benchmarks/trend_choice.py [RUNS]

All targets are simulated, but for those of `fia-washington-annual`.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from oco2_brazil import read_task
from timing import markdown_table

import zoo

type Table = tuple[pd.DataFrame, np.ndarray]


def annual(
    random: np.random.Generator,
    years: int = 9,
    slope: float = 0,
    shocks: float = 0,
    growth: float = 0,
    moving: bool = False,
    cluster: int = 1,
) -> Table:
    """900 plots with noise of SD 1. `shocks` is the SD of what all plots of a year share."""
    site = np.arange(900) // cluster
    year, (x, y) = random.integers(years, size=900)[site], random.random((2, 900))[:, site]
    x = (year + 2 * x) / (years + 1) if moving else x
    cover = random.normal(size=900) + growth * year
    phases = random.uniform(0, 2 * np.pi, 2)
    target = 2 * np.tanh(cover) + np.sin(5 * x + phases[0]) + np.sin(7 * y + phases[1])
    noise = 0.6 * random.normal(size=900) + 0.8 * random.normal(size=900)[site]
    X = pd.DataFrame({"cover": cover, "_x": x, "_y": y, "_time": 2015.0 + year, "_cluster": site})
    return X, target + noise + slope * year + shocks * random.normal(size=years)[year]


def daily(random: np.random.Generator, years: int, slope: float = 0) -> Table:
    """2,000 rows with a season, noise of SD 1, and weather of SD 0.5 that lasts about a month."""
    days = 365 * years
    memory = np.exp(-np.arange(200) / 30)
    weather = np.convolve(random.normal(size=days + 199), memory / np.linalg.norm(memory), "valid")
    day, feature = random.integers(days, size=2000), random.normal(size=2000)
    time = day / 365
    target = feature + np.sin(2 * np.pi * time) + 0.5 * weather[day] + random.normal(size=2000)
    return pd.DataFrame({"feature": feature, "_time": 2015 + time}), target + slope * time


def inventory(
    plots: Table, random: np.random.Generator, shuffled: bool = False, growth: float = 0
) -> Table:
    """A random nine tenths of the plots, as an outer fold has them."""
    X, y = plots
    X = X.assign(_time=random.permutation(X["_time"])) if shuffled else X
    y = y * (1 + growth * (X["_time"].to_numpy() - 2020))
    kept = random.random(len(y)) < 0.9
    return X[kept], y[kept]


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    fia = partial(inventory, read_task("fia-washington-annual"))
    cases: dict[str, Callable[[np.random.Generator], Table]] = {
        "inventory as it is": fia,
        "inventory, years shuffled": partial(fia, shuffled=True),
        "no trend": annual,
        "no trend, year effects of 0.5": partial(annual, shocks=0.5),
        "the same over 4 years": partial(annual, shocks=0.5, years=4),
        "no trend, clusters of 10": partial(annual, cluster=10),
        "growth that a feature shows": partial(annual, growth=0.1),
        "a survey that moves east": partial(annual, moving=True),
        "daily for 2 years, no trend": partial(daily, years=2),
        "daily for 5 years, no trend": partial(daily, years=5),
        "inventory, shuffled, 2% a year": partial(fia, shuffled=True, growth=0.02),
        "inventory, shuffled, 4% a year": partial(fia, shuffled=True, growth=0.04),
        "0.05 a year": partial(annual, slope=0.05),
        "0.1 a year": partial(annual, slope=0.1),
        "0.3 a year, year effects of 0.5": partial(annual, slope=0.3, shocks=0.5),
        "0.5 a year over 4 years": partial(annual, slope=0.5, years=4),
        "1 a year over 3 years": partial(annual, slope=1, years=3),
        "daily for 2 years, 2 a year": partial(daily, years=2, slope=2),
        "daily for 5 years, 0.5 a year": partial(daily, years=5, slope=0.5),
    }
    rows = []
    for name, case in cases.items():
        tables = (case(np.random.default_rng(seed)) for seed in range(runs))
        trends = [zoo.Trended("ols").fit(X, y).trend_ for X, y in tables]
        rows.append([name, f"{np.mean([bool(each and each.per_year) for each in trends]):.1%}"])
        print(*rows[-1], file=sys.stderr)
    print(markdown_table(["target", f"slope taken, of {runs} runs"], rows))


if __name__ == "__main__":
    main()
