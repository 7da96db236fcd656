import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from zoo.mapping.totals import errors
from zoo.uncertainty.variogram import Correlation

LAGS = np.linspace(0, 1e5, 10_001)
CELLS = np.indices((20, 20)).reshape(2, -1).T * 30.0
SD = np.linspace(1, 3, 400)


def residual_variance(correlation, plot_points):
    count = len(plot_points)
    ones = np.ones(count)
    plots = errors.PlotErrors(plot_points, 2 * ones, 2 * ones, ones, np.arange(count), 0 * ones)
    sums = pd.DataFrame({"mapped": [400], "reach": SD.sum(), "reach_squared": SD @ SD})
    probes = errors.Probes(CELLS, SD, np.empty(0))
    return errors.residual_variance(plots, correlation, probes, np.arange(400)[None], sums)[0]


@pytest.mark.parametrize("sill", [0, 0.5, 1])
def test_far_from_the_plots_it_is_the_double_sum_over_cells(sill):
    far = np.column_stack([2e4 + 1e4 * np.arange(5), np.zeros(5)])
    exact = sill * np.exp(-cdist(CELLS, CELLS) / 200) + (1 - sill) * np.eye(400)
    found = residual_variance(Correlation(LAGS, sill * np.exp(-LAGS / 200)), far)
    assert found == pytest.approx(SD @ exact @ SD / 400**2, rel=1e-3)


def test_an_error_that_the_plots_share_is_fitted_away():
    everywhere = Correlation(LAGS, np.ones(len(LAGS)))
    assert residual_variance(everywhere, CELLS[::7]) == pytest.approx(SD @ SD / 400**2)


def test_the_luck_of_the_sampled_cells_is_taken_out_of_the_refits_variance():
    random = np.random.default_rng(0)
    refits = random.normal(0, 2, (4000, 1)) + random.normal(0, 6, (4000, 8))
    probes, samples = errors.Probes(CELLS, SD, refits), np.tile(np.arange(8), (2, 1))
    found = errors.model_variance(probes, samples, np.array([1e6, 8]))
    assert list(found) == pytest.approx([4, 4 + 36 / 8], rel=0.1)
