"""Values that stand for "no data": those the user declares, and well-known undeclared ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from zoo.data.names import find_name
from zoo.runtime.errors import InputError, choices, warn

USUAL_FILLS = (-9999, -32767, -32768, -99999, -999999, -2147483648)
UINT16_FILL = 65535
# Real in some data, such as decibels × 100, so fills only if no other value comes half as far.
LONE_FILLS = (-999, UINT16_FILL)
# netCDF's default fill (1e37), the ends of float32 and float64, and the infinities.
HUGE = 1e36
_ROUNDING = 4 * float(np.finfo(np.float32).eps)


@dataclass
class Nodata:
    """Turns fill values into NaN, by one rule for table columns and raster bands.

    Attributes
    ----------
    declared
        For each name, the values that mean no data. The key None holds those for every name.
        A NaN among them (typed as `none`) says that the usual fills are real values there.
    reported
        The names whose undeclared fills the user has been told of.
    """

    declared: dict[str | None, list[float]] = field(default_factory=dict)
    reported: set[str] = field(default_factory=set)

    @classmethod
    def parse(cls, entries: Iterable[str | float]) -> Nodata:
        """From entries like `-9999`, `elevation=0` and `ndvi=none`."""
        declared: dict[str | None, list[float]] = {}
        for entry in [entries] if isinstance(entries, str | int | float) else entries:
            name, _, text = str(entry).rpartition("=")
            try:
                value = np.nan if text.strip().lower() == "none" else float(text)
            except ValueError:
                raise InputError(
                    f"--nodata {entry!r} is not understood. Give a number, NAME=NUMBER or none."
                ) from None
            declared.setdefault(name.strip() or None, []).append(value)
        return cls(declared)

    def bound_to(self, names: Sequence[str]) -> Nodata:
        """With its names as they are spelled among these, which must hold them all."""
        declared: dict[str | None, list[float]] = {}
        for name, values in self.declared.items():
            if (found := find_name(name, names)) is None and name:
                raise InputError(
                    f"--nodata names no band or column: {name!r}. {choices(name, names)}"
                )
            declared.setdefault(found, []).extend(values)
        return Nodata(declared)

    @property
    def names(self) -> list[str]:
        return [name for name in self.declared if name]

    @property
    def entries(self) -> list[str]:
        return [f"{name or ''}={v}" for name, values in self.declared.items() for v in values]

    def for_target(self) -> Nodata:
        """Without bare values of 0 or more: `--nodata 0` must not drop the treeless plots."""
        bare = [value for value in self.declared.get(None, []) if not value >= 0]
        return Nodata({**self.declared, None: bare})

    def missing(
        self, raw: np.ndarray, name: str, owner: str, tagged: float | None = None
    ) -> np.ndarray | None:
        """Which of the stored values stand for no data, or None if none does. NaN is left be."""
        if raw.size == 0:
            return None
        low, high = float(np.fmin.reduce(raw, axis=None)), float(np.fmax.reduce(raw, axis=None))
        declared = [*self.declared.get(None, []), *self.declared.get(name, [])]
        guessed: list[float] = []
        if not np.isnan(declared).any():
            guessed = [*USUAL_FILLS, *([UINT16_FILL] if raw.dtype == np.uint16 else [])]
            guessed += [fill for fill in LONE_FILLS if low <= fill <= high and _is_lone(fill, raw)]
        declared += [] if tagged is None else [tagged]

        found = []
        for value in dict.fromkeys([*declared, *guessed]):
            if raw.dtype == np.float32 and abs(value) < HUGE:
                value = float(np.float32(value))
            if low <= value <= high and (hits := raw == _comparable(value, raw)).any():
                found.append(hits)
                if value in guessed and value not in declared:
                    self._report(name, owner, value)
        if tagged and raw.dtype.kind == "f" and abs(tagged) < HUGE:
            # As in GDAL, since the tag or the cells may have been rounded to float32.
            below, above = tagged - abs(tagged) * _ROUNDING, tagged + abs(tagged) * _ROUNDING
            if low <= above and high >= below:
                found.append((raw >= below) & (raw <= above))
        if low <= -HUGE or high >= HUGE:
            found.append(np.abs(raw) >= HUGE)
            if not any(abs(value) >= HUGE for value in declared):
                self._report(name, owner, low if low <= -HUGE else high)
        return np.logical_or.reduce(found) if found else None

    def _report(self, name: str, owner: str, value: float) -> None:
        if name not in self.reported:
            self.reported.add(name)
            warn(
                f"{name!r} in {owner} holds {value:.10g}, which is not declared as nodata. It is "
                f"read as missing. Confirm that with --nodata {name}={value:.10g}, or pass "
                f"--nodata {name}=none if it is a real value."
            )


def _is_lone(fill: int, raw: np.ndarray) -> bool:
    far = raw[raw < fill // 2] if fill < 0 else raw[raw > fill // 2]
    return bool(np.isin(far, [fill, *USUAL_FILLS]).all())


def _comparable(value: float, raw: np.ndarray) -> float:
    """An int for integer arrays, which NumPy would otherwise copy to float64 to compare."""
    if raw.dtype.kind in "iu" and value == int(value):
        return min(int(value), np.iinfo(raw.dtype).max)  # a float rounds the largest int64 up
    return value
