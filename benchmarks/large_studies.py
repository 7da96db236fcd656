"""Time and peak memory of whole studies with the default model, at quick effort.

    python benchmarks/large_studies.py [10000 100000 1000000 bonanza-bcef]

A number is so many simulated plots, on a map of four cells for each. A name is a data set in
$ZOO_DATA.
"""

import json
import math
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
from timing import machine, markdown_table
from watched import Watched, simulated_study, watch

CASES = ("10000", "100000", "1000000", "bonanza-bcef")
# Each phase after the first, and the start of the progress line that opens it.
PHASES = {
    "fit": "Fitting",
    "validate": "Validating",
    "map": "Mapping",
    "totals": "Summing",
    "report": "Writing the report",
}


def phases_of(run: Watched) -> list[str]:
    starts = {"read": 0.0}
    for phase, opening in PHASES.items():
        if found := [second for second, line in run.lines if line.startswith(opening)]:
            starts[phase] = found[0]
    ends = dict(zip(starts, [*starts.values(), run.seconds][1:], strict=True))
    return [f"{ends[k] - starts[k]:.0f}" if k in starts else "-" for k in ("read", *PHASES)]


def main() -> None:
    rows, seconds = [], {}
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            if case.isdigit():
                study = simulated_study(Path(scratch, "in"), int(case), math.isqrt(4 * int(case)))
            else:
                study = [str(Path(os.environ["ZOO_DATA"], case, "task.json"))]
            out = Path(scratch, "out")
            run = watch(["run", *study, "--effort=quick", f"--out={out}"], out)
            summary = json.loads((out / "summary.json").read_text())
            board = pd.read_csv(out / "leaderboard.csv").set_index("model")["rmse"]
        seconds[case], tenth = run.seconds, seconds.get(case[:-1])
        rows.append(
            [
                *[case, *phases_of(run), f"{run.seconds:.0f}", f"{run.cpu:.0f}"],
                *[f"{run.seconds / tenth:.1f}" if tenth else "-", f"{run.memory / 2**30:.2f}"],
                *[f"{board['auto']:.4g}", f"{board.drop('auto').min():.4g}"],
                f"{summary['coverage']:.1%}",
            ]
        )
        print(*rows[-1], file=sys.stderr)
    header = ["Plots", "read", *PHASES, "Seconds", "CPU s", "× a tenth", "Peak GiB"]
    print(markdown_table([*header, "RMSE", "Best baseline", "Coverage"], rows))
    print(f"\n{machine('lightgbm', 'catboost', 'scikit-learn')}")


if __name__ == "__main__":
    main()
