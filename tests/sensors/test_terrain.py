import shutil
import subprocess

import numpy as np
import pytest
from affine import Affine
from helpers import UTM, centres, read_tif, write_tif
from pyproj import Transformer
from scipy.ndimage import gaussian_filter

import zoo
from zoo.data.grid import Grid
from zoo.data.stack import Stack
from zoo.sensors.terrain import slopes_at


def hills(shape=(61, 47)):
    return (3000 * gaussian_filter(np.random.default_rng(0).random(shape), 2)).astype("float32")


def terrain_of(dem, **options):
    return read_tif(
        zoo.prepare_terrain(dem, dem.with_name("out.tif"), overwrite=True, **options).path
    )


@pytest.mark.skipif(not shutil.which("gdaldem"), reason="install GDAL's programs")
def test_it_agrees_with_gdaldem_where_the_grid_is_true(tmp_path):
    true_to_scale = "+proj=tmerc +lon_0=15 +lat_0=47 +datum=WGS84"
    dem = write_tif(tmp_path / "dem.tif", hills(), true_to_scale, Affine(30, 0, -700, 0, -30, 0))
    _, slope, aspect, _, _ = terrain_of(dem)[:, 1:-1, 1:-1]
    for name, found, tolerance in [("slope", slope, 0.001), ("aspect", aspect, 0.1)]:
        subprocess.run(["gdaldem", name, "-q", dem, tmp_path / f"{name}.tif"], check=True)
        difference = found - read_tif(tmp_path / f"{name}.tif")[0, 1:-1, 1:-1]
        assert np.abs((difference + 180) % 360 - 180).max() < tolerance


@pytest.mark.parametrize(
    ("crs", "steps"),
    [
        (UTM, (30, 0, 0, -30)),
        (UTM, (20, 8, 5, 30)),  # south up, sheared and not square
        ("EPSG:4326", (3e-4, 0, 0, -3e-4)),
        ("EPSG:3857", (60, 0, 0, -60)),
        ("EPSG:3413", (30, 0, 0, -30)),
        ("ESRI:54008", (30, 0, 0, -30)),
    ],
)
def test_a_plane_has_its_slope_and_aspect_in_any_crs_up_to_edges_and_gaps(crs, steps, tmp_path):
    local = "+proj=aeqd +lat_0=62 +lon_0=17.5 +datum=WGS84"
    x, y = Transformer.from_crs(local, crs, always_xy=True).transform(0, 0)
    transform = Affine(*steps[:2], x, *steps[2:], y)
    cells = Grid(None, transform, 12, 14).coordinates(*np.indices((12, 14)) + 0.5)
    east, north = Transformer.from_crs(crs, local, always_xy=True).transform(*cells)
    facing = np.radians(235)
    heights = 500 - np.tan(np.radians(20)) * (east * np.sin(facing) + north * np.cos(facing))
    heights[4:6, 5] = np.nan
    found = terrain_of(write_tif(tmp_path / "dem.tif", heights, crs, transform))
    expected = [heights, *(heights * 0 + v for v in (20, 235, np.cos(facing), np.sin(facing)))]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_flat_ground_is_kept_and_faces_nowhere(tmp_path):
    found = terrain_of(write_tif(tmp_path / "dem.tif", np.full((4, 4), 7, "int16")))
    assert (found[0] == 7).all() and not found[1:].any()


def test_blocks_and_points_give_the_same_slopes(tmp_path, monkeypatch):
    dem = write_tif(tmp_path / "dem.tif", hills((150, 230)))
    whole = terrain_of(dem)
    monkeypatch.setattr(Stack, "block_shape", (16, 37))
    np.testing.assert_allclose(terrain_of(dem), whole, atol=1e-4)
    points = centres([0, 70, 149, 150], [0, 100, 229, 0])
    expected = [*whole[1, [0, 70, 149], [0, 100, 229]], np.nan]
    np.testing.assert_allclose(slopes_at(dem, *points.to_numpy().T, UTM), expected, atol=1e-4)


def test_heights_on_a_grid_in_feet_need_their_unit(tmp_path):
    heights = np.arange(5, dtype="float32") * np.full((5, 1), 100)
    dem = write_tif(tmp_path / "dem.tif", heights, "EPSG:2927", Affine(100, 0, 1.6e6, 0, -100, 3e5))
    with pytest.raises(zoo.InputError, match="--z-unit ft"):
        terrain_of(dem)
    np.testing.assert_allclose(terrain_of(dem, z_unit="Feet", layers="slope"), 45, atol=0.01)


def test_a_truncated_file_is_named_and_leaves_nothing(tmp_path):
    dem = write_tif(tmp_path / "dem.tif", hills((300, 300)))
    dem.write_bytes(dem.read_bytes()[:200_000])
    with pytest.raises(zoo.InputError, match=r"dem\.tif cannot be"):
        terrain_of(dem)
    assert [*tmp_path.iterdir()] == [dem]
