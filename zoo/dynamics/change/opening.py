"""Opening the maps and the cover of two dates on one grid."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.dates import Date, places_among, span_of
from zoo.data.options import match_names
from zoo.data.sources import split_name
from zoo.data.stack import Stack
from zoo.dynamics.change.stocks import Cover, Stocks
from zoo.mapping.totals.table import Density
from zoo.runtime.errors import InputError, choices

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


@dataclass(frozen=True)
class Side:
    """A raster at one date. Without `bands`, its only one, its `prediction`, or that year's."""

    raster: str
    date: Date | None
    bands: Sequence[str]


def dates_of(maps: Sequence[str]) -> Sequence[Date | None]:
    """Those of one dated raster, or the years that two files show in their names."""
    if len(maps) > 1:
        return [_year_in(Path(split_name(each)[1]).stem) for each in maps]
    with Stack(maps, cubes=True) as stack:
        return [*stack.dates] or sorted(_bands_by_year(stack))


@contextmanager
def open_stocks(
    maps: Sequence[Side], covers: Sequence[Side], least: float, mask: str | None, nodata: Any
) -> Iterator[tuple[Stocks, str | None]]:
    """The stocks, with a factor of 1, and the maps' own unit."""
    with ExitStack() as context:
        stacks: list[Stack] = []
        for side in (*maps, *covers):
            on_grid = {"grid": stacks[0].grid} if stacks else {"mask": mask}
            # A bare value of 0 or more would also turn a cover of 0 into nodata.
            fills = nodata if side in maps else [each for each in nodata if str(each) != "0"]
            stacks.append(
                context.enter_context(Stack(side.raster, nodata=fills, cubes=True, **on_grid))
            )
            _select(stacks[-1], side)
        first, last = (_unit_of(stack) for stack in stacks[:2])
        if first and last and not Density.of(first).is_like(Density.of(last)):
            raise InputError(
                f"{maps[0].raster} is in {first}, but {maps[1].raster} in {last}. Convert one."
            )
        cover = Cover.of(stacks[2:], least) if covers else None
        yield Stocks(stacks[:2], cover, 1.0), first or last


def _select(stack: Stack, side: Side) -> None:
    names, by_year = stack.names, {} if stack.dates or side.bands else _bands_by_year(stack)
    if dates := stack.dates or sorted(by_year):
        place = places_among(dates, np.array([side.date.years]))[0] if side.date else -1
        if place < 0:
            lacks = f"lacks {side.date}" if side.date else "needs --from and --to"
            raise InputError(f"{side.raster} {lacks}: it has {span_of(dates)}.")
        stack.go_to(dates[place])
        names = [by_year[dates[place]]] if by_year else names
    if side.bands:
        names = match_names(side.bands, names, "--band", side.raster)
    elif len(names) > 1 and "prediction" not in names:
        raise InputError(f"{side.raster} has several bands. Give one. {choices('', names)}")
    stack.select(names if side.bands or len(names) == 1 else ["prediction"])


def _bands_by_year(stack: Stack) -> dict[Date, str]:
    years = [_year_in(name) for name in stack.names]
    if None in years or not 1 < len(set(years)) == len(years):
        return {}
    return {year: name for year, name in zip(years, stack.names, strict=True) if year}


def _year_in(text: str) -> Date | None:
    years = _YEAR.findall(text)
    return Date.of(years[0]) if len(years) == 1 else None


def _unit_of(stack: Stack) -> str | None:
    return next(b.unit for s in stack.sources for b in s.bands if b.name == stack.names[0])
