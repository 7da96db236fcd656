import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from affine import Affine
from helpers import CELL, NORTH, NORTH_UP, UTM, WEST, centres, linear_table, read_tif, write_tif
from lightgbm import LGBMRegressor
from pyproj import Transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import zoo
from zoo.data.stack import Stack

X, y = linear_table()
A, B = np.random.default_rng(1).uniform(0, 10, (2, 600, 1100)).astype("float32")
SMALL = {"a": A[:20, :30], "b": B[:20, :30]}
# Predicts a + 100 b, so that every pixel's value is known.
EXACT = LinearRegression().fit(X, X["a"] + 100 * X["b"])


def rows_of(bands):
    return pd.DataFrame({name: band.ravel() for name, band in bands.items()})


@pytest.fixture
def small(tmp_path):
    return write_tif(tmp_path / "small.tif", SMALL)


@pytest.mark.parametrize("tiled", [True, False])
def test_gaps_and_nearly_empty_blocks_leave_every_value_on_its_pixel(tmp_path, tiled):
    a, b = A.copy(), B.copy()
    a[:512, :1024] = np.nan
    a[7, 600] = 5
    b[::3, ::5] = np.nan
    path = write_tif(tmp_path / "in.tif", {"a": a, "b": b}, tiled=tiled)
    written = zoo.predict_raster(EXACT, [path], tmp_path / "map.tif")
    np.testing.assert_allclose(read_tif(written.path)[0], a + 100 * b, atol=1e-3)
    assert written.mapped_cells == np.isfinite(a + b).sum()


