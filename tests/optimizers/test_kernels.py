import numpy as np
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel

from zoo_optimizers.kernels import Prior, Term, matern52, rational_quadratic

random = np.random.default_rng(0)
X = random.normal(size=(40, 4))
y = np.sin(2 * X[:, 0]) + 0.1 * random.normal(size=40)


def test_the_likelihood_is_scikit_learns():
    prior = Prior([Term(slice(None), matern52, 1.5, 1, 1)], noise=0.1, linear=0.2)
    ours = prior._covariance(random.normal(size=8))
    kernel = ours.variances[0] * Matern(ours.lengths, nu=2.5) + WhiteKernel(ours.noise)
    kernel += ours.linear * DotProduct(1e-9) + ConstantKernel(1)
    theirs = GaussianProcessRegressor(kernel, optimizer=None).fit(X, y)
    expected = -theirs.log_marginal_likelihood_value_ - 20 * np.log(2 * np.pi)
    np.testing.assert_allclose(prior._misfit(ours, X, y)[0], expected)


def test_the_gradient_is_the_finite_difference():
    terms = [
        Term(slice(2), matern52, 1, 1, 1, shortest=0.4),
        Term(slice(2, 4), rational_quadratic, 1, 1, 0),
    ]
    prior, logs = Prior(terms, noise=0.1, linear=0.2), random.normal(0, 0.3, 10)
    numeric = approx_fprime(
        logs, lambda each: prior._misfit(prior._covariance(each), X, y)[0], 1e-6
    )
    np.testing.assert_allclose(prior._misfit(prior._covariance(logs), X, y)[1], numeric, atol=1e-3)


def test_the_fit_finds_the_noise_and_the_one_column_that_matters():
    fitted = Prior([Term(slice(None), matern52, 1.5, 1, 1.5)], noise=0.1).fit(X, y, 100)
    assert fitted.lengths[1:].min() > 4 * fitted.lengths[0]
    assert 0.05 < fitted.noise**0.5 < 0.2
