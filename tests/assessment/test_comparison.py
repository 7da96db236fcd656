import numpy as np
import pandas as pd
import pytest
from helpers import clustered_places, linear_table
from scipy import stats

import zoo
from zoo.assessment.comparison import compare_with_best, corrected_t_test, holm, paired_test
from zoo.validation.units import independent_units


def test_holm():
    assert list(holm(np.array([0.01, 0.04, 0.03]))) == pytest.approx([0.03, 0.06, 0.06])


def test_the_test_follows_normality():
    random = np.random.default_rng(0)
    normal, skewed = random.normal(0.2, 1, 60), random.exponential(1, 60) - 0.7
    assert paired_test(normal) == ("t", stats.ttest_1samp(normal, 0).pvalue)
    assert paired_test(skewed) == ("Wilcoxon", stats.wilcoxon(skewed).pvalue)
    assert paired_test(np.zeros(9))[1] == 1


def test_the_corrected_t_test():
    # Mean 2 and variance 2.5, so t = 2 / sqrt((1/5 + 1/4) × 2.5).
    found = corrected_t_test(pd.Series([0.0, 1, 2, 3, 4]), 1 / 4)
    assert found == pytest.approx(2 * stats.t.sf(1.885618, 4))


def test_a_cluster_counts_once():
    cluster, rows = np.repeat(np.arange(6), 50), np.arange(300)
    errors = {"a": np.full(300, 5.0), "b": 5 + np.array([-1, 2, 1.5, -0.5, 1, 2.5])[cluster]}
    tables = {
        name: pd.DataFrame({"row": rows, "fold": 0, "observed": 0.0, "prediction": each})
        for name, each in errors.items()
    }
    assert not compare_with_best(tables, rows)["tied_with_best"]["b"]
    assert compare_with_best(tables, cluster)["tied_with_best"]["b"]


def test_the_leaderboard_tells_ties_from_losers():
    X, y = linear_table(80, noise=3)
    board = zoo.leaderboard(["ols", "linear", "mean"], X, y, cv=zoo.KFold(4, 3)).set_index("model")
    assert dict(board["tied_with_best"]) == {"ols": True, "linear": True, "mean": False}
    assert board["p_corrected"]["mean"] < 0.001
    for name in ("rmse", "mae", "r2", "mape"):
        assert board[name].between(board[f"{name}_lower"], board[f"{name}_upper"]).all()


def test_score_intervals_match_scipys_and_widen_for_copies():
    random = np.random.default_rng(0)
    observed = random.normal(100, 20, 300)
    predicted = observed + random.normal(2, 10, 300)
    expected = stats.bootstrap(
        [predicted - observed],
        lambda errors: np.sqrt(np.mean(errors**2)),
        confidence_level=0.9,
        method="percentile",
        random_state=0,
    ).confidence_interval
    copies = np.repeat(np.arange(300), 5)
    for found in (
        zoo.score_intervals(observed, predicted),
        zoo.score_intervals(observed[copies], predicted[copies], copies),
    ):
        assert (found["rmse_lower"], found["rmse_upper"]) == pytest.approx(expected, abs=0.1)


def test_undeclared_clusters_are_found_and_even_plots_are_left_alone():
    places, cluster = clustered_places()
    units = independent_units(places)
    assert (pd.Series(units).groupby(cluster).nunique() == 1).all() and len(set(units)) >= 10
    even = pd.DataFrame(np.random.default_rng(0).uniform(0, 1e5, (200, 2)), columns=["_x", "_y"])
    assert len(set(independent_units(even))) == 200