def test_the_map_is_a_cog_with_named_bands_on_the_inputs_grid(tmp_path):
    model = zoo.Calibrated("ols", metadata={"unit": "Mg/ha"}).fit(X, y)
    zoo.predict_raster(model, write_tif(tmp_path / "in.tif", {"a": A, "b": B}), tmp_path / "m.tif")
    with rasterio.open(tmp_path / "m.tif") as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dataset.descriptions == (
            "prediction",
            "lower",
            "upper",
            "dissimilarity",
            "applicable",
        )
        assert (dataset.crs, dataset.transform) == (UTM, NORTH_UP)
        assert dataset.units == (*["Mg/ha"] * 3, None, None)
        assert np.isnan(dataset.nodata)
        full, half = dataset.read(1), dataset.read(1, out_shape=(300, 550))
    np.testing.assert_allclose(half, full.reshape(300, 2, 550, 2).mean((1, 3)), rtol=1e-5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.tif", "m.tif"]


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(n_estimators=30),
        LGBMRegressor(n_estimators=30, verbose=-1),
        RandomForestRegressor(10),
        make_pipeline(StandardScaler(), XGBRegressor(n_estimators=30)),
        zoo.create("catboost"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_regressor_maps_by_name_what_it_predicts(tmp_path, model):
    bands = {"near infrared": A, "b": B}
    expected = model.fit(X.set_axis(list(bands), axis=1), y).predict(rows_of(bands))
    reordered = write_tif(tmp_path / "in.tif", {"b": B, "unused": A * np.nan, "near infrared": A})
    mapped = zoo.predict_raster(model, reordered)["prediction"]
    np.testing.assert_allclose(mapped.to_numpy().ravel(), expected, rtol=1e-5)


def test_a_pixel_and_a_row_get_the_same_interval_on_any_number_of_threads(tmp_path):
    model = zoo.Calibrated("lightgbm", cv=3).fit(X, y * X["a"])
    path = write_tif(tmp_path / "in.tif", {"a": A, "b": B}, tiled=True)
    rows = rows_of({"a": A[-1], "b": B[-1]})
    expected = zoo.predict_table(model, rows).join(model.predict_applicability(rows))
    expected = expected.astype("float32")
    for jobs in (1, 3):
        for name, band in zoo.predict_raster(model, path, jobs=jobs).items():
            np.testing.assert_array_equal(band[-1], expected[name])


def test_masked_blocks_are_not_read(tmp_path, monkeypatch):
    inside = np.zeros(A.shape, "uint8")
    inside[520:530, 1030:1040] = 3
    read, windows = Stack.read, []
    monkeypatch.setattr(Stack, "read", lambda self, w: windows.append(w) or read(self, w))
    path = write_tif(tmp_path / "in.tif", {"a": A, "b": B}, tiled=True)
    zoo.predict_raster(EXACT, path, tmp_path / "m.tif", mask=write_tif(tmp_path / "k.tif", inside))
    assert len(windows) == 1
    expected = np.where(inside, A + 100 * B, np.nan)
    np.testing.assert_allclose(read_tif(tmp_path / "m.tif")[0], expected, atol=1e-3)


def test_an_unseen_class_is_counted_and_the_others_keep_their_coding(tmp_path):
    plots = pd.DataFrame({"cover": pd.Categorical([3, 2] * 20)})
    model = zoo.Calibrated("ols").fit(plots, np.tile([30, 20], 20) + np.linspace(-0.1, 0.1, 40))
    path = write_tif(tmp_path / "cover.tif", np.array([[1, 1, 2, 3]], "uint8"))
    with pytest.warns(zoo.ZooWarning, match=r"cover=1 \(2 cells\)"):
        written = zoo.predict_raster(model, path, tmp_path / "m.tif")
    prediction, lower, upper, _, applicable = read_tif(written.path)[:, 0]
    assert written.unseen == {"cover=1": 2}
    np.testing.assert_allclose(prediction[2:], [20, 30], atol=0.01)
    assert list(upper - lower > 9) == [True, True, False, False]
    assert list(applicable) == [0, 0, 1, 1]


def test_a_model_of_place_gets_pixel_centres_in_its_own_crs(small):
    cells = centres(*np.indices((20, 30)).reshape(2, -1))
    x, y = Transformer.from_crs(UTM, 32632, always_xy=True).transform(cells["x"], cells["y"])
    model = zoo.Calibrated(zoo.create("coordinates", n_neighbors=1), crs="EPSG:32632", cv="kfold")
    model.fit(rows_of(SMALL).assign(_x=x, _y=y), np.arange(600))
    np.testing.assert_allclose(
        zoo.predict_raster(model, small)["prediction"].values.ravel(), range(600)
    )
    table = zoo.predict_table(model, rows_of(SMALL).join(cells), crs=UTM)
    np.testing.assert_allclose(table["prediction"], range(600))


def test_a_model_without_names_is_told_its_bands(small):
    model = LinearRegression().fit(X.to_numpy(), X["a"])
    mapped = zoo.predict_raster(model, small, features=["b", "a"])["prediction"]
    np.testing.assert_allclose(mapped, SMALL["b"], atol=1e-5)
    with pytest.raises(zoo.InputError, match="features="):
        zoo.predict_raster(model, [small, f"more={small}"])


def test_xarray_goes_in_and_comes_out_aligned(tmp_path):
    axes = {"y": NORTH - CELL * (np.arange(20) + 0.5), "x": WEST + CELL * (np.arange(30) + 0.5)}
    stored = (SMALL["b"] * 100).astype("int16")
    stored[0, 0] = -1
    packed = {"_FillValue": -1, "scale_factor": 0.01}
    data = xr.Dataset({"b": (("y", "x"), stored, packed), "a": (("x", "y"), SMALL["a"].T)}, axes)
    expected = data["a"] + data["b"].where(data["b"] >= 0)
    for form in (data, xr.decode_cf(data).to_dataarray("band")):
        mapped = zoo.predict_raster(EXACT, form)["prediction"]
        xr.testing.assert_allclose(mapped, expected.transpose("y", "x"), atol=1e-3)
    zoo.predict_raster(EXACT, data.assign_attrs(crs=UTM), tmp_path / "m.tif")
    with rasterio.open(tmp_path / "m.tif") as dataset:
        assert (dataset.crs, dataset.transform) == (UTM, NORTH_UP)


def test_a_south_up_stack_keeps_its_place(tmp_path):
    south_up = Affine(CELL, 0, WEST, 0, CELL, NORTH)
    zoo.predict_raster(
        EXACT, write_tif(tmp_path / "in.tif", SMALL, UTM, south_up), tmp_path / "m.tif"
    )
    with rasterio.open(tmp_path / "m.tif") as dataset:
        (value,) = next(dataset.sample([(WEST + 1, NORTH + 1)]))
    assert value == pytest.approx(A[0, 0] + 100 * B[0, 0])


def test_failures_leave_no_file_and_lose_none(tmp_path, small):
    nothing = write_tif(tmp_path / "mask.tif", np.zeros((20, 30), "uint8"))
    with pytest.raises(zoo.InputError, match="nothing to map"):
        zoo.predict_raster(EXACT, small, tmp_path / "m.tif", mask=nothing)
    with pytest.raises(zoo.InputError, match="No band is named 'a', 'b'"):
        zoo.predict_raster(EXACT, nothing, tmp_path / "m.tif")
    with pytest.raises(zoo.InputError, match="also an input"):
        zoo.predict_raster(EXACT, small, small, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mask.tif", "small.tif"]


@pytest.mark.parametrize("name", ["coordinates", zoo.Calibrated("coordinates")])
def test_a_model_of_place_knows_the_crs_that_its_plots_were_loaded_in(tmp_path, name):
    degrees = Affine(0.01, 0, 10, 0, -0.01, 50)
    path = write_tif(tmp_path / "in.tif", SMALL, "EPSG:4326", degrees)
    rows, columns = np.indices((20, 30)).reshape(2, -1)
    table = pd.DataFrame(
        {"lon": 10.005 + columns / 100, "lat": 49.995 - rows / 100, "agb": columns}
    )
    plots = zoo.load_plots(table, target="agb", rasters=path)
    model = (zoo.create(name) if isinstance(name, str) else name).fit(plots.X, plots.y)
    mapped = zoo.predict_raster(model, path)["prediction"]
    np.testing.assert_allclose(mapped.values.ravel(), columns, atol=1e-3)


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_netcdf_variables_are_bands_and_axis_bounds_are_not(tmp_path, names):
    lat, lon = 50 - np.arange(20) / 10, 10 + np.arange(30) / 10
    data = xr.Dataset({name: (("lat", "lon"), SMALL[name]) for name in names})
    data["lon_bnds"] = ("lon", "nv"), np.column_stack([lon - 0.05, lon + 0.05])
    data = data.assign_coords(
        lat=("lat", lat, {"units": "degrees_north", "standard_name": "latitude"}),
        lon=("lon", lon, {"units": "degrees_east", "standard_name": "longitude"}),
    )
    data.drop_vars([] if "b" in names else "lon_bnds").to_netcdf(tmp_path / "in.nc", engine="scipy")
    model = LinearRegression().fit(X[names], X["a"])
    mapped = zoo.predict_raster(model, tmp_path / "in.nc")["prediction"]
    np.testing.assert_allclose(mapped, SMALL["a"], atol=1e-4)


def test_wrong_kinds_of_input_are_named():
    with pytest.raises(zoo.InputError, match="path or xarray data, not ndarray"):
        zoo.predict_raster(EXACT, A)
    with pytest.raises(zoo.InputError, match="path or a DataFrame, not ndarray"):
        zoo.predict_table(EXACT, A)
