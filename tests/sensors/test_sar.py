import shutil
import tracemalloc

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import NORTH, WEST, read_tif, write_tif
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window
from scipy.ndimage import generic_filter
from typer.testing import CliRunner

import zoo
from zoo.cli import app
from zoo.sensors.products.speckle import lee_filter

# The simulated images lie at 15° east, where local time is an hour ahead of UTC.
OPERA = "OPERA_L2_RTC-S1_T044-093000-IW2_{}Z_20240601T000000Z_S1A_30_v1.0_{}.tif"
HYP3 = "S1A_IW_20240101T051000_DVP_RTC30_G_g{}uned_FD6A_{}.tif"


def db(power):
    return 10 * np.log10(power)


def image(path, values, shape=(4, 4), dtype="float32", **profile):
    path.parent.mkdir(exist_ok=True)
    return write_tif(path, np.full(shape, values, dtype), **profile)


def speckle(shape, seed=0):
    return np.random.default_rng(seed).gamma(4.4, 0.1 / 4.4, shape).astype("float32")


def prepared(inputs, folder, **options):
    written = zoo.prepare_sar(inputs, folder / "out.tif", overwrite=True, **options)
    return dict(zip(written.bands, read_tif(written.path), strict=True))


def lee_by_window(power, size, looks):
    def one(window):
        centre = window[len(window) // 2]
        if np.isnan(centre):
            return centre
        mean, variance = np.nanmean(window), np.nanvar(window)
        weight = max(0, variance - mean**2 / looks) / ((1 + 1 / looks) * variance or 1)
        return mean + weight * (centre - mean)

    return generic_filter(power.astype(float), one, size, mode="constant", cval=np.nan)


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize(
    ("name", "bands"), [("s1-rtc", ["vh"]), ("s1-rtc-despeckled", ["vv", "vh"])]
)
def test_real_dates_are_averaged_in_power(real_data, tmp_path, name, bands):
    folder = real_data / "fmt-sar" / name
    found = prepared(folder, tmp_path, lee=0, combine="none")
    assert list(found) == [f"{band}_asc" for band in bands]
    for band in bands:
        dates = np.concatenate([read_tif(each) for each in folder.glob(f"*_{band.upper()}_*")])
        expected = db(np.nanmean(np.where(dates >= 1e-3, dates, np.nan), axis=0))
        np.testing.assert_allclose(found[f"{band}_asc"], expected, atol=1e-4)
    with rasterio.open(tmp_path / "out.tif") as dataset:
        assert (dataset.crs.to_epsg(), dataset.res, dataset.units[0]) == (32754, (30, 30), "dB")
        assert dataset.tags()["first_date"] == "2024-01-23"


def test_the_filter_brings_a_real_date_closer_to_the_mean_of_the_others(real_data, tmp_path):
    first, *others = sorted((real_data / "fmt-sar" / "s1-rtc").iterdir())
    truth = prepared(others, tmp_path, lee=0)["vh_asc"]
    raw, filtered = (prepared(first, tmp_path, lee=n)["vh_asc"] - truth for n in (0, None))
    assert np.nanstd(filtered) < np.nanstd(raw)


def test_the_real_palsar_tile(real_data, tmp_path):
    archive = next((real_data / "fmt-sar" / "palsar2").glob("*.tar.gz"))
    shutil.unpack_archive(archive, tmp_path / "tile")
    window, stored = Window(4000, 4350, 250, 150), {}
    for name in ("sl_HH", "sl_HV", "mask"):
        with rasterio.open(tmp_path / "tile" / f"N23W161_20_{name}_F02DAR.tif") as dataset:
            stored[name] = dataset.read(1, window=window).astype(float)
            transform = dataset.window_transform(window)
    like = write_tif(tmp_path / "like.tif", stored["mask"], "EPSG:4326", transform)
    bands = prepared(archive, tmp_path, like=like)
    hh, hv = (
        np.where(stored["mask"] == 255, db(stored[name] ** 2) - 83, np.nan)
        for name in ("sl_HH", "sl_HV")
    )
    assert np.isfinite(bands["hh"]).sum() == 2461
    expected = {"hh": hh, "hv": hv, "hh_plus_hv": hh + hv, "hh_minus_hv": hh - hv}
    expected["hv_over_hh"] = (stored["sl_HV"] / stored["sl_HH"]) ** 2 + 0 * hh
    expected |= {"hh2_plus_hv2": hh**2 + hv**2, "hh2_minus_hv2": hh**2 - hv**2}
    assert list(bands) == list(expected)
    np.testing.assert_allclose(list(bands.values()), list(expected.values()), 1e-5, 1e-3)
    assert list(archive.parent.iterdir()) == [archive]
    cut = tmp_path / archive.name
    cut.write_bytes(archive.read_bytes()[:-4])
    with pytest.raises(zoo.InputError, match=f"{cut.name}.*cut short"):
        prepared(cut, tmp_path)


def test_palsar_tiles_join_and_each_class_of_the_mask_counts(tmp_path):
    for tile, west in [("N10E010", WEST), ("N10E011", WEST + 180)]:
        profile = {"shape": (1, 6), "transform": Affine(30, 0, west, 0, -30, NORTH)}
        dn, mask = [1] + [1000] * 5, [255, 0, 50, 100, 150, 255]
        image(tmp_path / "in" / f"{tile}_2021_sl_HV_F02DAR.tif", dn, dtype="uint16", **profile)
        image(tmp_path / "in" / f"{tile}_2021_mask_F02DAR.tif", mask, dtype="uint8", **profile)
    for keep, cells in [((), [5, 11]), ("water", [2, 5, 8, 11])]:
        hv = prepared(tmp_path / "in", tmp_path, keep=keep)["hv"][0]
        assert np.flatnonzero(np.isfinite(hv)).tolist() == cells
        np.testing.assert_allclose(hv[cells], -23, atol=1e-4)


def test_an_older_mosaic_of_envi_files_in_an_archive(tmp_path):
    for name, values in {"sl_HH": 1000, "mask": [255, 255, 50, 0]}.items():
        image(tmp_path / "in" / f"N10E010_10_{name}", values, dtype="uint16", driver="ENVI")
    archive = shutil.make_archive(tmp_path / "N10E010_10_MOS", "gztar", tmp_path / "in")
    np.testing.assert_allclose(
        prepared(archive, tmp_path)["hh"][0], [-23, -23, np.nan, np.nan], 1e-5
    )


def test_palsar_numbers_under_another_name(tmp_path):
    path = image(tmp_path / "export_HV.tif", [100, 1000, 1000, 1000], dtype="uint16")
    with pytest.raises(zoo.InputError, match=r"--scale.*palsar"):
        prepared(path, tmp_path)
    hv = prepared(path, tmp_path, scale="palsar")["hv"]
    np.testing.assert_allclose(hv[0], [-43, -23, -23, -23], 1e-5)


def test_each_files_scale_is_found_and_the_mean_is_in_power(tmp_path):
    folder = tmp_path / "desc"
    image(folder / "a_VV.tif", 0.1)
    image(folder / "b_VV.tif", -20)
    image(folder / "c_VV.tif", -1000, dtype="int16", scales=[0.01], offsets=[0])
    image(folder / HYP3.format("a", "VV"), 0.3)
    image(folder / HYP3.format("d", "VV"), -10)
    image(folder / "empty_VV.tif", np.nan)
    expected = db(np.mean([0.1, 0.01, 0.1, 0.09, 0.1]))
    np.testing.assert_allclose(prepared(folder, tmp_path)["vv_desc"], expected, atol=1e-4)


def test_an_unclear_scale_is_refused_until_it_is_given(tmp_path):
    bright = image(tmp_path / "VV.tif", 4)
    with pytest.raises(zoo.InputError, match=r"VV\.tif.*scale is unclear.*--scale"):
        prepared(bright, tmp_path)
    with pytest.warns(zoo.ZooWarning, match="unusual"):
        np.testing.assert_allclose(prepared(bright, tmp_path, scale="dB")["vv"], 4, 1e-5)


@pytest.mark.parametrize(
    "values", [[0, -9999, -0.001, 1e-4, 0.1, 0.1, 0.1], [0, -9999, -np.inf, -40, -10, -10, -10]]
)
def test_fills_and_values_under_the_floor_reach_no_neighbour(tmp_path, values):
    path = image(tmp_path / "vh.tif", values, (1, 7))
    np.testing.assert_allclose(prepared(path, tmp_path)["vh"][0], [np.nan] * 4 + [-10] * 3, 1e-5)
    assert prepared(path, tmp_path, floor=-50, lee=0)["vh"][0, 3] == pytest.approx(-40)


@given(st.integers(0, 999), st.sampled_from([3, 5, 7]), st.floats(1, 10))
def test_the_filter_agrees_with_one_window_at_a_time(seed, size, looks):
    power = speckle((6, 7), seed)
    power[power < 0.04] = np.nan
    expected = lee_by_window(power, size, looks)
    np.testing.assert_allclose(lee_filter(power, size, looks), expected, 1e-6)


def test_any_block_size_gives_the_same_output(tmp_path, monkeypatch):
    power = speckle((40, 50))
    path = write_tif(tmp_path / "VV.tif", power)
    whole = prepared(path, tmp_path, lee=5)["vv"]
    np.testing.assert_allclose(whole, db(lee_by_window(power, 5, 5)), atol=1e-4)
    monkeypatch.setattr("zoo.data.stack.Stack.block_shape", (16, 7))
    np.testing.assert_array_equal(prepared(path, tmp_path, lee=5)["vv"], whole)


def test_a_coarser_grid_averages_power(tmp_path):
    path = image(tmp_path / "VV.tif", [-10, -20, -10, -20])
    like = image(tmp_path / "like.tif", 0, (2, 2), transform=Affine(60, 0, WEST, 0, -60, NORTH))
    np.testing.assert_allclose(prepared(path, tmp_path, like=like, lee=0)["vv"], db(0.055), 1e-5)


def test_orbits_are_kept_apart(tmp_path):
    folder = tmp_path / "in"
    image(folder / OPERA.format("20240101T165000", "VV"), 0.1)
    image(folder / "s1_ASCENDING_vv.tif", 0.3)
    image(folder / HYP3.format("p", "VV"), 0.01)
    with rasterio.open(image(folder / "tagged_VV.tif", 0.03), "r+") as dataset:
        dataset.update_tags(ORBIT_PASS_DIRECTION="descending")
    for orbits, expected in [
        ("apart", {"vv_asc": 0.2, "vv_desc": 0.02}),
        ("descending", {"vv_desc": 0.02}),
        ("merged", {"vv": 0.11}),
    ]:
        bands = prepared(folder, tmp_path, orbits=orbits)
        assert {k: 10 ** (v[0, 0] / 10) for k, v in bands.items()} == pytest.approx(expected, 1e-5)
    image(folder / "20240101_VV.tif", 0.1)
    with pytest.raises(zoo.InputError, match=r"20240101_VV.*unknown.*--orbits merged"):
        prepared(folder, tmp_path)


@pytest.mark.parametrize(
    ("name", "mask", "codes"),
    [
        (OPERA.format("20240101T051000", "{}"), "mask", [0, 1, 2, 3]),
        (HYP3.format("p", "{}"), "ls_map", [1, 17, 5, 21]),
    ],
)
def test_layover_and_shadow_in_a_zip(tmp_path, name, mask, codes):
    image(tmp_path / "in" / name.format("VV"), [0.1, 0.002, 5, 0.1])
    image(tmp_path / "in" / name.format(mask), codes, dtype="uint8")
    archive = shutil.make_archive(tmp_path / "product", "zip", tmp_path / "in")
    found = prepared([archive, tmp_path / "in"], tmp_path)["vv_desc"][0]
    np.testing.assert_allclose(found, [-10, np.nan, np.nan, np.nan], 1e-5)
    with rasterio.open(tmp_path / "out.tif") as dataset:
        assert (dataset.tags()["prepared_from"][0], dataset.tags()["date"]) == ("1", "2024-01-01")
    kept = prepared(archive, tmp_path, keep="shadow")["vv_desc"][0]
    assert np.isfinite(kept).tolist() == [True, True, False, False]


def test_a_stack_of_polarisations_beside_an_earlier_output(tmp_path):
    bands = {"VH": -17.0, "angle": 38.0, "VV": -10.0, "VV/VH": 7.0}
    write_tif(tmp_path / "export.tif", {k: np.full((3, 3), v) for k, v in bands.items()})
    for _ in range(2):
        found = {k: v[0, 0] for k, v in prepared(tmp_path, tmp_path, combine="difference").items()}
        assert found == pytest.approx({"vv": -10, "vh": -17, "vv_minus_vh": 7}, abs=1e-4)


def test_memory_does_not_grow_with_the_dates(tmp_path):
    paths = [write_tif(tmp_path / f"{n}_asc_VV.tif", speckle((256, 256), n)) for n in range(24)]
    peaks = []
    for count in (3, 24):
        tracemalloc.start()
        prepared(paths[:count], tmp_path, jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_bad_input(tmp_path):
    good, cut = (write_tif(tmp_path / name, speckle((64, 64))) for name in ("VV.tif", "cut_VV.tif"))
    cut.write_bytes(cut.read_bytes()[:9000])
    raw = "s1a-iw-grd-vv-20240101t051000-20240101t051025-051900-064500-001.tiff"
    palsar = image(tmp_path / "N10E010_20_sl_HH_F02DAR.tif", 900, dtype="uint16")
    image(tmp_path / "N10E010_20_mask_F02DAR.tif", 255, dtype="uint8")
    far = image(tmp_path / "far.tif", 0.1, crs="EPSG:32620")
    image(tmp_path / "other" / "dem.tif", 300)
    for inputs, options, message in [
        (cut, {}, r"cut_VV\.tif.*cut short"),
        (image(tmp_path / raw, 90), {}, "not calibrated.*RTC"),
        ([good, palsar], {}, "mix PALSAR"),
        (far, {}, "polarisation.*unknown"),
        (tmp_path / "other", {}, "No radar image"),
        (good, {"like": far}, "No cell has a value"),
        (good, {"lee": 4}, "odd number"),
        (good, {"looks": 0}, "positive"),
        (good, {"floor": 30}, "below zero"),
        (good, {"combine": "ratios"}, "Did you mean 'ratio'"),
        (good, {"orbits": "ascending"}, "unknown"),
    ]:
        with pytest.raises(zoo.InputError, match=message):
            prepared(inputs, tmp_path, **options)
    assert not [*tmp_path.glob("out*"), *tmp_path.glob(".*")]
    with pytest.raises(zoo.InputError, match="also an input"):
        zoo.prepare_sar(good, good, overwrite=True)


def test_the_command(tmp_path):
    words = [image(tmp_path / "VV.tif", 0.1), image(tmp_path / "VH.tif", 0.02), "--floor", -25]
    words += ["--combine", "ratio", "--out", tmp_path / "a.tif"]
    result = CliRunner().invoke(app, ["prepare", "sar", *map(str, words)])
    assert "a.tif: vv, vh, vh_over_vv; 100%" in result.output
    np.testing.assert_allclose(read_tif(tmp_path / "a.tif")[2], 0.2, 1e-5)
