"""Scenes by date, and the years and seasons that they belong to."""

import re
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from zoo.data.options import as_numbers, as_spans
from zoo.runtime.errors import InputError
from zoo.runtime.files import one_or_more
from zoo.sensors.products.downloads import STEP_TAG
from zoo.sensors.survey import tags_of

COMPOSITE, _GEOTIFF = "composite", (".tif", ".tiff")
_ONE_BAND = re.compile(r"_((SR|ST)_B\d+|QA_PIXEL|B\d\d|B8A|SCL|VV|VH|HH|HV)(_|$)")
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")


def scene_files(inputs: Any) -> list[Path]:
    """Each scene once. A folder stands for its GeoTIFFs, without any earlier composites."""
    files = []
    for each in map(Path, one_or_more(inputs)):
        inside = [path for path in sorted(each.glob("*")) if path.suffix.lower() in _GEOTIFF]
        found = [each] if each.is_file() else [p for p in inside if COMPOSITE not in tags_of(p)]
        if not found:
            raise InputError(f"{each} is no raster, nor a folder of scenes. Check the path.")
        files += found
    if not files:
        raise InputError("No scene was given. Name their files or their folder.")
    for path in files:
        if _ONE_BAND.search(path.stem) and not tags_of(path).keys() & {STEP_TAG, "date"}:
            raise InputError(
                f"{path} is one band of a product. Put its scenes through `zoo prepare landsat`, "
                "`sentinel2` or `sar` first."
            )
    return list({path.resolve(): path for path in files}.values())


def date_of(path: Path) -> date | None:
    """From the tag `date`, or else the first date in the file's name."""
    for year, _, month, day in _DATE.findall(f"{tags_of(path).get('date', '')} {path.name}"):
        with suppress(ValueError):
            return date(int(year), int(month), int(day))
    return None


def seasons_of(files: list[Path], years: Any, days: Any, dated: bool) -> dict[int, list[Path]]:
    """The scenes within the window of days, by year and in order of date.

    A window that runs over New Year belongs to the year in which it ends. Unless they must be
    `dated`, scenes without a date count as year 0.
    """
    first, last = _window(days)
    wanted = years_in(years)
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


def years_in(years: Any) -> set[int]:
    spans = as_spans(years, "--years", example := "2021, or a span such as 2018-2023")
    if not all(low >= 1900 and high <= 2200 for low, high in spans):
        raise InputError(f"--years takes years in full. Give {example}.")
    return {year for low, high in spans for year in range(int(low), int(high) + 1)}
