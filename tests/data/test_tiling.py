from unittest.mock import patch

import numpy as np
import xarray
from affine import Affine
from helpers import NORTH_UP, ramp, write_tif
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window

from zoo.data.grid import Grid
from zoo.data.halos import HaloReader
from zoo.data.scene import Scene
from zoo.data.stack import Stack
from zoo.data.tiling import tile_cells
from zoo.explanation.band_changes import Displaced


@given(st.integers(1, 3000), st.integers(0, 40), st.sampled_from([1, 3, 4, 16]), st.integers(0, 9))
def test_each_cell_has_its_halo_in_an_aligned_window(count, halo, stride, offset):
    grid = Grid(None, Affine(10, 0, 10 * offset, 0, -10, 0), 203, 151)
    cells = np.random.default_rng(count).integers(203 * 151, size=count)
    tiling = tile_cells(grid, cells, halo, stride)
    places = tiling.corners[tiling.window_of] + tiling.within
    np.testing.assert_array_equal(places[:, 0] * 151 + places[:, 1], cells)
    assert (tiling.within >= halo).all() and (tiling.within + halo < tiling.shape).all()
    assert not ((tiling.corners + np.array([0, offset])) % stride).any()
    assert not (np.array(tiling.shape) % stride).any()


def test_plots_get_small_windows_and_maps_large_ones():
    grid = Grid(None, NORTH_UP, 5000, 512)
    assert tile_cells(grid, np.array([0, 900_000, 2_000_300]), 16, 4).shape == (40, 40)
    assert tile_cells(grid, np.arange(512 * 512), 16, 4).shape[1] > 256


@given(st.integers(0, 12), st.integers(1, 25), st.integers(1, 35))
def test_a_block_with_its_halo_is_a_window_of_the_padded_raster(halo, height, width):
    raster = xarray.Dataset({"a": (("y", "x"), ramp())}, {"y": range(20), "x": range(30)})
    with Stack(raster) as stack, patch.object(Stack, "block_shape", (height, width)):
        stack.halo, padded = halo, np.pad(ramp(), halo, constant_values=np.nan)
        reader = HaloReader(stack)
        for block in stack.grid.blocks((height, width))[:40]:
            (top, bottom), (left, right) = block.toranges()
            expected = padded[top : bottom + 2 * halo, left : right + 2 * halo]
            np.testing.assert_array_equal(reader.read(block)[0], expected)


def test_a_scene_reads_past_its_edges_and_displaces_bands(tmp_path):
    with Stack(write_tif(tmp_path / "bands.tif", {"a": ramp(), "b": ramp()})) as stack:
        padded = Scene(stack).read(Window(-2, -3, 40, 25), ["b"])[0]
        a, b = Scene(stack, Displaced(["a"], [0])).read(stack.grid.whole, ["a", "b"])
    np.testing.assert_array_equal(padded, np.pad(ramp(), [(3, 2), (2, 8)], constant_values=np.nan))
    np.testing.assert_array_equal(np.roll(a, divmod(int(a[0, 0]), 30), (0, 1)), b)
    assert (a != b).all()
