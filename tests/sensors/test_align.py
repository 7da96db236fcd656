import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from helpers import write_tif
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from simulated_cubes import LAT, LON, days, read_all, saved, simulated
from typer.testing import CliRunner

import zoo
from zoo.cli.prepare import prepare
from zoo.runtime.errors import InputError, ZooWarning
from zoo.sensors.align import diffusion
from zoo.sensors.align.interpolation import interpolated, spread

OWN_CELLS = {"crs": "EPSG:4326", "transform": Affine(0.5, 0, 10, 0, -0.5, 3)}


@pytest.fixture
def align(tmp_path):
    def run(rasters, **options):
        options = {"resolution": None if "like" in options else 0.5} | options
        written = zoo.prepare_align(rasters, tmp_path / "out.nc", overwrite=True, **options)
        return written, xr.load_dataset(written.path)

    return run


def test_the_command_agrees_with_xarray(tmp_path):
    era5 = simulated(days(24, "3h"), np.arange(6, -6.1, -1), np.arange(0, 360.0), units="K")
    cams = simulated(days(4), np.arange(-89, 90.0, 2), np.arange(-178.5, 180, 3), "co2")
    heights = np.random.default_rng(0).random((60, 100), "float32")
    dem = write_tif(tmp_path / "dem.tif", heights, "EPSG:4326", Affine(0.05, 0, -2, 0, -0.05, 1))
    inputs = [saved(era5, tmp_path / "era5.nc"), saved(cams, tmp_path / "cams.nc"), dem]
    words = ["align", *map(str, inputs), "--bounds", "-1.97,-2,3,1", "--out", f"{tmp_path}/out.nc"]
    result = CliRunner().invoke(prepare, words)
    assert "2020-01-03; 30 × 50 cells" in result.stdout and "co2: 0.0% filled" in result.stdout
    found = xr.load_dataset(tmp_path / "out.nc")
    assert (found.lon[0], found.lat[0], found.t.units) == (-1.95, 0.95, "K")
    era5 = era5.assign_coords(lon=(era5.lon + 180) % 360 - 180).sortby("lon")
    expected = era5.t.resample(time="D").mean().interp(lat=found.lat, lon=found.lon)
    assert_allclose(found.t, expected, rtol=1e-6)
    assert_allclose(found.co2, cams.co2[:3].interp(lat=found.lat, lon=found.lon), rtol=1e-6)
    assert_allclose(found.dem[2], heights.reshape(30, 2, 50, 2).mean(axis=(1, 3)), rtol=1e-5)


def test_longer_steps_are_interpolated_and_classes_held(align):
    months = simulated(days(3, "MS"), name="ndvi")
    months["cover"] = months.ndvi.round()
    written, found = align([months, simulated(days(100))], categorical="cover")
    assert len(written.dates) == 91 and not any(written.filled.values())
    line = np.interp(np.arange(91) + 0.5, [15.5, 45.5, 75.5], months.ndvi[:, 2, 3])
    assert_allclose(found.ndvi[:, 2, 3], line, rtol=1e-6)
    assert_array_equal(found.cover, months.cover.reindex(time=found.time, method="ffill"))


@pytest.mark.parametrize("fill", ["interpolate", "none"])
def test_shorter_steps_are_averaged_by_their_days(align, fill):
    eights = simulated(days(9, "8D"))
    eights["cover"] = eights.t.round()
    written, found = align(eights, step="month", categorical="cover", fill=fill)
    assert list(map(str, written.dates)) == ["2020-01", "2020-02"]  # March is not whole
    daily = eights.reindex(time=days(60), method="ffill")
    assert_allclose(found.t, daily.t.resample(time="MS").mean(), rtol=1e-6)
    assert_array_equal(found.cover, daily.cover[[15, 45]])


