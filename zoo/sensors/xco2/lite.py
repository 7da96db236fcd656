"""One Lite file: what each rule removes from it, and the daily cell sums of the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError
from zoo.sensors.area import Area
from zoo.sensors.granules import Granule, Kind
from zoo.sensors.xco2.cells import Lattice, Sums
from zoo.sensors.xco2.variables import ALL, DAY, Rows, Variables

LITE = Kind("OCO-2 or OCO-3 Lite files", (".nc4", ".nc", ".h5"))
# Each word's place is its code in the file.
MODES = ("nadir", "glint", "target", "transition", "area-map")
SURFACES = ("land", "water", "inland-water", "mixed")
_FLAG = "xco2_quality_flag"


@dataclass(frozen=True)
class Request:
    """`days` are the first and the last since 1970. No `modes` or `surfaces` means all."""

    area: Area
    days: tuple[float, float]
    scale: str
    lattice: Lattice
    modes: Sequence[int]
    surfaces: Sequence[int]
    keep_flagged: bool


@dataclass
class Reading:
    """What a file gave. Its `days` and `span`, in seconds, are of the soundings asked for.

    `build` is the product's version as a number, such as 11210, or 0 if the file does not say.
    """

    granule: Granule
    is_lite: bool = False
    satellite: str = ""
    build: int = 0
    size: int = 0
    removed: dict[str, int] = field(default_factory=dict)
    days: frozenset[int] = frozenset()
    span: tuple[float, float] = (np.inf, -np.inf)
    sums: Sums | None = None
    is_unflagged: bool = False

    def replaces(self, other: Reading) -> bool:
        """Whether it is a newer version of some of the other's days."""
        newer = self.satellite == other.satellite and self.build > other.build > 0
        return newer and not self.days.isdisjoint(other.days)

    def overlaps(self, other: Reading) -> bool:
        at_once = self.span[0] <= other.span[1] and other.span[0] <= self.span[1]
        return at_once and self.satellite == other.satellite


@dataclass(frozen=True)
class Task:
    """A file, with the days that newer versions replace, and the files that it may repeat."""

    granule: Granule
    replaced: Sequence[int] = ()
    rivals: Sequence[Granule] = ()


class _Sieve:
    """The soundings that are left, within the rows that are worth reading."""

    def __init__(self, reading: Reading) -> None:
        self._removed, self._left = reading.removed, reading.size
        self.rows: Rows = ALL
        self.kept = np.ones(reading.size, bool)

    def keep(self, rule: str, passing: np.ndarray) -> bool:
        """Whether any is left."""
        self.kept &= passing
        left = int(np.count_nonzero(self.kept))
        self._removed[rule], self._left = self._left - left, left
        return left > 0

    def narrow(self) -> None:
        if self._left < len(self.kept):
            self.rows, self.kept = np.flatnonzero(self.kept), np.ones(self._left, bool)


