import numpy as np
import pytest
from helpers import Counted, linear_table
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

import zoo
from zoo.runtime.threads import thread_budget
from zoo_optimizers import Ensemble, solve_weights


@given(st.integers(0, 1000), st.integers(1, 6), st.integers(1, 50))
def test_weights_lie_on_the_simplex_and_equal_members_get_equal_ones(seed, members, rows):
    random = np.random.default_rng(seed)
    errors = random.normal(size=(members, rows)) * 10 ** random.uniform(-3, 3, (members, 1))
    errors = np.vstack([errors, errors[:1]])
    weights = solve_weights(errors @ errors.T, rows)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert weights[0] == pytest.approx(weights[-1], abs=1e-6) or not weights[[0, -1]].all()


def test_weights_are_the_constrained_least_squares_and_shrink_on_small_samples():
    random = np.random.default_rng(0)
    errors = random.normal(size=(4, 500)) * [[1], [1.3], [1.6], [1]]
    errors[3] += 2 * errors[0]
    products = errors @ errors.T
    expected = minimize(
        lambda w: w @ products @ w / 500,
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    ).x
    np.testing.assert_allclose(solve_weights(products, 500, shrinkage=0), expected, atol=1e-5)
    few, many = (solve_weights(products, rows) for rows in (20, 100_000))
    assert few.std() < many.std() == pytest.approx(expected.std(), rel=1e-3)


def test_a_strangers_settings_are_tuned_and_the_blend_is_the_weighted_mean(tmp_path):
    X, y = linear_table(150, noise=0.5)
    y = y + 6 * np.sin(X["a"])
    members = {"near": KNeighborsRegressor(90), "line": "ols", "x": "xgboost", "l": "lightgbm"}
    model = Ensemble(members, spaces={"near": {"n_neighbors": (1, 90, "log")}}, n_trials=8).fit(
        X, y
    )
    assert model.best_params_["near"]["n_neighbors"] < 15
    assert model.weights_.sum() == pytest.approx(1) and model.weights_["line"] < 0.1
    assert len(model.history_) == 8 and model.history_["best"].is_monotonic_decreasing
    assert len(model._blend.merged[0]) == 2
    parts = [model.weights_[name] * each.predict(X) for name, each in model.members_.items()]
    np.testing.assert_allclose(model.predict(X), sum(parts), rtol=1e-7)
    zoo.save(model, tmp_path / "model.zoo")
    loaded = zoo.load(tmp_path / "model.zoo")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.weights_.equals(model.weights_) and loaded.history_.equals(model.history_)


def test_the_textbook_route_scores_what_a_voting_regressor_does():
    X, y = linear_table()
    members = {"line": LinearRegression(), "near": KNeighborsRegressor()}
    options = {"spaces": {"near": {"n_neighbors": (1, 9)}}, "cv": KFold(4), "n_trials": 8}
    model = Ensemble(members, shortcuts=False, **options).fit(X, y)
    for _, trial in model.history_.iterrows():
        voting = VotingRegressor(
            [*members.items()], weights=[*trial[["line.weight", "near.weight"]]]
        )
        voting.set_params(near__n_neighbors=trial["near.n_neighbors"])
        expected = cross_val_score(voting, X, y, cv=KFold(4), scoring="neg_root_mean_squared_error")
        assert trial["rmse"] == pytest.approx(-expected.mean())


def test_a_member_without_a_space_is_fitted_once_for_each_fold_and_one_that_fails_is_left_out():
    Counted.fits.clear()
    members = {"fixed": Counted(), "broken": Counted(fail_above=-1), "searched": "linear"}
    with thread_budget(1), pytest.warns(zoo.ZooWarning, match="'broken'"):
        model = Ensemble(members, n_trials=6, cv=3).fit(*linear_table())
    assert model.weights_["broken"] == 0 and len(Counted.fits) == 3 + 1


def test_the_effort_sets_the_trials_unless_they_are_given():
    X, y = linear_table(40)
    near = {"members": {"near": KNeighborsRegressor()}, "spaces": {"near": {"p": (1.0, 2.0)}}}
    for own, trials in [({"effort": "quick"}, 8), ({"effort": "thorough", "n_trials": 4}, 4)]:
        assert len(Ensemble(**near, **own, cv=2).fit(X, y).history_) == trials
    assert Ensemble().planned_search(X, y).search.n_trials == 24
