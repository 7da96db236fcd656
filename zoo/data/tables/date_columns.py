"""Decimal years from a column of dates, however they are spelled."""

import numpy as np
import pandas as pd

from zoo.data.dates import decimal_years
from zoo.data.tables.cells import is_number
from zoo.runtime.errors import InputError

_YEAR = r"\d{1,4}(?:\.\d*)?"
# A spreadsheet counts days. Outside these years, five digits may as well be a year and its day.
_DAY_ZERO = pd.Timestamp("1899-12-30", tz="UTC")
_SERIALS = [(pd.Timestamp(year, tz="UTC") - _DAY_ZERO).days for year in ("1980", "2060")]
_FIRST_YEAR = 1800  # a date without a year comes out earlier


def years_of(text: pd.Series, owner: str) -> np.ndarray:
    """`owner` names the column, and the index of `text` counts its rows."""
    distinct = text.dropna().drop_duplicates()
    years = _numbers(distinct.where(distinct.str.fullmatch(_YEAR)))
    if len(dated := distinct[years.isna()]):
        # Among dates, a small number is no year.
        years = years.where(years >= _FIRST_YEAR)
        years[dated.index] = decimal_years(_dates(dated, owner))
        if len(wrong := distinct[~(years >= _FIRST_YEAR)]):
            raise InputError(
                f"{owner} holds {wrong.iloc[0]!r} in data row {wrong.index[0] + 1}, which is no "
                "year or date, or could be two different ones. Write dates as 2024-03-31."
            )
    return np.append(years.to_numpy(), np.nan)[pd.Index(distinct).get_indexer(text)]


def _numbers(text: pd.Series) -> pd.Series:
    return text.where(is_number(text)).astype("float64[pyarrow]").astype(float)


def _dates(text: pd.Series, owner: str) -> pd.Series:
    text = text.str.replace(r"^(\d{8})\.0$", r"\1", regex=True)
    text = text.str.replace("[年月]", "-", regex=True).str.replace("-?$|日", "", regex=True)
    days = _numbers(text)
    dates = _DAY_ZERO + pd.to_timedelta(days.where(days.between(*_SERIALS)), unit="D")
    # 201012 and 20-10-12 may each be a day of 2012 or of 2020.
    unclear = text.str.fullmatch(r"\d\d-\d\d-\d\d") | (days.notna() & (text.str.len() != 8))
    text = text[dates.isna() & ~unclear]
    iso = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    rest = text[iso.isna() & ~is_number(text)]
    first = _day_comes_first(rest, owner)
    spelled = pd.to_datetime(rest, format="mixed", dayfirst=first, errors="coerce", utc=True)
    found = [each.dropna().dt.as_unit("us") for each in (dates, iso, spelled)]
    return pd.concat(found).reindex(dates.index)


def _day_comes_first(text: pd.Series, owner: str) -> bool:
    parts = text.str.extract(r"^(\d{1,2}) ?[-/. ] ?(\d{1,2}) ?[-/. ] ?\d{2,4}").dropna().astype(int)
    day_first, month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
    if day_first == month_first and (unclear := parts[0] != parts[1]).any():
        raise InputError(
            f"{owner} does not show whether the day or the month comes first in "
            f"{text[unclear.idxmax()]!r}. Write dates as 2024-03-31."
        )
    return bool(day_first)
