import numpy as np
import pandas as pd
import pytest
from helpers import UTM, centres, ramp, write_tif
from pyproj import Geod

import zoo


@pytest.fixture
def gappy(tmp_path):
    b = ramp()
    b[0, 0] = np.nan
    return write_tif(tmp_path / "r.tif", {"a": ramp(), "b": b})


@pytest.fixture
def table():
    plots = centres(np.arange(12), np.arange(12)).assign(agb=np.arange(12.0), a=-1.0, b=-2.0)
    plots.loc[1, "agb"], plots.loc[2, "x"], plots.loc[3, "x"] = np.nan, np.nan, 400_000
    return plots


def test_dropped_plots_are_counted_by_reason(table, gappy):
    plots = zoo.load_plots(table, target="agb", rasters=gappy, crs=UTM)
    assert plots.dropped.to_dict() == {
        0: "no value for b",
        1: "no target",
        2: "no coordinates",
        3: "off the raster",
    }
    assert plots.X["a"].to_dict() == {row: 31 * row for row in range(4, 12)}
    kept = zoo.load_plots(table, target="agb", rasters=gappy, crs=UTM, missing="predict")
    assert list(kept.dropped.index) == [1, 2, 3]


def test_plot_values_can_come_from_the_table(table, gappy):
    table = table.assign(a=31 * table.index + 0.5, b=31 * table.index + 0.5)
    plots = zoo.load_plots(table, target="agb", rasters=gappy, crs=UTM, plot_values="table")
    assert set(plots.X["a"] % 1) == {0.5} and list(plots.dropped.index) == [1, 2]


def test_plots_of_one_cluster_or_pixel_share_a_cluster(gappy):
    table = centres([1, 1.2, 5, 6, 7, 8], [1] * 6).assign(agb=range(6), c=[*"abbcc", None])
    plots = zoo.load_plots(table, target="agb", rasters=gappy, crs=UTM, cluster="c")
    assert list(plots.X["_cluster"]) == [0, 0, 0, 1, 1, 2]


def test_without_rasters_the_features_must_be_named(table):
    table = table.assign(year=2020, zone="north", agb_kg=table["agb"] * 1000)
    with pytest.raises(zoo.InputError, match="--features or --exclude"):
        zoo.load_plots(table, target="agb", crs=UTM)
    with pytest.raises(zoo.InputError, match="cannot be a feature"):
        zoo.load_plots(table, target="agb", crs=UTM, features="a,agb")
    roles = {"target": "agb", "crs": UTM, "time": "year", "group": "zone"}
    assert zoo.load_plots(table, exclude="*_kg", **roles).options.features == ("a", "b")
    assert zoo.load_plots(table, features="a*", **roles).options.features == ("agb_kg", "a")[::-1]


def test_fills_never_reach_training_and_zero_biomass_stays():
    table = pd.DataFrame({"agb": [0, -9999, 2, 3, 4, 5], "a": [1, 1, 0, -9999, 4, 5], "b": 1})
    with pytest.warns(zoo.ZooWarning, match="holds -9999"):
        plots = zoo.load_plots(table, target="agb", features="a,b", nodata=[0])
    assert list(plots.y) == [0, 2, 3, 4, 5]
    np.testing.assert_array_equal(plots.X["a"], [1, np.nan, np.nan, 4, 5])


@pytest.mark.parametrize(
    ("crs", "west"), [("EPSG:4326", 10), ("EPSG:3857", 10), ("EPSG:4326", 179.7)]
)
def test_places_become_ground_metres(crs, west):
    from pyproj import Transformer

    lon, lat = (west + np.linspace(0, 0.6, 6) + 180) % 360 - 180, np.linspace(60, 60.2, 6)
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    table = pd.DataFrame({"x": x, "y": y, "agb": range(6), "a": 1})
    points = zoo.load_plots(table, target="agb", features="a", crs=crs).X[["_x", "_y"]].to_numpy()
    geodesic = Geod(ellps="WGS84").inv(lon[0], lat[0], lon[-1], lat[-1])[2]
    assert np.linalg.norm(points[0] - points[-1]) == pytest.approx(geodesic, rel=1e-4)


def test_folds_aim_at_the_masked_area(tmp_path, gappy):
    mask = write_tif(tmp_path / "mask.tif", (np.indices((20, 30))[1] < 10).astype("uint8"))
    table = centres(range(1, 15), range(1, 15)).assign(agb=range(14))
    plots = zoo.load_plots(table, target="agb", rasters=gappy, crs=UTM, mask=mask)
    assert list(plots.X["_scored"]) == [True] * 9 + [False] * 5
    np.testing.assert_allclose(plots.mapped.mean(axis=0), centres([9.5], [4.5]).iloc[0], atol=10)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"a": lambda t: t["a"] * 10_000}, {"plot_values": "table"}, "same units"),
        ({"a": lambda t: t["a"] + 1000}, {"plot_values": "table"}, "same units"),
        ({"a": "oak"}, {"plot_values": "table", "categorical": "a"}, "'oak' in the table"),
        ({}, {"categorical": "b"}, "Take it out of --categorical"),
        ({"site": np.nan}, {"cluster": "site"}, "column is empty"),
    ],
)
def test_values_that_the_map_cannot_follow_are_refused(tmp_path, change, options, message):
    path, cells = write_tif(tmp_path / "r.tif", {"a": ramp(), "b": ramp() / 7}), np.arange(20)
    table = centres(cells, cells).assign(agb=cells, a=31 * cells, b=31 * cells / 7)
    with pytest.raises(zoo.InputError, match=message):
        zoo.load_plots(table.assign(**change), target="agb", rasters=path, crs=UTM, **options)


def test_minus_999_is_a_fill_only_far_from_all_other_values():
    table = pd.DataFrame({"agb": [-999, 1, 2, 3, 4, 5], "db": [-700, -999, -1200, -850, -5, -9]})
    with pytest.warns(zoo.ZooWarning, match="'agb' in the table holds -999"):
        plots = zoo.load_plots(table, target="agb", features="db")
    assert list(plots.X["db"]) == [-999, -1200, -850, -5, -9]
