"""The many ways to give a series, all opened as one band for each date."""

import glob
import os
import re
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from zoo.data.cubes.files import cube_paths
from zoo.data.cubes.series import Cube, cube_of_files, open_cube
from zoo.data.dates import DATE_IN_A_NAME, Date, chosen_dates, dates_in_names
from zoo.data.names import match_names
from zoo.data.options import as_names
from zoo.data.sources.base import Band, Source
from zoo.data.sources.entries import split_name
from zoo.data.sources.files import FileSource
from zoo.data.sources.inputs import open_series
from zoo.data.sources.opening import open_sources
from zoo.data.sources.series import Series
from zoo.runtime.errors import InputError, choices, listing

_MOST_OPEN_FILES = 64
_Layer = tuple[Date, Source, Band]


@dataclass(frozen=True)
class Timeline:
    """The bands of `sources` are named by their `dates`, which rise. `name` is what they hold."""

    label: str
    name: str
    unit: str | None
    dates: list[Date]
    sources: list[Source]
    files: list[str]


def open_timeline(
    series: Any,
    closing_later: ExitStack,
    *,
    band: str | None = None,
    years: Any = (),
    dates: Any = (),
    unit: str | None = None,
    prefix: str = "--",
) -> Timeline:
    """`prefix` starts the names of this series' options, for messages."""
    rasters = _expanded(series)
    label = _label(rasters)
    if (dated := _with_own_dates(rasters, label)) is not None:
        closing_later.enter_context(closing(dated))
        if as_names(years):
            raise InputError(f"{label} has its own dates. Leave out {prefix}years.")
        layers, files = _of_series(dated, dates, band, prefix), dated.files
    else:
        read = _of_bands if len(rasters) == 1 else _of_files
        layers = sorted(read(rasters, band, years, prefix), key=lambda layer: layer[0])
        files = [source.label for _, source, _ in layers]
        for one, other in pairwise(layers):
            if other[0].start < one[0].end:
                raise InputError(
                    f"{_told(*one[1:])} and {_told(*other[1:])} are both of {one[0]}. Leave one "
                    f"out, or correct {prefix}years."
                )
        kept = set(chosen_dates([date for date, *_ in layers], as_names(dates)))
        layers = [layer for layer in layers if layer[0] in kept]
    units = {own.unit: _told(source, own) for _, source, own in layers if own.unit}
    if len(units) > 1 and unit is None:
        found = " and ".join(f"{where} is in {own}" for own, where in [*units.items()][:2])
        raise InputError(f"{found}. Bring all dates to one unit, or name it with --unit.")
    unit = unit or next(iter(units), None)
    name = DATE_IN_A_NAME.sub("", layers[0][2].name).strip("-_. ") or "value"
    sources = _named_by_date(layers)
    for source in sources:
        closing_later.callback(source.close)
        if isinstance(source, FileSource):
            source.stays_open = len(sources) <= _MOST_OPEN_FILES
    return Timeline(label, name, unit, [date for date, *_ in layers], sources, files)


def _expanded(series: Any) -> list:
    """With globs expanded, for shells that leave them be."""
    rasters = []
    for each in (
        series if isinstance(series, Sequence) and not isinstance(series, str) else [series]
    ):
        if hasattr(each, "dims"):
            rasters.append(each)
        elif not isinstance(each, str | os.PathLike):
            raise InputError(f"A series is paths or xarray data, not {type(each).__name__}.")
        elif "*" in (path := os.fspath(each)) and not Path(path).exists():
            if not (found := sorted(glob.glob(path))):  # noqa: PTH207
                raise InputError(f"No file matches {path}. Check the path.")
            rasters += found
        else:
            rasters.append(path)
    if not rasters or (len(rasters) > 1 and any(hasattr(each, "dims") for each in rasters)):
        raise InputError("Give the series as files, or as one xarray object with all its dates.")
    return rasters


def _label(rasters: list) -> str:
    if hasattr(rasters[0], "dims"):
        return "the xarray input"
    return split_name(rasters[0])[1] + f" with {len(rasters) - 1} more" * (len(rasters) > 1)


def _with_own_dates(rasters: list, label: str) -> Series | None:
    if len(rasters) == 1:
        return open_series(rasters[0], cubes=True)
    if all(map(cube_paths, rasters)) and (first := open_cube(rasters[0])) is not None:
        first.close()
        return cube_of_files(label, rasters, None)
    return None


def _of_series(series: Series, wanted: Any, band: str | None, prefix: str) -> list[_Layer]:
    dates = chosen_dates(series.dates, as_names(wanted))
    layers = [(date, *_value_band(series.at(date), band, prefix)) for date in dates]
    if isinstance(series, Cube) and len(series.files) > 1:
        return [(date, _InTurn(series, date, source), own) for date, source, own in layers]
    return layers


class _InTurn:
    """A date of a cube of many files. Asking for it at each read lets the cube close the others."""

    _asking = threading.Lock()

    def __init__(self, cube: Cube, date: Date, source: Source) -> None:
        self._cube, self._date, self._source = cube, date, source
        self.label, self.grid = source.label, source.grid
        self.bands, self.block_shape = source.bands, source.block_shape

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        with self._asking:
            self._cube.at(self._date)
        return self._source.read(bands, window)

    def close(self) -> None:
        """The files are the cube's."""


