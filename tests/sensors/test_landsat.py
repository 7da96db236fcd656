import shutil
import tarfile

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import NORTH, WEST, read_tif, write_tif
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import zoo
from zoo.cli import app

OLI, TM = "LC08_L2SP_190027_20210503_20210508_02_T1", "LT05_L2SP_190027_19980308_20200909_02_T1"
COMMON = ("blue", "green", "red", "nir", "swir1", "swir2")
CLEAR, CLOUD = 21824, 22280


def landsat(parent, name=OLI, dn=None, qa=CLEAR, shape=(8, 8), **layers):
    """A simulated scene. Without `dn`, band n holds 10000 + 1000 n."""
    folder = parent / name
    folder.mkdir(parents=True)
    bands = {f"SR_B{n}": 10_000 + 1000 * n if dn is None else dn for n in range(1, 8)}
    for layer, values in (bands | {"QA_PIXEL": qa} | layers).items():
        write_tif(folder / f"{name}_{layer}.TIF", np.full(shape, values, "uint16"))
    return folder


def prepared(inputs, folder, **options):
    (written,) = zoo.prepare_landsat(inputs, folder / "out.tif", overwrite=True, **options)
    return read_tif(written.path)


@pytest.mark.parametrize(
    ("name", "numbers", "thermal", "share"),
    [
        ("LT05_L2SP_090084_19980308_20200909_02_T1", (1, 2, 3, 4, 5, 7), 6, 0.53),
        ("LE07_L2SP_090084_20210331_20210426_02_T1", (1, 2, 3, 4, 5, 7), 6, 0.45),
        ("LC08_L2SP_098084_20210503_20210508_02_T1", (2, 3, 4, 5, 6, 7), 10, 0.055),
        ("LC08_L2SP_008059_20191201_20200825_02_T1", (2, 3, 4, 5, 6, 7), 10, 0.08),
    ],
)
def test_real_scenes_agree_with_their_source(real_data, tmp_path, name, numbers, thermal, share):
    folder = real_data / "fmt-landsat-c2" / name
    values = prepared(folder, tmp_path, thermal=True)

    def stored(layer):
        return read_tif(folder / f"{name}_{layer}.TIF")[0]

    dn = np.array([stored(f"SR_B{n}") for n in numbers])
    clear = (stored("QA_PIXEL") % 64 == 0) & (dn > 0).all(axis=0)
    clear &= stored("QA_RADSAT") & sum(2 ** (n - 1) for n in (*numbers, 10, 12)) == 0
    np.testing.assert_allclose(values[:6], np.where(clear, dn * 2.75e-5 - 0.2, np.nan), atol=1e-7)
    assert np.isfinite(values[0]).mean() == pytest.approx(share, abs=0.006)
    heat = stored(f"ST_B{thermal}")
    kelvin = np.where(clear & (heat > 0), heat * 0.00341802 + 149, np.nan)
    np.testing.assert_allclose(values[6], kelvin, atol=1e-4)
    with rasterio.open(tmp_path / "out.tif") as dataset:
        assert dataset.descriptions == (*COMMON, "thermal")
        assert dataset.tags()["date"].replace("-", "") == name[17:25]


def test_the_cloud_limit_follows_the_real_metadata(real_data, tmp_path):
    with pytest.warns(zoo.ZooWarning, match="81.0% cloud|72.6% cloud"):
        written = zoo.prepare_landsat(real_data / "fmt-landsat-c2", tmp_path, max_cloud=30)
    assert [each.path.name[:4] for each in written] == ["LE07", "LT05"]
    assert sorted(tmp_path.iterdir()) == [each.path for each in written]


def test_fill_is_masked_before_scaling(tmp_path):
    values = prepared(landsat(tmp_path, dn=[10_000, 0], shape=(1, 2)), tmp_path)
    np.testing.assert_allclose(values[:, 0], [[0.075, np.nan]] * 6, atol=1e-8)


def test_bands_that_were_scaled_already_are_not_scaled_again(tmp_path):
    folder = landsat(tmp_path)
    write_tif(folder / f"{OLI}_SR_B2.TIF", np.full((8, 8), 0.075, "float32"))
    write_tif(folder / f"{OLI}_SR_B3.TIF", np.full((8, 8), 10_000, "float32"))
    tagged = np.full((8, 8), 10_000, "uint16")
    write_tif(folder / f"{OLI}_SR_B4.TIF", tagged, scales=[2.75e-5], offsets=[-0.2])
    np.testing.assert_allclose(prepared(folder, tmp_path)[:3], 0.075, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "kept_bits"),
    [
        ({}, [6, 7]),
        ({"keep": "snow,shadow"}, [4, 5, 6, 7]),
        ({"drop": ["water"]}, [6]),
        ({"keep": "all"}, [1, 2, 3, 4, 5, 6, 7]),
    ],
)
def test_each_flag(tmp_path, options, kept_bits):
    folder = landsat(tmp_path, qa=2 ** np.arange(8) | 64, shape=(1, 8))
    blue = prepared(folder, tmp_path, **options)[0, 0]
    assert np.flatnonzero(np.isfinite(blue)).tolist() == kept_bits


