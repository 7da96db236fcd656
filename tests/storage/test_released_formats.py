"""Files that a release wrote. They are never made anew: a new format gets a folder of its own."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format-{number}") for number in (1, 2))
pytestmark = pytest.mark.filterwarnings("ignore:.*It was saved with")


@pytest.mark.parametrize(
    "path",
    sorted([*FORMAT_1.glob("*.zoo"), *FORMAT_2.glob("*.zoo")]),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_model_file_gives_what_it_gave(path):
    expected = pd.read_csv(path.with_name("expected.csv")).query("model == @path.stem")
    predicted = zoo.predict_table(path, FORMAT_1 / "simulated-plots.csv")[: len(expected)]
    columns = ["prediction", "lower", "upper"]
    if path.parent == FORMAT_2:
        taller = predicted.assign(height=predicted["height"] * 2)
        predicted = predicted.join(zoo.load(path).predict_applicability(taller))
        columns = list(expected.dropna(axis=1).columns.drop("model"))
    np.testing.assert_allclose(predicted[columns], expected[columns], rtol=1e-4, atol=1e-3)


def test_a_study_file_repeats_its_study(tmp_path):
    study = zoo.run(FORMAT_1 / "study.toml", out=tmp_path)
    expected = pd.read_csv(FORMAT_1 / "leaderboard.csv", index_col="model")
    assert study.summary["rmse"] == pytest.approx(expected["rmse"]["ols"])


def test_a_study_with_a_model_of_format_1_gets_totals(tmp_path, scene, scene_options):
    study = zoo.run(
        scene / "plots.csv", out=tmp_path, models="ols", effort="quick", **scene_options
    )
    shutil.copy(FORMAT_1 / "ols.zoo", tmp_path / "model.zoo")
    pd.testing.assert_frame_equal(zoo.totals(tmp_path), study.totals)


@pytest.mark.parametrize("name", ["resnet", "resnet-paper", "unet", "regional"])
def test_a_model_file_maps_as_it_did(name):
    if name == "unet":
        pytest.importorskip("torch")
    folder = FORMAT_2 / "with-rasters"
    expected = pd.read_csv(folder / "expected.csv").query("model == @name").dropna(axis=1)
    mapped = zoo.predict_raster(folder / f"{name}.zoo", folder / "simulated-bands.tif")
    for band in expected.columns.drop("model"):
        found = mapped[band].to_numpy().ravel()[::100]
        np.testing.assert_allclose(found, expected[band], rtol=1e-4, atol=1e-3)
