"""A raster file, read by GDAL."""

import re
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np
import rasterio
import rasterio.cache
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from zoo.data.sources.base import Band
from zoo.data.sources.cut_files import check_length, requiring_all_tags
from zoo.data.sources.georeference import grid_of
from zoo.data.sources.marks import Marks, masked_bands
from zoo.data.sources.remote import GDAL_ERRORS, gdal_settings, is_remote, persistently
from zoo.data.sources.vrts import confirm_read, files_behind, set_aside
from zoo.runtime.errors import InputError, without_secrets
from zoo.runtime.files import version_of

MOST_BANDS = 20_000
_CHECK_THE_URL = "Check the address, the connection and that any signature is still valid."


class FileSource:
    """Anything that GDAL reads. Safe on threads: each read borrows a handle of its own."""

    # An open file holds on to its last tile, which adds up over many scenes.
    stays_open = True

    def __init__(self, path: str, dataset: rasterio.DatasetReader, stem: str) -> None:
        self._path, self.label, self.driver = path, without_secrets(path), dataset.driver
        if dataset.count > MOST_BANDS:
            raise InputError(
                f"{path} has {dataset.count:,} bands, and the limit is {MOST_BANDS:,}. Pick those "
                "that you need with gdal_translate -b."
            )
        self.grid = grid_of(dataset, self.label)
        self._place = dataset.transform, dataset.shape
        self.block_shape = dataset.block_shapes[0]
        self.files = _files_of(path, dataset)
        check_length(dataset, Path(self.files[0]))
        self._version = version_of(self.files[0])
        self._is_remote = any(map(is_remote, self.files))
        self._is_virtual = self.driver in ("VRT", "GTI")
        self._marks = Marks.of(dataset)
        bands = _bands_of(dataset, stem, path)
        self.bands = [band for band in bands if band.index not in self._marks.alphas]
        self._handles: SimpleQueue[rasterio.DatasetReader] = SimpleQueue()

    @property
    def description(self) -> str:
        return repr((self.grid, self.bands, self._marks))

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        try:
            with gdal_settings() if self._is_remote or self._is_virtual else nullcontext():
                if self._is_remote:
                    return persistently(lambda: self._read(bands, window))
                return self._read(bands, window)
        except GDAL_ERRORS as error:
            remedy = "It may be cut short: fetch or export it again."
            raise InputError(
                f"{self.label} cannot be read at row {window.row_off}, column {window.col_off} "
                f"({error.__cause__ or error}). {_CHECK_THE_URL if self._is_remote else remedy}"
            ) from error

    def _read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        try:
            dataset = self._handles.get_nowait()
        except Empty:
            dataset = self._reopened()
        indexes = [band.index for band in bands]
        try:
            if len({band.dtype for band in bands}) == 1:
                values = dataset.read(indexes, window=window)
            else:
                values = np.stack([dataset.read(index, window=window) for index in indexes])
            hidden = self._marks.hidden(dataset, indexes, window, values)
            if self._is_virtual:
                confirm_read(dataset, [*indexes, *self._marks.alphas], window)
            if version_of(self.files[0]) != self._version:
                raise InputError(f"{self.label} changed while it was being read. Run it again.")
        except (*GDAL_ERRORS, InputError):
            # It may keep the failed block, and give that out next time.
            set_aside(dataset) if self._is_virtual else dataset.close()
            raise
        self._handles.put(dataset)
        if not self.stays_open:
            self.close()
        return values, hidden

    def _reopened(self) -> rasterio.DatasetReader:
        dataset = rasterio.open(self._path)
        same_masks = not self._marks.masked or masked_bands(dataset) == self._marks.masked
        if not (same_masks and (dataset.transform, dataset.shape) == self._place):
            dataset.close()
            raise RasterioIOError("it has changed, or did not arrive whole")
        return dataset

    def close(self) -> None:
        with suppress(Empty):
            while True:
                self._handles.get_nowait().close()


def open_parts(path: str, stem: str) -> list[FileSource]:
    try:
        if not is_remote(path):
            return _open(path, stem)
        with gdal_settings():
            return persistently(lambda: _open_twice(path, stem))
    except GDAL_ERRORS as error:
        remedy = _CHECK_THE_URL if is_remote(path) else "Check the path and the format."
        raise InputError(f"{path} cannot be opened as a raster ({error}). {remedy}") from error


def _open_twice(url: str, stem: str) -> list[FileSource]:
    """GDAL passes in silence over tags and sidecar files that did not arrive whole."""

    def afresh() -> list[FileSource]:
        rasterio.cache.invalidate(url)
        return _open(url, stem)

    first, second = afresh(), afresh()
    if [each.description for each in first] != [each.description for each in second]:
        raise RasterioIOError("the server's answers differ")
    return second


def _open(path: str, stem: str, is_variable: bool = False) -> list[FileSource]:
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        requiring_all_tags(),
    ):
        dataset = rasterio.open(path)
    with dataset:
        if dataset.count == 0 and dataset.subdatasets:
            parts = [_open(part, re.split("[:/]", part)[-1], True) for part in dataset.subdatasets]
            if any(parts):
                return [source for part in parts for source in part]
        elif is_variable and dataset.transform.is_identity:  # such as the bounds of an axis
            return []
        variable = (
            dataset.tags(1).get("NETCDF_VARNAME")
            if dataset.driver == "netCDF" and dataset.count
            else None
        )
        with requiring_all_tags():  # GDAL asks for some sidecars only now
            return [FileSource(path, dataset, variable or stem)]


def _bands_of(dataset: rasterio.DatasetReader, stem: str, path: str) -> list[Band]:
    bands, shared_unit = [], dataset.tags().get("units")
    facts = (
        dataset.descriptions,
        dataset.dtypes,
        dataset.nodatavals,
        dataset.scales,
        dataset.offsets,
    )
    by_band = zip(dataset.indexes, *facts, dataset.units, strict=True)
    for index, description, dtype, nodata, scale, offset, unit in by_band:
        name = (description or "").strip() or (stem if dataset.count == 1 else f"{stem}_{index}")
        if dtype.startswith("complex"):
            raise InputError(
                f"{path} holds complex numbers. Convert them to amplitude or dB first."
            )
        if scale == 0 or not np.isfinite(scale + offset):
            raise InputError(
                f"The band {name!r} of {path} has the scale {scale:g} and the offset {offset:g}, "
                "which leave nothing of its values. Correct them with gdal_edit -scale -offset."
            )
        unit = unit or dataset.tags(index).get("units") or (dataset.count == 1 and shared_unit)
        bands.append(Band(name, index, np.dtype(dtype), nodata, scale, offset, unit or None))
    return bands


def _files_of(path: str, dataset: rasterio.DatasetReader) -> list[str]:
    if dataset.driver != "VRT":
        is_file = is_remote(path) or Path(path).exists()
        return [path] if is_file else dataset.files[:1] or [path]  # netcdf:FILE:variable
    files = [path, *(file for file in files_behind(dataset) if file != dataset.name)]
    for file in files:
        if not (":" in file or file.startswith("/vsi") or Path(file).exists()):
            raise InputError(f"{path} needs {file}, which does not exist. Put it back there.")
    return files
