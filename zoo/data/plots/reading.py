"""From a plot table and rasters to the X and y that models learn from."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_object_dtype
from pyproj import CRS
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from zoo.data.dates import Date, floored
from zoo.data.extraction import (
    NO_COORDINATES,
    NO_DATE,
    NO_RASTER_OF_DATE,
    OFF_RASTER,
    Extraction,
    extract_at,
    open_stack,
)
from zoo.data.ground import metric_crs, reproject_points
from zoo.data.nodata import Nodata
from zoo.data.options import PlotOptions, match_names
from zoo.data.plot_errors import kin_of, shared_errors
from zoo.data.plots.agreement import check_agreement, check_classes, same_classes
from zoo.data.plots.labels import is_label_raster, read_labels
from zoo.data.sampling import mapped_points
from zoo.data.scene import RASTERS, described
from zoo.data.schema import (
    CLUSTER,
    GROUP,
    PLACE,
    SCORED,
    TIME,
    Schema,
    as_classes,
    with_whole_numbers,
)
from zoo.data.tables import Table, find_name
from zoo.data.tables.locations import Locations, locate
from zoo.runtime.errors import InputError, choices, listing, warn
from zoo.runtime.files import PathLike

FEWEST_PLOTS = 5
DUPLICATE = "duplicate row"
_FEWEST_DETAILED = 10
# A group lacks a band if fewer of its plots have it: those few lie on another scene's fringe.
LEAST_SHARE_OF_A_GROUP = 0.2
_HELD_OUT = {"1", "true", "t", "yes", "y", "test", "holdout", "validation"}
_NOT_HELD_OUT = {"0", "false", "f", "no", "n", "train", "training", "calibration"}


@dataclass(frozen=True)
class Plots:
    """The plots that can be used, indexed by their row in the table.

    Attributes
    ----------
    X
        The features, then the reserved columns that are known. `X.attrs` names the rasters.
    crs
        The CRS of `_x` and `_y`, whose units are ground metres. None if it is unknown. Models
        find it in `X.attrs`.
    mapped
        Points, in that CRS, spread over the area to be mapped.
    own_folds
        The `holdout` column as booleans, or the `fold_column` as classes.
    dropped
        The reason for each row that is left out.
    options
        The options, with every default resolved.
    table
        All rows and columns, as they were read.
    groups_unmapped
        Whether there are groups and rasters, but no band that gives the plots' groups.
    shared_error
        The column `<target>_se_shared`, if the table has it.
    dates
        Those of the rasters, if they are dated.
    """

    X: pd.DataFrame
    y: pd.Series
    crs: CRS | None
    mapped: np.ndarray | None
    own_folds: pd.Series | None
    dropped: pd.Series
    options: PlotOptions
    table: Table
    groups_unmapped: bool
    shared_error: np.ndarray | None = None
    dates: tuple[Date, ...] = ()
    band_units: dict[str, str] | None = None


def load_plots(plots: PathLike | pd.DataFrame, **options: object) -> Plots:
    """Read plots, and their features from rasters or from the table.

    `options` are those of `zoo run` that describe the data, such as `target` and `rasters`.
    """
    return read_plots(plots, PlotOptions.checked(**options))


def read_plots(
    source: PathLike | pd.DataFrame,
    options: PlotOptions,
    by_group: bool = False,
    settled: pd.Series | None = None,
) -> Plots:
    """`by_group` says that each group gets its own model, and so may lack a band.

    A stored study has `settled` which rows it drops, and its model knows the others by position.
    """
    table = read_labels(source, options) if is_label_raster(source) else Table.read(source)
    table = replace(table, settled=settled)
    if options.target is None:
        raise InputError(f"Name the column to predict with --target. {choices('', table.names)}")
    target = table.name(options.target, "--target")
    nodata = Nodata.parse(options.nodata)
    y = pd.Series(read_measured(table, target, nodata.for_target()), name=options.target)
    _check_roles(table, target, options)
    located = locate(table, options.x, options.y, options.crs, target)
    missing = options.missing or ("drop" if options.rasters else "predict")

    found, mapped = None, None
    if options.rasters:
        X, found, mapped = _features_with_rasters(table, located, options, missing)
    else:
        X = _features_of_table(table, located, target, options)
    _check_nodata_names(nodata, [*X.columns, target])
    features = tuple(X.columns)
    categorical = tuple(Schema.learn(X).categories)
    own_folds = _own_folds(table, options)
    X = X.assign(**{name: with_whole_numbers(as_classes(X[name])) for name in categorical})
    X = X.assign(**_reserved_columns(table, X, found, options))

    if by_group and options.rasters and not options.missing and (gap := _regional_gap(X, features)):
        warn(f"{gap}, so plots and cells with gaps are kept, as with --missing predict.")
        return read_plots(
            source, options.model_copy(update={"missing": "predict"}), settled=settled
        )

    reasons = {"no target": y.isna().to_numpy()}
    if located is not None:
        reasons[NO_COORDINATES] = ~located.known
    if found is not None and options.plot_values == "rasters":
        reasons[OFF_RASTER] = found.cells < 0
        if found.dates:
            reasons[NO_DATE] = X[TIME].isna().to_numpy()
            reasons[NO_RASTER_OF_DATE] = ~found.dated
    incomplete = ~Schema.learn(X).usable(X, missing)
    for name in features if missing == "drop" else ():
        reasons[f"no value for {name}"] = X[name].isna().to_numpy()
    reasons["no feature values"] = incomplete
    if options.fold_column is not None and own_folds is not None:
        reasons["no fold"] = own_folds.isna().to_numpy()
    if settled is None and not options.rows_may_repeat:
        reasons[DUPLICATE] = _duplicates(table, y, located)
    why = pd.Series(np.select(list(reasons.values()), list(reasons), ""), name="reason")
    why.update(pd.Series(settled, dtype=str))
    kept = (why == "").to_numpy()
    X, y, dropped = X[kept], y[kept], why[~kept].rename_axis("row")
    _check_enough(X, y, dropped, table)

    crs, mapped_in_metres = None, None
    if located is not None:
        x, y_, crs, mapped_in_metres = _in_metres(located, kept, mapped, table)
        X = X.assign(**dict(zip(PLACE, (x, y_), strict=True)))
        X.attrs["crs"] = crs.to_wkt() if crs else None
    if options.rasters and options.plot_values == "rasters":
        X.attrs[RASTERS] = described(options.rasters, options.nodata, bool(found and found.dates))
    resolved: dict[str, object] = {
        "features": features,
        "exclude": (),
        "categorical": categorical,
        "missing": missing,
    }
    if located is not None and located.columns is not None:
        crs_text = options.crs or (located.crs and located.crs.to_string())
        resolved |= {"x": located.columns[0], "y": located.columns[1], "crs": crs_text}
    own_folds = None if own_folds is None else own_folds[kept]
    options = options.model_copy(update=resolved)
    unmapped = False
    if found is not None and GROUP in X:
        band = found.values.get(find_name(options.group, found.values))
        unmapped = band is None or not same_classes(X[GROUP], band[kept])
    if (shared := shared_errors(table, target, nodata.for_target())) is not None:
        shared = shared[kept]
    dates = tuple(found.dates if found else ())
    return Plots(
        X,
        y,
        crs,
        mapped_in_metres,
        own_folds,
        dropped,
        options,
        table,
        unmapped,
        shared,
        dates,
        found.units if found else None,
    )


def read_measured(table: Table, column: str, nodata: Nodata, name: str | None = None) -> np.ndarray:
    values = table.numbers(column)
    if (missing := nodata.missing(values, name or column, table.label)) is not None:
        values[missing] = np.nan
    return values


def read_features(
    table: Table, names: list[str], categorical: list[str], nodata: Nodata
) -> pd.DataFrame:
    """The table's columns for these features, the same for training and for prediction."""
    columns = {}
    for name in names:
        column = table.name(name, "a feature")
        if name not in categorical:
            columns[name] = read_measured(table, column, nodata, name)
        elif table.rows[column].dtype.kind in "iuf":
            # From the column itself, since floats would round long codes.
            gaps = np.isnan(read_measured(table, column, nodata, name))
            classes = pd.Series(as_classes(table.rows[column])).mask(gaps)
            columns[name] = classes.array.remove_unused_categories()
        else:
            columns[name] = table.classes(column)
    return pd.DataFrame(columns)


