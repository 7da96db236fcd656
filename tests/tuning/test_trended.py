import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.estimator_checks import check_estimator
from xgboost import XGBRegressor

import zoo
from zoo.models.abilities import KeepsOutOfFold
from zoo.models.parts import WeightedSum, bayesian_core, refit, simple_parts
from zoo.models.spatial import SpatialRegressor, is_spatial
from zoo.runtime.errors import InputError
from zoo.validation.folds import make_folds
from zoo.validation.loop import cross_validate
from zoo.validation.splitters import forward_splits


def trees():
    return zoo.create("lightgbm", n_estimators=50, learning_rate=0.15)


def rising(n=800, first=2015, last=2020, slope=2.5, seed=0):
    """Simulated XCO2: a rise, a season with a range of 3, one feature and noise of SD 0.3."""
    random = np.random.default_rng(seed)
    time, wind = random.uniform(first, last, n), random.normal(size=n)
    y = 400 + slope * (time - 2015) + 1.5 * np.sin(2 * np.pi * time) + wind
    return pd.DataFrame({"wind": wind, "_time": time}), y + random.normal(0, 0.3, n)


def annual(seed, n=600):
    random = np.random.default_rng(seed)
    year, cover = random.integers(8, size=n), random.normal(size=n)
    X = pd.DataFrame({"cover": cover, "_time": 2016.0 + year})
    return X, cover + random.normal(size=n), year, random


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def with_cams(X, y):
    """The wind is known only through a feature that also has the rise and the season."""
    cams = 399 + 2.5 * (X["_time"] - 2015) + 1.5 * np.sin(2 * np.pi * X["_time"]) + X["wind"]
    return pd.DataFrame({"cams": cams, "decimal_year": X["_time"], "_time": X["_time"]}), y


class Banded(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)

    def predict_interval(self, X, level):
        middle = self.predict(X)
        return pd.DataFrame({"prediction": middle, "lower": middle - 1, "upper": middle + 2})


def test_it_is_a_scikit_learn_regressor():
    check_estimator(zoo.Trended("ols"), on_skip=None)


def test_it_follows_a_rise_that_trees_cannot():
    (X, y), later = rising(), rising(first=2020, last=2021, seed=1)
    model = zoo.Trended(trees()).fit(X, y)
    assert model.trend_.per_year == pytest.approx(2.5, abs=0.03)
    assert model.trend_.seasonal_range == pytest.approx(3, abs=0.15)
    assert model.reserved_columns == ("_time",)
    assert rmse(model, *later) < 0.4 and rmse(trees().fit(X, y), *later) > 5
    with pytest.raises(InputError, match="--time"):
        model.predict(X[["wind"]])


@given(st.integers(0, 1000), st.floats(-5, 5), st.floats(2, 30))
def test_under_the_mean_it_is_least_squares(seed, slope, span):
    X, y = rising(200, last=2015 + span, slope=slope, seed=seed)

    def columns(t):
        waves = [wave(2 * np.pi * k * t) for k in (1, 2) for wave in (np.sin, np.cos)]
        return np.column_stack([t**0, t - 2015, *waves])

    later = X.assign(_time=X["_time"] + 3.3)
    expected = columns(later["_time"]) @ np.linalg.lstsq(columns(X["_time"]), y)[0]
    np.testing.assert_allclose(zoo.Trended("mean", trend=True).fit(X, y).predict(later), expected)


def test_a_feature_that_follows_the_rise_still_helps_beyond_it():
    model = zoo.Trended(trees()).fit(*with_cams(*rising()))
    assert model.trend_.per_year == pytest.approx(2.5, abs=0.1)
    assert rmse(model, *with_cams(*rising(first=2022, last=2023, seed=1))) < 0.45


def test_a_date_feature_keeps_past_anomalies_out_of_the_future():
    X, y = rising(1500)
    X, y = X.assign(decimal_year=X["_time"]), y + 3 * (X["_time"] > 2019.9)
    later, truth = rising(first=2020, last=2021, seed=1)
    model = zoo.Trended(trees()).fit(X, y)
    assert abs(np.mean(model.predict(later.assign(decimal_year=later["_time"])) - truth)) < 0.5
    last_weeks = X["_time"] > 2019.92
    assert rmse(model, X[last_weeks], y[last_weeks]) < 0.6


def test_a_perturbed_model_shows_the_date():
    found = zoo.perturb(zoo.Trended("ols"), *rising(200), cv=2, jobs=1)
    assert list(found.importance["feature"]) == ["(date)", "wind"]
    assert found.learning_curve["rmse"].iloc[1:].max() < 0.5


def test_growth_in_a_feature_and_a_moving_survey_are_no_trend():
    X, y, year, random = annual(0, 3000)
    grown = X.assign(cover=X["cover"] + 0.1 * year), y + 0.1 * year
    grown[0].loc[:2, "cover"] = [1.5e7, -3.4e22, np.nan]
    east = year + random.normal(size=len(y))
    height = east + random.normal(0, 0.5, len(y))
    moved = X.assign(_x=east, _y=random.random(len(y)), height=height), y + east + height
    for table in (grown, moved):
        assert abs(zoo.Trended("ols", trend=True).fit(*table).trend_.per_year) < 0.04
        assert zoo.Trended("ols").fit(*table).trend_ is None


