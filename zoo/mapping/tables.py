"""A model's predictions for the rows of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.extraction import with_columns
from zoo.data.locations import locate
from zoo.data.nodata import Nodata
from zoo.data.plots import read_features
from zoo.data.schema import PLACE, TIME
from zoo.data.tables import Table
from zoo.mapping.predictor import Predictor
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike
from zoo.runtime.threads import job_limit


def predict_table(
    model: Any,
    table: PathLike | pd.DataFrame,
    *,
    x: str | None = None,
    y: str | None = None,
    crs: str | None = None,
    nodata: Sequence[str | float] = (),
    features: Sequence[str] = (),
    categorical: Sequence[str] = (),
    missing: str | None = None,
    jobs: int | None = None,
) -> pd.DataFrame:
    """The table's rows, in order, with `prediction` and, if `Calibrated`, `lower` and `upper`.

    `x`, `y` and `crs` matter only to a model that uses location, and default to those of its
    plots. The other parameters are those of `predict_raster`.
    """
    predictor, rows = Predictor(model, missing), Table.read(table)
    predictor.bind(rows.names, len(rows.rows), features, categorical)
    fills = Nodata.parse([*predictor.metadata.get("nodata", ()), *nodata])
    classes = [predictor.inputs[name] for name in predictor.categorical]
    columns = read_features(rows, list(predictor.inputs.values()), classes, fills)
    frame = pd.DataFrame({name: columns[source] for name, source in predictor.inputs.items()})
    wanted = predictor.schema.usable(frame, predictor.missing)
    if predictor.needs_time:
        frame[TIME] = rows.years(rows.name(predictor.metadata.get("time", TIME), "the date"))
    if predictor.needs_place:
        frame[PLACE[0]], frame[PLACE[1]] = _place(rows, predictor, x, y, crs)
        wanted &= np.isfinite(frame[list(PLACE)]).all(axis=1).to_numpy()
    if not wanted.any():
        raise InputError(
            f"No row of {rows.label} has the values that the model needs. Fill them in."
        )
    if not wanted.all():
        warn(f"{(~wanted).sum()} rows of {rows.label} lack a value, and get no prediction.")
    values = np.full((len(frame), len(predictor.outputs)), np.nan)
    with job_limit(jobs):
        values[wanted] = predictor.predict(frame[wanted]).T
    predictor.warn_of_unseen(predictor.count_unseen(frame[wanted]), "rows")
    result = with_columns(rows.rows, pd.DataFrame(values, columns=predictor.outputs))
    return result.set_axis(table.index) if isinstance(table, pd.DataFrame) else result


def _place(
    rows: Table, predictor: Predictor, x: str | None, y: str | None, crs: str | None
) -> tuple[np.ndarray, np.ndarray]:
    if x is None and y is None and rows.geometry is None:
        trained = predictor.metadata
        if "x" in trained and rows.find(trained["x"]) and rows.find(trained["y"]):
            x, y, crs = trained["x"], trained["y"], crs or trained.get("crs")
        elif set(PLACE) <= set(rows.names):
            return rows.numbers(PLACE[0]), rows.numbers(PLACE[1])
    if (located := locate(rows, x, y, crs)) is None:
        raise InputError(
            f"The model uses location. Give --x, --y and --crs for {rows.label}, or fit a "
            "model without it: `auto` and `gaussian-process` take --set place=false."
        )
    if predictor.crs is not None:
        located = located.to(predictor.crs, rows.label)
    return located.x, located.y
