"""Columns of text cells: which hold numbers, and how the file spells those."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zoo.runtime.errors import InputError

_MISSING_WORDS = (
    r"n/?a|n\.a\.?|-?nan|nat|null|none|nil|<na>|no ?data|missing|n/?d|n\.d\.|k\.a\."
    r"|-{1,3}|[–—?.]|\\n"
)
# Spreadsheets' errors in any language, such as #DIV/0!, #WERT! and #N/D, and LibreOffice's Err:502.
_ERRORS = r"#\S+[!?]|#n[/.]?[advb]|#+|err:\d+"
MISSING = f"(?i:|{_MISSING_WORDS}|{_ERRORS})"
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?[iI]nf(?:inity)?"
LIKE_A_NUMBER = r"[-+−<>~$€£ ]*[.,]?\d.*"
# What Excel leaves of a long identifier that it took for a number.
ROUNDED_BY_EXCEL = r"\d[.,]\d{1,14}E\+1[5-9]|\d[.,]\d{1,5}E\+1[1-4]"
LONG_NUMBER = r"[-+]?\d{16,}"  # more digits than a float holds

_SPACES = "[ \u00a0\u2009\u202f'\u2019]"
_FIRST_GROUP = r"[-+]?[1-9]\d{0,2}"
_DECIMAL_COMMA = rf"(?:[-+]?\d*|{_FIRST_GROUP}(?:(?:\.|{_SPACES})\d{{3}})+),\d+(?:[eE][-+]?\d+)?"
_THOUSANDS_COMMA = rf"{_FIRST_GROUP}(?:,\d{{3}})+(?:\.\d+)?"
_THOUSANDS_POINT = rf"{_FIRST_GROUP}(?:\.\d{{3}})+"
_THOUSANDS_SPACE = rf"{_FIRST_GROUP}(?:{_SPACES}\d{{3}})+(?:\.\d+)?"
_SHOWS_COMMA = rf"{_DECIMAL_COMMA}|{_THOUSANDS_POINT}\.\d{{3}}"
_MILLIONS_COMMA = rf"{_FIRST_GROUP}(?:,\d{{3}}){{2,}}"
_SHOWS_POINT = rf"[-+]?(?:[\d,]|{_SPACES})*\.\d+|{_MILLIONS_COMMA}"
_IDENTIFIER = rf"0\d[\d.]*|{LONG_NUMBER}|\d+[eE]\d+|{ROUNDED_BY_EXCEL}"
_SAMPLE = 300


def fits(cells: Any, *patterns: str) -> Any:
    """Which of an Arrow array's cells are wholly one of the patterns."""
    return pc.match_substring_regex(cells, f"^(?:{'|'.join(patterns)})$")


def any_fits(cells: Any, pattern: str, unless: str | None = None) -> bool:
    for part in (cells[:_SAMPLE], cells[_SAMPLE:]):  # the first few mostly decide it
        found = part.filter(fits(part, pattern))
        if len(found) and not (unless and _all(fits(found, unless))):
            return True
    return False


def may_hold(cells: Any, *marks: str) -> bool:
    """A quick look at the bytes behind a chunked array. A slice has those of the whole."""
    stored = (bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)
    return any(mark.encode() in data for data in stored for mark in marks)


def may_hold_space(cells: Any) -> bool:
    """Likewise. The bytes of all but ASCII are negative here, so they count too."""
    stored = (np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in cells.chunks)
    return any(data.min(initial=127) <= ord(" ") for data in stored)