def _features_of_table(
    table: Table, located: Locations | None, target: str, options: PlotOptions
) -> pd.DataFrame:
    for option in ("mask", "radius"):
        if getattr(options, option) is not None:
            raise InputError(f"--{option} needs rasters. Add --rasters, or leave it out.")
    if not (options.features or options.exclude):
        raise InputError(
            "Without rasters, say which columns are predictors with --features or --exclude: "
            f"tables often hold the target again, or other field measurements. {table.label} "
            f"has {listing(table.names, 60)}."
        )
    roles = [options.group, options.cluster, options.time, options.holdout, options.fold_column]
    barred = [target, *(table.find(role) for role in roles if role), *kin_of(table, target)]
    barred += (located and located.columns) or ()
    names = options.choose_features(table.names, table.label, barred)
    _check_not_a_feature(target, names)
    declared = match_names(options.categorical, table.names, "--categorical", table.label)
    categorical = [
        n for n in names if n in declared or table.holds_classes(table.name(n, "a feature"))
    ]
    return read_features(table, names, categorical, Nodata.parse(options.nodata))


def _features_with_rasters(
    table: Table, located: Locations | None, options: PlotOptions, missing: str
) -> tuple[pd.DataFrame, Extraction, Locations]:
    with open_stack(options) as stack:
        owner = f"the bands of {listing(options.rasters)}"
        # A raster of labels may hold the predictors too.
        labels = [
            s for s in stack.sources if Path(s.label).resolve() == Path(table.label).resolve()
        ]
        target = find_name(options.target, [band.name for each in labels for band in each.bands])
        names = options.choose_features(stack.names, owner, [target])
        _check_not_a_feature(target, names)
        declared = match_names(options.categorical, stack.names, "--categorical", owner)
        categorical = [name for name in names if name in declared]
        group = find_name(options.group, stack.names)
        for source in stack.sources[1:]:
            if not {band.name for band in source.bands} & {*names, group}:
                warn(f"No band of {source.label} is among the features. Check --features.")
        group_band = [group] if group and group not in names else []
        stack.select(names + group_band, categorical + group_band)
        classes = categorical + group_band
        stack.check_dates(stack.dates)
        found = extract_at(table, located, stack, classes, options.radius, time=options.time)
        stack.select(names, categorical)
        mapped = Locations(*mapped_points(stack, missing), stack.grid.crs)
    for name in categorical:
        check_classes(found.values[name])
    if options.plot_values == "table":
        _check_not_a_feature(find_name(options.target, names), names)
        X = read_features(table, names, categorical, Nodata.parse(options.nodata))
        for name in names:
            check_agreement(X[name], found.values[name], table.label)
    else:
        X = found.values[names].assign(**{n: as_classes(found.values[n]) for n in categorical})
    return X, found, mapped


