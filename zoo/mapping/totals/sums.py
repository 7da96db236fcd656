"""One pass over a map, which gives each zone's sums and a random sample of its cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from zoo.data.areas import CellAreas
from zoo.data.dates import Date
from zoo.data.names import find_name, match_names
from zoo.data.nodata import UINT16_FILL, USUAL_FILLS
from zoo.data.sampling import sample_cells
from zoo.data.sources.inputs import band_names, renamed
from zoo.data.stack import stack_with
from zoo.data.zones import WHOLE, Classes, Polygons, Zones
from zoo.mapping.engine import gather_blocks
from zoo.mapping.totals.kernels import CELL_BITS, EMPTY, SUMS, add_polygons, add_runs
from zoo.runtime.errors import InputError, choices
from zoo.runtime.files import PathLike
from zoo.runtime.progress import counted

_ZONE, _MASK = "_zone", "_mask"
# The cells drawn for the whole map, for all zones together, and for one zone at least and at most.
_WHOLE_SLOTS, _ALL_SLOTS, _FEWEST_SLOTS, _MOST_SLOTS = 4096, 16_384, 8, 1024
_DATES_IN_FULL = 12


@dataclass(frozen=True)
class Tally:
    """For some zones, by rising code: their `SUMS`, and their samples' slots."""

    codes: np.ndarray
    sums: np.ndarray
    slots: np.ndarray

    @classmethod
    def empty(cls, codes: np.ndarray, n_slots: int, n_sums: int) -> Tally:
        return cls(codes, np.zeros((len(codes), n_sums)), np.full((len(codes), n_slots), EMPTY))

    def plus(self, other: Tally, n_slots: int) -> Tally:
        """It may reuse its own arrays. Halving the slots gives the sample that fewer would have."""
        codes, total = np.union1d(self.codes, other.codes), self
        if len(codes) > len(self.codes) or n_slots < self.slots.shape[1]:
            total = Tally.empty(codes, n_slots, self.sums.shape[1])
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

    @cached_property
    def cells(self) -> np.ndarray:
        """All sampled cells, by rising number."""
        return np.unique(np.concatenate([each[each >= 0] for each in self.samples]))

    def positions(self) -> Iterator[tuple[pd.Index, np.ndarray]]:
        """For the whole and then the zones: the mapped rows, and their samples among `cells`."""
        index, mapped = self.table.index, self.table["mapped"] > 0
        for rows, samples in zip((index[:1], index[1:]), self.samples, strict=True):
            if len(samples := samples[mapped[rows]]):
                places = np.where(samples < 0, -1, np.searchsorted(self.cells, samples))
                yield rows[mapped[rows]], places


