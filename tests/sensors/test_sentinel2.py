import shutil
import warnings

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

IRELAND = "S2A_MSIL2A_20221005T115411_N0400_R023_T29UNU_20221005T164454"
SEA = "S2B_MSIL2A_20210122T133229_N0214_R081_T22HBD_20210122T155500"
NEW = "S2A_MSIL2A_20230601T100031_N0509_R122_T33UVP_20230601T160000"
REPROCESSED = "S2A_MSIL2A_20190601T100031_N0500_R122_T33UVP_20230601T160000"
OLD = "S2A_MSIL2A_20190601T100031_N0212_R122_T33UVP_20190601T160000"
CLEAR = [4, 5, 6, 7]
TILED_JP2 = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
TILED_JP2 |= {"blockxsize": 32, "blockysize": 32}

pytestmark = pytest.mark.filterwarnings("ignore:.*The other bands are written")


def at(metres, shift=0):
    return Affine(metres, 0, WEST + shift, 0, -metres, NORTH - shift)


def loose(folder, dn=1400, scl=4, prefix="", dtype="uint16", **profile):
    """A simulated scene of 120 m × 120 m: red at 10 m, swir1 and the mask at 20 m."""
    folder.mkdir(parents=True, exist_ok=True)
    write_tif(
        folder / f"{prefix}B04.tif", np.full((12, 12), dn, dtype), transform=at(10), **profile
    )
    write_tif(folder / f"{prefix}B11.tif", np.full((6, 6), dn, dtype), transform=at(20), **profile)
    write_tif(folder / f"{prefix}SCL.tif", np.full((6, 6), scl, "uint8"), transform=at(20))
    return folder


def metadata(folder, body):
    text = f"<n1:Level-2A_User_Product>{body}</n1:Level-2A_User_Product>"
    (folder / "MTD_MSIL2A.xml").write_text(text)


def prepared(inputs, folder, **options):
    (written,) = zoo.prepare_sentinel2(inputs, folder / "out.tif", overwrite=True, **options)
    return dict(zip(written.bands, read_tif(written.path), strict=True))


def stored(folder, ending):
    return read_tif(next(folder.rglob(f"*_{ending}.*")))[0].astype(float)


@pytest.fixture
def ireland(real_data):
    return real_data / "fmt-sentinel2-l2a" / f"{IRELAND}.SAFE"


def test_a_real_scene_with_the_offset(ireland, tmp_path):
    with pytest.warns(zoo.ZooWarning, match="lacks.*'nir'.*nir=B8A"):
        bands = prepared(ireland, tmp_path)
    codes = {"blue": "02", "green": "03", "red": "04", "nir_narrow": "8A", "swir1": "11"}
    assert list(bands) == [*codes, "swir2"]
    clear = np.isin(stored(ireland, "SCL_60m"), CLEAR)
    for name, code in (codes | {"swir2": "12"}).items():
        expected = np.where(clear, (stored(ireland, f"B{code}_60m") - 1000) / 1e4, np.nan)
        np.testing.assert_allclose(bands[name], expected, atol=1e-7)
    assert clear.mean() == pytest.approx(0.84 + 0.05, abs=0.015)
    with rasterio.open(tmp_path / "out.tif") as dataset:
        assert (dataset.tags()["date"], dataset.crs.to_epsg()) == ("2022-10-05", 32629)
    with pytest.raises(zoo.InputError, match=r"59\.8% cloud"):
        prepared(ireland, tmp_path, max_cloud=30)


def test_a_real_scene_without_the_offset_uses_each_bands_finest_file(real_data, tmp_path):
    folder = real_data / "fmt-sentinel2-l2a" / f"{SEA}.SAFE"
    bands = prepared(folder, tmp_path)
    valid = np.isfinite(bands["red"])
    assert len(bands) == 10
    assert valid.mean() == pytest.approx(0.98, abs=0.01)
    assert np.isin(stored(folder, "SCL_20m")[valid], CLEAR).all()
    for name, ending in {"red": "B04_10m", "nir": "B08_10m", "rededge2": "B06_20m"}.items():
        np.testing.assert_allclose(bands[name][valid], stored(folder, ending)[valid] / 1e4, 1e-6)


