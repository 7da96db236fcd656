"""Does the reported score tell the truth? Studies of the Amazon, checked in every cell.

    ZOO_DATA=../shared/data python benchmarks/honesty.py [--samples 10] [--effort quick]

It runs the data set's two samples, and fresh ones of the same designs: 1,000 random cells, and 40
cells within 10 km of each of 25 random centres. The study is not told of the clusters.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from timing import markdown_table

import zoo


def fresh_sample(truth: rasterio.DatasetReader, clustered: bool, seed: int) -> pd.DataFrame:
    random, values = np.random.default_rng(seed), truth.read(1)
    cells = np.argwhere(values > 0)
    if clustered:
        centres = random.choice(cells, 25)
        around = [cells[np.hypot(*(cells - centre).T) <= 10] for centre in centres]
        chosen = np.vstack([random.permutation(each)[:40] for each in around])
    else:
        chosen = random.choice(cells, 1000, replace=False)
    x, y = truth.xy(*chosen.T)
    return pd.DataFrame({"x": x, "y": y, "agb": values[*chosen.T]})


def study(amazon: Path, plots: pd.DataFrame | Path, effort: str, truth: np.ndarray) -> dict:
    with tempfile.TemporaryDirectory() as out:
        summary = zoo.run(
            plots,
            target="agb",
            crs="ESRI:54008",
            rasters=amazon / "predictors.tif",
            mask=amazon / "mask.tif",
            effort=effort,
            out=out,
        ).summary
        with rasterio.open(Path(out, "map.tif")) as dataset:
            prediction, lower, upper = dataset.read([1, 2, 3])[:, truth > 0]
    truth = truth[truth > 0]
    rmse = zoo.scores(truth, prediction)["rmse"]
    result = {
        "reported RMSE": summary["rmse"],
        "true RMSE": rmse,
        "reported / true": summary["rmse"] / rmse,
        "true coverage %": 100 * np.mean((lower <= truth) & (truth <= upper)),
    }
    print(summary["model"], summary["cv"], *np.round([*result.values()], 2), file=sys.stderr)
    return result


def line(label: str, results: list[dict]) -> list[str]:
    cells = [label]
    for name, values in pd.DataFrame(results).items():
        mean, low, high = (
            f"{value:.{2 if '/' in name else 1}f}" for value in values.agg(["mean", "min", "max"])
        )
        cells.append(mean if len(results) == 1 else f"{mean} ({low} to {high})")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--samples", type=int, default=10, help="fresh samples of each design")
    parser.add_argument("--effort", default="quick")
    options = parser.parse_args()
    amazon, rows = Path(os.environ["ZOO_DATA"], "amazon-agb-1km"), []
    with rasterio.open(amazon / "truth.tif") as dataset:
        truth = dataset.read(1)
        for design, name in [("random", "plots.csv"), ("clustered", "plots-clustered.csv")]:
            first = study(amazon, amazon / name, options.effort, truth)
            rows.append(line(f"`{name}`", [first]))
            seeds = range(1000, 1000 + options.samples)
            samples = [fresh_sample(dataset, design == "clustered", seed) for seed in seeds]
            if results := [study(amazon, each, options.effort, truth) for each in samples]:
                rows.append(line(f"{len(results)} fresh {design} samples", results))
    print(markdown_table(["plots", *first], rows))


if __name__ == "__main__":
    main()
