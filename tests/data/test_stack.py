import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import CELL, NORTH, NORTH_UP, UTM, WEST, ramp, write_tif
from pyproj import Transformer
from rasterio.windows import Window

from zoo import InputError, ZooWarning
from zoo.data.stack import Stack


def read(rasters, names=None, categorical=(), **options):
    with Stack(rasters, **options) as stack:
        stack.select(names or stack.names, categorical)
        return stack.read(stack.grid.whole)


def test_bands_are_named_by_description_stem_or_the_user(tmp_path):
    one = write_tif(tmp_path / "dem.tif", ramp())
    two = write_tif(tmp_path / "s2.tif", {"red": ramp(), "nir": ramp()})
    with Stack([one, two, f"height={one}", f"may={two}", f"p,q={two}"]) as stack:
        assert stack.names == ["dem", "red", "nir", "height", "may_red", "may_nir", "p", "q"]
    with pytest.raises(InputError, match=r"More than one band is named 'red'.*NAME=FILE"):
        read([two, two])
    with pytest.raises(InputError, match=r"No band is named 'NIR'.*Did you mean 'nir'"):
        read([two], ["NIR"])


def test_a_tag_nan_and_a_mask_band_all_mark_missing_cells(tmp_path):
    values = ramp()
    values[0, :2] = -1, np.nan
    path = write_tif(tmp_path / "a.tif", values, nodata=-1)
    with rasterio.open(path, "r+") as dataset:
        dataset.write_mask(ramp() != 2)
    assert np.flatnonzero(np.isnan(read(path))).tolist() == [0, 1, 2]


def test_an_alpha_band_masks_and_is_no_feature(tmp_path):
    bands = {name: np.full((4, 4), 9, "uint8") for name in "rgb"}
    bands["alpha"] = 255 * np.eye(4, dtype="uint8")
    values = read(write_tif(tmp_path / "a.tif", bands, photometric="RGB", alpha="YES"))
    np.testing.assert_array_equal(values, [np.where(np.eye(4), 9, np.nan)] * 3)


