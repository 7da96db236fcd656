from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import shap
from catboost import CatBoostRegressor
from helpers import linear_table, models_of_tables
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from xgboost import XGBRegressor

import zoo

EXACT = {
    *["ols", "linear", "random-forest", "extra-trees", "xgboost", "lightgbm", "catboost"],
    *["spatial-boosting", "xgboost-bo", "ensemble"],
}


def rough_table(rows=150, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0, 10, (rows, 5)), columns=list("abcde"))
    return X, (X["a"] * X["b"] + 10 * np.sin(X["c"]) + random.normal(0, 1, rows)).to_numpy()


@pytest.mark.parametrize("name", models_of_tables())
def test_values_add_up_for_every_model(name):
    X, y = rough_table(80)
    X = X.assign(soil=["clay", "sand"] * 40, _x=X["d"] * 1e3, _y=X["e"] * 1e3)
    X.loc[::9, "b"] = np.nan
    model = zoo.create(name)
    model.set_params(**({"n_trials": 1} if "n_trials" in model.get_params() else {}))
    model = zoo.Calibrated(model, cv=2).fit(X, y.clip(20) - 20)
    found = zoo.shap_values(model, X)
    np.testing.assert_allclose(found.predictions, model.predict(X), rtol=1e-6, atol=1e-4)
    assert set(found.values) - {"(location)", "(clipping at 0)"} == {*"abcde", "soil"}
    assert found.exact or name not in EXACT


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(n_estimators=20),
        LGBMRegressor(n_estimators=20, min_child_samples=3, verbose=-1),
        CatBoostRegressor(n_estimators=10, depth=2, verbose=False, allow_writing_files=False),
        ExtraTreesRegressor(5, random_state=0),
        GradientBoostingRegressor(n_estimators=20),
    ],
    ids=lambda model: type(model).__name__,
)
def test_trees_agree_with_the_shap_package(model):
    X, y = rough_table()
    expected = shap.TreeExplainer(model.fit(X, y))(X)
    found = zoo.shap_values(model, X)
    assert found.exact
    np.testing.assert_allclose(found.values, expected.values, atol=1e-3)
    assert found.base == pytest.approx(np.ravel(expected.base_values)[0], abs=1e-3)


@given(st.integers(0, 999))
def test_gaps_and_classes_follow_lightgbms_own_values(seed):
    X, y = rough_table(120, seed)
    X = X.assign(a=pd.Categorical(X["a"].astype(int)), b=X["b"].where(X["b"] > 2))
    settings = {"min_child_samples": 2, "min_data_per_group": 2, "cat_smooth": 1, "n_jobs": 1}
    model = LGBMRegressor(n_estimators=4, verbose=-1, **settings).fit(X, y)
    expected = model.predict(X, pred_contrib=True)[:, :-1]
    np.testing.assert_allclose(zoo.shap_values(model, X).values, expected, atol=1e-6)


@pytest.mark.parametrize("model", [zoo.create("ols"), Ridge(1e-9)], ids=["ours", "theirs"])
def test_a_linear_model_has_its_closed_form(model):
    X, y = linear_table(noise=0)
    found = zoo.shap_values(model.fit(X, y), X)
    assert found.exact
    np.testing.assert_allclose(found.values, (X - X.mean()) * [3, -1], atol=1e-6)


@pytest.mark.parametrize(
    "model", [SVR(), PoissonRegressor(), make_pipeline(StandardScaler(), Ridge())]
)
def test_any_other_model_is_sampled_and_adds_up(model):
    X, y = linear_table()
    for table in (X, X.to_numpy()):
        found = zoo.shap_values(model.fit(table, y), table)
        assert not found.exact
        np.testing.assert_allclose(found.predictions, model.predict(table))


class Formula(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.feature_names_in_ = np.array(X.columns, object)
        return self

    def predict(self, X):
        return (X["a"] * X["b"] + X["b"] * X["c"] - X["c"] ** 2).to_numpy()


def test_sampling_is_exact_for_pairwise_interactions():
    X = rough_table(12)[0][["a", "b", "c"]]
    model, expected = Formula().fit(X, None), dict.fromkeys(X, 0)
    for order in permutations(X):
        mixed = X.copy()
        for name in order:
            before = model.predict(mixed).mean()
            mixed[name] = X[name][0]
            expected[name] += (model.predict(mixed).mean() - before) / 6
    assert dict(zoo.shap_values(model, X).values.iloc[0]) == pytest.approx(expected)


def test_a_models_own_values_are_used():
    class Own(Formula):
        def shap_values(self, X):
            return np.outer(self.predict(X) - 7, [0, 0, 1])

    X = rough_table(12)[0][["a", "b", "c"]]
    found = zoo.shap_values(Own().fit(X, None), X)
    assert found.base == pytest.approx(7) and not found.values[["a", "b"]].any(axis=None)


def test_a_blend_is_the_weighted_sum_of_its_members():
    X, y = rough_table()
    blend = zoo.create("ensemble", members=["ols", "lightgbm"], n_trials=1).fit(X, y)
    parts = [zoo.shap_values(m, X).values * blend.weights_[n] for n, m in blend.members_.items()]
    assert len(parts) == 2
    pd.testing.assert_frame_equal(zoo.shap_values(blend, X).values, sum(parts))
