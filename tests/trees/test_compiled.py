"""`compile_trees`: binding columns, choosing the route and leaving the model alone."""

import pickle
import subprocess
import sys
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from catboost import CatBoostRegressor
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_info

from zoo.runtime.errors import InputError
from zoo.runtime.threads import thread_count
from zoo.trees import Forest, compile_trees

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
both_routes = pytest.mark.parametrize("eager", [True, False], ids=["compiled", "native"])

XGB = partial(xgboost.XGBRegressor, n_estimators=10, n_jobs=1)
LGBM = partial(lightgbm.LGBMRegressor, n_estimators=10, n_jobs=1, verbose=-1)
Cat = partial(CatBoostRegressor, 10, thread_count=1, verbose=0, allow_writing_files=False)
MODELS = {
    "xgboost": XGB(),
    "lightgbm": LGBM(),
    "catboost": Cat(),
    "forest": RandomForestRegressor(5),
    "histogram": HistGradientBoostingRegressor(max_iter=5),
    "pipeline": make_pipeline(StandardScaler(), "passthrough", RandomForestRegressor(5)),
    "search": GridSearchCV(make_pipeline(XGB()), {"xgbregressor__max_depth": [2, 3]}, cv=2),
    "ridge": Ridge(),
}
every_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["red", "near infrared", "slope"])
    return X, 10 + X["red"] + X["near infrared"] ** 2 - 3 * X["slope"]


@pytest.fixture
def forest_calls(monkeypatch):
    """The number of rows in each call that reaches a forest."""
    calls, predict = [], Forest.predict

    def record(self, X, jobs=None):
        calls.append(len(X))
        return predict(self, X, jobs)

    monkeypatch.setattr(Forest, "predict", record)
    return calls


def assert_close(actual, expected):
    assert actual.dtype == np.float64
    np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=1e-6)


@every_model
@both_routes
def test_columns_bind_by_name(name, eager, table, forest_calls):
    X, y = table
    model = clone(MODELS[name]).fit(X, y)
    compiled = compile_trees(model, eager=eager)
    assert compiled.n_features == len(compiled.feature_names) == 3
    for given in (X, X.iloc[:, ::-1].assign(note="text"), X.to_numpy(), X.to_numpy().tolist()):
        assert_close(compiled.predict(given), model.predict(X))
    assert compiled.compiled == (compiled.reason is None) == (name != "ridge")
    assert len(forest_calls) == 4 * (eager and compiled.compiled)
    assert compiled.predict(X.iloc[:0]).shape == (0,)
    with pytest.raises(InputError, match="needs the columns 'slope'"):
        compiled.predict(X.drop(columns="slope"))
    with pytest.raises(InputError, match="'red' more than once"):
        compiled.predict(pd.concat([X, X["red"]], axis=1))
    with pytest.raises(InputError, match="3 features"):
        compiled.predict(np.zeros((2, 4)))


@every_model
@both_routes
def test_a_model_without_names_binds_by_position(name, eager, table):
    X, y = table
    model = clone(MODELS[name]).fit(X.to_numpy(), y)
    compiled = compile_trees(model, eager=eager)
    assert (compiled.feature_names, compiled.n_features) == (None, 3)
    assert_close(compiled.predict(X), model.predict(X.to_numpy()))


@both_routes
def test_boosters_bind_by_name(eager, table):
    X, y = table
    first, second = XGB().fit(X, y), LGBM().fit(X, y)
    for model, booster in [(first, first.get_booster()), (second, second.booster_)]:
        compiled = compile_trees(booster, eager=eager)
        assert_close(compiled.predict(X.iloc[:, ::-1]), model.predict(X))
        assert_close(compiled.predict(X.to_numpy()), model.predict(X))


def with_forest_type(table, kinds):
    X, y = table
    codes = np.arange(len(X)) % (len(kinds) + 1) - 1
    return X.assign(kind=pd.Categorical.from_codes(codes, kinds)), y + 5 * (codes % 2)


@pytest.mark.parametrize(
    "model", [XGB(enable_categorical=True), LGBM(min_data_per_group=5)], ids=type
)
@pytest.mark.parametrize("kinds", [["oak", "fir", "pine", "ash"], [40, 10, 95, 20]], ids=str)
def test_category_columns_are_recoded_as_in_training(model, kinds, table, forest_calls):
    X, y = with_forest_type(table, kinds)
    model = clone(model).fit(X, y)
    some = X[X["kind"] != kinds[1]]
    recoded = some.assign(kind=some["kind"].cat.set_categories([kinds[3], kinds[0], kinds[2]]))
    compiled = compile_trees(model, eager=True)
    assert_close(compiled.predict(recoded.iloc[:, ::-1]), model.predict(some))
    assert forest_calls == [len(some)]


