"""Simulated cubes for the tests of reading and aligning."""

import numpy as np
import pandas as pd
import xarray as xr

from zoo.data.stack import Stack

LAT, LON = np.arange(2.75, 0, -0.5), np.arange(10.25, 14, 0.5)


def days(count, freq="D", start="2020-01-01"):
    return pd.date_range(start, periods=count, freq=freq)


def simulated(times, lat=LAT, lon=LON, name="t", values=None, **attrs):
    """Random values, or `values(step, lat, lon)`."""
    shape = len(times), len(lat), len(lon)
    if values is None:
        data = np.random.default_rng(0).normal(280, 5, shape)
    else:
        data = np.broadcast_to(values(*np.ix_(np.arange(len(times)), lat, lon)), shape)
    variable = ("time", "lat", "lon"), data.astype("float32"), attrs
    return xr.Dataset({name: variable}, {"time": times, "lat": lat, "lon": lon})


def saved(dataset, path, **options):
    dataset.to_netcdf(path, **options)
    return path


def read_all(raster, categorical=(), **options):
    """The closed stack, and its values as (band, date, row, column)."""
    with Stack([raster], cubes=True, **options) as stack:
        stack.select(stack.names, categorical)
        return stack, np.stack([stack.read(stack.grid.whole, date) for date in stack.dates], 1)
