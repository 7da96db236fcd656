"""One scene, written in each way that GDAL allows, gives one map and one set of totals."""

import os
import zipfile

import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from helpers import CELL, NORTH_UP, UTM, centres, ramp, write_tif, write_vrt
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from sklearn.linear_model import LinearRegression

import zoo
from zoo import InputError
from zoo.data.grid import Grid
from zoo.data.stack import Stack

pytestmark = pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
HEIGHT, WIDTH = 12, 16
A, B = np.random.default_rng(0).integers(1, 200, (2, HEIGHT, WIDTH)).astype(float)
GAPS = np.random.default_rng(1).random(A.shape) < 0.2
MAP = np.where(GAPS, np.nan, 5 + 2 * A + 3 * B)
MODEL = LinearRegression().fit(pd.DataFrame({"a": [0, 1, 0], "b": [0, 0, 1]}), [5, 7, 8])
FOOT = 1200 / 3937

# The type, what the gaps hold, and the nodata tag.
MARKS = {
    "tag": ("int16", -1, -1),
    "nan": ("float32", np.nan, None),
    "nan beside a tag": ("float32", np.nan, -1),
    "undeclared": ("int16", -9999, None),
    "tag of six digits": ("float32", np.finfo("float32").min, -3.40282e38),
    "cells rounded": ("float64", np.float32(-1.1), -1.1),
    "tag rounded": ("float64", -1.1, float(np.float32(-1.1))),
    **dict.fromkeys(["mask", "msk", "alpha", "aux", "NODATA_VALUES"], ("uint16", 7777, None)),
    **dict.fromkeys(["valid_range", "valid_max", "missing_value"], ("uint16", 7777, None)),
}
# What becomes of the array, and of its transform.
TURNS = {
    "north up": (lambda v: v, Affine.identity()),
    "south up": (lambda v: v[..., ::-1, :], Affine(1, 0, 0, 0, -1, HEIGHT)),
    "east to west": (lambda v: v[..., ::-1], Affine(-1, 0, WIDTH, 0, 1, 0)),
    "transposed": (lambda v: v.swapaxes(-1, -2), Affine(0, 1, 0, 1, 0, 0)),
}
# The CRS, and the metres in its unit.
SYSTEMS = {
    "plain": (UTM, 1),
    "compound": ("EPSG:32633+5773", 1),
    "feet": ("+proj=utm +zone=33 +datum=WGS84 +units=us-ft", FOOT),
}
STYLES = st.fixed_dictionaries(
    {
        "mark": st.sampled_from(list(MARKS)),
        "scale": st.sampled_from([(1, 0), (0.25, -10)]),
        "swapped": st.booleans(),
        "point": st.booleans(),
    }
)


def write(path, bands, gaps, crs, transform, mark, scale=(1, 0), swapped=False, point=False):
    dtype, fill, tag = MARKS[mark]
    stored = np.where(gaps, fill, (bands - scale[1]) / scale[0]).astype(dtype)
    named = dict(list(zip("ab", stored, strict=True))[:: -1 if swapped else 1])
    if mark == "alpha":
        named["coverage"] = (255 * ~gaps).astype(dtype)
    scales, offsets = ([own, own, 1][: len(named)] for own in scale)
    write_tif(path, named, crs, transform, scales, [*offsets[:2], 0][: len(named)], nodata=tag)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=mark == "mask"), rasterio.open(path, "r+") as file:
        if point:
            file.update_tags(AREA_OR_POINT="Point")
        if mark in ("mask", "msk"):
            file.write_mask(~gaps)
        elif mark == "alpha":
            file.colorinterp = ColorInterp.gray, ColorInterp.undefined, ColorInterp.alpha
        elif mark == "NODATA_VALUES":
            file.update_tags(NODATA_VALUES="7777 7777")
        elif text := {"valid_range": "{0,999}", "valid_max": 999, "missing_value": 7777}.get(mark):
            file.update_tags(1, **{mark: text})
            file.update_tags(2, **{mark: text})
    if mark == "aux":
        band = '<PAMRasterBand band="{}"><NoDataValue>7777</NoDataValue></PAMRasterBand>'.format
        path.with_suffix(".tif.aux.xml").write_text(f"<PAMDataset>{band(1)}{band(2)}</PAMDataset>")
    return path


def read(rasters, **options):
    with Stack(rasters, **options) as stack:
        stack.select(stack.names)
        return stack.read(stack.grid.whole)


@pytest.mark.parametrize("mark", MARKS)
def test_each_mark_of_missing_cells(tmp_path, mark):
    path = write(tmp_path / "s.tif", np.array([A, B]), GAPS, UTM, NORTH_UP, mark)
    assert_array_equal(read(path), np.where(GAPS, np.nan, [A, B]))


