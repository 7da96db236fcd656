"""Conformance checks for plugin authors: `zoo.testing.check_model("my-model")` in one test."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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

from zoo.data.plots import Plots, load_plots
from zoo.data.simulation import Landscape, simulate_landscape
from zoo.mapping.rasters import predict_raster
from zoo.models.adapter import Model, adapt
from zoo.models.parts import simple_parts
from zoo.models.registry import create
from zoo.models.spatial import SpatialRegressor, is_spatial
from zoo.storage.model_file import load, save
from zoo.uncertainty.calibrated import Calibrated
from zoo.validation.folds import make_folds
from zoo.validation.loop import cross_validate


def check_model(model: Model) -> None:
    """Run every check on a registered name or an unfitted regressor. The first failure raises."""
    if is_spatial(adapt(model)):
        check_spatial(model)
    else:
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
    _check_folds(model, X, X["a"].to_numpy() + random.uniform(0, 30, len(X)))


def check_spatial(model: Model) -> None:
    """A spatial model leaks no label, keeps to its halo and stride, and does not spread nodata."""
    with _simulated_plots() as (_, _, plots):
        _check_folds(model, plots.X, plots.y.to_numpy())
        fitted = _seeded(model).fit(plots.X, plots.y)
    part = simple_parts(fitted)[0].model
    if not isinstance(part, SpatialRegressor):
        return
    margin = -(-part.halo // part.stride) * part.stride
    side, core = 2 * margin + 4 * part.stride, slice(margin, -margin or None)
    rows = np.random.default_rng(0).integers(len(plots.X), size=(2 * side, 2 * side))
    values = plots.X[list(part.schema_.features)].to_numpy(np.float32).T[None, :, rows]
    values[..., margin + 1, margin + 1] = np.nan
    whole = part.predict_block(values)[0]
    assert np.isfinite(whole[margin + 2 :, margin + 2 :]).all(), "nodata spreads"
    for start in (0, part.stride):
        cut = slice(start, start + side)
        block = part.predict_block(values[..., cut, cut].copy())[0]
        assert_allclose(
            block[core, core],
            whole[cut, cut][core, core],
            atol=1e-5 * plots.y.std(),
            rtol=1e-6,
            err_msg="the halo or the stride is too small, so a map would have seams",
        )


def _check_folds(model: Model, X: pd.DataFrame, y: np.ndarray) -> None:
    folds, models = make_folds(3, X, y), {"model": _seeded(model)}
    _, test = folds.splits[0]
    changed = y.copy()
    changed[test] += 500
    before, after = (
        cross_validate(models, X, target, folds).require_any().predictions["model"]["prediction"]
        for target in (y, changed)
    )
    assert_allclose(after[test], before[test], rtol=1e-9, err_msg="state outlives a fit, or a seed")


@contextmanager
def _simulated_plots() -> Iterator[tuple[Landscape, list[Path], Plots]]:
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
        yield landscape, rasters, plots


def check_file_and_map(model: Model) -> None:
    """With intervals, and after saving and loading, its map equals its predictions for plots."""
    with _simulated_plots() as (landscape, rasters, plots):
        folder, facts = rasters[0].parent, {"group": "forest_type"}
        fitted = Calibrated(_seeded(model), cv=3, metadata=facts).fit(plots.X, plots.y)
        save(fitted, folder / "model.zoo")
        loaded = load(folder / "model.zoo", trust=[] if isinstance(model, str) else [type(model)])
        mapped = predict_raster(loaded, rasters[::-1])
        intervals = fitted.predict_interval(plots.X)
    cells = landscape.grid.cells(*landscape.plots[["x", "y"]].to_numpy().T)
    for band, expected in intervals.items():
        actual = mapped[band].to_numpy().ravel()[cells]
        assert_allclose(actual, expected, rtol=1e-5, atol=1e-4, err_msg=f"the map's {band} differs")


def _seeded(model: Model) -> Any:
    adapted = adapt(model)
    seeds = [name for name in adapted.get_params() if name.rpartition("__")[2] == "random_state"]
    return adapted.set_params(**dict.fromkeys(seeds, 0))
