"""The steps from a plot table to the plots that can be used."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pyproj import CRS

from zoo.data.dates import Date
from zoo.data.names import find_name
from zoo.data.nodata import Nodata
from zoo.data.options import PlotOptions
from zoo.data.plot_errors import shared_errors
from zoo.data.plots.agreement import same_classes
from zoo.data.plots.dropping import (
    DUPLICATE,
    check_enough,
    duplicates,
    regional_gap,
    what_rows_lack,
)
from zoo.data.plots.features import check_nodata_names, features_of_table, features_with_rasters
from zoo.data.plots.labels import is_label_raster, read_labels
from zoo.data.plots.roles import check_roles, in_metres, reserved_columns, stated_folds
from zoo.data.scene import RASTERS, described
from zoo.data.schema import GROUP, PLACE, Schema, as_classes, with_whole_numbers
from zoo.data.tables import Table
from zoo.data.tables.locations import locate
from zoo.data.tables.values import read_measured
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, choices, warn
from zoo.runtime.files import PathLike


@dataclass(frozen=True)
class Plots(Shown):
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

    Parameters
    ----------
    plots
        A table file, a raster of labels, or a DataFrame or GeoDataFrame.
    **options
        Those of `zoo run` that describe the data: `target`, `rasters`, `x`, `y`, `crs`, `mask`,
        `features`, `categorical`, `group`, `cluster`, `time` and so on.

    Returns
    -------
    Plots
        Its `X` and `y` are ready for any estimator or splitter of this package.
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
    stored = settled is not None
    table = read_labels(source, options, stored) if is_label_raster(source) else Table.read(source)
    table = replace(table, settled=settled)
    if options.target is None:
        raise InputError(f"Name the column to predict with --target. {choices('', table.names)}")
    target = table.name(options.target, "--target")
    nodata = Nodata.parse(options.nodata)
    y = pd.Series(read_measured(table, target, nodata.for_target()), name=options.target)
    check_roles(table, target, options)
    located = locate(table, options.x, options.y, options.crs, target)
    missing = options.missing or ("drop" if options.rasters else "predict")

    found, mapped = None, None
    if options.rasters:
        X, found, mapped = features_with_rasters(table, located, options, missing)
    else:
        X = features_of_table(table, located, target, options)
    check_nodata_names(nodata, [*X.columns, target])
    features = tuple(X.columns)
    categorical = tuple(Schema.learn(X).categories)
    own_folds = stated_folds(table, options)
    X = X.assign(**{name: with_whole_numbers(as_classes(X[name])) for name in categorical})
    X = X.assign(**reserved_columns(table, X, found, options))

    if by_group and options.rasters and not options.missing and (gap := regional_gap(X, features)):
        warn(f"{gap}, so plots and cells with gaps are kept, as with --missing predict.")
        return read_plots(
            source, options.model_copy(update={"missing": "predict"}), settled=settled
        )

    reasons = what_rows_lack(X, y, located, found, own_folds, options, missing)
    if not stored and not options.rows_may_repeat:
        reasons[DUPLICATE] = duplicates(table, y, located)
    why = pd.Series(np.select(list(reasons.values()), list(reasons), ""), name="reason")
    why.update(pd.Series(settled, dtype=str))
    kept = (why == "").to_numpy()
    X, y, dropped = X[kept], y[kept], why[~kept].rename_axis("row")
    check_enough(X, y, dropped, table)

    crs, mapped_in_metres = None, None
    if located is not None:
        x, y_, crs, mapped_in_metres = in_metres(located, kept, mapped, table)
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
    unmapped = False
    if found is not None and GROUP in X:
        band = found.values.get(find_name(options.group, found.values))
        unmapped = band is None or not same_classes(X[GROUP], band[kept])
    shared = shared_errors(table, target, nodata.for_target())
    return Plots(
        X,
        y,
        crs=crs,
        mapped=mapped_in_metres,
        own_folds=None if own_folds is None else own_folds[kept],
        dropped=dropped,
        options=options.model_copy(update=resolved),
        table=table,
        groups_unmapped=unmapped,
        shared_error=None if shared is None else shared[kept],
        dates=tuple(found.dates if found else ()),
        band_units=found.units if found else None,
    )