@settings(max_examples=10)
@given(
    styles=st.lists(STYLES, min_size=1, max_size=3),
    turn=st.sampled_from(list(TURNS)),
    system=st.sampled_from(list(SYSTEMS)),
)
def test_any_form_gives_one_map_and_total(tmp_path_factory, styles, turn, system):
    folder = tmp_path_factory.mktemp("form")
    (turned, turning), (crs, metres) = TURNS[turn], SYSTEMS[system]
    transform = Affine.scale(1 / metres) @ NORTH_UP @ turning
    for i, style in enumerate(styles):  # tiles, each with a collar of nodata over its neighbour
        left = max(0, 4 * i - 2)
        gaps = turned(GAPS) | (np.arange(turned(A).shape[1]) < 4 * i)
        columns = np.s_[..., left : None if i == len(styles) - 1 else 4 * i + 5]
        bands, own = turned(np.array([A, B]))[columns], transform @ Affine.translation(left, 0)
        path = write(folder / f"s_{i}.tif", bands, gaps[columns], crs, own, **style)
    raster = path if len(styles) == 1 else folder / "s_*.tif"

    zoo.predict_raster(MODEL, [raster], folder / "map.tif", jobs=1)
    places = centres(*np.indices(A.shape).reshape(2, -1)).to_numpy() / metres
    with rasterio.open(folder / "map.tif") as written:
        columns, rows = ~written.transform @ tuple(places.T)
        assert_allclose(written.read(1)[rows.astype(int), columns.astype(int)], MAP.ravel(), 1e-5)
    total = zoo.totals(folder / "map.tif")["total"][0]
    assert total == pytest.approx(np.nansum(MAP) * (CELL / 0.9996) ** 2 / 1e4, rel=1e-5)
    clean = write_tif(folder / "clean.tif", A)
    second = dict(zip("ab", read([clean, raster])[1:][:: -1 if styles[0]["swapped"] else 1]))  # noqa: B905
    assert_allclose(second["a"], np.where(GAPS, np.nan, A), atol=0.01)


@pytest.mark.parametrize("driver", ["ENVI", "HFA", "VRT", "COG", "zip"])
def test_other_formats_keep_names_and_gaps(tmp_path, driver):
    clean = write(tmp_path / "s.tif", np.array([A, B]), GAPS, UTM, NORTH_UP, "tag")
    if driver == "zip":
        with zipfile.ZipFile(tmp_path / "s.zip", "w") as archive:
            archive.write(clean, "s.tif")
        path = f"/vsizip/{tmp_path}/s.zip/s.tif"
    else:
        rasterio.shutil.copy(clean, path := tmp_path / "copy.img", driver=driver)
    assert_allclose(zoo.predict_raster(MODEL, [path])["prediction"], MAP, 1e-5)
    if driver == "ENVI":
        os.truncate(path, 500)
        with pytest.raises(InputError, match="cut short"):
            read(path)


def test_a_tiff_that_ends_within_its_scale_is_refused(tmp_path):
    path = write_tif(tmp_path / "a.tif", A, scales=[2], offsets=[0])
    os.truncate(path, path.stat().st_size - 20)
    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_masks_and_nodata_by_band_and_sparse_blocks(tmp_path):
    path = write_tif(tmp_path / "a.tif", {"a": A, "b": B})
    write_tif(tmp_path / "a.tif.msk", {"a": 255 * np.uint8(GAPS), "b": 255 * np.uint8(~GAPS)})
    with rasterio.open(tmp_path / "a.tif.msk", "r+") as masks:
        masks.update_tags(INTERNAL_MASK_FLAGS_1=0, INTERNAL_MASK_FLAGS_2=0)
    assert_array_equal(np.isnan(read(path)), [~GAPS, GAPS])
    for nodata, expected in [(-1, np.nan), (None, 0)]:
        empty = np.full((32, 32), nodata or 0, "int16")
        sparse = write_tif(tmp_path / "b.tif", empty, nodata=nodata, sparse_ok=True)
        assert sparse.stat().st_size < 1000
        assert_array_equal(read(sparse), expected)


def test_near_infrared_that_gdal_calls_alpha_is_a_feature(tmp_path):
    values = np.uint8([A, B, A, np.where(GAPS, 0, B)])
    path = write_tif(tmp_path / "a.tif", dict(zip(["r", "g", "b", "nir"], values, strict=True)))
    assert_array_equal(read(path), values)
    with rasterio.open(path, "r+") as dataset:
        assert dataset.colorinterp[3] == ColorInterp.alpha
        dataset.descriptions = [""] * 4
    assert_array_equal(read(path), values)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(0.1, 0, 359, 0, -0.1, 45)),
        ("EPSG:4979", Affine(0.1, 0, -1, 0, -0.1, 45)),
        ("EPSG:4326", Affine(0.05, 0, -1, 0, -0.1, 45)),
        ("EPSG:4807", Affine(1 / 9, 0, 400 - (1 + 2.33722917) / 0.9, 0, -1 / 9, 50)),
    ],
)
def test_longitudes_in_other_ranges_and_units(tmp_path, crs, transform):
    values = ramp().repeat(1 + (transform.a == 0.05), axis=1)
    path = write_tif(tmp_path / "a.tif", values, crs, transform)
    plots = pd.DataFrame({"lon": [-0.95, 1.25], "lat": [44.95, 43.45]})
    assert zoo.extract(plots, [path])["a"].tolist() == [0, 15 * 30 + 22]


