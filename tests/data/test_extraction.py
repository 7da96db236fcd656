import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from helpers import CELL, NORTH, UTM, WEST, centres, ramp, write_tif
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer

import zoo
from zoo.data.cover import cover_fractions


@pytest.fixture
def raster(tmp_path):
    return write_tif(tmp_path / "cell.tif", ramp())


def test_plots_beyond_any_edge_get_no_value(raster):
    plots = centres([0, 19, -0.501, 19.501, 5, 5], [0, 29, 5, 5, -0.501, 29.501])
    with pytest.warns(zoo.ZooWarning, match="4 off the raster"):
        values = zoo.extract(plots, [raster], crs=UTM)["cell"]
    np.testing.assert_array_equal(values, [0, 599, *[np.nan] * 4])


def test_plots_in_degrees_are_reprojected(raster):
    lon, lat = Transformer.from_crs(UTM, 4326, always_xy=True).transform(
        *centres([3], [4]).T.values
    )
    assert zoo.extract(pd.DataFrame({"Lon": lon, "Lat": lat}), [raster])["cell"].item() == 94


def test_a_rotated_grid_is_read_through_its_transform(tmp_path):
    rotated = Affine(24, 18, WEST, 18, -24, NORTH)
    plots = pd.DataFrame({"x": [WEST + 24 * 4.5 + 18 * 3.5], "y": [NORTH + 18 * 4.5 - 24 * 3.5]})
    raster = write_tif(tmp_path / "cell.tif", ramp(), transform=rotated)
    assert zoo.extract(plots, [raster], crs=UTM)["cell"].item() == 94


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "CRS .* is unknown. Give it with --crs"),
        ({"crs": "EPSG:999999"}, "is unknown. Give an EPSG code"),
        ({"crs": "EPSG:4326"}, "cannot be in EPSG:4326"),
        ({"crs": "EPSG:32632"}, "No plot .* would be with --crs 'EPSG:32633'"),
        ({"crs": UTM, "x": "y", "y": "x"}, "would be with x and y swapped"),
    ],
)
def test_wrong_coordinates_are_refused_with_the_remedy(raster, options, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.extract(centres([3], [4]), [raster], **options)


def test_a_column_with_a_bands_name_is_kept(raster):
    result = zoo.extract(centres([3], [4]).assign(cell="mine"), [raster], crs=UTM)
    assert result[["cell_table", "cell"]].values.tolist() == [["mine", 94]]


@given(st.lists(st.tuples(st.floats(-3, 9), st.floats(-3, 9)), min_size=3, max_size=8))
def test_cover_equals_the_areas_of_intersection(corners):
    hull = shapely.convex_hull(shapely.multipoints(np.round(corners, 3)))
    polygon = hull.buffer(0.3, quad_segs=1).difference(shapely.Point(3, 3).buffer(0.8))
    rings = shapely.get_rings(shapely.get_parts(shapely.normalize(polygon)))
    outlines = [shapely.get_coordinates(ring) for ring in rings]
    edges = np.vstack([np.empty((0, 4)), *(np.hstack([o[:-1], o[1:]]) for o in outlines)])
    rows, columns = np.indices((5, 6))
    cells = shapely.box(rows, columns, rows + 1, columns + 1)
    expected = shapely.area(shapely.intersection(cells, polygon))
    np.testing.assert_allclose(cover_fractions(edges, 5, 6), expected, atol=1e-9)


def test_a_polygon_gets_the_weighted_mean_and_the_commonest_class(tmp_path):
    columns = np.indices((4, 1100), "float32")[1]
    bands = {"column": columns, "kind": (columns > 511) * np.float32(7), "gaps": columns.copy()}
    bands["gaps"][:, 512:] = np.nan
    raster = write_tif(tmp_path / "a.tif", bands, tiled=True)
    # Half of column 511 and all of 512, which lie in different blocks.
    box = shapely.box(WEST + 511.5 * CELL, NORTH - 2 * CELL, WEST + 513 * CELL, NORTH - CELL)
    plots = geopandas.GeoDataFrame(geometry=[box], crs=UTM).to_crs(4326)
    with pytest.warns(zoo.ZooWarning, match="1 on nodata"):
        found = zoo.extract(plots, [raster], categorical="kind").iloc[0]
    assert found["column"] == pytest.approx((0.5 * 511 + 512) / 1.5)
    assert found["kind"] == 7
    assert np.isnan(found["gaps"])


def test_a_radius_is_ground_metres_in_web_mercator(tmp_path):
    x, y = Transformer.from_crs(4326, 3857, always_xy=True).transform(10, 60)
    spike = np.zeros((41, 41), "float32")
    spike[20, 20] = 1
    transform = Affine(20, 0, x - 410, 0, -20, y + 410)  # cells are 10 m on the ground
    raster = write_tif(tmp_path / "spike.tif", spike, "EPSG:3857", transform)
    plots = pd.DataFrame({"lon": 10, "lat": 60, "r": [50, 100]})
    means = zoo.extract(plots, [raster], radius="r")["spike"]
    np.testing.assert_allclose(means, 100 / (np.pi * plots["r"] ** 2), rtol=0.005)
