"""What the steps that filter shots and soundings share: their account, dates and table."""

import datetime
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.ground import LON_LAT
from zoo.data.tables import write_table
from zoo.runtime.errors import InputError


@dataclass
class Ledger:
    """What each rule removed. It stops the work when nothing is left."""

    left: int
    noun: str = "shot"
    rows: list[tuple[str, int, int, str]] = field(default_factory=list)

    def enter(self, rule: str, removed: int, relax: str, found: str = "") -> None:
        """`found` says what the rule met in the last ones."""
        earlier = ", ".join(f"{name} {count:,}" for name, count, *_ in self.rows if count)
        self.left -= int(removed)
        self.rows.append((rule, int(removed), self.left, relax))
        if self.left == 0:
            raise InputError(
                f"No {self.noun} is left: the rule {rule!r} removed "
                f"{'the last' if earlier else 'all'} {removed:,}{found}. "
                + remedy(relax)
                + (f" Removed before it: {earlier}." if earlier else "")
            )

    def apply(self, shots: pd.DataFrame, rule: str, kept: np.ndarray, relax: str) -> pd.DataFrame:
        self.enter(rule, len(shots) - int(kept.sum()), relax)
        return shots[kept].reset_index(drop=True)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=["rule", "removed", "left", "relax"])


def remedy(relax: str) -> str:
    return f"To keep them, {relax}." if relax else "Give other granules."


def day_of(period: Any, option: str, last: bool = False) -> np.datetime64 | None:
    """The first or last day of a year, month or day."""
    if period is None:
        return None
    text = f"{period:%Y-%m-%d}" if isinstance(period, datetime.date) else str(period)
    try:
        if re.fullmatch(r"\d{4}(-\d\d){0,2}", text):
            return (np.datetime64(text) + last).astype("datetime64[D]") - last
    except ValueError:
        pass
    raise InputError(f"{option} cannot be {text!r}. Write it as 2020-06-30, 2020-06 or 2020.")


def write_points(rows: pd.DataFrame, out: Path, overwrite: bool) -> None:
    """Rows with `lon` and `lat`, which become points in the formats that have geometry."""
    if out.suffix.lower() in (".gpkg", ".geojson"):
        import geopandas

        points = geopandas.points_from_xy(rows["lon"], rows["lat"], crs=LON_LAT)
        rows = geopandas.GeoDataFrame(rows, geometry=points)
    write_table(rows, out, overwrite)