@dataclass(frozen=True)
class Layers:
    """More values per hectare to sum. `compute` makes them, without NaN, from a block's `bands`."""

    names: list[str]
    bands: list[str]
    compute: Callable[[np.ndarray], np.ndarray]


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
        layers: Layers | None = None,
    ) -> None:
        self.zones, self.errors, self.layers = zones, errors, layers
        self._columns = [*SUMS, *(layers.names if layers else ())]
        self._thinning = 1
        bands = [value_band(path, band), *(["upper", "applicable"] if errors else [])]
        self._layer_bands = slice(
            len(bands), len(bands := bands + (layers.bands if layers else []))
        )
        extra = {_MASK: renamed(mask, None, _MASK)} if mask else {}
        if isinstance(zones, Classes):
            extra[_ZONE] = renamed(zones.raster, zones.band, _ZONE)
        fills = [fill if "=" in str(fill) else f"{bands[0]}={fill}" for fill in nodata]
        fills += [f"{name}={fill}" for name in extra for fill in (*USUAL_FILLS, UINT16_FILL)]
        # The mask is read as a band, since a zone's area counts the cells that it excludes too.
        self.stack = stack_with(bands, [path, *extra.values()], nodata=fills)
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

    def sum_by_date(self, dates: Sequence[Date]) -> dict[Date | None, ZoneSums]:
        """Without dates, the one sum. Of many dates, all but the two ends get fewer samples."""
        sums: dict[Date | None, ZoneSums] = {}
        self.stack.check_dates(dates)
        thinning = 1 << (max(len(dates) - 1, 0) // _DATES_IN_FULL).bit_length()
        for date in counted(dates, "Summing") if dates else [None]:
            self.stack.go_to(date)
            self._thinning = 1 if date in (*dates[:1], *dates[-1:]) else thinning
            sums[date] = self.sum()
        return sums

    def sum(self) -> ZoneSums:
        zones = self.zones
        known = np.arange(len(zones.names) if isinstance(zones, Polygons) else 0)
        whole, each = self._empty(np.zeros(1), 0), self._empty(known, len(known))
        for of_whole, of_each in gather_blocks(self.stack, self._tally, "Summing"):
            whole = whole.plus(of_whole, whole.slots.shape[1])
            if isinstance(zones, Classes):
                zones.check(codes := np.union1d(each.codes, of_each.codes))
                each = each.plus(of_each, self._n_slots(len(codes)))
            else:
                each = each.plus(of_each, each.slots.shape[1])
        table = pd.DataFrame(np.vstack([whole.sums, each.sums]), columns=self._columns)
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
        """For each of so many zones, or with 0 for the whole map."""
        share = min(_ALL_SLOTS // n_zones, _MOST_SLOTS) if n_zones else _WHOLE_SLOTS
        return self.errors << (max(share // self._thinning, _FEWEST_SLOTS).bit_length() - 1)

    def _empty(self, codes: np.ndarray, n_zones: int) -> Tally:
        return Tally.empty(codes, self._n_slots(n_zones), len(self._columns))

    def _inside(self, values: np.ndarray) -> np.ndarray:
        if self.layers:
            return np.isfinite(values[self._layer_bands]).any(axis=0)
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
            self.layers.compute(values[self._layer_bands]) if self.layers else values[:0],
        )
        whole = self._empty(np.zeros(1), 0)
        starts, inside = _runs(self._inside(values).ravel())
        add_runs(block, starts, inside.astype(int) - 1, whole.sums, whole.slots)
        if isinstance(self.zones, Polygons):
            return whole, self._tally_polygons(self.zones, window, block)
        if self.zones is None:
            return whole, self._empty(np.zeros(0), 0)
        starts, codes = _runs(np.nan_to_num(self.zones.codes(values[-1]), nan=np.inf).ravel())
        which, found = pd.factorize(np.where(np.isinf(codes), np.nan, codes), sort=True)
        self.zones.check(found)
        each = self._empty(found.astype(float), len(found))
        add_runs(block, starts, which, each.sums, each.slots)
        return whole, each

    def _tally_polygons(self, zones: Polygons, window: Window, block: tuple) -> Tally:
        corner = np.array([window.row_off, window.col_off])
        boxes = (self._boxes - np.tile(corner, 2)).clip(0, [window.height, window.width] * 2)
        near = np.flatnonzero((boxes[:, :2] < boxes[:, 2:]).all(axis=1))
        each = self._empty(near, len(zones.names))
        spans = np.column_stack([zones.starts[near], zones.starts[near + 1]])
        add_polygons(block, zones.edges, spans, boxes[near], corner, each.sums, each.slots)
        return each


def value_band(path: PathLike, band: str | None, option: str = "--band") -> str:
    """The band of a map that holds its values."""
    names = band_names(path, cubes=True)
    if band is not None:
        names = names if find_name(band, names) else [*dict.fromkeys(names + band_names(path))]
        return match_names([band], names, option, str(path))[0]
    if len(names) > 1 and "prediction" not in names:
        raise InputError(f"{path} has several bands. Name one with {option}. {choices('', names)}")
    return "prediction" if len(names) > 1 else names[0]


def band_unit(path: PathLike, band: str) -> str | None:
    with stack_with([band], [path]) as stack:
        return stack.unit_of(band)


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal values starts and the last one ends, and each run's value."""
    starts = np.r_[0, np.flatnonzero(values[1:] != values[:-1]) + 1]
    return np.r_[starts, len(values)], values[starts]
