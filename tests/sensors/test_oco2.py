import shutil
import tracemalloc
import zipfile
from decimal import Decimal

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import zoo
from zoo.cli import app
from zoo.sensors.xco2.cells import Lattice, Sums

NOON = pd.Timestamp("2021-07-01 12:00").timestamp()
FILL = np.float32(-999999)


def lite(path, size=6, attributes=None, drop=(), fill="missing_value", **columns):
    """Good soundings of 400, 401... in one cell, but for what is given."""
    columns = {
        "sounding_id": 2021070112000001 + np.arange(size),
        "time": NOON + np.arange(size),
        "longitude": 10.04,
        "latitude": 50.01,
        "xco2": 400.0 + np.arange(size),
        "xco2_uncertainty": 0.5,
        "xco2_quality_flag": 0,
    } | columns
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(attributes or {})
        file.createDimension("sounding_id", size)
        for name in columns.keys() - set(drop):
            values = np.broadcast_to(columns[name], size)
            single = values.dtype.kind == "f" and name != "time"
            variable = file.createVariable(
                name.replace("__", "/"),
                "f4" if single else values.dtype,
                "sounding_id",
                fill_value=np.float32(999) if single and fill == "_FillValue" else None,
            )
            variable[:] = values
            if single and fill == "missing_value":
                variable.missing_value = np.float32(999)
    return path


def removed(result):
    return {row.rule: row.removed for row in result.removed.itertuples() if row.removed}


