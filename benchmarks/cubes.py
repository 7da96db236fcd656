"""`prepare_align` against the usual xarray recipe, and its two ways to fill gaps.

Run it with `speed` or `fills` for one table. The real rows need ZOO_DATA.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from scipy.ndimage import gaussian_filter
from timing import best_time, machine, markdown_table

import zoo

BRAZIL = (-74, -34, -34, 6)
DAYS = 60
HIDDEN = 0.3


def field(random: np.random.Generator, shape: tuple, reach: tuple) -> np.ndarray:
    smooth = gaussian_filter(random.standard_normal(shape, "float32"), reach)
    return smooth / smooth.std()


def simulate_downloads(folder: Path) -> list[Path]:
    """Like ERA5 (6-hourly, 0.25°, north to south) and CAMS (3-hourly, 0.75°, global, 0..360)."""
    random = np.random.default_rng(0)
    products = {
        "era5": (
            ["t2m", "u10", "v10", "sp"],
            4,
            np.arange(7, -35.1, -0.25),
            np.arange(-75, -32.9, 0.25),
        ),
        "cams": (["tcco2"], 8, np.arange(90, -90.1, -0.75), np.arange(0, 360, 0.75)),
    }
    for product, (names, steps, lat, lon) in products.items():
        times = pd.date_range("2020-01-01", periods=DAYS * steps, freq=f"{24 // steps}h")
        axes = {"valid_time": times, "latitude": lat, "longitude": lon}
        shape = len(times), len(lat), len(lon)
        data = {name: (tuple(axes), 280 + field(random, shape, (0, 2, 2))) for name in names}
        packing = {"dtype": "int16", "scale_factor": 5e-4, "add_offset": 280, "_FillValue": -32767}
        xr.Dataset(data, axes).to_netcdf(
            folder / f"{product}.nc", encoding=dict.fromkeys(names, packing)
        )
    return [folder / f"{product}.nc" for product in products]


def recipe(paths: list[Path], out: Path, compress: bool) -> None:
    west, south, east, north = BRAZIL
    lat, lon = np.arange(north - 0.05, south, -0.1), np.arange(west + 0.05, east, 0.1)
    parts = []
    for path in paths:
        with xr.open_dataset(path) as data:
            data = data.assign_coords(longitude=(data.longitude + 180) % 360 - 180)
            data = data.sortby("longitude")
            data = data.sel(
                latitude=slice(north + 1, south - 1), longitude=slice(west - 1, east + 1)
            )
            daily = data.resample(valid_time="D").mean()
            parts.append(daily.interp(latitude=lat, longitude=lon).astype("float32"))
    merged = xr.merge(parts)
    encoding = {"zlib": compress, "complevel": 1}
    merged.to_netcdf(out, encoding=dict.fromkeys(merged.data_vars, encoding))


def speed(folder: Path) -> str:
    paths = simulate_downloads(folder)
    ways = {
        "zoo prepare align": lambda out: zoo.prepare_align(
            paths, out, bounds=BRAZIL, overwrite=True
        ),
        "xarray, compressed alike": lambda out: recipe(paths, out, True),
        "xarray, uncompressed": lambda out: recipe(paths, out, False),
    }
    rows, times = [], []
    for number, (name, way) in enumerate(ways.items()):
        out = folder / f"out_{number}.nc"
        times.append(min(best_time(lambda: way(out))[0] for _ in range(3)))
        with xr.open_dataset(folder / "out_0.nc") as ours, xr.open_dataset(out) as other:
            off = max(
                np.abs(ours[band].values - other[band].values).max()
                for band in other.data_vars
                if other[band].ndim == 3
            )
        size = out.stat().st_size / 1e6
        rows.append(
            [name, f"{times[-1]:.2f}", f"{times[-1] / times[0]:.1f}x", f"{size:.0f}", f"{off:.0e}"]
        )
    return markdown_table(["Way", "Seconds", "Against ours", "MB", "Largest difference"], rows)


def cube(bands: dict[str, np.ndarray], times: pd.DatetimeIndex) -> xr.Dataset:
    """On cells of 0.1°, so that aligning only fills."""
    _, height, width = next(iter(bands.values())).shape
    axes = {
        "time": times,
        "lat": 9.95 - np.arange(height) / 10,
        "lon": 0.05 + np.arange(width) / 10,
    }
    return xr.Dataset({name: (tuple(axes), values) for name, values in bands.items()}, axes)


def truths() -> Iterator[tuple[str, xr.Dataset]]:
    """Each has gaps made in its band `y`."""
    random, shape = np.random.default_rng(0), (30, 48, 48)
    times = pd.date_range("2020-01-01", periods=shape[0])
    for name, reach in [("smooth", (1.5, 4, 4)), ("rough", (0.3, 0.7, 0.7))]:
        a, b, own = (field(random, shape, reach) for _ in range(3))
        y = np.tanh(a) + 0.5 * a * b + 0.3 * own
        yield f"Simulated, {name}, two related bands", cube({"y": y, "a": a, "b": b}, times)
    if data := os.environ.get("ZOO_DATA"):
        with rasterio.open(Path(data) / "alaska-ndvi-trend" / "ndvi-annual.tif") as dataset:
            ndvi = dataset.read()
        # The square of 48 cells with the most data.
        corners = [
            (r, c) for r in range(0, ndvi.shape[1] - 48, 8) for c in range(0, ndvi.shape[2] - 48, 8)
        ]
        squares = (ndvi[:, r : r + 48, c : c + 48] for r, c in corners)
        y = max(squares, key=lambda square: np.isfinite(square[0]).sum())
        yield "Alaska NDVI, 32 years", cube({"y": y}, pd.date_range("1982", periods=32, freq="YS"))


def fills(folder: Path) -> str:
    rows = []
    for name, truth in truths():
        for kind, reach in [("scattered", (0, 0, 0)), ("clouds", (0.7, 5, 5))]:
            cover = field(np.random.default_rng(1), truth.y.shape, reach)
            hidden = cover < np.quantile(cover, HIDDEN)
            gappy = truth.assign(y=truth.y.where(~hidden))
            row = [name, kind, f"{float(truth.y.std()):.2f}"]
            for fill in ("interpolate", "diffusion"):
                seconds, out = best_time(
                    lambda: zoo.prepare_align(gappy, folder / "a.nc", fill=fill, overwrite=True)
                )
                errors = (xr.load_dataset(out.path).y.values - truth.y.values)[hidden]
                row += [f"{np.sqrt(np.nanmean(errors**2)):.3f}", f"{seconds:.2f}"]
            rows.append(row)
    header = ["Values", "Gaps", "SD", "Interpolation RMSE", "Seconds", "Diffusion RMSE", "Seconds"]
    return markdown_table(header, rows)


if __name__ == "__main__":
    print(machine("xarray", "netCDF4", "ForestDiffusion", "xgboost"))
    for table in (speed, fills):
        if table.__name__ in (sys.argv[1:] or [table.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                print(f"\n{table(Path(scratch))}", flush=True)