def _reserved_columns(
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
        memberships.append(table.classes(table.name(options.cluster, "--cluster")).codes)
        if memberships[-1].max() < 0:
            raise InputError(f"{table.label}: the --cluster column is empty. Fill it in.")
    if memberships:
        columns[CLUSTER] = linked(memberships)
    if found is not None and options.mask is not None:
        columns[SCORED] = found.inside_mask
    return columns


def _regional_gap(X: pd.DataFrame, features: tuple[str, ...]) -> str | None:
    """Words for a band that a whole group lacks, though it has others."""
    if GROUP in X:
        present = X[list(features)].notna()
        shares = present[present.any(axis=1)].groupby(X[GROUP]).mean()
        for (group, name), share in shares.stack().items():
            if share < LEAST_SHARE_OF_A_GROUP <= shares[name].max():
                return f"The group {group!r} lacks {name!r}"
    return None


def linked(memberships: list[np.ndarray]) -> np.ndarray:
    """Number the sets of rows that are joined by sharing any label. Label -1 joins nothing."""
    size = len(memberships[0])
    firsts = []
    for labels in memberships:
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        firsts.append(np.where(labels < 0, np.arange(size), first[inverse]))
    rows = np.tile(np.arange(size), len(firsts))
    links = coo_array((np.ones(len(rows), bool), (rows, np.concatenate(firsts))), (size, size))
    return connected_components(links, directed=False)[1]


def _own_folds(table: Table, options: PlotOptions) -> pd.Series | None:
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


def _in_metres(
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


def _duplicates(table: Table, y: pd.Series, located: Locations | None) -> np.ndarray:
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


def _check_roles(table: Table, target: str, options: PlotOptions) -> None:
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


def _check_not_a_feature(target: str | None, features: list[str]) -> None:
    if target in features:
        raise InputError(f"The target {target!r} cannot be a feature. Take it out of --features.")


def _check_nodata_names(nodata: Nodata, names: list[str]) -> None:
    if unknown := [name for name in nodata.declared if name and name not in names]:
        raise InputError(
            f"--nodata names {listing(unknown)}, which is not the target or a feature. "
            f"{choices(unknown[0], names)}"
        )


def _check_enough(X: pd.DataFrame, y: pd.Series, dropped: pd.Series, table: Table) -> None:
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
