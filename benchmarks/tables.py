"""The real tables under ZOO_DATA, as the benchmarks of accuracy read them."""

import json
import os
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pandas as pd

# Every other table, in order of size. Defaults were chosen on these, and on no others.
DEVELOPMENT = (
    "quatre-montagnes",
    "bc-landsat-als",
    "bartlett-bef",
    "amazon-agb-1km",
    "fia-wyoming-bighorn",
    "fia-washington",
    "oco2-brazil",
)


def table_names(globs: list[str]) -> list[str]:
    found = sorted(task.parent.name for task in Path(os.environ["ZOO_DATA"]).glob("*/task.json"))
    return [name for name in found if any(fnmatch(name, glob) for glob in globs)]


def read_table(
    name: str, most: int | None = 20_000, groups: bool = False
) -> tuple[pd.DataFrame, np.ndarray]:
    """The task's features with `_x`, `_y` and `_cluster` where known, and its target, shuffled."""
    folder = Path(os.environ["ZOO_DATA"], name)
    task = json.loads((folder / "task.json").read_text())
    read = pd.read_parquet if task["table"].endswith(".parquet") else pd.read_csv
    keys = ("x", "y", "cluster", *["group"] * groups)
    reserved = {f"_{key}": task[key] for key in keys if task.get(key)}
    rows = read(folder / task["table"]).dropna(subset=[task["target"], *reserved.values()])
    rows = rows.sample(frac=1, random_state=0, ignore_index=True)[:most]
    X = rows[task["features"]].astype(dict.fromkeys(task["categorical"], "category"))
    X = X.assign(**{name: rows[column] for name, column in reserved.items()})
    X.attrs["crs"] = task["crs"]
    return X, rows[task["target"]].to_numpy(float)


def features_of(X: pd.DataFrame) -> pd.DataFrame:
    return X.drop(columns=["_x", "_y", "_cluster"], errors="ignore")
