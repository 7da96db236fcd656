import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyproj import CRS
from rasterio.warp import Resampling, reproject

from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, reproject_points
from zoo.data.warping import Alignment


def warped(values, source, target, is_class=False):
    out = np.empty((1, target.height, target.width), "float32")
    alignment = Alignment(source, target)
    alignment.fill(out, target.whole, lambda w: values[None, *w.toslices()].copy(), [is_class])
    return out[0]


def lon_lat(grid):
    rows, columns = np.indices((grid.height, grid.width)) + 0.5
    return reproject_points(*grid.coordinates(rows, columns), grid.crs, LON_LAT)


@given(size=st.sampled_from([7, 10, 13, 20, 37]), shift=st.integers(1, 60), gaps=st.booleans())
def test_grids_of_one_crs_get_gdals_values(size, shift, gaps):
    source = Grid(CRS(32633), Affine(10, 0, 5e5, 0, -10, 5e6), 40, 50)
    target = Grid(source.crs, Affine(size, 0, 5e5 + shift + 0.3, 0, -size, 5e6 - 21.1), 8, 9)
    values = np.random.default_rng(0).random((40, 50), "float32")
    values[values < 0.2 * gaps] = np.nan

    def gdal(resampling):
        out = np.empty((8, 9), "float32")
        places = {"src_transform": source.transform, "dst_transform": target.transform}
        options = {"src_crs": "EPSG:32633", "dst_crs": "EPSG:32633", "XSCALE": 1, "YSCALE": 1}
        return reproject(
            values, out, src_nodata=np.nan, resampling=resampling, **places, **options
        )[0]

    nearest = gdal(Resampling.nearest)
    assert_allclose(warped(values, source, target, True), nearest)
    expected = gdal(Resampling.average) if size > 15 else gdal(Resampling.bilinear) + 0 * nearest
    assert_allclose(warped(values, source, target), expected, atol=1e-5)


@given(size=st.sampled_from([7, 23]), shape=st.tuples(st.integers(2, 9), st.integers(2, 9)))
def test_values_do_not_depend_on_the_window(size, shape):
    source = Grid(CRS(32633), Affine(10, 0, 5e5, 0, -10, 5e6), 20, 20)
    target = Grid(source.crs, Affine(size, 0, 5e5 - 13, 0, -size, 5e6 + 9), 12, 12)
    values = np.random.default_rng(0).random((1, 20, 20))
    values[values < 0.03] = np.nan
    alignment, whole, parts = Alignment(source, target), *np.empty((2, 1, 12, 12))
    for out, windows in [(whole, [target.whole]), (parts, target.blocks(shape))]:
        for w in windows:
            alignment.fill(out[:, *w.toslices()], w, lambda p: values[:, *p.toslices()], [False])
    assert_allclose(parts, whole, rtol=0)


TARGETS = {
    "greenwich": Grid(LON_LAT, Affine(0.3, 0, -6, 0, -0.3, 55), 10, 40),
    "date line": Grid(LON_LAT, Affine(0.3, 0, 174, 0, -0.3, 55), 10, 40),
    "world": Grid(LON_LAT, Affine(5, 0, -180, 0, -5, 80), 32, 72),
    "world from 0": Grid(LON_LAT, Affine(0.9, 0, 0, 0, -0.9, 10), 4, 400),
    "other datum": Grid(CRS(4258), Affine(0.9, 0, -180, 0, -0.9, 10), 4, 400),
    "utm at 0": Grid(CRS(32631), Affine(2e4, 0, 0, 0, -2e4, 6e6), 10, 40),
    "utm at 180": Grid(CRS(32660), Affine(2e4, 0, 3e5, 0, -2e4, 6e6), 10, 40),
    "pole": Grid(CRS(3413), Affine(1e5, 0, -2e6, 0, -1e5, 2e6), 40, 40),
}


def smooth(lon, lat):
    return np.sin(np.radians(lon + 20)) * np.cos(np.radians(lat))


@pytest.mark.parametrize("west", [-180, -180.5, -0.5])
@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_global_source_has_no_seam(target, west):
    source = Grid(LON_LAT, Affine(1, 0, west, 0, -1, 90.5), 181, 360)
    found = warped(smooth(*lon_lat(source)).astype("float32"), source, target)
    # Holding the last column instead of joining it to the first would be off by 0.008.
    coarse = target is TARGETS["pole"]  # where GDAL averages whole cells
    assert_allclose(found, smooth(*lon_lat(target)), atol=0.01 if coarse else 0.003)


@pytest.mark.parametrize("name", ["date line", "utm at 180", "world"])
@pytest.mark.parametrize("west", [160, -200])
def test_a_regional_source_crosses_the_date_line(name, west):
    source, target = Grid(LON_LAT, Affine(1, 0, west, 0, -1, 60), 20, 40), TARGETS[name]
    lon, lat = lon_lat(target)
    expected = np.where((abs(lon) > 160) & (abs(lat - 50) < 10), smooth(lon, lat), np.nan)
    found = warped(smooth(*lon_lat(source)).astype("float32"), source, target)
    assert_allclose(found, expected, atol=0.003)