def test_saturation_counts_only_in_the_bands_that_are_written(tmp_path):
    folder = landsat(tmp_path, shape=(1, 4), QA_RADSAT=[0, 1, 8, 2048])
    assert np.isnan(prepared(folder, tmp_path)[0, 0]).tolist() == [False, False, True, True]


def test_a_hole_in_the_thermal_band_leaves_the_reflectance(tmp_path):
    folder = landsat(tmp_path, shape=(1, 2), ST_B10=[44_000, 0])
    values = prepared(folder, tmp_path, thermal=True)
    assert np.isfinite(values[:6]).all()
    np.testing.assert_allclose(values[6, 0], [299.39288, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "towards", "nir"),
    [
        (TM, "oli", 0.8462 * 0.185 + 0.0412),
        (TM, "oli-rma", 1.0073 * 0.185 - 0.0021),
        (TM, "etm", 0.185),
        (OLI, "etm", 0.8339 * 0.2125 + 0.0448),
        (OLI, "etm-rma", (0.2125 + 0.0021) / 1.0073),
        (OLI, "oli", 0.2125),
    ],
)
def test_harmonising_moves_only_the_other_sensor(tmp_path, name, towards, nir):
    values = prepared(landsat(tmp_path, name), tmp_path, harmonise=towards)
    np.testing.assert_allclose(values[3], nir, atol=1e-7)


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([10, 20, 30, 45, 100]), st.sampled_from([0, 7, 15]))
def test_no_cloud_bleeds_into_another_grid(tmp_path_factory, seed, cell, shift):
    folder = tmp_path_factory.mktemp("bleed")
    cloudy = np.random.default_rng(seed).random((20, 20)) < 0.3
    dn, qa = np.where(cloudy, 40_000, 10_000), np.where(cloudy, CLOUD, CLEAR)
    transform = Affine(cell, 0, WEST + shift, 0, -cell, NORTH - shift)
    like = write_tif(folder / "like.tif", np.zeros((700 // cell,) * 2), transform=transform)
    values = prepared(landsat(folder, dn=dn, qa=qa, shape=(20, 20)), folder, like=like, bands="red")
    np.testing.assert_allclose(values[np.isfinite(values)], 0.075, atol=1e-6)
    assert 0.3 < np.isfinite(values).mean() < 0.9


def test_a_larger_cell_must_be_half_clear(tmp_path):
    qa = np.where([[0, 0, 0, 1, 0, 1], [0, 1, 0, 1, 1, 1]], CLOUD, CLEAR)
    transform = Affine(60, 0, WEST, 0, -60, NORTH)
    like = write_tif(tmp_path / "like.tif", np.zeros((1, 3)), transform=transform)
    values = prepared(landsat(tmp_path, qa=qa, shape=(2, 6)), tmp_path, like=like)
    assert np.isnan(values[0, 0]).tolist() == [False, False, True]


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_archives_give_the_folders_result_and_cut_ones_are_named(tmp_path, kind):
    dn = np.random.default_rng(0).integers(8000, 20_000, (40, 40))
    folder = landsat(tmp_path / "in", dn=dn, shape=dn.shape)
    (folder / f"{OLI}_MTL.txt").write_text("    CLOUD_COVER = 12.00\n")
    (folder / f"._{OLI}_SR_B2.TIF").write_text("left by macOS")
    archive = tmp_path / shutil.make_archive(tmp_path / "my scène", kind, folder)
    expected = prepared(folder, tmp_path)
    np.testing.assert_array_equal(prepared(archive, tmp_path, max_cloud=13), expected)
    np.testing.assert_array_equal(prepared([archive, folder], tmp_path), expected)
    with pytest.raises(zoo.InputError, match=r"12\.0% cloud"):
        prepared(archive, tmp_path, max_cloud=11)
    (tmp_path / "out.tif").unlink()
    whole = archive.read_bytes()
    for size in (0, 100, len(whole) // 2):
        archive.write_bytes(whole[:size])
        with pytest.raises(zoo.InputError, match=r"my scène.*cut short"):
            prepared(archive, tmp_path)
    assert {each.name for each in tmp_path.iterdir()} == {"in", archive.name}


def test_a_tar_that_is_cut_between_two_files_is_named(tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "scene", "tar", landsat(tmp_path))
    with tarfile.open(archive) as tar:
        last = tar.getmembers()[-1].offset
    archive.write_bytes(archive.read_bytes()[:last])
    with pytest.raises(zoo.InputError, match=r"scene\.tar.*cut short"):
        prepared(archive, tmp_path)


@pytest.mark.parametrize("size", [0, 60, 2000])
def test_a_cut_band_is_named_and_no_scene_is_written(tmp_path, size):
    landsat(tmp_path / "in")
    band = landsat(tmp_path / "in", TM, shape=(64, 64)) / f"{TM}_SR_B3.TIF"
    band.write_bytes(band.read_bytes()[:size])
    with pytest.raises(zoo.InputError, match=f"{band.name}.*cut short"):
        zoo.prepare_landsat(tmp_path / "in", tmp_path / "out")
    assert [each.name for each in tmp_path.iterdir()] == ["in"]


def test_two_different_clips_of_one_scene_are_not_taken_for_copies(tmp_path):
    with pytest.raises(zoo.InputError, match="same layer of one scene, but they differ"):
        prepared([landsat(tmp_path / "a"), landsat(tmp_path / "b", dn=9000)], tmp_path)


def test_loose_bands_find_the_mask_beside_them(tmp_path):
    folder = landsat(tmp_path, qa=[CLEAR, CLOUD], shape=(1, 2))
    assert np.isnan(prepared(folder / "*_SR_B?.TIF", tmp_path)[0, 0]).tolist() == [False, True]


def test_scenes_without_a_clear_cell_are_skipped_and_all_skipped_is_an_error(tmp_path):
    cloudy = landsat(tmp_path / "in", qa=CLOUD)
    with pytest.raises(zoo.InputError, match=f"No scene is left.*{OLI} has no clear cell"):
        zoo.prepare_landsat(cloudy, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    landsat(tmp_path / "in", TM, qa=[CLOUD, CLEAR, CLEAR, CLEAR, 1], shape=(1, 5))
    with pytest.warns(zoo.ZooWarning, match=f"Skipped: {OLI}"):
        zoo.prepare_landsat(tmp_path / "in", tmp_path / "out")
    assert [each.name for each in (tmp_path / "out").iterdir()] == [f"{TM}.tif"]
    with pytest.raises(zoo.InputError, match=r"25\.0% cloud"):
        prepared(tmp_path / "in" / TM, tmp_path, max_cloud=20)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("LC08_L1TP_190027_20210503_20210508_02_T1_B4.TIF", "is Level 1.*Collection 2 Level 2"),
        ("LC08_L1TP_190027_20170503_20170508_01_T1_sr_band4.tif", "is Collection 1.*Collection 2"),
        ("LC81900272015123LGN00_B4.TIF", "No Landsat scene.*Collection 2"),
        (f"{OLI}_SR_B4.TIF", "SR_B2.TIF is missing"),
        (f"{OLI}.tar.part", "unfinished download"),
    ],
)
def test_other_products_are_refused(tmp_path, name, message):
    with pytest.raises(zoo.InputError, match=message):
        prepared(write_tif(tmp_path / name, np.ones((2, 2), "uint16")), tmp_path)


def test_bad_requests(tmp_path):
    folder = landsat(tmp_path / "in")
    far = write_tif(tmp_path / "far.tif", np.zeros((2, 2)), crs="EPSG:32620")
    for options, message in [
        ({"thermal": True}, "ST_B10.TIF is missing"),
        ({"bands": "swir"}, "Did you mean"),
        ({"keep": "snwo"}, "Did you mean 'snow'"),
        ({"harmonise": "tm"}, "Choose from"),
        ({"max_cloud": 120}, "percentage"),
        ({"like": far}, "lies outside"),
    ]:
        with pytest.raises(zoo.InputError, match=message):
            prepared(folder, tmp_path, **options)
    for out, message in [(folder / f"{OLI}_SR_B1.TIF", "also an input"), (far, "exists")]:
        with pytest.raises(zoo.InputError, match=message):
            zoo.prepare_landsat(folder, out)
    with pytest.raises(zoo.InputError, match="neither a GeoTIFF nor a folder"):
        zoo.prepare_landsat(folder, tmp_path / "out.png")
    (landsat(tmp_path / "in", TM) / f"{TM}_QA_PIXEL.TIF").unlink()
    with pytest.raises(zoo.InputError, match=r"QA_PIXEL\.TIF is missing.*--keep all"):
        prepared(tmp_path / "in", tmp_path)
    with pytest.raises(zoo.InputError, match=r"2 scenes.*a folder"):
        prepared(tmp_path / "in", tmp_path, keep="all")


def test_the_command(tmp_path):
    words = [landsat(tmp_path, TM), "--out", tmp_path / "a.tif", "--bands", "red,nir"]
    result = CliRunner().invoke(app, ["prepare", "landsat", *map(str, words), "--harmonise", "oli"])
    assert "a.tif: red, nir; 100%" in result.output
    assert read_tif(tmp_path / "a.tif")[0, 0, 0] == pytest.approx(0.9047 * 0.1575 + 0.0061)
