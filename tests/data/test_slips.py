"""A tired user's slips in columns and coordinates give the right plots, or a refusal."""

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from helpers import UTM, centres, ramp, write_tif
from pyproj import Transformer
from sklearn.linear_model import LinearRegression

import zoo
from zoo.data.schema import MOST_CATEGORIES, Schema, class_codes
from zoo.data.tables import write_table

pytestmark = pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
CELLS = np.arange(20)


@pytest.fixture
def table():
    return centres(CELLS, CELLS * 7 % 30).assign(agb=CELLS + 0.5, a=CELLS**2)


@pytest.fixture
def degrees(table):
    lon, lat = Transformer.from_crs(UTM, 4326, always_xy=True).transform(table["x"], table["y"])
    return table.drop(columns=["x", "y"]).assign(lon=lon, lat=lat)


@pytest.fixture
def raster(tmp_path):
    return write_tif(tmp_path / "r.tif", {"a": ramp()})


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda lon, lat: (lat, lon), "x and y swapped"),
        (lambda lon, lat: (-lon, lat), "other sign on x"),
        (lambda lon, lat: (lon, -lat), "other sign on y"),
        (lambda lon, lat: (0 * lon, 0 * lat), "at 0,0"),
    ],
)
def test_a_few_slipped_rows_do_not_read_a_global_raster_elsewhere(tmp_path, degrees, slip, cause):
    world = write_tif(
        tmp_path / "w.tif", {"a": ramp(18, 36)}, "EPSG:4326", Affine(10, 0, -180, 0, -10, 90)
    )
    rows = degrees.loc[[3, 4, 9]]
    degrees.loc[rows.index, ["lon", "lat"]] = np.column_stack(slip(rows["lon"], rows["lat"]))
    with pytest.warns(zoo.ZooWarning, match=f"data row 4 and 2 more .*{cause}"):
        plots = zoo.load_plots(degrees, target="agb", rasters=world)
    assert list(plots.dropped.index) == [3, 4, 9] and set(plots.X["a"]) == {4 * 36 + 19}


def test_rows_in_the_next_utm_zone_are_found_without_a_raster(table):
    moved = Transformer.from_crs(UTM, 32634).transform(table["x"][:4], table["y"][:4])
    table.loc[:3, ["x", "y"]] = np.column_stack(moved)
    with pytest.warns(zoo.ZooWarning, match="UTM zone 34N"):
        assert len(zoo.load_plots(table, target="agb", features="a", crs=UTM).y) == 16


def test_a_far_site_and_the_origin_of_a_grid_are_places(degrees):
    degrees.loc[:2, "lon"] += 30
    assert zoo.load_plots(degrees, target="agb", features="a").dropped.empty
    grid = degrees.assign(lon=CELLS % 5 - 2.0, lat=CELLS // 5 - 2.0)
    assert zoo.load_plots(grid, target="agb", features="a").dropped.empty


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(lon=t["lat"], lat=t["lon"]), {}, "would be with x and y swapped"),
        (lambda t: t.assign(lon=-t["lon"]), {}, "would be with the other sign on x"),
        (lambda t: t.assign(lat=t["lat"].where(t.index < 6, -t["lat"])), {}, "Only 6 of|No plot"),
        (lambda t: t.assign(lon="47°1'N"), {}, "longitude and latitude are swapped"),
        (lambda t: t.assign(lat="47°61'N"), {}, "not a number"),
        (lambda t: t.assign(lat="-47.1 N"), {}, "not a number"),
        (lambda t: t.add_suffix("_dd"), {"x": "lat_dd", "y": "lon_dd"}, "--x is the latitude"),
        (lambda t: t, {"x": "lon", "y": "lat", "crs": UTM}, "look like degrees"),
        (lambda t: t, {"x": "lon", "y": "LON"}, "are both 'lon'"),
        (lambda t: t, {"group": "AGB"}, "--target and --group both"),
        (lambda t: t, {"x": "lon", "y": "lat", "time": "lat"}, "--y and --time both"),
        (lambda t: t, {"target": "a", "plot_values": "table"}, "cannot be a feature"),
        (lambda t: t.rename(columns={"a": "agb"}), {}, "several columns named 'agb'"),
    ],
)
def test_a_slip_in_the_whole_table_is_refused_with_its_cause(
    degrees, raster, change, options, message
):
    table = change(degrees).rename(columns={"agb_dd": "agb"})
    with pytest.raises(zoo.InputError, match=message):
        zoo.load_plots(table, rasters=raster, **{"target": "agb"} | options)


