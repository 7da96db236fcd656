"""Every registered model and four peers, on a folder of task.json sets and fixed folds.

    python benchmarks/leaderboard.py DATA_FOLDER [--models my-model] [--peers PYTHON]

Each fit runs on one core, in a process apart, and is kept in --out: the same command goes on after
a stop, and other models can join later. It writes leaderboard.html, .md, .png and .csv there.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from board.page import write_pages
from board.peers import PEERS
from board.store import Store
from board.tasks import fix_folds

import zoo
from zoo.data.options import as_words
from zoo.models.registry import registered
from zoo.runtime.errors import choices

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def run_entrant(name: str, fits: list[tuple[str, int]], options: argparse.Namespace) -> None:
    """Its missing fits. A worker that dies has failed at the first one that it left."""
    store = Store(options.out.resolve())

    def missing() -> list[tuple[str, int]]:
        return [fit for fit in fits if not store.record_file(name, *fit).exists()]

    python = options.peers.absolute() if name in PEERS else sys.executable
    while left := missing():
        arguments = [store.folder, name, str(options.limit), *(f"{t}.{fold}" for t, fold in left)]
        ended = subprocess.run(
            [python, "-m", "board.worker", *arguments],
            cwd=Path(__file__).parent,
            env=os.environ | _ONE_THREAD,
            stdout=sys.stderr,
            stderr=subprocess.PIPE,
            text=True,
        )
        if "KeyboardInterrupt" in ended.stderr:
            raise KeyboardInterrupt
        if left := missing():
            cause = f"Its process ended with status {ended.returncode}. {ended.stderr[-200:]}"
            if "Timeout (" in ended.stderr:
                cause = f"It took over {options.limit:g} s."
            store.keep(name, *left[0], error=cause.strip())
            print(name, *left[0], cause, file=sys.stderr)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a folder of folders that each hold a task.json")
    parser.add_argument("--out", type=Path, default=Path("leaderboard-results"))
    parser.add_argument("--models", nargs="*", help="by default all; also peers, or unet@quick")
    parser.add_argument("--tasks", nargs="+", default=["*"], help="names or globs")
    parser.add_argument("--peers", type=Path, help="a Python that has requirements-automl.txt")
    parser.add_argument("--jobs", type=int, default=1, help="entrants at once; each needs a core")
    parser.add_argument("--limit", type=float, default=1800, help="seconds for one fold")
    parser.add_argument("--again", action="store_true", help="discard these models' kept fits")
    options = parser.parse_args()
    known = [*sorted(registered()), *PEERS]
    if options.models is None:
        options.models = [name for name in known if options.peers or name not in PEERS]
    options.models = as_words(options.models)
    for name in options.models:
        if name.partition("@")[0] not in known:
            parser.error(f"No model is named {name!r}. {choices(name, known)}")
        if name in PEERS and not (options.peers and options.peers.is_file()):
            parser.error(f"{name} needs --peers, the Python of an environment that has it.")
    found = set()
    for glob in as_words(options.tasks):
        if not (tasks := {*options.data.glob(f"{glob}/task.json")}):
            parser.error(f"{options.data} has no {glob}/task.json. Check the folder and --tasks.")
        found |= tasks
    options.tasks = sorted(found)
    return options


def main() -> None:
    options = parse()
    store = Store(options.out)
    fits = [(task.parent.name, fold) for task in options.tasks for fold in fix_folds(task, store)]
    if options.again:
        for name in options.models:
            for fit in fits:
                store.record_file(name, *fit).unlink(missing_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        [*pool.map(lambda name: run_entrant(name, fits, options), options.models)]
    print(write_pages(store))
    print(f"The page is {options.out / 'leaderboard.html'}.", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except zoo.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")
