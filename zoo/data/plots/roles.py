"""What plots have besides features: their place, time, group, cluster and own folds."""

import numpy as np
import pandas as pd
from pyproj import CRS

from zoo.data.clusters import cross_in_a_net, linked
from zoo.data.dates import floored
from zoo.data.extraction import Extraction
from zoo.data.ground import metric_crs, reproject_points
from zoo.data.names import find_name
from zoo.data.options import PlotOptions
from zoo.data.schema import CLUSTER, GROUP, SCORED, SITE, TIME, as_classes
from zoo.data.tables import Table
from zoo.data.tables.locations import Locations
from zoo.runtime.errors import InputError, listing, warn

_HELD_OUT = {"1", "true", "t", "yes", "y", "test", "holdout", "validation"}
_NOT_HELD_OUT = {"0", "false", "f", "no", "n", "train", "training", "calibration"}


def check_roles(table: Table, target: str, options: PlotOptions) -> None:
    """The target in a second role would give itself away, and a coordinate is no time."""
    roles = ("x", "y", "time", "group", "cluster", "holdout", "fold_column", "radius")
    named = {role: name for role in roles if isinstance(name := getattr(options, role), str)}
    taken = {target: "target"}
    for role, name in named.items():
        if (column := table.find(name)) is None:
            continue
        if (first := taken.get(column)) == "target" or (first and role in ("time", "radius")):
            raise InputError(
                f"--{first} and --{role.replace('_', '-')} both name the column {column!r}. Give "
                "each its own."
            )
        if role in ("x", "y"):
            taken[column] = role


def reserved_columns(
    table: Table, X: pd.DataFrame, found: Extraction | None, options: PlotOptions
) -> dict[str, object]:
    columns: dict[str, object] = {}
    if options.time is not None:
        period = found.dates[0].period if found and found.dates else None
        columns[TIME] = floored(table.times(options.time), period)
    if options.group is not None:
        band = None if found is None else find_name(options.group, found.values)
        if found is not None and band and not table.find(options.group):
            columns[GROUP] = as_classes(found.values[band])
        else:
            columns[GROUP] = table.classes(table.name(options.group, "--group"))
    memberships = [] if found is None else [found.cells]
    if options.cluster is not None:
        clusters = table.classes(table.name(options.cluster, "--cluster")).codes
        if clusters.max() < 0:
            raise InputError(f"{table.label}: the --cluster column is empty. Fill it in.")
        if found is not None and cross_in_a_net(clusters, found.cells):
            columns[SITE] = linked(memberships)
            memberships = [np.where(clusters < 0, found.cells, -1)]
        memberships.append(clusters)
    if memberships:
        columns[CLUSTER] = linked(memberships)
    if found is not None and options.mask is not None:
        columns[SCORED] = found.inside_mask
    return columns


def stated_folds(table: Table, options: PlotOptions) -> pd.Series | None:
    if options.fold_column is not None:
        return pd.Series(table.classes(table.name(options.fold_column, "--fold-column")))
    if options.holdout is None:
        return None
    labels = pd.Series(table.classes(table.name(options.holdout, "--holdout"))).str.lower()
    if unclear := set(labels.dropna()) - _HELD_OUT - _NOT_HELD_OUT:
        raise InputError(
            f"{table.label}: the --holdout column {options.holdout!r} holds "
            f"{listing(sorted(unclear), 5)}. Mark test plots with 1 and the others with 0."
        )
    return labels.isin(_HELD_OUT)


def in_metres(
    located: Locations, kept: np.ndarray, mapped: Locations | None, table: Table
) -> tuple[np.ndarray, np.ndarray, CRS | None, np.ndarray | None]:
    x, y = located.x[kept], located.y[kept]
    if located.crs is None:
        warn(f"{table.label} has no --crs, so distances take its coordinates as planar.")
        return x, y, None, None
    crs = metric_crs(x, y, located.crs)
    points = None
    if mapped is not None:
        mapped = mapped.to(crs, table.label)
        points = np.column_stack([mapped.x, mapped.y])[mapped.known]
    return *reproject_points(x, y, located.crs, crs), crs, points
