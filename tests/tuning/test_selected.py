import numpy as np
import pandas as pd
import pytest
from helpers import noise_table
from scipy import stats
from sklearn.cross_decomposition import PLSRegression

import zoo
from zoo.tuning.selectors import _columns, _log_p_values, stepwise


@pytest.mark.parametrize("selector", ["rfe", "stepwise", "forward"])
def test_it_keeps_the_features_that_matter(selector, tmp_path):
    X, noise = noise_table(120, 20)
    X["kind"] = pd.Categorical(np.arange(120) % 3)
    y = noise + 40 * X["f3"] - 30 * X["f11"] + 60 * (X["kind"] == 1)
    model = zoo.Selected("ols", selector=selector).fit(X, y)
    assert {"f3", "f11", "kind"} <= set(model.selected_) and len(model.selected_) <= 6
    best = model.scores_.loc[model.scores_["rmse"].idxmin()]
    assert best["chosen"] and best["n_features"] == len(model.selected_)
    expected = zoo.create("ols").fit(X[model.selected_], y).predict(X)
    zoo.save(model, tmp_path / "model.zoo")
    np.testing.assert_allclose(zoo.load(tmp_path / "model.zoo").predict(X), expected)


def test_rfe_ranks_by_the_model_and_so_sees_curves():
    X, noise = noise_table(150, 6)
    model = zoo.Selected(zoo.create("lightgbm", n_estimators=60), cv=3)
    assert "f2" in model.fit(X, noise + 60 * X["f2"] ** 2).selected_ and len(model.selected_) < 4


def test_the_first_p_value_is_that_of_a_simple_regression():
    X, y = noise_table(30, 2)
    ours = _log_p_values(_columns(X, ["f0"]), y, [], ["f0"])["f0"]
    assert np.exp(ours) == pytest.approx(stats.linregress(X["f0"], y).pvalue)


def test_stepwise_removes_a_feature_that_later_ones_make_redundant():
    X, noise = noise_table(200, 3)
    X["f2"] = X["f0"] + X["f1"] + 0.7 * X["f2"]
    y = 100 * (X["f0"] + X["f1"]).to_numpy() + noise
    sets = [sorted(kept) for kept, _ in stepwise(None, X, y, list(X))]
    assert (sets[0], sets[-1]) == (["f2"], ["f0", "f1"])


@pytest.mark.parametrize("selector", ["rfe", "stepwise"])
def test_selecting_and_tuning_on_noise_shows_no_skill(selector):
    X, y = noise_table()
    model = zoo.Selected(zoo.Tuned("linear", n_trials=6), selector=selector, judge="ols", cv=3)
    assert zoo.leaderboard([model], X, y, cv=3)["r2"].item() < 0.02
    # The leak that this guards against: choosing first, on all rows.
    chosen = [kept for kept, _ in stepwise(None, X, y, list(X))][9]
    assert zoo.leaderboard(["ols"], X[chosen], y, cv=4)["r2"].item() > 0.4


def test_its_out_of_fold_errors_do_not_flatter_it():
    X, y = noise_table()
    assert zoo.scores(y, zoo.Selected("ols").fit(X, y).out_of_fold_)["r2"] < 0.02


def test_a_model_that_needs_several_features_keeps_them():
    X, noise = noise_table(60, 6)
    assert len(zoo.Selected(PLSRegression(2)).fit(X, noise + 90 * X["f0"]).selected_) >= 2
    with pytest.raises(zoo.InputError, match="another selector"):
        zoo.Selected(PLSRegression(2), selector="forward").fit(X, noise)


def test_it_conforms():
    zoo.testing.check_model(zoo.Selected("ols", cv=2))


def test_stepwise_by_group_finds_a_slope_that_cancels_over_all_plots_as_bhm_does():
    X, noise = noise_table(40, 3)
    X = pd.concat([X.assign(_group="p"), X.assign(_group="q")], ignore_index=True)
    y = np.tile(noise, 2) / 100 + 40 * X["f0"] + 30 * X["f1"] * np.repeat([1, -1], 40)
    assert [*stepwise(None, X, y.to_numpy(), ["f0", "f1", "f2"])][-1][0] == ["f0"]
    model = zoo.Selected("ols", selector="stepwise-by-group", cv=3).fit(X, y)
    bhm = zoo.create("bhm", selection="stepwise", chains=1, draws=20, doublings=None).fit(X, y)
    assert model.selected_ == sorted(bhm.fixed_ + bhm.varying_) == ["f0", "f1"]
    with pytest.raises(zoo.InputError, match="needs groups"):
        model.fit(X.drop(columns="_group"), y)
