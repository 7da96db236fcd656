"""A dry run's ranges beside what the real command takes, on simulated landscapes.

    python benchmarks/estimates.py [--jobs N] [MODEL:PLOTS:SIDE:EFFORT ...]

With one job, the time is the command's CPU time, so other programs do not disturb it. Each study's
model is also applied to its rasters again, by `zoo predict`.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import machine, markdown_table
from watched import simulated_study, size_of_folder, watch

CASES = (
    "auto:400:400:quick",
    "auto:10000:200:quick",
    "linear:2000:3000:standard",
    "random-forest:2000:1500:quick",
    "lightgbm,linear:1000:400:standard",
    "hybrid:400:400:quick",
    "bhm:1000:400:quick",
)
UNITS = {"s": 1, "min": 60, "h": 3600, "days": 86_400, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
AMOUNT = r"([\d.,]+) (\w+)"


def ranges_in(text: str, label: str) -> list[tuple[float, float]]:
    line = next(line for line in text.splitlines() if line.startswith(label))
    return [
        (float(low) * UNITS[unit], float(high or low) * UNITS[other or unit])
        for low, unit, high, other in re.findall(rf"{AMOUNT}(?: to {AMOUNT})?(?:,| at)", line)
    ]


def compared(name: str, arguments: list[str], out: Path, jobs: int) -> list[str]:
    arguments, started = [*arguments, f"--jobs={jobs}"], time.monotonic()
    dry_run = [sys.executable, "-m", "zoo", *arguments, "--dry-run"]
    text = subprocess.run(dry_run, capture_output=True, text=True, check=True).stdout
    waited, run = time.monotonic() - started, watch(arguments, out)
    real = [run.cpu if jobs == 1 else run.seconds, run.memory, run.disk, size_of_folder(out)]
    expected = [pair for label in ("Time", "Memory", "Disk") for pair in ranges_in(text, label)]
    cells = [
        f"{value / unit:.3g} ({low / value:.2f} to {high / value:.2f})"
        for value, (low, high), unit in zip(real, expected, (1, 1e6, 1e6, 1e6), strict=True)
    ]
    print(name, f"{waited:.0f}", *cells, sep=" | ", file=sys.stderr)
    return [name, f"{waited:.0f}", *cells]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--jobs", type=int, default=1)
    options, rows = parser.parse_args(), []
    for case in options.cases:
        models, n_plots, side, effort = case.split(":")
        with tempfile.TemporaryDirectory() as scratch:
            inputs, study, maps = (Path(scratch, name) for name in ("in", "study", "maps"))
            run = ["run", *simulated_study(inputs, int(n_plots), int(side)), f"--out={study}"]
            run += [f"--models={models}", f"--effort={effort}"]
            rows.append(compared(f"run {case}", run, study, options.jobs))
            rasters = [f"{inputs}/{name}.tif" for name in ("predictors", "forest_type")]
            predict = ["predict", f"{study}/model.zoo", *rasters, f"--out={maps}/map.tif"]
            rows.append(compared(f"predict {case}", predict, maps, options.jobs))
    print("Each real value is followed by the dry run's range, as multiples of it.\n")
    header = ["Command", "Dry run, s", "Time, s", "Memory, MB", "Peak disk, MB", "Output, MB"]
    print(markdown_table(header, rows))
    print(f"\n{machine('lightgbm', 'rasterio')}")


if __name__ == "__main__":
    main()