def _of_files(paths: list[str], band: str | None, years: Any, prefix: str) -> list[_Layer]:
    bands = [_value_band(open_sources(path), band, prefix) for path in paths]
    spellings = [[Path(path).stem for path in paths], paths, [own.name for _, own in bands]]
    dates = _dates(spellings, years, "files", prefix)
    return [(date, *own) for date, own in zip(dates, bands, strict=True)]


def _of_bands(rasters: list, band: str | None, years: Any, prefix: str) -> list[_Layer]:
    label = _label(rasters)
    if hasattr(rasters[0], "dims"):
        sources, band = _of_array(rasters[0], band, prefix)
    else:
        sources = open_sources(rasters[0])
    bands = [(source, own) for source in sources for own in source.bands]
    if band is not None:
        names = [own.name for _, own in bands]
        undated = [name for name in names if DATE_IN_A_NAME.sub("", name).strip("-_. ") == band]
        kept = undated or match_names(as_names(band), names, f"{prefix}band", label)
        bands = [(source, own) for source, own in bands if own.name in kept]
    if len(bands) == 1 or any(own.name == "prediction" for _, own in bands):
        raise InputError(
            f"{label} gives one date, and a trend needs a series. Give a path with {{year}} in "
            "it, such as 'agb_{year}.tif', several files, or a raster with a band for each year."
        )
    dates = _dates([[own.name for _, own in bands]], years, f"bands of {label}", prefix)
    return [(date, *own) for date, own in zip(dates, bands, strict=True)]


def _of_array(data: Any, band: str | None, prefix: str) -> tuple[list[Source], str | None]:
    """For xarray data without a time axis: the source, and what is left of `band` to choose."""
    from zoo.data.sources.arrays import ArraySource

    cubes = [str(name) for name, each in getattr(data, "data_vars", {}).items() if each.ndim > 2]
    if cubes:
        data, band = data[_value_name(cubes, band, "the xarray input", prefix)], None
    for dim in set(data.dims) - set(ArraySource(data).dims):
        if data[dim].dtype.kind in "iuf":  # such as years
            name = getattr(data, "name", None) or "value"
            labels = [f"{name}_{number:g}" for number in data[dim].to_numpy()]
            if all(map(DATE_IN_A_NAME.search, labels)):
                data = data.assign_coords({dim: labels})
    source = ArraySource(data)
    source.bands = [replace(own, unit=data.attrs.get("units")) for own in source.bands]
    return [source], band


def _value_band(sources: list[Source], band: str | None, prefix: str) -> tuple[Source, Band]:
    bands = {own.name: (source, own) for source in sources for own in source.bands}
    return bands[_value_name(list(bands), band, sources[0].label, prefix)]


def _value_name(names: list[str], band: str | None, owner: str, prefix: str) -> str:
    if band is not None:
        return match_names([band], names, f"{prefix}band", owner)[0]
    if len(names) > 1 and "prediction" not in names:
        raise InputError(
            f"{owner} has several bands. Name one with {prefix}band. {choices('', names)}"
        )
    return "prediction" if len(names) > 1 else names[0]


def _dates(spellings: list[list[str]], years: Any, things: str, prefix: str) -> list[Date]:
    """Those given, or else those at the first place in the names that tells them all apart."""
    names = spellings[0]
    if given := [date for entry in as_names(years) for date in _given(entry, prefix)]:
        if len(given) != len(names):
            raise InputError(
                f"{prefix}years gives {len(given)} dates for the {len(names)} {things}. Give one "
                "for each, in their order."
            )
        return given
    if found := next(filter(None, map(dates_in_names, spellings)), None):
        return found
    found_in = {name: tuple(DATE_IN_A_NAME.findall(name)) for name in names}
    counts = Counter(found_in[name] for name in names)
    unclear = [name for name, own in found_in.items() if not own or counts[own] > 1]
    raise InputError(
        f"The names of the {things} do not give each a date of its own: "
        f"{listing(unclear or names, 4)}. Give the dates in order with {prefix}years, such as "
        f"2001-2020 or 2016,2018,2020, or choose with {prefix}band, or leave out what is no date."
    )


def _given(entry: str, prefix: str) -> list[Date]:
    with suppress(ValueError):
        if not (span := re.fullmatch(r"(\d{4}) *(?:-|:|\.\.) *(\d{4})", entry)):
            return [Date.of(entry)]
        if span[1] <= span[2]:
            return [Date.of(year) for year in range(int(span[1]), int(span[2]) + 1)]
    raise InputError(
        f"{prefix}years cannot be {entry!r}. Give years or dates with commas, or a rising span "
        "such as 2001-2020."
    )


def _named_by_date(layers: list[_Layer]) -> list[Source]:
    sources = {id(source): source for _, source, _ in layers}
    for source in sources.values():
        source.bands = []
    for date, source, band in layers:
        source.bands.append(replace(band, name=str(date)))
    return list(sources.values())


def _told(source: Source, band: Band) -> str:
    return f"{band.name!r} in {source.label}"
