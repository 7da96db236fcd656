import os
import pickle
import resource

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from helpers import NORTH_UP, ramp, write_tif, write_vrt
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.vrt import WarpedVRT

from zoo import InputError
from zoo.data.sources import tiled
from zoo.data.sources.globs import matching_files
from zoo.data.stack import Stack


def read(rasters, time=None, **options):
    with Stack(rasters, **options) as stack:
        stack.select(stack.names)
        return stack.read(stack.grid.whole, time)


def at(row, column):
    return NORTH_UP @ Affine.translation(column, row)


def halves(folder, name="dem_{}.tif", add=0):
    for left in (0, 15):
        part = ramp()[:, left : left + 15] + add
        write_tif(folder / name.format(left), part, transform=at(0, left))


def test_a_glob_is_one_raster_that_lists_its_files(tmp_path):
    (folder := tmp_path / "run [1]").mkdir()
    halves(folder)
    (folder / "dem_0.tif.aux.xml").write_text("<PAMDataset/>")
    with Stack([folder / "dem_*", f"height={folder}/*.tif", folder / "dem_[01]*.tif"]) as stack:
        assert stack.names == ["dem", "height", "dem"]
    with Stack(folder / "dem_*") as stack:
        assert stack.files == [str(folder / "dem_0.tif"), str(folder / "dem_15.tif")]
        assert_array_equal(pickle.loads(pickle.dumps(stack)).read(stack.grid.whole)[0], ramp())
    with pytest.raises(InputError, match="one glob in quotes"):  # as a shell expands it
        read(sorted(folder.glob("*.tif")))


def test_each_year_may_be_tiles(tmp_path):
    for year in (2019, 2020):
        halves(tmp_path, f"ndvi_{year}_{{}}.tif", year)
    with Stack(tmp_path / "ndvi_{year}_*.tif") as stack:
        assert (stack.names, len(stack.files)) == (["ndvi"], 4)
        assert_array_equal(stack.read(stack.grid.whole, 2020)[0], ramp() + 2020)


def test_more_tiles_than_file_handles(tmp_path):
    for row, column in np.ndindex(10, 15):
        part = ramp()[2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
        write_tif(tmp_path / f"a_{row}_{column}.tif", part, transform=at(2 * row, 2 * column))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 30, limits[1]))  # noqa: PTH208
    try:
        assert_array_equal(read(tmp_path / "a_*.tif")[0], ramp())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_overlaps_must_agree_once_fills_are_declared(tmp_path):
    values = ramp() + 1
    write_tif(tmp_path / "a_1.tif", values[:, :20])
    write_tif(tmp_path / "a_2.tif", values[:, 10:] * (np.arange(20) > 4), transform=at(0, 10))
    with pytest.raises(InputError, match=r"a_1.tif.*a_2.tif' overlap.* both 11 and 0"):
        read(tmp_path / "a_*.tif")
    assert_array_equal(read(tmp_path / "a_*.tif", nodata=["a=0"])[0], values)


def test_tiles_join_across_the_antimeridian(tmp_path):
    for name, west, part in [("e", 179, ramp()[:, :10]), ("w", -180, ramp()[:, 10:])]:
        write_tif(tmp_path / f"{name}.tif", part, "EPSG:4326", Affine(0.1, 0, west, 0, -0.1, 5))
    assert_array_equal(read(tmp_path / "*.tif")[0], ramp())


@pytest.mark.parametrize(
    ("bands", "profile", "message"),
    [
        (ramp(), {"crs": "EPSG:32632"}, "another CRS"),
        (ramp(), {"transform": at(0, 30.5)}, "do not line up"),
        (ramp(), {"transform": at(0, 30) @ Affine.scale(2)}, "do not line up"),
        ({"slope": ramp()}, {}, "has the bands 'slope'"),
    ],
)
def test_tiles_that_do_not_fit_are_refused(tmp_path, bands, profile, message):
    halves(tmp_path)
    write_tif(tmp_path / "dem_30.tif", bands, **profile)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "dem_*.tif")


def test_a_glob_of_nothing_too_much_or_netcdf_is_refused(tmp_path, monkeypatch):
    halves(tmp_path)
    rasterio.shutil.copy(tmp_path / "dem_0.tif", tmp_path / "t_1.nc", driver="netCDF")
    with pytest.raises(InputError, match="give --time"):
        read(tmp_path / "t_*.nc")
    with pytest.raises(InputError, match="No file matches"):
        read(tmp_path / "dam_*.tif")
    monkeypatch.setattr(tiled, "MOST_TILES", 1)
    with pytest.raises(InputError, match="over 1 files"):
        read(tmp_path / "dem_*.tif")


@pytest.mark.parametrize("nodata", [None, -1])
def test_a_vrt_has_no_values_between_its_sources(tmp_path, nodata):
    halves(tmp_path)
    places = {"dem_0.tif": (0, 0, 15, 20), "dem_15.tif": (18, 0, 15, 20)}
    found = read(write_vrt(tmp_path / "a.vrt", (20, 33), places, nodata))[0]
    assert_allclose(found, np.insert(ramp(), [15] * 3, np.nan, axis=1))


@pytest.mark.parametrize("kind", ["plain", "nested", "warped"])
@pytest.mark.parametrize("damage", ["gone", "cut", "gone later", "not a raster"])
def test_a_vrt_with_a_damaged_source_is_an_error(tmp_path, kind, damage):
    halves(tmp_path)
    places = {"dem_0.tif": (0, 0, 15, 20), "dem_15.tif": (15, 0, 15, 20)}
    vrt, source = write_vrt(tmp_path / "a.vrt", (20, 30), places, -1), tmp_path / "dem_15.tif"
    if kind == "nested":
        vrt = write_vrt(tmp_path / "b.vrt", (20, 30), {"a.vrt": (0, 0, 30, 20)})
    elif kind == "warped":
        with rasterio.open(vrt) as dataset, WarpedVRT(dataset) as warped:
            rasterio.shutil.copy(warped, vrt := tmp_path / "b.vrt", driver="VRT")
    with Stack(vrt) as stack:
        assert str(source) in stack.files
        if "gone" in damage:
            source.unlink()
        else:
            source.write_bytes(source.read_bytes()[: 900 if damage == "cut" else 2])
        for _ in range(2):
            with pytest.raises(InputError, match=r"cannot be read|does not exist"):
                stack.read(stack.grid.whole) if damage == "gone later" else read(vrt)


def test_a_glob_passes_over_every_kind_of_sidecar(tmp_path):
    for ending in (".tif", ".tif.aux.xml", ".tif.ovr", ".TFW", ".tifw", ".j2w", ".rrd"):
        (tmp_path / f"dem_1{ending}").touch()
    assert matching_files(str(tmp_path / "dem_*")) == [str(tmp_path / "dem_1.tif")]
