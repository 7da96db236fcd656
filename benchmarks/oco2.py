"""`prepare_oco2` against the usual xarray and pandas recipe, on simulated Lite files."""

import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from timing import least_cpu_times, machine, markdown_table

import zoo

DAYS, SOUNDINGS, ROUNDS = 12, 160_000, 3
AREAS = {"the globe": None, "China": (73, 18, 135, 54), "10° box": (110, 25, 120, 35)}
# The root group of a version 11 file has these too. Its other groups are left out.
UNUSED = ["solar_zenith_angle", "sensor_zenith_angle", "xco2_apriori", "xco2_x2019", "file_index"]
PROFILES = ["pressure_levels", "pressure_weight", "co2_profile_apriori", "xco2_averaging_kernel"]


def simulate(folder: Path, day: int) -> Path:
    """The sunlit parts of 15 orbits, in stretches between clouds, compressed with zlib."""
    random, n = np.random.default_rng(day), SOUNDINGS
    stretches = np.sort(random.choice(15 * 160, n // 400, replace=False))
    frame = (stretches[:, None] * 50 + np.arange(50)).ravel().repeat(8)
    orbit, along, footprint = frame // 8000, frame % 8000 / 8000, np.arange(n) % 8
    seconds = 1.6e9 // 86400 * 86400 + 86400 * day + 5700 * orbit + 2667 * along
    lon = -24.7 * (orbit + 0.43 * day) - 35 * along + 0.012 * footprint
    variables = {
        "sounding_id": (frame * 10 + footprint + (20200913 + day) * 10**8).astype("u8"),
        "time": seconds,
        "longitude": ((lon + random.normal(0, 1e-4, n)) % 360 - 180).astype("f4"),
        "latitude": (150 * along - 70 + random.normal(0, 2e-3, n)).astype("f4"),
        "xco2": random.normal(412, 1.5, n).astype("f4"),
        "xco2_uncertainty": random.uniform(0.3, 0.9, n).astype("f4"),
        "xco2_quality_flag": (random.random(n) < 0.4).astype("i1"),
    }
    with netCDF4.Dataset(path := folder / f"oco2_LtCO2_{day:06d}_B11210Ar.nc4", "w") as file:
        file.createDimension("sounding_id", n)
        file.createDimension("levels", 20)
        for name, values in variables.items():
            file.createVariable(name, values.dtype, "sounding_id", zlib=True)[:] = values
        for name in UNUSED + PROFILES:  # neither side reads them, so they stay empty
            axes = ("sounding_id", "levels")[: 1 + (name in PROFILES)]
            file.createVariable(name, "f4", axes, zlib=True)
        for name in ["time", "longitude", "latitude", "xco2", "xco2_uncertainty"]:
            file[name].missing_value = file[name].dtype.type(-999999)
        file["time"].units, file["xco2"].units = "seconds since 1970-01-01 00:00:00", "ppm"
    return path


def plain(paths: list[Path], area: tuple | None) -> pd.DataFrame:
    """It reads only what it needs, and does not look for repeated soundings."""
    names = ["time", "longitude", "latitude", "xco2", "xco2_uncertainty", "xco2_quality_flag"]
    parts = []
    for path in paths:
        with xr.open_dataset(path) as file:
            rows = file[names].to_dataframe()
        good = (rows["xco2_quality_flag"] == 0) & rows["xco2"].notna()
        if area:
            good &= rows["longitude"].between(*area[::2]) & rows["latitude"].between(*area[1::2])
        parts.append(rows[good])
    rows = pd.concat(parts)
    rows["date"] = rows["time"].dt.floor("D")
    rows["lat"], rows["lon"] = (
        (np.floor(rows[name].astype(float) * 10) + 0.5) / 10 for name in ("latitude", "longitude")
    )
    return rows.groupby(["date", "lat", "lon"], as_index=False).agg(
        xco2=("xco2", "mean"),
        n=("xco2", "size"),
        sd=("xco2", "std"),
        uncertainty=("xco2_uncertainty", "mean"),
    )


def ours(paths: list[Path], area: tuple | None) -> pd.DataFrame:
    return zoo.prepare_oco2(paths, area=area, jobs=1).cells


def peak_megabytes(work: Callable[[], object]) -> str:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f}"


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [simulate(Path(folder), day) for day in range(DAYS)]
        for name, area in AREAS.items():
            readers = partial(plain, paths, area), partial(ours, paths, area)
            expected, found = (read() for read in readers)
            # They differ only for soundings on an edge, such as at 0.7 in single precision.
            both = found.merge(expected, on=["date", "lat", "lon", "n"])
            assert found["n"].sum() == expected["n"].sum() and len(both) > 0.995 * len(found)
            assert np.isclose(both["xco2_x"], both["xco2_y"], 0, 1e-3).mean() > 0.9999
            least = least_cpu_times(readers, ROUNDS)
            ratio = f"{least[0] / least[1]:.1f}x"
            rows.append([name, f"{len(found):,}", *(f"{each:.3f}" for each in least), ratio])
        memory = [
            [count, *(peak_megabytes(partial(read, paths[:count], None)) for read in (plain, ours))]
            for count in (DAYS // 4, DAYS)
        ]
    print(f"{DAYS} files of {SOUNDINGS:,} soundings. Neither side writes its table.\n")
    print(markdown_table(["area", "cell means", "plain, CPU s", "zoo, CPU s", "ratio"], rows), "\n")
    print(markdown_table(["files, the globe", "plain, peak MB", "zoo, peak MB"], memory))
    print(machine("h5py", "xarray", "pandas"))


if __name__ == "__main__":
    main()
