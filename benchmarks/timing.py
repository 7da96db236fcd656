"""What the benchmarks share: timing, means, tables and a description of the machine."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path


def best_time[T](work: Callable[[], T], budget: float = 0.5, most: int = 200) -> tuple[float, T]:
    """The least wall-clock seconds of a run, repeated until `budget` is spent, and its result."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def least_cpu_times(works: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """The least CPU seconds of each, run in turns so that a busy spell meets them alike."""
    least = [float("inf")] * len(works)
    for _ in range(rounds):
        for place, work in enumerate(works):
            start = time.process_time()
            work()
            least[place] = min(least[place], time.process_time() - start)
    return least


def geometric_mean(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(ratios)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def machine(*packages: str) -> str:
    """The processor, the system, and the versions of Python and of these packages."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = cpu.get("flags", "").split()
    parts = [
        cpu.get("model name", platform.processor() or platform.machine()),
        *[name for flag, name in [("avx512f", "AVX-512"), ("avx2", "AVX2")] if flag in flags][:1],
        f"{os.cpu_count()} cores",
        platform.system(),
        f"Python {platform.python_version()}",
        *(f"{name} {version(name)}" for name in packages),
    ]
    return ", ".join(parts)
