"""Trends by cell, against loops of SciPy and pyMannKendall and against vectorised NumPy.

    ZOO_DATA=... python benchmarks/trends.py [kernel] [files] [memory] [--largest SIDE]

kernel: one core each, on arrays in memory, after a check that all three agree. files: from
GeoTIFFs to trend.tif. memory: the command's peak at 2.5 million cells and at `--largest`, by
default 5,000 × 5,000, which needs 7 GB of disk. The series of 40 dates are simulated.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pymannkendall
import rasterio
from affine import Affine
from scipy import special, stats
from timing import best_time, machine, markdown_table
from watched import watch

import zoo
from zoo.dynamics.trend.kernels import cell_trends
from zoo.runtime.threads import job_limit

YEARS = np.arange(1985.0, 2025)
LOOPED_CELLS = 500
NUMPY_CHUNK = 256  # cells at once; the fastest of 64 to 16,384 here


def looped(values: np.ndarray, years: np.ndarray) -> np.ndarray:
    rows = []
    for cell in values.T.astype(float):
        known = ~np.isnan(cell)
        sen = stats.theilslopes(cell[known], years[known], 0.9)
        p = pymannkendall.original_test(cell[known]).p
        rows.append([sen.slope, sen.low_slope, sen.high_slope, p])
    return np.array(rows).T


def vectorised(values: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Only Sen's slope, its bounds and p: in float32, in chunks that fit the cache.

    NumPy's SIMD sort is faster here than `partition` at four ranks, and allows for gaps.
    """
    earlier, later = np.triu_indices(len(years), 1)
    rates = (1 / (years[later] - years[earlier])).astype(np.float32)[:, None]
    result, z = np.empty((4, values.shape[1])), special.ndtri(0.95)
    for start in range(0, values.shape[1], NUMPY_CHUNK):
        y = np.ascontiguousarray(values[:, start : start + NUMPY_CHUNK])
        slopes = y[later]
        slopes -= y[earlier]
        up, down = (np.add.reduce(side, dtype=np.int16) for side in (slopes > 0, slopes < 0))
        slopes *= rates
        slopes = slopes.T.copy()
        slopes.sort()
        n = (y == y).sum(axis=0)
        pairs, ties, score = n * (n - 1) // 2, 0, np.abs(up - down)
        if (up + down < pairs).any():
            ordered, places = np.sort(y, axis=0), np.arange(1, len(y))[:, None]
            runs = places - np.maximum.accumulate((ordered[1:] != ordered[:-1]) * places)
            ties = 6 * (runs * (runs + 2)).sum(axis=0)
        sd = np.sqrt((n * (n - 1) * (2 * n + 5) - ties) / 18)
        bounds = np.rint([(pairs - z * sd) / 2 - 1, (pairs + z * sd) / 2]).astype(int)
        ranks = np.array([(pairs - 1) // 2, pairs // 2, *bounds]).clip(0, pairs - 1)
        below, above, lower, upper = slopes[np.arange(len(n)), ranks]
        p = 2 * special.ndtr(-np.maximum(score - 1, 0) / sd)
        result[:, start : start + NUMPY_CHUNK] = (below + above) / 2, lower, upper, p
    return result


def simulated(shape: tuple[int, ...], gaps: float) -> Iterator[np.ndarray]:
    random = np.random.default_rng(0)
    slopes = random.standard_normal(shape, np.float32)
    for age in range(len(YEARS)):
        values = 150 + age * slopes + 15 * random.standard_normal(shape, np.float32)
        values[random.random(shape, np.float32) < gaps] = np.nan
        yield values


def alaska() -> list[Path]:
    folder = os.environ.get("ZOO_DATA")
    return [Path(folder, "alaska-ndvi-trend/ndvi-annual.tif").resolve()] if folder else []


def kernel_rows() -> Iterator[list[str]]:
    cases = {}
    for path in alaska():
        with rasterio.open(path) as file:
            values, years = file.read(), np.array(file.descriptions, float)
        cases["Alaska, 32 dates"] = np.ascontiguousarray(values[:, ~np.isnan(values[0])]), years
    cases["simulated, 40 dates"] = np.array([*simulated((2**15,), 0)]), YEARS
    cases["with ties and 10% gaps"] = np.array([*simulated((2**15,), 0.1)]).round(), YEARS
    for label, (values, years) in cases.items():
        cell_trends(values[:, :8], years)
        micros, results = [], []
        for method, cells in (cell_trends, None), (vectorised, None), (looped, LOOPED_CELLS):
            with job_limit(1):
                seconds, result = best_time(lambda: method(values[:, :cells], years), budget=1.5)
            micros.append(1e6 * seconds / result.shape[1])
            results.append(result[:4])
        for other in results[1:]:
            np.testing.assert_allclose(results[0][:, : other.shape[1]], other, 1e-6, 1e-7)
        ratios = [f"{each / micros[0]:,.1f}x" for each in micros[1:]]
        yield [label, *(f"{each:,.2f}" for each in micros), *ratios]


def written(folder: str, side: int) -> str:
    profile = {"height": side, "width": side, "count": 1, "dtype": "float32", "nodata": np.nan}
    profile |= {"crs": "EPSG:32633", "transform": Affine(30, 0, 400_000, 0, -30, 5_300_000)}
    profile |= {"tiled": True, "blockxsize": 512, "blockysize": 512}
    for year, values in zip(YEARS, simulated((side, side), 0.05), strict=True):
        with rasterio.open(Path(folder, f"agb_{year:.0f}.tif"), "w", **profile) as file:
            file.write(values, 1)
    return str(Path(folder, "agb_{year}.tif"))


def file_rows() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        cases = dict(zip(["Alaska, 32 dates"], map(str, alaska()), strict=False))
        cases["simulated, 40 dates"] = written(folder, 1581)
        for label, series in cases.items():
            seconds, result = best_time(
                lambda: zoo.trend(series, Path(folder, "trend.tif"), overwrite=True), budget=5
            )
            yield [label, f"{result.cells:,}", f"{seconds:.2f}"]


def memory_rows(largest: int) -> Iterator[list[str]]:
    for side in 1581, largest:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "out")
            run = watch(["trend", written(folder, side), f"--out={out}/trend.tif"], out)
            yield [f"{side**2:,}", f"{run.seconds:.0f}", f"{run.memory / 2**20:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["kernel", "files", "memory"])
    parser.add_argument("--largest", type=int, default=5000)
    given = parser.parse_args()
    speeds = ["ours, µs a cell", "NumPy", "loops", "against NumPy", "against loops"]
    tables = {
        "kernel": (["series", *speeds], kernel_rows()),
        "files": (["series", "cells", "seconds, file to file"], file_rows()),
        "memory": (["cells at 40 dates", "seconds", "peak MiB"], memory_rows(given.largest)),
    }
    print(f"{machine('numba', 'numpy', 'scipy', 'pymannkendall')}.")
    for part in given.parts or tables:
        print(f"\n{markdown_table(*tables[part])}")


if __name__ == "__main__":
    main()
