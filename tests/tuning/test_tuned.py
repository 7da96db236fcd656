import numpy as np
import optuna
import pandas as pd
import pytest
from helpers import Counted, linear_table
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict

import zoo
from zoo.models.trial_fold import TrialFold
from zoo.runtime.threads import thread_budget
from zoo.tuning.journal import keeping_trials

ALPHAS = {"alpha": (1e-2, 1e5, "log")}


@pytest.fixture
def fits():
    Counted.fits.clear()
    with thread_budget(1):
        yield Counted.fits


def test_the_textbook_search_agrees_with_grid_search_cv():
    X, y = linear_table(40, noise=10)
    space = {"alpha": [0.1, 10.0, 100.0, 1000.0], "fit_intercept": [True, False]}
    ours = zoo.Tuned(Ridge(), space=space, optimizer="grid", cv=KFold(4), shortcuts=False).fit(
        X, y + 50
    )
    theirs = GridSearchCV(Ridge(), space, cv=KFold(4), scoring="neg_root_mean_squared_error").fit(
        X, y + 50
    )
    assert ours.best_params_ == theirs.best_params_ and len(ours.history_) == 8
    assert ours.best_rmse_ == pytest.approx(-theirs.best_score_)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost", "adaboost"])
def test_one_fit_on_shared_bins_predicts_what_each_shorter_fit_would(name):
    X, y = linear_table()
    fold = TrialFold(X[:90], y[:90], X[90:])
    for settings in ({"max_depth": 2, "min_samples_leaf": 30}, {"max_depth": 4}):
        stages = zoo.create(name, n_estimators=30, **settings).predict_stages(fold, (1, 7, 30))
        for count, stage in zip((1, 7, 30), stages, strict=True):
            native = zoo.create(name, n_estimators=count, **settings).native(90)
            native.fit(X[:90].to_numpy("float32"), y[:90])
            np.testing.assert_allclose(stage, native.predict(X[90:].to_numpy("float32")), rtol=1e-5)
    assert len(fold._made) == (name != "adaboost")


@pytest.mark.parametrize(
    ("model", "space"),
    [
        (zoo.create("lightgbm"), None),
        (GradientBoostingRegressor(random_state=0), {"n_estimators": (5, 60), "max_depth": (1, 3)}),
    ],
)
def test_the_best_score_is_that_of_the_best_settings(model, space):
    X, y = linear_table(noise=5)
    tuned = zoo.Tuned(model, space=space, n_trials=6, cv=KFold(3)).fit(X, y)
    again = cross_val_predict(model.set_params(**tuned.best_params_), X, y, cv=KFold(3))
    assert tuned.best_rmse_ == pytest.approx(zoo.scores(y, again)["rmse"], rel=1e-6)
    assert tuned.best_rmse_ == tuned.history_["rmse"].min() == tuned.study_.best_value


def test_it_starts_from_the_models_own_settings_and_leaves_fixed_ones_alone():
    X, y = linear_table(100)
    tuned = zoo.Tuned(zoo.create("xgboost", max_depth=2), n_trials=3).fit(X, y)
    assert tuned.best_estimator_.max_depth == 2 and "max_depth" not in tuned.history_
    assert tuned.history_.loc[0, ["learning_rate", "subsample"]].tolist() == [0.035, 0.7]


def test_hopeless_trials_are_dropped_and_repeats_are_free(fits):
    X, y = linear_table(200)
    space = {"alpha": [1.0, 1e5]}
    history = zoo.Tuned(Counted(), space=space, optimizer="random", n_trials=12).fit(X, y).history_
    assert (fits.count(1.0), fits.count(1e5)) == (5 + 1, 1)
    assert list(history["state"] == "dropped") == list(history["alpha"] == 1e5)


def test_patience_counts_trials_without_a_gain():
    history = (
        zoo.Tuned(Ridge(), space=ALPHAS, n_trials=200, patience=6).fit(*linear_table()).history_
    )
    assert len(history) == history["rmse"].idxmin() + 1 + 6


def test_the_time_limit_only_caps():
    assert len(zoo.Tuned("linear", time_limit=1e-9).fit(*linear_table()).history_) == 1
    assert len(zoo.Tuned("linear", n_trials=5, time_limit=999).fit(*linear_table()).history_) == 5


