"""The columns in which plots give their target's error, as `zoo prepare plots` writes them."""

import numpy as np

from zoo.data.nodata import Nodata
from zoo.data.tables import Table
from zoo.runtime.errors import InputError, warn

OWN, SHARED = "_se", "_se_shared"
TREE_COUNTS = ("n_trees", "n_heights_filled", "n_densities_filled")


def shared_errors(table: Table, target: str, nodata: Nodata) -> np.ndarray | None:
    """For each row, the standard error that it shares with all others, if the table gives one."""
    if (column := table.find(target + SHARED)) is None:
        return None
    values = table.numbers(column)
    if (missing := nodata.missing(values, column, table.label)) is not None:
        values[missing] = np.nan
    if len(wrong := np.flatnonzero(values < 0)):
        raise InputError(
            f"{table.label}: {column!r} is {values[wrong[0]]:g} in data row {wrong[0] + 1}, but a "
            "standard error is never negative. Correct it, or leave the cell empty."
        )
    return values


def shared_share(errors: np.ndarray, y: np.ndarray, weights: np.ndarray | float) -> float | None:
    """That error as a share of the plots' mean. It adds up over plots, since all have the same."""
    known = ~np.isnan(errors)
    if not (total := np.sum((np.abs(y) * weights)[known])):
        warn(f"No plot has a value in the column ending in {SHARED}, so totals leave it out.")
        return None
    if lacking := np.count_nonzero(y[~known]):
        warn(f"{lacking} plots lack a shared error. They are taken to be like the others.")
    return float(np.sum((errors * weights)[known]) / total)


def kin_of(table: Table, target: str) -> list[str | None]:
    """The columns that came from the same trees as the target, and would give it away."""
    if table.find(target + SHARED) is None:
        return []
    stems = [name[: -len(SHARED)] for name in table.names if name.lower().endswith(SHARED)]
    names = [stem + suffix for stem in stems for suffix in ("", OWN, SHARED)]
    return [table.find(name) for name in (*names, *TREE_COUNTS)]