def test_what_a_whole_year_shares_is_rarely_taken_for_a_trend():
    def taken(seed, slope):
        X, y, year, random = annual(seed)
        y = y + random.normal(0, 0.4, 8)[year] + slope * year
        return zoo.Trended("ols").fit(X, y).trend_ is not None

    assert sum(taken(seed, 0) for seed in range(60)) <= 3
    assert sum(taken(seed, 0.5) for seed in range(10)) >= 9


def test_a_season_alone_brings_no_slope():
    trend = zoo.Trended("ols").fit(*rising(slope=0)).trend_
    assert trend.per_year == 0 and trend.seasonal_range == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize(
    ("dates", "line", "season"),
    [
        ([2020, 2021], True, False),
        (np.add.outer([2018, 2019, 2020], np.linspace(0.45, 0.7, 30)).ravel(), True, False),
        (np.linspace(2020, 2020.999, 365), False, True),
        (np.arange(2018, 2021, 0.25), True, True),
        (np.linspace(2020.4, 2020.7, 100), False, False),
        ([2020], False, False),
        ([np.nan], False, False),
    ],
)
def test_it_fits_only_what_the_dates_can_show(dates, line, season):
    X, y = rising(730)
    X["_time"] = np.resize(dates, len(X))
    trend = zoo.Trended("ols", trend=True).fit(X, y).trend_
    assert (bool(trend and trend.per_year), bool(trend and trend.seasonal_range)) == (line, season)
    assert zoo.Trended("ols").fit(X, y).trend_ is None


def test_dates_may_be_stamps_or_missing():
    X, y = rising()
    stamps = pd.Timestamp("2015") + pd.to_timedelta((X["_time"] - 2015) * 365.2, "D")
    X["_time"] = stamps.mask(X.index < 40)
    model = zoo.Calibrated(zoo.Trended("ols"), cv=3).fit(X, y)
    assert model.estimator_.trend_.per_year == pytest.approx(2.5, abs=0.03)
    interval = model.predict_interval(X)
    width = interval["upper"] - interval["lower"]
    assert np.isfinite(width).all() and width[:40].min() > 3 * width[40:].median()


@pytest.mark.parametrize(("trend", "slope"), [(False, 1), (None, 0)])
def test_without_the_term_it_is_the_estimator(trend, slope):
    X, y, year, _ = annual(1, 200)
    y, inner = y + slope * year, zoo.Tuned("linear", optimizer="random", n_trials=2)
    wrapped, bare = zoo.Trended(inner, trend=trend).fit(X, y), inner.fit(X, y)
    assert wrapped.trend_ is None and wrapped.reserved_columns == ()
    np.testing.assert_array_equal(wrapped.predict(X[["cover"]]), bare.predict(X))
    np.testing.assert_array_equal(wrapped.out_of_fold_, bare.out_of_fold_)
    intervals = [zoo.Calibrated(each).fit(X, y).predict_interval(X) for each in (wrapped, bare)]
    pd.testing.assert_frame_equal(*intervals)
    assert not hasattr(wrapped, "predict_interval")
    assert not isinstance(zoo.Trended("ols").fit(X, y), KeepsOutOfFold)


def test_the_estimator_keeps_its_abilities():
    X, y, year, _ = annual(1, 100)
    bhm = zoo.create("bhm", chains=1, draws=200, warmup=50, doublings=None)
    model = zoo.Trended(bhm).fit(X.assign(_group=year % 3), y)
    assert bayesian_core(model) is model.estimator_ and hasattr(model, "predict_interval")
    assert is_spatial(zoo.Trended(SpatialRegressor()))


def test_out_of_fold_predictions_and_own_intervals_are_shifted():
    X, y = rising()
    model = zoo.Trended(zoo.Tuned("linear", optimizer="random", n_trials=2)).fit(X, y)
    assert np.std(model.out_of_fold_ - y) < 0.35
    banded = zoo.Trended(Banded()).fit(X, y)
    expected = banded.predict(X)[:, None] + [0, -1, 2]
    np.testing.assert_allclose(banded.predict_interval(X, 0.9), expected)


def test_refits_learn_the_term_anew():
    X, y = with_cams(*rising())
    model, later = zoo.Trended(trees()).fit(X, y), with_cams(*rising(first=2020, last=2021))[0]
    parts = simple_parts(model)
    np.testing.assert_allclose(WeightedSum(parts).predict(later), model.predict(later))
    steeper = refit(parts, X, y + X["_time"].to_numpy() - 2015)
    expected = model.predict(later) + later["_time"] - 2015
    np.testing.assert_allclose(steeper.predict(later), expected, atol=0.05)


def test_the_bootstrap_counts_the_error_of_the_slope():
    X, y = with_cams(*rising(200))
    model = zoo.Bootstrapped(zoo.Trended("ols"), n_refits=12).fit(X, y)
    times = pd.DataFrame({"wind": 0.0, "_time": [2017.5, 2067.5]})
    near, far = model.predict_spread(with_cams(times, None)[0])["sd"]
    assert far > 5 * near


