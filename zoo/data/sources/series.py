"""Rasters that change with time: a file for each date, or a cube with a time axis."""

import glob
import os
import re
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, Protocol

from zoo.data.dates import Date
from zoo.data.sources.files import Source, open_file, open_sources, split_name
from zoo.data.sources.globs import glob_stem, is_glob, matching_files, split_glob
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike

YEAR = "{year}"
_SPELLINGS = {YEAR: r"\d{4}", "{date}": r"\d{4}[-_.]?\d\d(?:[-_.]?\d\d)?"}
_MOST_COMPARED = 12
_PLACEHOLDER = re.compile(r"(\{year\}|\{date\})")


class Series(Protocol):
    """`dates` rise, do not overlap, and are whole days."""

    label: str
    dates: list[Date]
    files: list[str]

    def at(self, date: Date) -> list[Source]:
        """The sources of one of its dates, which the caller closes."""

    def close(self) -> None: ...


class FileSeries:
    """`[NAME=]FILE` with `{year}` or `{date}` in its path. Band names drop that part."""

    def __init__(self, raster: PathLike) -> None:
        self._name, self.label = split_name(raster)
        self._paths = files_by_date(self.label)
        if not self._paths:
            raise InputError(
                f"No file matches {self.label}. Check the path: {{year}} stands for four digits, "
                "and {date} for 2021-07-31, 20210731 or 2021-07."
            )
        self.dates, self.files = list(self._paths), files_named(self.label)
        stem = re.sub(rf"[-_. ]?{_PLACEHOLDER.pattern}", "", Path(self.label).stem)
        self._stem = stem.strip("-_. ") or "band"
        if is_glob(self._paths[self.dates[0]]):
            self._stem = glob_stem(re.sub(rf"[-_. ]?{_PLACEHOLDER.pattern}", "", self.label))

    def at(self, date: Date) -> list[Source]:
        sources = open_file(self._paths[date], self._stem, self._name)
        own = re.compile(rf"[-_. ]?(?<!\d){str(date).replace('-', '[-_.]?')}(?!\d)")
        for source in sources if self._name is None else ():
            names = [own.sub("", band.name).strip("-_. ") or self._stem for band in source.bands]
            source.bands = [replace(b, name=n) for b, n in zip(source.bands, names, strict=True)]
        return sources

    @cached_property
    def typical(self) -> Date:
        """A date on the commonest grid, so that one cropped or coarser file does not set it."""
        dates = self.dates[:: 1 + len(self.dates) // _MOST_COMPARED]
        grids = [(g.height * g.width, g.transform) for d in dates for g in [self.at(d)[0].grid]]
        return dates[grids.index(max(grids, key=lambda grid: (grids.count(grid), grid[0])))]

    def close(self) -> None:
        """It holds no file open."""


def typical_date(series: Series) -> Date:
    """The one whose grid and bands stand for those of all."""
    return getattr(series, "typical", series.dates[0])


def is_pattern(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and bool(_PLACEHOLDER.search(os.fspath(path)))


def path_for(pattern: PathLike, date: Date) -> Path:
    return Path(os.fspath(pattern).replace(YEAR, str(date)[:4]).replace("{date}", str(date)))


def files_by_date(pattern: PathLike) -> dict[Date, str]:
    """The file, or the glob of tiles, for each date that a path with a placeholder matches."""
    folder, rest = split_glob(os.path.normpath(pattern))
    parts = _PLACEHOLDER.split(rest)
    loose = re.sub(r"\*+", "*", "".join("*" if part in _SPELLINGS else part for part in parts))
    exact = "".join(f"({_SPELLINGS[p]})" if p in _SPELLINGS else _as_regex(p) for p in parts)
    found: dict[Date, str] = {}
    for name in sorted(glob.glob(loose.replace("[", "[[]"), root_dir=folder)):  # noqa: PTH207
        if (match := re.fullmatch(exact, name)) and (date := _date_in(match.groups())):
            path = str(
                folder / "".join(chain(*zip_longest(parts[::2], match.groups(), fillvalue="")))
            )
            if found.get(date, path) != path or any(date.period != d.period for d in [*found][:1]):
                other = found.get(date) or next(iter(found.values()))
                raise InputError(f"{other} and {path} both match {pattern}. Move one kind away.")
            found[date] = path
    return dict(sorted(found.items()))


def _as_regex(part: str) -> str:
    return re.escape(part).replace(r"\*", "[^/]*?").replace(r"\?", "[^/]")


def _date_in(parts: tuple[str, ...]) -> Date | None:
    """A path may give its date twice, as in a folder for each year."""
    with suppress(ValueError):
        if len({part[:4] for part in parts}) == 1:
            return Date.of(max(parts, key=len))
    return None


def open_series(raster: Any, cubes: bool) -> Series | None:
    """None for a raster without dates. Unless `cubes`, a time axis counts as bands."""
    from zoo.data.cubes.series import open_cube

    if cubes and not isinstance(raster, Source) and (cube := open_cube(raster)):
        return cube
    return FileSeries(raster) if is_pattern(raster) else None


def first_sources(raster: PathLike, cubes: bool = False) -> list[Source]:
    """For a look at a raster's grid and bands, whether it is dated or not."""
    if (series := open_series(raster, cubes)) is None:
        return open_sources(raster)
    with closing(series):
        return series.at(typical_date(series))


def files_named(path: str) -> list[str]:
    """The files behind a path, which may have a placeholder or be a glob."""
    if is_pattern(path):
        return [file for each in files_by_date(path).values() for file in files_named(each)]
    return matching_files(path) if is_glob(path) else [path] if Path(path).exists() else []
