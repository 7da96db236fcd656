"""NetCDF files, Zarr stores and xarray data, all as named variables that are read by index."""

import glob
import math
import os
import shutil
import tempfile
import threading
import warnings
import zipfile
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from zoo.runtime.errors import InputError

# The NetCDF library is not safe on threads, not even for different files.
NETCDF_LOCK = threading.RLock()
OUR_DATES = {"dated_by": "carbon-zoo"}
TRUE_NAME = "band_name"  # for a name that NetCDF does not allow
MOST_CACHED_BYTES = 256 * 2**20  # of decompressed chunks, for each open file
MOST_OPEN_FILES = 64
XARRAY_LABEL = "the xarray input"
_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")
_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_ZARR_MARKS = ("zarr.json", ".zgroup", ".zmetadata")


@dataclass(frozen=True, eq=False)
class Variable:
    """`read` takes an index or slice for each dimension, and gives the values as stored."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    attrs: dict[str, Any]
    chunks: dict[str, int]
    read: Callable[[Any], np.ndarray]

    def text(self, attribute: str) -> str:
        return str(self.attrs.get(attribute, "")).strip()


class Store:
    """The variables of one file or array. After `close`, a read opens the file again."""

    label: str
    variables: dict[str, Variable]
    coordinates: set[str]

    def close(self) -> None:
        """By default nothing stays open."""


class NetcdfStore(Store):
    _open: ClassVar[list[NetcdfStore]] = []

    def __init__(self, path: str, label: str) -> None:
        self.label, self._path = label, path
        self._dataset: Any = None
        self._cached: set[str] = set()
        with NETCDF_LOCK:
            dataset = self._opened()
            self.variables = {name: self._variable(v) for name, v in dataset.variables.items()}
            is_classic = dataset.data_model.startswith("NETCDF3")
        self.coordinates = {
            name for each in self.variables.values() for name in each.text("coordinates").split()
        }
        # The library reads zeros beyond the end of a classic file.
        size = sum(math.prod(v.shape) * v.dtype.itemsize for v in self.variables.values())
        if is_classic and Path(path).stat().st_size < size + self._header_bytes():
            self.close()
            raise _damaged(label, "it is smaller than its variables")

    def close(self) -> None:
        with NETCDF_LOCK:
            if self._dataset is not None:
                self._open.remove(self)
                self._dataset.close()
            self._dataset, self._cached = None, set()

    def _header_bytes(self) -> int:
        """At least as many, by the classic format's rules."""
        owners = [self._dataset.__dict__, *(each.attrs for each in self.variables.values())]
        attributes = sum(
            12
            + len(key)
            + (len(value) if isinstance(value, str | bytes) else np.asarray(value).nbytes)
            for attrs in owners
            for key, value in attrs.items()
        )
        return attributes + sum(28 + len(name) for name in self.variables)

    def _opened(self) -> Any:
        import netCDF4

        if self._dataset is None:
            try:
                self._dataset = netCDF4.Dataset(self._path)
            except OSError as error:
                raise _damaged(self.label, error.strerror) from error
            self._dataset.set_auto_maskandscale(False)
            self._open.append(self)
            if len(self._open) > MOST_OPEN_FILES:  # as when each window reads years of days
                self._open[0].close()
        return self._dataset

    def _variable(self, stored: Any) -> Variable:
        chunks = stored.chunking()
        return Variable(
            stored.name,
            stored.dimensions,
            stored.shape,
            np.dtype(stored.dtype),
            stored.__dict__,
            dict(zip(stored.dimensions, chunks, strict=True)) if isinstance(chunks, list) else {},
            partial(self._read, stored.name),
        )

    def _read(self, name: str, index: Any) -> np.ndarray:
        with NETCDF_LOCK:
            stored = self._opened().variables[name]
            if name not in self._cached and stored.ndim > 2 and self.variables[name].chunks:
                self._cached.add(name)
                stored.set_var_chunk_cache(self._cache_bytes(self.variables[name]), 4001)
            try:
                return np.asarray(stored[index])
            except (OSError, RuntimeError) as error:
                raise _damaged(self.label, error) from error

    def _cache_bytes(self, variable: Variable) -> int:
        """Room for the chunks of one step, which often hold the next days too."""
        sides = list(variable.chunks.values())
        chunk = math.prod(sides) * variable.dtype.itemsize
        count = math.prod(
            math.ceil(n / side) for n, side in zip(variable.shape[1:], sides[1:], strict=True)
        )
        fields = sum(len(each.dims) > 2 for each in self.variables.values())
        return max(chunk, min(chunk * count, MOST_CACHED_BYTES // fields))


class XarrayStore(Store):
    def __init__(self, data: Any, label: str = XARRAY_LABEL) -> None:
        self.label = label
        # The caller's arrays may come lazily from NetCDF files.
        self._lock: AbstractContextManager = NETCDF_LOCK if label == XARRAY_LABEL else nullcontext()
        self.crs = data.attrs.get("crs")
        if not hasattr(data, "data_vars"):
            data = data.to_dataset(
                name=str(data.name or ("value" if "band" in data.coords else "band"))
            )
        self.coordinates = set(map(str, data.coords))
        self.variables = {
            str(name): Variable(
                str(name),
                tuple(map(str, each.dims)),
                each.shape,
                each.dtype if isinstance(each.dtype, np.dtype) else np.dtype(object),
                {k: each.encoding[k] for k in ("bounds", "grid_mapping") if k in each.encoding}
                | ({"crs": self.crs} if self.crs else {})
                | each.attrs,
                each.encoding.get("preferred_chunks", {}),
                partial(self._read, each),
            )
            for name, each in data.variables.items()
        }

    def _read(self, variable: Any, index: Any) -> np.ndarray:
        with self._lock:
            try:
                return np.asarray(variable[index].values)
            except (OSError, RuntimeError, ValueError, EOFError, zlib.error) as error:
                raise _damaged(self.label, error) from error


def cube_paths(path: str) -> list[str]:
    """The files that a path or glob names, if they can hold cubes. It reads only a few bytes."""
    is_glob = not os.path.exists(path) and any(sign in path for sign in "*?[")  # noqa: PTH110
    paths = sorted(glob.glob(path)) if is_glob else [path]  # noqa: PTH207
    if not paths and path.lower().endswith((*_SUFFIXES, ".zarr", ".zip")) and "://" not in path:
        raise InputError(f"No file matches {path}. Check the path.")
    others = [each for each in paths if _kind(each) is None]
    if others and len(others) < len(paths):
        raise InputError(
            f"{others[0]} matches {path}, but is not NetCDF or Zarr. If it is a failed download, "
            "fetch it again. Else narrow the pattern."
        )
    return [] if others else paths


def open_stores(path: str, closing: ExitStack) -> list[Store]:
    """One, or one for each NetCDF file in a ZIP. None for HDF5 files that only GDAL reads."""
    kind = _kind(path)
    if kind == "zarr":
        return [_open_zarr(path)]
    members = _unpacked(path, closing) if kind == "zip" else {path: path}
    try:
        stores: list[Store] = [NetcdfStore(file, label) for label, file in members.items()]
    except InputError:
        if kind == "zip" or path.lower().endswith(_SUFFIXES):
            raise
        return []
    for store in stores:
        closing.callback(store.close)
    return stores


def _kind(path: str) -> str | None:
    try:
        if Path(path).is_dir():
            return "zarr" if is_zarr(path) else None
        with Path(path).open("rb") as file:
            start = file.read(64)
    except OSError:
        return None
    if start.startswith(_SIGNATURES):
        return "netcdf"
    if not start.startswith(b"PK\x03\x04"):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            return "zip" if _members(archive) else None
    except zipfile.BadZipFile as error:
        raise _damaged(path, "its ZIP index is missing") from error


def _members(archive: zipfile.ZipFile) -> list[str]:
    names = sorted(archive.namelist())
    return [n for n in names if n.lower().endswith(_SUFFIXES) and not Path(n).name.startswith(".")]


def _unpacked(path: str, closing: ExitStack) -> dict[str, str]:
    """NetCDF is read by seeking, which a compressed member does not allow."""
    folder = Path(closing.enter_context(tempfile.TemporaryDirectory(prefix="zoo-")))
    files = {}
    with zipfile.ZipFile(path) as archive:
        for number, name in enumerate(_members(archive)):
            files[f"{name} in {path}"] = str(file := folder / f"{number}.nc")
            try:
                with archive.open(name) as packed, file.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise _damaged(path, error) from error
    return files


def is_zarr(path: str | Path) -> bool:
    return any((Path(path) / mark).exists() for mark in _ZARR_MARKS)


def _open_zarr(path: str) -> Store:
    import xarray as xr

    try:
        with warnings.catch_warnings(action="ignore"):  # about consolidated metadata
            data = xr.open_zarr(path, chunks=None, decode_times=False, mask_and_scale=False)
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as a Zarr group with named dimensions ({error}). Write it "
            "with xarray's to_zarr."
        ) from error
    return XarrayStore(data, path)


def _damaged(label: str, cause: object) -> InputError:
    return InputError(
        f"{label} cannot be read ({cause}). It may be cut short: fetch or export it again."
    )
