import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from helpers import linear_table
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import zoo
from zoo.models.adapter import adapt, adapt_all
from zoo.runtime.threads import thread_budget


class Spy(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.seen_ = X
        return self

    def predict(self, X):
        return np.zeros(len(X))


class PlacedSpy(Spy):
    reserved_columns = ("_x", "_y", "_cluster")


class Wrapper(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = XGBRegressor(n_estimators=5).fit(X, y)
        return self

    def trees(self):
        return self.inner_

    def predict(self, X):
        raise AssertionError("the compiled trees should predict")


def test_reserved_columns_reach_only_models_that_declare_them():
    X, y = linear_table()
    X = X.assign(_x=1.0, _y=2.0, _time=2020.0, _cluster=0)
    assert list(adapt(Spy()).fit(X, y).estimator_.seen_) == ["a", "b"]
    assert list(adapt(PlacedSpy()).fit(X, y).estimator_.seen_) == ["a", "b", "_x", "_y", "_cluster"]


def test_gaps_and_classes_are_encoded_from_the_training_rows():
    X = pd.DataFrame({"a": [1, np.nan, 3, 10], "soil": ["clay", "sand", "sand", None]})
    seen = adapt(Spy()).fit(X, [1, 2, 3, 4]).estimator_.seen_
    assert seen.to_dict("list") == {
        "a": [1, 3, 3, 10],
        "a_missing": [0, 1, 0, 0],
        "soil=sand": [0, 1, 1, 0],
        "soil=clay": [1, 0, 0, 0],
    }


def test_a_pipeline_that_encodes_for_itself_gets_the_classes():
    X = pd.DataFrame({"soil": ["clay", "sand"] * 3})
    own = make_pipeline(make_column_transformer((OneHotEncoder(), ["soil"])), LinearRegression())
    np.testing.assert_allclose(adapt(own).fit(X, [1, 5] * 3).predict(X), [1, 5] * 3)


def test_names_that_a_library_refuses_are_no_obstacle():
    X, y = linear_table()
    expected = XGBRegressor().fit(X, y).predict(X)
    odd = X.set_axis(["a[0]", "<b>"], axis=1)
    np.testing.assert_allclose(adapt(XGBRegressor()).fit(odd, y).predict(odd), expected, rtol=1e-5)


def test_a_model_that_offers_its_trees_is_compiled():
    X, y = linear_table()
    fitted = adapt(Wrapper()).fit(X, y)
    np.testing.assert_allclose(fitted.predict(X), fitted.estimator_.inner_.predict(X), rtol=1e-5)


def test_models_get_distinct_names():
    names = list(adapt_all(["ols", Spy(), Spy(), zoo.create("linear")]))
    assert names == ["ols", "Spy", "Spy-2", "linear"]
    with pytest.raises(zoo.InputError, match="not a model"):
        adapt(Spy)


@pytest.mark.parametrize(
    ("model", "setting", "expected"),
    [
        (XGBRegressor(n_estimators=2, n_jobs=8), "n_jobs", 1),
        (make_pipeline(XGBRegressor(n_estimators=2, n_jobs=8)), "xgbregressor__n_jobs", 1),
        (XGBRegressor(n_estimators=2), "n_jobs", None),
        (CatBoostRegressor(iterations=2, verbose=0, allow_writing_files=False), "thread_count", 1),
    ],
)
def test_a_plain_model_fits_on_no_more_than_its_share_of_threads(
    model, setting, expected, monkeypatch
):
    monkeypatch.setattr("zoo.runtime.threads._cores", lambda: 4)
    X, before = np.random.default_rng(0).normal(size=(40, 2)), model.get_params().get(setting)
    with thread_budget(1):
        fitted = adapt(model).fit(X, X[:, 0])
    assert fitted.estimator_.get_params()[setting] == expected
    assert fitted.estimator.get_params().get(setting) == before
