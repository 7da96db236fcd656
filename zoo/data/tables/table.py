"""The one reader and writer of tables, and their columns by name."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from zoo.data.dates import Date, decimal_years
from zoo.data.names import find_name, loosely
from zoo.data.schema import as_classes
from zoo.data.tables.cells import (
    LIKE_A_NUMBER,
    LONG_NUMBER,
    ROUNDED_BY_EXCEL,
    is_missing_word,
    is_number,
)
from zoo.data.tables.csv_writer import write_csv
from zoo.data.tables.date_columns import years_of
from zoo.data.tables.spreadsheets import check_width, read_delimited, read_workbook
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, ZooError, choices, listing
from zoo.runtime.files import PathLike, existing_file, whole_file
from zoo.runtime.paths import as_meant

DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".dat")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq", ".geoparquet")
VECTORS = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".zip")
WRITABLE = (".csv", ".parquet", ".gpkg", ".geojson")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MOST_NUMBERED_CLASSES = 20


def is_table(path: PathLike) -> bool:
    """By its suffix. GDAL also reads rasters from `.dat` and `.zip`, so those do not count."""
    suffixes = {*DELIMITED, *WORKBOOKS, *PARQUET, *VECTORS} - {".dat", ".zip"}
    return Path(as_meant(path)).suffix.lower() in suffixes


@dataclass(frozen=True)
class Table(Shown):
    """Rows, with the name that messages call them by. Rows count from 0, below the header."""

    rows: pd.DataFrame
    label: str
    settled: pd.Series | None = None  # for a stored study: the rows that it dropped, and why

    @classmethod
    def read(cls, source: PathLike | pd.DataFrame, layer: str | None = None) -> Table:
        if isinstance(source, pd.DataFrame):
            table = cls(source.reset_index(drop=True).rename(columns=str), "the table")
        elif isinstance(source, str | os.PathLike):
            table = cls(_read_file(existing_file(source), layer), str(source))
        else:
            raise InputError(f"A table is a path or a DataFrame, not {type(source).__name__}.")
        if len(table.rows) == 0:
            raise InputError(f"{table.label} has no rows. Check that it is the right file.")
        check_width(table.rows.shape[1], table.label)
        return table

    @property
    def geometry(self) -> Any:
        """The rows' GeoSeries, or None for a plain table."""
        active = getattr(self.rows, "active_geometry_name", None)
        return self.rows.geometry if isinstance(active, str) else None

    @property
    def names(self) -> list[str]:
        return [name for name, kind in self.rows.dtypes.items() if str(kind) != "geometry"]

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for name in self.names:
            alike.setdefault(loosely(name), []).append(name)
        return alike

    def find(self, name: str) -> str | None:
        """The column of that name, or else the one that differs only in case and spacing."""
        alike = self._alike.get(loosely(name), [])
        matches = [each for each in alike if each == name] or alike
        if len(matches) > 1:
            raise InputError(
                f"{self.label} has several columns named {name!r}. Rename all but one."
            )
        return matches[0] if matches else None

    def name(self, name: str, role: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(
                f"{self.label} has no column {name!r} ({role}). {choices(name, self.names)}"
            )
        return found

    def holds_classes(self, name: str) -> bool:
        """Whether most values are words. A few among numbers are slips, which `numbers` names."""
        column = self.rows[name]
        if is_numeric_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
            return not is_numeric_dtype(column)
        text = self.text(name).dropna()
        numbers = text[text.str.fullmatch(LIKE_A_NUMBER)]
        # A word of one's own for a gap can be in most rows, but is only one of the values.
        measured = numbers.nunique() > max(_MOST_NUMBERED_CLASSES, 0.8 * text.nunique())
        return bool(len(numbers) < len(text) / 2 and not measured)

    def numbers(self, name: str) -> np.ndarray:
        if is_numeric_dtype(self.rows[name]):
            return self.rows[name].to_numpy(float, copy=True, na_value=np.nan)
        text = self.text(name)
        if len(wrong := text[text.notna() & ~is_number(text)]):
            hint = "Write it as a plain number such as 1234.5, or leave the cell empty."
            if len(wrong) > len(text) / 2:
                hint += " If the column holds classes, name it in --categorical."
            raise InputError(
                f"{self.label}: column {name!r} holds {wrong.iloc[0]!r} in data row "
                f"{wrong.index[0] + 1}, which is not a number, or could be read as two different "
                f"ones ({len(wrong)} such in all). {hint}"
            )
        return text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan, copy=True)

    def classes(self, name: str) -> pd.Categorical:
        """Labels that differ only in letter case are one class, in its commonest spelling."""
        column = self.rows[name]
        if column.dtype.kind in "iu":
            return as_classes(column)
        text = self.text(name)
        if len(rounded := text[text.str.fullmatch(ROUNDED_BY_EXCEL).fillna(False)]):
            raise InputError(
                f"{self.label}: column {name!r} holds {rounded.iloc[0]!r} in data row "
                f"{rounded.index[0] + 1}: a spreadsheet has cut the digits off a long identifier. "
                "Take the column from the original file, and import it as text."
            )
        if is_numeric_dtype(column) or is_number(text.dropna()).all():
            numbers = self.numbers(name)
            exact = text.str.fullmatch(LONG_NUMBER).any()
            return as_classes(
                text if exact or text.nunique() > pd.Series(numbers).nunique() else numbers
            )
        # Among words, "none" is a class like any other: no fire, no thinning.
        text = (
            column.astype("string[pyarrow]")
            .str.replace("[\\s\u00a0]+", " ", regex=True)
            .str.strip()
        )
        text = text.mask(is_missing_word(text) & ~text.str.lower().isin(["none", "nil"]))
        spelling = {label.lower(): label for label in text.value_counts().index[::-1]}
        return as_classes(text.str.lower().map(spelling))

    def times(self, name: str) -> np.ndarray:
        """Decimal years from the column of `--time`, or from one date that all rows share."""
        if not self.find(name):
            with suppress(ValueError):
                return np.full(len(self.rows), Date.of(name).years)
        return self.years(self.name(name, "--time"))

    def years(self, name: str) -> np.ndarray:
        """Decimal years, from years or dates."""
        if self.rows[name].dtype.kind == "M":
            return decimal_years(self.rows[name])
        return years_of(self.text(name), f"{self.label}: column {name!r}")

    def text(self, name: str) -> pd.Series:
        """Trimmed, and missing wherever a word stands for a gap."""
        text = self.rows[name].astype("string[pyarrow]").str.strip()
        return text.mask(is_missing_word(text))


