"""Scenes by date, and the years and seasons that they belong to."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import RasterioError

from zoo.data.options import as_names, as_numbers
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")


def scene_files(inputs: PathLike | Sequence[PathLike]) -> list[Path]:
    """Each file once. A folder stands for its GeoTIFFs."""
    files = []
    for each in map(Path, inputs if isinstance(inputs, list | tuple) else [inputs]):  # type: ignore[arg-type]
        found = [each] if each.is_file() else sorted(each.glob("*.tif*", case_sensitive=False))
        if not (found := [f for f in found if f == each or f.suffix.lower() in (".tif", ".tiff")]):
            raise InputError(f"{each} is no raster, nor a folder of GeoTIFFs. Check the path.")
        files += found
    if not files:
        raise InputError("No scene was given. Name their files or their folder.")
    return list({path.resolve(): path for path in files}.values())


def date_of(path: Path) -> date | None:
    """From the tag `date`, or else the first date in the file's name."""
    stated = ""
    with suppress(RasterioError), rasterio.open(path) as dataset:  # reading it names the fault
        stated = dataset.tags().get("date", "")
    for year, _, month, day in _DATE.findall(f"{stated} {path.name}"):
        with suppress(ValueError):
            return date(int(year), int(month), int(day))
    return None


def seasons_of(files: list[Path], years: Any, days: Any, dated: bool) -> dict[int, list[Path]]:
    """The scenes within the window of days, by year and in order of date.

    A window that runs over New Year belongs to the year in which it ends. Unless they must be
    `dated`, scenes without a date count as year 0.
    """
    first, last = _window(days)
    wanted = _years(years)
    dates = {path: date_of(path) for path in files}
    seasons: dict[int, list[Path]] = {}
    for path, day in sorted(dates.items(), key=lambda pair: pair[1] or date.min):
        if day is None:
            if dated or wanted or days:
                raise InputError(
                    f"{path} shows no date. Put one such as 2021-07-31 in its name, or make it "
                    "with `zoo prepare landsat` or `sentinel2`."
                )
            seasons.setdefault(0, []).append(path)
            continue
        number = day.timetuple().tm_yday
        within = first <= number <= last if first <= last else not last < number < first
        year = day.year + (last < first <= number)
        if within and (not wanted or year in wanted):
            seasons.setdefault(year, []).append(path)
    if not seasons:
        known = sorted(filter(None, dates.values()))
        raise InputError(
            f"No scene lies within --years and --days. They date from {known[0]} to {known[-1]}."
        )
    return {year: seasons.get(year, []) for year in sorted(wanted or seasons)}


def _window(days: Any) -> tuple[int, int]:
    ends = as_numbers(days.replace("-", ",") if isinstance(days, str) else days, "--days") or [
        1,
        366,
    ]
    if len(ends) != 2 or not set(ends) <= set(range(1, 367)):
        raise InputError("--days takes the first and last day of the year, such as 152-243.")
    return int(ends[0]), int(ends[1])


def _years(years: Any) -> set[int]:
    found: set[int] = set()
    for entry in as_names(years):
        span = re.fullmatch(r"(\d{4})(?: *[-:] *(\d{4}))?", entry)
        if not span or span[1] > (span[2] or span[1]):
            raise InputError(
                f"--years cannot be {entry!r}. Give 2021, or a span such as 2018-2023."
            )
        found.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return found
