import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import rasterio
from helpers import linear_table

import zoo


@pytest.fixture(scope="module")
def study(scene, scene_options, tmp_path_factory):
    options = {"models": "lightgbm", "effort": "quick", "group": "forest_type", "unit": "Mg/ha"}
    out = tmp_path_factory.mktemp("analyses") / "study"
    return zoo.run(scene / "plots.csv", out=out, **scene_options, **options)


def command(*words):
    done = subprocess.run(
        [sys.executable, "-m", "zoo", *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_explain(study):
    assert "mean |SHAP|" in command("explain", study.folder).stdout
    folder = study.folder / "explanation"
    table = pd.read_csv(folder / "shap.csv", index_col="row")
    np.testing.assert_allclose(table.pop("prediction"), study.model.predict(study.plan.plots.X))
    np.testing.assert_allclose(table.sum(axis=1), study.model.predict(study.plan.plots.X))
    assert set(pd.read_csv(folder / "importance.csv")["group"]) == {"all", "1", "2", "3"}
    assert len([*folder.glob("*.png")]) == 6


def test_sensitivity(study):
    sets = ["--feature-set", "optical=red,nir,swir*", "--feature-set", "radar=vh"]
    assert "(projected)" in command("sensitivity", study.folder, *sets).stdout
    folder = study.folder / "sensitivity"
    table, board = (pd.read_csv(folder / f"{name}.csv") for name in ("sensitivity", "feature-sets"))
    assert table["rmse"][0] == pytest.approx(study.summary["rmse"])
    by_set = board.set_index("feature_set")
    assert dict(by_set["n_features"]) == {"all features": 6, "optical": 3, "radar": 1}
    assert by_set["rmse"]["all features"] == pytest.approx(study.summary["rmse"])


def test_bootstrap(study):
    assert "no prediction interval" in command("bootstrap", study.folder, "--refits", 30).stdout
    summary = json.loads((study.folder / "bootstrap/bootstrap.json").read_text())
    assert summary["refit_coverage"] < summary["conformal_coverage"] == study.summary["coverage"]
    with rasterio.open(study.folder / "bootstrap/bootstrap.tif") as dataset:
        assert dataset.descriptions == ("mean", "sd", "p5", "p50", "p95")


def test_totals(study, scene, tmp_path):
    zones = ["--zones", scene / "forest_type.tif", "--carbon-fraction", 0.47]
    assert "CO₂e" in command("totals", study.folder, *zones, "--out", tmp_path / "t.csv").stdout
    table = pd.read_csv(tmp_path / "t.csv")
    assert table["total"][0] == pytest.approx(table["total"][1:].sum())
    assert table["total_upper"][0] == pytest.approx(study.summary["total_upper"])


def test_validate_warns_of_the_training_plots(study, scene, tmp_path):
    plots = [scene / "plots.csv", "--target", "agb", "--crs", "EPSG:32633"]
    done = command("validate", study.folder, *plots, "--out", tmp_path)
    assert "flatter" in done.stderr and "limits of agreement" in done.stdout
    assert json.loads((tmp_path / "validation.json").read_text())["rmse"] < study.summary["rmse"]


def test_overwriting_a_study_removes_its_analyses_and_nothing_else(tmp_path):
    X, y = linear_table(40)
    options = {
        "target": "y",
        "features": "a,b",
        "group": "kind",
        "models": "ols",
        "effort": "quick",
    }
    table = X.assign(y=y, kind=["all", "some"] * 20)
    found = zoo.explain(zoo.run(table, out=tmp_path, **options), out=tmp_path / "explanation")
    assert set(found.importance["group"]) == {"all", "all (group)", "some"}
    (tmp_path / "explanation/mine.txt").touch()
    zoo.run(table, out=tmp_path, overwrite=True, **options)
    assert [path.name for path in (tmp_path / "explanation").iterdir()] == ["mine.txt"]
