import numpy as np
import pytest

from zoo.uncertainty.interpolation import interpolate


@pytest.mark.parametrize("count", [1, 2, 7, 201])
def test_it_gives_numpys_values_at_between_and_beyond_the_knots(count):
    random = np.random.default_rng(count)
    knots, values = np.sort(random.uniform(0, 9, count)), random.normal(size=count)
    x = np.r_[knots, -np.inf, np.inf, random.uniform(-1, 10, 598 - count)].reshape(20, 30).T
    np.testing.assert_allclose(interpolate(x, knots, values), np.interp(x, knots, values), 1e-12)