def test_the_real_lite_file_against_netcdf4(real_data):
    path = real_data / "fmt-xco2/oco2_LtCO2_160727_B99999r_sampledata.nc4"
    with netCDF4.Dataset(path) as file:
        rows = pd.DataFrame({n: file[n][:] for n in ["longitude", "latitude", "xco2"]}, dtype=float)
        good = np.asarray(file["xco2_quality_flag"][:] == 0)
    rows = rows[good]
    expected = rows.groupby([rows["latitude"] * 10 // 1, rows["longitude"] * 10 // 1])["xco2"]
    expected = expected.agg(["mean", "size", "std"]).reset_index()
    found = zoo.prepare_oco2(path, mode="nadir,glint")
    assert removed(found) == {"quality flag": (~good).sum()}
    assert set(found.cells["date"]) == {pd.Timestamp("2016-07-27")}
    expected[["latitude", "longitude"]] = expected[["latitude", "longitude"]] / 10 + 0.05
    np.testing.assert_allclose(found.cells[["lat", "lon", "xco2", "n", "sd"]], expected, atol=1e-5)


def test_the_real_openghg_file_against_netcdf4(real_data):
    path = real_data / "fmt-xco2/oco2-spectrometer_oco2_20150131-336_co2-column.nc"
    (row,) = zoo.prepare_oco2(path).cells.to_dict("records")
    with netCDF4.Dataset(path) as file:
        assert row["xco2"] == pytest.approx(file["xco2"][0], abs=1e-4)
        assert row["uncertainty"] == pytest.approx(file["xco2_uncertainty"][0], abs=1e-4)
        time = netCDF4.num2date(file["time"][0], file["time"].units)
    assert (row["lon"], row["lat"], row["scale"]) == (73.85, 53.45, "X2007")
    assert str(row["date"])[:10] == str(time)[:10]
    with pytest.raises(zoo.InputError, match="no XCO₂ on the X2019 scale"):
        zoo.prepare_oco2(path, scale="X2019")


def test_other_real_files_are_left_out_of_a_folder_but_refused_by_name(real_data):
    with pytest.warns(zoo.ZooWarning) as caught:
        assert zoo.prepare_oco2(real_data / "fmt-xco2").files == 2
    assert "Met_mhd" in str(caught[0].message)
    with pytest.raises(zoo.InputError, match=r"hw2023.* as OCO-2 or OCO-3 Lite files have"):
        zoo.prepare_oco2(sorted(real_data.glob("fmt-xco2/[ho]*")))


@pytest.mark.parametrize("fill", ["missing_value", "_FillValue"])
def test_each_rule_counts_what_it_removes_first(tmp_path, fill):
    path = lite(
        tmp_path / "a.nc4",
        11,
        fill=fill,
        latitude=[999, 70, *[50.01] * 9],
        time=[NOON, NOON, -999999, NOON - 86400, *[NOON] * 7],
        xco2_quality_flag=[1, 1, 1, 1, 1, *[0] * 6],
        Sounding__operation_mode=[0] * 5 + [2] + [1] * 5,
        Sounding__land_water_indicator=[0] * 6 + [1] + [0] * 4,
        xco2=[400.0] * 7 + [999, FILL, 410, 412],
        xco2_uncertainty=[0.5] * 9 + [999, 0.7],
    )
    options = {"area": "0,40,20,60", "start": "2021-07", "mode": "nadir,glint", "surface": ["land"]}
    found = zoo.prepare_oco2(path, **options)
    rules = ["no position", "area", "no time", "dates", "quality flag", "mode", "surface"]
    assert removed(found) == dict.fromkeys(rules, 1) | {"no value": 2}
    row = found.cells.iloc[0]
    assert list(row[["xco2", "n", "sd", "uncertainty"]]) == pytest.approx(
        [411, 2, 2**0.5, 0.7], 1e-5
    )


@given(
    st.sampled_from(["0.1", "0.05", "0.25", "0.3", "1", "2.5"]),
    st.sampled_from(["f4", "f8"]),
    st.lists(st.tuples(st.integers(-3600, 7200), st.integers(-1800, 1800)), min_size=1),
)
def test_cells_equal_decimal_arithmetic_on_and_between_edges(side, dtype, points):
    lattice, step = Lattice.of(float(side)), Decimal(side)
    expected = set()
    for east, north in points:
        column = (Decimal(east) / 20 + 180) % 360 // step
        row = min((Decimal(north) / 20 + 90) // step, 180 / step - 1)
        expected.add((float(column * step + step / 2 - 180), float(row * step + step / 2 - 90)))
    lon, lat = (np.array(points).T / 20).astype(dtype)
    keys = lattice.keys(np.zeros(len(lon)), lon, lat)
    table = lattice.table(Sums.of(keys, lon, lon))
    assert set(zip(table["lon"], table["lat"], strict=True)) == expected


def test_the_antimeridian_and_midnight(tmp_path):
    lon = [179.99, 180, -180, 180.01, 179.99, 170]
    path = lite(
        tmp_path / "a.nc4", longitude=lon, time=NOON + 43199.9 + np.array([0] * 4 + [0.1] * 2)
    )
    cells = zoo.prepare_oco2(path, area=(175, 40, -175, 60)).cells
    assert list(zip(cells["date"].dt.day, cells["lon"], cells["xco2"], strict=True)) == [
        (1, -179.95, 402),
        (1, 179.95, 400),
        (2, 179.95, 404),
    ]


@pytest.mark.parametrize("drop", [(), ["sounding_id"]])
def test_soundings_given_twice_count_once(tmp_path, drop):
    whole = lite(tmp_path / "oco2_LtCO2_210701_B11210Ar.nc4")
    lite(tmp_path / "part.nc4", 3, drop=drop)
    with zipfile.ZipFile(tmp_path / "copy.zip", "w") as archive:
        archive.write(whole, whole.name)
    found = zoo.prepare_oco2(tmp_path)
    assert removed(found) == {"repeated": 9}
    pd.testing.assert_frame_equal(found.cells, zoo.prepare_oco2(whole).cells)


def test_a_file_merged_with_itself_and_saved_by_xarray(tmp_path):
    path = lite(tmp_path / "a.nc4", time=NOON + np.arange(6) / 2)
    with xr.open_dataset(path) as file:
        twice = xr.concat([file, file], "sounding_id").load()
    twice["time"] = "sounding_id", pd.to_datetime(twice["time"].values, unit="s")
    twice["xco2"] = (twice["xco2"].astype(float) / 1e6).assign_attrs(units="mol mol-1")
    twice["xco2_uncertainty"] = twice["xco2_uncertainty"] / 1e6
    twice.to_netcdf(tmp_path / "b.nc")
    found = zoo.prepare_oco2(tmp_path / "b.nc")
    pd.testing.assert_frame_equal(found.cells, zoo.prepare_oco2(path).cells)


def test_a_newer_version_replaces_a_day_but_not_the_other_satellite(tmp_path):
    lite(tmp_path / "oco2_LtCO2_210701_B9003r.nc4", 8, xco2=390.0)
    new = {"CollectionLabel": "Lite_B11210Ar_r02", "Platform": "OCO-2"}
    lite(tmp_path / "renamed.nc4", 3, new, xco2=410.0, xco2_quality_flag=[0, 0, 1])
    lite(tmp_path / "oco3_LtCO2_210701_B10400Br.nc4", 2, xco2=412.0)
    found = zoo.prepare_oco2(tmp_path)
    assert removed(found) == {"older version": 8, "quality flag": 1}
    assert list(found.cells.iloc[0][["xco2", "n", "sd"]]) == pytest.approx([411, 4, 1.1547], 1e-4)
    lite(tmp_path / "oco2_LtCO2_210702_B10206Ar.nc4", time=NOON + 86400)
    with pytest.warns(zoo.ZooWarning, match="'10206', '11210', whose bias"):
        assert list(zoo.prepare_oco2(tmp_path, min_soundings=5).cells["n"]) == [6]


def test_one_scale_for_all_files(tmp_path):
    path = lite(tmp_path / "new.nc4", xco2=400.0, xco2_x2019=400.25)
    row = zoo.prepare_oco2(path, scale="x2019").cells.iloc[0]
    assert (row["xco2"], row["scale"]) == (400.25, "X2019")
    old = lite(tmp_path / "old.nc4", time=NOON - 86400)
    with pytest.raises(zoo.InputError, match=r"old\.nc4 has no XCO₂ on the X2019 .* --scale X2007"):
        zoo.prepare_oco2(tmp_path, tmp_path / "out.csv", scale="X2019")
    assert not (tmp_path / "out.csv").exists()
    with netCDF4.Dataset(old, "a") as file:
        file["xco2"].long_name = "Bias-corrected XCO2 on X2019 scale"
    with pytest.raises(zoo.InputError, match="no XCO₂ on the X2007"):
        zoo.prepare_oco2(old)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": 0.7}, "divide 90"),
        ({"cell": 0}, "divide 90"),
        ({"scale": "X2020"}, "X2007 or X2019"),
        ({"mode": "nadr"}, "Did you mean 'nadir'"),
        ({"surface": "land"}, "leave out --surface"),
        ({"area": "100,0,110,10"}, "No sounding is left: the rule 'area' removed all 6"),
        ({"end": 2020}, "change --start or --end"),
        ({"start": 2022, "end": 2021}, "Swap them"),
        ({"min_soundings": 7}, "lower --min-soundings"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.prepare_oco2(lite(tmp_path / "a.nc4"), **options)


def test_damaged_and_incomplete_files_are_named(tmp_path):
    path = lite(tmp_path / "a.nc4", drop=["xco2_quality_flag"])
    with pytest.raises(zoo.InputError, match=r"a\.nc4 lacks 'xco2_quality_flag'"):
        zoo.prepare_oco2(path)
    assert list(zoo.prepare_oco2(path, keep_flagged=True).cells["n"]) == [6]
    for start, message in [(path.read_bytes()[:2000], "cut short"), (b"<html>", "a web page")]:
        path.write_bytes(start)
        with pytest.raises(zoo.InputError, match=rf"a\.nc4 .*{message}"):
            zoo.prepare_oco2(tmp_path)


def test_memory_is_flat_in_the_number_of_files(tmp_path):
    first = lite(tmp_path / "0.nc4", 20_000, time=NOON, xco2=400.0)
    for day in range(1, 12):
        with netCDF4.Dataset(shutil.copy(first, tmp_path / f"{day}.nc4"), "a") as file:
            file["time"][:] += 86400 * day
    peaks = []
    for inputs in (first, first, tmp_path):
        tracemalloc.start()
        cells = zoo.prepare_oco2(inputs, jobs=1).cells
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(cells) == 12 and peaks[2] < 1.2 * peaks[1]


def test_the_command(tmp_path):
    path, out = lite(tmp_path / "a.nc4", xco2_quality_flag=[1, 0, 0, 0, 0, 0]), tmp_path / "s.csv"
    words = ["prepare", "oco2", str(path), "--out", str(out), "--cell", "0.25"]
    assert "from 5 of 6 soundings" in CliRunner().invoke(app, words).stdout
    assert out.read_text().splitlines() == [
        "lon,lat,date,xco2,n,sd,uncertainty,scale",
        "10.125,50.125,2021-07-01,403.0,5,1.58114,0.5,X2007",
    ]
    assert "--overwrite" in str(CliRunner().invoke(app, words).exception)
