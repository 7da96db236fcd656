"""Converted models against their libraries' own predictions, through every kernel."""

from copy import deepcopy
from functools import partial

import lightgbm
import numpy as np
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from zoo.trees import NotCompilable, compile_trees, to_forest
from zoo.trees.forest import LEAF
from zoo.trees.kernels.descent import Descent
from zoo.trees.kernels.layers import Layers
from zoo.trees.kernels.plain import Plain
from zoo.trees.kernels.sliced import Sliced
from zoo.trees.predictor import Predictor

properties = settings(deadline=None, derandomize=True, database=None, max_examples=5)
seeds = st.integers(0, 2**31 - 1)

XGB = partial(xgboost.XGBRegressor, n_estimators=20, n_jobs=1)
LGBM = partial(lightgbm.LGBMRegressor, n_estimators=20, min_child_samples=3, n_jobs=1, verbose=-1)
QUIET = {"iterations": 20, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
Cat = partial(CatBoostRegressor, **QUIET)
Histogram = partial(HistGradientBoostingRegressor, max_iter=15)

ANY_VALUE = {
    "xgboost": XGB(),
    "xgboost deep": XGB(max_depth=12, min_child_weight=0, reg_lambda=0),
    "xgboost pruned": XGB(tree_method="exact", gamma=3.0),
    "xgboost leafwise": XGB(grow_policy="lossguide", max_depth=0, max_leaves=20),
    "xgboost gamma": XGB(objective="reg:gamma"),
    "xgboost poisson": XGB(objective="count:poisson"),
    "xgboost tweedie": XGB(objective="reg:tweedie"),
    "xgboost absolute": XGB(objective="reg:absoluteerror"),
    "xgboost quantile": XGB(objective="reg:quantileerror", quantile_alpha=0.8),
    "xgboost huber": XGB(objective="reg:pseudohubererror", base_score=3.0),
    "xgboost squared log": XGB(objective="reg:squaredlogerror"),
    "xgboost zero missing": XGB(missing=0.0),
    "xgboost one leaf": XGB(min_child_weight=1e6),
    "xgboost forest": xgboost.XGBRFRegressor(n_estimators=10, n_jobs=1),
    "lightgbm": LGBM(),
    "lightgbm gamma": LGBM(objective="gamma"),
    "lightgbm poisson": LGBM(objective="poisson"),
    "lightgbm quantile": LGBM(objective="quantile"),
    "lightgbm own loss": LGBM(objective=lambda y, raw: (raw - y, np.ones_like(y))),
    "lightgbm dart": LGBM(boosting_type="dart", drop_rate=0.5),
    "lightgbm zero missing": LGBM(zero_as_missing=True),
    "lightgbm none missing": LGBM(use_missing=False),
    "lightgbm forest": LGBM(boosting_type="rf", subsample=0.7, subsample_freq=1),
    "lightgbm log forest": LGBM(boosting_type="rf", colsample_bytree=0.6, objective="tweedie"),
    "lightgbm one leaf": LGBM(min_child_samples=10_000),
    "catboost": Cat(),
    "catboost deep": Cat(depth=10, iterations=3),
    "catboost NaN on top": Cat(nan_mode="Max"),
    "catboost poisson": Cat(loss_function="Poisson", learning_rate=0.02),
    "catboost unused feature": Cat(ignored_features=[1]),
    "histogram": Histogram(),
    "histogram gamma": Histogram(loss="gamma"),
    "histogram stopped": Histogram(early_stopping=True, n_iter_no_change=1, learning_rate=0.9),
}
NO_INFINITY = {
    "tree": DecisionTreeRegressor(),
    "best-first tree": DecisionTreeRegressor(max_leaf_nodes=40),
    "one leaf": DecisionTreeRegressor(min_samples_split=10_000),
    "extra tree": ExtraTreeRegressor(),
    "random forest": RandomForestRegressor(8),
    "extra trees": ExtraTreesRegressor(8),
}
FINITE = {
    "boosting": GradientBoostingRegressor(n_estimators=15),
    "boosting from zero": GradientBoostingRegressor(n_estimators=15, init="zero", loss="huber"),
    "boosting stopped": GradientBoostingRegressor(n_iter_no_change=1, learning_rate=0.9),
    "adaboost": AdaBoostRegressor(n_estimators=15),
    "adaboost deep": AdaBoostRegressor(DecisionTreeRegressor(), n_estimators=6, loss="square"),
}


def plots(seed, missing=0.0, n=400):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)) * [1, 1000, 1e-3, 1]
    X[:, 3] = X[:, 3].round()
    y = np.exp(np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 9) + (X[:, 3] == 0) + rng.random(n)
    gaps = rng.random((n, 2)) < missing
    X[:, [0, 3]] = np.where(gaps, np.nan, X[:, [0, 3]])
    return X, y + 3 * gaps[:, 0]


