import numpy as np
import pandas as pd
import pytest
from helpers import linear_table
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from sklearn.model_selection import PredefinedSplit

import zoo
from zoo.uncertainty.nearest import Nearest


@given(st.integers(1, 400), st.integers(1, 25), st.integers(0, 70), st.integers(0, 99))
def test_the_nearest_distance_is_exact_in_any_company(n_points, width, n_rows, seed):
    random = np.random.default_rng(seed)
    mixing, scales = random.normal(size=(width, width)), random.uniform(0, 2, width)
    points, rows = (
        (500 + random.normal(size=(count, width)) @ mixing).astype("float32")
        for count in (n_points, n_rows)
    )
    nearest = Nearest(points, scales)
    found = nearest.distances(rows)
    expected = cdist(rows * scales, points * scales).min(axis=1)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(nearest.distances(rows[::-1])[::-1], found)
    assert not nearest.distances(points).any()


def test_the_nearest_distance_is_exact_among_very_many_plots_and_rows():
    random = np.random.default_rng(0)
    points, rows = (random.normal(size=(n, 2)).astype("float32") for n in (400_000, 270_000))
    found = Nearest(points, np.ones(2)).distances(rows)
    np.testing.assert_allclose(found, KDTree(points).query(rows)[0], atol=1e-5)


def test_it_follows_the_published_definition():
    X, y = linear_table(90)
    new, folds, weights = linear_table(50, seed=1)[0] * 1.5, np.arange(90) % 3, {"a": 3, "b": 0.5}
    model = zoo.Calibrated("ols", cv=PredefinedSplit(folds), applicability=weights).fit(X, y)

    plots, cells = (((t - X.mean()) / X.std() * pd.Series(weights)).to_numpy() for t in (X, new))
    among = np.where(folds[:, None] == folds, np.inf, cdist(plots, plots)) / pdist(plots).mean()
    low, high = np.percentile(among.min(axis=1), [25, 75])
    threshold = min(high + 1.5 * (high - low), among.min(axis=1).max())
    expected = cdist(cells, plots).min(axis=1) / pdist(plots).mean()

    found = model.predict_applicability(new)
    assert model.applicability_.threshold == pytest.approx(threshold, rel=1e-4)
    np.testing.assert_allclose(found["dissimilarity"], expected, rtol=1e-4)
    np.testing.assert_array_equal(found["applicable"], expected <= threshold)
    assert 0 < found["applicable"].mean() < 1


def test_a_feature_that_the_model_ignores_does_not_count():
    X, y = linear_table(200, noise=0.01)
    X["unused"] = np.random.default_rng(0).uniform(0, 10, 200)
    new = pd.DataFrame({"a": [5, 20], "b": 5, "unused": [20, 5]})
    learned, equal = (
        zoo.Calibrated("ols", applicability=weights).fit(X, y).predict_applicability(new)
        for weights in (True, dict.fromkeys(X, 1))
    )
    assert (list(learned["applicable"]), list(equal["applicable"])) == ([1, 0], [0, 0])


def test_unseen_classes_and_new_gaps_are_outside():
    X, y = linear_table(100)
    model = zoo.Calibrated("ols").fit(X.assign(soil=["clay", "sand"] * 50), y)
    new = pd.DataFrame({"a": [5, 5, np.nan], "b": 5, "soil": ["clay", "peat", "clay"]})
    found = model.predict_applicability(new)
    assert list(found["applicable"]) == [1, 0, 0]
    assert list(found["dissimilarity"].isna()) == [False, False, True]
