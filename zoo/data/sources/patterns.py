"""Paths with `{year}` or `{date}`, and the files that they stand for."""

import glob
import os
import re
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from zoo.data.dates import Date
from zoo.data.sources.globs import is_glob, matching_files, split_glob
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike

YEAR = "{year}"
_SPELLINGS = {YEAR: r"\d{4}", "{date}": r"\d{4}[-_.]?\d\d(?:[-_.]?\d\d)?"}
_PLACEHOLDER = re.compile(r"(\{year\}|\{date\})")


def is_pattern(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and bool(_PLACEHOLDER.search(os.fspath(path)))


def undated(text: str) -> str:
    """Without its placeholders, and the separator before each."""
    return re.sub(rf"[-_. ]?{_PLACEHOLDER.pattern}", "", text)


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


def files_named(path: str) -> list[str]:
    """The files behind a path, which may have a placeholder or be a glob."""
    if is_pattern(path):
        return [file for each in files_by_date(path).values() for file in files_named(each)]
    return matching_files(path) if is_glob(path) else [path] if Path(path).exists() else []
