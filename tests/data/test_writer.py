import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import rasterio
from helpers import NORTH_UP, UTM, read_tif, write_tif
from pyproj import CRS
from sklearn.linear_model import LinearRegression

import zoo
from zoo.data import stack
from zoo.data.grid import Grid
from zoo.data.writer import write_raster


def assert_statistics(path):
    with rasterio.open(path) as dataset:
        for number, band in enumerate(dataset.read().astype(float), 1):
            valid = band[np.isfinite(band)]
            expected = {"VALID_PERCENT": 100 * valid.size / band.size}
            if valid.size:
                expected |= {"MINIMUM": valid.min(), "MAXIMUM": valid.max()}
                expected |= {"MEAN": valid.mean(), "STDDEV": valid.std()}
            tags = dataset.tags(number).items()
            found = {key.removeprefix("STATISTICS_"): float(value) for key, value in tags}
            assert found == pytest.approx(expected, rel=1e-9)
    assert not list(path.parent.rglob("*.aux.xml"))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A large offset, classes and an empty band, with one block left out."""
    grid, random = Grid(CRS(UTM), NORTH_UP, 40, 1200), np.random.default_rng(0)
    values = np.full((3, 40, 1200), np.nan, np.float32)
    values[0], values[1] = random.normal(1e6, 1, (40, 1200)), random.choice([1, 10], (40, 1200))
    values[0, :4, :8] = np.nan
    blocks = [(each, values[:, *each.toslices()]) for each in grid.blocks((16, 512))[:-1]]
    path = tmp_path_factory.mktemp("é & ?") / "a.tif"
    write_raster(path, grid, [*"abc"], blocks, classes=["b"], units=["K", None, None])
    return path


def test_statistics_are_exact_and_inside_the_file(written):
    assert_statistics(written)
    assert list(written.parent.iterdir()) == [written]


def test_overviews_average_values_and_pick_classes(written):
    values = read_tif(written)[0].astype(float)
    for level, factor in enumerate([2, 4]):
        with rasterio.open(written, overview_level=level) as dataset:
            means, classes, _ = dataset.read()
        expected = values.reshape(40 // factor, factor, -1, factor).mean(axis=(1, 3))
        np.testing.assert_allclose(means, expected, rtol=0, atol=0.15)
        assert set(classes[~np.isnan(classes)]) == {1, 10}


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs GDAL's programs")
def test_gdalinfo_reads_it_all(written):
    info = json.loads(subprocess.check_output(["gdalinfo", "-json", written]))
    band = info["bands"][0]
    assert info["metadata"]["IMAGE_STRUCTURE"]["LAYOUT"] == "COG"
    assert (band["description"], band["unit"]) == ("a", "K")
    assert [each["size"] for each in band["overviews"]] == [[600, 20], [300, 10]]
    assert band["stdDev"] == pytest.approx(np.nanstd(read_tif(written)[0], dtype=float), abs=1e-3)


@pytest.mark.parametrize("name", ["m.tif", "m.vrt"])
def test_a_map_of_many_tiles_has_them_too(tmp_path, monkeypatch, name):
    monkeypatch.setattr(stack, "BLOCK_SIDE", 256)
    random = np.random.default_rng(0)
    band = random.uniform(0, 2, (4, 3072)).astype("float32")
    band[:, :1100] = np.nan
    write_tif(tmp_path / "a.tif", band, tiled=True, blockxsize=256, blockysize=256)
    X = pd.DataFrame({"a": random.uniform(0, 1, 40)})
    model = zoo.Calibrated(LinearRegression()).fit(X, X["a"] + random.uniform(0, 1, 40))
    zoo.predict_raster(model, tmp_path / "a.tif", tmp_path / name)
    assert_statistics(tmp_path / name)
    first = (tmp_path / name).read_bytes()
    zoo.predict_raster(model, tmp_path / "a.tif", tmp_path / name, jobs=1, overwrite=True)
    assert (tmp_path / name).read_bytes() == first
    with rasterio.open(tmp_path / name, overview_level=0) as dataset:
        prediction, *_, applicable = dataset.read()
    expected = read_tif(tmp_path / name)[0].reshape(2, 2, -1, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(prediction, expected, rtol=1e-5)
    assert set(applicable[~np.isnan(applicable)]) == {0, 1}
