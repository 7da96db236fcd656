"""From a cube's time stamps to the dates that they stand for."""

import calendar
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.data.cubes.files import Store, Variable
from zoo.runtime.errors import InputError

DAY = np.timedelta64(1, "D")
HOUR = np.timedelta64(1, "h")
SECOND = np.timedelta64(1, "s")
_LONGEST_COMPOSITE = 32  # days


@dataclass(frozen=True)
class TimeAxis:
    """Flat, though forecasts have two dimensions. `bounds` are NaT where the file gives none."""

    variable: Variable
    stamps: np.ndarray
    bounds: np.ndarray


def time_variable(store: Store, field: Variable, spatial: tuple[str, str]) -> Variable | None:
    """Of a forecast's several times, the one that its values hold for."""
    dims = set(field.dims) - set(spatial)
    names = ["valid_time", "time", *field.dims, "date"]
    found = [store.variables[name] for name in names if name in store.variables]
    usable = [each for each in found if set(each.dims) <= dims and _holds_times(each)]
    return max(usable, key=lambda each: len(each.dims), default=None)


def time_axis(store: Store, time: Variable) -> TimeAxis:
    stamps = _decoded(time.read(...).ravel(), time, store.label)
    if np.isnat(stamps).any():
        raise InputError(f"{time.name!r} in {store.label} has empty steps. Export it again.")
    edges = store.variables.get(time.text("bounds") or f"{time.name}_bnds")
    if edges is None or edges.shape != (*time.shape, 2):
        return TimeAxis(time, stamps, np.full((len(stamps), 2), "NaT", stamps.dtype))
    bounds = _decoded(edges.read(...).ravel(), edges if edges.text("units") else time, store.label)
    return TimeAxis(time, stamps, np.sort(bounds.reshape(-1, 2)))


def _holds_times(variable: Variable) -> bool:
    if variable.dtype.kind == "M" or " since " in variable.text("units"):
        return True
    if variable.name.lower() not in ("time", "year", "date") or 0 in variable.shape:
        return False
    values = variable.read(...).ravel()
    if values.dtype.kind in "iuf":
        return bool(((values % 1 == 0) & (values >= 1700) & (values <= 2300)).all())
    return hasattr(values[0], "timetuple")


def _decoded(values: np.ndarray, time: Variable, label: str) -> np.ndarray:
    """To the second, in the calendar of the real world."""
    units, kind = time.text("units"), time.text("calendar").lower() or "standard"
    if values.dtype.kind == "M":
        return values.astype("datetime64[s]")
    if values.dtype.kind == "O":
        return _converted(values, label)
    if " since " not in units:
        return (values.astype(int) - 1970).astype("datetime64[Y]").astype("datetime64[s]")
    import cftime

    unit, origin = units.split(" since ", 1)
    try:
        if not (np.abs(values) < 1e19).all():
            raise ValueError("some steps are empty")
        if months := {"month": 1, "year": 12}.get(unit.lower().rstrip("s")):
            first = _converted(cftime.num2date([0], f"days since {origin}", kind), label)
            later = np.floor(values + 1e-6).astype(int) * months
            return (first.astype("datetime64[M]") + later.astype("timedelta64[M]")).astype(
                "datetime64[s]"
            )
        if unit == "nanoseconds":
            values, units = values // 1000, f"microseconds since {origin}"
        return _converted(cftime.num2date(values, units, kind), label)
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{time.name!r} in {label} cannot be read as {units!r} ({error}). Give it units such "
            "as 'days since 2020-01-01'."
        ) from error


