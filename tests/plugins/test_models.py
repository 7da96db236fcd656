import numpy as np
import pandas as pd
import pytest
from helpers import linear_table
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import zoo

TREES = ["random-forest", "extra-trees", "xgboost", "lightgbm", "catboost", "adaboost"]
LEARNERS = ["ols", "linear", "gaussian-process", "spatial-boosting", *TREES]


@pytest.mark.parametrize("name", ["mean", "coordinates", *LEARNERS, "example"])
def test_every_model_conforms(name):
    zoo.testing.check_model(name)


def test_the_checks_catch_state_that_outlives_a_fit():
    class Leaky(LinearRegression):
        targets = []  # noqa: RUF012

        def fit(self, X, y):
            self.targets.extend(y)
            return super().fit(X, np.full(len(y), np.mean(self.targets)))

    with pytest.raises(AssertionError, match="state outlives a fit"):
        zoo.testing.check_no_leak(Leaky())


@pytest.mark.parametrize("name", TREES)
def test_a_tree_model_predicts_what_its_library_does(name):
    X, y = linear_table()
    values, model = X.to_numpy("float32"), zoo.create(name)
    native = model.native(len(y)).fit(values, y).predict(values + 0.1)
    np.testing.assert_allclose(model.fit(values, y).predict(values + 0.1), native, rtol=1e-5)


def test_linear_models_agree_with_scikit_learn():
    X, y = linear_table()
    np.testing.assert_allclose(
        zoo.create("ols").fit(X, y).coef_, LinearRegression().fit(X, y).coef_
    )
    ridge = make_pipeline(StandardScaler(), Ridge(alpha=0.3 * len(y))).fit(X, y)
    np.testing.assert_allclose(
        zoo.create("linear", alpha=0.3).fit(X, y).predict(X), ridge.predict(X)
    )


def test_linear_shrinks_noise_to_the_mean():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(160, 200)), random.normal(size=160)
    assert zoo.create("linear").fit(X[:60], y[:60]).score(X[60:], y[60:]) > -0.15


def test_coordinates_is_inverse_distance_weighting_and_ignores_features():
    X, y = linear_table()
    places = X.set_axis(["_x", "_y"], axis=1)
    model = zoo.create("coordinates", n_neighbors=5).fit(places.assign(leak=y), y)
    expected = KNeighborsRegressor(5, weights="distance").fit(places, y).predict(places + 0.1)
    np.testing.assert_allclose(model.predict((places + 0.1).assign(leak=0)), expected)
    with pytest.raises(zoo.InputError, match="needs locations"):
        model.fit(X, y)


@pytest.mark.parametrize("name", LEARNERS)
def test_features_bind_by_name_with_classes_and_gaps(name):
    X, y = linear_table(200)
    X["kind"] = pd.Categorical(np.arange(200) % 3 * 10)
    y = y + 15 * (X["kind"] == 10)
    X.loc[::17, "b"] = np.nan
    model = zoo.create(name).fit(X, y)
    assert model.score(X, y) > 0.9
    respelled = X[["kind", "b", "a"]].assign(kind=X["kind"].astype(float), extra="text")
    np.testing.assert_array_equal(model.predict(respelled), model.predict(X))
    with pytest.raises(zoo.InputError, match="needs the feature 'b'"):
        model.predict(X.drop(columns="b"))


@pytest.mark.parametrize("name", LEARNERS)
def test_constant_data_gives_the_mean(name):
    X, y = linear_table(20)
    np.testing.assert_allclose(zoo.create(name).fit(X * 0, y).predict(X), y.mean(), rtol=1e-6)
    np.testing.assert_allclose(zoo.create(name).fit(X, y * 0 + 7).predict(X), 7)


def test_catboost_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zoo.create("catboost").fit(*linear_table())
    assert not list(tmp_path.iterdir())


def test_the_mean_is_that_of_the_plots_inside_the_mask():
    X = pd.DataFrame({"a": [1, 2, 3, 4], "_scored": [True, True, False, False]})
    assert zoo.create("mean").fit(X, [100, 200, 0, 0]).predict(X[["a"]])[0] == 150