def test_the_real_sen2r_stack(real_data, tmp_path):
    folder = real_data / "fmt-sentinel2-l2a" / "sen2r"
    stack = read_tif(next(folder.glob("*BOA*")))
    clear = np.isin(stored(folder, "SCL_10"), CLEAR).repeat(2, 0).repeat(2, 1)
    bands = prepared(folder, tmp_path)
    for name, index in {"blue": 1, "red": 3, "nir": 7, "swir1": 9, "swir2": 10}.items():
        np.testing.assert_allclose(bands[name], np.where(clear, stack[index] / 1e4, np.nan), 1e-6)
    named = prepared(next(folder.glob("*BOA*")), tmp_path, band_names="-,-,-,B4,-,-,-,nir,-,-,-")
    np.testing.assert_equal(named, {"red": bands["red"], "nir": bands["nir"]})


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_real_archive_and_its_loose_bands_give_the_folders_result(ireland, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "download", kind, ireland.parent, ireland.name)
    options = {"bands": "red,nir=B8A"}
    expected = prepared(ireland, tmp_path, **options)
    (written,) = zoo.prepare_sentinel2(archive, tmp_path / "scenes", **options)
    assert written.path.name == f"{IRELAND}.tif"
    np.testing.assert_array_equal(read_tif(written.path), list(expected.values()))
    (tmp_path / "loose").mkdir()
    copies = [shutil.copy(each, tmp_path / "loose") for each in ireland.rglob("*.jp2")]
    np.testing.assert_equal(prepared(copies, tmp_path, **options), expected)


@pytest.mark.parametrize("name", ["*B11_60m.jp2", "*SCL_60m.jp2", "MTD_MSIL2A.xml"])
@pytest.mark.parametrize("share", [0, 0.6, 0.97])
def test_a_cut_real_file_is_named(ireland, tmp_path, name, share):
    folder = shutil.copytree(ireland, tmp_path / ireland.name, copy_function=shutil.copyfile)
    cut = next(folder.rglob(name))
    cut.write_bytes(cut.read_bytes()[: int(cut.stat().st_size * share)])
    with pytest.raises(zoo.InputError, match=f"(?s){cut.name}.*cut short"):
        prepared(folder, tmp_path, bands="red,swir1")
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("folder", "prefix", "dn"),
    [
        (f"{NEW}.SAFE", "", 1400),
        (f"{REPROCESSED}.SAFE", "", 1400),
        (f"{OLD}.SAFE", "", 400),
        (OLD.replace("N0212", "N9999"), "", 400),
        ("bands", "T33UVP_20230601T100031_", 1400),
        ("bands", "T33UVP_20190601T100031_", 400),
        ("S2A_33UVP_20230601_0_L2A", "", 400),
        ("S2A_T33UVP_20190601T100031_L2A", "", 1400),
        ("exported", "2023-06-01_", 400),
    ],
)
def test_the_offset_is_removed_exactly_once(tmp_path, folder, prefix, dn):
    with warnings.catch_warnings(action="error", category=zoo.ZooWarning):
        bands = prepared(loose(tmp_path / folder, dn, prefix=prefix), tmp_path, bands="B4,B11")
    np.testing.assert_allclose(list(bands.values()), 0.04, atol=1e-8)


def test_the_offset_from_metadata_tags_and_floats(tmp_path):
    stated = loose(tmp_path / "2019-06-01", scl=5)
    metadata(stated, '<BOA_ADD_OFFSET band_id="0">-1000</BOA_ADD_OFFSET>')
    tagged = loose(tmp_path / "2019-06-02", scl=5, scales=[1e-4], offsets=[-0.1])
    floats = loose(tmp_path / NEW, 0.04, dtype="float32")
    for folder in (stated, tagged, floats):
        np.testing.assert_allclose(prepared(folder, tmp_path)["red"], 0.04, atol=1e-8)


def test_another_scenes_metadata_is_not_used(tmp_path):
    folder = loose(tmp_path / "flat", 400, prefix="T33UVP_20190601T100031_")
    metadata(folder, f"<PRODUCT_URI>{NEW}</PRODUCT_URI><BOA_ADD_OFFSET>-1000</BOA_ADD_OFFSET>")
    np.testing.assert_allclose(prepared(folder, tmp_path)["red"], 0.04, atol=1e-8)


