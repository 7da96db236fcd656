import numpy as np
import pytest
from helpers import linear_table, models_of_tables

import zoo
from zoo.models.abilities import Bayesian
from zoo.models.parts import refit, simple_parts
from zoo.validation.splitters import Sample


def standard_errors(X, y, new):
    design, rows = (np.column_stack([np.ones(len(t)), t[["a", "b"]]]) for t in (X, new))
    variance = np.linalg.lstsq(design, y)[1][0] / (len(y) - 3)
    return np.sqrt(
        variance * np.einsum("ij,jk,ik->i", rows, np.linalg.inv(design.T @ design), rows)
    )


def test_the_spread_of_least_squares_is_its_standard_error():
    X, y = linear_table(200)
    model = zoo.Bootstrapped("ols", n_refits=300).fit(X, y)
    spread = model.predict_spread(X[:20])
    assert list(spread) == ["mean", "sd", "p5", "p50", "p95"]
    np.testing.assert_allclose(spread["sd"], standard_errors(X, y, X[:20]), rtol=0.2)
    each = np.array([refitted.predict(X[:20]) for refitted in model.refits_])
    expected = [each.mean(0), each.std(0, ddof=1), *np.percentile(each, [5, 50, 95], axis=0)]
    np.testing.assert_allclose(spread.T, expected, rtol=1e-4)
    bag = model.out_of_bag_
    assert np.mean((bag["p5"] <= y) & (y <= bag["p95"])) < 0.3  # it is no prediction interval


def test_copies_in_a_cluster_add_no_certainty():
    X, y = linear_table(100)
    copies = np.repeat(np.arange(100), 6)
    model = zoo.Bootstrapped("ols", n_refits=200).fit(
        X.iloc[copies].assign(_cluster=copies), y[copies]
    )
    np.testing.assert_allclose(model.predict_spread(X)["sd"], standard_errors(X, y, X), rtol=0.3)


@pytest.mark.parametrize("name", models_of_tables())
def test_a_refit_on_the_same_rows_is_the_model(name):
    X, y = linear_table(60)
    X = X.assign(_x=X["b"] * 1e3, _y=X["a"] * 1e3)
    model = zoo.create(name)
    model.set_params(**({"n_trials": 1} if "n_trials" in model.get_params() else {}))
    model = zoo.Calibrated(model, cv=zoo.KFold(2)).fit(X, y).estimator_
    marked = X.assign(_fold=zoo.KFold(2).assign(Sample.of(X)).labels[0])
    again = refit(simple_parts(model), marked, y)
    monte_carlo = 0.005 * y.std() if isinstance(model, Bayesian) else 0
    np.testing.assert_allclose(again.predict(X), model.predict(X), rtol=1e-5, atol=monte_carlo)


def test_its_map_is_its_table(scene, scene_options, landscape):
    plots = zoo.load_plots(scene / "plots.csv", **scene_options)
    fitted = zoo.Calibrated("lightgbm", cv=2).fit(plots.X, plots.y)
    model = zoo.Bootstrapped(fitted, n_refits=5).fit(plots.X, plots.y)
    mapped = zoo.predict_raster(model, scene_options["rasters"])
    cells = landscape.grid.cells(*landscape.plots[["x", "y"]].to_numpy().T)
    for band, expected in model.predict_spread(plots.X).items():
        np.testing.assert_allclose(mapped[band].to_numpy().ravel()[cells], expected, rtol=1e-5)
