"""Named bands from several rasters on one grid. Extraction and mapping both read through it."""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
from rasterio.windows import Window

from zoo.data.dates import Date, span_of
from zoo.data.grid import Grid
from zoo.data.nodata import Nodata
from zoo.data.sources.band_units import check_units
from zoo.data.sources.base import Band, Source
from zoo.data.sources.decoding import decode
from zoo.data.sources.entries import anchored
from zoo.data.sources.inputs import Inputs
from zoo.data.sources.series import FileSeries, dates_left_out, shared_dates
from zoo.data.warping import TILE, Alignment
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, choices, listing, warn
from zoo.runtime.files import PathLike

# GDAL's default cache is a share of the machine's memory, which a large map would fill.
GDAL_CACHE_BYTES = 128 * 2**20
BLOCK_SIDE = 512
MOST_VALUES_IN_A_BLOCK = 2**25
_TILES = " If the files are tiles of one raster, give them as one glob in quotes: 'dem_*.tif'."


def bounded_cache() -> rasterio.Env:
    return rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES)


@dataclass
class _Layer:
    """The bands that one source gives, and their places among the stack's."""

    source: Source
    alignment: Alignment
    bands: list[Band]
    places: list[int]
    is_mask: bool = False


class Stack(Shown):
    """Rasters read as one, on the first one's grid, with NaN for no data.

    Use it in a `with` block, which closes its files.

    Parameters
    ----------
    rasters
        Paths, each as `[NAME=]FILE`, an xarray Dataset or DataArray, or open sources, which it
        then closes.
    grid
        Another grid than the first raster's. A raster may then lie outside it.
    mask
        A raster whose zeros and nodata exclude cells.
    nodata
        Declared fill values, such as `-9999` or `elevation=0`.
    announced
        Whether the user has been warned of these rasters' grids and fills before.
    cubes
        Whether a time axis gives dates, as `{year}` in a path always does. Else it gives bands.

    Attributes
    ----------
    dates
        Those of the most finely dated raster that all the others cover. Without any, it is empty.
    """

    def __init__(
        self,
        rasters: Any,
        *,
        grid: Grid | None = None,
        mask: PathLike | None = None,
        nodata: Iterable[str | float] = (),
        announced: bool = False,
        cubes: bool = False,
    ) -> None:
        several = isinstance(rasters, list | tuple | Iterator)
        self.rasters = list(rasters) if several else [rasters]
        for each in self.rasters:
            if not (isinstance(each, str | os.PathLike | Source) or hasattr(each, "dims")):
                raise InputError(f"A raster is a path or xarray data, not {type(each).__name__}.")
        if not self.rasters:
            raise InputError("No raster was given. Pass one or more with --rasters.")
        self.nodata = Nodata.parse(nodata)
        self._opened_with: dict[str, Any] = {"mask": mask, "cubes": cubes}
        self._closing = ExitStack()
        self._inputs = self._closing.enter_context(closing(Inputs(self.rasters, cubes)))
        self._mask = None
        if mask is not None:
            self._mask = self._closing.enter_context(closing(Inputs([mask], cubes)))
        self._series = self._inputs.series + (self._mask.series if self._mask else [])
        self.dates = shared_dates(self._series)
        self._date: Date | None = None
        self._known = set(self.dates)
        self.dated_label = " with ".join(dict.fromkeys(each.label for each in self._series))
        self.sources = self._inputs.at(None)
        self.grid: Grid = grid or self.sources[0].grid
        self._own_grid = grid is not None
        self.names = [band.name for source in self.sources for band in source.bands]
        self._announced = announced
        self.nodata.reported.update(self.names if announced else ())
        self.most_values = MOST_VALUES_IN_A_BLOCK
        self.halo = 0  # the cells that the block engine adds on each side of a block
        self._categorical: set[str] = set()
        self._layers: dict[Date | None, list[_Layer]] = {}
        self._masks: dict[Date | None, _Layer] = {}
        self._alignments: dict[tuple, Alignment] = {}
        self._opening = threading.Lock()
        self._mask_layer()

    def _facts(self) -> dict[str, Any]:
        return {"files": self.files, "names": self.names, "grid": self.grid, "dates": self.dates}

    def __enter__(self) -> Self:
        self._closing.enter_context(bounded_cache())
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.close()

    def __reduce__(self) -> tuple:
        """Another process opens the same files, and reads them as this one would."""
        here, options = Path.cwd(), dict(self._opened_with)
        options["grid"] = self.grid if self._own_grid else None
        options["mask"] = anchored(options["mask"], here)
        rasters = [anchored(each, here) for each in self.rasters]
        state = self.nodata, self.names, self._categorical, self.halo, self.most_values, self._date
        return partial(Stack, announced=True, **options), (rasters,), state

    def __setstate__(self, state: tuple) -> None:
        self.nodata, names, categorical, self.halo, self.most_values, date = state
        self.select(names, categorical)
        self.go_to(date)

    def bind_nodata(self, others: Sequence[str] = ()) -> None:
        """For a job whose declared fills can only be for these bands, or `others`."""
        self.nodata = self.nodata.bound_to([*self.names, *others])

    def put_on(self, grid: Grid) -> None:
        """As `grid=`, for one that follows from the rasters. Call it before `select`."""
        self.grid, self._own_grid, self._alignments = grid, True, {}

    def select(self, names: Sequence[str], categorical: Iterable[str] = ()) -> None:
        """From now on read these bands, in this order."""
        self.names, self._categorical = list(names), set(categorical)
        for series in self._inputs.series:
            if hasattr(series, "categorical"):  # a cube, which averages steps into days
                series.categorical = self._categorical
        self._layers = {None: self._arrange(self.sources)}
        self._announce(self._layers[None])

    def check_dates(self, dates: Sequence[Date]) -> None:
        """Meet any fault of these dates' files now, and tell of dates that a raster lacks."""
        if message := dates_left_out(self._series):
            warn(message)
        known = {layer.alignment for layer in self._layers_at(None)}
        for date in dates if any(isinstance(each, FileSeries) for each in self._series) else ():
            self.go_to(date)
            self._mask_layer()
            others = [layer for layer in self._layers_at(date) if layer.alignment not in known]
            self._announce(others, also_shifted=True)
            known |= {layer.alignment for layer in others}
        self.go_to(None)

    def unit_of(self, name: str) -> str | None:
        return next(b.unit for source in self.sources for b in source.bands if b.name == name)

    def _announce(self, layers: list[_Layer], also_shifted: bool = False) -> None:
        for layer in layers:
            shifted = also_shifted and not layer.alignment.is_identity
            if shifted and layer.alignment.offset and not self._announced:
                warn(
                    f"{layer.source.label} covers another area than {self.sources[0].label}, "
                    "which sets the grid."
                )
            if layer.alignment.offset is None and not (self._announced or self._own_grid):
                warn(
                    f"{layer.source.label} is on another grid than {self.sources[0].label}, and is "
                    f"aligned to it ({layer.alignment.resampling.name}; classes by nearest cell)."
                )

    def go_to(self, time: Date | int | str | None) -> None:
        """From now on read this date by default, and close the files of the others."""
        self._date = None if time is None else self._resolved(time)
        self._layers = {date: layers for date, layers in self._layers.items() if date is None}
        self._masks = {}
        for inputs in filter(None, [self._inputs, self._mask]):
            inputs.close_dates()

    @property
    def date(self) -> Date | None:
        return self._date

    @property
    def files(self) -> list[str]:
        return self._inputs.files + (self._mask.files if self._mask else [])

    @property
    def units(self) -> dict[str, str]:
        """Of those selected bands that state one."""
        wanted = set(self.names)
        return {
            b.name: b.unit for s in self.sources for b in s.bands if b.unit and b.name in wanted
        }

    def require_units(self, trained_on: Mapping[str, str]) -> None:
        for layer in self._layers_at(None):
            check_units(layer.bands, layer.source.label, trained_on, "in training")

    @property
    def dtype(self) -> np.dtype:
        """float32, unless a band is stored with more precision."""
        stored = [band.dtype for layer in self._layers_at(None) for band in layer.bands]
        return np.result_type(np.float32, *stored)

    def read(self, window: Window, time: Date | int | str | None = None) -> np.ndarray:
        """Values as (band, row, column): masked, then scaled, then aligned.

        `time` is one of `dates`, also as 2021 or "2021-07-31". Rasters without dates ignore it.
        """
        values = np.empty((len(self.names), window.height, window.width), self.dtype)
        for layer in self._layers_at(self._resolved(time)):
            first, count = layer.places[0], len(layer.places)
            if layer.places == list(range(first, first + count)):
                self._fill(values[first : first + count], layer, window)
            else:
                values[layer.places] = self._fill(np.empty_like(values[:count]), layer, window)
        return values

    def inside_mask(self, window: Window) -> np.ndarray:
        if (mask := self._mask_layer()) is None:
            return np.ones((window.height, window.width), bool)
        values = np.empty((1, window.height, window.width), np.float32)
        self._fill(values, mask, window)
        return np.abs(values[0]) > 0

    @property
    def block_shape(self) -> tuple[int, int]:
        """The shape of window that decodes the files' own tiles or strips the fewest times."""
        side = BLOCK_SIDE if len(self.names) * BLOCK_SIDE**2 <= self.most_values else TILE

        def decoded(shape: tuple[int, int]) -> float:
            cost = 0.0
            for layer in self._layers_at(None):
                own = layer.source.block_shape if layer.alignment.offset else (TILE, TILE)
                cost += len(layer.bands) * max(1, own[0] / shape[0]) * max(1, own[1] / shape[1])
            return cost

        side *= 2 if 8 * self.halo > side else 1
        flatter = [(side >> k, side << k) for k in range(side.bit_length())]
        return min(
            [flatter[0], *(each for each in flatter if each[0] > 8 * self.halo)], key=decoded
        )

    def _fill(self, out: np.ndarray, layer: _Layer, window: Window) -> np.ndarray:
        if layer.alignment.is_identity:
            return self._decode(layer, window, out)

        def read(part: Window) -> np.ndarray:
            shape = (len(out), part.height, part.width)
            return self._decode(layer, part, np.empty(shape, out.dtype))

        categorical = [layer.is_mask or b.name in self._categorical for b in layer.bands]
        layer.alignment.fill(out, window, read, categorical)
        return out

    def _decode(self, layer: _Layer, window: Window, out: np.ndarray) -> np.ndarray:
        nodata = Nodata() if layer.is_mask else self.nodata
        return decode(layer.source, layer.bands, window, nodata, out)

    def _layers_at(self, date: Date | None) -> list[_Layer]:
        """Without a date: a typical one's, whose bands stand for those of all."""
        with self._opening:
            if date not in self._layers:
                sources = self.sources if date is None else self._inputs.at(date)
                self._layers[date] = self._arrange(sources)
            return self._layers[date]

    def _mask_layer(self) -> _Layer | None:
        if self._mask is None:
            return None
        with self._opening:
            if self._date not in self._masks:
                source, *others = self._mask.at(self._date)
                if others or len(source.bands) != 1:
                    raise InputError(
                        f"The mask {source.label} has several bands. Give a raster with one."
                    )
                self._masks[self._date] = _Layer(
                    source, self._align(source), source.bands, [0], True
                )
            return self._masks[self._date]

    def _resolved(self, time: Date | int | str | None) -> Date | None:
        if not self.dates:
            return None
        if time is None and self._date is None:
            raise InputError(
                f"{self.dated_label} has {span_of(self.dates)}, but this takes one. Name the file "
                "of one date."
            )
        date = self._date if time is None else time if isinstance(time, Date) else Date.of(time)
        if date not in self._known:
            raise InputError(f"{self.dated_label} lacks {date}: it has {span_of(self.dates)}.")
        return date

    def _arrange(self, sources: list[Source]) -> list[_Layer]:
        counts = Counter(band.name for source in sources for band in source.bands)
        files = listing(dict.fromkeys(source.label for source in sources))
        if absent := [name for name in self.names if name not in counts]:
            raise InputError(
                f"No band is named {listing(absent)} in {files}. Add the raster that has it, or "
                f"name a file's bands with NAME=FILE. {choices(absent[0], counts)}"
                + _TILES
                * (len(sources) > 1)
            )
        if doubled := [name for name in dict.fromkeys(self.names) if counts[name] > 1]:
            raise InputError(
                f"More than one band is named {listing(doubled)} in {files}. Tell them apart with "
                "NAME=FILE, which puts NAME in front of a file's band names." + _TILES
            )
        place = {name: i for i, name in enumerate(self.names)}
        layers = []
        for source in sources:
            bands = sorted(
                (b for b in source.bands if b.name in place), key=lambda b: place[b.name]
            )
            if bands:
                if sources is not self.sources:
                    check_units(bands, source.label, self.units, "at other dates")
                places = [place[band.name] for band in bands]
                layers.append(_Layer(source, self._align(source), bands, places))
        return layers

    def _align(self, source: Source) -> Alignment:
        key = source.grid.transform, source.grid.height, source.grid.width, source.grid.crs
        if key not in self._alignments:  # most dates share theirs
            alignment = Alignment(source.grid, self.grid)
            if not (self._own_grid or alignment.overlaps()):
                raise InputError(
                    f"{source.label} does not overlap {self.sources[0].label}. Check that both "
                    "cover the same place, and that their CRSs are right." + _TILES
                )
            self._alignments[key] = alignment
        return self._alignments[key]


def stack_with(features: Sequence[str], rasters: Any, **options: Any) -> Stack:
    """A stack whose cubes give dates, unless the features are their steps, such as `ndvi_3`."""
    stack = Stack(rasters, cubes=True, **options)
    steps = [name for name in features if name not in stack.names]
    if stack.dates and any(re.sub(r"_(\d+|\*)$", "", name) in stack.names for name in steps):
        with stack:
            return Stack(stack.rasters, **options)
    return stack