def read_lite(request: Request, task: Task) -> Reading:
    reading = Reading(task.granule)
    with task.granule.open() as opened:
        file = Variables(opened, str(task.granule))
        if (names := _position_names(file)) is None or not file.is_list(
            file.find("xco2", "xco2_x2019", "xco2_x2007")
        ):
            return reading
        reading.is_lite = True
        reading.satellite, reading.build = _origin(task.granule.name, file)
        value = file.xco2_name(request.scale)
        lon, lat = map(file.numbers, names)
        reading.size = len(lon)
        sieve = _Sieve(reading)
        if not sieve.keep("no position", (np.abs(lat) <= 90) & (lon >= -180) & (lon <= 360)):
            return reading
        if request.area != Area():
            wrapped = np.where(lon > 180, lon - 360, lon)
            if not sieve.keep("area", request.area.contains(wrapped, lat)):
                return reading
        sieve.narrow()
        rows = sieve.rows
        lon, lat, seconds = lon[rows], lat[rows], file.seconds(rows)
        days = np.floor(seconds / DAY)
        sieve.keep("no time", ~np.isnan(days))
        if not sieve.keep("dates", (days >= request.days[0]) & (days <= request.days[1])):
            return reading
        times = seconds if sieve.kept.all() else seconds[sieve.kept]
        reading.span = times.min(), times.max()
        first, last = (int(each // DAY) for each in reading.span)
        reading.days = frozenset([first] if first == last else np.unique(times // DAY).tolist())
        if task.replaced:
            sieve.keep("older version", ~np.isin(days, task.replaced))
        if task.rivals or _share_a_place(lon, lat):
            sieve.keep("repeated", _first_seen(file, rows, task.rivals))
        _judge(file, request, sieve, reading)
        xco2, factor = file.ppm(value, rows)
        if sieve.keep("no value", ~np.isnan(xco2)):
            left = np.flatnonzero(sieve.kept)
            uncertainty = np.full(len(left), np.nan)
            if file.find("xco2_uncertainty"):
                uncertainty = file.numbers("xco2_uncertainty", rows)[left] * factor
            keys = request.lattice.keys(days[left], lon[left], lat[left])
            reading.sums = Sums.of(keys, xco2[left], uncertainty)
    return reading


def _position_names(file: Variables) -> tuple[str, str] | None:
    """As NASA has them, or OpenGHG."""
    lon, lat = file.find("longitude", "lon"), file.find("latitude", "lat")
    return (lon, lat) if lon and lat else None


def _origin(name: str, file: Variables) -> tuple[str, int]:
    """The satellite and the build: from the file's name or, if that was changed, from within."""
    clues = " ".join([name, *map(file.text, ("input_file", "CollectionLabel", "Platform"))])
    satellite = re.search(r"oco-?([23])", clues, re.IGNORECASE)
    build = re.search(r"_B(\d{4,5})", f"{clues} _{file.text('BuildId').replace('.', '')}")
    return f"OCO-{satellite[1] if satellite else 2}", int(build[1]) if build else 0


def _judge(file: Variables, request: Request, sieve: _Sieve, reading: Reading) -> None:
    if not request.keep_flagged:
        if file.find(_FLAG):
            sieve.keep("quality flag", file.stored(_FLAG, sieve.rows) == 0)
        elif file.find("lon"):  # OpenGHG's layout, which keeps no flag
            reading.is_unflagged = True
        else:
            raise InputError(
                f"{file.label} lacks {_FLAG!r}, so good soundings cannot be told from bad ones. "
                "Download it with all its variables, or pass --keep-flagged."
            )
    for rule, variable, codes in [
        ("mode", "operation_mode", request.modes),
        ("surface", "land_water_indicator", request.surfaces),
    ]:
        if codes:  # subsetting services flatten the groups
            if not (name := file.find(f"Sounding/{variable}", f"Sounding_{variable}", variable)):
                raise InputError(
                    f"{file.label} lacks 'Sounding/{variable}'. Download it with all its "
                    f"variables, or leave out --{rule}."
                )
            sieve.keep(rule, np.isin(file.stored(name, sieve.rows), codes))


def _share_a_place(lon: np.ndarray, lat: np.ndarray) -> bool:
    """If none do, none is there twice. That is quicker to tell than to read their numbers."""
    marks = lat.astype(float) * (1000 * np.pi) + lon
    marks.sort()
    return bool((marks[1:] == marks[:-1]).any())


def _first_seen(file: Variables, rows: Rows, rivals: Sequence[Granule]) -> np.ndarray:
    """Which soundings are neither earlier in this file nor in one of the others."""
    numbered = bool(file.find("sounding_id"))
    own = _identities(file, rows, numbered)
    new = ~pd.Index(own).duplicated()
    for rival in rivals:
        with rival.open() as opened:
            other = Variables(opened, str(rival))
            both = numbered and bool(other.find("sounding_id"))
            theirs = _identities(other, ALL, both)
        new &= ~np.isin(own if both == numbered else _identities(file, rows, both), theirs)
    return new


def _identities(file: Variables, rows: Rows, numbered: bool) -> np.ndarray:
    """The soundings' own numbers, or else a hash of their time, place and value."""
    if numbered:
        return file.stored("sounding_id", rows).astype(np.int64, copy=False)
    names = [*(_position_names(file) or ()), *filter(None, [file.find("xco2")])]
    marks = {name: file.numbers(name, rows).astype(np.float32) for name in names}
    marks["time"] = file.seconds(rows).round(2)
    return pd.util.hash_pandas_object(pd.DataFrame(marks), index=False).to_numpy()
