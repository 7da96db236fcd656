"""The networks and regional models out of fold: `python benchmarks/networks_accuracy.py [PART]...`.

tables: `resnet` against `lightgbm` on five kNNDM folds, of up to 8,000 plots of each real table.
rasters: `unet` against the per-cell models, on the folds of `zoo run --effort quick`.
regional: four simulated groups with one law or four, in five samples each; then real tables.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter, uniform_filter
from tables import DEVELOPMENT, read_table, table_names
from timing import geometric_mean, markdown_table

import zoo
from zoo.data.writer import write_raster

PER_CELL = ["linear", "random-forest", "lightgbm", "catboost", "resnet"]


def rmse_of(board):
    return board.set_index("model")["rmse"]


def tables():
    ratios = {}
    for name in table_names(["*"]):
        X, y = read_table(name, 8000)
        rmse = rmse_of(zoo.leaderboard(["resnet", "lightgbm"], X, y, cv=5))
        ratios[name + " *" * (name not in DEVELOPMENT)] = len(y), rmse["resnet"] / rmse["lightgbm"]
    rows = [
        [name, f"{n:,}", f"{r:.3f}"] for name, (n, r) in sorted(ratios.items(), key=lambda e: e[1])
    ]
    rows.append(["all", "", f"{geometric_mean(r for _, r in ratios.values()):.3f}"])
    return ["table", "plots", "resnet ÷ lightgbm"], rows


def neighbourhood(folder):
    """The target follows one band's mean over 7 × 7 cells, and the other's roughness there."""
    grid, random = zoo.simulate_landscape(size=200).grid, np.random.default_rng(0)

    def field(cells):
        smooth = gaussian_filter(random.standard_normal((200, 200)), cells)
        return smooth / smooth.std()

    a, b = field(4) + field(0.3), field(0.3) * np.exp(0.4 * field(6))
    truth = 120 + 25 * uniform_filter(a, 7) + 50 * uniform_filter(b * b, 7) ** 0.5
    write_raster(folder / "bands.tif", grid, ["a", "b"], [(grid.whole, np.float32([a, b]))])
    rows, columns = random.integers(200, size=(2, 2000))
    x, y = grid.coordinates(rows + 0.5, columns + 0.5)
    plots = pd.DataFrame({"x": x, "y": y, "agb": truth[rows, columns] + random.normal(0, 8, 2000)})
    return plots, {
        "target": "agb",
        "crs": grid.crs,
        "rasters": folder / "bands.tif",
        "cv": "blocks",
    }


def rasters():
    data, rows = Path(os.environ["ZOO_DATA"]), []
    lidar = {"target": "p95", "rasters": data / "bc-landsat-als/predictors.tif", "cv": "blocks"}
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            "simulated neighbourhood": neighbourhood(Path(folder)),
            "bc-landsat-als, all lidar cells": (data / "bc-landsat-als/truth.tif", lidar),
            **{
                name: (data / name / "task.json", {})
                for name in ("bc-landsat-als", "amazon-agb-1km", "hainich-gedi-s2")
            },
        }
        for name, (plots, options) in cases.items():
            board = zoo.score_models(
                plots, **options, models=[*PER_CELL, "unet", "auto"], effort="quick"
            )
            rmse = rmse_of(board)
            best = rmse[PER_CELL].idxmin()
            ratios = (f"{rmse['unet'] / rmse[other]:.3f}" for other in (best, "auto"))
            rows.append([name, f"{board['n'].max():,}", f"{rmse['unet']:.4g}", best, *ratios])
            print(rows[-1], file=sys.stderr)
    return ["labels", "scored", "RMSE of unet", "best per cell", "÷ that", "÷ auto"], rows


def regional():
    def ratios(X, y, cv):
        rmse = rmse_of(zoo.leaderboard(["regional"], X, y, cv=cv))
        return rmse[["regional", "regional:unblended"]].to_numpy() / rmse["regional:global"]

    def simulated(size, n_laws, seed):
        random = np.random.default_rng(seed)
        X, group = random.normal(size=(4 * size, 5)), np.arange(4 * size) % 4
        effects = random.normal(size=(4, 5))[group % n_laws] / 2 + [1, 1, 0, 0, 0]
        y = 200 + 30 * (np.tanh(X) * effects).sum(axis=1) + random.normal(0, 20, len(X))
        return ratios(pd.DataFrame(X).add_prefix("b").assign(_group=group), y, 5)

    rows = []
    for n_laws, label in [(4, "four laws"), (1, "one law")]:
        for size in (50, 500):
            found = np.array([simulated(size, n_laws, seed) for seed in range(5)])
            rows.append([f"simulated, {label}", 4 * size, *found.mean(axis=0), found[:, 0].max()])
    for name in ("amazon-agb-1km", "fia-washington"):
        X, y = read_table(name, groups=True)
        rows.append([name, len(y), *ratios(X, y, 5), np.nan])
    rows = [[a, f"{n:,}", *(f"{r:.3f}".replace("nan", "") for r in rest)] for a, n, *rest in rows]
    return ["groups", "plots", "regional ÷ global", "unblended ÷ global", "worst sample"], rows


if __name__ == "__main__":
    warnings.simplefilter("ignore", zoo.ZooWarning)
    for part in (tables, rasters, regional):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            print(markdown_table(*part()), end="\n\n", flush=True)
