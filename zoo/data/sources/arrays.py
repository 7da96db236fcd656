"""An xarray Dataset or DataArray as a raster source."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine
from pyproj import CRS
from rasterio.windows import Window

from zoo.data.cubes.files import NETCDF_LOCK, XARRAY_LABEL
from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, parse_crs
from zoo.data.sources.base import Band
from zoo.runtime.errors import InputError, listing

_AXES = [("y", "x"), ("lat", "lon"), ("latitude", "longitude")]


class ArraySource:
    """Bands are a Dataset's variables, or a DataArray's slices along its third dimension."""

    label = XARRAY_LABEL
    block_shape = (1, 1)

    def __init__(self, data: xr.Dataset | xr.DataArray) -> None:
        self.dims = next((axes for axes in _AXES if set(axes) <= set(data.dims)), ())
        if not self.dims:
            raise InputError(
                f"The xarray input has the dimensions {listing(data.dims)}. Rename the spatial "
                "ones to 'y' and 'x'."
            )
        layers = _layers(data, self.dims)
        self._layers = [layer.transpose(*self.dims).variable for _, layer in layers]
        self.bands = [
            Band(
                name,
                index,
                layer.dtype,
                layer.attrs.get("_FillValue", layer.attrs.get("nodata")),
                layer.attrs.get("scale_factor", 1.0),
                layer.attrs.get("add_offset", 0.0),
            )
            for index, (name, layer) in enumerate(layers)
        ]
        self.axes = {dim: data[dim].to_numpy() for dim in self.dims}
        y, x = self.axes.values()
        (top, dy), (left, dx) = _edge_and_step(y), _edge_and_step(x)
        self.grid = Grid(_crs(data, self.dims), Affine(dx, 0, left, 0, dy, top), len(y), len(x))

    def read(self, bands: Sequence[Band], window: Window) -> tuple[np.ndarray, None]:
        with NETCDF_LOCK:  # it may come lazily from such a file
            values = [self._layers[band.index][window.toslices()].values for band in bands]
        return np.stack(values), None

    def close(self) -> None:
        """The array is the caller's."""


def as_dataset(
    values: np.ndarray, names: Sequence[str], grid: Grid, axes: dict[str, np.ndarray] | None
) -> xr.Dataset:
    """Bands on a grid as a Dataset, with its CRS where rioxarray and GDAL look for it.

    `axes` are the input's own coordinates, if it had any, so that the two align exactly.
    """
    rows, columns = np.arange(grid.height) + 0.5, np.arange(grid.width) + 0.5
    dims = tuple(axes or ("y", "x"))
    coords: dict[str, Any]
    if axes:
        coords = dict(axes)
    elif grid.transform.b == grid.transform.d == 0:
        coords = {
            dims[0]: grid.coordinates(rows, rows * 0)[1],
            dims[1]: grid.coordinates(columns * 0, columns)[0],
        }
    else:
        x, y = grid.coordinates(rows[:, None], columns)
        coords = {"xc": (dims, x), "yc": (dims, y)}
    dataset = xr.Dataset({name: (dims, band) for name, band in zip(names, values, strict=True)})
    if grid.crs is not None:
        coords["spatial_ref"] = ((), 0, {"crs_wkt": grid.crs.to_wkt()})
    return dataset.assign_coords(coords)


def _layers(
    data: xr.Dataset | xr.DataArray, dims: tuple[str, ...]
) -> list[tuple[str, xr.DataArray]]:
    if isinstance(data, xr.Dataset):
        spatial = [array for array in data.data_vars.values() if set(dims) <= set(array.dims)]
        return [layer for array in spatial for layer in _layers(array, dims)]
    name = str(data.name or "band")
    others = [dim for dim in data.dims if dim not in dims]
    data = data.squeeze([dim for dim in others[1:] if data.sizes[dim] == 1])
    if data.ndim == 2:
        return [(name, data)]
    if data.ndim > 3:
        raise InputError(
            f"The xarray input has the dimensions {listing(data.dims)}. Select one date, so that "
            "only bands, y and x are left."
        )
    labels = data[others[0]].to_numpy().tolist()
    described = np.atleast_1d(data.attrs.get("long_name", [])).tolist()
    if not all(isinstance(label, str) for label in labels):
        if len(labels) == 1 and data.name:
            labels = [name]
        elif len(described) == len(labels):
            labels = described
        else:
            labels = [f"{name}_{number + 1}" for number in range(len(labels))]
    return [(label, data.isel({others[0]: i})) for i, label in enumerate(labels)]


def _edge_and_step(centres: np.ndarray) -> tuple[float, float]:
    step = float(centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else 1.0
    if not np.allclose(np.diff(centres), step, rtol=0.01, atol=0):
        raise InputError("The xarray input is not evenly spaced. Resample it to a regular grid.")
    return float(centres[0]) - step / 2, step


def _crs(data: xr.Dataset | xr.DataArray, dims: tuple[str, ...]) -> CRS | None:
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords
    stated = [each.attrs.get("crs_wkt") for each in variables.values()] + [data.attrs.get("crs")]
    if crs := next(filter(None, stated), None):
        return parse_crs(crs, ArraySource.label)
    return None if dims == ("y", "x") else LON_LAT