def test_values_that_contradict_the_baseline(tmp_path):
    harmonised = loose(tmp_path / NEW, 400)
    with pytest.raises(zoo.InputError, match=r"100%.*negative.*--offset 0"):
        prepared(harmonised, tmp_path)
    assert prepared(harmonised, tmp_path, offset=0)["red"][0, 0] == pytest.approx(0.04)
    with pytest.warns(zoo.ZooWarning, match="negative"):
        assert prepared(harmonised, tmp_path, offset=-1000)["red"][0, 0] == pytest.approx(-0.06)
    with pytest.warns(zoo.ZooWarning, match="If the offset is still in it"):
        prepared(loose(tmp_path / OLD, 1400), tmp_path)


def test_an_unknown_baseline(tmp_path):
    with pytest.warns(zoo.ZooWarning, match="baseline.*unknown"):
        forest = prepared(loose(tmp_path / "20190601"), tmp_path)
    assert forest["red"][0, 0] == pytest.approx(0.04)
    with pytest.raises(zoo.InputError, match=r"Neither the names nor the values.*--offset"):
        prepared(loose(tmp_path / "20190602", 3000, scl=5), tmp_path)


@pytest.mark.parametrize(
    ("options", "kept"),
    [({}, CLEAR), ({"keep": "dark,snow", "drop": "water"}, [2, 4, 5, 7, 11])],
)
def test_each_class(tmp_path, options, kept):
    classes = np.arange(36).reshape(6, 6) % 13
    red = prepared(loose(tmp_path / NEW, scl=classes), tmp_path, **options)["red"]
    np.testing.assert_array_equal(
        np.isfinite(red), np.kron(np.isin(classes, kept), np.ones((2, 2)))
    )


def test_fill_and_saturation_are_no_reflectance(tmp_path):
    folder = loose(tmp_path / NEW)
    write_tif(folder / "B04.tif", np.array([[0, 65535, 1400]], "uint16"), transform=at(10))
    np.testing.assert_allclose(prepared(folder, tmp_path)["red"], [[np.nan, np.nan, 0.04]], 1e-6)


