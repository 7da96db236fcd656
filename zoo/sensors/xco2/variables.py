"""The variables of a NetCDF-4 file of soundings or spectra: one value for each, as stored."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError, listing, warn
from zoo.runtime.files import PathLike
from zoo.sensors.granules import Granule, Kind
from zoo.sensors.xco2.units import SCALES, ppm_factor

type Rows = slice | np.ndarray  # or rising positions
ALL = slice(None)
DAY = 86_400
_STEPS: dict[str, float] = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}
_STEPS |= {"millisecond": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9}
_CODING = ("_FillValue", "missing_value", "scale_factor", "add_offset")
# Anything else is a fill value that the file did not declare.
_POSSIBLE_PPM = (100, 1000)
# NetCDF keeps a dimension that has no variable as a dataset of zeros, with these words on it.
_ONLY_AN_AXIS = "not a netCDF variable"


class Variables:
    """Read through HDF5, which opens only what is asked for: these files have hundreds."""

    def __init__(self, file: h5py.File, label: str) -> None:
        self._file, self.label = file, label
        self._datasets: dict[str, h5py.Dataset | None] = {}
        self._size: int | None = None

    def find(self, *names: str) -> str | None:
        """The first of these that the file has."""
        return next((name for name in names if self._dataset(name) is not None), None)

    def is_list(self, name: str | None) -> bool:
        """Whether it has one axis, unlike a grid."""
        return name is not None and (found := self._dataset(name)) is not None and found.ndim == 1

    def text(self, attribute: str, name: str | None = None) -> str:
        """An attribute of a variable, or of the file. It is empty if there is none."""
        value = self._attributes(name).get(attribute, "")
        value = value.flat[0] if isinstance(value, np.ndarray) and value.size else value
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    def stored(self, name: str, rows: Rows = ALL) -> np.ndarray:
        if (dataset := self._dataset(name)) is None:
            raise InputError(f"{self.label} lacks {name!r}. Download it with all its variables.")
        self._size = dataset.size if self._size is None else self._size
        if dataset.shape != (self._size,):
            raise InputError(
                f"{name!r} in {self.label} has the shape {dataset.shape}, not ({self._size},). "
                "Download the file again."
            )
        if isinstance(rows, slice):
            return dataset[rows]
        return dataset[rows[0] : rows[-1] + 1][rows - rows[0]]

    def numbers(self, name: str, rows: Rows = ALL) -> np.ndarray:
        """Unpacked, with NaN for fills. Floats keep their precision, which matters at edges."""
        stored = self.stored(name, rows)
        attributes = self._attributes(name)
        known = {key for key in _CODING if key in attributes}
        missing = np.zeros(len(stored), bool)
        for key in known & {"_FillValue", "missing_value"}:
            for fill in np.ravel(attributes[key]):
                missing |= stored == float(fill)
        values = stored if stored.dtype.kind == "f" else stored.astype(float)
        if known & {"scale_factor", "add_offset"}:
            values = values * np.ravel(attributes.get("scale_factor", 1.0))[0]
            values += np.ravel(attributes.get("add_offset", 0.0))[0]
        values[missing] = np.nan
        return values

    def seconds(self, rows: Rows = ALL) -> np.ndarray:
        """The times, since 1970 in UTC."""
        values = self.numbers("time", rows).astype(float, copy=False)
        unit = self.text("units", "time") or "seconds since 1970-01-01"
        step, _, origin = unit.partition(" since ")
        try:
            length, start = _STEPS[step.strip().lower().rstrip("s")], pd.Timestamp(origin)
            values *= length
            values += start.timestamp()
        except KeyError, ValueError:
            raise InputError(
                f"{self.label} counts time in {unit!r}. Give it as seconds since 1970-01-01."
            ) from None
        values[~((values > 0) & (values < 4e9))] = np.nan
        return values

    def xco2_name(self, scale: str) -> str:
        """The variable on this scale. The two are never converted into each other."""
        held = {each: name for each in SCALES if (name := self.find(f"xco2_{each.lower()}"))}
        if self.find("xco2"):
            about = self.text("wmo_or_analogous_scale", "xco2") + self.text("long_name", "xco2")
            stated = re.search("|".join(SCALES), about.upper())
            held.setdefault(stated[0] if stated else SCALES[0], "xco2")
        if scale not in held:
            other = f"or pass --scale {next(iter(held))}" if held else "with all its variables"
            raise InputError(
                f"{self.label} has no XCO₂ on the {scale} scale. Give a version with it, {other}."
            )
        return held[scale]

    def ppm(self, name: str, rows: Rows = ALL) -> tuple[np.ndarray, float]:
        """XCO₂ in ppm, and the factor that took it there."""
        values = self.numbers(name, rows)
        factor = ppm_factor(values, self.text("units", name), f"{name!r} in {self.label}")
        values = values if factor == 1 else values.astype(float) * factor
        values[(values < _POSSIBLE_PPM[0]) | (values > _POSSIBLE_PPM[1])] = np.nan
        return values, factor

    def _attributes(self, name: str | None) -> Any:
        owner: Any = self._file if name is None else self._dataset(name)
        return owner.attrs

    def _dataset(self, name: str) -> h5py.Dataset | None:
        if name not in self._datasets:
            found = self._file.get(name)
            is_variable = isinstance(found, h5py.Dataset) and not (
                found.is_scale and _ONLY_AN_AXIS in str(found.attrs.get("NAME"))
            )
            self._datasets[name] = found if is_variable else None
        return self._datasets[name]


def leave_out(
    strangers: Sequence[Granule], among: Sequence[Granule], inputs: Iterable[PathLike], kind: Kind
) -> None:
    """Files of another kind may lie in a folder, but may not be named or be all that there is."""
    named = set(map(Path, inputs))
    wrong = [each for each in strangers if each.path in named and not each.member]
    if wrong or len(strangers) == len(among):
        raise InputError(
            f"{(wrong or strangers)[0]} has no list of XCO₂ values with their times and places, "
            f"as {kind.name} have. Give those."
        )
    if strangers:
        warn(f"These are not {kind.name}, and are left out: {listing(strangers, 3)}.")
