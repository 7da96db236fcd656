"""Claims of a trend where good years follow good years."""

import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats

import zoo


def trend_of(correlation, slopes=0.0, n_dates=30, gaps=0.0):
    random = np.random.default_rng(1)
    noise = signal.lfilter([1], [1, -correlation], random.normal(size=(50 + n_dates, 50, 60)), 0)
    values = noise[50:] + np.arange(n_dates)[:, None, None] * slopes
    values[random.random(values.shape) < gaps] = np.nan
    axes = {"year": 1990 + np.arange(n_dates), "lat": np.arange(50) / 9, "lon": np.arange(60) / 9}
    return zoo.trend(xr.DataArray(values, axes), jobs=1)


@pytest.mark.parametrize(("correlation", "n_dates", "gaps"), [(0.3, 30, 0.1), (0.6, 15, 0)])
def test_persistent_noise_is_no_trend(correlation, n_dates, gaps):
    found = trend_of(correlation, 0, n_dates, gaps)
    assert found.attrs["serial_correlation"] == pytest.approx(correlation, abs=0.06)
    assert (found["p_value"] < 0.05).mean() > 0.1 and (found["p_adjusted"] < 0.05).sum() == 0


def test_real_trends_are_found_among_it_at_the_stated_rate():
    rises = np.arange(60) < 20
    claimed = trend_of(0.6, 0.25 * rises)["p_adjusted"].to_numpy() < 0.05
    assert claimed[:, rises].mean() > 0.8 and claimed[:, ~rises].sum() < 0.05 * claimed.sum()


def test_independent_years_keep_the_plain_adjustment():
    found = trend_of(0, np.linspace(0, 0.2, 60))
    plain = stats.false_discovery_control(found["p_value"].to_numpy().ravel())
    np.testing.assert_allclose(found["p_adjusted"].to_numpy().ravel(), plain, 1e-5)
