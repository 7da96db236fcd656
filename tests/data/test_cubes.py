import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from helpers import ramp, write_tif
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS
from simulated_cubes import LAT, LON, days, read_all, saved, simulated

from zoo.data.cubes import files as cube_files
from zoo.data.cubes.series import open_cube
from zoo.data.dates import Date
from zoo.data.stack import Stack
from zoo.runtime.errors import InputError, ZooWarning

PACKED = {"dtype": "int16", "_FillValue": -32767}


def spans(raster):
    return [
        f"{date.start:%Y-%m-%d} +{(date.end - date.start).days}" for date in open_cube(raster).dates
    ]


def test_era5_levels_are_bands_of_daily_means(real_data):
    path = real_data / "fmt-xco2" / "Met_mhd_agage_201608.nc"
    stack, values = read_all(path)
    expected = xr.load_dataset(path).resample(valid_time="D").mean()
    assert stack.dates == [Date.of(f"2016-08-{day:02}") for day in range(1, 32)]
    assert stack.names[:3] == ["t_1000", "t_975", "r_1000"] and len(stack.names) == 14
    assert stack.sources[0].bands[0].unit == "K"
    assert stack.grid.transform == Affine(0.25, 0, -10.125, 0, -0.25, 53.625)
    for name, band in zip(stack.names, values, strict=True):
        variable, level = name.split("_")
        truth = expected[variable].sel(pressure_level=float(level))
        assert_allclose(band, truth, atol=1e-6 * float(abs(truth).max()))


