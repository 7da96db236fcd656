"""Which rows of a plot table are left out, and why."""

import numpy as np
import pandas as pd
from pandas.api.types import is_object_dtype

from zoo.data.extraction import NO_COORDINATES, NO_DATE, NO_RASTER_OF_DATE, OFF_RASTER, Extraction
from zoo.data.options import PlotOptions
from zoo.data.schema import GROUP, SCORED, TIME, Schema
from zoo.data.tables import Table
from zoo.data.tables.locations import Locations
from zoo.runtime.errors import InputError

FEWEST_PLOTS = 5
DUPLICATE = "duplicate row"
_FEWEST_DETAILED = 10
# A group lacks a band if fewer of its plots have it: those few lie on another scene's fringe.
LEAST_SHARE_OF_A_GROUP = 0.2


def what_rows_lack(
    X: pd.DataFrame,
    y: pd.Series,
    located: Locations | None,
    found: Extraction | None,
    own_folds: pd.Series | None,
    options: PlotOptions,
    missing: str,
) -> dict[str, np.ndarray]:
    """The rows to drop for each reason. A row is counted under the first that holds."""
    reasons, schema = {"no target": y.isna().to_numpy()}, Schema.learn(X)
    if located is not None:
        reasons[NO_COORDINATES] = ~located.known
    if found is not None and options.plot_values == "rasters":
        reasons[OFF_RASTER] = found.cells < 0
        if found.dates:
            reasons[NO_DATE] = X[TIME].isna().to_numpy()
            reasons[NO_RASTER_OF_DATE] = ~found.dated
    for name in schema.features if missing == "drop" else ():
        reasons[f"no value for {name}"] = X[name].isna().to_numpy()
    reasons["no feature values"] = ~schema.usable(X, missing)
    if options.fold_column is not None and own_folds is not None:
        reasons["no fold"] = own_folds.isna().to_numpy()
    return reasons


def regional_gap(X: pd.DataFrame, features: tuple[str, ...]) -> str | None:
    """Words for a band that a whole group lacks, though it has others."""
    if GROUP in X:
        present = X[list(features)].notna()
        shares = present[present.any(axis=1)].groupby(X[GROUP]).mean()
        for (group, name), share in shares.stack().items():
            if share < LEAST_SHARE_OF_A_GROUP <= shares[name].max():
                return f"The group {group!r} lacks {name!r}"
    return None


def duplicates(table: Table, y: pd.Series, located: Locations | None) -> np.ndarray:
    """Rows that repeat an earlier one in every column, and are too detailed to do so by chance."""
    place = {} if located is None else {"x": located.x, "y": located.y}
    keys = pd.DataFrame({"target": y} | place)
    repeats, alike = np.zeros(len(y), bool), keys.duplicated(keep=False).to_numpy()
    if not alike.any():
        return repeats
    rows = pd.DataFrame(table.rows).loc[:, table.rows.columns.isin(table.names)]
    rows = pd.concat([keys, rows], axis=1, ignore_index=True)
    rows = rows.astype(dict.fromkeys(rows.columns[rows.dtypes.map(is_object_dtype)], str))
    repeats[alike] = rows[alike].duplicated()
    if not repeats.any() or (~repeats).sum() < _FEWEST_DETAILED:
        return np.zeros(len(y), bool)
    if place and not keys[~repeats].duplicated([*place]).any():
        return repeats
    # Where plots have no place of their own, the treeless ones are alike by nature.
    wooded = (y != 0).to_numpy()
    return repeats & wooded & any(each.is_unique for _, each in rows[wooded & ~repeats].items())


def check_enough(X: pd.DataFrame, y: pd.Series, dropped: pd.Series, table: Table) -> None:
    if len(X) < FEWEST_PLOTS:
        why = f" Dropped: {count_reasons(dropped)}." if len(dropped) else ""
        raise InputError(
            f"Only {len(X)} plots of {table.label} can be used, and {FEWEST_PLOTS} are needed."
            f"{why} Check --target, --crs and --nodata, or pass --missing predict to keep plots "
            "that lack some features."
        )
    if SCORED in X and X[SCORED].sum() < FEWEST_PLOTS:
        raise InputError(
            f"Only {X[SCORED].sum()} plots lie inside the mask, too few to validate its map. "
            "Check --mask: its zeros and nodata exclude cells."
        )
    if y.nunique() == 1:
        raise InputError(
            f"The target {y.name!r} is {y.iloc[0]:g} in every plot of {table.label}, so there is "
            "nothing to learn. Check --target."
        )


def count_reasons(dropped: pd.Series) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in dropped.value_counts().items())
