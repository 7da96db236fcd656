"""One beam of a granule, read only where its remaining shots lie."""

import re
from collections.abc import Sequence

import h5py
import numpy as np

from zoo.runtime.errors import InputError

POWER_BEAMS = ("BEAM0101", "BEAM0110", "BEAM1000", "BEAM1011")
BEAMS = ("BEAM0000", "BEAM0001", "BEAM0010", "BEAM0011", *POWER_BEAMS)
FILL = -9999
_EPOCH = np.datetime64("2018-01-01")
# The products keep the same variable in different groups.
_GROUPS = (".", "geolocation", "land_cover_data")
_HEIGHT = re.compile(r"rh(\d+)")
# Reading over a gap of so many shots costs less than another call.
_SMALL_GAP = 2048
# All 101 heights of so many shots take 100 MB.
_MOST_ROWS = 2**17


class Beam:
    """Variables by name, for the shots that `keep` has left.

    Besides the file's own it has `beam` (its number), `date`, and `rh0` to `rh100` in metres.
    """

    def __init__(self, group: h5py.Group, granule: str, heights: Sequence[int]) -> None:
        self.name = group.name.strip("/")
        self.label = f"{self.name} of {granule}"
        self._group, self._heights = group, sorted(set(heights))
        self._datasets: dict[str, h5py.Dataset | None] = {}
        # One listing of each group costs far less than asking HDF5 for each name in turn.
        self._paths = {
            name: f"{path}/{name}" for path in reversed(_GROUPS) for name in group.get(path, ())
        }
        self._values: dict[str, np.ndarray] = {}
        latitudes = self._dataset("lat_lowestmode")
        self.size = 0 if latitudes is None else latitudes.size or 0
        self.rows = np.arange(self.size)
        self._runs = _runs(self.rows)

    def __contains__(self, name: str) -> bool:
        return name == "beam" or self._dataset(self._stored_as(name)) is not None

    def __getitem__(self, name: str) -> np.ndarray:
        if name == "beam":
            return np.full(len(self.rows), int(self.name[4:], 2), np.int8)
        stored = self._stored_as(name)
        if stored not in self._values:
            self._values[stored] = self._read(stored)
        values = self._values[stored]
        if name == "date":
            return _EPOCH + np.floor(values / 86400).astype("timedelta64[D]")
        if stored == "rh":
            return values[:, self._heights.index(int(name[2:]))]
        if name == "rh100":  # L2B has this one height, in centimetres
            return np.where(values == FILL, FILL, values / np.float32(100))
        return values

    def keep(self, wanted: np.ndarray) -> None:
        if not wanted.all():
            places = np.flatnonzero(wanted)
            self.rows = self.rows[places]
            self._runs = _runs(self.rows)
            self._values = {name: values[places] for name, values in self._values.items()}

    def variables(self) -> list[str]:
        """Those with one value for each shot."""
        shapes = {name: getattr(self._dataset(name), "shape", None) for name in self._paths}
        return sorted(name for name, shape in shapes.items() if shape == (self.size,))

    def _stored_as(self, name: str) -> str:
        if (height := _HEIGHT.fullmatch(name)) and self._dataset(name) is None:
            return "rh" if int(height[1]) in self._heights else name
        return "delta_time" if name == "date" else name

    def _dataset(self, name: str) -> h5py.Dataset | None:
        if name not in self._datasets:
            path = name if "/" in name and name in self._group else self._paths.get(name)
            found = self._group[path] if path else None
            self._datasets[name] = found if isinstance(found, h5py.Dataset) else None
        return self._datasets[name]

    def _read(self, name: str) -> np.ndarray:
        dataset = self._dataset(name)
        assert dataset is not None
        shape = (self.size, 101) if name == "rh" else (self.size,)
        if dataset.shape != shape:
            raise InputError(
                f"{name!r} in {self.label} has the shape {dataset.shape}, not {shape}. Name "
                "variables with one value for each shot, or download the granule again."
            )
        parts = []
        for span, picks in self._runs:
            values = dataset[span]
            values = values[:, self._heights].astype(np.float32) if name == "rh" else values
            parts.append(values[picks])
        return np.concatenate(parts)


def _runs(rows: np.ndarray) -> list[tuple[slice, slice | np.ndarray]]:
    """Spans to read, and the rows to pick from each. They end at wide gaps, or if too long."""
    if not len(rows):
        return [(slice(0), slice(0))]
    gaps = np.flatnonzero(np.diff(rows) > _SMALL_GAP) + 1
    limits = np.searchsorted(rows, np.arange(0, rows[-1] + 1, _MOST_ROWS))
    runs: list[tuple[slice, slice | np.ndarray]] = []
    for run in filter(len, np.split(rows, np.union1d(gaps, limits))):
        start, stop = int(run[0]), int(run[-1]) + 1
        runs.append((slice(start, stop), slice(None) if stop - start == len(run) else run - start))
    return runs
