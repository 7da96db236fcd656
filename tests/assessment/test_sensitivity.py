import numpy as np
import pytest
from helpers import linear_table
from sklearn.linear_model import LinearRegression

import zoo


@pytest.fixture(scope="module")
def table():
    return linear_table(1000, noise=0)


@pytest.fixture(scope="module")
def found(table):
    X, y = table
    grouped = X.assign(_group=np.where(X["a"] > 5, "high", "low"))
    return zoo.perturb(LinearRegression(), grouped, y, cv=5, feature_sets={"both": "a, b"})


def test_changes_to_a_plane_have_their_closed_forms(table, found):
    sd = table[0].std() * [3, -1]
    results = found.table.set_index(["test", "subject", "amount"])
    for name in "ab":
        assert results["mean_change"]["feature", name, 0.1] == pytest.approx(0.1 * sd[name], 0.01)
    whole = np.hypot(*sd)
    for amount in (0.05, 0.1, 0.2):
        assert results["rmse"]["noise", "all features", amount] == pytest.approx(
            amount * whole, 0.03
        )
    for share in (0.1, 0.2, 0.3):
        expected = share**0.5 * whole
        assert results["rmse"]["missing", "all features", share] == pytest.approx(expected, 0.05)


def test_permutation_importance_of_features_and_sets_and_by_group(table, found):
    sd = table[0].std() * [3, 1]
    rises = found.importance.set_index(["group", "feature"])["rmse_rise"]
    expected = {"both": 2**0.5 * np.hypot(*sd), "a": 2**0.5 * sd["a"], "b": 2**0.5 * sd["b"]}
    assert dict(rises["all"]) == pytest.approx(expected, rel=0.05)
    assert rises["high", "b"] == pytest.approx(expected["b"], rel=0.1)


def test_a_members_weight_is_changed_and_the_rest_rescaled():
    X, y = linear_table(100, noise=4)
    split = [(np.arange(70), np.arange(70, 100))]
    blend = zoo.create("ensemble", members=["ols", "extra-trees"], n_trials=1)
    runs = zoo.perturb(blend, X, y, cv=split, tests=["weight"]).table.set_index(
        ["subject", "amount"]
    )
    blend.fit(X[:70], y[:70])
    weights = blend.weights_ * [1.2, 1]
    predicted = sum(weights[n] * m.predict(X[70:]) for n, m in blend.members_.items()) / sum(
        weights
    )
    assert runs["rmse"]["ols", 0.2] == pytest.approx(zoo.scores(y[70:], predicted)["rmse"])


def test_the_learning_curve_foresees_what_more_plots_give():
    X, y = linear_table(1600, noise=0.5)
    y = y + 4 * np.sin(X["a"] * X["b"] / 6)
    curve = zoo.perturb("extra-trees", X[:400], y[:400], cv=5, tests=["plots"]).learning_curve
    assert list(curve["n_plots"]) == [40, 80, 160, 240, 320, 800, 1600]
    assert curve["rmse"].is_monotonic_decreasing and list(curve["projected"][-3:]) == [0, 1, 1]
    with_more = zoo.leaderboard(["extra-trees"], X, y, cv=2)["rmse"][0]
    assert curve["rmse"][5] == pytest.approx(with_more, rel=0.35)


def test_feature_sets_are_fitted_anew_and_ranked():
    X, y = linear_table()
    board = zoo.compare_feature_sets("ols", X, y, {"optical": "a", "radar": ["b*"]}, cv=4)
    assert list(board["feature_set"]) == ["all features", "optical", "radar"]
    assert board["rmse"][1] == zoo.leaderboard(["ols"], X[["a"]], y, cv=4)["rmse"][0]
    with pytest.raises(zoo.InputError, match="--feature-set names 'c'"):
        zoo.compare_feature_sets("ols", X, y, {"lidar": "c"})
