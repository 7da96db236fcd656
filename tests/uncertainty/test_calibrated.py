import numpy as np
import pandas as pd
import pytest
from helpers import linear_table
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

import zoo
from zoo.uncertainty.conformal import conformal_quantile, plots_needed


class Overconfident(LinearRegression):
    def predict_interval(self, X, level):
        prediction, spread = self.predict(X), 0.3 * X["a"]
        bounds = {"lower": prediction - spread, "upper": prediction + 3 * spread}
        return pd.DataFrame({"prediction": prediction, **bounds})


def fanning(rows, seed):
    """The error's SD is the feature `a`, from 1 to 10."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(1, 10, (rows, 2)), columns=["a", "b"])
    return X, 100 + 5 * X["b"] + X["a"] * random.normal(size=rows)


@given(count=st.integers(1, 300), percent=st.integers(50, 99))
def test_the_quantile_is_the_smallest_rank_that_reaches_the_level(count, percent):
    rank = -(-percent * (count + 1) // 100)
    assert (rank <= count) == (count >= plots_needed(percent / 100))
    if rank <= count:
        assert conformal_quantile(np.arange(1.0, count + 1), percent / 100) == rank


def test_ten_plots_cannot_give_95_percent():
    with pytest.raises(zoo.InputError, match="needs 19 plots"):
        zoo.Calibrated("ols", level=0.95).fit(*linear_table(10))
    with pytest.raises(zoo.InputError, match="needs 19 plots"):
        zoo.Calibrated("ols", level=0.95, cv=zoo.KFold(5, 3)).fit(*linear_table(10))


def test_with_few_plots_the_width_is_the_plain_conformal_one():
    X, y = linear_table(29)
    residuals = np.sort(np.abs(y - cross_val_predict(LinearRegression(), X, y, cv=KFold(5))))
    interval = zoo.Calibrated("ols", cv=KFold(5)).fit(X, y).predict_interval(X)
    np.testing.assert_allclose(interval["upper"] - interval["prediction"], residuals[26])


def test_width_follows_the_local_error_and_coverage_holds_everywhere():
    model = zoo.Calibrated("ols").fit(*fanning(2000, 0))
    X, y = fanning(20_000, 1)
    interval = model.predict_interval(X)
    held, thirds = y.between(interval["lower"], interval["upper"]), pd.qcut(X["a"], 3)
    widths = (interval["upper"] - interval["lower"]).groupby(thirds, observed=True).mean()
    assert held.mean() == pytest.approx(0.9, abs=0.015)
    assert held.groupby(thirds, observed=True).mean().between(0.86, 0.95).all()
    assert widths.iloc[2] > 2.3 * widths.iloc[0]
    halves = model.predict_interval(X, level=0.5)
    assert y.between(halves["lower"], halves["upper"]).mean() == pytest.approx(0.5, abs=0.03)


def test_a_models_own_intervals_keep_their_shape_and_reach_the_level():
    X, y = fanning(20_000, 1)
    interval = zoo.Calibrated(Overconfident()).fit(*fanning(2000, 0)).predict_interval(X)
    prediction, lower, upper = interval.to_numpy().T
    assert y.between(lower, upper).mean() == pytest.approx(0.9, abs=0.015)
    np.testing.assert_allclose(upper - prediction, 3 * (prediction - lower))


def test_only_a_target_that_is_never_negative_is_clipped():
    X, y = linear_table()
    far = pd.DataFrame({"a": [-50.0], "b": [0.0]})
    prediction, lower, upper = zoo.Calibrated("ols").fit(X, y).predict_interval(far).iloc[0]
    assert prediction == lower == 0 < upper
    assert zoo.Calibrated("ols").fit(X, y - 30).predict(far).item() < -100


@pytest.mark.parametrize(("missing", "gaps"), [("drop", [1, 2]), ("predict", [2])])
def test_missing_decides_which_rows_are_predicted(missing, gaps):
    rows = pd.DataFrame({"a": [1, 1, np.nan], "b": [1, np.nan, np.nan]})
    interval = zoo.Calibrated("ols", missing=missing).fit(*linear_table()).predict_interval(rows)
    assert list(interval.index[interval.isna().any(axis=1)]) == gaps


def test_only_plots_inside_the_mask_calibrate():
    X, y = linear_table(400)
    inside = np.arange(400) % 2 == 0
    y = y + np.where(inside, 0, 9 * np.tile([1, 1, -1, -1], 100))
    interval = zoo.Calibrated("ols").fit(X.assign(_scored=inside), y).predict_interval(X)
    assert (interval["upper"] - interval["lower"]).mean() < 5


def test_an_unseen_class_gets_the_plots_whole_range():
    X, y = linear_table()
    model = zoo.Calibrated("ols").fit(X.assign(cover=["1", "2"] * 60), y)
    seen, unseen = model.predict_interval(X[:2].assign(a=5, b=5, cover=[2, 3])).to_numpy()
    assert seen[2] - seen[1] < 5
    np.testing.assert_allclose(unseen[1:], np.percentile(y, [5, 95]))


def test_it_is_a_scikit_learn_regressor():
    results = check_estimator(zoo.Calibrated("ols", level=0.5, cv=2), on_skip=None, on_fail=None)
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []
