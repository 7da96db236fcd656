"""The one reader and writer of tables, and their columns by name."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from zoo.data.dates import Date, decimal_years
from zoo.data.schema import as_classes
from zoo.data.spreadsheets import is_missing_word, is_number, read_delimited, read_workbook
from zoo.runtime.errors import InputError, ZooError, choices, listing
from zoo.runtime.files import PathLike, existing_file, whole_file

DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".dat")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq", ".geoparquet")
VECTORS = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".zip")
WRITABLE = (".csv", ".parquet", ".gpkg", ".geojson")


def is_table(path: PathLike) -> bool:
    """By its suffix. GDAL also reads rasters from `.dat` and `.zip`, so those do not count."""
    suffixes = {*DELIMITED, *WORKBOOKS, *PARQUET, *VECTORS} - {".dat", ".zip"}
    return Path(path).suffix.lower() in suffixes


@dataclass(frozen=True)
class Table:
    """Rows, with the name that messages call them by. Rows count from 0, below the header."""

    rows: pd.DataFrame
    label: str

    @classmethod
    def read(cls, source: PathLike | pd.DataFrame) -> Table:
        if isinstance(source, pd.DataFrame):
            table = cls(source.reset_index(drop=True).rename(columns=str), "the table")
        elif isinstance(source, str | os.PathLike):
            table = cls(_read_file(existing_file(source)), str(source))
        else:
            raise InputError(f"A table is a path or a DataFrame, not {type(source).__name__}.")
        if len(table.rows) == 0:
            raise InputError(f"{table.label} has no rows. Check that it is the right file.")
        return table

    @property
    def geometry(self) -> Any:
        """The rows' GeoSeries, or None for a plain table."""
        active = getattr(self.rows, "active_geometry_name", None)
        return self.rows.geometry if isinstance(active, str) else None

    @property
    def names(self) -> list[str]:
        return [name for name, kind in self.rows.dtypes.items() if str(kind) != "geometry"]

    def find(self, name: str) -> str | None:
        """The column of that name, or else the one that differs only in case and spacing."""
        matches = [each for each in self.names if each == name] or [
            each for each in self.names if _loosely(each) == _loosely(name)
        ]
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
        text = self._text(name).dropna()
        return bool(text.str.match(r"[-+<>~$€£ ]*[.,]?\d").sum() < len(text) / 2)

    def numbers(self, name: str) -> np.ndarray:
        if is_numeric_dtype(self.rows[name]):
            return self.rows[name].to_numpy(float, copy=True, na_value=np.nan)
        text = self._text(name)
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
        if is_numeric_dtype(column) or is_number(self._text(name).dropna()).all():
            text, numbers = self._text(name), self.numbers(name)
            exact = column.dtype.kind in "iu" or text.nunique() > pd.Series(numbers).nunique()
            return as_classes(text if exact else numbers)
        # Among words, "none" is a class like any other: no fire, no thinning.
        text = self.rows[name].astype("string[pyarrow]").str.strip()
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
        column = self.rows[name]
        if column.dtype.kind != "M":
            text = self._text(name)
            if (text.dropna().str.fullmatch(r"\d{1,4}(?:\.\d*)?")).all():
                return self.numbers(name)
            column = self._dates(text.str.replace(r"^(\d{8})\.0$", r"\1", regex=True), name)
        return decimal_years(column)

    def _dates(self, text: pd.Series, name: str) -> pd.Series:
        parts = text.str.extract(r"^(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}").dropna().astype(int)
        day_first, month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
        if day_first == month_first and (parts[0] != parts[1]).any():
            raise InputError(
                f"{self.label}: column {name!r} does not show whether the day or the month comes "
                f"first in {text[parts.index[0]]!r}. Write dates as 2024-03-31."
            )
        dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        rest = text[dates.isna() & text.notna()]
        dates[rest.index] = pd.to_datetime(
            rest, format="mixed", dayfirst=bool(day_first), errors="coerce", utc=True
        )
        if len(wrong := text[dates.isna() & text.notna()]):
            raise InputError(
                f"{self.label}: column {name!r} holds {wrong.iloc[0]!r} in data row "
                f"{wrong.index[0] + 1}, which is no year or date. Write dates as 2024-03-31."
            )
        return dates

    def _text(self, name: str) -> pd.Series:
        text = self.rows[name].astype("string[pyarrow]").str.strip()
        return text.mask(is_missing_word(text))


def find_name(name: str | None, available: Iterable[str]) -> str | None:
    """The name as it is spelled among these, in whatever letter case and spacing."""
    alike = [each for each in available if name and _loosely(each) == _loosely(name)]
    return name if name in alike else next(iter(alike), None)


def _loosely(name: str) -> str:
    return "_".join(name.casefold().split())


def _read_file(path: Path) -> pd.DataFrame:
    suffix = path.suffix.lower()
    try:
        if suffix in DELIMITED:
            return read_delimited(path)
        if suffix in WORKBOOKS:
            return read_workbook(path)
        if suffix in PARQUET:
            return _read_parquet(path)
        if suffix in VECTORS:
            return _read_vectors(path)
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

    if b"geo" not in (pyarrow.parquet.read_schema(path).metadata or {}):
        return pd.read_parquet(path).reset_index(drop=True)
    import geopandas

    return geopandas.read_parquet(path).reset_index(drop=True)


def _read_vectors(path: Path) -> pd.DataFrame:
    import geopandas

    layers = geopandas.list_layers(path)
    layers = layers.dropna() if len(layers) > 1 else layers  # styles are tables with no geometry
    if len(layers) != 1:
        raise InputError(
            f"{path} has the layers {listing(layers['name'])}. Export the one that you mean to "
            "a file of its own."
        )
    return geopandas.read_file(path, layer=layers["name"].iloc[0])


def check_table_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in WRITABLE:
        raise InputError(f"Cannot write a table as {path}. End its name in {listing(WRITABLE)}.")


def write_table(rows: pd.DataFrame, path: PathLike, overwrite: bool = False) -> None:
    check_table_suffix(path)
    suffix = Path(path).suffix.lower()
    with whole_file(path, overwrite) as draft:
        if suffix == ".csv":
            _inert_text(rows).to_csv(draft, index=False)
        elif suffix == ".parquet":
            rows.to_parquet(draft, index=False)
        elif hasattr(rows, "to_file"):
            rows.to_file(draft)
        else:
            raise InputError(f"The table has no geometry for {path}. Write .csv or .parquet.")


def _inert_text(rows: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def inert(values: pd.Series) -> pd.Series:
        if is_numeric_dtype(values):
            return values
        text = values.astype("string[pyarrow]")
        formula = text.str.match(r"[=+\-@\t\r].").fillna(False) & ~is_number(text)
        return text.mask(formula, "'" + text)

    safe = pd.concat([inert(column) for _, column in pd.DataFrame(rows).items()], axis=1)
    return safe.set_axis(inert(rows.columns.to_series()).tolist(), axis=1)
