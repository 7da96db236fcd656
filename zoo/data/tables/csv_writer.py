"""Tables as CSV text, made a column at a time by Arrow."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zoo.data.tables.cells import NUMBER, fits
from zoo.runtime.tasks import map_on_threads

_CELLS_AT_ONCE = 500_000


def write_csv(rows: pd.DataFrame, path: Path) -> None:
    """Arrow's own writer would quote all text, and write the float 1.0 as a whole number."""
    columns = [_as_arrow(column) for _, column in pd.DataFrame(rows).items()]
    step = max(100, _CELLS_AT_ONCE // len(columns))

    def lines(start: int) -> Any:
        return _lines([each[start : start + step] for each in columns])

    with path.open("wb") as file:
        file.write(_lines([pa.array([str(name)]) for name in rows.columns]))
        file.writelines(map_on_threads(lines, range(0, len(rows), step)))


def _as_arrow(column: pd.Series) -> Any:
    if column.dtype.kind in "iuf":
        return pa.array(column.astype("float32") if column.dtype == np.float16 else column)
    return pa.array(column.astype("string[pyarrow]"))


def _lines(columns: list[Any]) -> Any:
    cells = [_spelled(each).fill_null('""' * (len(columns) == 1)) for each in columns]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ","), "", "\n")
    lines = lines.combine_chunks() if isinstance(lines, pa.ChunkedArray) else lines
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _spelled(values: Any) -> Any:
    text = values.cast(pa.string())
    if pa.types.is_integer(values.type):
        return text
    if pa.types.is_floating(values.type):
        if not pc.any(pc.equal(pc.floor(values), values)).as_py():
            return text
        return _wrapped(text, pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), "", ".0")
    # An apostrophe keeps a spreadsheet from running text as a formula.
    formula = pc.match_substring_regex(text, r"^[=+\-@\t\r].")
    if pc.any(formula).as_py():
        text = _wrapped(text, pc.and_not(formula, fits(text, NUMBER)), "'", "")
    special = pc.match_substring_regex(text, r'[",\r\n]')
    if not pc.any(special).as_py():
        return text
    return _wrapped(pc.replace_substring(text, '"', '""'), special, '"', '"')


def _wrapped(text: Any, which: Any, before: str, after: str) -> Any:
    return pc.if_else(which, pc.binary_join_element_wise(before, text, after, ""), text)
