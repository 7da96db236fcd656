"""NetCDF, Zarr and xarray data with a time axis: reading them by date, and writing them."""
