import numpy as np
import pytest
import spyndex
from helpers import read_tif, write_tif

import zoo
from zoo.sensors.indices import TASSELLED_CAPS

NAMES = {"B": "blue", "G": "green", "R": "red", "N": "nir", "S1": "swir1", "S2": "swir2"}


def indices_of(folder, bands, /, **options):
    source = write_tif(folder / "scene.tif", {k: np.atleast_2d(v) for k, v in bands.items()})
    written = zoo.prepare_indices(source, folder / "out.tif", overwrite=True, **options)
    return dict(zip(written.bands, read_tif(written.path)[:, 0], strict=True))


def test_the_papers_indices_are_their_formulas(tmp_path):
    six = np.random.default_rng(0).uniform(0.8, 1.2, (6, 20)) * np.c_[[3, 6, 4, 30, 15, 7]] / 100
    blue, green, red, nir, _, swir2 = six
    bands = dict(zip(NAMES.values(), six, strict=True)) | {"rededge1": 2.5 * green}
    ndvi, (bright, greenness, wet) = (nir - red) / (nir + red), TASSELLED_CAPS["landsat"] @ six
    expected = {
        "NDVI": ndvi,
        "EVI": 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1),
        "NBR": (nir - swir2) / (nir + swir2),
        "SAVI": 1.5 * (nir - red) / (nir + red + 0.5),
        "GNDVI": (nir - green) / (nir + green),
        "DVI": nir - red,
        "RDVI": (nir - red) / np.sqrt(nir + red),
        "TNDVI": np.sqrt(ndvi + 0.5),
        "NDI45": (2.5 * green - red) / (2.5 * green + red),
        **{"TCB": bright, "TCG": greenness, "TCW": wet},
        **{"TCA": np.degrees(np.arctan(greenness / bright)), "TCD": np.hypot(bright, greenness)},
    }
    found = indices_of(tmp_path, bands)
    assert [*found] == [*expected]
    np.testing.assert_allclose([*found.values()], [*expected.values()], rtol=1e-5)

    names = [name for name, each in spyndex.indices.items() if set(each.bands) <= NAMES.keys()]
    found = indices_of(tmp_path, bands, indices=names)
    inputs = dict(zip(NAMES, six, strict=True))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose([*found.values()], spyndex.computeIndex(names, inputs), 1e-5)
    assert len(found) > 100


def test_the_tasselled_caps_are_rotations():
    for weights in map(np.array, TASSELLED_CAPS.values()):
        np.testing.assert_allclose(weights @ weights.T, np.eye(3), atol=0.002)


def test_whole_numbers_do_not_wrap_and_need_a_scale_only_where_it_matters(tmp_path):
    bands = {"Red": np.uint16([3000, 0, 3000]), "NIR": np.uint16([1000, 0, 1000])}
    np.testing.assert_allclose(
        indices_of(tmp_path, bands, indices="ndvi")["NDVI"], [-0.5, np.nan, -0.5]
    )
    with pytest.raises(zoo.InputError, match=r"'SAVI' need reflectance.*--scale"):
        indices_of(tmp_path, bands, indices="NDVI,SAVI")
    found = indices_of(tmp_path, bands, indices="SAVI", scale=1e-4, params={"savi.L": 0.2})
    assert found["SAVI"][0] == pytest.approx(1.2 * -0.2 / 0.6)


def test_band_numbers_count_only_if_they_are_sentinel_2s(tmp_path):
    bands = {"B4": [0.1], "B5": [0.4], "B8": [0.3]}
    with pytest.raises(zoo.InputError, match="--band nir=NAME"):
        indices_of(tmp_path, bands)
    named = indices_of(tmp_path, bands, bands={"nir": "b5", "red": "B4"})
    assert named["NDVI"] == pytest.approx(0.6)
    assert indices_of(tmp_path, bands | {"B8A": [0.9]})["NDVI"] == pytest.approx(0.5)


def test_radar_indices_are_taken_in_power(tmp_path):
    found = indices_of(tmp_path, {"VV": [-10.0], "VH": [-20.0]}, indices="VHVVR")
    assert found["VHVVR"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"indices": "NDVII"}, "Did you mean"),
        ({"indices": "NBR"}, "needs the band 'swir2'"),
        ({"indices": "NIRvP"}, "--set PAR=VALUE"),
        ({"params": {"l2": 1}}, "has the constant 'l2'"),
    ],
)
def test_bad_options_are_named(options, words, tmp_path):
    with pytest.raises(zoo.InputError, match=words):
        indices_of(tmp_path, {"red": [0.1], "nir": [0.3]}, **options)


def test_real_landsat_has_bounded_ratios_and_keeps_its_date(real_data, tmp_path):
    folder = real_data / "fmt-landsat-c2" / "LC08_L2SP_098084_20210503_20210508_02_T1"
    (scene,) = zoo.prepare_landsat(folder, tmp_path / "scene.tif")
    written = zoo.prepare_indices(scene, tmp_path / "indices.tif", indices="NDVI,NBR")
    assert np.nanmin(read_tif(scene)) < 0 and np.nanmax(np.abs(read_tif(written))) <= 1
    assert zoo.prepare_composite([written], tmp_path / "{year}.tif")[0].path.name == "2021.tif"
    with pytest.raises(zoo.InputError, match="reflectance already"):
        zoo.prepare_indices(scene, tmp_path / "again.tif", scale=1e-4)
    raw = [f"{name}={next(folder.glob(f'*_SR_B{n}.TIF'))}" for name, n in [("red", 4), ("nir", 5)]]
    with pytest.raises(zoo.InputError, match="zoo prepare landsat"):
        zoo.prepare_indices(raw, tmp_path / "again.tif", indices="NDVI")
    with pytest.raises(zoo.InputError, match="one band of a product"):
        zoo.prepare_composite(folder, tmp_path / "again.tif")
