"""The step: from Lite files to a table of daily cell means that `zoo run` takes."""

import datetime
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.names import match_names
from zoo.data.options import as_words
from zoo.data.tables import check_table_suffix
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, listing, warn
from zoo.runtime.files import PathLike, check_output, one_or_more
from zoo.runtime.progress import log
from zoo.runtime.tasks import map_on_processes
from zoo.sensors.area import read_area
from zoo.sensors.granules import Granule, find_granules
from zoo.sensors.sifting import Ledger, day_of, write_points
from zoo.sensors.xco2.cells import Lattice, Sums
from zoo.sensors.xco2.lite import LITE, MODES, SURFACES, Reading, Request, Task, read_lite
from zoo.sensors.xco2.units import SCALE_COLUMN, SCALES, checked_scale
from zoo.sensors.xco2.variables import leave_out

# In their order, each with the way to keep what it removes.
_RULES = {
    "no position": "",
    "area": "change --area",
    "no time": "",
    "dates": "change --start or --end",
    "older version": "",
    "repeated": "",
    "quality flag": "pass --keep-flagged",
    "mode": "change --mode",
    "surface": "change --surface",
    "no value": "",
}
_ALWAYS_SHOWN = ("quality flag", "no value")


@dataclass(frozen=True)
class Soundings(Shown):
    """The daily cell means, and what became of the other soundings.

    Attributes
    ----------
    cells
        One row for each day and cell: `lon` and `lat` of its centre, `date`, the mean `xco2`, the
        number `n` of soundings, their `sd` and mean `uncertainty`, and the `scale`.
    removed
        One row for each rule, in order: `rule`, the soundings that it `removed`, those then
        `left`, and how to `relax` it. A sounding counts under the first rule that it fails.
    files
        The number of Lite files read.
    path
        The table's file, if one was written.
    """

    cells: pd.DataFrame
    removed: pd.DataFrame
    files: int
    path: Path | None


def prepare_oco2(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    cell: float = 0.1,
    scale: str = SCALES[0],
    area: Any = None,
    start: str | int | datetime.date | None = None,
    end: str | int | datetime.date | None = None,
    mode: str | Iterable[str] = (),
    surface: str | Iterable[str] = (),
    keep_flagged: bool = False,
    min_soundings: int = 1,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Soundings:
    """Turn OCO-2 and OCO-3 Lite files into a table of daily cell means of XCO₂, in ppm.

    Parameters
    ----------
    inputs
        NetCDF-4 files, zips of them, or folders, which are searched to any depth.
    out
        A .csv, .parquet, .gpkg or .geojson file to write.
    cell
        A cell's side in degrees. Edges lie on its multiples.
    scale
        The calibration scale, "X2007" or "X2019". Every file must have it.
    area
        (west, south, east, north) in degrees, polygons (a file, a GeoDataFrame, or a shapely
        geometry in degrees), or a raster, whose extent is taken.
    start, end
        The first and last day, month or year, in UTC: "2020-06-01", "2020-06" or 2020.
    mode
        Keep only these of nadir, glint, target, transition and area-map.
    surface
        Keep only these of land, water, inland-water and mixed.
    keep_flagged
        Also keep the soundings whose `xco2_quality_flag` is not 0.
    min_soundings
        Leave out the cells that have fewer on a day.
    """
    if min_soundings < 1:
        raise InputError(f"--min-soundings cannot be {min_soundings}. Give 1 or more.")
    request = Request(
        read_area(area),
        _days(start, end),
        checked_scale(scale),
        Lattice.of(cell),
        _codes(mode, MODES, "--mode"),
        _codes(surface, SURFACES, "--surface"),
        keep_flagged,
    )
    given = one_or_more(inputs)
    granules = find_granules(given, LITE)
    if out is not None:
        check_table_suffix(out)
        others = [area] if isinstance(area, str | Path) else []
        out = check_output(out, overwrite, [*(each.path for each in granules), *others])

    readings = _read(granules, given, request, jobs)
    ledger = _ledger(readings)
    cells = request.lattice.table(Sums.joined([each.sums for each in readings if each.sums]))
    if min_soundings > 1:
        few = cells["n"] < min_soundings
        ledger.enter("too few in a cell", cells["n"][few].sum(), "lower --min-soundings")
        cells = cells[~few].reset_index(drop=True)
    cells[SCALE_COLUMN] = request.scale
    if out is not None:
        write_points(cells, Path(out), overwrite)
    return Soundings(cells, ledger.table(), len(readings), Path(out) if out else None)


def _read(
    granules: list[Granule], given: list[PathLike], request: Request, jobs: int | None
) -> list[Reading]:
    """Only sums leave a file. The few files that share soundings are then read once more."""
    read = partial(read_lite, request)
    readings = map_on_processes(read, [Task(each) for each in granules], "Reading soundings", jobs)
    leave_out([each.granule for each in readings if not each.is_lite], granules, given, LITE)
    readings = [each for each in readings if each.is_lite]
    # A name ends in the time at which the file was made.
    readings.sort(key=lambda each: (each.build, each.granule.name), reverse=True)
    if tasks := _second_readings(readings):
        again = map_on_processes(read, [*tasks.values()], "Removing repeats", jobs)
        for place, reading in zip(tasks, again, strict=True):
            readings[place] = reading
    _report(readings)
    return readings


def _second_readings(readings: list[Reading]) -> dict[int, Task]:
    """By their place in the list, the files that must yield to earlier ones."""
    by_day: dict[int, list[int]] = {}
    tasks = {}
    for place, own in enumerate(readings):
        earlier = [readings[i] for i in {i for day in own.days for i in by_day.get(day, ())}]
        newer = [each for each in earlier if each.replaces(own)]
        rivals = [each.granule for each in earlier if each.overlaps(own) and not each.replaces(own)]
        if newer or rivals:
            tasks[place] = Task(own.granule, [day for each in newer for day in each.days], rivals)
        for day in own.days:
            by_day.setdefault(day, []).append(place)
    return tasks


def _report(readings: list[Reading]) -> None:
    if unflagged := [each.granule for each in readings if each.is_unflagged]:
        log.info(f"Without a quality flag, and taken as filtered already: {listing(unflagged, 3)}.")
    for satellite in sorted({each.satellite for each in readings}):
        used = {e.build for e in readings if e.satellite == satellite and e.sums and e.build}
        if len({build // 1000 for build in used}) > 1:
            warn(
                f"The {satellite} files are of the builds {listing(sorted(used))}, whose bias "
                "corrections differ. That can look like a change with time: give one version."
            )


def _ledger(readings: list[Reading]) -> Ledger:
    if not (size := sum(each.size for each in readings)):
        raise InputError(f"{readings[0].granule} holds no soundings. Give other files.")
    ledger, removed = Ledger(size, "sounding"), Counter[str]()
    for reading in readings:
        removed.update(reading.removed)
    for rule, relax in _RULES.items():
        if removed[rule] or (rule in removed and rule in _ALWAYS_SHOWN):
            ledger.enter(rule, removed[rule], relax)
    return ledger


def _days(start: Any, end: Any) -> tuple[float, float]:
    first, last = day_of(start, "--start"), day_of(end, "--end", last=True)
    if first is not None and last is not None and first > last:
        raise InputError(f"--start {start} is after --end {end}. Swap them.")
    return (
        -np.inf if first is None else float(first.astype(int)),
        np.inf if last is None else float(last.astype(int)),
    )


def _codes(names: Any, known: Sequence[str], option: str) -> list[int]:
    words = as_words(names)
    return [known.index(name) for name in match_names(words, known, option, "a Lite file")]
