"""However a model's training frame spelled its classes, cells and rows reach the right one."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from helpers import UTM, centres, write_tif
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import zoo

CODES, VALUES = [80, 10, 40], [30.0, 50.0, 10.0]


def encoding(*steps, **options):
    encoder = make_pipeline(*steps, OneHotEncoder(**options))
    return make_pipeline(ColumnTransformer([("classes", encoder, ["cover"])]), LinearRegression())


MODELS = {
    "lightgbm": LGBMRegressor(verbose=-1),
    "xgboost": XGBRegressor(enable_categorical=True),
    "catboost": CatBoostRegressor(
        50, 0.5, cat_features=("cover",), one_hot_max_size=3, verbose=0, allow_writing_files=False
    ),
    "histogram": HistGradientBoostingRegressor(),
    "one-hot": encoding(handle_unknown="ignore"),
    "calibrated": zoo.Calibrated(encoding(handle_unknown="ignore"), cv=2),
}


@pytest.fixture
def cover(tmp_path):
    return write_tif(tmp_path / "cover.tif", np.array([CODES], "uint8"))


@pytest.mark.parametrize("spelling", [int, str])
@pytest.mark.parametrize("name", MODELS)
def test_cells_and_rows_get_their_own_class(cover, name, spelling):
    plots = pd.DataFrame({"cover": pd.Categorical([spelling(code) for code in CODES] * 50)})
    model = clone(MODELS[name]).fit(plots, VALUES * 50)
    np.testing.assert_allclose(zoo.predict_raster(model, cover)["prediction"], [VALUES], atol=0.1)
    rows = zoo.predict_table(model, pd.DataFrame({"cover": CODES[1:]}))
    np.testing.assert_allclose(rows["prediction"], VALUES[1:], atol=0.1)


def test_a_model_that_hides_its_classes_gets_them_as_loaded_plots_have_them(cover):
    table = centres([0] * 30, [0, 1, 2] * 10).assign(agb=VALUES * 10)
    plots = zoo.load_plots(table, target="agb", crs=UTM, rasters=cover, categorical="cover")
    model = encoding(SimpleImputer(strategy="most_frequent"), handle_unknown="ignore")
    model.fit(plots.X[["cover"]], plots.y)
    mapped = zoo.predict_raster(model, cover, categorical=["cover"])["prediction"]
    np.testing.assert_allclose(mapped, [VALUES], atol=1e-4)


def test_an_unseen_class_is_counted_or_named_in_the_refusal(cover):
    plots, y = pd.DataFrame({"cover": pd.Categorical([80, 10] * 50)}), [30, 50] * 50
    with pytest.warns(zoo.ZooWarning, match=r"cover=40 \(1 cells\)"):
        zoo.predict_raster(clone(MODELS["xgboost"]).fit(plots, y), cover)
    with pytest.raises(zoo.InputError, match="not trained on 'cover=40'"):
        zoo.predict_raster(encoding().fit(plots, y), cover)
