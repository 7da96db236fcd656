import numpy as np
import pymannkendall
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from zoo.dynamics.trend.discoveries import Discoveries
from zoo.dynamics.trend.kernels import cell_trends
from zoo.dynamics.trend.seasons import yearly_means
from zoo.dynamics.trend.serial import Serial


def check_cells(values, years, level):
    found = cell_trends(values, years, level)
    for own, cell in zip(found.T, values.T.astype(float), strict=True):
        known = ~np.isnan(cell)
        if known.sum() < 3:
            assert np.isnan(own).all()
            continue
        t, y = years[known] - years[0], cell[known]
        sen, line = stats.theilslopes(y, t, level), stats.linregress(t, y)
        expected = [sen.slope, sen.low_slope, sen.high_slope, pymannkendall.original_test(y).p]
        if level > {3: 2 / 3, 4: 11 / 12, 5: 59 / 60}.get(len(y), 0.997):
            expected[1:3] = np.nan, np.nan
        expected += [line.slope, line.intercept, np.nan_to_num(line.rvalue**2), y.mean(), len(y)]
        np.testing.assert_allclose(own[:9], expected, rtol=1e-6, atol=1e-7)


def test_a_worked_example():
    found = cell_trends(np.array([[1.0], [2], [2], [4], [5]]), np.arange(5))[:, 0]
    assert (found[0], found[3]) == (1, pytest.approx(0.0433, abs=5e-5))


# Around each of these, the number of pairs passes a power of two.
@pytest.mark.parametrize("n_dates", [3, 4, 6, 7, 8, 9, 11, 12, 16, 17, 23, 24, 32, 33, 40, 46, 135])
def test_equal_to_scipy_and_pymannkendall_with_ties_gaps_and_uneven_years(n_dates):
    random = np.random.default_rng(n_dates)
    years = 1800.0 + np.sort(random.choice(200, n_dates, replace=False))
    values = random.normal(0, 2, (n_dates, 11)) + np.outer(years - 1900, random.normal(0, 0.02, 11))
    values[:, ::2] = values[:, ::2].round()
    values[:, 5:][random.random((n_dates, 6)) < 0.3] = np.nan
    values[:, 0], values[:, 1], values[:, 2] = 7, np.arange(n_dates) ** 2, -np.sqrt(years - 1800)
    check_cells(values.astype("float32"), years, 0.9)


@given(
    st.lists(st.sampled_from([-1, 0, -0.0, 0.5, 3, np.nan]), min_size=3, max_size=30),
    st.sampled_from([0.6, 0.9, 0.99]),
)
def test_heavy_ties_at_any_level(values, level):
    check_cells(np.array(values, "float32")[:, None], np.arange(len(values)) * 1.5, level)


@pytest.mark.parametrize(("n_dates", "level"), [(4, 0.9), (5, 0.95), (6, 0.99)])
def test_bounds_are_given_from_the_fewest_dates_that_can_hold_the_slope(n_dates, level):
    noise = np.random.default_rng(0).normal(size=(n_dates, 4000))
    _, lower, upper = cell_trends(noise, np.arange(n_dates), level)[:3]
    assert ((lower < 0) & (upper > 0)).mean() > level - 0.01
    assert np.isnan(cell_trends(noise[1:], np.arange(n_dates - 1), level)[1:3]).all()


def test_doubles_keep_differences_that_float32_would_tie():
    values = 400 + 1e-6 * np.random.default_rng(0).normal(size=(20, 3))
    check_cells(values, np.arange(20.0), 0.9)


def test_a_cell_does_not_depend_on_its_neighbours():
    random = np.random.default_rng(0)
    values = random.normal(size=(12, 1000)).astype("float32")
    values[random.random(values.shape) < np.linspace(0, 1, 1000)] = np.nan
    order, years = random.permutation(1000), np.arange(12)
    np.testing.assert_array_equal(
        cell_trends(values, years)[:, order], cell_trends(values[:, order], years)
    )


@given(st.lists(st.lists(st.sampled_from([1e-9, 0.01, 0.04, 0.3, 1, np.nan]), min_size=1)))
def test_adjustment_by_blocks_is_scipys(blocks):
    blocks, tests = [np.array(each, "float32") for each in [[0.02], *blocks]], Discoveries()
    for block in blocks:
        tests.add(block)
    p = np.concatenate(blocks)
    adjusted, known = tests.adjusted(p, Serial()), ~np.isnan(p)
    np.testing.assert_allclose(adjusted[known], stats.false_discovery_control(p[known]), 1e-6)
    assert np.isnan(adjusted[~known]).all()


def test_missing_months_do_not_move_a_years_mean():
    random = np.random.default_rng(0)
    levels, season = random.normal(size=(6, 1, 3)), 10 * np.sin(np.arange(12) / 2)[:, None]
    whole = levels + season
    gappy = whole.copy()
    gappy[:3, :4, 1] = gappy[-1, 7:, 1] = gappy[2, 3:, 2] = np.nan
    expected = whole.mean(axis=1)
    expected[2, 2] = np.nan
    np.testing.assert_allclose(yearly_means(gappy), expected, atol=1e-7)
