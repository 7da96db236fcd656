"""File to file: `zoo.predict_raster` beside a windowed rasterio loop and sklearn-raster.

    python benchmarks/mapping.py [--models 'xgboost*' ...] [--pixels 1000000 ...] [--threads 2]

Each contender runs once, in a new process that has imported its libraries and loaded the model.
Compiling the trees and loading numba are timed. All write the same Cloud Optimized GeoTIFF, with
the same compression and overviews, and their pixels are compared.
"""

import argparse
import multiprocessing
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import dask
import numpy as np
import rasterio
import rasterio.shutil
import rioxarray
import scenes
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn_raster import FeatureArrayEstimator
from threadpoolctl import threadpool_limits
from timing import best_time, geometric_mean, machine, markdown_table
from xgboost import XGBRegressor

from zoo import predict_raster
from zoo.data.writer import COG_OPTIONS
from zoo.runtime.threads import thread_count
from zoo.trees.convert import library_of


@dataclass(frozen=True)
class Case:
    name: str
    model: Any
    bands: int
    pixels: tuple[int, ...] = (1_000_000, 10_000_000)


CASES = [
    Case("xgboost-depth4x100", XGBRegressor(n_estimators=100, max_depth=4), 5),
    Case("xgboost-depth6x500", XGBRegressor(n_estimators=500, learning_rate=0.05), 20),
    Case("xgboost-depth8x300", XGBRegressor(n_estimators=300, max_depth=8), 100, (2_000_000,)),
    Case("lightgbm-31x100", LGBMRegressor(verbose=-1), 10),
    Case("lightgbm-31x500", LGBMRegressor(n_estimators=500, verbose=-1), 20, (2_000_000,)),
    Case("sklearn-forest-fullx100", RandomForestRegressor(max_features=1 / 3), 10),
    Case("catboost-depth6x1000", CatBoostRegressor(verbose=0, allow_writing_files=False), 20),
]


def with_zoo(model: Any, stack: Path, out: Path, threads: int) -> None:
    with rasterio.open(stack) as source:
        names = source.descriptions
    predict_raster(model, [stack], out, features=names, jobs=threads)


def with_a_loop(model: Any, stack: Path, out: Path, threads: int) -> None:
    """What a careful notebook does: tile by tile, skipping nodata, on the library's threads."""
    tiled = out.with_suffix(".tiles.tif")
    with rasterio.open(stack, num_threads=threads) as source:
        profile = source.profile | {"count": 1, "dtype": "float32", "nodata": np.nan}
        with rasterio.open(tiled, "w", **profile | {"compress": None}) as target:
            for _, window in source.block_windows():
                cells = source.read(window=window).reshape(source.count, -1)
                valid = (cells != source.nodata).all(axis=0)
                values = np.full(len(valid), np.nan, np.float32)
                if valid.any():
                    values[valid] = model.predict(cells.T[valid].astype(np.float32))
                target.write(values.reshape(1, window.height, window.width), window=window)
    rasterio.shutil.copy(tiled, out, driver="COG", num_threads=threads, **COG_OPTIONS)


def with_sklearn_raster(model: Any, stack: Path, out: Path, threads: int) -> None:
    bands = rioxarray.open_rasterio(stack, chunks=(-1, 1024, 1024), lock=False)
    with dask.config.set(scheduler="threads", num_workers=threads):
        values = model.predict(bands, nodata_input=scenes.NODATA, nodata_output=np.float32("nan"))
        values.astype(np.float32).rio.write_nodata(np.nan).rio.to_raster(
            out, driver="COG", num_threads=threads, **COG_OPTIONS
        )


CONTENDERS = {"zoo": with_zoo, "rasterio loop": with_a_loop, "sklearn-raster": with_sklearn_raster}


def timed(work: Callable[..., None], model: Any, stack: Path, out: Path, threads: int) -> float:
    warnings.simplefilter("ignore")
    with threadpool_limits(threads), rasterio.Env(COG_TMP_COMPRESSION="NONE"):
        return best_time(lambda: work(model, stack, out, threads), most=1)[0]


def measure(case: Case, pixels: list[int] | None, threads: int) -> list[list[Any]]:
    X, y = scenes.plots(3000, case.bands)
    setting = "thread_count" if library_of(case.model) == "catboost" else "n_jobs"
    model = case.model.set_params(random_state=0, **{setting: threads})
    # sklearn-raster runs its blocks in parallel, so there each model gets one thread.
    wrapped = FeatureArrayEstimator(type(model)(**model.get_params() | {setting: 1}))
    models = dict.fromkeys(CONTENDERS, model.fit(X.to_numpy(), y))
    models["sklearn-raster"] = wrapped.fit(X.to_numpy(), y)
    results = []
    for count in pixels or case.pixels:
        stack, seconds, maps = scenes.scene(count, case.bands), [], []
        for name, work in CONTENDERS.items():
            spawn = multiprocessing.get_context("spawn")
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as process:
                out = Path(folder, "map.tif")
                seconds += [process.submit(timed, work, models[name], stack, out, threads).result()]
                with rasterio.open(out) as written:
                    maps.append(written.read(1))
            np.testing.assert_allclose(maps[-1], maps[0], atol=1e-5 * y.max(), err_msg=name)
        results.append([case.name, case.bands, count, *seconds])
        print(*line(results[-1]), file=sys.stderr)
    return results


def line(result: list[Any]) -> list[str]:
    name, bands, pixels, ours, *theirs = result
    times = [f"{each:.2f}" for each in (ours, *theirs)]
    return [name, str(bands), f"{pixels:,}", *times, *(f"{each / ours:.1f}" for each in theirs)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", nargs="+", default=["*"], help="names or globs")
    parser.add_argument("--pixels", nargs="+", type=int, help="default: some for each model")
    parser.add_argument("--threads", type=int, default=thread_count())
    options = parser.parse_args()
    cases = [case for case in CASES if any(fnmatch(case.name, glob) for glob in options.models)]
    results = [row for case in cases for row in measure(case, options.pixels, options.threads)]
    peers = list(CONTENDERS)[1:]
    means = [geometric_mean(row[4 + at] / row[3] for row in results) for at in range(len(peers))]
    print(f"{machine('rasterio', 'sklearn-raster')}. {options.threads} threads. Seconds.\n")
    header = ["model", "bands", "pixels", *CONTENDERS, *(f"× {name}" for name in peers)]
    total = ["geometric mean", *[""] * 5, *(f"{mean:.1f}" for mean in means)]
    print(markdown_table(header, [*map(line, results), total]))


if __name__ == "__main__":
    main()