def test_two_world_grids_in_mercator_are_one_grid():
    grid = Grid(CRS(3857), Affine(4007501.669, 0, -20037508.345, 0, -4e6, 8e6), 4, 10)
    assert grid.offset_in(grid) == (0, 0)


POINTS = [GroundControlPoint(r, c, 15 + c / 99, 47 - r / 99) for r, c in [(0, 0), (0, 9), (9, 0)]]
COEFFICIENTS = [1.0] + [0.0] * 19
RPCS = RPC(0, 1, 0, 1, *[COEFFICIENTS] * 2, 0, 1, 0, 1, *[COEFFICIENTS] * 2, 0, 1)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"transform": None, "gcps": POINTS, "crs": "EPSG:4326"}, "control points.*gdalwarp"),
        ({"transform": None, "rpcs": RPCS, "crs": None}, "RPCs.*gdalwarp"),
        ({"crs": None, "profile": "BASELINE", "tfw": True}, "no CRS"),
        ({"crs": 'LOCAL_CS["site",UNIT["metre",1]]'}, "no place on Earth"),
        ({"crs": "+proj=eqc +R=3396190"}, "no place on Earth"),
        ({"crs": "EPSG:4326"}, "lies at latitude 5"),
        ({"scales": [0], "offsets": [0]}, "the scale 0"),
    ],
)
def test_what_has_no_right_reading_is_refused(tmp_path, profile, message):
    with pytest.raises(InputError, match=message):
        read(write_tif(tmp_path / "a.tif", ramp(), **profile))


def test_limits_on_size_and_bands(tmp_path):
    with pytest.raises(InputError, match="limit is 10,000,000 a side"):
        Stack(write_vrt(tmp_path / "a.vrt", (5, 10_000_001), {}))
    vast = write_vrt(tmp_path / "a.vrt", (2_000_000, 2_000_000), {})
    with pytest.raises(InputError, match="limit for a map is 2,000,000,000,000"):
        zoo.predict_raster(LinearRegression().fit([[0], [1]], [0, 1]), [vast], tmp_path / "m.tif")
    vast.write_text(vast.read_text().replace("</SRS>", "</SRS>" + "<VRTRasterBand/>" * 20_000))
    with pytest.raises(InputError, match="limit is 20,000"):
        Stack(vast)


def with_unit(path, unit, transform=NORTH_UP):
    with rasterio.open(write_tif(path, {"a": A}, transform=transform), "r+") as dataset:
        dataset.units = [unit]
    return path


def test_a_band_in_another_unit_than_in_training_is_refused(tmp_path):
    plots = centres(*np.indices(A.shape).reshape(2, -1)).assign(agb=(A + B).ravel())
    options = {"target": "agb", "crs": UTM, "models": ["ols"], "cv": "kfold", "jobs": 1}
    model = tmp_path / "model.zoo"
    zoo.fit(plots, rasters=[with_unit(tmp_path / "a.tif", "Mg/ha")], out=model, **options)
    model = zoo.load(model)
    clean = zoo.predict_raster(model, [tmp_path / "a.tif"])
    for unit in ["t ha-1", "tonnes per hectare", "Mg ha⁻¹", ""]:
        assert zoo.predict_raster(model, [with_unit(tmp_path / "b.tif", unit)]).equals(clean)
    other = [with_unit(tmp_path / "b.tif", "kg/m2")]
    with pytest.raises(InputError, match=r"'a' is in 'kg/m2'.*'Mg/ha' in training"):
        zoo.predict_raster(model, other)
    with pytest.raises(InputError, match="in training"):
        zoo.predict_table(model, plots[["x", "y"]], rasters=other)


def test_tiles_and_dates_share_their_unit(tmp_path):
    with_unit(tmp_path / "a_2019.tif", "metre")
    with_unit(tmp_path / "a_2020.tif", "ft")
    with pytest.raises(InputError, match="in other tiles"):
        Stack(tmp_path / "a_*.tif")
    with (
        Stack(tmp_path / "a_{year}.tif") as stack,
        pytest.raises(InputError, match="at other dates"),
    ):
        stack.read(stack.grid.whole, 2020)


def test_a_raster_that_is_replaced_between_two_blocks_is_refused(tmp_path):
    path = write_tif(tmp_path / "a.tif", np.ones((8, 8), "float32"))
    with Stack(path) as stack:
        stack.read(stack.grid.whole)
        write_tif(tmp_path / "b.tif", np.ones((8, 8), "float64")).replace(path)
        with pytest.raises(zoo.InputError, match="changed while it was being read"):
            stack.read(stack.grid.whole)
