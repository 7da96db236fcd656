"""`prepare_gedi` against a plain h5py and pandas reader, on a simulated L4A granule."""

import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from timing import least_cpu_times, machine, markdown_table

import zoo

BEAMS = (0, 1, 2, 3, 5, 6, 8, 11)
SHOTS_IN_A_BEAM = 125_000
AREAS = {"whole granule": None, "10° box": (-45, 15, -35, 25), "1° box": (-41, 19.5, -40, 20.5)}
ROUNDS = 7


def simulate(path: Path, n: int = SHOTS_IN_A_BEAM) -> None:
    """A quarter of an orbit, in the chunks and compression of real L4A files."""
    random = np.random.default_rng(0)
    along = np.linspace(0, 1, n)
    with h5py.File(path, "w") as file:
        for beam in BEAMS:
            variables = {
                "shot_number": np.uint64(6515 * 10**13 + beam * 10**11)
                + np.arange(n, dtype=np.uint64),
                "lon_lowestmode": -60 + 60 * along + 0.005 * beam + random.normal(0, 1e-5, n),
                "lat_lowestmode": 51 * np.sin(1.25 * along) + random.normal(0, 1e-5, n),
                "delta_time": 66154252 + np.arange(n) / 121,
                "agbd": random.gamma(2, 60, n).astype("f4"),
                "agbd_se": random.gamma(9, 1, n).astype("f4"),
                "elev_lowestmode": random.normal(500, 100, n).astype("f4"),
                "sensitivity": random.uniform(0.93, 1, n).astype("f4"),
                "solar_elevation": (60 * along - 30).astype("f4"),
                "algorithm_run_flag": (random.random(n) < 0.9).astype("u1"),
                "l2_quality_flag": (random.random(n) < 0.9).astype("u1"),
                "l4_quality_flag": (random.random(n) < 0.7).astype("u1"),
                "degrade_flag": (along > 0.9).astype("u1"),
                "land_cover_data/leaf_off_flag": (random.random(n) < 0.1).astype("u1"),
            }
            for name, values in variables.items():
                file.create_dataset(
                    f"BEAM{beam:04b}/{name}", data=values, chunks=(14200,), compression="gzip"
                )


def plain(path: Path, area: tuple | None) -> pd.DataFrame:
    """The same variables and rules, on whole beams. It does not look for repeated shots."""
    names = "shot_number lon_lowestmode lat_lowestmode delta_time agbd agbd_se elev_lowestmode"
    names += " sensitivity solar_elevation algorithm_run_flag l2_quality_flag l4_quality_flag"
    names += " degrade_flag land_cover_data/leaf_off_flag"
    with h5py.File(path) as file:
        beams = [pd.DataFrame({n: beam[n][:] for n in names.split()}) for beam in file.values()]
    shots = pd.concat(beams, ignore_index=True)
    west, south, east, north = area or (-180, -90, 180, 90)
    shots = shots[
        shots["lon_lowestmode"].between(west, east)
        & shots["lat_lowestmode"].between(south, north)
        & (shots["algorithm_run_flag"] == 1)
        & (shots["l2_quality_flag"] == 1)
        & (shots["l4_quality_flag"] == 1)
        & (shots["degrade_flag"] == 0)
        & (shots["land_cover_data/leaf_off_flag"] != 1)
        & shots["sensitivity"].between(0.95, 1)
        & shots["agbd"].between(0, 800)
    ]
    return shots.assign(date=pd.to_datetime(shots["delta_time"], unit="s", origin="2018-01-01"))


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        simulate(path := Path(folder) / "simulated.h5")
        for name, area in AREAS.items():
            readers = (
                partial(plain, path, area),
                lambda: zoo.prepare_gedi(path, area=area, jobs=1).shots,
            )
            theirs, ours = (read()["shot_number"].tolist() for read in readers)
            assert theirs == ours
            least = least_cpu_times(readers, ROUNDS)
            ratio = f"{least[0] / least[1]:.1f}x"
            rows.append([name, f"{len(ours):,}", *(f"{each:.3f}" for each in least), ratio])
    print(markdown_table(["area", "shots kept", "plain, CPU s", "zoo, CPU s", "ratio"], rows))
    print(machine("h5py", "pandas"))


if __name__ == "__main__":
    main()
