import numpy as np
import pytest
from helpers import clustered_places, linear_table
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict

import zoo


def test_scores_are_those_of_scikit_learns_own_loop():
    X, y = linear_table()
    board = zoo.leaderboard(["mean", Ridge()], X, y, cv=KFold(4))
    expected = zoo.scores(y, cross_val_predict(Ridge(), X, y, cv=KFold(4)))
    assert list(board.columns[:5]) == ["model", "rmse", "mae", "bias", "r2"]
    assert list(board["model"]) == ["Ridge", "mean"]
    assert board.iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert set(board["cv"]) == {"KFold (4 folds)"}


def test_default_folds_reveal_smooth_but_irrelevant_predictors():
    places, cluster = clustered_places(20, 15)
    random = np.random.default_rng(5)
    y = 100 + 30 * random.normal(size=20)[cluster] + random.normal(size=len(cluster))
    X = places.assign(a=np.sin(places["_x"] / 2e4), b=np.cos(places["_y"] / 3e4))
    model = [zoo.create("extra-trees", n_estimators=30)]
    assert zoo.leaderboard(model, X, y, cv="kfold")["r2"].item() > 0.9
    assert zoo.leaderboard(model, X, y)["r2"].item() < 0.1
    assert zoo.leaderboard(model, X[["a", "b"]], y, groups=cluster)["r2"].item() < 0.1


def test_scores_are_taken_after_clipping_at_zero():
    X = np.linspace(-1, 1, 40)[:, None]
    y = np.maximum(X[:, 0], 0)
    clipped = cross_val_predict(Ridge(), X, y, cv=KFold(4)).clip(0)
    board = zoo.leaderboard([Ridge()], X, y, cv=KFold(4))
    assert board["rmse"].item() == pytest.approx(zoo.scores(y, clipped)["rmse"])


def test_a_failing_model_is_recorded_and_the_others_are_scored():
    X, y = linear_table()
    with pytest.warns(zoo.ZooWarning, match="'Ridge' failed"):
        board = zoo.leaderboard([Ridge(alpha=-1), "ols"], X, y)
    assert board["r2"][0] > 0.9 and "alpha" in board["error"][1]
    with pytest.raises(zoo.InputError, match="alpha"):
        zoo.leaderboard([Ridge(alpha=-1)], X, y)


def test_given_groups_win_over_the_group_column():
    X, y = linear_table(60)
    board = zoo.leaderboard(
        ["ols"], X.assign(_group=[0, 1] * 30), y, cv="groups", groups=[0, 1, 2] * 20
    )
    assert "(3 folds" in board["cv"].item()
