"""One pass over a map, which gives each zone's sums and a random sample of its cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from zoo.data.areas import CellAreas
from zoo.data.nodata import UINT16_FILL, USUAL_FILLS
from zoo.data.options import match_names
from zoo.data.sampling import sample_cells
from zoo.data.series import first_sources
from zoo.data.stack import Stack
from zoo.data.zones import WHOLE, Classes, Polygons, Zones, band_names, renamed
from zoo.mapping.engine import map_blocks
from zoo.mapping.totals.kernels import CELL_BITS, EMPTY, SUMS, add_polygons, add_runs
from zoo.runtime.errors import InputError, choices
from zoo.runtime.files import PathLike

_ZONE, _MASK = "_zone", "_mask"
# The cells drawn for the whole map, for all zones together, and for one zone at least and at most.
_WHOLE_SLOTS, _ALL_SLOTS, _FEWEST_SLOTS, _MOST_SLOTS = 4096, 16_384, 8, 1024


@dataclass(frozen=True)
class Tally:
    """For some zones, by rising code: their `SUMS`, and their samples' slots."""

    codes: np.ndarray
    sums: np.ndarray
    slots: np.ndarray

    @classmethod
    def empty(cls, codes: np.ndarray, n_slots: int) -> Tally:
        return cls(codes, np.zeros((len(codes), len(SUMS))), np.full((len(codes), n_slots), EMPTY))

    def plus(self, other: Tally, n_slots: int) -> Tally:
        """It may reuse its own arrays. Halving the slots gives the sample that fewer would have."""
        codes, total = np.union1d(self.codes, other.codes), self
        if len(codes) > len(self.codes) or n_slots < self.slots.shape[1]:
            total = Tally.empty(codes, n_slots)
        for part in (other,) if total is self else (self, other):
            rows = np.searchsorted(codes, part.codes)
            total.sums[rows] += part.sums
            if part.slots.size:
                folded = part.slots.reshape(len(rows), n_slots, -1).min(axis=2)
                total.slots[rows] = np.minimum(total.slots[rows], folded)
        return total

    @property
    def cells(self) -> np.ndarray:
        """The numbers of the sampled cells, as (zone, slot), with -1 in empty slots."""
        numbers = (self.slots & ((np.uint64(1) << CELL_BITS) - np.uint64(1))).astype(np.int64)
        return np.where(self.slots == EMPTY, -1, numbers)


@dataclass(frozen=True)
class ZoneSums:
    """`table` has `zone` and the `SUMS`, the whole map first. Areas are hectares.

    `reach` is the distance from a cell's prediction to its upper bound, times its area. `samples`
    has the sampled cells of the whole map, and those of the zones.
    """

    table: pd.DataFrame
    samples: tuple[np.ndarray, np.ndarray]
    codes: np.ndarray


