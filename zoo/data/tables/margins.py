"""What people put around a table: titles and units above it, totals and notes below."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.tables.cells import LIKE_A_NUMBER, MISSING, NUMBER, Column
from zoo.runtime.errors import InputError, warn

_SUM_LABEL = r"(?:grand )?totals?|sum|summe|gesamt(?:ergebnis)?|somme|合计|总计"
_SUMMARY_LABEL = re.compile(
    rf"(?:{_SUM_LABEL}|suma|soma|mean|average|avg|mittel(?:wert)?|moyenne|promedio|m[eé]dia|median"
    r"|sd|std|stdev|min(?:imum)?|max(?:imum)?|count|n|平均值?)[.:]?",
    re.IGNORECASE,
)
_MOST_ROWS_ABOVE, _MOST_ROWS_BELOW, _ROWS_TO_COMPARE = 3, 40, 200
_FEWEST_ROWS = 3
_is_number, _is_missing = re.compile(NUMBER).fullmatch, re.compile(MISSING).fullmatch
_is_like_a_number = re.compile(rf"(?!1/\D){LIKE_A_NUMBER}").fullmatch  # 1/ha is a unit


def header_row(rows: Sequence[Sequence[str]], path: Path) -> int:
    """Which of the first rows names the columns. Titles are emptier than the table."""
    filled = {n: [*filter(None, map(str.strip, row))] for n, row in enumerate(rows)}
    filled = {number: row for number, row in filled.items() if row}
    if not filled:
        raise InputError(f"{path} holds no table. Save it as CSV, with a header row.")
    widths = sorted(len(row) for row in filled.values() if not row[0].startswith("#")) or [1]
    usual = widths[len(widths) // 2]
    full = [
        number
        for number, row in filled.items()
        if len(row) >= max(min(0.7 * usual, usual - 1), min(2, usual))
        and not (row[0].startswith("#") and len(row) < usual)
        and not row[0].endswith(":")
    ]
    if not full or all(map(_is_number, filled[full[0]])):
        raise InputError(f"{path} has no header row. Add one that names each column.")

    def is_words(number: int) -> bool:
        return not any(_is_like_a_number(cell) or _is_missing(cell) for cell in filled[number])

    # A wide title, or a row that groups the columns, has fewer names than the header below it.
    data = next((place for place, n in enumerate(full[1:], 1) if not is_words(n)), 1)
    candidates = full[: data if data <= _MOST_ROWS_ABOVE else 1]
    return max(candidates, key=lambda n: (len(set(filled[n])), is_words(n)))


def without_units(columns: list[Column], path: Path) -> list[Column]:
    """Drop the rows under the header that have words, and no number, above the numbers."""
    for _ in range(_MOST_ROWS_ABOVE):
        first = [each.cells[0].as_py() for each in columns if len(each.cells) > _FEWEST_ROWS]
        words = [bool(not _is_missing(cell) and not _is_like_a_number(cell)) for cell in first]
        if not any(words) or any(map(_is_like_a_number, first)):
            break
        numeric = [word for word, each in zip(words, columns, strict=True) if each.is_numeric]
        if not any(numeric):
            break
        warn(f"{path} has a row of units under its header ({_shown(first)}). It is left out.")
        columns = [each.holding(each.cells[1:]) for each in columns]
    return columns


def without_footer(columns: list[Column], path: Path) -> list[Column]:
    """Drop the totals, means and notes below the table, which would pass for plots."""
    count = len(columns[0].cells)
    start = max(_FEWEST_ROWS, count - _MOST_ROWS_BELOW)
    last = [*zip(*(each.cells[start:].to_pylist() for each in columns), strict=True)]
    while last:
        row, above = last.pop(), start + len(last)
        # One summary is no part of the next.
        data = above - next((n for n, r in enumerate(last[::-1]) if not _has_label(r)), len(last))
        if _is_note(row, columns, min(above, max(start, _FEWEST_ROWS))):
            warn(f"{path} ends in a note ({_shown(row)}). It is left out.")
        elif _summarises(row, columns, data):
            warn(f"{path} ends in a row that sums up the others ({_shown(row)}). It is left out.")
        else:
            break
        count = above
    return [each.first(count) for each in columns]


def _shown(row: Sequence[str]) -> str:
    return ", ".join([cell[:40] for cell in row if cell][:3])


def _first_filled(row: Sequence[str]) -> tuple[int, str]:
    return next((place, cell) for place, cell in enumerate(row) if cell)


def _has_label(row: Sequence[str]) -> bool:
    return bool(_SUMMARY_LABEL.fullmatch(_first_filled(row)[1]))


def _is_note(row: Sequence[str], columns: list[Column], data: int) -> bool:
    """A row that is mostly empty, and starts with more words than its column has."""
    place, text = _first_filled(row)
    filled = sum(map(bool, row))
    if len(row) == 1 or filled > max(1, len(row) / 2) or _is_missing(text) or _has_label(row):
        return False
    if ":" not in text and any(map(_is_number, row)):  # a plot with few values
        return False
    usual = columns[place].first(min(data, _ROWS_TO_COMPARE))
    if usual.is_numeric and filled == 1 and not _is_like_a_number(text):
        return True
    return len(text.split()) > max(1, *(len(cell.split()) for cell in usual.cells.to_pylist()))


def _summarises(row: Sequence[str], columns: list[Column], data: int) -> bool:
    place, label = _first_filled(row)
    numbers = [(float(c), each) for c, each in zip(row, columns, strict=True) if _is_number(c)]
    if _has_label(row):
        if columns[place].cells[:data].index(label).as_py() >= 0:
            return False
        # Max is also a surveyor, and SD a state, so the numbers must bear the label out.
        return (
            not numbers
            or bool(re.fullmatch(f"(?:{_SUM_LABEL}):?", label.lower()))
            or any(_is_statistic(value, each.first(data).numbers()) for value, each in numbers)
        )
    unnamed = place > 0 and len(numbers) > 1
    return bool(numbers) and all(
        _is_sum(value, each.first(data), or_mean=unnamed) for value, each in numbers
    )


def _is_statistic(value: float, others: np.ndarray) -> bool:
    if len(others) < 2:
        return False
    middle = others.mean(), np.median(others), others.std(), others.std(ddof=1)
    statistics = [*middle, others.sum(), others.min(), others.max(), len(others)]
    return bool(np.isclose(value, statistics, rtol=0.02).any() or value in np.round(middle))


def _is_sum(value: float, column: Column, or_mean: bool) -> bool:
    others = column.numbers()
    if np.count_nonzero(others) < 5:
        return False
    expected = [others.sum(), *[others.mean()] * bool(or_mean and np.ptp(others))]
    return bool(np.isclose(value, expected, rtol=1e-4).any())
