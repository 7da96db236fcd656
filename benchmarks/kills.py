"""Commands that are killed at random moments, and then run again, against unbroken ones.

    python benchmarks/kills.py [--kills 20] [--small-disk FOLDER] [--read-only FOLDER]

Half of the kills go to `zoo run` and half to `zoo predict`, with an older result in their place.
After each, that result must be whole, or the new one. `--small-disk` is a folder with under 2 MB
free. The input is simulated.
"""

import argparse
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import zoo

RUN = "run years/plots.csv --target agb --crs EPSG:32633 --time year --models lightgbm --trials 2"
RUN += " --rasters years/predictors_{year}.tif --effort quick --folds 3 --refits 10"
PREDICT = "predict first/model.zoo large/predictors_{year}.tif"


def start(command, out, *more):
    words = [sys.executable, "-m", "zoo", *command.split(), "--out", str(out), *more]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(words, start_new_session=True, **pipes)


def finish(command, out, *more):
    started = time.perf_counter()
    process = start(command, out, *more)
    said = process.communicate()[1]
    return process.returncode, said, time.perf_counter() - started


def contents(folder):
    """Each visible file's hash. These two hold the folder's own name or the time of writing."""
    files = [f for f in Path(folder).glob("[!.]*") if f.name not in ("study.toml", "model.zoo")]
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def kill_again_and_again(command, name, unbroken, seconds, kills, random):
    """Each run is killed and the next goes on, until one ends. Then it starts anew."""
    expected, finished, resumed, out = contents(unbroken), 0, 0, Path("broken")
    for left in range(kills, -1, -1):
        while True:
            if not out.exists():
                out.mkdir()
                for file in expected:
                    (out / file).write_text("an older result")
                older = contents(out)
            process = start(command, out / name, "--overwrite")
            try:
                said = process.communicate(
                    timeout=random.uniform(0.1, 0.7) * seconds if left else None
                )[1]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                resumed += "Going on" in process.communicate()[1]
                assert contents(out) in (older, expected), "a kill left a mixed or partial result"
                break
            assert process.returncode == 0, said
            assert contents(out) == expected and not list(out.glob(".*")), "the result differs"
            shutil.rmtree(out)
            finished, resumed = finished + 1, resumed + ("Going on" in said)
            if not left:
                break
    print(
        f"zoo {command.split()[0]}: {kills} kills, {resumed} runs went on from earlier work, "
        f"and all {finished} results equal the unbroken one."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--small-disk", type=Path)
    parser.add_argument("--read-only", type=Path)
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        zoo.simulate_years("years", (2014, 2024), size=300, n_plots=100)
        zoo.simulate_years("large", size=800, n_plots=10)
        for command, name, unbroken in [(RUN, "", "first"), (PREDICT, "m_{year}.tif", "second")]:
            status, said, seconds = finish(command, Path(unbroken, name))
            assert status == 0, said
            kill_again_and_again(command, name, unbroken, seconds, arguments.kills // 2, random)
            for folder in filter(None, [arguments.small_disk, arguments.read_only]):
                status, said, _ = finish(command, folder / "out" / name)
                assert status and "Traceback" not in said and not contents(folder / "out"), said
                print(said.splitlines()[-1])
                shutil.rmtree(folder / "out", ignore_errors=True)
