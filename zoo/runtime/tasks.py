"""Running independent tasks: fits on processes, raster blocks on threads."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache, partial
from operator import length_hint
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor, process_executor

from zoo.runtime.cluster import current_cluster
from zoo.runtime.progress import hidden_progress, progress
from zoo.runtime.records import Step, keeping_records
from zoo.runtime.threads import native_threads, thread_budget, thread_count

# A process takes seconds to import its libraries, so none starts before this much work is done.
SECONDS_BEFORE_PROCESSES = 0.3
_seconds_worked = 0.0


def map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None = None
) -> Iterator[Result]:
    """Results in order, with only a few in memory at a time. For work that releases the GIL."""
    threads = thread_count(jobs)
    each = max(1, threads // max(1, length_hint(items, threads)))  # few items share the spare ones
    with native_threads(1, lightgbm=each), ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(_within_budget, function, item, each))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def map_on_processes[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    jobs: int | None = None,
) -> list[Result]:
    """Results in order. For work that holds the GIL, such as fitting small models.

    They run on the cluster if there is one. Those with a record from an earlier run do not run.
    """
    step, cluster = Step.next(description, items), current_cluster()
    results = step.finished(len(items))
    lacking = [number for number in range(len(items)) if number not in results]

    def finish(place: int, result: Result) -> None:
        results[lacking[place]] = result
        step.keep(lacking[place], result)
        advance()

    with progress(description, len(lacking)) as advance:
        if cluster and lacking:
            for place, result in cluster.map(function, [items[number] for number in lacking]):
                finish(place, result)
        elif lacking:
            with keeping_records(
                None
            ):  # a task's own tasks would have records only in this process
                _on_this_machine(function, [items[number] for number in lacking], finish, jobs)
    step.end(ordered := [results[number] for number in range(len(items))])
    return ordered


def _on_this_machine[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    finish: Callable[[int, Result], None],
    jobs: int | None,
) -> None:
    """The caller starts at once. Other processes join when they are ready, so nothing waits."""
    global _seconds_worked
    started = time.monotonic()
    workers = max(1, min(thread_count(jobs), len(items)))
    threads = thread_count(jobs) // workers
    results: list[Future[None]] = [Future() for _ in items]
    waiting = deque(enumerate(results))
    finished = threading.Event()

    def work_through(run: Callable[[Item], Result]) -> None:
        with suppress(IndexError):  # the queue is empty
            while True:
                place, result = waiting.popleft()
                try:
                    finish(place, run(items[place]))
                    result.set_result(None)
                except Exception as error:
                    waiting.clear()
                    result.set_exception(error)

    def feed_a_process() -> None:
        if finished.wait(max(0.005, SECONDS_BEFORE_PROCESSES - _seconds_worked)):
            return
        with suppress(Exception):  # work that cannot be sent away stays with the caller
            with _pool_lock:
                pool = _pool(workers - 1)
            pool.submit(_receive, function, items).result()
            send = partial(pool.submit, _in_process, Path.cwd(), function, threads)
            work_through(lambda item: send(item).result())

    limits = native_threads(threads) if workers > 1 or jobs else nullcontext()
    with limits:
        for _ in range(workers - 1):
            threading.Thread(target=feed_a_process, daemon=True).start()
        try:
            work_through(lambda item: _within_budget(function, item, threads))
            for result in results:
                result.result()
        except BaseException:
            waiting.clear()
            if workers > 1:
                _pool(workers - 1).shutdown(wait=False, kill_workers=True)
                _pool.cache_clear()
            raise
        finally:
            finished.set()
            _seconds_worked += time.monotonic() - started


_pool_lock = threading.Lock()


@cache
def _pool(workers: int) -> Any:
    return ProcessPoolExecutor(workers, timeout=60, initializer=_start_worker)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's: it stops the workers
    # Loky takes the import of PyTorch for a leak, and would replace the worker, with a warning.
    process_executor._USE_PSUTIL = False


def _receive(*work: object) -> None:
    """Unpickling the work makes a new process import what it will need."""


def _within_budget[Item, Result](
    function: Callable[[Item], Result], item: Item, threads: int
) -> Result:
    with thread_budget(threads), hidden_progress():
        return function(item)


def _in_process[Item, Result](
    folder: Path, function: Callable[[Item], Result], threads: int, item: Item
) -> Result:
    # A process outlives a job, and the caller may since have moved to another folder.
    os.chdir(folder)
    with native_threads(threads):
        return _within_budget(function, item, threads)