def test_a_swap_that_leaves_some_plots_on_the_raster_is_refused(tmp_path):
    path = write_tif(tmp_path / "r.tif", ramp(), "EPSG:4326", Affine(0.1, 0, 8, 0, -0.1, 9))
    swapped = pd.DataFrame({"lat": np.linspace(8.1, 10.9, 20), "lon": 8.5, "agb": CELLS})
    with pytest.raises(zoo.InputError, match=r"Only 7 of the 20 plots .* x and y swapped"):
        zoo.load_plots(swapped, target="agb", rasters=path)


def test_a_target_named_y_is_no_coordinate():
    plots = zoo.load_plots(pd.DataFrame({"x": CELLS, "y": CELLS**2}), target="y", features="x")
    assert list(plots.X) == ["x"]


@pytest.mark.parametrize("columns", [["x", "y", "agb", "a"], ["agb", "a"]])
def test_a_row_pasted_twice_counts_once(table, columns):
    doubled = pd.concat([table, table[5:8]])[columns]
    plots = zoo.load_plots(doubled, target="agb", features="a")
    assert plots.dropped.to_dict() == dict.fromkeys([20, 21, 22], "duplicate row")


def test_rows_that_are_alike_by_nature_all_count(table):
    coarse = pd.DataFrame({"agb": CELLS % 3, "a": CELLS % 2})
    treeless = table[["agb", "a"]].mul(CELLS > 4, axis=0)
    subplots = treeless.assign(x=CELLS // 5 + 1, y=1)
    for each in (
        coarse,
        treeless,
        subplots,
        pd.concat([table.assign(year=y) for y in (2019, 2024)]),
    ):
        assert zoo.load_plots(each, target="agb", features="a").dropped.empty


def test_identifiers_come_back_as_they_were(tmp_path, table, raster):
    names = {
        "plot": [f"{number:03}" for number in CELLS],
        "shot": [str(139480300300000001 + number) for number in CELLS],
        "code": [f"{number + 1}E5" for number in CELLS],
        "subplot": [f"1.{number + 1}" for number in CELLS],
    }
    table.assign(**names).to_csv(path := tmp_path / "plots.csv", index=False)
    model = LinearRegression().fit(table[["a"]], table["agb"])
    for rows in (zoo.extract(path, [raster], crs=UTM), zoo.predict_table(model, path)):
        write_table(rows, tmp_path / "out.csv", overwrite=True)
        assert pd.read_csv(tmp_path / "out.csv", dtype=str)[[*names]].to_dict("list") == names


@pytest.mark.parametrize("kind", [int, str])
def test_long_codes_stay_apart_and_match_their_zones(table, kind):
    zones = [str(139480300300000001 + number) for number in range(4)]
    table = table.assign(stand=[*map(kind, zones)] * 5)
    X = zoo.load_plots(table, target="agb", features="stand", categorical="stand", group="stand").X
    for column in ("stand", "_group"):
        assert list(class_codes(X[column], zones)) == [0, 1, 2, 3] * 5


def test_codes_match_their_zones_with_or_without_leading_zeros(table):
    X = zoo.load_plots(table.assign(z=["007", "012"] * 10), target="agb", features="a", group="z").X
    assert list(class_codes(X["_group"], ["012", "007"])) == [1, 0] * 10


def test_too_many_classes_are_refused():
    names = pd.DataFrame({"plot": [f"p{number}" for number in range(MOST_CATEGORIES + 1)]})
    assert len(Schema.learn(names[1:]).categories["plot"]) == MOST_CATEGORIES
    with pytest.raises(zoo.InputError, match="'plot' has 10,001 classes"):
        Schema.learn(names)