def test_fill_is_masked_before_scale_and_offset(tmp_path):
    stored = np.array([[10000, 0]], "uint16")
    path = write_tif(tmp_path / "a.tif", stored, nodata=0, scales=[2.75e-5], offsets=[-0.2])
    np.testing.assert_allclose(read(path)[0, 0], [0.075, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    ("fill", "dtype"),
    [(-9999, "int16"), (-32768, "float32"), (65535, "uint16"), (-3.4e38, "float32")],
)
def test_an_undeclared_fill_is_missing_and_named(tmp_path, fill, dtype):
    path = write_tif(tmp_path / "dem.tif", np.array([[5, fill]], dtype))
    with pytest.warns(ZooWarning, match=r"'dem' in .* holds .*--nodata dem="):
        np.testing.assert_array_equal(read(path)[0, 0], [5, np.nan])


@pytest.mark.filterwarnings("error::zoo.ZooWarning")
def test_the_user_declares_fills_or_that_there_are_none(tmp_path):
    band = np.array([[0, -9999, 0.1]], "float32")
    path = write_tif(tmp_path / "a.tif", {"a": band, "b": band})
    values = read(path, nodata=["a=-9999", "b=none", "b=0", "0.1"])
    np.testing.assert_array_equal(values[:, 0], [[0, np.nan, np.nan], [np.nan, -9999, np.nan]])


@pytest.mark.filterwarnings("error::zoo.ZooWarning")
def test_grids_that_share_their_cells_are_not_resampled(tmp_path):
    first = write_tif(tmp_path / "a.tif", ramp())
    shifted = Affine(CELL, 0, WEST + 2 * CELL + 1e-9, 0, -CELL, NORTH + CELL)
    values = read([first, write_tif(tmp_path / "b.tif", ramp(), transform=shifted)])[1]
    np.testing.assert_array_equal(values[:-1, 2:], ramp()[1:, :-2])
    assert np.isnan(values[-1]).all() and np.isnan(values[:, :2]).all()


def test_half_a_pixel_apart_is_aligned_and_said(tmp_path):
    first = write_tif(tmp_path / "a.tif", ramp())
    shifted = Affine(CELL, 0, WEST - CELL / 2, 0, -CELL, NORTH)
    second = write_tif(
        tmp_path / "b.tif", {"b": ramp(), "class": ramp() % 2 * 10}, transform=shifted
    )
    with pytest.warns(ZooWarning, match="another grid"):
        _, measured, classes = read([first, second], categorical=["class"])
    np.testing.assert_allclose(measured[:, :-1], ramp()[:, :-1] + 0.5)
    assert set(classes[:, :-1].ravel()) == {0, 10}


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
class TestWarping:
    def test_a_finer_raster_is_averaged(self, tmp_path):
        fine = np.random.default_rng(0).random((60, 90), "float32")
        finer = write_tif(tmp_path / "b.tif", fine, transform=Affine(10, 0, WEST, 0, -10, NORTH))
        values = read([write_tif(tmp_path / "a.tif", ramp()), finer])[1]
        np.testing.assert_allclose(values, fine.reshape(20, 3, 30, 3).mean((1, 3)), rtol=1e-5)

    def test_south_up_gives_the_same_values(self, tmp_path):
        south_up = Affine(CELL, 0, WEST, 0, CELL, NORTH - 20 * CELL)
        second = write_tif(tmp_path / "b.tif", ramp()[::-1], transform=south_up)
        first, flipped = read([write_tif(tmp_path / "a.tif", ramp()), second])
        np.testing.assert_allclose(flipped, first, atol=1e-4)

    def test_each_band_keeps_its_own_gaps(self, tmp_path):
        gappy = np.where(ramp() % 7 == 0, -9999, 5).astype("float32")
        shifted = Affine(CELL, 0, WEST - 10, 0, -CELL, NORTH)
        bands = {"gappy": gappy, "whole": np.full_like(gappy, 8)}
        second = write_tif(tmp_path / "b.tif", bands, transform=shifted, nodata=-9999)
        _, gaps, whole = read([write_tif(tmp_path / "a.tif", ramp()), second])
        np.testing.assert_allclose(gaps, np.where(gappy < 0, np.nan, 5), rtol=1e-6)
        np.testing.assert_allclose(whole, 8, rtol=1e-6)

    @pytest.mark.parametrize("turn", [0, 360])
    def test_another_crs_gives_the_true_value_in_any_window(self, tmp_path, turn):
        first = write_tif(tmp_path / "a.tif", ramp(300, 600), crs="EPSG:32610")
        lon, lat = np.meshgrid(-123.1 + 0.001 * np.arange(500), 47.95 - 0.001 * np.arange(300))
        degrees = Affine(0.001, 0, turn - 123.1005, 0, -0.001, 47.9505)
        second = write_tif(tmp_path / "b.tif", lon + 2 * lat, "EPSG:4326", degrees)
        with Stack([first, second]) as stack:
            whole = stack.read(stack.grid.whole)[1]
            part = stack.read(Window(250, 100, 20, 170))[1]
            x, y = stack.grid.coordinates(*np.indices(whole.shape) + 0.5)
        lon, lat = Transformer.from_crs(32610, 4326, always_xy=True).transform(x, y)
        np.testing.assert_allclose(whole, lon + 2 * lat, atol=2e-4, rtol=0)
        np.testing.assert_array_equal(part, whole[100:270, 250:270])


def test_a_year_in_the_path_picks_the_file_and_leaves_the_name(tmp_path):
    for year in (2019, 2020):
        write_tif(tmp_path / f"ndvi_{year}.tif", ramp() + year)
    with Stack(tmp_path / "ndvi_{year}.tif") as stack:
        assert stack.names == ["ndvi"]
        assert stack.read(Window(0, 0, 1, 1), time=2020).item() == 2020
        with pytest.raises(InputError, match="lacks 2021: it has 2019, 2020"):
            stack.read(Window(0, 0, 1, 1), time=2021)
        with pytest.raises(InputError, match="the file of one date"):
            stack.read(Window(0, 0, 1, 1))


def test_windows_follow_strips_so_that_none_is_decoded_twice(tmp_path):
    with Stack(write_tif(tmp_path / "a.tif", ramp(8, 5000), compress="deflate")) as stack:
        assert stack.block_shape[1] >= 5000
    with Stack(write_tif(tmp_path / "b.tif", ramp(8, 5000), tiled=True)) as stack:
        assert stack.block_shape == (512, 512)


def test_bad_rasters_are_refused_with_the_remedy(tmp_path):
    good = write_tif(tmp_path / "a.tif", ramp(300, 300), compress="deflate")
    with pytest.raises(InputError, match=r"no CRS.*edit-info"):
        read(write_tif(tmp_path / "b.tif", ramp(), None, NORTH_UP))
    with pytest.raises(InputError, match="does not overlap"):
        read([good, write_tif(tmp_path / "c.tif", ramp(), UTM, Affine(30, 0, 0, 0, -30, 0))])
    with pytest.raises(InputError, match="cannot be opened"):
        read(tmp_path / "absent.tif")
    (tmp_path / "cut.tif").write_bytes(
        write_tif(tmp_path / "d.tif", ramp(300, 300)).read_bytes()[:90_000]
    )
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path / "cut.tif")


def test_world_grids_that_repeat_their_seam_are_one_grid(tmp_path, recwarn):
    world = {"crs": "EPSG:4326", "transform": Affine(10, 0, -185, 0, -10, 90)}
    values = np.arange(18 * 37, dtype="float32").reshape(18, 37)
    rasters = [write_tif(tmp_path / f"{name}.tif", values, **world) for name in "ab"]
    np.testing.assert_array_equal(read(rasters), [values, values])
    assert not recwarn.list
