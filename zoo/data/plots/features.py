"""The plots' features, from the table's columns or from the rasters' bands."""

from pathlib import Path

import pandas as pd

from zoo.data.extraction import Extraction, extract_at, open_stack
from zoo.data.names import find_name, match_names
from zoo.data.nodata import Nodata
from zoo.data.options import PlotOptions
from zoo.data.plot_errors import kin_of
from zoo.data.plots.agreement import check_agreement, check_classes
from zoo.data.sampling import mapped_points
from zoo.data.schema import as_classes
from zoo.data.tables import Table
from zoo.data.tables.locations import Locations
from zoo.data.tables.values import read_features
from zoo.runtime.errors import InputError, choices, listing, warn


def features_of_table(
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


def features_with_rasters(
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


def _check_not_a_feature(target: str | None, features: list[str]) -> None:
    if target in features:
        raise InputError(f"The target {target!r} cannot be a feature. Take it out of --features.")


def check_nodata_names(nodata: Nodata, names: list[str]) -> None:
    """To the letter, unlike `Nodata.bound_to`: the model keeps these entries as they were typed."""
    if unknown := [name for name in nodata.declared if name and name not in names]:
        raise InputError(
            f"--nodata names {listing(unknown)}, which is not the target or a feature. "
            f"{choices(unknown[0], names)}"
        )