def test_it_is_explained_and_stored(tmp_path):
    X, y = with_cams(*rising(400))
    model = zoo.Calibrated(zoo.Trended(trees()), cv=3).fit(X, y)
    later = with_cams(*rising(50, first=2020, last=2021))[0]
    for rows in (X, later):
        shap = zoo.shap_values(model, rows)
        np.testing.assert_allclose(shap.predictions, model.predict(rows), rtol=1e-6)
        assert shap.exact == (rows is X)
    assert list(zoo.shap_values(model, X).importance.index[:2]) == ["(date)", "cams"]
    zoo.save(model, tmp_path / "model.zoo")
    loaded = zoo.load(tmp_path / "model.zoo")
    pd.testing.assert_frame_equal(loaded.predict_interval(later), model.predict_interval(later))
    assert loaded.predict_applicability(X)["applicable"].mean() > 0.8


def test_intervals_widen_beyond_the_training_dates():
    held = []
    for seed in range(10):
        X, y = rising(600, last=2021, seed=seed)
        walk = np.random.default_rng([1, seed]).normal(0, 0.25, 73).cumsum()
        y, past = y + walk[((X["_time"] - 2015) * 12).astype(int)], X["_time"] < 2020
        model = zoo.Calibrated(zoo.Trended("ols", trend=True), cv=3, applicability=False)
        widened = model.fit(X[past], y[past]).predict_interval(X)
        model.wander_ = 0.0
        plain = model.predict_interval(X)
        pd.testing.assert_frame_equal(widened[past], plain[past])
        held.append([((e.lower <= y) & (y <= e.upper))[~past].mean() for e in (plain, widened)])
    before, after = np.mean(held, axis=0)
    assert after > max(before + 0.1, 0.7)


def test_a_fold_learns_nothing_from_its_own_targets():
    X, y = rising(300)
    folds = make_folds(3, X, y)
    tested, models = folds.labels == 0, {"trended": zoo.Trended("ols")}
    before, after = (
        cross_validate(models, X, each, folds).predictions["trended"]["prediction"]
        for each in (y, y + 50 * tested)
    )
    assert before[tested].equals(after[tested]) and (before != after)[~tested].all()


def test_forward_folds_train_only_on_earlier_dates():
    years = np.append(np.repeat(np.arange(2016.0, 2024), 3), np.nan)
    cuts = [(years[train].max(), years[test].min()) for train, test in forward_splits(years)]
    assert cuts == [(2019, 2020), (2020, 2021), (2021, 2022), (2022, 2023)]
    assert forward_splits(np.full(5, 2020.0)) == []


def test_bad_settings_are_named():
    X, y = rising(50)
    with pytest.raises(InputError, match="trend cannot be 'yes'"):
        zoo.Trended("ols", trend="yes").fit(X, y)
    with pytest.raises(InputError, match="--time"):
        zoo.Trended("ols", trend=True).fit(X[["wind"]], y)


def read_task(folder):
    task = json.loads((folder / "task.json").read_text())
    options = {key: task[key] for key in ("target", "features", "x", "y", "crs", "time")}
    plots = zoo.load_plots(folder / task["table"], **options)
    return plots.X, np.asarray(plots.y)


def test_the_inventory_gets_no_trend(real_data):
    assert zoo.Trended("ols").fit(*read_task(real_data / "fia-washington-annual")).trend_ is None


@pytest.mark.filterwarnings("ignore:.*-999999")
def test_el_nino_does_not_hide_the_rise(real_data):
    X, y = read_task(real_data / "oco2-brazil")
    for end in (2016.5, 2017, 2018, 2019, 2021):
        rows = (X["_time"] < end) & (np.arange(len(y)) % 50 == 0)
        assert 2.3 < zoo.Trended("ols").fit(X[rows], y[rows]).trend_.per_year < 3.6


def test_the_last_year_of_oco2(real_data):
    with pytest.warns(UserWarning, match="-999999"):
        X, y = read_task(real_data / "oco2-brazil")
    raw = pd.read_parquet(real_data / "oco2-brazil/plots.parquet").filter(X.columns)
    fills = (raw == -999999).to_numpy()
    assert fills.sum() > 500 and (X[raw.columns].isna().to_numpy() == fills).all()

    last = (X["_time"] > X["_time"].max() - 1).to_numpy()
    wild = (X["aerosol_aod"] > 1e5) | (X["sif_757"] < -1e22)
    train = ~last & ((np.arange(len(y)) % 12 == 0) | wild)
    default = zoo.Trended(zoo.create("auto", effort="quick", cv=2)).fit(X[train], y[train])
    alone = zoo.Trended("mean", trend=True).fit(X[train], y[train])
    features = X.drop(columns="_time")
    plain = XGBRegressor(n_jobs=1).fit(features[train], y[train])
    error = rmse(default, X[last], y[last])
    assert error < min(rmse(alone, X[last], y[last]), rmse(plain, features[last], y[last]))
    for part in simple_parts(default.estimator_):
        assert not part.member or np.ptp(part.model.predict(X[wild | last])) < np.ptp(y)
