"""NetCDF, Zarr and xarray data with a time axis."""

from typing import Any

from zoo.data.series import Series


def open_cube(raster: Any) -> Series | None:
    return None
