"""One entrant's fits, in a process of their own: python -m board.worker OUT NAME LIMIT TASK.FOLD...

A crash or a hang ends only this process, and leaderboard.py records it.
"""

import faulthandler
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from board.entrant import Entrant, Unsuited
from board.peers import PEERS
from board.store import TARGET, TEST_FOLD, Store

_MOST_PIXELS, _LEAST_SECONDS = 2**18, 0.25


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def measure(entrant: Entrant, plots: pd.DataFrame, fold: int) -> dict[str, Any]:
    X, y = plots.drop(columns=[TARGET, TEST_FOLD]), plots[TARGET].to_numpy()
    tested = plots[TEST_FOLD].to_numpy() == fold
    # Where clusters cross, a tested cell also holds plots of other folds.
    trains = ~(X["_site"].isin(X["_site"][tested]).to_numpy() if "_site" in X else tested)
    test, observed, start = X[tested], y[tested], time.perf_counter()
    seconds, _ = timed(lambda: entrant.fit(X[trains], y[trains], test))
    record = {"plots": len(test), "fit_s": seconds, "wall_s": time.perf_counter() - start}
    floor = 0 if y[trains].min() >= 0 else -np.inf
    predicted, *bounds = values = np.maximum(entrant.predict_with_bounds(test), floor)
    if values.shape[1:] != observed.shape or not np.isfinite(values).all():
        raise ValueError("it does not give a finite number for each plot")
    record["mse"] = np.mean((predicted - observed) ** 2)
    if bounds:
        lower, upper = bounds
        record["coverage"] = np.mean((lower <= observed) & (observed <= upper))
        record["width"] = np.mean(upper - lower)
    if fold == 0:
        record["pixels_per_s"] = pixels_a_second(entrant, test)
    return record


def pixels_a_second(entrant: Entrant, rows: pd.DataFrame) -> float:
    """Of the last of ever larger blocks. Each runs twice, as a map compiles its trees only once."""
    count = 2**12
    while True:
        block = rows.sample(count, replace=True, random_state=0, ignore_index=True)
        seconds, pixels = min(timed(lambda: entrant.map(block)) for _ in range(2))
        if seconds > _LEAST_SECONDS or count >= _MOST_PIXELS:
            return pixels / seconds
        count *= 4


def entrant_named(name: str) -> Entrant:
    if name in PEERS:
        return PEERS[name]()
    from board.registered import Registered  # the peers' environment lacks carbon-zoo

    return Registered(name)


def main() -> None:
    out, name, limit, *fits = sys.argv[1:]
    store, warm = Store(Path(out)), False
    warnings.simplefilter("ignore")
    for number, fit in enumerate(fits, 1):
        task, _, fold = fit.rpartition(".")
        faulthandler.dump_traceback_later(float(limit), exit=True)
        try:
            plots, entrant = store.plots(task), entrant_named(name)
            if entrant.warms_up and not warm:  # so that loading the kernels is in no fit's time
                with suppress(Exception):
                    measure(entrant, plots.sample(min(len(plots), 60), random_state=0), 0)
                    warm = True
            record = measure(entrant, plots, int(fold)) | {"library": entrant.library}
        except Unsuited as reason:
            record = {"unsuited": str(reason)}
        except Exception as error:
            record = {"error": f"{type(error).__name__}: {error}"}
        store.keep(name, task, int(fold), **record)
        outcome = record.get("error") or record.get("unsuited") or "done"
        print(f"{name}, {number} of {len(fits)}: {task}, fold {fold}: {outcome}", flush=True)


if __name__ == "__main__":
    main()
