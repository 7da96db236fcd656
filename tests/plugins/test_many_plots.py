"""The routes that only large tables take."""

import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.models.parts import refit, simple_parts
from zoo.models.trial_fold import TrialFold
from zoo.runtime.threads import job_limit
from zoo_plugins import boosting


@pytest.mark.parametrize(("name", "few"), [("lightgbm", 900), ("catboost", 900), ("catboost", 90)])
def test_stages_of_many_rows_equal_fits_of_so_many_trees(name, few, monkeypatch):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=[*"abc"])
    y, counts = (50 + X["a"] * X["b"] + X["c"]).to_numpy(), [3, 8, 20]
    monkeypatch.setattr(boosting, "MANY_TEST_ROWS", 100)
    monkeypatch.setattr(boosting, "_MOST_PLOTS_FOR_A_THREAD", few)
    fold = TrialFold(X[:200], y[:200], X[200:])
    stages = [*zoo.create(name, n_estimators=20).predict_stages(fold, counts)]
    for count, stage in zip(counts, stages, strict=True):
        alone = zoo.create(name, n_estimators=count).fit(fold.train, fold.y)
        np.testing.assert_allclose(stage, alone.predict(fold.test), rtol=1e-6)


def test_auto_trains_on_a_sample_and_still_uses_every_plot(tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((1500, 3)), columns=["a", "_x", "_y"])
    y = (2 * X["a"] + np.sin(25 * X["_x"]) * np.cos(25 * X["_y"])).to_numpy()
    model = zoo.create("auto", effort="quick", most_plots=100, cv=zoo.KFold(2))
    with job_limit(1):
        model.fit(X[:1200], y[:1200])
    assert np.isfinite(model.out_of_fold_).all()
    # A hundred plots cannot show the waves, whose SD is 0.5.
    assert np.std(model.predict(X[1200:]) - y[1200:]) < 0.35

    zoo.save(model, tmp_path / "model.zoo")
    parts = simple_parts(zoo.load(tmp_path / "model.zoo"))
    for terms, n_plots in [(parts, 1200), (refit(parts, X, y).terms, 1500)]:
        members = {part.member: part.model for part in terms}
        assert len(members["gaussian-process"].centres_) == 100
        assert len(members["coordinates"].points_) == n_plots
    with pytest.raises(zoo.InputError, match="most_plots cannot be 0"):
        model.set_params(most_plots=0).fit(X, y)
