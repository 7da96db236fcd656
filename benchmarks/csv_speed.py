"""Reading and writing large CSV files, beside pandas.read_csv and DataFrame.to_csv.

Usage: python benchmarks/csv_speed.py [ROWS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from timing import machine, markdown_table

from zoo.data.tables import Table, write_table


def plots(count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "plot": [f"P{number}" for number in range(count)],
            "x": random.uniform(4e5, 6e5, count).round(2),
            "y": random.uniform(5e6, 5.2e6, count).round(2),
            "year": random.integers(2000, 2025, count),
            "forest": random.choice(["oak", "beech", "spruce"], count),
            "agb": random.gamma(2, 80, count).round(3),
            "height": np.where(random.random(count) < 0.1, np.nan, random.gamma(9, 2, count)),
            "ndvi": random.uniform(0, 1, count).round(5),
        }
    )


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """The least wall-clock and processor time of two runs."""
    times = []
    for _ in range(2):
        start = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return tuple(np.min(times, axis=0))


def main(count: int) -> None:
    frame, rows = plots(count), []

    def compare(job: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
        (wall, cpu), (_, plain) = seconds(ours), seconds(theirs)
        rows.append((job, f"{wall:.2f}", f"{cpu:.2f}", f"{plain:.2f}", f"{plain / cpu:.1f}"))

    with tempfile.TemporaryDirectory() as folder:
        own, path = Path(folder, "own.csv"), Path(folder, "plots.csv")
        compare(
            "write", lambda: write_table(frame, own, True), lambda: frame.to_csv(path, index=False)
        )
        exact = pd.read_csv(own)
        pd.testing.assert_frame_equal(exact, frame, check_exact=True)
        plain = path.read_text()
        for job, text, dialect in [
            ("read", plain, {}),
            (
                "read, decimal commas",
                plain.translate({44: ";", 46: ","}),
                {"sep": ";", "decimal": ","},
            ),
        ]:
            path.write_text(text)
            compare(job, lambda: Table.read(path), lambda: pd.read_csv(path, **dialect))
            read = Table.read(path).rows
            pd.testing.assert_frame_equal(read, frame, check_dtype=False, check_exact=True)
    header = [f"{count:,} rows", "Ours, s", "Ours, CPU s", "pandas, CPU s", "Times as fast"]
    print(markdown_table(header, rows), machine("pandas", "pyarrow"), sep="\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
