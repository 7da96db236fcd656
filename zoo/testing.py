"""Conformance checks for plugin authors: `zoo.testing.check_model("my-model")` in one test."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from zoo.data.plots import load_plots
from zoo.data.simulation import simulate_landscape
from zoo.mapping.rasters import predict_raster
from zoo.models.adapter import Model, adapt
from zoo.models.registry import create
from zoo.storage.model_file import load, save
from zoo.uncertainty.calibrated import Calibrated
from zoo.validation.folds import make_folds
from zoo.validation.loop import cross_validate


def check_model(model: Model) -> None:
    """Run every check on a registered name or an unfitted regressor. The first failure raises."""
    check_scikit_learn(model)
    check_no_leak(model)
    check_file_and_map(model)


def check_scikit_learn(model: Model) -> None:
    """It passes `check_estimator`, and works in a Pipeline under GridSearchCV."""
    estimator = create(model) if isinstance(model, str) else model
    check_estimator(estimator, on_skip=None)
    X = np.random.default_rng(0).normal(size=(60, 2))
    pipeline = Pipeline([("scale", StandardScaler()), ("model", clone(estimator))])
    search = GridSearchCV(pipeline, {"scale__with_mean": [True, False]}, cv=2, error_score="raise")
    assert np.isfinite(search.fit(X, X.sum(axis=1)).predict(X)).all(), "it predicts NaN"


def check_no_leak(model: Model) -> None:
    """A seed gives one result, and a fold's predictions do not depend on its own targets."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(0, 100, (60, 4)), columns=["a", "b", "_x", "_y"])
    y = X["a"].to_numpy() + random.uniform(0, 30, len(X))
    folds, models = make_folds(3, X, y), {"model": _seeded(model)}
    _, test = folds.splits[0]
    changed = y.copy()
    changed[test] += 500
    before, after = (
        cross_validate(models, X, target, folds).require_any().predictions["model"]["prediction"]
        for target in (y, changed)
    )
    assert_allclose(after[test], before[test], rtol=1e-9, err_msg="state outlives a fit, or a seed")


def check_file_and_map(model: Model) -> None:
    """With intervals, and after saving and loading, its map equals its predictions for plots."""
    landscape = simulate_landscape(size=48, n_plots=60)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        landscape.write(folder)
        rasters = [folder / "predictors.tif", folder / "forest_type.tif"]
        plots = load_plots(
            folder / "plots.csv",
            target="agb",
            crs=landscape.grid.crs,
            rasters=rasters,
            categorical="forest_type",
            group="forest_type",
        )
        facts = {"group": "forest_type"}
        fitted = Calibrated(_seeded(model), cv=3, metadata=facts).fit(plots.X, plots.y)
        save(fitted, folder / "model.zoo")
        loaded = load(folder / "model.zoo", trust=[] if isinstance(model, str) else [type(model)])
        mapped = predict_raster(loaded, rasters[::-1])
    cells = landscape.grid.cells(*landscape.plots[["x", "y"]].to_numpy().T)
    for band, expected in fitted.predict_interval(plots.X).items():
        actual = mapped[band].to_numpy().ravel()[cells]
        assert_allclose(actual, expected, rtol=1e-5, atol=1e-4, err_msg=f"the map's {band} differs")


def _seeded(model: Model) -> Any:
    adapted = adapt(model)
    seeds = [name for name in adapted.get_params() if name.rpartition("__")[2] == "random_state"]
    return adapted.set_params(**dict.fromkeys(seeds, 0))