def hard_rows(seed, forest, X, specials):
    """Training rows, with values moved onto and next to thresholds in both precisions."""
    rng = np.random.default_rng(seed)
    rows = X[rng.integers(len(X), size=1200)]
    for column in range(X.shape[1]):
        on = forest.value[(forest.feature == column) & (np.abs(forest.value) < 1e38)]
        values = [specials, [0.0, -0.0, 1e-36, -1e-36]]
        for each in (on, on.astype(np.float32), np.float32([1e-35, -1e-35])):
            values += [each, np.nextafter(each, np.inf), np.nextafter(each, -np.inf)]
        moved = rng.random(len(rows)) < 0.4
        rows[moved, column] = rng.choice(np.concatenate(values), moved.sum())
        rows[rng.integers(len(rows), size=60), column] = rng.choice([*specials, 0.0], 60)
    return rows


def assert_same(model, rows, native=None):
    forest = to_forest(model)
    for X in (rows, rows.astype(np.float32)):
        expected = (native or model.predict)(X)
        kinds = [Plain, Sliced] + [Layers] * Layers.suits(forest)
        if Descent.suits(forest) and (X.dtype == np.float32 or forest.precision == "float32"):
            kinds.append(Descent)
        results = []
        for kind in kinds:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(
                    Predictor,
                    "_kernel_for",
                    lambda self, *_, kind=kind: kind(forest, self._leaves.codes),
                )
                results.append(forest.predict(X))
            np.testing.assert_array_equal(results[-1], results[0])
        # XGBoost adds up in float32, the others in float64.
        tolerance = 2e-6 if expected.dtype == np.float32 else 1e-8
        np.testing.assert_allclose(results[0], expected, atol=tolerance * abs(expected).max())


@pytest.mark.parametrize("name", ANY_VALUE | NO_INFINITY | FINITE)
@properties
@given(seed=seeds, missing=st.sampled_from([0.15, 0.0]))
def test_predictions_equal_the_librarys(name, seed, missing):
    specials = [] if name in FINITE else [np.nan] + [np.inf, -np.inf] * (name in ANY_VALUE)
    X, y = plots(seed, missing * (name not in FINITE))
    if name == "xgboost zero missing":
        X = np.nan_to_num(X)
    model = (
        deepcopy((ANY_VALUE | NO_INFINITY | FINITE)[name]).set_params(random_state=seed).fit(X, y)
    )
    assert_same(model, hard_rows(seed, to_forest(model), X, specials))


@pytest.mark.parametrize("library", ["xgboost", "xgboost one-hot", "lightgbm"])
@properties
@given(seed=seeds, n_categories=st.sampled_from([70, 3, 300]))
def test_categories_seen_unseen_negative_and_missing(library, seed, n_categories):
    rng = np.random.default_rng(seed)
    X, y = plots(seed, n=1500)
    codes = rng.integers(n_categories, size=len(X))
    X[:, 3] = np.where(rng.random(len(X)) < 0.1, np.nan, codes)
    y += 3 * rng.normal(size=n_categories)[codes]
    if library == "lightgbm":
        model = LGBM(min_data_per_group=1, cat_smooth=1).fit(X, y, categorical_feature=[3])
    else:
        one_hot = 1000 if library.endswith("hot") else 1
        model = XGB(enable_categorical=True, feature_types=[*"qqqc"], max_cat_to_onehot=one_hot)
        model.fit(X, y)
    assert len(to_forest(model).edges)
    odd = [np.nan, -1, -7, -0.5, 0.5, 1.999, n_categories, 5000, 2**24, 1e12, np.inf, -np.inf]
    X[:600, 3] = np.resize(odd, 600)
    assert_same(model, X)


