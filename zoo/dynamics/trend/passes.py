"""The two passes over a map: each block's trends, then what needs the whole map."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import IO

import numpy as np
from rasterio.windows import Window

from zoo.dynamics.trend.correlation import CORRELATION, correlations, shared_steps
from zoo.dynamics.trend.discoveries import Discoveries
from zoo.dynamics.trend.kernels import FEWEST_DATES, STATISTICS, cell_trends, fewest_to_bound
from zoo.dynamics.trend.projection import Projection
from zoo.dynamics.trend.reading import TrendStack
from zoo.dynamics.trend.serial import Serial, lattice_cells
from zoo.dynamics.trend.zone_means import Tally, ZoneMeans
from zoo.mapping.engine import map_blocks
from zoo.runtime.errors import InputError, warn
from zoo.runtime.tasks import map_on_threads

SIGNIFICANT = 0.05
FEWEST_TO_TEST = 5  # with four dates, p is 0.089 at best
BANDS = (*STATISTICS[:4], "p_adjusted", *STATISTICS[4:-2])
_P, _ADJUSTED, _N = (BANDS.index(name) for name in ("p_value", "p_adjusted", "n"))


class Passes:
    """Blocks wait in `spool` between the passes, so the input is read once."""

    def __init__(
        self,
        stack: TrendStack,
        level: float,
        projection: Projection | None,
        against: TrendStack | None,
        means: ZoneMeans | None,
    ) -> None:
        self.stack, self.level, self.projection = stack, level, projection
        self.against, self.means = against, means
        self.shared = None if against is None else shared_steps(stack, against)
        unit = stack.timeline.unit
        rate = f"{unit}/year" if unit else "per year"
        self.units = {name: rate if "sen" in name or name == "slope" else None for name in BANDS}
        self.units |= dict.fromkeys(["intercept", "mean"], unit)
        self.units |= dict.fromkeys(projection.bands if projection else (), unit)
        self.units |= dict.fromkeys(CORRELATION if against else ())
        self.counts, self.floor = Counter[str](), 0.0
        self.serial = Serial()
        self._tests, self._windows = Discoveries(), list[Window]()

    def first(self, spool: IO[bytes]) -> None:
        samples = []
        for window, found in map_blocks(self.stack, self._fit, "Fitting trends"):
            bands, negative, tally, sample = found
            samples.append(sample)
            if negative:
                self.floor = -math.inf
            if self.means is not None:
                self.means.add(tally)
            if cells := int(np.count_nonzero(bands[_N] > 0)):
                self.counts.update(cells=cells, short=int((bands[_N] < FEWEST_TO_TEST).sum()))
                self.counts.update(unbounded=int((bands[_N] < fewest_to_bound(self.level)).sum()))
                self.counts.update(paired=int((bands[-1] > 0).sum()))
                self._tests.add(bands[_P])
                self._windows.append(window)
                np.save(spool, bands)
        for source in [*self.stack.sources, *(self.against.sources if self.against else ())]:
            source.close()  # each holds on to a tile
        self._check()
        self.serial = Serial.learn(np.hstack(samples), self.stack.years)

    def second(self, spool: IO[bytes]) -> Iterator[tuple[Window, np.ndarray]]:
        spool.seek(0)
        finished = map_on_threads(self._finish, (np.load(spool) for _ in self._windows))
        for window, bands in zip(self._windows, finished, strict=True):
            slopes = bands[0][bands[_ADJUSTED] < SIGNIFICANT]
            self.counts.update(rising=int((slopes > 0).sum()), falling=int((slopes < 0).sum()))
            yield window, bands.reshape(-1, window.height, window.width)

    def _fit(
        self, window: Window, values: np.ndarray, inside: np.ndarray
    ) -> tuple[np.ndarray, bool, Tally, np.ndarray]:
        values = values.reshape(len(values), -1)
        if not inside.all():
            np.copyto(values, np.nan, where=~inside.ravel())
        target = self.projection.ahead[-1] if self.projection else math.nan
        *found, projected, se = cell_trends(values, self.stack.years, self.level, target)
        bands, series = [*found[:_ADJUSTED], found[_P], *found[_ADJUSTED:]], [values]
        if self.projection:
            bands += [*self.projection.of_cells(projected, se, bands[_N])]
        if self.against and self.shared:
            series.append(self.against.read(window)[self.shared[1]].reshape(-1, values.shape[1]))
            bands += [*correlations(values[self.shared[0]], series[1])]
        negative = bool(self.projection and np.fmin.reduce(values, axis=None) < 0)
        tally = self.means.tally(window, series) if self.means else {}
        sample = lattice_cells(values.reshape(-1, *inside.shape), window, self.stack.grid)
        return np.array(bands, np.float32), negative, tally, sample

    def _finish(self, bands: np.ndarray) -> np.ndarray:
        bands[_ADJUSTED] = self._tests.adjusted(bands[_P], self.serial)
        if self.projection:
            projected = bands[len(BANDS) :][: len(self.projection.bands)]
            np.maximum(projected, self.floor, out=projected)
        return bands

    def _check(self) -> None:
        label, (cells, short) = self.stack.timeline.label, map(self.counts.get, ["cells", "short"])
        if not cells:
            raise InputError(
                f"No cell of {label} has values on {FEWEST_DATES} dates. Check --mask, --nodata "
                "and --dates."
            )
        if self.against and not self.counts["paired"]:
            raise InputError(
                f"No cell has {FEWEST_DATES} years in both {label} and "
                f"{self.against.timeline.label}. Check that both cover the same place, and that "
                "their CRSs are right."
            )

        def lacking(count: int, dates: int) -> str:
            which = "Every cell has" if count == cells else f"{count:,} of {cells:,} cells have"
            return f"{which} fewer than {dates} dates"

        limits = []
        if short:
            limits.append(
                f"{lacking(short, FEWEST_TO_TEST)}, so p cannot reach {SIGNIFICANT} there, however "
                "steep the trend. A high p does not show that nothing changed."
            )
        if unbounded := self.counts["unbounded"]:
            limits.append(
                f"{lacking(unbounded, fewest_to_bound(self.level))}, too few for a "
                f"{100 * self.level:g}% interval, so Sen's slope has no bounds there."
            )
        if limits:
            warn(" ".join(limits))
