"""Zones' means by date, which cells that come and go do not move.

Values are fitted as the cell's level plus the date's effect, by least squares weighted with ground
area. Without gaps that is the plain weighted mean. The normal equations add up over blocks.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from zoo.data.areas import CellAreas
from zoo.data.cover import cover_fractions
from zoo.data.grid import Grid
from zoo.data.nodata import UINT16_FILL, USUAL_FILLS
from zoo.data.sources.inputs import renamed
from zoo.data.stack import Stack
from zoo.data.zones import WHOLE, Classes, Polygons, Zones

# Of the area seen on a zone's best date. Fewer cells do not stand for the zone.
FEWEST_SEEN = 0.2
_CELLS_AT_ONCE = 4096
_SLIVER = 1e-9
_ZONE = "_zone"


@dataclass
class Sums:
    """By date: `seen` hectares, and the weighted departures from the cells' own means.

    `overlap` is Σ w m mᵀ / n over cells with gaps, where m marks their n dates. It stays a plain 0
    if there is none.
    """

    hectares: float = 0.0
    complete_hectares: float = 0.0
    level: float = 0.0
    seen: Any = 0.0
    departures: Any = 0.0
    overlap: Any = 0.0

    def add_cells(self, values: np.ndarray, weights: np.ndarray) -> None:
        """`values` is (date, cell)."""
        missing = np.isnan(values)
        counts = len(values) - missing.sum(axis=0, dtype=np.int32)
        weights, values = weights * (counts > 0), np.where(missing, 0, values).astype(float)
        means = values.sum(axis=0) / np.maximum(counts, 1)
        gappy = np.flatnonzero((counts < len(values)) & (counts > 0))
        complete = counts == len(values)
        self.hectares += weights.sum()
        self.complete_hectares += weights @ complete
        self.level += weights @ means
        self.seen += np.full(len(values), weights @ complete)
        self.departures += values @ weights - (weights * means) @ complete
        if len(gappy):
            known = (~missing[:, gappy]).astype(float)
            self.seen += known @ weights[gappy]
            self.departures -= known @ (weights * means)[gappy]
            self.overlap += (known * (weights / np.maximum(counts, 1))[gappy]) @ known.T

    def __iadd__(self, other: Sums) -> Sums:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)
        return self

    def solve(self, n_dates: int) -> tuple[np.ndarray, np.ndarray]:
        """The means, and the share of the zone's cells that each date has, by area."""
        if not self.hectares:
            return np.full(n_dates, np.nan), np.zeros(n_dates)
        if np.ndim(self.overlap):
            overlap = self.overlap + self.complete_hectares / n_dates
            effects = np.linalg.lstsq(np.diag(self.seen) - overlap, self.departures, 1e-10)[0]
            effects -= overlap.diagonal() @ effects / self.hectares
        else:
            effects = self.departures / self.hectares
        means = self.level / self.hectares + effects
        enough = self.seen >= FEWEST_SEEN * self.seen.max()
        return np.where(enough, means, np.nan), self.seen / self.hectares


Tally = dict[float | None, list[Sums]]  # by zone's code, or None for the whole; one for each series


class ZoneMeans:
    """`tally` takes blocks on any thread, and `add` collects its results."""

    def __init__(self, zones: Zones | None, grid: Grid, closing_later: ExitStack) -> None:
        self.zones, self._areas, self._sums = zones, CellAreas(grid), Tally()
        if isinstance(zones, Classes):
            fills = [f"{_ZONE}={fill}" for fill in (*USUAL_FILLS, UINT16_FILL)]
            raster = renamed(zones.raster, zones.band, _ZONE)
            self._classes = closing_later.enter_context(Stack(raster, grid=grid, nodata=fills))
            self._classes.select([_ZONE], [] if zones.edges else [_ZONE])
        elif zones is not None:
            self._tree = shapely.STRtree(zones.shapes)

    def tally(self, window: Window, series: list[np.ndarray]) -> Tally:
        """Each series is (date, cell)."""
        tally, hectares = Tally(), self._areas.within(window).ravel()
        mapped = ~np.isnan(series[0]).all(axis=0)
        for code, cells, cover in self._members(window):
            weights, cells = (hectares[cells] * cover)[mapped[cells]], cells[mapped[cells]]
            tally[code] = [Sums() for _ in series]
            for start in range(0, len(cells), _CELLS_AT_ONCE):
                part = slice(start, start + _CELLS_AT_ONCE)
                for sums, values in zip(tally[code], series, strict=True):
                    sums.add_cells(values.take(cells[part], axis=1), weights[part])
        return tally

    def add(self, tally: Tally) -> None:
        for code, parts in tally.items():
            totals = self._sums.setdefault(code, [Sums() for _ in parts])
            for total, part in zip(totals, parts, strict=True):
                total += part
        if isinstance(self.zones, Classes):
            self.zones.check(np.array([code for code in self._sums if code is not None]))

    def by_name(self) -> dict[str, list[Sums]]:
        """The whole map first. A polygon off the map has empty sums."""
        whole = self._sums[None]
        codes: Any = sorted(code for code in self._sums if code is not None)
        if isinstance(self.zones, Polygons):
            codes, names = range(len(self.zones.names)), self.zones.names
        else:
            names = self.zones.names(np.array(codes)) if self.zones else []
        sums = [self._sums.get(code, [Sums()] * len(whole)) for code in codes]
        return {WHOLE: whole, **dict(zip(names, sums, strict=True))}

    def _members(self, window: Window) -> Iterator[tuple[float | None, np.ndarray, Any]]:
        """Each zone in a block, with its cells there and the share of each that it covers."""
        yield None, np.arange(window.height * window.width), 1.0
        if isinstance(self.zones, Classes):
            codes = pd.Series(self.zones.codes(self._classes.read(window)[0]).ravel())
            self.zones.check(codes.dropna().unique())
            for code, cells in codes.groupby(codes).indices.items():
                yield code, cells, 1.0
        elif (zones := self.zones) is not None:
            corner = np.array([window.row_off, window.col_off] * 2)
            size = np.array([window.height, window.width])
            for zone in self._tree.query(shapely.box(*corner[:2], *corner[:2] + size)):
                bounds = (shapely.bounds(zones.shapes[zone]) - corner).reshape(2, 2).clip(0, size)
                start, end = np.floor(bounds[0]).astype(int), np.ceil(bounds[1]).astype(int)
                edges = zones.edges[zones.starts[zone] : zones.starts[zone + 1]]
                cover = cover_fractions(edges - corner - np.tile(start, 2), *end - start)
                rows, columns = np.nonzero(cover >= _SLIVER)
                cells = (rows + start[0]) * window.width + columns + start[1]
                yield int(zone), cells, cover[rows, columns]