def test_a_failed_trial_is_recorded_and_the_search_goes_on():
    X, y = linear_table()
    history = zoo.Tuned(Counted(fail_above=100), space=ALPHAS, n_trials=12).fit(X, y).history_
    failed = history[history["state"] == "failed"]
    assert len(history) == 12 and list(failed.index) == list(history.index[history["alpha"] > 100])
    assert len(failed) and failed["error"].str.contains("too large").all()
    with pytest.raises(zoo.InputError, match=r"All 5 trials failed.*alpha 1.0 is too large"):
        zoo.Tuned(Counted(fail_above=0), space=ALPHAS, n_trials=5).fit(X, y)


@pytest.mark.parametrize("optimizer", ["gp", "gjo", "tpe"])
def test_a_search_that_is_cut_off_resumes_to_the_same_result(
    optimizer, fits, tmp_path, monkeypatch
):
    X, y = linear_table()
    search = zoo.Tuned(Counted(), space=ALPHAS, optimizer=optimizer, n_trials=10)
    whole, all_fits = search.fit(X, y).history_, list(fits)
    fit = Counted.fit

    def killed_at_trial_5(self, X, y):
        if self.alpha == whole["alpha"][4]:
            raise KeyboardInterrupt
        return fit(self, X, y)

    with keeping_trials(tmp_path):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Counted, "fit", killed_at_trial_5)
            fits.clear()
            search.fit(X, y)
        pd.testing.assert_frame_equal(search.fit(X, y).history_, whole)
        assert fits == all_fits
        assert search.fit(X, 2 * y).best_rmse_ == pytest.approx(2 * whole["best"].min(), rel=0.01)


def test_an_optuna_sampler_and_distributions_serve_and_are_saved(tmp_path):
    X, y = linear_table()
    space = {"alpha": optuna.distributions.FloatDistribution(0.1, 10)}
    sampler = optuna.samplers.RandomSampler(0)
    model = zoo.Tuned(Ridge(), space=space, optimizer=sampler, n_trials=5).fit(X, y)
    zoo.save(model, tmp_path / "model.zoo")
    loaded = zoo.load(tmp_path / "model.zoo")
    assert loaded.space == space and loaded.best_params_ == model.best_params_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": None}, "no setting left to search"),
        ({"space": {"alpah": (0.1, 1.0)}}, "Did you mean 'alpha'"),
        ({"space": {"alpha": (1.0, 0.1)}}, "search space of 'alpha'"),
        ({"space": {"alpha": 3}}, "list of choices"),
        ({"n_trials": 0}, "n_trials cannot be 0"),
    ],
)
def test_bad_searches_are_refused(options, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.Tuned(Ridge(), **{"space": ALPHAS, **options}).fit(*linear_table())


def test_optunas_grid_ends_the_search_when_it_is_exhausted():
    space = {"alpha": [0.1, 2.0, 10.0]}
    grid = optuna.samplers.GridSampler(space)
    tuned = zoo.Tuned(Ridge(), space=space, optimizer=grid, n_trials=40).fit(*linear_table())
    assert len(tuned.history_) <= 4 and set(tuned.history_["alpha"]) == {0.1, 2.0, 10.0}


def test_our_grid_is_tried_whole_wherever_the_models_own_settings_lie():
    space = {"alpha": (0.5, 8.0, "log")}
    tuned = zoo.Tuned(Ridge(), space=space, optimizer="grid", n_trials=3).fit(*linear_table())
    assert sorted(tuned.history_["alpha"]) == pytest.approx([0.5, 2, 8])


def test_a_librarys_own_model_takes_settings_that_it_does_not_list():
    from catboost import CatBoostRegressor

    plain = CatBoostRegressor(n_estimators=9, verbose=0, allow_writing_files=False)
    tuned = zoo.Tuned(plain, space={"depth": (2, 4)}, n_trials=2, cv=2).fit(*linear_table())
    assert tuned.best_estimator_.estimator_.get_param("depth") == tuned.best_params_["depth"]


def test_a_fold_that_stops_early_does_not_change_the_score():
    X, y = linear_table(90, noise=3)
    y = np.where(X.index < 10, y.mean(), y)  # more trees only harm this fold
    model = zoo.create("xgboost", learning_rate=0.02)
    tuned = zoo.Tuned(model, space={"n_estimators": (5, 300)}, cv=KFold(9)).fit(X, y)
    again = cross_val_predict(model.set_params(**tuned.best_params_), X, y, cv=KFold(9))
    assert tuned.best_rmse_ == pytest.approx(zoo.scores(y, again)["rmse"], rel=1e-6)


def test_it_conforms():
    zoo.testing.check_model(zoo.Tuned("linear", n_trials=3, cv=2))
