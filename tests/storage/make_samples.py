"""Write the samples that today's format still lacks. Those that exist are never made anew.

python tests/storage/make_samples.py
"""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

import zoo
from zoo.models.registry import distribution_of, registered
from zoo.storage.model_file import FORMAT

SAMPLES = Path(__file__).resolve().with_name(f"format-{FORMAT}")
OPTIONS = {"target": "agb", "unit": "Mg/ha", "crs": "EPSG:32633", "effort": "quick"}
FEW_TREES, FEW_TRIALS = {"n_estimators": 8}, {"n_trials": 2}
SMALL = {
    **dict.fromkeys(["random-forest", "extra-trees", "adaboost", "spatial-boosting"], FEW_TREES),
    **dict.fromkeys(["xgboost", "lightgbm", "catboost"], FEW_TREES),
    **dict.fromkeys(["auto", "hybrid", "xgboost-bo"], FEW_TRIALS),
    "ensemble": {"members": ["linear", "adaboost"], **FEW_TRIALS},
    "bhm": {"chains": 2, "draws": 50, "doublings": None},
    "resnet": {"width": 8, "members": 2, "epochs": 5},
    "unet": {"width": 4, "levels": 1, "epochs": 3},
    "regional": {"estimator": "linear", "min_plots": 8},
}
NOT_KEPT = ("*.html", "*.png")  # no command reads them


def built_in() -> list[str]:
    return [k for k, (entry, *_) in registered().items() if distribution_of(entry) == "carbon-zoo"]


def models(folder: Path) -> None:
    rasters = [folder / "predictors.tif", folder / "forest_type.tif"]
    if not folder.exists():
        folder.mkdir(parents=True)
        zoo.simulate_landscape(size=24, n_plots=30).write(folder)
        for name in ("mask.tif", "truth.tif"):
            (folder / name).unlink()
    for name in (*built_in(), "trend"):
        if (path := folder / f"{name}.zoo").exists():
            continue
        plots, dates = pd.read_csv(folder / "plots.csv"), {}
        own = {"models": name, "rasters": rasters, "params": SMALL.get(name, {})}
        if name in ("bhm", "regional"):
            own["group"] = "forest_type"
        if name == "trend":
            years = plots.index % 10
            plots = zoo.extract(plots, rasters, crs=OPTIONS["crs"]).drop(columns=["plot", "forest"])
            plots = plots.assign(year=2010 + years, agb=plots["agb"] + 8 * years)
            own = {"models": "lightgbm", "params": FEW_TREES, "time": "year", "trend": True}
            own["exclude"], dates = "x,y", {"dates": 2024}
        zoo.fit(plots, out=path, categorical="forest_type", **own, **OPTIONS)
        bands = zoo.predict_raster(path, rasters, **dates)
        cells = pd.DataFrame({band: bands[band].to_numpy().ravel()[::50] for band in bands})
        cells.to_csv(path.with_suffix(".csv"), index=False, float_format="%.7g")


def dated_study(folder: Path) -> None:
    if folder.exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        inputs = zoo.simulate_years(Path(scratch, "inputs"), (2016, 2020), size=18, n_plots=25)
        study = zoo.run(
            inputs / "plots.csv",
            rasters=inputs / "predictors_{year}.tif",
            time="year",
            models="ols",
            refits=10,
            out=Path(scratch, "study"),
            **OPTIONS,
        ).folder
        shutil.copytree(study, folder, ignore=shutil.ignore_patterns(*NOT_KEPT, ".*"))
        unused = shutil.ignore_patterns("truth*", "cover*", "districts*", ".*")
        shutil.copytree(inputs, folder / "inputs", ignore=unused)
        for path in (folder / "study.toml", folder / "summary.json"):
            text = path.read_text().replace(str(study), ".")
            path.write_text(text.replace(f"{scratch}/", ""))


if __name__ == "__main__":
    models(SAMPLES / "every-model")
    dated_study(SAMPLES / "dated-study")
