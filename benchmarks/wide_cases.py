"""What wide.py times. A command's case also stands for the one public function behind it."""

from collections.abc import Callable
from functools import cache, partial
from io import BytesIO

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from wide_inputs import BANDS, CRS, Size, make, plots_of

import zoo
from zoo.data.tables import Table

_RASTERS = "land/predictors.tif"
_PLOTS = f"land/plots.csv --target agb --unit Mg/ha --crs {CRS} --rasters {_RASTERS}"
_QUICK = f"{_PLOTS} --effort quick"
_MASKED = f"{_QUICK} --mask land/mask.tif"

# These take no input, so they have one size.
STARTS = {"help": "--help", "models": "models", "demo": "demo demo"}
# A word that starts with an input's name, or with another case's output, has that made first.
COMMANDS = {
    "run": f"run {_MASKED} --out auto-study",
    "run-lightgbm": f"run {_MASKED} --model lightgbm --out study",
    "run-dry": f"run {_MASKED} --dry-run --out unused",
    "run-dated": f"run years/plots.csv --target agb --unit Mg/ha --crs {CRS} --time year "
    "--rasters years/predictors_{year}.tif --model linear --effort quick --out annual",
    "fit": f"fit {_QUICK} --out fitted.zoo",
    "leaderboard": f"leaderboard {_QUICK} --models linear,lightgbm",
    "tune": f"tune {_QUICK} --model lightgbm --trials 7 --out tuning",
    "predict-bare": f"predict bare.zoo {_RASTERS} --out bare.tif",
    "predict": f"predict lightgbm.zoo {_RASTERS} --out map.tif",
    "predict-auto": f"predict auto.zoo {_RASTERS} --out auto.tif",
    "predict-table": "predict lightgbm.zoo rows.csv --out predicted.csv",
    "predict-dry": f"predict lightgbm.zoo {_RASTERS} --dry-run --out unused.tif",
    "extract": f"extract points.csv --crs {CRS} --rasters {_RASTERS} --out extracted.csv",
    "explain": "explain study --out explained",
    "sensitivity": "sensitivity study --out sensitive",
    "bootstrap": "bootstrap study --refits 11 --out resampled",
    "totals": "totals study --zones land/forest_type.tif --out totals.csv",
    "validate": "validate study/map.tif land/truth.tif --out validated",
    "change": "change annual --cover years/cover_{year}.tif --out changed",
    "trend": "trend years/truth_{year}.tif --out trend.tif",
    "prepare-align": "prepare align years/truth_{year}.tif years/cover_{year}.tif "
    "--like years/districts.tif --out cube.nc",
    "prepare-composite": "prepare composite years/predictors_*.tif --out composite.tif",
    "prepare-gedi": "prepare gedi shots.h5 --out shots.csv",
    "prepare-indices": f"prepare indices {_RASTERS} --indices NDVI,NDMI --out indices.tif",
    "prepare-landsat": "prepare landsat landsat --out landsat.tif",
    "prepare-mask": "prepare mask land/forest_type.tif --keep 1,2 --out kept.tif",
    "prepare-oco2": "prepare oco2 lite --out soundings.csv",
    "prepare-plots": "prepare plots trees.csv --area 0.1ha --out labels.csv",
    "prepare-sar": "prepare sar radar --lee 5 --out radar.tif",
    "prepare-sentinel2": "prepare sentinel2 sentinel2 --bands red,nir,swir1 --offset -1000 "
    "--out sentinel2.tif",
    "prepare-terrain": f"prepare terrain {_RASTERS} --band elevation --out terrain.tif",
    "prepare-texture": f"prepare texture {_RASTERS} --bands nir --out texture.tif",
}

type Work = Callable[[], object]


