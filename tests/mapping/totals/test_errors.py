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


def plots_at(points, residual=2.0):
    ones = np.ones(len(points))
    return errors.PlotErrors(points, residual * ones, 2 * ones, ones, ones.cumsum(), 0 * ones)


def sums_of(*sds):
    return pd.DataFrame(
        {"mapped": len(sd), "reach": sd.sum(), "reach_squared": sd @ sd} for sd in sds
    )


def test_a_zone_of_small_errors_has_as_small_a_share_of_the_plots():
    correlation, plots = Correlation(LAGS, np.exp(-LAGS / 900)), plots_at(CELLS[::7] + 600)
    forest, treeless = (
        errors.residual_variance(
            plots, correlation, errors.Probes(CELLS, sd, sd), np.arange(400)[None], sums_of(sd)
        )
        for sd in (SD, SD / 50)
    )
    assert treeless == pytest.approx(forest / 50**2)


def test_the_difference_of_two_zones_is_the_signed_double_sum():
    sd, signs = np.full(400, 2.0), np.repeat([1, -1], 200)
    exact = 4 * signs @ np.exp(-cdist(CELLS, CELLS) / 200) @ signs / 200**2
    found = errors.residual_variances_of_two(
        plots_at(CELLS[::7]),
        Correlation(LAGS, np.exp(-LAGS / 200)),
        errors.Probes(CELLS, sd, sd),
        np.arange(400).reshape(2, 200),
        sums_of(sd[:200], sd[200:]),
    )
    assert found[2] == pytest.approx(exact, rel=0.01)


def test_open_land_without_plots_has_the_bias_of_the_plots_like_it():
    predicted = np.repeat([3.0, 100, 197], 100)
    plots = plots_at(CELLS[:300], np.repeat([-3.0, 0, 3], 100))
    probes = errors.Probes(CELLS, SD, np.array([[3.0, 100, 197]]))
    found = errors.shrinkage_variance(plots, predicted, probes, np.array([[0, -1], [1, 1], [0, 2]]))
    assert list(found) == pytest.approx([9, 0, 0])