@settings(max_examples=10)
@given(st.integers(0, 99), st.sampled_from([10, 20, 25, 60]), st.sampled_from([0, 5, 10]))
def test_no_cloud_bleeds_between_resolutions(tmp_path_factory, seed, cell, shift):
    folder = tmp_path_factory.mktemp(NEW)
    cloudy = np.random.default_rng(seed).random((18, 18)) < 0.05
    write_tif(folder / "SCL.tif", np.where(cloudy, 9, 4).astype("uint8"), transform=at(20))
    fine = np.where(cloudy, 9000, 1400).repeat(2, 0).repeat(2, 1)
    for band, n in {"B04": 1, "B11": 2, "B01": 6}.items():
        dn = fine.reshape(36 // n, n, -1, n).mean(axis=(1, 3)).astype("uint16")
        write_tif(folder / f"{band}.tif", dn, transform=at(10 * n))
    like = write_tif(folder / "like.tif", np.zeros((360 // cell,) * 2), transform=at(cell, shift))
    bands = prepared(folder, folder, like=like, bands="red,swir1,coastal")
    values = np.array(list(bands.values()))
    np.testing.assert_allclose(values[np.isfinite(values)], 0.04, atol=1e-6)
    assert (np.isnan(values) == np.isnan(values[0])).all()


def test_one_grid_for_any_block_size(tmp_path, monkeypatch):
    random, folder = np.random.default_rng(0), tmp_path / NEW
    folder.mkdir()
    red, swir = (random.integers(1100, 3000, (n, n)).astype("uint16") for n in (90, 45))
    scl = random.choice([4, 4, 4, 9], (45, 45)).astype("uint8")
    for name, values, metres in [("B04", red, 10), ("B11", swir, 20), ("SCL", scl, 20)]:
        write_tif(folder / f"{name}.jp2", values, transform=at(metres), **TILED_JP2)

    def reflectance(dn):
        return np.where(scl == 4, (dn - 1000) / 1e4, np.nan)

    for shape in [(512, 512), (16, 37)]:
        monkeypatch.setattr("zoo.data.stack.Stack.block_shape", shape)
        fine, coarse = prepared(folder, tmp_path), prepared(folder, tmp_path, resolution=20)
        np.testing.assert_allclose(fine["swir1"], np.kron(reflectance(swir), np.ones((2, 2))), 1e-6)
        means = red.reshape(45, 2, 45, 2).mean(axis=(1, 3))
        np.testing.assert_allclose(coarse["red"], reflectance(means), 1e-6)


def test_a_stack_with_described_bands_and_its_own_mask(tmp_path):
    bands = {"B4": [[400, 400]], "QA60": [[0, 0]], "B8": [[3000, 3000]], "SCL": [[4, 9]]}
    write_tif(tmp_path / "s2_20230601.tif", {k: np.array(v, "uint16") for k, v in bands.items()})
    for _ in range(2):  # the first output, in the same folder, is not taken for a scene
        found = prepared(tmp_path, tmp_path)
        np.testing.assert_allclose(list(found.values()), [[[0.04, np.nan]], [[0.3, np.nan]]], 1e-6)


def test_a_glob_may_catch_the_true_colour_picture(tmp_path):
    folder = loose(tmp_path / NEW)
    write_tif(folder / "TCI_10m.tif", dict.fromkeys("rgb", np.ones((2, 2), "uint8")))
    assert list(prepared(sorted(folder.iterdir()), tmp_path)) == ["red", "swir1"]


def test_several_scenes_in_one_folder_and_cloud_counted_in_the_mask(tmp_path):
    loose(tmp_path / "in", prefix="T33UVP_20230601T100031_")
    loose(tmp_path / "in", scl=[4, 4, 4, 8, 10, 0], prefix="T33UVP_20230611T100031_")
    with pytest.warns(zoo.ZooWarning, match=r"20230611T100031 has 40\.0% cloud"):
        (written,) = zoo.prepare_sentinel2(tmp_path / "in", tmp_path / "out", max_cloud=30)
    assert written.path == tmp_path / "out" / "T33UVP_20230601T100031.tif"


def test_bad_input(tmp_path):
    folder = loose(tmp_path / NEW)
    unnamed = write_tif(tmp_path / "stack.tif", dict.fromkeys("abc", np.ones((2, 2), "uint16")))
    for inputs, options, message in [
        (loose(tmp_path / NEW.replace("L2A", "L1C")), {}, "Level 1C.*MSIL2A"),
        (loose(tmp_path / OLD, 40, dtype="uint8"), {}, "8-bit"),
        (unnamed, {}, "3 bands.*--band-names"),
        (unnamed, {"band_names": "B2,B3"}, "3 bands.*--band-names"),
        (unnamed, {"band_names": "B2,B3,blue"}, "'blue' twice"),
        (unnamed, {"band_names": "B2,B3,B4"}, "no SCL.*--keep all"),
        (folder / "SCL.tif", {}, "No Sentinel-2 scene"),
        (tmp_path / "absent", {}, "does not exist"),
        (folder, {"bands": "blue"}, "lacks 'blue'"),
        (folder, {"bands": "B10"}, "no band 'B10'"),
        (folder, {"offset": 1000}, "--offset is -1000"),
        (folder, {"resolution": 0}, "in metres"),
        (folder, {"resolution": 20, "like": unnamed}, "Leave out --resolution"),
    ]:
        with pytest.raises(zoo.InputError, match=message):
            prepared(inputs, tmp_path, **options)
    assert not (tmp_path / "out.tif").exists()


def test_the_command(tmp_path):
    words = [loose(tmp_path / OLD), "--out", tmp_path / "a.tif", "--offset", -1000]
    result = CliRunner().invoke(app, ["prepare", "sentinel2", *map(str, words), "--resolution=60"])
    assert "a.tif: red, swir1; 100%" in result.output
    np.testing.assert_allclose(read_tif(tmp_path / "a.tif"), np.full((2, 2, 2), 0.04), 1e-6)
