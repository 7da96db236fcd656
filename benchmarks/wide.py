"""Every command and public function, on a small and a large simulated input.

    python benchmarks/wide.py [--size small|large] [CASE...]

A case is a name in the table, or a glob such as 'prepare-*'. Commands run in a new process, so
start-up counts, and memory is the sum over their processes. The demo's first call has an empty
numba cache; the other cases use the installed one, so the first run after a change to a kernel
includes its compilation. Functions run on one core, after one call on the small input.

"Plain" is CPU seconds. For a command, it is what rasterio, h5py and pandas take to read the large
input and to write the same output. For a function it is pandas, LightGBM or scikit-learn at the
same job. The ratio sets our CPU seconds against it, less the small case's for a command, since
those are nearly all start-up.
"""

import argparse
import glob
import math
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from unittest import mock

import h5py
import pandas as pd
import rasterio
from timing import machine, markdown_table
from watched import watch
from wide_cases import COMMANDS, STARTS, Work, functions
from wide_inputs import LARGE, MAKERS, SMALL, Size, make

import zoo
from zoo.data.writer import COG_OPTIONS
from zoo.runtime.threads import job_limit

FIRST_DEMO = "demo-first-call"
HEADER = ["case", "small, CPU s", "wall s", "large, CPU s", "wall s", "MiB", "plain, s", "× plain"]


@dataclass(frozen=True)
class Timed:
    cpu: float
    wall: float
    memory: int | None = None
    plain: float | None = None


def timed(work: Work) -> tuple[float, float]:
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - cpu, time.perf_counter() - wall


def output_of(line: str) -> str:
    return line.partition("--out ")[2]


def time_command(line: str, size: Size) -> Timed:
    words, inputs = [], []
    for word in line.split():
        source = word.split("/")[0]
        is_input = len(words) > line.startswith("prepare") and words[-1] != "--out"
        if is_input and source in MAKERS:
            make(source, size)
            inputs += sorted(glob.glob(word.replace("{year}", "*")))  # noqa: PTH207
        elif is_input and not Path(source).exists():
            for earlier in (each for each in COMMANDS.values() if output_of(each) == source):
                time_command(earlier, size)
        words += sorted(glob.glob(word)) if "*" in word else [word]  # noqa: PTH207
    out = Path(output_of(line) or "unused")
    run = watch(words, out)
    plain = read_and_write(inputs, out) if out.is_file() and out.suffix != ".zoo" else None
    return Timed(run.cpu, run.seconds, run.memory, plain)


def read_and_write(inputs: list[str], out: Path) -> float | None:
    """CPU seconds. None where the work lies in what the command finds in a study."""
    if out.suffix == ".nc" or out.name == "totals.csv":
        return None
    files = [file for each in map(Path, inputs) for file in [*each.glob("*")] or [each]]
    reading = timed(lambda: [_read(file) for file in files])[0]
    if out.suffix == ".csv":
        table = pd.read_csv(out)
        return reading + timed(lambda: table.to_csv("plain.csv", index=False))[0]
    with rasterio.open(out) as dataset:
        values, profile = dataset.read(), dataset.meta | {"driver": "COG"}

    def write() -> None:
        with rasterio.open("plain.tif", "w", **profile, **COG_OPTIONS) as copy:
            copy.write(values)

    with rasterio.Env(COG_TMP_COMPRESSION="NONE"):
        return reading + timed(write)[0]


def _read(path: Path) -> None:
    match path.suffix.lower():
        case ".csv":
            pd.read_csv(path)
        case ".tif":
            with rasterio.open(path) as dataset:
                dataset.read()
        case ".h5" | ".nc4":
            with h5py.File(path) as file:
                file.visititems(_read_variable)


def _read_variable(name: str, item: object) -> None:
    if isinstance(item, h5py.Dataset) and item.id.get_storage_size():
        item[()]


def time_function(prepare: Callable[[], tuple[Work, Work | None]], size: Size) -> Timed:
    with job_limit(1):  # or worker processes would do part of it, uncounted
        ours, plain = prepare()
        if size is SMALL:
            ours()
        return Timed(*timed(ours), plain=plain and timed(plain)[0])


def time_size(size: Size, wanted: list[str]) -> dict[str, Timed]:
    found: dict[str, Timed] = {}

    def chosen(names: object) -> list[str]:
        return [name for name in names if any(fnmatchcase(name, each) for each in wanted)]

    def keep(name: str, measure: Callable[..., Timed], case: object) -> None:
        try:
            found[name] = measure(case, size)
        except (Exception, SystemExit) as error:
            found[name] = Timed(math.nan, math.nan)
            print(f"{name} failed: {error!r}", file=sys.stderr)
        print(size.name, name, found[name], file=sys.stderr)

    if size is SMALL:
        for name in chosen([FIRST_DEMO]):
            with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(Path("cache").resolve())):
                keep(name, time_command, "demo first-demo")
        for name in chosen(STARTS):
            keep(name, time_command, STARTS[name])
    for name in chosen(COMMANDS):
        keep(name, time_command, COMMANDS[name])
    cases = functions(size)
    for name in chosen(cases):
        keep(name, time_function, cases[name])
    return found


def row(name: str, small: Timed | None, large: Timed | None) -> list[str]:
    cells = [name]
    for each in (small, large):
        cells += [f"{each.cpu:.2f}", f"{each.wall:.2f}"] if each else ["", ""]
    memory = (large or small).memory
    cells.append(f"{memory / 2**20:,.0f}" if memory else "")
    if not (large and large.plain):
        return [*cells, "", ""]
    work = large.cpu - (small.cpu if small and name in COMMANDS else 0)
    return [*cells, f"{large.plain:.2f}", f"{work / large.plain:.2f}" if work > 0 else ""]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=["*"], metavar="CASE")
    parser.add_argument("--size", choices=[SMALL.name, LARGE.name])
    asked, found = parser.parse_args(), {}
    warnings.simplefilter("ignore", zoo.ZooWarning)
    for size in (SMALL, LARGE):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            found[size] = time_size(size, asked.cases) if asked.size in (None, size.name) else {}
    if not (names := found[SMALL] | found[LARGE]):
        parser.error(f"No case is named {', '.join(asked.cases)}. See wide_cases.py.")
    print(markdown_table(HEADER, [row(n, found[SMALL].get(n), found[LARGE].get(n)) for n in names]))
    for size in (SMALL, LARGE):
        print(
            f"\nThe {size.name} input has {size.side**2:,} cells, {size.plots:,} plots, "
            f"{size.rows:,} rows, and {size.years} years of {size.dated_side**2:,} cells.",
            end="",
        )
    print(f"\n{machine('lightgbm', 'numba', 'pandas', 'rasterio')}")
    if any(math.isnan(each.cpu) for cases in found.values() for each in cases.values()):
        raise SystemExit("The cases with nan failed.")


if __name__ == "__main__":
    main()
