import json
import shutil
import subprocess

import numpy as np
import pytest
import rasterio
import xarray as xr
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS
from simulated_cubes import read_all

from zoo.data.cubes import writer as cube_writer
from zoo.data.cubes.writer import write_cube
from zoo.data.dates import Date
from zoo.data.grid import Grid
from zoo.runtime.errors import InputError

DEGREES = Grid(CRS(4326), Affine(0.1, 0, -74, 0, -0.1, 5.3), 20, 30)
GRIDS = {
    "degrees": DEGREES,
    "date line": Grid(CRS(4326), Affine(0.5, 0, 170, 0, -0.25, 60), 20, 30),
    "utm": Grid(CRS(32633), Affine(30, 0, 500_010, 0, -30, 5e6), 20, 30),
    "feet": Grid(CRS(2927), Affine(100, 0, 1e6, 0, -100, 5e5), 20, 30),
    "one row": Grid(CRS(3035), Affine(1000, 0, 4e6, 0, -500, 3e6), 1, 30),
}
DATES = [Date.of("2020-02-28"), Date.of("2020-03-01")]


def noise(grid, dates=2):
    return np.random.default_rng(0).random((2, dates, grid.height, grid.width), "float32")


def whole(grid, values):
    return ((i, grid.whole, values[:, i]) for i in range(values.shape[1]))


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_xarray_gdal_and_we_place_it_alike(tmp_path, grid):
    path, values = tmp_path / "a.nc", noise(grid)
    write_cube(path, grid, ["xco2", "b"], DATES, whole(grid, values), units=["ppm", None])
    stack, found = read_all(path)
    assert (stack.grid, stack.dates, stack.sources[0].bands[0].unit) == (grid, DATES, "ppm")
    assert_array_equal(found, values)
    data = xr.load_dataset(path)
    x, y = grid.coordinates(0.5, 3.5)
    cell = data.xco2.sel(
        dict(zip(data.xco2.dims, ["2020-03-01", round(y, 6), round(x, 6)], strict=True))
    )
    assert cell == values[0, 1, 0, 3] and data.time_bnds[0, 1] == np.datetime64("2020-02-29")
    with rasterio.open(f"netcdf:{path}:xco2") as dataset:
        assert dataset.crs.to_epsg() == grid.crs.to_epsg()
        assert dataset.transform.almost_equals(grid.transform)
        assert_array_equal(dataset.read(), values[0])


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs GDAL's own programs")
@pytest.mark.parametrize("grid", [DEGREES, GRIDS["utm"]])
def test_gdalinfo_places_it(tmp_path, grid):
    write_cube(tmp_path / "a.nc", grid, ["a", "b"], DATES, whole(grid, noise(grid)))
    info = json.loads(subprocess.check_output(["gdalinfo", "-json", f"NETCDF:{tmp_path}/a.nc:a"]))
    assert_allclose(info["geoTransform"], grid.transform.to_gdal())
    assert CRS(info["coordinateSystem"]["wkt"]).to_epsg() == grid.crs.to_epsg()


@settings(max_examples=10)
@given(
    shape=st.tuples(st.integers(4, 20), st.integers(5, 30)),
    seed=st.integers(0, 99),
    room=st.sampled_from([0, 2**20]),
)
def test_blocks_come_in_any_shape_and_order(tmp_path_factory, shape, seed, room):
    path, values = tmp_path_factory.mktemp("cube") / "a.nc", noise(DEGREES)
    blocks = [(i, w, values[:, i, *w.toslices()]) for i in (0, 1) for w in DEGREES.blocks(shape)]
    blocks = [blocks[i] for i in np.random.default_rng(seed).permutation(len(blocks))]
    position, window, _ = blocks.pop()
    values[:, position, *window.toslices()] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cube_writer, "CHUNK", 12)
        patch.setattr(cube_writer, "MOST_WAITING_BYTES", room)
        write_cube(path, DEGREES, ["a", "b"], DATES, blocks)
    assert_array_equal(read_all(path)[1], values)


@pytest.mark.parametrize("date", ["2020", "2020-02", "2020-02-29"])
def test_one_date_odd_names_and_late_tags_come_back(tmp_path, date):
    path, tags = tmp_path / "a.nc", {}

    def blocks():
        yield from whole(DEGREES, noise(DEGREES, 1))
        tags["level"] = 0.9

    write_cube(path, DEGREES, ["VV/VH", "lat"], [Date.of(date)], blocks(), tags=tags)
    stack, _ = read_all(path)
    assert (stack.names, stack.dates) == (["VV/VH", "lat"], [Date.of(date)])
    assert xr.load_dataset(path).attrs["level"] == "0.9"


def test_a_failure_leaves_nothing(tmp_path):
    def blocks():
        yield from whole(DEGREES, noise(DEGREES, 1))
        raise InputError("stopped")

    with pytest.raises(InputError, match="stopped"):
        write_cube(tmp_path / "a.nc", DEGREES, ["a", "b"], DATES, blocks())
    rotated = Grid(DEGREES.crs, DEGREES.transform @ Affine.rotation(10), 20, 30)
    with pytest.raises(InputError, match="rotated"):
        write_cube(tmp_path / "a.nc", rotated, ["a"], DATES, [])
    assert not list(tmp_path.iterdir())
