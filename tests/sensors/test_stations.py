import json

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from helpers import write_tif
from typer.testing import CliRunner

import zoo
from zoo.cli import app
from zoo.sensors.xco2.units import ppm_factor

DAYS = pd.date_range("2021-07-01", periods=4)
pytestmark = pytest.mark.filterwarnings("ignore:.*station days are left out")


def cube(path, times, lon, lat, unit="ppm", **fields):
    shape = (len(times), len(lat), len(lon))
    variables = {
        name: (("time", "lat", "lon"), np.broadcast_to(values, shape), {"units": unit})
        for name, values in fields.items()
    }
    axes = {
        "time": times,
        "lat": ("lat", np.array(lat, float), {"units": "degrees_north"}),
        "lon": ("lon", np.array(lon, float), {"units": "degrees_east"}),
    }
    xr.Dataset(variables, axes).to_netcdf(path)
    return path


def tccon(path, station, lon, lat, times, **columns):
    columns = {"long": lon, "lat": lat} | columns
    variables = {
        name: ("time", np.broadcast_to(values, len(times)).astype("f4"))
        for name, values in columns.items()
    }
    path.parent.mkdir(exist_ok=True)
    xr.Dataset(variables, {"time": times}, {"long_name": station}).to_netcdf(path)
    return path


def hourly(days, first=9, count=6):
    return pd.DatetimeIndex([d + pd.Timedelta(hours=first + h) for d in days for h in range(count)])


@pytest.fixture
def daily(tmp_path):
    """400, and 1 for each day, 0.1 for each cell eastward and 0.01 for each southward."""
    values = 400 + np.arange(4)[:, None, None] + 0.1 * np.arange(4) + 0.01 * np.arange(3)[:, None]
    bands = {"prediction": values, "lower": values - 1, "upper": values + 1}
    return cube(tmp_path / "map.nc", DAYS, [-1.5, -0.5, 0.5, 1.5], [52.5, 51.5, 50.5], **bands)


@pytest.fixture
def stations(tmp_path):
    folder, later = tmp_path / "tccon", pd.date_range("2021-07-03", periods=3)
    tccon(folder / "w.nc", "west", -1.3, 51.6, hourly(DAYS)[:-2], xco2=401, xco2_x2019=401.25)
    tccon(folder / "e.nc", "east", 1.2, 50.1, hourly(later), xco2_x2007=404, xco2_x2019=404.25)
    tccon(folder / "f.nc", "far", 8.4, 49.1, hourly(DAYS), xco2=400, xco2_x2019=400.25)
    return folder


@pytest.mark.parametrize(("scale", "variable"), [(None, "xco2"), ("X2019", "xco2_x2019")])
def test_the_real_file_against_netcdf4(real_data, tmp_path, scale, variable):
    path = real_data / "fmt-xco2/hw20230402_20230402.public.qc.nc"
    with netCDF4.Dataset(path) as file:
        xco2, local = file[variable][:].astype(float), file["hour"][:] + file["long"][:] / 15
    transform = Affine(0.1, 0, -1.5, 0, -0.1, 51.7)
    values = 420 + np.arange(9, dtype="f4").reshape(3, 3)
    write_tif(tmp_path / "x_2023-04-02.tif", values, "EPSG:4326", transform)
    (pair,) = zoo.validate(tmp_path / "x_{date}.tif", path, scale=scale).pairs.to_dict("records")
    assert (pair["station"], pair["date"], pair["map"]) == ("harwell01", "2023-04-02", 424)
    assert (pair["spectra"], pair["reference"]) == (64, pytest.approx(xco2.mean(), abs=1e-6))
    options = {"scale": scale, "hours": 2, "dates": "2023-04-02"}
    near = zoo.validate(tmp_path / "x_2023-04-02.tif", path, **options).pairs
    assert near["reference"][0] == pytest.approx(xco2[local <= 15.5].mean(), abs=1e-6)


def test_pairs_are_by_cell_and_date_and_the_rest_is_counted(daily, stations):
    with pytest.warns(zoo.ZooWarning, match="6 of 11 station days"):
        found = zoo.validate(daily, stations)
    assert list(found.pairs["map"]) == pytest.approx([402.32, 403.32, 400.01, 401.01, 402.01])
    assert found.scores["left_out_by_reason"] == {
        "off the map": 4,
        "with no map of their date": 1,
        "with fewer than 5 spectra": 1,
    }
    assert (found.scores["stations_off_the_map"], found.scores["scale"]) == (["far"], "X2007")
    groups = found.groups.set_index("station")
    assert dict(groups["bias"]) == pytest.approx({"all": -0.466, "east": -1.18, "west": 0.01}, 1e-2)
    assert dict(groups["coverage"]) == pytest.approx({"all": 0.6, "east": 0.5, "west": 2 / 3})
    other = zoo.validate(daily, sorted(stations.iterdir()), scale="X2019", min_spectra=4)
    assert list(other.pairs["reference"]) == [404.25] * 2 + [401.25] * 4
    assert zoo.validate(daily, stations, dates="2021-07-03").scores["n"] == 2