def is_missing_word(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(MISSING).fillna(True).astype(bool)


def is_number(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?:{NUMBER})").fillna(False).astype(bool)


@dataclass(frozen=True)
class Column:
    """`cells` is a chunked Arrow array of trimmed text."""

    name: str
    cells: Any

    @cached_property
    def plain(self) -> Any:
        """The values if each is a plain number or a usual gap, else None. It needs no pattern."""
        gaps = pc.equal(pc.binary_length(self.cells), 0)
        if may_hold(self.cells, "N"):
            gaps = pc.or_(gaps, pc.equal(self.cells, "NA"))
        return _cast(self.cells, pa.float64(), gaps)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most values are numbers, in whatever spelling."""
        if self.plain is not None:
            return self.plain.null_count < len(self.plain)
        sample = _spread(self.cells.filter(pc.not_equal(self.cells, "")))
        sample = pc.replace_substring(sample.filter(pc.invert(fits(sample, MISSING))), "−", "-")
        spellings = NUMBER, _DECIMAL_COMMA, _THOUSANDS_COMMA, _THOUSANDS_POINT, _THOUSANDS_SPACE
        return (pc.sum(fits(sample, *spellings)).as_py() or 0) > len(sample) / 2

    def holding(self, cells: Any) -> Column:
        return Column(self.name, cells)

    def first(self, count: int) -> Column:
        if count == len(self.cells):
            return self
        shorter = self.holding(self.cells[:count])
        if self.plain is not None:  # saves casting them again
            vars(shorter)["plain"] = self.plain[:count]
        return shorter

    def numbers(self) -> np.ndarray:
        """The cells that are plain numbers."""
        if self.plain is not None:
            return self.plain.drop_null().to_numpy()
        return self.cells.filter(fits(self.cells, NUMBER)).cast(pa.float64()).to_numpy()

    def typed(self) -> Any:
        """Numbers where every value is one. Identifiers and all else stay text."""
        values = self.plain
        if values is None and (self.is_numeric or _all(fits(_spread(self.cells), MISSING))):
            values = _cast(self.cells, pa.float64(), fits(self.cells, MISSING))
        filled = pc.not_equal(self.cells, "")
        only_words = values is not None and values.null_count == len(values) and _any(filled)
        if values is None or only_words or self._holds_identifiers(values):
            return pd.array(pc.if_else(filled, self.cells, None), dtype="string[pyarrow]")
        if (whole := _cast(self.cells, pa.int64(), pc.is_null(values))) is None:
            return values.to_numpy().copy()
        return (
            pd.Int64Dtype().__from_arrow__(whole) if whole.null_count else whole.to_numpy().copy()
        )

    def _holds_identifiers(self, values: Any) -> bool:
        if _all(pc.equal(pc.floor(values), values)):
            return any_fits(self.cells, _IDENTIFIER)
        sample = _spread(self.cells)
        if any_fits(sample, _IDENTIFIER):
            return True
        # Labels like 1.1 and 1.10 are subplots 1 and 10 of plot 1.
        if not _all(fits(sample, r"\d+\.[1-9]\d*", MISSING)):
            return False
        labels = self.cells.filter(pc.is_valid(values))
        return bool(
            _any(pc.ends_with(labels, "0"))
            and pc.count_distinct(labels).as_py() > pc.count_distinct(values).as_py()
        )


def with_plain_numbers(columns: Sequence[Column], path: Path, separator: str) -> list[Column]:
    """Rewrite numbers with decimal commas or thousands marks, as the whole file shows them.

    Where nothing shows whether 1,234 is a thousand or one, it stays text.
    """
    marked = [each.plain is None and each.is_numeric for each in columns]
    if not (any(marked) or separator == ";"):
        return [*columns]
    columns = [
        each.holding(pc.replace_substring(each.cells, "−", "-"))
        if is_marked and may_hold(each.cells, "−")
        else each
        for each, is_marked in zip(columns, marked, strict=True)
    ]
    numeric = [each for each in columns if each.is_numeric]
    comma = any(
        any_fits(c.cells, _SHOWS_COMMA, _THOUSANDS_COMMA) for c in numeric if c.plain is None
    )
    point = any(_shows_point(each.cells) for each in numeric)

    def rewritten(column: Column) -> Column:
        if not point and (comma or separator == ";"):
            column = _with_decimal_point(column, points_group=comma)
        if comma == point and (comma or separator == ";"):
            _check_points(column, path)
        if column.plain is not None:
            return column
        cells = column.cells
        if point and not comma:
            cells = _without(cells, ",", _THOUSANDS_COMMA)
        return column.holding(_without(cells, _SPACES, _THOUSANDS_SPACE))

    return [rewritten(each) if each.is_numeric else each for each in columns]


def _shows_point(cells: Any) -> bool:
    if may_hold(cells, "."):
        return any_fits(cells, _SHOWS_POINT, _THOUSANDS_POINT)
    return may_hold(cells, ",") and any_fits(cells, _MILLIONS_COMMA)


def _with_decimal_point(column: Column, points_group: bool) -> Column:
    cells = column.cells
    if not may_hold(cells, "."):
        if column.plain is not None:
            return column
        if (simple := column.holding(_commas_as_points(cells))).plain is not None:
            return simple
    spelled = fits(cells, _DECIMAL_COMMA, *[_THOUSANDS_POINT] * points_group)
    bare = pc.replace_substring_regex(cells, rf"\.|{_SPACES}", "")
    return column.holding(pc.if_else(spelled, pc.replace_substring(bare, ",", "."), cells))


def _check_points(column: Column, path: Path) -> None:
    """Refuse 987 beside 1.234, in a file that may use the point to mark thousands."""
    cells = column.cells
    if not may_hold(cells, ".") or _shows_point(cells) or not any_fits(cells, _FIRST_GROUP):
        return
    if len(doubtful := cells.filter(fits(cells, _THOUSANDS_POINT))):
        raise InputError(
            f"{path}: column {column.name!r} holds {doubtful[0].as_py()!r}, and the file does not "
            "show whether that point marks thousands or decimals. Save it without thousands marks, "
            "or as .xlsx."
        )


def _without(cells: Any, mark: str, spelling: str) -> Any:
    if not _any(spelled := fits(cells, spelling)):
        return cells
    return pc.if_else(spelled, pc.replace_substring_regex(cells, mark, ""), cells)


def _any(flags: Any) -> bool:
    return pc.any(flags, min_count=0).as_py()


def _all(flags: Any) -> bool:
    return pc.all(flags, min_count=0).as_py()


def _spread(cells: Any) -> Any:
    """Some cells from the start, the middle and the end."""
    if len(cells) <= 3 * _SAMPLE:
        return cells
    starts = 0, len(cells) // 2, len(cells) - _SAMPLE
    return pa.chunked_array([c for at in starts for c in cells[at : at + _SAMPLE].chunks])


def _commas_as_points(cells: Any) -> Any:
    """On the bytes themselves, which is several times quicker than cell by cell."""
    chunks = []
    for chunk in cells.chunks:
        valid, offsets, data = chunk.buffers()
        buffers = [valid, offsets, pa.py_buffer(bytes(data or b"").replace(b",", b"."))]
        chunks.append(pa.Array.from_buffers(chunk.type, len(chunk), buffers, offset=chunk.offset))
    return pa.chunked_array(chunks, cells.type)


def _cast(cells: Any, kind: Any, gaps: Any) -> Any:
    cells = pc.if_else(gaps, None, cells) if _any(gaps) else cells
    with suppress(pa.ArrowInvalid):
        _spread(cells).cast(kind)  # a cast is slow to fail
        return cells.cast(kind)
    return None
