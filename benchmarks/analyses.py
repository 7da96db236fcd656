"""Applicability, zone sums, sensitivity, bootstrap maps and SHAP, each beside the usual way.

    python benchmarks/analyses.py [applicability] [totals] [memory] [sensitivity] [bootstrap] [shap]

All data is simulated. Both sides may use every core, and their results are checked to agree.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rasterio
import scenes
import shapely
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold
from sklearn.neighbors import NearestNeighbors
from timing import best_time, machine, markdown_table
from xgboost import XGBRegressor

import zoo
from zoo.assessment.perturbation import MISSING, NOISE, ROBUSTNESS, RUNS, STEP, Perturber
from zoo.models.adapter import adapt

MODELS = {
    "random forest": RandomForestRegressor(100, max_features=0.33, n_jobs=-1, random_state=0),
    "LightGBM": LGBMRegressor(verbose=-1),
    "XGBoost": XGBRegressor(),
}


def line(label: str, ours: float, peer: float) -> list[str]:
    print(label, ours, peer, file=sys.stderr)
    return [label, f"{ours:.3g}", f"{peer:.3g}", f"{peer / ours:.1f}"]


def cells_of(path: Path) -> pd.DataFrame:
    with rasterio.open(path) as dataset:
        values = dataset.read().reshape(dataset.count, -1)
        return pd.DataFrame(values[:, values[0] > 0].T, columns=dataset.descriptions, dtype="f4")


def applicability() -> list:
    rows, random = [], np.random.default_rng(0)
    scene = cells_of(scenes.scene(500_000, 20))
    noise = pd.DataFrame(random.standard_normal(scene.shape, np.float32), columns=scene.columns)
    for kind, cells in [("a scene", scene), ("independent noise", noise)]:
        for count in (300, 1000, 10_000):
            X = cells.sample(count, random_state=0)
            model = zoo.Calibrated("ols", applicability=dict.fromkeys(X, 1)).fit(X, X["b1"])
            scales = model.applicability_.scales.astype("f4")
            plots, queries = (np.ascontiguousarray((t - X.mean()) * scales) for t in (X, cells))
            search = NearestNeighbors(n_neighbors=1, n_jobs=-1).fit(plots)
            ours, found = best_time(lambda: model.predict_applicability(cells), 2)
            peer, expected = best_time(lambda: search.kneighbors(queries)[0][:, 0], 2)
            np.testing.assert_allclose(found["dissimilarity"], expected, atol=2e-3)
            rows.append(line(f"Applicability: {kind}, {count:,} plots", ours, peer))
    return rows


def stands(path: Path, count: int) -> geopandas.GeoDataFrame:
    with rasterio.open(path) as dataset:
        whole = shapely.box(*dataset.bounds)
    corners = np.reshape(whole.bounds, (2, 2))
    seeds = shapely.multipoints(np.random.default_rng(0).uniform(*corners, (count, 2)))
    shapes = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=whole)) & whole
    shapes = shapely.segmentize(shapes, 200)
    return geopandas.GeoDataFrame({"zone": range(count)}, geometry=shapes, crs=scenes.CRS)


def totals() -> list:
    from exactextract import exact_extract
    from rasterstats import zonal_stats

    rows = []
    for pixels, count in [(1_000_000, 16), (25_000_000, 16), (25_000_000, 10_000)]:
        path = scenes.scene(pixels, 1)
        zones = stands(path, count)
        zoo.totals(path, zones=zones)  # compiles or loads the kernels
        ours, found = best_time(lambda: zoo.totals(path, zones=zones), 2)
        peers = {}
        for strategy in ("feature-sequential", "raster-sequential"):
            peers[f"exactextract, {strategy}"], expected = best_time(
                lambda: exact_extract(
                    str(path), zones, ["mean"], strategy=strategy, output="pandas"
                )
            )
        peers["rasterstats"], _ = best_time(lambda: zonal_stats(zones, path, stats=["sum"]))
        np.testing.assert_allclose(found["mean"][1:], expected["mean"], rtol=1e-4)
        best = min(peers, key=peers.get)
        rows.append(line(f"Sums: {pixels:,} cells, {count:,} polygons ({best})", ours, peers[best]))
    return rows


def memory() -> list:
    """Not a ratio: the peak of `zoo totals` on a study, with its intervals."""
    program = (
        "import resource, sys, time, zoo; start = time.time(); "
        "zoo.totals(sys.argv[1], zones=sys.argv[2], jobs=1); "
        "print(f'{time.time() - start:.1f} s,', resource.getrusage(0).ru_maxrss // 1024, 'MiB')"
    )
    with tempfile.TemporaryDirectory() as name:
        for size in (1000, 3200):
            folder, landscape = Path(name, str(size)), zoo.simulate_landscape(size, 1000)
            folder.mkdir()
            landscape.write(folder)
            options = {"target": "agb", "crs": scenes.CRS, "rasters": folder / "predictors.tif"}
            zoo.run(folder / "plots.csv", models="lightgbm", out=folder / "study", **options)
            for count in (100, 10_000):
                stands(folder / "truth.tif", count).to_file(zones := folder / f"{count}.gpkg")
                # Through a shell, since a child's peak starts at its parent's.
                command = ["sh", "-c", '"$@"; true', "-", sys.executable, "-c", program]
                result = subprocess.check_output([*command, folder / "study", zones], text=True)
                print(
                    f"Totals with intervals, {size**2:,} cells, {count:,} zones: {result}", end=""
                )
    return []


def plain_changes(model: object, train: pd.DataFrame, test: pd.DataFrame) -> list[np.ndarray]:
    random, sd, median = np.random.default_rng(0), train.std(), train.median()
    results = [model.predict(test)]
    for name in test:
        for step in (STEP, -STEP):
            results.append(model.predict(test.assign(**{name: test[name] + step * sd[name]})))
    for noise, share in zip(NOISE, MISSING, strict=True):
        for _ in range(RUNS):
            results.append(model.predict(test + noise * random.normal(0, sd, test.shape)))
            results.append(
                model.predict(test.mask(random.random(test.shape) < share).fillna(median))
            )
    return results


def sensitivity() -> list:
    X, y = scenes.plots(1000, 20)
    X, rows, splits = X.astype(float), [], [*KFold(10).split(X)]
    perturber = Perturber(X, y, np.arange(len(y)), ROBUSTNESS, {}, 0)
    for name, model in MODELS.items():
        fit, fitted = best_time(lambda: [clone(model).fit(X.iloc[a], y[a]) for a, _ in splits])
        folds = [(X.iloc[a], X.iloc[b]) for a, b in splits]
        peer, expected = best_time(
            lambda: [*map(plain_changes, fitted, *zip(*folds, strict=True), strict=True)]
        )
        adapted = [adapt(model).fit(X.iloc[a], y[a]) for a, _ in splits]
        ours, found = best_time(
            lambda: [*map(perturber, adapted, *zip(*splits, strict=True), strict=True)], most=1
        )
        np.testing.assert_allclose(
            [*found[0].predictions.values()][:41], expected[0][:41], rtol=1e-4
        )
        rows.append(line(f"Sensitivity of 10 fitted folds: {name}", ours, peer))
        ours, _ = best_time(lambda: zoo.perturb(model, X, y, cv=splits, tests=ROBUSTNESS), 10, 2)
        rows.append(line(f"Sensitivity with the 10 fits: {name}", ours, fit + peer))
    return rows


def plain_bootstrap(model: object, X: pd.DataFrame, y: np.ndarray, path: Path) -> np.ndarray:
    cells, random, maps = cells_of(path), np.random.default_rng(0), []
    for _ in range(100):
        rows = random.integers(len(y), size=len(y))
        maps.append(clone(model).fit(X.iloc[rows], y[rows]).predict(cells))
    return np.array([np.mean(maps, 0), np.std(maps, 0), *np.percentile(maps, [5, 50, 95], 0)])


def bootstrap() -> list:
    rows, path, (X, y) = [], scenes.scene(500_000, 10), scenes.plots(500, 10)
    for name, model in MODELS.items():
        ours, found = best_time(lambda: zoo.predict_raster(zoo.Bootstrapped(model).fit(X, y), path))
        peer, expected = best_time(lambda: plain_bootstrap(model, X, y, path))
        np.testing.assert_allclose(found["sd"].mean(), expected[1].mean(), rtol=0.1)
        rows.append(line(f"100 bootstrap maps of 500,000 cells, with the fits: {name}", ours, peer))
    return rows


def shap() -> list:
    from shap import TreeExplainer

    rows, (X, y) = [], scenes.plots(1000, 20)
    for name, model in MODELS.items():
        model = clone(model).fit(X, y)
        ours, found = best_time(lambda: zoo.shap_values(model, X), 3, 2)
        peer, expected = best_time(lambda: TreeExplainer(model).shap_values(X))
        np.testing.assert_allclose(found.values, expected, atol=0.01)
        rows.append(line(f"SHAP of 1,000 plots: {name}", ours, peer))
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = [applicability, totals, memory, sensitivity, bootstrap, shap]
    results = [
        row for part in parts if part.__name__ in sys.argv or not sys.argv[1:] for row in part()
    ]
    print(f"{machine()}.\n\n{markdown_table(['job', 'ours, s', 'peer, s', 'ratio'], results)}")