def test_gaps_and_missing_days_are_filled_and_counted(align):
    pattern = np.random.default_rng(0).random((6, 8))
    truth = simulated(days(10), values=lambda t, y, x: pattern + 0.5 * t)
    gappy = truth.copy(deep=True)
    gappy.t[2:5, 1:4, 2:6] = np.nan
    gappy = gappy.drop_isel(time=7)
    written, found = align(gappy)
    assert_allclose(found.t, truth.t, atol=1e-5)
    assert written.filled == {"t": pytest.approx((36 + 48) / 480)}
    written, found = align(gappy, fill="none")
    assert_array_equal(found.t, gappy.t.reindex(time=truth.time))
    assert written.missing == {"t": pytest.approx((36 + 48) / 480)} and written.filled == {"t": 0}
    assert_allclose(align(gappy, dates="2020-01-04")[1].t, truth.t[3:4], atol=1e-5)


def test_a_gap_gets_that_days_weather(align):
    random = np.random.default_rng(0)
    weather, pattern = random.normal(0, 5, 5), random.random((6, 8))
    truth = simulated(days(5), values=lambda t, y, x: pattern + weather[t])
    gappy = truth.copy(deep=True)
    gappy.t[2, 2:4, 2:5] = np.nan
    assert_allclose(align(gappy)[1].t, truth.t, atol=0.1)


def test_a_pattern_that_does_not_last_is_not_carried_over():
    before, truth, after = np.random.default_rng(0).standard_normal((3, 60, 60), "float32")
    gaps = np.random.default_rng(1).random(truth.shape) < 0.2
    found = interpolated(np.where(gaps, np.nan, truth), [(1.0, before)], [(1.0, after)], False)
    # The mean of four neighbours is off by 1.12, and with the other steps' noise by 1.37.
    assert (found - truth)[gaps].std() < 1.2


def test_long_runs_of_empty_steps_and_lasting_gaps_are_filled(align):
    data = simulated(days(25), values=lambda t, y, x: 1.0 * t)
    data.t[1:24] = data.t[:, 0, 0] = np.nan
    assert_allclose(align(data)[1].t[:, 0, 0], np.arange(25), atol=1e-4)


def test_summers_stay_summers(align):
    times = pd.to_datetime([f"{year}-{month}" for year in (2020, 2021) for month in (6, 7, 8)])
    assert len(align(simulated(times))[0].dates) == 6
    assert len(align(simulated(times), step="month")[0].dates) == 15


@given(shape=st.tuples(*[st.integers(1, 12)] * 2), share=st.floats(0, 0.95), is_class=st.booleans())
def test_a_fill_keeps_what_is_known_and_stays_in_range(shape, share, is_class):
    random = np.random.default_rng(0)
    steps = 10 * random.integers(1, 4, (3, *shape)).astype("float32")
    steps[random.random(steps.shape) < share] = np.nan
    steps[0, 0, 0] = 10
    found = interpolated(steps[1], [(1.0, steps[0])], [(2.0, steps[2])], is_class)
    known = ~np.isnan(steps[1])
    assert_array_equal(found[known], steps[1][known])
    assert np.isin(found, [10, 20, 30]).all() if is_class else (abs(found - 20) < 10.001).all()


def test_a_plane_continues_through_a_wide_gap():
    plane = np.add.outer(np.arange(101.0), np.arange(90.0))
    gappy = plane.copy()
    gappy[21:70, 13:75] = np.nan
    assert_allclose(spread(gappy), plane, atol=0.02 * np.ptp(plane[21:70, 13:75]))


def test_dated_files_go_onto_a_projected_grid(align, tmp_path):
    for year in (2019, 2020):
        write_tif(tmp_path / f"x_{year}.tif", np.tile(LON + year, (6, 1)), **OWN_CELLS)
    like = write_tif(
        tmp_path / "like.tif", np.ones((4, 5)), "EPSG:32632", Affine(1e3, 0, 8e5, 0, -1e3, 2e5)
    )
    written, _ = align(tmp_path / "x_{year}.tif", like=like)
    stack, values = read_all(written.path)
    assert stack.names == ["x"] and stack.grid.crs.to_epsg() == 32632
    assert_allclose(values[0, :, 0, 0], [2019 + 11.701, 2020 + 11.701], atol=0.01)


def test_a_box_may_cross_the_date_line_or_pass_an_inputs_edge(align):
    world = simulated(days(2), lon=np.arange(0.25, 360, 0.5))
    found = align(world, bounds="179,0,-179,3")[1]
    assert_array_equal(found.t, world.t.sel(lon=slice(179, 181)))
    assert align(world)[0].grid.transform == Affine(0.5, 0, -180, 0, -0.5, 3)
    with pytest.warns(ZooWarning, match="only 50%"):
        assert align(simulated(days(2)), bounds=[10, 0, 18, 3])[0].filled == {"t": 0.5}