def test_what_has_no_two_steps_is_no_cube(tmp_path):
    one = simulated(days(1))
    assert open_cube(one) is None and open_cube(one.isel(time=0)) is None
    assert open_cube(saved(one, tmp_path / "one.nc")) is None
    script = (
        "import sys; from zoo.data.cubes.series import open_cube; "
        "assert open_cube(sys.argv[1]) is None; "
        "assert not {'xarray', 'netCDF4'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, write_tif(tmp_path / "a.tif", ramp())], check=True
    )


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_every_container_gives_the_same_values(tmp_path):
    data = simulated(days(6))
    data["q"] = data.t / 100
    data.to_zarr(tmp_path / "a.zarr")
    for step in range(6):  # with a scalar time, and names against the order of time
        saved(data.isel(time=step), tmp_path / f"day_{9 - step}.nc")
    for year, part in [(2001, slice(3)), (2002, slice(3, 6))]:
        saved(data.isel(time=part), tmp_path / f"part_{year}.nc")
    with zipfile.ZipFile(tmp_path / "download.nc", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in [("t", "a.nc"), ("q", "b.nc")]:
            archive.write(saved(data[[name]], tmp_path / f"only_{file}"), file)
    for raster in [
        saved(data, tmp_path / "3.nc", format="NETCDF3_CLASSIC"),
        saved(data.transpose("lon", "time", "lat"), tmp_path / "4.nc"),
        data.isel(time=[3, 1, 0, 2, 5, 4], lat=slice(None, None, -1)),
        data.chunk(time=2),
        *(tmp_path / name for name in ("a.zarr", "day_*.nc", "only_?.nc", "download.nc")),
        tmp_path / "part_{year}.nc",
    ]:
        stack, values = read_all(raster)
        assert sorted(stack.names) == ["q", "t"] and stack.dates[5] == Date.of("2020-01-06")
        assert_array_equal(values, data[stack.names].to_dataarray())
    assert read_all(f"era={tmp_path / '4.nc'}")[0].names == ["era_t", "era_q"]


def test_constant_variables_and_extra_axes():
    data = simulated(days(3))
    data["height"] = data.t.isel(time=0, drop=True)
    data["single"] = data.t.expand_dims(level=[850])
    data["members"] = xr.concat([data.t, data.t + 2], "number")
    data["early"] = xr.concat(
        [data.t.where(data.time < data.time[1]), data.t[1:]], "expver", join="outer"
    )
    stack, values = read_all(data)
    assert stack.names == ["t", "height", "single", "members", "early"]
    t = data.t.values
    assert_allclose(values, [t, [t[0]] * 3, t, t + 1, t], rtol=1e-6)


def test_a_forecast_goes_by_its_valid_time():
    data = simulated(days(8, "6h"))
    dims = "forecast_period", "forecast_reference_time"
    values = data.t.values.reshape(2, 4, 6, 8).swapaxes(0, 1)
    times = {"valid_time": (dims, data.time.values.reshape(2, 4).T), dims[1]: days(2)}
    forecast = xr.Dataset({"t": ((*dims, "lat", "lon"), values)}, {"lat": LAT, "lon": LON} | times)
    assert_allclose(read_all(forecast)[1][0], data.t.resample(time="D").mean(), rtol=1e-6)


def test_each_file_has_its_own_packing_and_fills(tmp_path):
    data = simulated(days(8, "6h"), values=lambda t, y, x: 280 + t + 0 * x)
    data.t[5, 0, 0] = data.t[:4, 1, 1] = np.nan
    # -9999 is a true value in the first file.
    first = {"scale_factor": 0.001, "add_offset": 289.999} | PACKED
    second = {"scale_factor": 0.01, "add_offset": 250.0, "dtype": "int16", "missing_value": -1}
    saved(data.isel(time=slice(3)), tmp_path / "a.nc", encoding={"t": first})
    saved(data.isel(time=slice(3, 8)), tmp_path / "b.nc", encoding={"t": second})
    assert_allclose(read_all(tmp_path / "*.nc")[1][0], data.t.resample(time="D").mean(), atol=1e-3)


def test_an_undeclared_fill_is_not_averaged():
    data = simulated(days(4, "12h"))
    data.t[0, 0, 0] = -9999
    with pytest.warns(ZooWarning, match="-9999"):
        assert read_all(data)[1][0, 0, 0, 0] == data.t[1, 0, 0]


def test_classes_are_not_averaged_into_days():
    data = simulated(days(4, "12h"), values=lambda t, y, x: 10.0 * t)
    assert read_all(data, ["t"])[1][0, :, 0, 0].tolist() == [10, 30]


def test_days_with_missing_or_doubled_steps_are_named():
    data = simulated(days(32, "3h"))
    with pytest.warns(ZooWarning) as caught:
        stack, values = read_all(data.isel(time=[0, *range(10), *range(16, 31)]))
    said = " ".join(str(each.message) for each in caught)
    assert "twice" in said and "2020-01-02. Such a day is left out" in said and "01-04" in said
    assert list(map(str, stack.dates)) == ["2020-01-01", "2020-01-03", "2020-01-04"]
    assert_allclose(values[0, 0], data.t[:8].mean("time"), rtol=1e-6)


@pytest.mark.parametrize("every", [1, 6])
@pytest.mark.parametrize("land", [False, True])
def test_accumulations_count_for_the_hours_before_their_stamp(land, every):
    hourly = np.random.default_rng(0).gamma(0.3, 1e-3, (3, 24, 6, 8))
    stored = (hourly.cumsum(axis=1) if land else hourly).reshape(72, 6, 8)
    times = days(72, "h", "2020-01-01 01:00")
    cell = 0.2 if land and every > 1 else 1  # few steps need ERA5-Land's own cells to tell
    data = simulated(times, LAT * cell, LON * cell, "tp", lambda *_: stored, units="m")
    with pytest.warns(ZooWarning, match="ERA5-Land" if land else "as in ERA5\\."):
        stack, values = read_all(data.isel(time=slice(every - 1, None, every)))
    assert list(map(str, stack.dates)) == ["2020-01-01", "2020-01-02", "2020-01-03"]
    assert_allclose(
        values[0], (hourly if land else hourly[:, every - 1 :: every]).mean(1), rtol=1e-5
    )


def test_a_mornings_sunshine_is_no_running_sum():
    data = simulated(days(48, "h"), name="ssrd", values=lambda t, y, x: t % 24, units="J m**-2")
    with pytest.warns(ZooWarning, match="as in ERA5\\."):
        assert read_all(data.isel(time=[8, 9, 10, 32, 33, 34]))[1].mean() == 9


MONTHS = ["2020-01-01 +31", "2020-02-01 +29", "2020-04-01 +30"]
YEARS = ["2019-01-01 +365", "2020-01-01 +366", "2022-01-01 +365"]
EIGHTS = ["2021-01-01 +8", "2021-01-09 +8", "2021-01-25 +8"]


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        (
            "2020-01-01T13:30 2020-01-02T13:30 2020-01-04T13:30",
            ["2020-01-01 +1", "2020-01-02 +1", "2020-01-04 +1"],
        ),
        ("2020-01-01 2020-02-01 2020-04-01", MONTHS),
        ("2020-01-16T12 2020-02-15T12 2020-04-16", MONTHS),
        ("2020-01-31 2020-02-29 2020-04-30", MONTHS),
        ("2019-01-01 2020-01-01 2022-01-01", YEARS),
        ("2019-07-02T12 2020-07-02 2022-07-02T12", YEARS),
        ("2019-12-31 2020-12-31 2022-12-31", YEARS),
        ("2021-01-01 2021-01-09 2021-01-25", EIGHTS),
        ("2021-01-05 2021-01-13 2021-01-29", EIGHTS),
        ("2021-01-08 2021-01-16 2021-02-01", EIGHTS),
        ("2021-06-01 2021-06-09", ["2021-06-01 +8", "2021-06-09 +8"]),
        (
            "2021-12-03 2021-12-19 2022-01-17",
            ["2021-12-03 +16", "2021-12-19 +13", "2022-01-17 +16"],
        ),
        (
            "2021-12-11 2021-12-27 2022-01-09",
            ["2021-12-11 +16", "2021-12-27 +13", "2022-01-09 +16"],
        ),
        (
            "2021-01-11 2021-01-21 2021-02-01",
            ["2021-01-11 +10", "2021-01-21 +11", "2021-02-01 +10"],
        ),
        ("2021-06-01T10:30 2021-06-17T10:30", ["2021-06-01 +1", "2021-06-17 +1"]),
    ],
)
def test_stamps_become_spans_and_missing_steps_holes(stamps, expected):
    assert spans(simulated(np.array(stamps.split(), "datetime64[ns]"))) == expected


