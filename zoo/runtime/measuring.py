"""Measuring small pieces of work, and ranges for what the whole will take."""

import gc
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from zoo.runtime.files import nearest_existing

# The least and the most that is expected. Sums and products of them are ranges too.
type Span = np.ndarray


def span(low: float, high: float) -> Span:
    return np.array([low, high], float)


def timed[Result](work: Callable[[], Result]) -> tuple[float, Result]:
    """Its CPU seconds, which other programs on the machine hardly change, and its result."""
    collects = gc.isenabled()
    gc.disable()  # a full collection takes longer than most of what is timed
    try:
        start = time.process_time()
        result = work()
        return max(time.process_time() - start, 1e-4), result
    finally:
        if collects:
            gc.enable()


def memory_in_use() -> int:
    return psutil.Process().memory_info().rss


def memory_of_machine() -> int:
    return psutil.virtual_memory().total


def free_disk(path: Path) -> int:
    return shutil.disk_usage(nearest_existing(path)).free