def _read_file(path: Path, layer: str | None = None) -> pd.DataFrame:
    suffix = path.suffix.lower()
    try:
        if suffix in (*DELIMITED, *WORKBOOKS):
            with path.open("rb") as file:  # exports and renamed files often have the other suffix
                is_workbook = file.read(4) in _WORKBOOK_STARTS
            return read_workbook(path) if is_workbook else read_delimited(path)
        if suffix in PARQUET:
            return _read_parquet(path)
        if suffix in VECTORS:
            return _read_vectors(path, layer)
    except ZooError, MemoryError:
        raise
    except Exception as error:  # each format's library has errors of its own
        raise InputError(
            f"{path} cannot be read as a table ({str(error).strip()}). Save it again as CSV."
        ) from error
    raise InputError(
        f"{path} is not a kind of table that can be read. Save it as CSV, Excel, Parquet, "
        "GeoPackage, Shapefile or GeoJSON."
    )


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    if b"geo" in (pyarrow.parquet.read_schema(path).metadata or {}):
        import geopandas

        rows = geopandas.read_parquet(path).reset_index(drop=True)
    else:
        rows = pd.read_parquet(path).reset_index(drop=True)
    return _with_all_digits(rows, lambda names: pyarrow.parquet.read_table(path, columns=names))


def _with_all_digits(rows: pd.DataFrame, read: Callable[[list[str]], Any]) -> pd.DataFrame:
    """Whole numbers with gaps come as floats, which round long identifiers. `read` gives Arrow."""
    floats = rows.select_dtypes("float64")
    if names := [*floats.columns[floats.abs().max() >= 2**53]]:
        stored = read(names)
        for name in (name for name in names if pa.types.is_integer(stored[name].type)):
            rows[name] = pd.array(stored[name].cast(pa.string()), dtype="string[pyarrow]")
    return rows


def _read_vectors(path: Path, layer: str | None) -> pd.DataFrame:
    import geopandas
    from pyogrio import read_arrow

    layers = geopandas.list_layers(path)
    layers = layers.dropna() if len(layers) > 1 else layers  # styles are tables with no geometry
    if layer is not None:
        if (found := find_name(layer, layers["name"])) is None:
            raise InputError(f"{path} has no layer {layer!r}. {choices(layer, layers['name'])}")
    elif len(layers) == 1:
        found = layers["name"].iloc[0]
    else:
        raise InputError(
            f"{path} has the layers {listing(layers['name'])}. Export the one that you mean to "
            "a file of its own or, for --zones, name it as LAYER=FILE."
        )
    rows = geopandas.read_file(path, layer=found)
    return _with_all_digits(rows, lambda names: read_arrow(path, found, columns=names)[1])


def check_table_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in WRITABLE:
        raise InputError(f"Cannot write a table as {path}. End its name in {listing(WRITABLE)}.")


def write_table(rows: pd.DataFrame, path: PathLike, overwrite: bool = False) -> None:
    check_table_suffix(path)
    suffix = Path(path).suffix.lower()
    names = rows.columns.astype(str)
    doubled = names[(names.str.lower() if suffix == ".gpkg" else names).duplicated()]
    if suffix != ".csv" and len(doubled):
        raise InputError(
            f"{path} cannot hold several columns named {doubled[0]!r}. Rename all but one, or "
            "write .csv."
        )
    with whole_file(path, overwrite) as draft:
        if suffix == ".csv":
            write_csv(rows, draft)
        elif suffix == ".parquet":
            rows.to_parquet(draft, index=False)
        elif hasattr(rows, "to_file"):
            rows.to_file(draft)
        else:
            raise InputError(f"The table has no geometry for {path}. Write .csv or .parquet.")
