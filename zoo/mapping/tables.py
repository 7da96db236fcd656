"""A model's predictions for the rows of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.dates import floored
from zoo.data.extraction import extract_at, with_columns
from zoo.data.names import find_name
from zoo.data.nodata import Nodata
from zoo.data.scene import described, with_rasters
from zoo.data.schema import CELL, GROUP, PLACE, TIME
from zoo.data.stack import stack_with
from zoo.data.tables import Table
from zoo.data.tables.locations import Locations, locate
from zoo.data.tables.values import read_features
from zoo.mapping.predictor import Predictor
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike
from zoo.runtime.threads import job_limit


def predict_table(
    model: Any,
    table: PathLike | pd.DataFrame,
    *,
    rasters: Sequence[PathLike] = (),
    x: str | None = None,
    y: str | None = None,
    crs: str | None = None,
    time: str | None = None,
    nodata: Sequence[str | float] = (),
    features: Sequence[str] = (),
    categorical: Sequence[str] = (),
    missing: str | None = None,
    jobs: int | None = None,
) -> pd.DataFrame:
    """The table's rows, in order, with `prediction` and, if `Calibrated`, `lower` and `upper`.

    With `rasters`, a row gets the map's value at its point, which is how a spatial model predicts
    for a table. `x`, `y` and `crs` matter only then or to a model that uses location, and default
    to those of its plots. So does `time`, for dated rasters or a model with a trend. The other
    parameters are those of `predict_raster`.
    """
    predictor, rows = Predictor(model, missing), Table.read(table)
    frame, wanted = rows_to_predict(
        predictor, rows, rasters, x, y, crs, time, nodata, features, categorical
    )
    values = np.full((len(frame), len(predictor.outputs)), np.nan)
    with job_limit(jobs):
        values[wanted] = predictor.predict(frame[wanted]).T
    predictor.warn_of_unseen(predictor.count_unseen(frame[wanted]), "rows")
    result = with_columns(rows.rows, pd.DataFrame(values, columns=predictor.outputs))
    return result.set_axis(table.index) if isinstance(table, pd.DataFrame) else result


def rows_to_predict(
    predictor: Predictor,
    rows: Table,
    rasters: Sequence[PathLike] = (),
    x: str | None = None,
    y: str | None = None,
    crs: str | None = None,
    time: str | None = None,
    nodata: Sequence[str | float] = (),
    features: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> tuple[pd.DataFrame, np.ndarray]:
    """The model's input for every row, and which rows have all that it needs."""
    nodata = [*predictor.fills.entries, *nodata]
    stated, time = time, time or predictor.metadata.get("time") or rows.find(TIME)
    if rasters:
        located = _located(rows, predictor, x, y, crs)
        frame = _from_rasters(
            rows, located, predictor, rasters, nodata, features, categorical, time
        )
    else:
        predictor.bind(rows.names, len(rows.rows), features, categorical)
        if predictor.needs_rasters:
            raise InputError(
                "The model reads the cells around each row. Give its rasters beside the table."
            )
        names = [*predictor.inputs.values(), *predictor.fills.names, *rows.names]
        frame = _from_columns(
            rows, predictor, Nodata.parse(nodata).bound_to([*dict.fromkeys(names)])
        )
    wanted = predictor.schema.usable(frame, predictor.missing)
    if predictor.needs_time or (predictor.takes_time and time and (stated or rows.find(time))):
        frame[TIME] = floored(rows.times(time or TIME), predictor.metadata.get("period"))
    if predictor.needs_time:
        wanted &= frame[TIME].notna().to_numpy()
    if predictor.needs_place:
        if not rasters:
            located = _located(rows, predictor, x, y, crs)
            frame[PLACE[0]], frame[PLACE[1]] = _in_crs_of(predictor, located, rows)
        wanted &= np.isfinite(frame[list(PLACE)]).all(axis=1).to_numpy()
    if not wanted.any():
        raise InputError(
            f"No row of {rows.label} has the values that the model needs. Fill them in."
        )
    if not wanted.all():
        warn(f"{(~wanted).sum()} rows of {rows.label} lack a value, and get no prediction.")
    return frame, wanted


def _from_columns(rows: Table, predictor: Predictor, fills: Nodata) -> pd.DataFrame:
    classes = [predictor.inputs[name] for name in predictor.categorical]
    columns = read_features(rows, list(predictor.inputs.values()), classes, fills)
    return pd.DataFrame({name: columns[source] for name, source in predictor.inputs.items()})


def _from_rasters(
    rows: Table,
    located: Locations | None,
    predictor: Predictor,
    rasters: Any,
    nodata: Sequence[str | float],
    features: Sequence[str],
    categorical: Sequence[str],
    time: str | None,
) -> pd.DataFrame:
    with stack_with(predictor.features, rasters, nodata=nodata) as stack:
        stack.bind_nodata(predictor.fills.names)
        nodata = stack.nodata.entries
        group = predictor.metadata.get("group", GROUP)
        in_table = [group] if rows.find(group) and not find_name(group, stack.names) else []
        predictor.bind([*stack.names, *in_table], len(rows.rows), features, categorical)
        classes = [predictor.inputs[name] for name in predictor.categorical]
        bands = [name for name in predictor.inputs.values() if name not in in_table]
        stack.select([*dict.fromkeys(bands)], classes)
        stack.require_units(predictor.metadata.get("band_units", {}))
        found = extract_at(rows, located, stack, classes, None, "centre", time)
    values = found.values.assign(**{name: rows.rows[rows.find(name)] for name in in_table})
    frame = _from_columns(Table(values, rows.label), predictor, Nodata.parse(["none"]))
    if predictor.needs_place:
        x, y = stack.grid.coordinates(*np.add(np.divmod(found.cells, stack.grid.width), 0.5))
        centres = Locations(x, y, stack.grid.crs)
        frame[PLACE[0]], frame[PLACE[1]] = _in_crs_of(predictor, centres, rows)
    if stack.dates and time:
        frame[TIME] = rows.times(time)
    frame = frame.assign(**{CELL: found.cells} if predictor.needs_rasters else {})
    return with_rasters(frame, described(stack.rasters, nodata, bool(stack.dates)))


def _located(
    rows: Table, predictor: Predictor, x: str | None, y: str | None, crs: str | None
) -> Locations | None:
    if x is None and y is None and rows.geometry is None:
        trained = predictor.metadata
        if "x" in trained and rows.find(trained["x"]) and rows.find(trained["y"]):
            x, y, crs = trained["x"], trained["y"], crs or trained.get("crs")
        elif set(PLACE) <= set(rows.names):
            return Locations(rows.numbers(PLACE[0]), rows.numbers(PLACE[1]), predictor.crs)
    return locate(rows, x, y, crs)


def _in_crs_of(
    predictor: Predictor, located: Locations | None, rows: Table
) -> tuple[np.ndarray, np.ndarray]:
    if located is None:
        raise InputError(
            f"The model uses location. Give --x, --y and --crs for {rows.label}, or fit a "
            "model without it: `auto` and `gaussian-process` take --set place=false."
        )
    if predictor.crs is not None:
        located = located.to(predictor.crs, rows.label)
    return located.x, located.y
