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


@pytest.fixture
def yearly(tmp_path):
    """The ramp, and 1000 more for each year since 2018. It lacks 2020."""
    for year in (2018, 2019, 2021):
        write_tif(tmp_path / f"agb_{year}.tif", ramp() + 1000 * (year - 2018))
    return tmp_path / "agb_{year}.tif"


def test_each_plot_meets_its_own_dates_map(yearly):
    visits = ["2018-12-31", "2019-01-01", "2020-06-01", "2021-06-01", None, "2022-01-01"]
    plots = centres([0] * 6, range(6)).assign(agb=5.0, visit=visits)
    options = {"target": "agb", "crs": UTM, "time": "visit"}
    with pytest.warns(zoo.ZooWarning, match="1 with no date, 2 with no map of their date"):
        found = zoo.validate(yearly, plots, **options)
    assert dict(found.pairs[["date", "map"]].values) == {"2018": 0, "2019": 1001, "2021": 3003}
    assert list(found.groups["bias"]) == pytest.approx([3989 / 3, -5, 996, 2998])
    with pytest.warns(zoo.ZooWarning, match="1 outside --dates"):
        assert list(zoo.validate(yearly, plots, **options, dates="2019..2021").pairs["row"]) == [
            1,
            3,
        ]


def test_a_dated_map_needs_time_or_one_date(yearly, path):
    plots, options = centres([0], [1]).assign(agb=5.0, year=2019), {"target": "agb", "crs": UTM}
    found = zoo.validate(yearly, plots, **options, dates=2021)
    assert (found.pairs["map"][0], found.scores["date"]) == (3001, "2021")
    for map_, more, message in [
        (yearly, {}, "has 2018, 2019, 2021. Pick one, as in --dates 2021, or name .* --time"),
        (yearly, {"dates": "2018..2019"}, "--dates names 2018, 2019"),
        (yearly, {"dates": "2020"}, "--dates names 2020, but"),
        (path, {"time": "year"}, "has no dates"),
        (path, {"dates": "2020"}, "has no dates"),
    ]:
        with pytest.raises(zoo.InputError, match=message):
            zoo.validate(map_, plots, **options, **more)


def test_dated_maps_against_maps(yearly, path, tmp_path):
    assert zoo.validate(yearly, path, dates="2019").scores["bias"] == 1000
    assert zoo.validate(path, yearly, dates="2021").scores["bias"] == -3000
    assert zoo.validate(yearly, yearly, dates="2019").scores["rmse"] == 0
    with pytest.raises(zoo.InputError, match="Pick one"):
        zoo.validate(yearly, path)
    with pytest.raises(zoo.InputError, match="Give one reference"):
        zoo.validate(path, sorted(tmp_path.glob("agb_*")))
    with pytest.raises(zoo.InputError, match="a map: --against does not apply"):
        zoo.validate(path, path, against=path)


def test_zone_statistics_by_zone_and_date(yearly, tmp_path):
    zones = write_tif(tmp_path / "zones.tif", (1 + ramp() // 200).astype("uint8"))
    table = pd.DataFrame(
        {"zone": [3, 3, 1, 1, 9], "year": [2021, 2018, 2020, 2019, 2019], "agb": 1}
    )
    with pytest.warns(zoo.ZooWarning, match="1 with no map of their date, 1 not mapped"):
        found = zoo.validate(yearly, table, target="agb", zones=zones, time="year")
    assert list(found.pairs["map"]) == pytest.approx([3499.5, 499.5, 1099.5])
    with pytest.raises(zoo.InputError, match=r"more than once.*--time"):
        zoo.validate(yearly, table, target="agb", zones=zones, dates="2019")
    found = zoo.validate(yearly, table[1:3], target="agb", zones=zones, dates="2019")
    assert list(found.pairs["map"]) == pytest.approx([1499.5, 1099.5])


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
def test_washingtons_canopy_cover_by_county_and_year(real_data):
    """The source gives its own county means of the rasters' one band."""
    folder = real_data / "fia-washington-annual"
    found = zoo.validate(
        folder / "predictors_{year}.tif",
        folder / "county_year_estimates.csv",
        target="county_mean_tcc",
        zones=folder / "zones.gpkg",
        zone_column="county",
        time="year",
    )
    assert found.scores["n"] == 39 * 10 and found.scores["r2"] > 0.98


def test_a_zone_column_alone_takes_the_studys_zones(yearly, tmp_path):
    zones = write_tif(tmp_path / "zones.tif", (1 + ramp() // 200).astype("uint8"))
    (tmp_path / "study.toml").write_text(f"plots = 'plots.csv'\nzones = '{zones}'\n")
    (tmp_path / "summary.json").write_text(f'{{"map": "{yearly.name}"}}')
    table = pd.DataFrame({"county": [1, 3], "year": [2019, 2021], "agb": 1})
    found = zoo.validate(tmp_path, table, target="agb", zone_column="county", time="year")
    assert list(found.pairs["map"]) == pytest.approx([1099.5, 3499.5])