def functions(size: Size) -> dict[str, Callable[[], tuple[Work, Work | None]]]:
    """For each case, what gets it ready: that gives our call, and a plain one of the same job."""
    X, y = plots_of(size)
    bands, random = X[BANDS], np.random.default_rng(0)
    plain = LGBMRegressor(verbose=-1, n_jobs=1)
    booster = cache(lambda: clone(plain).fit(bands, y))
    rows = cache(lambda: pd.read_csv(make("rows.csv", size)))
    model = cache(lambda: zoo.load(make("lightgbm.zoo", size)))
    observed = random.gamma(2, 80, size.rows)
    predicted = observed + random.normal(0, 30, size.rows)
    held_out = pd.DataFrame({"row": range(len(y)), "fold": np.arange(len(y)) % 5, "observed": y})
    held_out["prediction"] = y + random.normal(0, 30, len(y))
    held_out["lower"], held_out["upper"] = held_out["prediction"] - 50, held_out["prediction"] + 50

    def fitted(estimator: object) -> Callable:
        return lambda: (lambda: estimator.fit(X, y), None)

    def alone(function: Callable, *arguments: object, **options: object) -> Callable:
        return lambda: (partial(function, *arguments, **options), None)

    def reading() -> tuple[Work, Work]:
        path = make("rows.csv", size)
        return partial(Table.read, path), partial(pd.read_csv, path)

    def compiled() -> tuple[Work, Work]:
        trees, cells = booster(), rows()[BANDS]
        return lambda: zoo.compile_trees(trees).predict(cells), partial(trees.predict, cells)

    def shap() -> tuple[Work, Work]:
        trees = booster()
        return (
            partial(zoo.shap_values, trees, bands, most_rows=len(y)),
            partial(trees.predict, bands, pred_contrib=True),
        )

    def harvest() -> tuple[Work, None]:
        trees = pd.read_csv(make("trees.csv", size), nrows=size.plots)
        mass = 0.06 * trees["wood_density"] * trees["dbh"] ** 2 * trees["height"]
        felled = trees.assign(agb_kg=mass * random.lognormal(0, 0.2, len(trees)))
        return partial(zoo.fit_allometry, felled), None

    def figures() -> tuple[Work, None]:
        found, values = zoo.diagnose(held_out, X), zoo.shap_values(booster(), bands)
        drawings = [
            partial(zoo.plot_observed_predicted, held_out, "simulated"),
            partial(zoo.plot_variogram, found),
            partial(zoo.plot_shap_beeswarm, values),
        ]
        return lambda: [draw().savefig(BytesIO()) for draw in drawings], None

    def folds() -> tuple[Work, None]:
        places = pd.DataFrame({"_x": rows()["x"], "_y": rows()["y"]})[: size.rows // 7]
        schemes = zoo.KNNDM(5, crs=CRS), zoo.SpatialBlocks(), zoo.KFold(5)
        return lambda: [list(scheme.split(places)) for scheme in schemes], None

    def saliency() -> tuple[Work, None]:
        return partial(
            zoo.saliency, zoo.create("resnet", effort="quick").fit(bands, y), bands
        ), None

    return {
        "read-table": reading,
        "load_plots": lambda: (
            partial(zoo.load_plots, make("rows.csv", size), target="agb", features=BANDS, crs=CRS),
            reading()[1],
        ),
        "compile_trees": compiled,
        "predict_interval": lambda: (partial(model().predict_interval, rows()[BANDS]), None),
        "save-and-load": lambda: (
            partial(lambda m: (zoo.save(m, "x.zoo", overwrite=True), zoo.load("x.zoo")), model()),
            None,
        ),
        "folds": folds,
        "zoo.leaderboard": lambda: (
            partial(zoo.leaderboard, [plain], bands, y, cv=5),
            partial(cross_val_predict, plain, bands, y, cv=5),
        ),
        "Calibrated": fitted(zoo.Calibrated("lightgbm", cv=5, crs=CRS)),
        "Tuned": fitted(zoo.Tuned("lightgbm", n_trials=5, cv=3)),
        "Selected": fitted(zoo.Selected("linear")),
        "BestOf": fitted(zoo.BestOf(["linear", "lightgbm"], cv=3)),
        "Bootstrapped": fitted(zoo.Bootstrapped("linear", n_refits=31)),
        "Trended": alone(zoo.Trended("linear").fit, X.assign(_time=2011 + X.index % 13), y),
        "shap_values": shap,
        "saliency": saliency,
        "perturb": alone(zoo.perturb, "linear", bands, y, cv=5),
        "compare_feature_sets": alone(
            zoo.compare_feature_sets, "linear", bands, y, {"optical": "red,nir", "radar": "vh"}
        ),
        "diagnose": alone(zoo.diagnose, held_out, X),
        "morans_i": alone(zoo.morans_i, X[["_x", "_y"]].to_numpy(), y),
        "scores": alone(zoo.scores, observed, predicted),
        "score_intervals": alone(zoo.score_intervals, observed, predicted),
        "fit_allometry": harvest,
        "figures": figures,
    }
