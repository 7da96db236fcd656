"""Checks that the values which train a model mean what the bands to be mapped mean."""

import pandas as pd

from zoo.data.schema import as_classes, class_codes
from zoo.runtime.errors import InputError, listing, warn

FEWEST_TO_COMPARE = 10


def check_classes(band: pd.Series) -> None:
    """Refuse a band, as read at the plots, that was declared as classes but is measured."""
    values = band.dropna()
    if (values % 1 != 0).any() and values.nunique() > max(len(values) / 2, FEWEST_TO_COMPARE):
        raise InputError(
            f"The band {band.name!r} holds measured values such as {values.iloc[0]:g}, not "
            "classes. Take it out of --categorical."
        )


def same_classes(column: pd.Series, band: pd.Series) -> bool:
    """Whether a band gives nine in ten plots their own class, so that a map can stand on it."""
    both = column.notna() & band.notna()
    classes = as_classes(column[both])
    return bool(
        both.any() and (class_codes(band[both], classes.categories) == classes.codes).mean() >= 0.9
    )


def check_agreement(column: pd.Series, band: pd.Series, owner: str) -> None:
    """Compare a table's column with its band at the same plots. Their dates may differ."""
    both = column.notna() & band.notna()
    if both.sum() < FEWEST_TO_COMPARE:
        return
    column, band = column[both], band[both]
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = as_classes(column).categories
        found = (class_codes(band, labels) >= 0).mean()
        clash, differs = found == 0, found < 0.5
        in_table, in_band = listing(labels, 5), listing(as_classes(band).categories, 5)
    else:
        (low, high), (least, most) = (each.quantile([0.05, 0.95]) for each in (column, band))
        narrow, wide = sorted([high - low, most - least])
        clash = high < least or most < low or 0 < 10 * narrow < wide
        differs = 2 * narrow < wide or abs(column.median() - band.median()) > wide / 3
        in_table, in_band = f"{low:.4g} to {high:.4g}", f"{least:.4g} to {most:.4g}"
    message = (
        f"At the plots, {column.name!r} is {in_table} in {owner}, but {in_band} in the rasters. "
        "The map needs both in the same units and codes: convert the column, or leave out "
        "--plot-values table."
    )
    if clash:
        raise InputError(message)
    if differs:
        warn(message)
