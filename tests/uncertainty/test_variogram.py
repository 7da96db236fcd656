import numpy as np
import pytest
from scipy.spatial.distance import cdist

from zoo.uncertainty.variogram import Correlation, empirical_variogram


def field(sill, reach, count=900):
    random = np.random.default_rng(0)
    points = random.uniform(0, 10_000, (count, 2))
    covariance = sill * np.exp(-cdist(points, points) / reach) + (1 - sill) * np.eye(count)
    return points, np.linalg.cholesky(covariance) @ random.normal(size=count)


def test_a_known_correlation_is_found():
    points, z = field(0.6, 400)
    found = Correlation.learn(points, z, np.arange(900) % 3, 60, 7000)
    lags = np.array([200, 400, 1000, 4000])
    np.testing.assert_allclose(found.at(lags), 0.6 * np.exp(-lags / 400), atol=0.09)


def test_what_the_plots_cannot_see_is_not_taken_as_independent():
    points, z = field(0, 1)
    found = Correlation.learn(points, z, np.arange(900) % 3, 2, 7000)
    assert found.at(1) > 0.25 and found.at(500) < 0.03


def test_the_empirical_variogram_rises_to_the_variance():
    table = empirical_variogram(*field(0.6, 400))
    expected = 1 - 0.6 * np.exp(-table["distance"] / 400)
    assert list(table["semivariance"]) == pytest.approx(list(expected), abs=0.17)
