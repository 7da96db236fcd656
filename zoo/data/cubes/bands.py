"""One band through all files of a cube: its dates, and which steps make up each."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, compress

import numpy as np
import pandas as pd
from rasterio.windows import Window

from zoo.data.cubes.fields import Field
from zoo.data.cubes.times import DAY, HOUR, SECOND, is_subdaily, spans
from zoo.data.dates import Date, span_of
from zoo.data.nodata import Nodata
from zoo.runtime.errors import InputError, listing

LEAST_SHARE_OF_A_DAY = 0.75
# Files from before 2024 do not say which of ERA5's variables are accumulated.
_ACCUMULATED = {
    *("tp", "cp", "lsp", "sf", "smlt", "e", "es", "pev", "ro", "sro", "ssro"),
    *("ssr", "ssrd", "str", "strd", "fdir", "tisr", "tsr", "ttr", "slhf", "sshf"),
}
_ERA5_LAND_CELL = 0.1
_ACCUMULATED_UNITS = ("m", "m of water equivalent", "J m**-2")


class CubeBand:
    """A band without `dates` is constant.

    Attributes
    ----------
    notes
        What the user should know of its steps, with {} for the bands' names.
    is_running
        Whether it accumulates from midnight, as ERA5-Land does. The cube finds that out.
    """

    def __init__(self, fields: Sequence[Field], keep_one_date: bool) -> None:
        self.fields, first = list(fields), fields[0]
        self.label, self.grid = first.name, first.layout.grid
        self.dates: list[Date] = []
        self.notes: list[str] = []
        self.is_running = self.is_accumulated = self._stamps_ends = False
        self.is_categorical = bool({"flag_values", "flag_masks"} & set(first.variable.attrs))
        self._fills = Nodata()
        self._check_files()
        times = [field.time for field in fields if field.time]
        if not times:
            return
        # Of two steps with one stamp, np.unique finds the first.
        stamps = np.concatenate([time.stamps for time in times])
        self._stamps, kept = np.unique(stamps, return_index=True)
        if len(kept) < 2 - keep_one_date:
            return
        if len(kept) < len(stamps):
            self.notes.append("holds some times twice for {}. The first of each is read.")
        self.fields = [field for field in fields if field.time]
        counts = [len(time.stamps) for time in times]
        self._files = np.repeat(np.arange(len(times)), counts)[kept]
        self._steps = np.concatenate([np.arange(count) for count in counts])[kept]
        self._group(np.concatenate([time.bounds for time in times])[kept])

    def fields_at(self, date: Date) -> list[Field]:
        files = np.unique(self._files[self._members(date)]) if self.dates else [0]
        return [self.fields[file] for file in files]

    def read(self, date: Date, window: Window, categorical: bool = False) -> np.ndarray:
        """The mean of the date's steps that have data. Classes come from the middle step."""
        if not self.dates:
            return _mean(self.fields[0].read(np.zeros(1, int), window, self._fills))
        members = self._members(date)
        if categorical or self.is_categorical:
            return next(self._values(members[len(members) // 2 :][:1], window))[0]
        if self.is_running:
            hours = (self._stamps[members[-1]] - date.start.to_datetime64()) / HOUR
            return _mean(self._values(members[-1:], window)) / float(hours)
        return _mean(self._values(members, window))

    def grows_all_day(self) -> bool:
        """Whether amounts rise far more than they fall, on a few days in a strip of the grid."""
        height = min(self.grid.height, 16)
        window = Window(0, (self.grid.height - height) // 2, self.grid.width, height)
        rises = falls = 0.0
        for members in self._groups[:: max(1, len(self.dates) // 3)]:
            steps = [_mean(self._values(step, window)) for step in members[:, None]]
            changes = np.diff(np.abs(steps), axis=0)
            rises, falls = rises + changes[changes > 0].sum(), falls - changes[changes < 0].sum()
        if abs(self.grid.transform.a - _ERA5_LAND_CELL) < 1e-6:
            return rises >= 1.5 * falls
        # A morning's sunshine only rises too, so elsewhere it takes the whole day to tell.
        hours = np.ptp(self._stamps[max(self._groups, key=len)]) / HOUR
        return hours > 20 and rises > 4 * falls

    def _members(self, date: Date) -> np.ndarray:
        return self._groups[bisect_right(self.dates, date.start, key=lambda d: d.start) - 1]

    def _values(self, members: np.ndarray, window: Window) -> Iterator[np.ndarray]:
        files, steps = self._files[members], self._steps[members]
        for file in np.unique(files):
            yield from self.fields[file].read(steps[files == file], window, self._fills)

    def _check_files(self) -> None:
        first = self.fields[0]
        for field in self.fields[1:]:
            both, grid = f"{first.store.label} and {field.store.label}", field.layout.grid
            if grid != self.grid and (
                grid.whole != self.grid.whole or grid.offset_in(self.grid) != (0, 0)
            ):
                raise InputError(
                    f"{both} hold {self.label!r} on different grids. Give files of one area."
                )
            if len(units := {each.variable.text("units") for each in (first, field)} - {""}) > 1:
                raise InputError(
                    f"{both} hold {self.label!r} in different units, {listing(sorted(units))}. "
                    "Convert one of them."
                )

    def _group(self, bounds: np.ndarray) -> None:
        subdaily = is_subdaily(self._stamps)
        if subdaily:
            starts = self._days(bounds)
            ends = starts + DAY
        else:
            starts, ends = spans(self._stamps, bounds)
        days, firsts, back, counts = np.unique(
            starts, return_index=True, return_inverse=True, return_counts=True
        )
        groups = np.split(np.argsort(back, kind="stable"), np.cumsum(counts)[:-1])
        ends = np.minimum(ends[firsts], np.append(days[1:], ends.max()))
        dates = list(map(Date, pd.DatetimeIndex(days), pd.DatetimeIndex(ends), strict=True))
        usual = np.sort(counts)[len(counts) // 2] if subdaily else 1
        kept = counts >= LEAST_SHARE_OF_A_DAY * usual
        short = counts < usual
        if self._stamps_ends:  # files run from 00:00 to 23:00, so their ends are always short
            short[0] &= counts[0] > 1
            short[-1] &= counts[-1] < usual - 1 or not kept[-1]
        for which, fate in [
            (short & ~kept, "is left out"),
            (short & kept, "takes the others' mean"),
        ]:
            if which.any():
                named = span_of(list(compress(dates, which)))
                self.notes.append(f"lacks steps of {{}} on {named}. Such a day {fate}.")
        self.dates, self._groups = list(compress(dates, kept)), list(compress(groups, kept))

    def _days(self, bounds: np.ndarray) -> np.ndarray:
        """The UTC day of each step. What is summed over an hour is stamped at its end."""
        if not np.isnat(bounds).any():
            return (bounds[:, 0] + (bounds[:, 1] - bounds[:, 0]) // 2).astype("datetime64[D]")
        variable = self.fields[0].variable
        kind = variable.text("GRIB_stepType")
        listed = variable.name in _ACCUMULATED and variable.text("units") in _ACCUMULATED_UNITS
        self.is_accumulated = kind == "accum" or listed
        self._stamps_ends = self.is_accumulated or kind in ("avg", "max", "min")
        return (self._stamps - SECOND * int(self._stamps_ends)).astype("datetime64[D]")


def _mean(parts: Iterator[np.ndarray]) -> np.ndarray:
    """Over the first axis of all parts, without NaN."""
    first, second = next(parts), next(parts, None)
    if second is None and len(first) == 1:
        return first[0]
    total, count = np.zeros(first.shape[1:]), np.zeros(first.shape[1:])
    for part in chain([first], [] if second is None else [second], parts):
        summed = part.sum(axis=0, dtype=float)
        if np.isnan(summed).any():
            known = ~np.isnan(part)
            total += part.sum(axis=0, dtype=float, where=known)
            count += known.sum(axis=0)
        else:
            total += summed
            count += len(part)
    with np.errstate(invalid="ignore"):
        return (total / count).astype(first.dtype)
