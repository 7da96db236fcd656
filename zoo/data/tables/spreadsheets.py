"""CSV and Excel files as people save them, from their bytes to a table."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time
from functools import reduce
from itertools import accumulate, islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from zoo.data.tables.cells import Column, any_fits, may_hold, may_hold_space, with_plain_numbers
from zoo.data.tables.encodings import text_of
from zoo.data.tables.margins import header_row, without_footer, without_units
from zoo.runtime.errors import InputError, listing, warn
from zoo.runtime.tasks import map_on_threads

MOST_COLUMNS = 20_000  # a sheet of Excel has 16,384
_ROWS_TO_INSPECT, _LETTERS_TO_INSPECT, _LETTERS_TO_SNIFF = 200, 1_000_000, 1000
_FEWEST_ROWS_OF_A_SHEET = 6
csv.field_size_limit(2**31 - 1)  # a GIS writes whole outlines into cells


def check_width(count: int, label: object) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{label} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. Give each plot a "
            "row, and keep only the columns that you need."
        )


def read_delimited(path: Path) -> pd.DataFrame:
    text = text_of(path)
    lines = io.StringIO(text[:_LETTERS_TO_INSPECT], newline="").readlines()
    stated = re.fullmatch(r'"?sep=(.)"?\W*', lines[0]) if lines else None
    separator = stated[1] if stated else _separator(lines[:_ROWS_TO_INSPECT], path)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head = [(row, reader.line_num) for row in islice(reader, _ROWS_TO_INSPECT)]
    head = head[bool(stated) :]
    names, end = head[header_row([row for row, _ in head], path)]
    check_width(len(names), path)
    body = text[sum(map(len, lines[:end])) :]
    widths = Counter(len(row) for row, line in head if line > end and row)
    width = max(widths, key=widths.__getitem__, default=len(names))
    if width == len(names) + 1 and _names_its_rows(lines[end - 1], body, separator):
        names = ["", *names]
    columns = _split(body, separator, max(width, len(names)), names, path)
    if '"' in body:
        _check_quotes(columns, separator, path)
    return _table(names, columns, path, separator)


def read_workbook(path: Path) -> pd.DataFrame:
    """The sheet with the most cells, since notes and legends often come first."""
    from python_calamine import CalamineWorkbook

    with path.open("rb") as file:  # by its content, whatever its suffix
        book = CalamineWorkbook.from_filelike(file)
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        for name in book.sheet_names
    }
    chosen = max(sheets, key=lambda name: sum(len(row) - row.count("") for row in sheets[name]))
    rows = [[*map(_as_text, row)] for row in sheets.pop(chosen)]
    header = header_row(rows[:_ROWS_TO_INSPECT], path)
    _check_other_sheets(sheets, chosen, rows[header], path)
    return _table(rows[header], _as_columns(rows[header + 1 :], len(rows[header])), path, "")


def _separator(lines: list[str], path: Path) -> str:
    import clevercsv

    lines = [line.strip("\r\n") + "\n" for line in lines if line.strip() and line[0] != "#"]
    for mark in ",;\t":  # before the slow part
        check_width(len(next(csv.reader(lines, delimiter=mark), ())), path)
    enough = sum(size < _LETTERS_TO_SNIFF for size in accumulate(map(len, lines))) + 2
    dialect = clevercsv.Sniffer().sniff("".join(lines[:enough]), delimiters=[*",;\t| "])
    return (dialect and dialect.delimiter) or ","


def _names_its_rows(header: str, body: str, separator: str) -> bool:
    """R's write.table starts each row with its name, in quotes, and gives those no header."""
    return header.startswith('"') and bool(re.match(rf'\s*"[^"]*"{re.escape(separator)}', body))


def _split(body: str, separator: str, width: int, names: list[str], path: Path) -> list[Any]:
    """Columns of text. Arrow is quick, but takes only rows of one length without padded quotes."""
    quoted = '"' in body
    if separator != " " and not (quoted and f'{separator} "' in body):
        numbers = [*map(str, range(width))]
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                pa.py_buffer(body.encode()),
                pyarrow.csv.ReadOptions(column_names=numbers, block_size=1 << 22),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string())),
            ).columns
    lines = io.StringIO(body, newline="")
    rows = [*map(tuple, csv.reader(lines, delimiter=separator, skipinitialspace=True))]
    for row in (row for row in rows if len(row) != width):
        _check_length(row, names, separator, path)
    return _as_columns(rows, width)


