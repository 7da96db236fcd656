import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from helpers import CELL, NORTH, UTM, WEST, centres, ramp, read_tif, write_tif

import zoo


@pytest.fixture
def path(tmp_path):
    return write_tif(tmp_path / "map.tif", ramp())


def test_against_plots_at_their_centre_cell(tmp_path):
    bands = {"prediction": ramp(), "lower": ramp() - 2, "upper": ramp() + 2}
    plots = centres([0, 1, 2, 3, 50], [0, 1, 2, 3, 4]).assign(agb=[1, 30, 66, np.nan, 9])
    with pytest.warns(zoo.ZooWarning, match="2 of 5 plots"):
        found = zoo.validate(write_tif(tmp_path / "m.tif", bands), plots, target="agb", crs=UTM)
    differences = np.array([-1, 1, -4])
    assert list(found.pairs["map"]) == [0, 31, 62]
    assert (found.scores["rmse"], found.scores["coverage"]) == pytest.approx((6**0.5, 2 / 3))
    limit = differences.mean() + 1.96 * differences.std(ddof=1)
    assert found.scores["agreement_upper"] == pytest.approx(limit)


@pytest.mark.parametrize(
    ("statistic", "expected"), [("centre", 31), (None, 31), ("min", 0), ("max", 62)]
)
def test_statistics_over_a_plots_polygon(path, statistic, expected):
    square = shapely.box(WEST + 15, NORTH - 75, WEST + 75, NORTH - 15)
    plots = geopandas.GeoDataFrame({"agb": [5.0]}, geometry=[square], crs=UTM)
    found = zoo.validate(path, plots, target="agb", statistic=statistic)
    assert found.pairs["map"][0] == pytest.approx(expected)


def test_against_a_finer_map_in_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.data.stack.BLOCK_SIDE", 64)
    random = np.random.default_rng(0)
    reference = random.uniform(0, 300, (200, 150)).astype("float32")
    values = (reference + random.normal(5, 10, reference.shape)).astype("float32")
    values[:10] = np.nan
    finer = Affine(CELL / 2, 0, WEST, 0, -CELL / 2, NORTH)
    other = write_tif(tmp_path / "other.tif", reference.repeat(2, 0).repeat(2, 1), transform=finer)
    with pytest.warns(zoo.ZooWarning, match="another grid"):
        found = zoo.validate(write_tif(tmp_path / "m.tif", values), other, out=tmp_path / "out")
    expected = zoo.scores(reference[10:].ravel(), values[10:].ravel())
    assert {name: found.scores[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert (found.scores["n"], len(found.pairs)) == (190 * 150, 20_000)
    np.testing.assert_allclose(
        read_tif(tmp_path / "out/difference.tif")[0], values - reference, atol=1e-3
    )


def test_against_zone_statistics(tmp_path, path):
    zones = write_tif(tmp_path / "zones.tif", (1 + ramp() // 200).astype("uint8"))
    table = pd.DataFrame({"Zone": [3, 1, 2], "agb": [500, 100, 300]})
    found = zoo.validate(path, table, target="agb", zones=zones)
    assert list(found.pairs["map"]) == pytest.approx([499.5, 99.5, 299.5])
    with pytest.raises(zoo.InputError, match="Spell them alike"):
        zoo.validate(path, table.assign(Zone=list("abc")), target="agb", zones=zones)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--target"),
        ({"target": "agb", "statistic": "max"}, "--radius"),
        ({"target": "agb", "statistic": "median"}, "cannot be 'median'"),
        ({"target": "agb", "band": "agb"}, "--band names 'agb'"),
    ],
)
def test_bad_input(path, options, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.validate(path, centres([1], [1]).assign(agb=1), crs=UTM, **options)


def test_maps_in_other_units_are_refused(tmp_path):
    paths = {}
    for number, unit in enumerate(["Mg/ha", "t ha-1", "kg/m2"]):
        paths[unit] = write_tif(tmp_path / f"{number}.tif", ramp())
        with rasterio.open(paths[unit], "r+") as dataset:
            dataset.units = [unit]
    assert zoo.validate(paths["Mg/ha"], paths["t ha-1"]).scores["rmse"] == 0
    with pytest.raises(zoo.InputError, match="in kg/m2"):
        zoo.validate(paths["Mg/ha"], paths["kg/m2"])


def test_zones_as_a_frame_with_padded_codes(path):
    box = shapely.box(WEST, NORTH - CELL, WEST + 3 * CELL, NORTH)
    zones = geopandas.GeoDataFrame({"zone": ["01"]}, geometry=[box], crs=UTM)
    found = zoo.validate(path, pd.DataFrame({"zone": ["01"], "agb": 3}), target="agb", zones=zones)
    assert found.scores["bias"] == pytest.approx(-2)
