"""The simulated year of XCO₂ as its downloads would come, to practise on."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from zoo.runtime.files import PathLike
from zoo.runtime.outputs import whole_folder
from zoo.sensors.xco2.air import Air
from zoo.sensors.xco2.tccon import OVERPASS
from zoo.sensors.xco2.variables import DAY

_DAYS = pd.date_range("2021-01-01", "2021-12-31")
_WEST, _SOUTH, _EAST, _NORTH = -2, 50, 2, 52
_SIMULATED = {"source": "simulated by carbon-zoo; not real measurements"}
_SINCE_1970 = "seconds since 1970-01-01"
_FILL = np.float32(-999_999)
_LITE = {f"oco2_LtCO2_{day:%y%m%d}_B11000r_simulated.nc4": day for day in _DAYS[1::5]}
# Each file's station, its place, and its name for X2007 values, which GGG2020.1 changed.
_STATIONS = {
    "sw20210101_20211231.public.qc.nc": ("simulated-west", -1.32, 51.57, "xco2"),
    "se20210101_20211231.public.qc.nc": ("simulated-east", 1.04, 50.63, "xco2_x2007"),
}
_GRIDS = ("emissions.nc", "era5.nc", "cams.nc", "ndvi.nc", "truth.nc")


def simulate_xco2(folder: PathLike, seed: int = 0, overwrite: bool = False) -> xr.DataArray:
    """Write a simulated 2021 from 2°W to 2°E and 50 to 52°N, and return its true daily XCO₂.

    The folder gets Lite files in `lite`, two stations in `tccon`, the predictors `era5.nc`,
    `cams.nc`, `ndvi.nc` and `emissions.nc`, and `truth.nc`, in ppm on the X2007 scale.
    """
    folder, random = Path(folder), np.random.default_rng(seed)
    air = Air(random)
    with ExitStack() as drafts:
        grids, lite, tccon = (
            drafts.enter_context(whole_folder(folder / part, names, overwrite))
            for part, names in [("", _GRIDS), ("lite", _LITE), ("tccon", _STATIONS)]
        )
        for name, day in _LITE.items():
            _write_lite(lite / name, day, air, random)
        for name, station in _STATIONS.items():
            _station(*station, air, random).to_netcdf(tccon / name)
        cubes = [_emissions(air), _era5(air), _cams(air), _ndvi(air, random), _truth(air)]
        for name, cube in zip(_GRIDS, cubes, strict=True):
            cube.assign_attrs(_SIMULATED).to_netcdf(grids / name)
    return cubes[-1]["xco2"]


def _on_x2019(ppm: np.ndarray) -> np.ndarray:
    """Higher by about as much as the real scale is."""
    return ppm * 1.0004


def _write_lite(path: Path, date: pd.Timestamp, air: Air, random: np.random.Generator) -> None:
    """One northward track of eight footprints. Those near cloud are flagged, and too low."""
    frame, footprint = np.divmod(np.arange(8 * 120), 8)
    lat = _SOUTH - 0.199 + 0.02 * frame + 0.002 * footprint
    lon = random.uniform(_WEST, _EAST) - 0.3 * (lat - lat.mean()) + 0.015 * footprint
    seconds = OVERPASS + frame // 3
    clock = pd.to_datetime(date.timestamp() + seconds[::24], unit="s").strftime("%Y%m%d%H%M%S")
    ids = clock.astype(np.int64).to_numpy().repeat(24) * 100 + frame % 3 * 30 + footprint + 1
    cloud = np.sin(frame / random.uniform(8, 20) + random.uniform(0, 7))
    flagged = cloud + random.normal(0, 0.3, len(lat)) > 0.6
    uncertainty = random.uniform(0.4, 0.8, len(lat))
    xco2 = air.xco2(np.array(date.day_of_year - 1), lon, lat) + random.normal(0, uncertainty)
    xco2 += random.normal(0, 0.15) - flagged * random.gamma(2, 2, len(lat))
    lost = random.random(len(lat)) < 0.01
    floats = {
        "longitude": (lon, "degrees_east"),
        "latitude": (lat, "degrees_north"),
        "xco2": (np.where(lost, _FILL, xco2), "ppm"),
        "xco2_x2019": (np.where(lost, _FILL, _on_x2019(xco2)), "ppm"),
        "xco2_uncertainty": (np.where(lost, _FILL, uncertainty), "ppm"),
    }
    variables: dict[str, tuple[np.ndarray, dict[str, Any]]] = {
        name: (values.astype("f4"), {"units": unit, "missing_value": _FILL})
        for name, (values, unit) in floats.items()
    }
    variables |= {
        "sounding_id": (ids.astype("u8"), {}),
        "time": (date.timestamp() + seconds + frame % 3 * 0.3, {"units": _SINCE_1970}),
        "xco2_quality_flag": (flagged.astype("i1"), {"comment": "0=Good, 1=Bad"}),
        "Sounding/operation_mode": (np.full(len(lat), date.day_of_year % 2, "i1"), {}),
        "Sounding/land_water_indicator": ((lat < 50.3).astype("i1"), {}),
    }
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(_SIMULATED)
        file.createDimension("sounding_id", len(lat))
        for name, (values, attributes) in variables.items():
            variable = file.createVariable(name, values.dtype, "sounding_id")
            variable[:] = values
            variable.setncatts(attributes)


def _station(
    name: str, lon: float, lat: float, x2007: str, air: Air, random: np.random.Generator
) -> xr.Dataset:
    """Spectra from 9 to 17 h on sunny days, of which some have only a few."""
    sunny = random.choice([0, 0.1, 0.8], len(_DAYS), p=[0.45, 0.1, 0.45])
    day, slot = np.nonzero(random.random((len(_DAYS), 24)) < sunny[:, None])
    local = 9 * 3600 + 1200 * slot
    xco2 = air.xco2(day, np.array(lon), np.array(lat)) + random.normal(0, 0.4, len(day))
    xco2 -= 0.03 * (local - OVERPASS) / 3600  # the day's uptake
    seconds = _DAYS[0].timestamp() + day * DAY + local - lon * DAY / 360
    columns = {
        "long": (np.full(len(day), lon), "degrees_east"),
        "lat": (np.full(len(day), lat), "degrees_north"),
        x2007: (xco2, "ppm"),
        "xco2_x2019": (_on_x2019(xco2), "ppm"),
    }
    return xr.Dataset(
        {key: ("time", v.astype("f4"), {"units": unit}) for key, (v, unit) in columns.items()},
        {"time": ("time", seconds, {"units": _SINCE_1970})},
        {"long_name": name, **_SIMULATED},
    )


def _cube(
    fields: Mapping[str, tuple[Callable[..., np.ndarray], str]],
    times: pd.DatetimeIndex,
    lon: np.ndarray,
    lat: np.ndarray,
    axes: tuple[str, str, str] = ("time", "lat", "lon"),
) -> xr.Dataset:
    days = ((times - _DAYS[0]) / pd.Timedelta(days=1)).to_numpy()
    at = days[:, None, None], (lon + 180) % 360 - 180, lat[:, None]
    return xr.Dataset(
        {name: (axes, f(*at).astype("f4"), {"units": unit}) for name, (f, unit) in fields.items()},
        {
            axes[0]: times,
            axes[1]: (axes[1], lat, {"units": "degrees_north", "standard_name": "latitude"}),
            axes[2]: (axes[2], lon, {"units": "degrees_east", "standard_name": "longitude"}),
        },
    )


def _centres() -> tuple[np.ndarray, np.ndarray]:
    lon, lat = np.arange(10 * _WEST, 10 * _EAST), np.arange(10 * _SOUTH, 10 * _NORTH)
    return (lon + 0.5) / 10, (lat[::-1] + 0.5) / 10


def _truth(air: Air) -> xr.Dataset:
    return _cube({"xco2": (air.xco2, "ppm")}, _DAYS, *_centres())


def _emissions(air: Air) -> xr.Dataset:
    def flux(day: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return 10 * air.sources(lon, lat) + 0 * day

    fields = {"emissions": (flux, "g m-2 day-1")}
    return _cube(fields, _DAYS[:1], *_centres()).isel(time=0, drop=True)


def _era5(air: Air) -> xr.Dataset:
    """Cut from a grid that runs from 0 to 360, so that its western part comes last."""
    lon = np.sort(np.arange(_WEST - 0.25, _EAST + 0.3, 0.25) % 360)
    lat = np.arange(_NORTH + 0.25, _SOUTH - 0.3, -0.25)
    times = pd.date_range(_DAYS[0], periods=4 * len(_DAYS), freq="6h")
    fields = {"t2m": (air.temperature, "K"), "u10": (air.wind, "m s**-1")}
    cube = _cube(fields, times, lon, lat, ("valid_time", "latitude", "longitude"))
    for values in cube.data_vars.values():
        low, high = float(values.min()), float(values.max())
        packing = {"scale_factor": (high - low) / 65_000, "add_offset": (high + low) / 2}
        values.encoding = {"dtype": "int16", "_FillValue": -32767, **packing}
    cube["valid_time"].encoding = {"units": _SINCE_1970}
    return cube


def _cams(air: Air) -> xr.Dataset:
    lon, lat = np.arange(-2.25, 2.3, 0.75), np.arange(52.5, 49.4, -0.75)
    times = pd.date_range(_DAYS[0], periods=8 * len(_DAYS), freq="3h")
    fields = {"tcco2": (air.reanalysis, "ppm")}
    return _cube(fields, times, lon, lat, ("time", "latitude", "longitude"))


def _ndvi(air: Air, random: np.random.Generator) -> xr.Dataset:
    """Monthly, with a sixth of its patches of 4 by 4 cells under cloud."""

    def seen(day: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        values = air.ndvi(day + 15, lon, lat)
        cloud = random.random(np.floor_divide(values.shape, (1, 4, 4))) < 1 / 6
        return np.where(cloud.repeat(4, 1).repeat(4, 2), np.nan, values)

    return _cube({"ndvi": (seen, "1")}, _DAYS[_DAYS.is_month_start], *_centres())
