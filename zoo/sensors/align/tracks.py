"""One input on the output's grid, read for rising dates with only a few steps in memory."""

from collections.abc import Iterator

import numpy as np

from zoo.data.dates import Date
from zoo.data.stack import Stack
from zoo.runtime.errors import InputError
from zoo.sensors.align.interpolation import REACH, interpolated
from zoo.sensors.align.timeline import Steps


class Track:
    """A stack's bands at any date within its span.

    Parameters
    ----------
    is_class, fills
        For each band, whether it is categorical and whether its gaps are interpolated.
    """

    def __init__(self, stack: Stack, is_class: np.ndarray, fills: np.ndarray) -> None:
        self.stack, self._is_class, self._fills = stack, is_class, fills
        self._steps = Steps(stack.dates) if stack.dates else None
        self._as_read: dict[int, np.ndarray] = {}
        self._as_filled: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def at(self, date: Date) -> tuple[np.ndarray, np.ndarray]:
        """Values as (band, row, column), and for each band the share that was interpolated."""
        if self._steps is None:
            return self._filled(0)
        bridged = self._steps.shares(date, bridge=True)
        plain = bridged if self._fills.all() else self._steps.shares(date, bridge=False)
        grid = self.stack.grid
        sums = np.zeros((len(self._fills), grid.height, grid.width), np.float32)
        totals: list[np.ndarray | float] = [0.0] * len(sums)
        seen = np.zeros(sums.shape, bool) if not self._fills.all() else None
        observed = np.zeros(len(sums))
        for step in sorted({*bridged.weights, *plain.weights, bridged.middle}):
            values, gaps = self._filled(step)
            if (
                bridged.days.keys() == bridged.weights.keys() == {step}
                and bridged.days[step] > 1 - 1e-9
            ):
                return values, gaps * self._fills
            observed += bridged.days.get(step, 0) * (1 - gaps)
            for band, fills in enumerate(self._fills):
                shares = bridged if fills else plain
                weight = shares.weights.get(step, 0.0)
                if self._is_class[band]:
                    weight = float(step == shares.middle)
                if weight and fills:
                    sums[band] += weight * values[band]
                    totals[band] = 1.0
                elif weight and seen is not None:
                    known = ~np.isnan(values[band])
                    sums[band] += np.where(known, weight * values[band], 0)
                    totals[band] = totals[band] + weight * known
                    seen[band] |= known & (step in shares.days)
        if seen is not None:
            for band in np.flatnonzero(~self._fills).tolist():
                with np.errstate(invalid="ignore"):
                    sums[band] = np.where(seen[band], sums[band] / totals[band], np.nan)
        return sums, (1 - observed).round(9) * self._fills

    def _filled(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """With each band's share of gaps."""
        if step not in self._as_filled:
            values = self._read(step, step)
            gaps = np.array([np.count_nonzero(np.isnan(band)) / band.size for band in values])
            if gappy := np.flatnonzero(gaps * self._fills).tolist():
                values = values.copy()
            for band in gappy:
                sides = (self._neighbours(step, band, side) for side in (-1, 1))
                values[band] = interpolated(
                    values[band], next(sides), next(sides), self._is_class[band]
                )
                if np.isnan(values[band, 0, 0]):
                    raise no_values(self.stack, self.stack.names[band])
            # Until a gap turns up, past steps are not worth their memory.
            reach = REACH if gaps[self._fills].any() or len(self._as_read) > 3 else 1
            self._as_read = {k: v for k, v in self._as_read.items() if abs(k - step) <= reach}
            self._as_filled = {k: v for k, v in self._as_filled.items() if abs(k - step) <= 1}
            self._as_filled[step] = values, gaps
        return self._as_filled[step]

    def _neighbours(self, step: int, band: int, side: int) -> Iterator[tuple[float, np.ndarray]]:
        if self._steps is not None:
            middles = self._steps.middles
            for other in range(step + side, len(middles) if side > 0 else -1, side):
                yield float(abs(middles[other] - middles[step])), self._read(other, step)[band]

    def _read(self, step: int, near: int) -> np.ndarray:
        if (values := self._as_read.get(step)) is None:
            self.stack.go_to(self.stack.dates[step] if self.stack.dates else None)
            values = self.stack.read(self.stack.grid.whole).astype(np.float32, copy=False)
            if abs(step - near) <= REACH:
                self._as_read[step] = values
        return values


def no_values(stack: Stack, band: str) -> InputError:
    return InputError(
        f"The band {band!r} of {stack.dated_label or stack.sources[0].label} has no value on the "
        "output's grid. Check the file, the area and --nodata."
    )
