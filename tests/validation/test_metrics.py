import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr
from sklearn import metrics

import zoo


@given(st.integers(0, 1000))
def test_scores_agree_with_scikit_learn_and_scipy(seed):
    observed, predicted = np.random.default_rng(seed).uniform(1, 300, (2, 25))
    rmse, bias = metrics.root_mean_squared_error(observed, predicted), (predicted - observed).mean()
    assert zoo.scores(observed, predicted) == pytest.approx(
        {
            "rmse": rmse,
            "mae": metrics.mean_absolute_error(observed, predicted),
            "bias": bias,
            "r2": metrics.r2_score(observed, predicted),
            "pearson_r": pearsonr(observed, predicted).statistic,
            "relative_rmse": 100 * rmse / observed.mean(),
            "relative_bias": 100 * bias / observed.mean(),
            "mape": 100 * metrics.mean_absolute_percentage_error(observed, predicted),
        }
    )


def test_mape_skips_treeless_plots_and_a_constant_has_no_correlation():
    score = zoo.scores([0, 100, 100], [110.1] * 3)
    assert score["mape"] == pytest.approx(10.1)
    assert np.isnan(score["pearson_r"])