@pytest.mark.parametrize(
    ("unit", "factor"), [("ppm", 1), ("mol mol-1", 1e-6), ("kg kg**-1", 44.01e-6 / 28.965)]
)
def test_a_product_is_scored_on_the_very_same_pairs(daily, stations, tmp_path, unit, factor):
    """It has longitudes to 360, rising latitudes, four steps a day, and no first day."""
    times, lon = pd.date_range(DAYS[1], periods=12, freq="6h"), np.arange(0, 360, 3)
    values = 405 + np.tile([-1, 0, 1, 0], 3)[:, None, None] + 2 * (lon == 0) + np.c_[[0, 1, 2]]
    fields = {"tcco2": values * factor, "tcch4": 0.0}
    other = cube(tmp_path / "cams.nc", times, lon, [48, 50, 52], unit, **fields)
    found = zoo.validate(daily, stations, against=other)
    assert list(found.pairs["against"]) == pytest.approx([408, 408, 409, 409], abs=0.02)
    assert found.scores["left_out_by_reason"][f"with no value in {other}"] == 1
    assert found.scores["bias"] == pytest.approx(np.mean([-1.68, -0.68, 0.01, 1.01]), abs=1e-4)
    assert found.scores["against_bias"] == pytest.approx(6, abs=0.02)
    assert list(found.groups["n"]) == [4, 4, 2, 2, 2, 2]


def test_a_local_day_stays_whole_across_utc_midnight(tmp_path):
    """At 170°E, 13:30 is 02:10 UTC, and the morning lies on the UTC day before."""
    path = cube(tmp_path / "m.nc", DAYS, [169, 170], [-44, -45], xco2=400.0)
    times = hourly(DAYS[1:3], first=-3, count=8)
    station = tccon(tmp_path / "s.nc", "south", 170, -45, times, xco2=400 + np.arange(16))
    pairs = zoo.validate(path, station).pairs
    assert dict(pairs[["date", "reference"]].values) == {"2021-07-02": 403.5, "2021-07-03": 411.5}
    near = zoo.validate(path, station, hours=1.5, min_spectra=3).pairs
    assert list(near["reference"]) == [405, 413]


def test_two_releases_of_a_station_count_once_and_flags_hold(daily, tmp_path):
    times = hourly(DAYS[:1], count=7)
    old = tccon(tmp_path / "z.nc", "west", -1.3, 51.6, times[:6], xco2=399)
    new = {"xco2_x2007": [402] * 6 + [450], "flag": [0] * 6 + [3]}
    pairs = zoo.validate(
        daily, [old, tccon(tmp_path / "a.nc", "west", -1.3, 51.6, times, **new)]
    ).pairs
    assert list(pairs.iloc[0][["reference", "spectra"]]) == [402, 6]


def test_a_monthly_map_meets_the_mean_of_the_days(tmp_path):
    months = pd.date_range("2021-06", periods=3, freq="MS")
    values = np.array([400.0, 402, 404])[:, None, None]
    path = cube(tmp_path / "m.nc", months, [-1, 0], [52, 51], xco2=values)
    times = hourly(DAYS[:2], count=8)[2:]
    station = tccon(tmp_path / "s.nc", "west", -1.3, 51.6, times, xco2=[401] * 6 + [405] * 8)
    (pair,) = zoo.validate(path, station).pairs.to_dict("records")
    assert [pair[name] for name in ("date", "days", "reference", "map")] == ["2021-07", 2, 403, 402]


def test_a_missing_unit_is_told_from_the_values_and_a_wrong_one_is_refused():
    with pytest.warns(zoo.ZooWarning, match="in kg/kg"):
        assert 6.2e-4 * ppm_factor(np.array([6.2e-4]), None, "x") == pytest.approx(408, abs=0.1)
    with pytest.warns(zoo.ZooWarning, match="in mol/mol"):
        assert ppm_factor(np.array([4.1e-4]), "1", "x") == 1e6
    for value, unit in [(6.2e-4, "mol/mol"), (4.1e-4, "ppm"), (410, "kg/kg"), (410, "Mg/ha")]:
        with pytest.raises(zoo.InputError, match=unit):
            ppm_factor(np.array([value]), unit, "x")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_spectra": 30}, "6 with fewer than 30 spectra.*--min-spectra"),
        ({"hours": -1}, "--hours cannot"),
        ({"target": "xco2"}, "TCCON: --target does not apply"),
        ({"against_band": "a"}, "Add that"),
        ({"against": "nowhere.nc"}, "nowhere.nc"),
    ],
)
def test_bad_options(daily, stations, options, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.validate(daily, stations, **options)


def test_bad_files(daily, stations, tmp_path):
    with pytest.raises(zoo.InputError, match="has no dates to match"):
        zoo.validate(write_tif(tmp_path / "m.tif", np.ones((2, 2))), stations)
    cut = tmp_path / "we20210701_20210704.public.qc.nc"
    cut.write_bytes((stations / "w.nc").read_bytes()[:3000])
    with pytest.raises(zoo.InputError, match=r"we2021.* cut short"):
        zoo.validate(daily, cut)
    with pytest.raises(zoo.InputError, match=r"map\.nc .* as TCCON files have"):
        zoo.validate(daily, [stations / "w.nc", daily])


def test_the_command(daily, stations, tmp_path):
    out = tmp_path / "out"
    words = ["validate", daily, *stations.iterdir(), "--against", daily, "--out", out]
    printed = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False).stdout
    assert "X2007 scale, by default" in printed and "off the map: 1 (far)" in printed
    scores = json.loads((out / "validation.json").read_text())
    assert scores["rmse"] == scores["against_rmse"] and len(pd.read_csv(out / "scores.csv")) == 6
    assert {"stations.png", "scatter.png", "pairs.csv"} < {each.name for each in out.iterdir()}


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_zarr_map_and_a_glob_of_stations(daily, stations, tmp_path):
    with xr.open_dataset(daily) as file:
        file.to_zarr(store := tmp_path / "map.zarr")
    assert zoo.validate(store, stations / "*.nc").scores == zoo.validate(daily, stations).scores
    assert zoo.validate(daily, store, dates="2021-07-02").scores["rmse"] == 0
