"""CSV and Excel files as people save them: finding the table, and typing its columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError, warn

MISSING_WORDS = [
    *["", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "null", "none", "nil", "<na>", "nodata"],
    *["no data", "missing", "nd", "n.d.", "-", "--", "–", "—", "?", ".", r"\n"],
    *["#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"],
]
_LINES_TO_INSPECT = 200
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?[iI]nf(?:inity)?"
_SPACES = "[ \u00a0\u202f'\u2019]"
_WITH_DECIMAL_COMMA = (
    rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:(?:\.|{_SPACES})\d{{3}})+),\d+(?:[eE][-+]?\d+)?"
)
_WITH_THOUSANDS_COMMA = r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"
_WITH_THOUSANDS_POINT = r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+"
_WITH_THOUSANDS_SPACE = rf"[-+]?[1-9]\d{{0,2}}(?:{_SPACES}\d{{3}})+(?:\.\d+)?"
_SUMMARY_LABEL = (
    r"(?:grand )?(?:totals?|sum|summe|gesamt|somme|suma|soma|mean|average|avg|mittel(?:wert)?"
    r"|moyenne|promedio|m[eé]dia|median|sd|stdev|min(?:imum)?|max(?:imum)?|count):?"
)
_IDENTIFIER = r"0\d+|\d{16,}"  # leading zeros, or more digits than a float holds


def read_delimited(path: Path) -> pd.DataFrame:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    lines = [line for line in text[:1_000_000].splitlines() if line.strip()][:_LINES_TO_INSPECT]
    separator, width = _separator(lines)
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    head = [row for row, _ in zip(rows, range(_LINES_TO_INSPECT), strict=False)]
    header = _header_row(head, path)
    body = io.StringIO(text, newline=None)
    for _ in zip(range(header + 1), csv.reader(body, delimiter=separator), strict=False):
        pass
    cells = pd.read_csv(
        body,
        sep=separator,
        header=None,
        names=range(max(width, len(head[header])) + 1),
        index_col=False,
        dtype="string[pyarrow]",
        na_filter=False,
        skipinitialspace=True,
    )
    return _table(head[header], cells, path, comma_is_decimal=separator == ";")


def read_workbook(path: Path) -> pd.DataFrame:
    """The sheet with the most cells, since notes and legends often come first."""
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine"
    )
    cells = max(sheets.values(), key=lambda sheet: sheet.size).astype("string[pyarrow]")
    head = cells.head(_LINES_TO_INSPECT).to_numpy().tolist()
    header = _header_row(head, path)
    return _table(head[header], cells.iloc[header + 1 :], path, comma_is_decimal=False)


def is_missing_word(text: pd.Series) -> pd.Series:
    return text.isna() | text.str.lower().isin(MISSING_WORDS)


def is_number(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?:{_NUMBER})").fillna(False).astype(bool)


def _separator(lines: list[str]) -> tuple[str, int]:
    """The separator that cuts the most lines into equally many fields, and that number."""

    def fit(separator: str) -> tuple[int, int]:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    # On a tie the earlier one wins: commas and spaces also occur inside values.
    best = max("\t;|,", key=lambda separator: fit(separator)[0])
    if fit(best)[0] <= len(lines) / 2 < fit(" ")[0]:
        best = " "
    return best, fit(best)[1]


def _header_row(rows: list[list[str]], path: Path) -> int:
    """The first row that is about as full as the table. Titles and notes above it are not."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    widths = sorted(len(row) for row in filled if row)
    if not widths:
        raise InputError(f"{path} holds no table. Save it as CSV, with a header row.")
    usual = widths[len(widths) // 2]
    for number, row in enumerate(filled):
        if len(row) >= max(0.7 * usual, min(2, usual)) and not (
            row[0].startswith("#") and len(row) != usual
        ):
            if all(re.fullmatch(_NUMBER, cell) for cell in row):
                break
            return number
    raise InputError(f"{path} has no header row. Add one that names each column.")


def _table(
    header: list[str], cells: pd.DataFrame, path: Path, comma_is_decimal: bool
) -> pd.DataFrame:
    names = [" ".join(name.split()) for name in header]
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    filled = cells != ""
    beyond = filled.iloc[:, len(names) :].any(axis=1)
    if beyond.any():
        row = cells[beyond].iloc[0]
        raise InputError(
            f"{path} has a row with more values than the header has names: "
            f"{', '.join(row[:4])}... Put quotes around values that hold the separator."
        )
    names += [""] * (cells.shape[1] - len(names))
    repeats_header = (cells == names).all(axis=1)
    comment = cells.iloc[:, 0].str.startswith("#") & (filled.sum(axis=1) == 1)
    kept = [i for i, name in enumerate(names) if name or filled.iloc[:, i].any()]
    cells = cells.loc[filled.any(axis=1) & ~repeats_header & ~comment].iloc[:, kept]
    columns = [column.reset_index(drop=True) for _, column in cells.items()]
    cells = _without_summaries(pd.concat(_plain_numbers(columns, comma_is_decimal), axis=1), path)
    table = pd.concat([_by_distinct(_typed, column) for _, column in cells.items()], axis=1)
    table.columns = pd.Index([names[i] or f"column_{i + 1}" for i in kept])
    return table


def _by_distinct(convert: Callable[[pd.Series], pd.Series], column: pd.Series) -> pd.Series:
    """Patterns are slow, and a long table repeats its values."""
    codes, distinct = pd.factorize(column)
    return convert(pd.Series(distinct)).take(codes).set_axis(column.index)


def _without_summaries(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop the totals and means below the table, which would pass for plots."""
    while len(cells) > 3 and _summarises(cells.iloc[-1], cells.iloc[:-1]):
        shown = ", ".join([cell for cell in cells.iloc[-1] if cell][:3])
        warn(f"{path} ends in a row that sums up the others ({shown}). It is left out.")
        cells = cells.iloc[:-1]
    return cells


def _summarises(row: pd.Series, above: pd.DataFrame) -> bool:
    column, label = next(iter(row[row != ""].items()))
    if re.fullmatch(_SUMMARY_LABEL, label.lower()) and not (above[column] == label).any():
        return True
    numbers = row[is_number(row)].astype(float)
    for column, value in numbers.items():
        others = above[column][is_number(above[column])].astype(float)
        if np.count_nonzero(others) < 5 or not np.isclose(value, others.sum(), rtol=1e-4):
            return False
    return len(numbers) > 0


def _plain_numbers(columns: list[pd.Series], comma_is_decimal: bool) -> list[pd.Series]:
    """Rewrite numbers with decimal commas or thousands marks, as the whole file shows them.

    Where nothing shows whether 1,234 is a thousand or one, it stays text.
    """

    def fits(column: pd.Series, *patterns: str) -> pd.Series:
        return column.str.fullmatch(f"(?:{'|'.join(patterns)})")

    spellings = _WITH_DECIMAL_COMMA, _WITH_THOUSANDS_COMMA, _WITH_THOUSANDS_POINT
    columns = [column.str.replace("\u2212", "-", regex=False) for column in columns]
    marked = [
        i
        for i, column in enumerate(columns)
        if fits(column.drop_duplicates(), *spellings, _WITH_THOUSANDS_SPACE).any()
        and fits(column, *spellings, _WITH_THOUSANDS_SPACE, _NUMBER).sum()
        > (~is_missing_word(column)).sum() / 2
    ]
    shows_comma = any(
        (fits(columns[i], _WITH_DECIMAL_COMMA) & ~fits(columns[i], _WITH_THOUSANDS_COMMA)).any()
        for i in marked
    )
    shows_point = bool(marked) and any(
        (fits(column, r"[-+]?[\d,]*\.\d+") & ~fits(column, _WITH_THOUSANDS_POINT)).any()
        for column in columns
    )
    for i in marked:
        column = columns[i]
        spaced = fits(column, _WITH_THOUSANDS_SPACE)
        if not shows_point and (shows_comma or comma_is_decimal):
            european = fits(column, _WITH_DECIMAL_COMMA)
            if shows_comma:
                european |= fits(column, _WITH_THOUSANDS_POINT)
            plain = column.str.replace(rf"\.|{_SPACES}", "", regex=True).str.replace(",", ".")
            column = column.mask(european, plain)
        elif shows_point and not shows_comma:
            column = column.mask(fits(column, _WITH_THOUSANDS_COMMA), column.str.replace(",", ""))
        columns[i] = column.mask(spaced, column.str.replace(_SPACES, "", regex=True))
    return columns


def _numbers_merge_labels(text: pd.Series, values: pd.Series) -> bool:
    """Whether there are labels like 1.1 and 1.10, for subplots 1 and 10 of plot 1."""
    dotted = text.str.fullmatch(r"\d+\.[1-9]\d*")
    return bool(dotted.all()) and text.nunique() > values.nunique()


def _typed(text: pd.Series) -> pd.Series:
    """Numbers where every value is one. Identifiers and all else stay text."""
    numeric = is_number(text)
    words = text[~numeric]
    is_text = not is_missing_word(words).all() if numeric.any() else (words != "").any()
    if is_text or text.str.fullmatch(f"(?:{_IDENTIFIER})").any():
        return text.mask(text == "")
    values = text.where(numeric).astype("float64[pyarrow]").astype(float)
    if _numbers_merge_labels(text[numeric], values[numeric]):
        return text.mask(text == "")
    if not text[numeric].str.fullmatch(r"[-+]?\d+").all():
        return values
    return values.astype("int64" if numeric.all() else "Int64")
