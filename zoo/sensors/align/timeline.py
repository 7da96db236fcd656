"""The output's dates, and how much each of an input's steps gives to one of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from zoo.data.dates import Date, chosen_dates, span_of
from zoo.data.stack import Stack
from zoo.runtime.errors import InputError
from zoo.runtime.progress import log

STEPS = {"day": "D", "month": "MS", "year": "YS"}


def output_dates(stacks: Sequence[Stack], wanted: Sequence[str], step: str | None) -> list[Date]:
    """Only dates that lie whole between the first and last day of every input."""
    if not (dated := [stack for stack in stacks if stack.dates]):
        raise InputError(
            "No input has dates. Add a NetCDF file with a time axis, or files with {year} or "
            "{date} in their path. Rasters without dates need no aligning: --rasters does it."
        )
    start, end = max(s.dates[0].start for s in dated), min(s.dates[-1].end for s in dated)
    if step is None:
        finest = min(dated, key=lambda s: np.median([(d.end - d.start).days for d in s.dates]))
        every = _with_missing_steps(finest.dates)
    else:
        every = [Date(*pair) for pair in pairwise(pd.date_range(start, end, freq=STEPS[step]))]
    spans = "; ".join(f"{stack.dated_label} has {span_of(stack.dates)}" for stack in dated)
    if not (dates := [date for date in every if start <= date.start and date.end <= end]):
        raise InputError(
            f"The inputs share no whole {step or 'date'}: {spans}. Give inputs of the same time"
            + (", or a shorter --step." if step else ".")
        )
    if not wanted and any(s.dates[0].start < start or s.dates[-1].end > end for s in dated):
        log.info(f"Keeping to the time that all inputs cover: {spans}.")
    return chosen_dates(dates, wanted)


def _with_missing_steps(dates: list[Date]) -> list[Date]:
    """If most are missing, as in summers only or every fifth year, they are meant to be."""
    periods = {date.period for date in dates}
    usual = pd.Timedelta(days=int(np.median([(date.end - date.start).days for date in dates])))
    length = usual if "day" in periods else STEPS[min(periods)]
    missing = [
        Date(*pair)
        for before, after in pairwise(dates)
        if before.end < after.start
        for pair in pairwise(
            pd.date_range(before.end, after.start, freq=length).union([after.start])
        )
    ]
    return sorted(dates + missing) if len(missing) <= len(dates) else dates


@dataclass(frozen=True)
class Shares:
    """By the steps' positions: their weights in a date's value, and their shares of its days."""

    weights: dict[int, float]
    days: dict[int, float]
    middle: int


class Steps:
    """An input's dates as numbers of days."""

    def __init__(self, dates: Sequence[Date]) -> None:
        self.starts, self.ends = np.array([_numbers(date) for date in dates]).T
        self.middles = (self.starts + self.ends) / 2

    def shares(self, date: Date, bridge: bool) -> Shares:
        """A date is the mean of its days. A day takes the value of the step that holds it.

        If that step is longer than the date, or there is none and `bridge` is set, the day lies
        on the line between the middles of the steps around it.
        """
        first, end = _numbers(date)
        days = np.arange(first, end) + 0.5
        own = self.starts.searchsorted(days) - 1
        covered = days < self.ends[own]
        before = (self.middles.searchsorted(days, side="right") - 1).clip(min=0)
        after = self.middles.searchsorted(days).clip(max=len(self.middles) - 1)
        held = covered & (self.ends[own] - self.starts[own] <= len(days))
        if not bridge:
            held |= self.ends[before] < self.starts[after]
        before, after = np.where(held, own, before), np.where(held, own, after)
        apart = self.middles[after] - self.middles[before]
        later = np.divide(days - self.middles[before], apart, where=apart > 0, out=0 * days)
        counted = np.tile(covered | bridge, 2)
        weights = np.concatenate([1 - later, later]) * counted / max(1, counted.sum() / 2)
        halfway = len(days) // 2
        nearest = np.abs(days[halfway] - np.clip(days[halfway], self.starts, self.ends)).argmin()
        return Shares(
            _summed(np.concatenate([before, after]), weights),
            _summed(own, covered / len(days)),
            int(nearest),
        )


def _numbers(date: Date) -> tuple[int, int]:
    return date.start.toordinal(), date.end.toordinal()


def _summed(positions: np.ndarray, amounts: np.ndarray) -> dict[int, float]:
    distinct, back = np.unique(positions, return_inverse=True)
    totals = np.bincount(back, amounts).tolist()
    return {int(each): total for each, total in zip(distinct, totals, strict=True) if total > 0}
