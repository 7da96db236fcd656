"""Numbers as people read them, the same on the page and in the terminal."""

import math
from typing import Any

_SCALES = ((1e12, "trillion"), (1e9, "billion"), (1e6, "million"))
_DURATIONS = ((86_400, "days"), (3600, "h"), (60, "min"))


def number(value: Any, digits: int = 4, like: float | None = None) -> str:
    """With so many significant digits, or with the decimals that would give `like` as many."""
    if value is None or not math.isfinite(value):
        return "–"
    size = abs(value if like is None else like)
    decimals = digits - 1 - math.floor(math.log10(size)) if 0 < size < math.inf else 0
    return f"{round(value, decimals) + 0.0:,.{min(max(decimals, 0), 12)}f}"


def scaled(size: float, unit: Any) -> tuple[float, str]:
    """A divisor for numbers up to this size, and their unit after it, such as "million Mg"."""
    factor, word = next(((f, word) for f, word in _SCALES if size >= f), (1, ""))
    return factor, f"{word} {unit if isinstance(unit, str) else ''}".strip()


def amount(value: float, unit: Any) -> str:
    factor, unit = scaled(abs(value), unit)
    return f"{number(value / factor)} {unit}".strip()


def size_of(n_bytes: float) -> str:
    n_bytes = float(f"{n_bytes:.2g}")
    power = min(int(math.log10(max(n_bytes, 1000))) // 3, 5)
    return f"{number(n_bytes / 1000**power, 2)} {'kMGTP'[power - 1]}B"


def duration(seconds: float) -> str:
    factor, unit = next(((f, unit) for f, unit in _DURATIONS if seconds >= 1.6 * f), (1, "s"))
    return f"{number(seconds / factor, 2, max(seconds / factor, 1))} {unit}"


def with_interval(row: Any, column: str) -> str:
    """From a row of totals, as in "29.7 billion Mg (90% interval: 29.4 to 30.1)"."""
    value, lower, upper = (row[column + end] for end in ("", "_lower", "_upper"))
    unit = row["mean_unit" if column.endswith("mean") else "total_unit"]
    factor, unit = scaled(abs(value), unit)
    # An offset such as 400 ppm must not hide the interval.
    like = min(abs(value), 100 * (upper - lower)) if upper > lower else value
    middle, low, high = (number(each / factor, 4, like / factor) for each in (value, lower, upper))
    text = f"{middle} {unit}".strip()
    if not math.isfinite(lower):
        return text
    return f"{text} ({100 * row['level']:g}% interval: {low} to {high})"
