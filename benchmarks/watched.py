"""Run a `zoo` command in a new process, and watch its time, memory and disk."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Watched:
    """`lines` are those of stderr, each with its second. Memory counts every process."""

    seconds: float
    cpu: float
    memory: int
    disk: int
    lines: list[tuple[float, str]]


def size_of_folder(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # drafts come and go
            total += path.stat().st_size * path.is_file()
    return total


def _cpu_of_ended_children() -> float:
    return sum(os.times()[2:4])


def watch(arguments: list[str], folder: Path) -> Watched:
    """`folder` is where the command writes."""
    started, lines, memory, disk, cpu = time.monotonic(), [], 0, 0, {}
    before = _cpu_of_ended_children()
    command = [sys.executable, "-m", "zoo", *map(os.fspath, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as job:

        def listen() -> None:
            lines.extend((time.monotonic() - started, line.strip()) for line in job.stderr)

        (listener := threading.Thread(target=listen)).start()
        while job.poll() is None:
            with suppress(psutil.Error):
                family = [job, *job.children(recursive=True)]
                memory = max(memory, sum(each.memory_info().rss for each in family))
                cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            disk = max(disk, size_of_folder(folder))
            listener.join(0.2)
        seconds = time.monotonic() - started
        listener.join()
    if job.returncode:
        raise SystemExit("\n".join(line for _, line in lines))
    # The samples miss a process's last moments, and the system's count a worker that is orphaned.
    spent = max(sum(cpu.values()), _cpu_of_ended_children() - before)
    return Watched(seconds, spent, memory, max(disk, size_of_folder(folder)), lines)


def simulated_study(folder: Path, n_plots: int, size: int) -> list[str]:
    """Write a landscape of `size` × `size` cells, and give the arguments of `zoo run` for it."""
    from zoo.data.simulation import simulate_landscape

    folder.mkdir()
    simulate_landscape(size, n_plots).write(folder)
    return [
        *[f"{folder}/plots.csv", "--target=agb", "--unit=Mg/ha", "--crs=EPSG:32633"],
        *[f"--rasters={folder}/{name}.tif" for name in ("predictors", "forest_type")],
        *["--categorical=forest_type", f"--mask={folder}/mask.tif"],
    ]
