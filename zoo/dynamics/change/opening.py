"""Opening the maps and the cover of two dates on one grid."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.dates import Date, dates_in_names, places_among, span_of
from zoo.data.names import match_names
from zoo.data.nodata import Nodata
from zoo.data.sources.entries import split_name
from zoo.data.stack import Stack
from zoo.dynamics.change.stocks import Cover, Stocks
from zoo.mapping.totals.table import Density
from zoo.runtime.errors import InputError, choices


@dataclass(frozen=True)
class Side:
    """A raster at one date. Without `bands`, its only one, its `prediction`, or that year's."""

    raster: str
    date: Date | None
    bands: Sequence[str]


def dates_of(maps: Sequence[str]) -> Sequence[Date | None]:
    """Those of one dated raster, or those that two files show in their names."""
    if len(maps) > 1:
        return dates_in_names([Path(split_name(each)[1]).stem for each in maps]) or [None, None]
    with Stack(maps, cubes=True) as stack:
        return [*stack.dates] or sorted(_bands_by_date(stack))


@contextmanager
def open_stocks(
    maps: Sequence[Side], covers: Sequence[Side], least: float, mask: str | None, nodata: Any
) -> Iterator[tuple[Stocks, str | None]]:
    """The stocks, with a factor of 1, and the maps' own unit."""
    with ExitStack() as context:
        stacks: list[Stack] = []

        def opened(side: Side, fills: Any, classes: bool = False) -> Stack:
            grid = stacks[0].grid if stacks else None
            stack = context.enter_context(Stack(side.raster, nodata=fills, cubes=True, grid=grid))
            _select(stack, side, classes)
            stacks.append(stack)
            return stack

        densities = [opened(side, nodata) for side in maps]
        # A bare --nodata 0 is meant for the maps, and must not remove the land without cover.
        shares = [opened(side, Nodata.parse(nodata).for_target().entries) for side in covers]
        masks = [opened(Side(mask, side.date, ()), (), True) for side in maps] if mask else []
        first, last = (stack.unit_of(stack.names[0]) for stack in densities)
        if first and last and not Density.of(first).is_like(Density.of(last)):
            raise InputError(
                f"{maps[0].raster} is in {first}, but {maps[1].raster} in {last}. Convert one."
            )
        yield Stocks(densities, Cover.of(shares, least) if covers else None, masks), first or last


def _select(stack: Stack, side: Side, classes: bool) -> None:
    names, by_date = stack.names, {} if stack.dates or side.bands else _bands_by_date(stack)
    if dates := stack.dates or sorted(by_date):
        place = places_among(dates, np.array([side.date.years]))[0] if side.date else -1
        if place < 0:
            lacks = f"lacks {side.date}" if side.date else "needs --from and --to"
            raise InputError(f"{side.raster} {lacks}: it has {span_of(dates)}.")
        stack.go_to(dates[place])
        names = [by_date[dates[place]]] if by_date else names
    if side.bands:
        names = match_names(side.bands, names, "--band", side.raster)
    elif len(names) > 1 and "prediction" not in names:
        raise InputError(f"{side.raster} has several bands. Give one. {choices('', names)}")
    names = names if side.bands or len(names) == 1 else ["prediction"]
    stack.select(names, names if classes else ())


def _bands_by_date(stack: Stack) -> dict[Date, str]:
    return dict(zip(dates_in_names(stack.names), stack.names, strict=False))