def _converted(times: np.ndarray, label: str) -> np.ndarray:
    """A model's calendar keeps its year, month and day, so one without leap days has holes."""
    parts = np.array([[t.year, t.month, t.day] for t in times], int).reshape(-1, 3)
    months = (12 * (parts[:, 0] - 1970) + parts[:, 1] - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (parts[:, 2] - 1) * DAY
    last = _end(months) - DAY
    if (days > last).any() and len(np.unique(months)) < len(np.unique(parts, axis=0)):
        _, month, day = parts[np.argmax(days > last)]
        raise InputError(
            f"{label} has the calendar {times[0].calendar!r}, with days such as {day} "
            f"{calendar.month_name[month]}. Convert it with xarray's convert_calendar."
        )
    clock = [
        3600 * t.hour + 60 * t.minute + t.second + t.microsecond / 1e6 if hasattr(t, "hour") else 0
        for t in times
    ]
    return np.minimum(days, last) + np.round(clock).astype("timedelta64[s]")


def is_subdaily(stamps: np.ndarray) -> bool:
    """For rising stamps without doubles."""
    return len(stamps) > 1 and bool(np.quantile(np.diff(stamps) / DAY, 0.4, method="lower") < 0.75)


def spans(stamps: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first day of each rising step of a day or more, and the day after its last."""
    if np.isnat(bounds).any() or (bounds[:, 1] - bounds[:, 0] < 23 * HOUR).all():
        days, back = np.unique(stamps.astype("datetime64[D]"), return_inverse=True)
        # Composites are stamped at midnight or noon. Any other hour is that of an overpass.
        is_overpass = (stamps.astype(int) % 43_200 % 43_199 != 0).any()
        starts, ends = _inferred(days, is_overpass)
        return starts[back], ends[back]
    starts, ends = (bounds + 43_199 * SECOND).astype("datetime64[D]").T
    gaps = starts[1:] - ends[:-1]
    if (gaps != 0 * DAY).all() and (gaps == DAY).any() and (ends - starts > DAY).all():
        ends = ends + DAY  # the bounds name the last day, not the one after
    return starts, np.maximum(ends, starts + DAY)


def _inferred(days: np.ndarray, is_overpass: bool) -> tuple[np.ndarray, np.ndarray]:
    if len(days) == 1:
        return days, days + DAY
    gaps = np.diff(days) / DAY
    years, months = days.astype("datetime64[Y]"), days.astype("datetime64[M]")
    in_month = min(np.ptp(days - months), np.ptp(days - _end(months))) / DAY
    for periods, fits in [(years, gaps.min() >= 300), (months, gaps.min() >= 28 and in_month <= 3)]:
        if fits and len(np.unique(periods)) == len(days):
            return periods.astype(days.dtype), _end(periods)
    # Composites start afresh each year, so the gap at its end says nothing of their length.
    inner = gaps[years[1:] == years[:-1]] if len(np.unique(years)) < len(days) else gaps
    step = int(np.median(inner[inner < 1.5 * inner.min()]))
    uneven = np.abs(inner / step - np.round(inner / step)).max() > 0.25
    if is_overpass or uneven or not 1 < step <= _LONGEST_COMPOSITE:
        return days, days + DAY
    if (starts := _modis_starts(days, step)) is not None:
        return starts, np.minimum(starts + step * DAY, _end(years))
    lengths = np.where(gaps < 1.5 * step, gaps, step)
    return days, days + np.append(lengths, step).astype(int) * DAY


def _end(periods: np.ndarray) -> np.ndarray:
    """The day after each month or year."""
    unit, _ = np.datetime_data(periods.dtype)
    return (periods + np.timedelta64(1, unit)).astype("datetime64[D]")  # type: ignore[call-overload]


def _modis_starts(days: np.ndarray, step: int) -> np.ndarray | None:
    """For composites that count from 1 January, stamped at their start, middle or end."""
    day = pd.DatetimeIndex(days).day_of_year.to_numpy() - 1
    phases = set((day % step)[day < 365 // step * step])
    # An even count from any other day has a phase too, so a shift needs more evidence.
    counted = day[0] < step or (np.diff(days) / DAY % step).any()
    # Aqua's 16-day composites start on the middle days of Terra's.
    shifted = {8: [{3}, {4}, {7}], 16: [{7}, {15}]}.get(step, [])
    starts = days - day % step * DAY
    fits = (phases == {0} and step in (4, 8, 16)) or (counted and phases in shifted)
    return starts if fits and len(np.unique(starts)) == len(days) else None