def test_memory_does_not_grow_with_the_dates(tmp_path):
    def peak(count):
        data = simulated(days(count))
        data.t[:, 0, 0] = np.nan
        path = saved(data, tmp_path / f"{count}.nc")
        tracemalloc.start()
        zoo.prepare_align(path, tmp_path / "out.nc", resolution=0.04, overwrite=True)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(20) * 1.4 > peak(60)


def test_diffusion_learns_a_band_from_another(align, monkeypatch):
    pytest.importorskip("ForestDiffusion")
    monkeypatch.setattr(
        diffusion, "SETTINGS", {"n_t": 25, "duplicate_K": 5, "n_estimators": 12, "max_depth": 4}
    )
    truth = simulated(days(3), lon=np.arange(10.25, 20, 0.5))
    truth["twin"] = 3 * truth.t
    truth["other"] = -truth.t
    gaps = np.random.default_rng(1).random(truth.t.shape) < 0.2
    gappy = truth.assign(twin=truth.twin.where(~gaps), other=truth.other.where(~gaps[::-1]))
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    written, found = align(gappy, fill="diffusion", jobs=1)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    errors = (found.twin - truth.twin).values
    assert not errors[~gaps].any() and errors[gaps].std() < 0.5 * truth.twin.std()
    assert written.filled["twin"] == pytest.approx(gaps.mean()) and not found.other.isnull().any()
    assert_array_equal(align(gappy, fill="diffusion", jobs=1)[1].twin, found.twin)


def test_diffusion_fills_a_single_band_and_leaves_classes_whole(align, monkeypatch):
    pytest.importorskip("ForestDiffusion")
    monkeypatch.setattr(diffusion, "SETTINGS", {"n_t": 10, "duplicate_K": 2, "n_estimators": 3})
    data = simulated(days(2))
    data["cover"] = 10.0 * (data.t > 280)
    found = align(data.where(data.lon != LON[2]), fill="diffusion", categorical="cover", jobs=1)[1]
    assert (abs(found.t - 280) < 20).all() and np.isin(found.cover, [0, 10]).all()


def test_diffusion_says_what_it_lacks(align, monkeypatch):
    monkeypatch.setattr(diffusion, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[diffusion\]'"):
        align(simulated(days(2)), fill="diffusion")


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (None, {"dates": "2019"}, "--dates names 2019"),
        (None, {"step": "year"}, "no whole year"),
        (None, {"step": "week"}, "--step cannot"),
        (None, {"fill": "kriging"}, "--fill cannot"),
        (None, {"bounds": "10,3,14,0"}, "--bounds cannot"),
        (None, {"bounds": "50,0,51,1"}, "'t' .* has no value"),
        (None, {"bounds": "50,0,51,1", "fill": "none"}, "'t' .* has no value"),
        (None, {"resolution": 30}, "in degrees"),
        (None, {"resolution": 1e-4}, "held in memory"),
        (None, {"resolution": 1e-3, "fill": "diffusion"}, "takes up to 20,000,000"),
        (None, {"like": "a.tif", "resolution": 1}, "Leave out"),
        (None, {"categorical": "cover"}, "--categorical names"),
        (None, {"nodata": ["cover=0"]}, "--nodata names"),
        (simulated(days(3)), {}, "More than one band is named 't'"),
        (simulated(days(3, start="2021"), name="q"), {}, "share no whole date"),
        (simulated(days(3), LAT + 20, name="q"), {}, "does not overlap"),
    ],
)
def test_bad_input_is_named_and_nothing_written(align, tmp_path, other, options, message):
    with pytest.raises(InputError, match=message):
        align([simulated(days(3)), *([] if other is None else [other])], **options)
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_replaced(tmp_path):
    path = saved(simulated(days(2)), tmp_path / "a.nc")
    with pytest.raises(InputError, match="also an input"):
        zoo.prepare_align(tmp_path / "*.nc", path, overwrite=True)
