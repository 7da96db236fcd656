"""A table's columns as a model's values, with NaN for no data."""

import numpy as np
import pandas as pd

from zoo.data.nodata import Nodata
from zoo.data.schema import as_classes
from zoo.data.tables import Table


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
