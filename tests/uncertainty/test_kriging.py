import numpy as np
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from zoo.uncertainty.kriging import NEIGHBOURS, Kriging, krige_if_it_helps


def test_it_is_the_gaussian_process_of_the_nearest_plots():
    random = np.random.default_rng(0)
    points, residuals = random.uniform(0, 100, (60, 2)), random.normal(size=60)
    targets = np.column_stack([np.linspace(0, 100, 40), np.full(40, 30)])
    estimates = Kriging(points, residuals, 25.0, 0.3).at(targets)
    process = GaussianProcessRegressor(Matern(25.0, nu=0.5), alpha=0.3, optimizer=None)
    for target, estimate in zip(targets[:, None], estimates, strict=True):
        near = cdist(target, points)[0].argsort()[:NEIGHBOURS]
        np.testing.assert_allclose(
            estimate, process.fit(points[near], residuals[near]).predict(target)
        )


def test_it_is_kept_for_correlated_residuals_and_seldom_for_noise():
    random = np.random.default_rng(0)
    points, folds = random.uniform(0, 100, (300, 2)), np.arange(300) % 5
    field = np.linalg.cholesky(np.exp(-cdist(points, points) / 20)) @ random.normal(size=300)
    _, held_out = krige_if_it_helps(points, field, folds)
    assert np.mean((field - held_out) ** 2) < 0.5 * np.mean(field**2)
    kept = [krige_if_it_helps(points, random.normal(size=300), folds) for _ in range(10)]
    assert kept.count(None) >= 9
