"""Do the totals' intervals hold the truth? Fresh samples of two landscapes whose truth is known.

    ZOO_DATA=../shared/data python benchmarks/totals_coverage.py [--samples 100] [--keep FILE]

Each sample is fitted with the default model at quick effort, mapped and summed. Its zones are the
whole, 16 large zones, small squares, and of fifty 40×40 squares those with the least and the most
biomass. The study is not told of any clusters.
"""

import argparse
import os
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely
from joblib import Parallel, delayed
from rasterio.features import shapes
from scipy.stats import norm, t
from timing import markdown_table

import zoo

# Landscape, plots, and the number of clusters that they come in.
DESIGNS = [
    ("Amazon", 1000, None),
    ("Amazon", 300, None),
    ("Amazon", 1000, 25),
    ("simulated", 1000, None),
    ("simulated", 300, None),
    ("simulated", 400, 25),
]
SQUARES, SIDES = 20, (3, 10, 40)
ENDS = {"lowest tenth": slice(5), "highest tenth": slice(-5, None)}


@dataclass
class Scene:
    """`zones` has each zone's `kind` and its `truth`, the true mean."""

    truth: np.ndarray
    transform: object
    zones: geopandas.GeoDataFrame
    options: dict


def scene(truth_file: Path, large_zones: np.ndarray, **options: object) -> Scene:
    with rasterio.open(truth_file) as dataset:
        truth = dataset.read(1, masked=True).astype(float).filled(np.nan)
        transform, crs = dataset.transform, dataset.crs
    zones = [
        ("large", outline(large_zones == code, transform), np.nanmean(truth[large_zones == code]))
        for code in range(1, 17)
    ]
    random = np.random.default_rng(0)

    def squares(side: int, count: int) -> list[tuple[shapely.Polygon, float]]:
        found = []
        for row, column in random.choice(np.argwhere(np.isfinite(truth[:-side, :-side])), count):
            corners = (*transform * (column, row + side), *transform * (column + side, row))
            mean = np.nanmean(truth[row : row + side, column : column + side])
            found.append((shapely.box(*corners), mean))
        return found

    zones += [(f"{side} cells", *each) for side in SIDES for each in squares(side, SQUARES)]
    ranked = sorted(squares(SIDES[-1], 50), key=lambda each: each[1])
    zones += [(kind, *each) for kind, tenth in ENDS.items() for each in ranked[tenth]]
    table = geopandas.GeoDataFrame(zones, columns=["kind", "geometry", "truth"], crs=crs)
    return Scene(truth, transform, table.assign(zone=table.index), {"crs": crs, **options})


def outline(cells: np.ndarray, transform: object) -> shapely.MultiPolygon:
    found = shapes(cells.astype("uint8"), cells, transform=transform)
    return shapely.MultiPolygon([shapely.geometry.shape(each) for each, _ in found])


def scenes(scratch: Path) -> dict[str, Scene]:
    amazon = Path(os.environ["ZOO_DATA"], "amazon-agb-1km").resolve()
    with rasterio.open(amazon / "zones.tif") as dataset:
        ecoregions = dataset.read(1)
    zoo.simulate_landscape(seed=7).write(scratch)
    rows, columns = np.indices((400, 400)) // 100
    return {
        "Amazon": scene(
            amazon / "truth.tif",
            ecoregions,
            rasters=amazon / "predictors.tif",
            mask=amazon / "mask.tif",
        ),
        "simulated": scene(
            scratch / "truth.tif",
            1 + 4 * rows + columns,
            rasters=[scratch / "predictors.tif", scratch / "forest_type.tif"],
            categorical="forest_type",
            mask=scratch / "mask.tif",
        ),
    }


def one_sample(scene: Scene, design: tuple, seed: int) -> pd.DataFrame:
    (_, n_plots, n_clusters), random = design, np.random.default_rng(seed)
    cells = np.argwhere(np.isfinite(scene.truth))
    if n_clusters:
        around = [cells[np.hypot(*(cells - at).T) <= 10] for at in random.choice(cells, n_clusters)]
        groups = [random.permutation(each)[: n_plots // n_clusters] for each in around]
    else:
        groups = list(random.choice(cells, n_plots, replace=False)[:, None])
    chosen, means = np.vstack(groups), [scene.truth[*each.T].mean() for each in groups]
    x, y = scene.transform * (chosen[:, 1] + 0.5, chosen[:, 0] + 0.5)
    plots = pd.DataFrame({"x": x, "y": y, "agb": scene.truth[*chosen.T]})
    warnings.simplefilter("ignore", zoo.ZooWarning)
    totals = zoo.totals(
        plots, target="agb", zones=scene.zones, effort="quick", seed=seed, jobs=1, **scene.options
    )
    return totals.assign(
        design=label(design),
        seed=seed,
        kind=["all", *scene.zones["kind"]],
        truth=[np.nanmean(scene.truth), *scene.zones["truth"]],
        plots_alone=2 * t.ppf(0.95, len(means) - 1) * np.std(means, ddof=1) / len(means) ** 0.5,
    )


def label(design: tuple) -> str:
    name, n_plots, n_clusters = design
    return f"{name}, {n_plots:,} plots" + f" in {n_clusters} clusters" * bool(n_clusters)


def report(results: pd.DataFrame) -> str:
    results = results.assign(
        held=results["truth"].between(results["mean_lower"], results["mean_upper"]),
        independent=(results["mean"] - results["truth"]).abs()
        <= norm.ppf(0.95) * results["se_independent"],
        width=(results["mean_upper"] - results["mean_lower"]) / results["plots_alone"],
    )
    kinds, rows = ["all", "large", *(f"{side} cells" for side in SIDES[::-1]), *ENDS], []
    for design, own in results.groupby("design", sort=False):
        by_kind = own.groupby("kind")[["held", "independent", "width"]].mean()
        held = [
            f"{row.held:.0%} ({row.independent:.0%})" for row in by_kind.loc[kinds].itertuples()
        ]
        rows.append([design, own["seed"].nunique(), f"{by_kind['width']['all']:.2f}", *held])
    header = ["sample", "samples", "width / plots alone", "whole", "16 zones"]
    return markdown_table([*header, *(f"{side}×{side} cells" for side in SIDES[::-1]), *ENDS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--samples", type=int, default=100, help="fresh samples of each design")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="a table of every zone's result, to resume from")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        keep, landscapes = options.keep or Path(scratch, "results.csv"), scenes(Path(scratch))
        done = {*pd.read_csv(keep).set_index(["design", "seed"]).index} if keep.exists() else {}
        work = (
            delayed(one_sample)(landscapes[design[0]], design, seed)
            for seed in range(options.first_seed, options.first_seed + options.samples)
            for design in DESIGNS
            if (label(design), seed) not in done
        )
        for result in Parallel(-1, return_as="generator", batch_size=1)(work):
            result.to_csv(keep, mode="a", header=not keep.exists(), index=False)
        print("Coverage of the 90% intervals and, in brackets, as if cells erred independently.\n")
        print(report(pd.read_csv(keep)))


if __name__ == "__main__":
    main()
