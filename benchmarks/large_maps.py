"""Large maps: time and memory at a tenth and at the whole size, and Dask workers against one.

    python benchmarks/large_maps.py size [--side 32000] [--plain]
    python benchmarks/large_maps.py cluster [--side 8000]

The input is simulated: one landscape of 2,000 × 2,000 cells and five bands, repeated by a VRT. The
model is `lightgbm` with intervals and applicability (five bands), or with `--plain` without (one).
Each map is made by the `zoo predict` command.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import rasterio
from distributed import Client, LocalCluster
from timing import machine, markdown_table

import zoo
from zoo.data.tile_files import write_vrt
from zoo.data.writer import Layout
from zoo.runtime.cluster import Cluster

SCENE = 2000


def prepare(folder, plain):
    landscape = zoo.simulate_landscape(size=SCENE, n_plots=500)
    landscape.write(folder)
    options = {"target": "agb", "crs": "EPSG:32633", "rasters": folder / "predictors.tif"}
    model = zoo.fit(folder / "plots.csv", models="lightgbm", **options)
    zoo.save(model.estimator_ if plain else model, folder / "model.zoo")
    return landscape


def repeated(folder, landscape, height, width):
    grid = replace(landscape.grid, height=height, width=width)
    layout, path = Layout(grid, [*landscape.bands], [None] * 5), folder / f"{height}-{width}.vrt"
    tiles = {}
    for number, window in enumerate(grid.blocks((SCENE, SCENE))):
        if not (link := folder / f"copy-{number}.tif").exists():
            link.hardlink_to(folder / "predictors.tif")
        tiles[link] = window
    write_vrt(path, layout, tiles, {})
    return path


def predict(folder, rasters, out, *options):
    """Seconds, and the command's peak MiB."""
    words = ["predict", folder / "model.zoo", rasters, "--out", out, "--quiet", "--overwrite"]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "zoo", *map(str, words), *options])
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    return time.perf_counter() - started, peak / 2**20


def sizes(folder, landscape, side):
    rows = []
    for height, width in [(side // 3.2, side * 0.32), (side, side)]:
        rasters = repeated(folder, landscape, int(height), int(width))
        seconds, peak = predict(folder, rasters, folder / "map.tif")
        cells, stored = height * width, (folder / "map.tif").stat().st_size / 1e9
        rows.append(
            [
                f"{cells:,.0f}",
                f"{seconds:.0f}",
                f"{seconds / cells * 1e6:.3f}",
                f"{peak:.0f}",
                f"{stored:.1f}",
            ]
        )
        print(rows[-1], file=sys.stderr)
    print(markdown_table(["cells", "seconds", "s for a million", "peak MiB", "GB"], rows))


def same_maps(one, other):
    with rasterio.open(one) as first, rasterio.open(other) as second:
        windows = (window for _, window in first.block_windows())
        return all(
            np.array_equal(first.read(window=w), second.read(window=w), True) for w in windows
        )


def clusters(folder, landscape, side):
    rasters, model = repeated(folder, landscape, side, side), folder / "model.zoo"
    seconds, _ = predict(folder, rasters, folder / "alone.tif")
    total = zoo.totals(folder / "alone.tif")["total"][0]
    rows = [["no cluster, all cores, one COG", f"{seconds:.1f}", "", ""]]
    for workers, kills in [(1, False), (2, False), (2, True)]:
        cluster = LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None)
        with cluster, Client(cluster, set_as_default=False) as client:
            out = folder / f"{workers}-{kills}.vrt"
            warm = repeated(folder, landscape, 200, 8 * SCENE)
            zoo.predict_raster(model, warm, folder / "warm.vrt", scheduler=client, overwrite=True)
            if kills:
                victim = min(client.run(os.getpid).values())
                threading.Timer(seconds / 2, os.kill, (victim, signal.SIGKILL)).start()
            started = time.perf_counter()
            zoo.predict_raster(model, rasters, out, scheduler=client)
            spent = time.perf_counter() - started
            gap = abs(zoo.totals(out, scheduler=client)["total"][0] / total - 1)
            started = time.perf_counter()
            list(Cluster(client).map(abs, range(500)))
            print(
                f"{(time.perf_counter() - started) * 2:.1f} ms for an empty task", file=sys.stderr
            )
        label = f"{workers} workers" + ", one killed midway" * kills
        rows.append([label, f"{spent:.1f}", same_maps(folder / "alone.tif", out), f"{gap:.0e}"])
    print(markdown_table([f"{side**2:,} cells", "seconds", "equal map", "total differs by"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["size", "cluster"])
    parser.add_argument("--side", type=int)
    parser.add_argument("--plain", action="store_true")
    arguments = parser.parse_args()
    print(machine("rasterio", "distributed"))
    with tempfile.TemporaryDirectory() as name:
        scene = prepare(Path(name), arguments.plain)
        if arguments.part == "size":
            sizes(Path(name), scene, arguments.side or 32_000)
        else:
            clusters(Path(name), scene, arguments.side or 8192)
