"""Which date of a map each reference value is compared with."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from zoo.data.dates import chosen_dates, span_of
from zoo.data.extraction import rows_by_date
from zoo.data.stack import Stack
from zoo.data.tables import Table
from zoo.runtime.errors import InputError

NO_MAP_OF_DATE, NOT_CHOSEN = "with no map of their date", "outside --dates"


def go_to_one_date(stack: Stack, wanted: Sequence[str], otherwise: str = "") -> None:
    """`otherwise` is another remedy, for where there are several."""
    if not stack.dates:
        if wanted:
            raise InputError(f"{stack.sources[0].label} has no dates. Leave out --dates.")
        return
    dates = chosen_dates(stack.dates, wanted)
    if len(dates) > 1:
        have = "--dates names" if wanted else f"{stack.dated_label} has"
        raise InputError(
            f"{have} {span_of(dates)}. Pick one, as in --dates {dates[-1]}{otherwise}."
        )
    stack.go_to(dates[0])


def date_rows(
    table: Table, stack: Stack, time: str | None, wanted: Sequence[str]
) -> tuple[pd.Series | None, dict[str, np.ndarray]]:
    """For each row the map's date that holds it, and the rows that have none, by reason.

    Without `time`, all rows get the one date that is wanted, to which the stack then goes.
    """
    if time is None:
        go_to_one_date(stack, wanted, f", or name the dates' column in {table.label} with --time")
        return stack.date and pd.Series(str(stack.date), table.rows.index), {}
    if not stack.dates:
        raise InputError(
            f"{stack.sources[0].label} has no dates: --time does not apply. Leave it out, or name "
            "the map's files as in 'map_{year}.tif'."
        )
    labels = np.full(len(table.rows), None)
    for date, rows in rows_by_date(table, stack, time).items():
        labels[rows] = str(date)
    dates = pd.Series(labels, dtype="str")
    faults = {
        "with no date": np.isnan(table.times(time)),
        NO_MAP_OF_DATE: dates.isna().to_numpy(),
        NOT_CHOSEN: ~dates.isin([*map(str, chosen_dates(stack.dates, wanted))]).to_numpy(),
    }
    return dates, faults
