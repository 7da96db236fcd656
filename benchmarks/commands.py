"""Wall time and peak memory of whole commands, as a user types them.

    ZOO_DATA=../shared/data python benchmarks/commands.py [PICTURES]

Without ZOO_DATA the real studies are left out. Memory is the peak of the sum over the command's
processes. The demo runs once beforehand, so that the kernels are cached. The studies' pictures
are copied to the folder PICTURES, if one is given.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import scenes
from timing import machine, markdown_table

import zoo

STUDIES = ("amazon-agb-1km", "hainich-gedi-s2", "bc-landsat-als", "amhara-som", "bartlett-bef")


def measured(label: str, *words: object, repeats: int = 1) -> list[str]:
    """The median time of the repeats, each in an empty folder."""
    times, peak = [], 0
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            command = [Path(sys.executable).with_name("zoo"), *map(str, words)]
            process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            while process.poll() is None:
                with suppress(psutil.Error, subprocess.TimeoutExpired):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(each.memory_info().rss for each in family))
                    process.wait(0.05)
            times.append(time.perf_counter() - start)
            for picture in Path(folder).glob("*/*.png") if sys.argv[1:] else ():
                shutil.copy(picture, Path(sys.argv[1], f"{picture.parent.name}-{picture.name}"))
        if process.returncode:
            raise SystemExit(f"{label} failed.")
    print(label, times, file=sys.stderr)
    return [label, f"{sorted(times)[repeats // 2]:.2f}", f"{peak / 2**20:,.0f}"]


def main() -> None:
    measured("warm-up", "demo", "--quiet")
    rows = [
        measured("`zoo --help`", "--help", repeats=9),
        measured("`zoo models`", "models", repeats=9),
        measured("`zoo demo`", "demo", "--quiet"),
    ]
    for name in STUDIES if os.environ.get("ZOO_DATA") else ():
        task = Path(os.environ["ZOO_DATA"], name, "task.json").resolve()
        for effort in ("quick", "standard"):
            label = f"`zoo run` on {name}, {effort}"
            rows.append(measured(label, "run", task, "--effort", effort, "--quiet"))
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.zoo")
        zoo.save(zoo.Calibrated("lightgbm", missing="drop").fit(*scenes.plots(3000, 10)), model)
        for pixels in (10_000_000, 100_000_000):
            label = f"`zoo predict`, 10 bands, {pixels:,} pixels, with intervals"
            stack = scenes.scene(pixels, 10)
            rows.append(measured(label, "predict", model, stack, "--out", "map.tif", "--quiet"))
    print(f"{machine()}.\n\n{markdown_table(['command', 'seconds', 'peak MiB'], rows)}")


if __name__ == "__main__":
    main()