def _check_length(row: Sequence[str], names: list[str], separator: str, path: Path) -> None:
    """Refuse a row whose values may stand in the wrong columns."""
    last = max(place for place, name in enumerate(names) if name.strip())
    if separator == "," and len(row) > len(names) and row[last].strip():
        raise _too_many_values(row, path)
    if separator == " " and len(row) <= last and any(re.match(r"-?\d", cell) for cell in row[1:]):
        raise InputError(
            f"{path} has a row with fewer values than the header has names: {' '.join(row[:4])}... "
            "Write NA for each gap."
        )


def _too_many_values(row: Sequence[str], path: Path) -> InputError:
    return InputError(
        f"{path} has a row with more values than the header has names: {', '.join(row[:4])}... "
        "Put quotes around values that hold the separator."
    )


def _check_quotes(columns: list[Any], separator: str, path: Path) -> None:
    """A quote that is never closed takes the next rows into its cell."""
    mark = re.escape(separator)
    rest = rf"(?:{mark}[^{mark}\r\n]*){{{min(len(columns) - 1, 30)},}}"
    for cells in (each for each in columns if may_hold(each, "\r", "\n")):
        long = cells.filter(pc.or_(*(pc.match_substring(cells, end) for end in "\r\n")))
        for cell in long.to_pylist():
            if any(
                re.search(rest, line) and re.search(r"\d", line) for line in cell.splitlines()[1:]
            ):
                raise InputError(
                    f"{path} has a quote that is not closed, before {cell[:40]!r}. Remove it."
                )


def _as_columns(rows: Sequence[Sequence[str]], width: int) -> list[Any]:
    columns = [cells[1:] for cells in zip_longest([""] * width, *rows, fillvalue="")]
    return [pa.chunked_array([cells], pa.string()) for cells in columns]


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        if abs(value) >= 1e15:  # a workbook keeps 15 digits of a number
            return f"{value:.14E}"
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)


def _check_other_sheets(others: dict[str, Any], chosen: str, names: list[str], path: Path) -> None:
    tables = [name for name, rows in others.items() if len(rows) >= _FEWEST_ROWS_OF_A_SHEET]
    wanted = set(filter(None, names))
    for name in tables:
        if any(wanted <= {*map(_as_text, row)} for row in others[name][:_ROWS_TO_INSPECT]):
            raise InputError(
                f"{path} has the same columns in the sheets {chosen!r} and {name!r}. Save the one "
                "that you mean, or both below each other, as a file of its own."
            )
    if tables:
        warn(f"Of {path}, the sheet {chosen!r} is read, and not {listing(tables, 5)}.")


def _table(header: list[str], cells: list[Any], path: Path, separator: str) -> pd.DataFrame:
    names = [name.strip() for name in header] + [""] * (len(cells) - len(header))
    cells = _without_fillers([*map_on_threads(_trimmed, cells)], names)
    for extra in cells[len(header) :]:
        if (row := pc.index(pc.not_equal(extra, ""), True).as_py()) >= 0:
            raise _too_many_values([each[row].as_py() for each in cells], path)
    columns = [
        Column(_tidy_name(name) or f"column_{place}", each)
        for place, (name, each) in enumerate(zip(names, cells, strict=True), 1)
        if name or any_fits(each, "(?s:.+)")
    ]
    columns = without_units(columns, path)
    [*map_on_threads(lambda each: each.is_numeric, columns)]  # the slow part, which they keep
    columns = without_footer(with_plain_numbers(columns, path, separator), path)
    table = pd.DataFrame(dict(enumerate(map_on_threads(Column.typed, columns))), copy=False)
    return table.set_axis([each.name for each in columns], axis=1)


def _tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(re.sub("[\u200b\ufeff]", "", name).split()))


def _trimmed(cells: Any) -> Any:
    """Without padding, nor the ="007" and '007 that keep a spreadsheet from reading a number."""
    if may_hold_space(cells):
        cells = pc.utf8_trim_whitespace(cells)
    if may_hold(cells, "=", "'"):
        cells = pc.replace_substring_regex(cells, r"""^="(.*)"$|^'([-+=@\d].*)$""", r"\1\2")
    return cells


def _without_fillers(cells: list[Any], names: list[str]) -> list[Any]:
    """Drop empty rows, comments, and the header where joined files repeat it."""
    first = cells[0]
    bare = pc.or_(pc.equal(first, ""), pc.starts_with(first, "#"))
    heading = pc.equal(pc.utf8_ltrim(first, "\ufeff"), names[0])
    if not pc.any(pc.or_(bare, heading)).as_py():
        return cells
    empty = reduce(pc.and_, (pc.equal(each, "") for each in cells[1:]), bare)
    repeated = reduce(pc.and_, map(pc.equal, cells[1:], names[1:], strict=True), heading)
    kept = pc.invert(pc.or_(empty, repeated))
    return [each.filter(kept) for each in cells]