class ZonedMap:
    """A map with its zones and its mask. Use it in a `with` block.

    With `errors`, it is one of our own maps, and is summed with its intervals and applicability.
    """

    def __init__(
        self,
        path: PathLike,
        zones: Zones | None,
        *,
        mask: PathLike | None = None,
        band: str | None = None,
        nodata: Any = (),
        errors: bool = False,
    ) -> None:
        self.zones, self.errors = zones, errors
        bands = [value_band(path, band), *(["upper", "applicable"] if errors else [])]
        extra = {_MASK: renamed(mask, None, _MASK)} if mask else {}
        if isinstance(zones, Classes):
            extra[_ZONE] = renamed(zones.raster, zones.band, _ZONE)
        fills = [fill if "=" in str(fill) else f"{bands[0]}={fill}" for fill in nodata]
        fills += [f"{name}={fill}" for name in extra for fill in (*USUAL_FILLS, UINT16_FILL)]
        # The mask is read as a band, since a zone's area counts the cells that it excludes too.
        self.stack = Stack([path, *extra.values()], nodata=fills)
        measured = isinstance(zones, Classes) and bool(zones.edges)
        self.stack.select([*bands, *extra], extra.keys() - ({_ZONE} if measured else set()))
        self.grid, self.areas = self.stack.grid, CellAreas(self.stack.grid)
        if isinstance(zones, Polygons):
            bounds = np.nan_to_num(shapely.bounds(zones.shapes)).clip(-1, 2**40)
            self._boxes = np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])]).astype(int)

    def __enter__(self) -> ZonedMap:
        self.stack.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.stack.__exit__(*error)

    def sum(self) -> ZoneSums:
        zones = self.zones
        known = np.arange(len(zones.names) if isinstance(zones, Polygons) else 0)
        whole = Tally.empty(np.zeros(1), _WHOLE_SLOTS * self.errors)
        each = Tally.empty(known, self._n_slots(len(known)))
        for _, (of_whole, of_each) in map_blocks(self.stack, self._tally, "Summing"):
            whole = whole.plus(of_whole, whole.slots.shape[1])
            if isinstance(zones, Classes):
                zones.check(codes := np.union1d(each.codes, of_each.codes))
                each = each.plus(of_each, self._n_slots(len(codes)))
            else:
                each = each.plus(of_each, each.slots.shape[1])
        table = pd.DataFrame(np.vstack([whole.sums, each.sums]), columns=SUMS)
        names: list[str] = []
        if isinstance(zones, Polygons):
            names = zones.names
            # The two ways to an area differ in the last digits, which is no unmapped land.
            same = np.isclose(zones.hectares, table["area"][1:], rtol=1e-4)
            table.loc[1:, "area"] = np.where(same, table["area"][1:], zones.hectares)
        elif zones:
            names = zones.names(each.codes)
        table.insert(0, "zone", [WHOLE, *names])
        return ZoneSums(table, (whole.cells, each.cells), each.codes)

    def members(self, x: np.ndarray, y: np.ndarray, sums: ZoneSums) -> pd.DataFrame:
        """A row for each `point` and each `zone` (a row of the sums) in whose mapped part it is."""
        values = sample_cells(self.stack, self.grid.cells(x, y))[0].T
        mapped = np.flatnonzero(np.isfinite(self._masked(values)))
        pairs = [(mapped, np.zeros_like(mapped))]
        if isinstance(self.zones, Polygons):
            points = shapely.points(*self.grid.positions(x[mapped], y[mapped]))
            which, zone = shapely.STRtree(self.zones.shapes).query(points, "intersects")
            pairs.append((mapped[which], zone + 1))
        elif self.zones:
            codes = self.zones.codes(values[-1, mapped])
            zoned = np.isfinite(codes)
            pairs.append((mapped[zoned], np.searchsorted(sums.codes, codes[zoned]) + 1))
        return pd.DataFrame(np.hstack(pairs).T, columns=["point", "zone"])

    def _n_slots(self, n_zones: int) -> int:
        share = np.clip(_ALL_SLOTS // max(1, n_zones), _FEWEST_SLOTS, _MOST_SLOTS)
        return self.errors << (int(share).bit_length() - 1)

    def _inside(self, values: np.ndarray) -> np.ndarray:
        if _MASK not in self.stack.names:
            return np.isfinite(values[0])
        return np.abs(values[self.stack.names.index(_MASK)]) > 0

    def _masked(self, values: np.ndarray) -> np.ndarray:
        masks = _MASK in self.stack.names
        return np.where(self._inside(values), values[0], np.nan) if masks else values[0]

    def _tally(self, window: Window, values: np.ndarray, _: np.ndarray) -> tuple[Tally, Tally]:
        predicted = self._masked(values)
        block = (
            self.areas.within(window),
            predicted,
            *((values[1] - values[0], values[2]) if self.errors else (predicted, predicted)),
            window.row_off * self.grid.width + window.col_off,
            self.grid.width,
        )
        whole = Tally.empty(np.zeros(1), _WHOLE_SLOTS * self.errors)
        starts, inside = _runs(self._inside(values).ravel())
        add_runs(block, starts, inside.astype(int) - 1, whole.sums, whole.slots)
        if isinstance(self.zones, Polygons):
            return whole, self._tally_polygons(self.zones, window, block)
        if self.zones is None:
            return whole, Tally.empty(np.zeros(0), 0)
        starts, codes = _runs(np.nan_to_num(self.zones.codes(values[-1]), nan=np.inf).ravel())
        which, found = pd.factorize(np.where(np.isinf(codes), np.nan, codes), sort=True)
        self.zones.check(found)
        each = Tally.empty(found.astype(float), self._n_slots(len(found)))
        add_runs(block, starts, which, each.sums, each.slots)
        return whole, each

    def _tally_polygons(self, zones: Polygons, window: Window, block: tuple) -> Tally:
        corner = np.array([window.row_off, window.col_off])
        boxes = (self._boxes - np.tile(corner, 2)).clip(0, [window.height, window.width] * 2)
        near = np.flatnonzero((boxes[:, :2] < boxes[:, 2:]).all(axis=1))
        each = Tally.empty(near, self._n_slots(len(zones.names)))
        spans = np.column_stack([zones.starts[near], zones.starts[near + 1]])
        add_polygons(block, zones.edges, spans, boxes[near], corner, each.sums, each.slots)
        return each


def value_band(path: PathLike, band: str | None, option: str = "--band") -> str:
    """The band of a map that holds its values."""
    names = band_names(path, cubes=True)
    if band is not None:
        return match_names([band], names, option, str(path))[0]
    if len(names) > 1 and "prediction" not in names:
        raise InputError(f"{path} has several bands. Name one with {option}. {choices('', names)}")
    return "prediction" if len(names) > 1 else names[0]


def band_unit(path: PathLike, band: str) -> str | None:
    return next(
        b.unit for source in first_sources(path, True) for b in source.bands if b.name == band
    )


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal values starts and the last one ends, and each run's value."""
    starts = np.r_[0, np.flatnonzero(values[1:] != values[:-1]) + 1]
    return np.r_[starts, len(values)], values[starts]
