"""`zoo prepare` against its peers, on simulated rasters: `python benchmarks/prepare.py [PART]...`.

terrain: `gdaldem slope` and `aspect`, and `gdal_calc.py` for northness and eastness, with our
compression and overviews. texture: scikit-image by window, timed on 400 windows, and eight measures
of GRASS's `r.texture`, without its import and export. composite: 50 scenes of six bands with 40%
cloud. memory: each command's peak, in a process of its own.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import scenes
import xarray
from affine import Affine
from pyproj import CRS
from scipy.ndimage import gaussian_filter
from skimage.feature import graycomatrix, graycoprops
from timing import best_time, machine, markdown_table

import zoo
from zoo.data.grid import Grid
from zoo.data.writer import write_raster
from zoo.sensors import reducers
from zoo.sensors.cooccurrence import MEASURES
from zoo.sensors.texture import grey_levels

COG = ["-of", "COG", *("-co COMPRESS=DEFLATE -co LEVEL=1 -co PREDICTOR=YES".split())]  # noqa: SIM905
COG += ["-co", "NUM_THREADS=ALL_CPUS", "-co", "RESAMPLING=AVERAGE"]
SIX = ["blue", "green", "red", "nir", "swir1", "swir2"]
SCENES = 50


def shell(*words):
    subprocess.run([*map(str, words)], check=True, capture_output=True)


def written(path, names, values):
    grid = Grid(CRS(scenes.CRS), Affine(30, 0, 4e5, 0, -30, 54e5), *values.shape[1:])
    write_raster(path, grid, names, [(grid.whole, np.float32(values))], overwrite=True)
    return path


def hills(folder, side):
    noise = np.random.default_rng(0).standard_normal((side, side), np.float32)
    return written(
        folder / f"dem-{side}.tif", ["dem"], 900 + 2000 * gaussian_filter(noise, 5)[None]
    )


def row(job, size, ours, peer, theirs):
    return [job, size, f"{ours:.2f}", peer, f"{theirs / ours:,.1f}x"]


def terrain(folder):
    out = folder / "out.tif"
    for side in (1000, 6000):
        dem = hills(folder, side)

        def two():
            for name in ("slope", "aspect"):
                shell("gdaldem", name, dem, folder / f"{name}.tif", "-compute_edges", *COG)

        def rest():
            shell("gdal_translate", dem, folder / "elevation.tif", *COG)
            for function in ("cos", "sin"):
                calc, draft = f"--calc={function}(radians(A))", folder / "draft.tif"
                shell(
                    "gdal_calc.py",
                    "-A",
                    folder / "aspect.tif",
                    calc,
                    "--outfile",
                    draft,
                    "--overwrite",
                )
                shell("gdal_translate", draft, folder / f"{function}.tif", *COG)

        seconds = best_time(two, 2)[0]
        for layers, theirs in [("slope,aspect", seconds), ("*", seconds + best_time(rest, 2)[0])]:
            ours, _ = best_time(
                lambda: zoo.prepare_terrain(dem, out, layers=layers, overwrite=True), 2
            )
            job = "terrain, " + ("five layers" if layers == "*" else "slope and aspect")
            yield row(job, f"{side**2:,}", ours, "gdaldem", theirs)
        command = [
            sys.executable,
            "-m",
            "zoo",
            "prepare",
            "terrain",
            dem,
            "--out",
            out,
            "--overwrite",
        ]
        yield row(
            "the same by the command",
            f"{side**2:,}",
            best_time(lambda: shell(*command), 2)[0],
            "gdaldem",
            theirs,
        )


def texture(folder):
    side, names = 1000, ["ASM" if name == "second_moment" else name for name in MEASURES]
    with rasterio.open(scenes.scene(side**2, 1)) as dataset:
        grey = grey_levels(dataset.read(1), 1000, 3000, 32)
    path, project = written(folder / "grey.tif", ["grey"], grey[None]), folder / "grass"
    shell("grass", "-c", path, project, "--exec", "r.in.gdal", f"input={path}", "output=grey")
    grass = ["grass", project / "PERMANENT", "--exec"]
    start_up = best_time(lambda: shell(*grass, "g.version"), 2)[0]
    for size in (3, 7):

        def by_window():
            for i in range(400):
                window = grey[:size, i : i + size].copy()
                matrix = graycomatrix(window, [1], np.radians([0, 45, 90, 135]), 32, symmetric=True)
                matrix = matrix.sum(axis=3, keepdims=True)
                [graycoprops(matrix, name) for name in names]

        options = {"windows": size, "value_range": (0, 32), "overwrite": True}
        ours, _ = best_time(lambda: zoo.prepare_texture(path, folder / "out.tif", **options), 3)
        job, methods = f"texture, {size} × {size}", "method=asm,contrast,corr,var,idm,entr,sa,dv"
        yield row(
            job, f"{side**2:,}", ours, "scikit-image", best_time(by_window)[0] * side**2 / 400
        )
        command = [*grass, "r.texture", "input=grey", "output=t", f"size={size}", methods, "--o"]
        yield row(
            job, f"{side**2:,}", ours, "r.texture", best_time(lambda: shell(*command))[0] - start_up
        )


def cloudy(side, seed):
    random = np.random.default_rng(seed)
    with rasterio.open(scenes.scene(side**2, 6)) as dataset:
        values = np.round(dataset.read() + random.normal(0, 100, (6, side, side))) / 1e4
    clouds = gaussian_filter(random.standard_normal((side, side)), 8)
    return np.where(clouds > np.quantile(clouds, 0.6), np.nan, values).astype(np.float32)


def numpy_medoid(views):
    sums = np.zeros_like(views[:, 0])
    for i in range(1, len(views)):
        steps = views[:i] - views[i]
        distances = np.nan_to_num(np.sqrt(np.einsum("sbc,sbc->sc", steps, steps)), copy=False)
        sums[:i] += distances
        sums[i] += distances.sum(axis=0)
    best = np.where(np.isnan(views[:, 0]), np.inf, sums).argmin(axis=0)
    return np.take_along_axis(views, best[None, None], axis=0)[0]


def composite(folder):
    side = 1024
    paths = [written(folder / f"scene-{i}.tif", SIX, cloudy(side, i)) for i in range(SCENES)]
    peers = {"median": lambda views: np.nanmedian(views, axis=0), "medoid": numpy_medoid}

    def read(window):
        parts = []
        for path in paths:
            with rasterio.open(path) as dataset:
                parts.append(dataset.read(window=window).reshape(6, -1))
        return np.array(parts)

    def by_numpy(reduce):
        result = np.empty((6, side, side), np.float32)
        for window in Grid(None, Affine.identity(), side, side).blocks((512, 512)):
            parts = [reduce(part) for part in np.split(read(window), 64, axis=2)]
            result[:, *window.toslices()] = np.hstack(parts).reshape(6, 512, 512)
        written(folder / "peer.tif", SIX, result)

    views = read(((0, 128), (0, 128)))
    own = {"median": reducers.median, "medoid": lambda v: reducers.medoid(v, np.arange(6))}
    for method, peer in peers.items():
        ours = best_time(lambda: own[method](views), 3)[0]
        yield row(
            f"{method}, in memory on one core",
            "16,384",
            ours,
            "NumPy",
            best_time(lambda: peer(views), 2)[0],
        )
        if method == "median":
            theirs = best_time(lambda: xarray.DataArray(views).median("dim_0"), 2)[0]
            yield row(f"{method}, in memory on one core", "16,384", ours, "xarray", theirs)
        options = {"method": method, "overwrite": True}
        ours, _ = best_time(lambda: zoo.prepare_composite(paths, folder / "out.tif", **options))
        yield row(
            f"{method}, file to file",
            f"{side**2:,}",
            ours,
            "NumPy",
            best_time(lambda: by_numpy(peer))[0],
        )


def memory(folder):
    def peak(step, *inputs):
        code = (
            "import atexit, re, pathlib, zoo.cli;"
            "status = pathlib.Path('/proc/self/status');"
            r"atexit.register(lambda: print(re.search(r'VmHWM:\s*(\d+)', status.read_text())[1]));"
            "zoo.cli.main()"
        )
        words = [sys.executable, "-c", code, "prepare", step, *inputs, "--out", folder / "out.tif"]
        output = subprocess.run([*words, "--overwrite"], check=True, capture_output=True).stdout
        return f"{int(output.split()[-1]) / 1024:,.0f} MiB"

    for side in (1024, 2560):
        first = written(folder / "first.tif", SIX, cloudy(side, 0))
        copies = [folder / f"{side}-{i}.tif" for i in range(SCENES)]
        for path in copies:
            path.hardlink_to(first)
        yield [f"median of {SCENES} scenes", f"{side**2:,}", peak("composite", *copies), "", ""]
    for side in (2000, 6400):
        dem = hills(folder, side)
        yield from (
            [step, f"{side**2:,}", peak(step, dem), "", ""] for step in ("terrain", "texture")
        )


if __name__ == "__main__":
    print(machine("numpy", "xarray", "scikit-image", "rasterio"), end="\n\n")
    for part in (terrain, texture, composite, memory):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                rows = list(part(Path(scratch)))
            print(markdown_table(["job", "cells", "ours, s", "peer", "ratio"], rows), flush=True)