@pytest.mark.parametrize("last_day", [0, 1])
def test_bounds_decide_over_stamps(tmp_path, last_day):
    edges = days(4, "MS")
    data = simulated(edges[1:])
    ends = edges[1:] - pd.Timedelta(days=last_day)
    data["edges"] = ("time", "nv"), np.column_stack([edges[:-1], ends])
    data.time.attrs["bounds"], data.time.encoding["units"] = "edges", "hours since 1900-01-01"
    for raster in [data, saved(data, tmp_path / "a.nc")]:
        assert list(map(str, open_cube(raster).dates)) == ["2020-01", "2020-02", "2020-03"]


def test_other_calendars_and_units(tmp_path):
    def model(calendar, freq, start):
        times = xr.date_range(start, periods=4, freq=freq, calendar=calendar, use_cftime=True)
        return saved(simulated(times), tmp_path / f"{calendar}{freq}.nc")

    assert spans(model("noleap", "D", "2020-02-27"))[1:3] == ["2020-02-28 +1", "2020-03-01 +1"]
    assert spans(model("360_day", "ME", "2020-01-30"))[:2] == MONTHS[:2]
    with pytest.raises(InputError, match=r"360_day.*30 February"):
        open_cube(model("360_day", "D", "2020-02-28"))
    counted = simulated([0.5, 1.5, 3.5])
    counted.time.attrs["units"] = "months since 2020-01-01"
    assert spans(saved(counted, tmp_path / "months.nc")) == MONTHS
    assert spans(simulated([2019, 2020, 2022]).rename(time="year")) == YEARS