def test_an_unseen_category_is_treated_as_the_library_treats_it(table):
    X, y = with_forest_type(table, ["oak", "fir", "pine"])
    new = X.assign(kind=X["kind"].cat.rename_categories({"oak": "willow"}))
    model = LGBM(min_data_per_group=5).fit(X, y)
    assert_close(compile_trees(model, eager=True).predict(new), model.predict(new))
    with pytest.raises(ValueError, match="not in the training set"):
        compile_trees(XGB(enable_categorical=True).fit(X, y), eager=True).predict(new)


def test_catboost_categories_go_to_the_library(table):
    X, y = table
    X = X.assign(kind=np.where(X["red"] > 0, "oak", "fir"))
    model = Cat().fit(X, y, cat_features=["kind"])
    compiled = compile_trees(model, eager=True)
    assert "categories" in compiled.reason
    assert_close(compiled.predict(X.iloc[:, ::-1]), model.predict(X))


def test_a_pipeline_encodes_text_before_its_trees(table, forest_calls):
    X, y = table
    X = X.assign(kind=np.where(X["red"] > 0, "oak", "fir"))
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = Pipeline([("encode", encoder), ("trees", XGB())]).fit(X, y)
    assert_close(compile_trees(model, eager=True).predict(X.iloc[:, ::-1]), model.predict(X))
    assert forest_calls == [len(X)]


def test_integer_and_nullable_columns(table, forest_calls):
    X, y = table
    X = X.assign(red=(X["red"] * 9).round().astype("Int64").mask(y > 13), slope=X["slope"] > 0)
    model = LGBM().fit(X, y)
    assert_close(compile_trees(model, eager=True).predict(X), model.predict(X))
    assert forest_calls == [len(X)]


def test_sparse_input_goes_to_the_library(table):
    X = scipy.sparse.csr_matrix(table[0].clip(lower=0))
    model = XGB().fit(X, table[1])
    assert_close(compile_trees(model, eager=True).predict(X), model.predict(X))


@both_routes
@pytest.mark.parametrize(
    ("model", "value", "message"),
    [(GradientBoostingRegressor(), np.nan, "NaN"), (RandomForestRegressor(3), -np.inf, "infinity")],
)
def test_values_that_the_library_refuses_are_refused(model, value, message, eager, table):
    compiled = compile_trees(model.fit(*table), eager=eager)
    with pytest.raises(ValueError, match=message):
        compiled.predict([[0, value, 0]])


def test_compiling_waits_until_the_rows_pay_for_it(table, forest_calls):
    X, y = table
    compiled = compile_trees(XGB(n_estimators=200, max_depth=2).fit(X, y))
    compiled.predict(np.zeros((1000, 3)))
    assert not forest_calls
    for _ in range(10):
        compiled.predict(np.zeros((200_000, 3), np.float32))
    assert forest_calls


def test_announced_rows_fix_the_route(table, forest_calls):
    X, y = table
    model = XGB(n_estimators=200, max_depth=2).fit(X, y)
    compile_trees(model, rows=1000).predict(np.zeros((300_000, 3), np.float32))
    assert not forest_calls
    compile_trees(model, rows=10**8).predict(X)
    assert forest_calls == [len(X)]


class Threads(BaseEstimator):
    def predict(self, X):
        return np.full(len(X), float(thread_count()))


def test_the_native_route_gets_the_thread_count_and_keeps_the_models_own(table, monkeypatch):
    X, y = table
    assert compile_trees(Threads()).predict(X, jobs=5)[0] == 5
    model = RandomForestRegressor(4, n_jobs=3).fit(X, y)
    seen = []
    monkeypatch.setattr(
        RandomForestRegressor.__base__, "predict", lambda self, X: seen.append(self.n_jobs)
    )
    monkeypatch.setattr("zoo.trees.native.library_of", lambda model: "sklearn")
    compile_trees(model).predict(X, jobs=1)
    assert (seen, model.n_jobs) == ([1], 3)


def test_the_native_route_leaves_xgboost_and_openmp_as_they_were(table):
    model = XGB(n_jobs=2).fit(*table)
    before = model.get_booster().save_config(), threadpool_info()
    compile_trees(model).predict(table[0], jobs=1)
    assert (model.get_booster().save_config(), threadpool_info()) == before


def test_a_pickled_predictor_keeps_its_route(table):
    X, y = table
    compiled = compile_trees(XGB().fit(X, y), eager=True)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(compiled)).predict(X), compiled.predict(X)
    )


def test_importing_loads_no_heavy_library():
    heavy = "{'numba', 'xgboost', 'lightgbm', 'catboost', 'sklearn', 'pandas'}"
    code = f"import sys, zoo.trees; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