@properties
@given(seed=seeds)
def test_early_stopping_is_honoured_as_each_interface_does(seed):
    (X, y), held_out = plots(seed), [plots(seed + 1)]
    model = XGB(n_estimators=200, learning_rate=0.8, early_stopping_rounds=4, num_parallel_tree=2)
    booster = model.fit(X, y, eval_set=held_out, verbose=False).get_booster()
    assert to_forest(model).n_trees == to_forest(booster).n_trees - 8
    assert_same(model, X)
    assert_same(booster, X, lambda rows: booster.predict(xgboost.DMatrix(rows)))

    booster = lightgbm.train(
        {"learning_rate": 0.8, "early_stopping_round": 4, "verbose": -1, "num_threads": 1},
        lightgbm.Dataset(X, y),
        valid_sets=[lightgbm.Dataset(*held_out[0])],
        keep_training_booster=True,
    )
    assert to_forest(booster).n_trees == booster.best_iteration
    assert_same(booster, X)
    assert_same(Cat(iterations=60, learning_rate=0.9).fit(X, y, eval_set=held_out), X)


@pytest.mark.parametrize("model", [LGBM(), Cat(), RandomForestRegressor(50)], ids=type)
def test_a_small_spread_around_a_large_mean_keeps_its_digits(model):
    X, y = plots(0)
    model.fit(X, 400 + y / 4)
    np.testing.assert_allclose(to_forest(model).predict(X), model.predict(X), rtol=0, atol=1e-8)


def test_adaboost_that_stops_after_one_tree():
    X, _ = plots(0)
    model = AdaBoostRegressor().fit(X, X[:, 0] > 0)
    assert len(model.estimators_) == 1
    assert_same(model, X)


def test_catboost_scale_and_bias_and_symmetry():
    X, y = plots(0)
    model = Cat().fit(X, y)
    model.set_scale_and_bias(0.25, [-3.0])
    assert_same(model, X)
    forest = to_forest(model)
    assert Sliced(forest, np.zeros(len(forest.value), np.uint32)).program.is_symmetric


@pytest.mark.parametrize(
    "model", [XGB(), LGBM(), Cat(), Histogram(), ExtraTreesRegressor(3)], ids=type
)
def test_cover_is_the_training_weight_of_each_node(model):
    forest = to_forest(model.fit(*plots(0)))
    splits = np.flatnonzero(forest.feature != LEAF)
    root = np.repeat(forest.roots, forest.tree_sizes)[splits]
    below = forest.cover[root + forest.left[splits]] + forest.cover[root + forest.right[splits]]
    np.testing.assert_array_equal(forest.cover[forest.roots], 400)
    np.testing.assert_array_equal(forest.cover[splits], below)


class Doubled(RandomForestRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


def two_targets(y):
    return np.column_stack([y, -y])


@pytest.mark.parametrize(
    ("model", "target", "reason"),
    [
        (XGB(rate_drop=0.5), None, "Dropout"),
        (XGB(one_drop=True), None, "Dropout"),
        (XGB(booster="gblinear"), None, "gblinear"),
        (XGB(objective="reg:logistic"), lambda y: y / y.max(), "link"),
        (XGB(), two_targets, "several outputs"),
        (XGB(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), None, "several outputs"),
        (xgboost.XGBClassifier(n_estimators=2), lambda y: y > 2, "not a regressor"),
        (LGBM(linear_tree=True), None, "linear"),
        (LGBM(reg_sqrt=True), None, "link"),
        (lightgbm.LGBMClassifier(n_estimators=2, verbose=-1), lambda y: y > 2, "not a regressor"),
        (Cat(grow_policy="Depthwise"), None, "symmetric"),
        (Cat(loss_function="RMSEWithUncertainty"), None, "several outputs"),
        (CatBoostClassifier(**QUIET), lambda y: (y > 2) * 1, "not a regressor"),
        (Histogram(categorical_features=[3]), None, "categories"),
        (GradientBoostingRegressor(n_estimators=3, init=LinearRegression()), None, "another model"),
        (AdaBoostRegressor(LinearRegression(), n_estimators=3), None, "LinearRegression"),
        (RandomForestRegressor(3), two_targets, "several outputs"),
        (RandomForestClassifier(3), lambda y: y > 2, "not a known"),
        (BaggingRegressor(n_estimators=3, max_features=2), None, "not a known"),
        (LinearRegression(), None, "not a known"),
        (Doubled(3), None, "of its own"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_exact_is_refused_and_left_to_the_model(model, target, reason):
    X, y = plots(0)
    X[:, 3] = abs(X[:, 3])
    model.fit(X, target(y) if target else y)
    with pytest.raises(NotCompilable, match=reason):
        to_forest(model)
    for compiled in (compile_trees(model, eager=True), compile_trees(model, rows=10**9)):
        assert not compiled.compiled
        assert reason in compiled.reason
        np.testing.assert_array_equal(compiled.predict(X), model.predict(X))