@given(
    first=st.integers(-18, 35), count=st.integers(2, 36), style=st.sampled_from([0, -180]),
    sort=st.booleans(),
)  # fmt: skip
def test_any_longitudes_are_placed_right(first, count, style, sort):
    lon = (10.0 * (first + np.arange(count)) - style) % 360 + style
    data = simulated(days(2), lon=np.sort(lon) if sort else lon, values=lambda t, y, x: x % 360)
    stack, values = read_all(data)
    x, _ = stack.grid.coordinates(0.5, np.arange(count) + 0.5)
    assert -180 <= x[0] < 180
    assert_allclose(values[0, 0, 0], x % 360)


def test_float32_axes_give_the_grid_that_was_meant():
    lat, lon = (np.arange(n) / 10 + 0.05 for n in (30, 3600))
    stack, _ = read_all(simulated(days(2), (lat + 60).astype("f4"), lon.astype("f4")))
    assert stack.grid.transform == Affine(0.1, 0, -180, 0, -0.1, 63) and stack.grid.width == 3600


def test_a_grid_mapping_in_kilometres(tmp_path):
    data = simulated(days(2), 5000 + LAT, 500 + LON).rename(lat="y", lon="x")
    data.x.attrs["units"] = data.y.attrs["units"] = "km"
    with pytest.raises(InputError, match="has no CRS"):
        open_cube(saved(data, tmp_path / "bare.nc"))
    cf = CRS(32633).to_cf()
    data["utm"] = (), 0, {key: value for key, value in cf.items() if key != "crs_wkt"}
    data.t.attrs["grid_mapping"] = "utm"
    grid = read_all(saved(data, tmp_path / "a.nc"))[0].grid
    assert grid.crs.to_epsg() == 32633
    assert grid.transform == Affine(500, 0, 510_000, 0, -500, 5_003_000)


def test_threads_read_windows_of_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(cube_files, "MOST_OPEN_FILES", 2)
    data = simulated(days(12), lon=np.arange(0, 360, 10.0))
    for step in range(0, 12, 2):
        saved(
            data.isel(time=[step, step + 1]),
            tmp_path / f"{step}.nc",
            encoding={"t": {"zlib": True}},
        )
    expected = np.roll(data.t.values, 18, axis=-1)
    with Stack([tmp_path / "*.nc"], cubes=True) as stack, ThreadPoolExecutor(6) as pool:
        stack.select(["t"])
        jobs = [(w, step) for w in stack.grid.blocks((4, 7)) for step in range(12)]
        found = pool.map(lambda job: stack.read(job[0], stack.dates[job[1]]), jobs)
        for (window, step), values in zip(jobs, found, strict=True):
            assert_array_equal(values[0], expected[step][window.toslices()])


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_64BIT", "zip"])
def test_a_file_cut_short_is_named(tmp_path, kind):
    path = saved(simulated(days(20)), tmp_path / "a.nc", format=kind.replace("zip", "NETCDF4"))
    if kind == "zip":
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            archive.write(path, "a.nc")
        path = tmp_path / "a.zip"
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=rf"{path.name}.*cut short"):
        open_cube(path)


def test_files_that_do_not_fit_together_are_named(tmp_path):
    saved(simulated(days(2), units="K"), tmp_path / "a.nc")
    later = days(2, start="2020-01-03")
    for other, message in [
        (simulated(later, lon=LON + 1), "different grids"),
        (simulated(later, units="degC"), "different units"),
        (simulated(later, lon=LON**2), "not evenly spaced"),
    ]:
        saved(other, tmp_path / "b.nc")
        with pytest.raises(InputError, match=rf"b\.nc.*{message}"):
            open_cube(tmp_path / "*.nc")
    (tmp_path / "b.nc").write_text("<html>Please log in</html>")
    with pytest.raises(InputError, match=r"b\.nc.*failed download"):
        open_cube(tmp_path / "*.nc")
    with pytest.raises(InputError, match="No file matches"):
        open_cube(tmp_path / "era5_*.nc")
