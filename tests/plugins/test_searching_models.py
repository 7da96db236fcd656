import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from helpers import linear_table, noise_table
from lightgbm import LGBMRegressor
from sklearn.ensemble import AdaBoostRegressor, VotingRegressor
from sklearn.model_selection import KFold, cross_val_score
from xgboost import XGBRegressor

import zoo
from zoo.runtime.threads import job_limit

SHORT = {"n_trials": 2, "cv": 2}


def mean_fold_rmse(model, X, y):
    X = X.to_numpy("float32")
    return -cross_val_score(model, X, y, cv=KFold(2), scoring="neg_root_mean_squared_error").mean()


@pytest.mark.parametrize("name", ["hybrid", "xgboost-bo", "auto", "ensemble"])
def test_it_conforms(name):
    zoo.testing.check_model(zoo.create(name, n_trials=1, cv=2))


@pytest.mark.parametrize("name", ["hybrid", "xgboost-bo", "auto"])
def test_a_seed_gives_one_result_on_any_number_of_cores(name, monkeypatch):
    monkeypatch.setattr("zoo.runtime.tasks.SECONDS_BEFORE_PROCESSES", 0)
    X, y = linear_table()
    models = []
    for jobs in (1, 3):
        with job_limit(jobs):
            models.append(zoo.create(name, n_trials=8, cv=3).fit(X, y))
    pd.testing.assert_frame_equal(models[0].history_, models[1].history_, check_exact=True)
    np.testing.assert_array_equal(models[0].predict(X), models[1].predict(X))
    assert models[0].score(X, y) > 0.95


def test_the_hybrid_papers_recipe_scores_a_voting_regressor_of_the_libraries_own_models():
    X, y = linear_table(noise=3)
    model = zoo.create("hybrid", recipe="paper", n_trials=1, cv=KFold(2)).fit(X, y)
    assert len(model.study_.trials[0].params) == 16
    own = {
        name: {k.removeprefix("params__"): v for k, v in settings.items()}
        for name, settings in model.best_params_.items()
    }
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    members = {
        "catboost": CatBoostRegressor(random_state=0, **quiet, **own["catboost"]),
        "xgboost": XGBRegressor(n_jobs=1, **own["xgboost"]),
        "lightgbm": LGBMRegressor(n_jobs=1, verbose=-1, **own["lightgbm"]),
        "adaboost": AdaBoostRegressor(random_state=0, **own["adaboost"]),
    }
    voting = VotingRegressor([*members.items()], weights=[*model.weights_])
    assert model.best_rmse_ == pytest.approx(mean_fold_rmse(voting, X, y), rel=1e-5)


def test_the_xgboost_papers_recipe_has_its_bounds_and_scores_xgboost_itself():
    X, y = linear_table(30)
    recipe = zoo.create("xgboost-bo", recipe="paper")._recipe(y)
    assert (recipe.cv, recipe.search.n_trials, recipe.search.patience) == (10, 500, 50)
    model = zoo.create("xgboost-bo", recipe="paper", n_trials=1, cv=KFold(2)).fit(X, y)
    own = {name.removeprefix("params__"): value for name, value in model.best_params_.items()}
    assert len(own) == 9 and own["n_estimators"] in range(6000, 15_001, 1000)
    expected = mean_fold_rmse(XGBRegressor(n_jobs=1, random_state=0, **own), X, y)
    assert model.best_rmse_ == pytest.approx(expected, rel=1e-5)


def test_xgboost_bo_does_not_depend_on_the_targets_unit():
    X, y = linear_table()
    small, large = (
        zoo.create("xgboost-bo", **SHORT).fit(X, y * f).best_rmse_ / f for f in (1, 1024)
    )
    assert small == pytest.approx(large, rel=1e-3)


def spatial_table(rows, seed=0, grain=500):
    """A feature's effect, and a fine spatial pattern that no feature shows."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0, 1, (rows, 3)) * [10, 1e4, 1e4], columns=["a", "_x", "_y"])
    return X, 50 + 2 * X["a"] + 8 * np.sin(X["_x"] / grain) * np.cos(X["_y"] / grain)


def test_the_gaussian_process_uses_place_and_needs_it_only_then():
    (X, y), (new, truth) = spatial_table(400), spatial_table(300, seed=1)
    model = zoo.create("gaussian-process").fit(X, y)
    blind = zoo.create("gaussian-process", place=False).fit(X, y)
    assert model.score(new, truth) > 0.93 and blind.score(new[["a"]], truth) < 0.75
    with pytest.raises(zoo.InputError, match="needs the columns _x and _y"):
        model.predict(new[["a"]])


def test_inducing_points_give_nearly_the_exact_process():
    X, y = linear_table(300)
    y = y + 5 * np.sin(X["a"])
    exact, sparse = (zoo.create("gaussian-process", n_centres=n).fit(X, y) for n in (300, 100))
    np.testing.assert_allclose(sparse.predict(X), exact.predict(X), atol=0.3)
    assert exact.score(X, y) > 0.98


def test_auto_kriges_what_its_members_miss(tmp_path):
    (X, y), (new, truth) = spatial_table(1900, 0, grain=170), spatial_table(300, 1, grain=170)
    model = zoo.create("auto", effort="quick", cv=zoo.KFold(4)).fit(X, y)
    members = sum(model.weights_[name] * each.predict(new) for name, each in model.members_.items())
    assert zoo.scores(truth, model.predict(new))["rmse"] < 0.8 * zoo.scores(truth, members)["rmse"]
    zoo.save(model, tmp_path / "model.zoo")
    np.testing.assert_array_equal(zoo.load(tmp_path / "model.zoo").predict(new), model.predict(new))


def test_auto_can_leave_place_out():
    X, y = spatial_table(200)
    model = zoo.create("auto", effort="quick", place=False).fit(X, y)
    assert model.reserved_columns == () and model.score(X[["a"]], y) < 0.9


def test_auto_finds_no_skill_in_noise():
    assert zoo.leaderboard([zoo.create("auto", **SHORT)], *noise_table(), cv=3)["r2"].item() < 0.02


def test_a_stated_crs_reaches_the_models_that_use_place():
    X, y = spatial_table(60)
    X[["_x", "_y"]] = X[["_x", "_y"]] / [5e4, 1e5] + [10, 60]
    model = zoo.Calibrated("gaussian-process", crs="EPSG:4326", cv=2).fit(X, y)
    assert model.estimator_.reach_ == pytest.approx(11_100 / 6**0.5, rel=0.15) and not X.attrs


def test_an_absurd_feature_gives_auto_no_absurd_prediction():
    X, y = linear_table()
    model = zoo.create("auto", effort="quick").fit(X, y)
    assert model.weights_["linear"] > 0.2
    assert np.abs(model.predict(X * 1e4) - y.mean()).max() < 3 * np.ptp(y)


def test_a_switch_refuses_words():
    with pytest.raises(zoo.InputError, match="Give true or false"):
        zoo.create("auto", place="no")


def test_auto_lets_effects_differ_by_place_where_plots_are_many():
    X, _ = spatial_table(2500)
    y = 50 + np.where(np.sin(X["_x"] / 800) > 0, X["a"], -X["a"])
    model = zoo.create("auto", effort="quick", cv=zoo.KFold(2)).fit(X[:2000], y[:2000])
    assert model.weights_["spatial-boosting"] > 0.5 and model.score(X[2000:], y[2000:]) > 0.9
