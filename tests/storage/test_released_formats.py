"""Files that a release wrote. They are never made anew: a new format gets a folder of its own."""

import re
import shutil
import tomllib
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import zoo

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format-{number}") for number in (1, 2))
EVERY_MODEL = FORMAT_2 / "every-model"
PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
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


@pytest.mark.parametrize("name", [*PROJECT["entry-points"]["zoo.models"], "trend"])
def test_every_built_in_model_has_a_sample_that_maps_as_it_did(name):
    path = EVERY_MODEL / f"{name}.zoo"
    assert path.exists(), "Add a sample with: python tests/storage/make_samples.py"
    if name == "unet":
        pytest.importorskip("torch")
    rasters = [EVERY_MODEL / "predictors.tif", EVERY_MODEL / "forest_type.tif"]
    mapped = zoo.predict_raster(path, rasters, **{"dates": 2024} if name == "trend" else {})
    expected = pd.read_csv(path.with_suffix(".csv"))
    assert {"prediction", "lower", "upper", "dissimilarity"} <= set(expected)
    for band in expected:
        found = mapped[band].to_numpy().ravel()[::50]
        np.testing.assert_allclose(found, expected[band], rtol=1e-4, atol=1e-3, err_msg=band)


def test_a_dated_study_goes_on_from_its_folder(tmp_path):
    study = (FORMAT_2 / "dated-study").copy(tmp_path / "moved")
    totals, change = (pd.read_csv(study / name) for name in ("totals.csv", "change.csv"))
    # Only what the maps decide: a later release may give better intervals.
    columns = ["mapped_ha", "total"]
    np.testing.assert_allclose(zoo.totals(study)[columns], totals[columns], rtol=1e-3)
    np.testing.assert_allclose(zoo.change(study).table["change"], change["change"], rtol=1e-3)


def test_no_sample_holds_a_path_of_the_machine_that_made_it():
    texts = [ZipFile(path).read("manifest.json") for path in FORMAT_2.rglob("*.zoo")]
    texts += [path.read_bytes() for path in (FORMAT_2 / "dated-study").glob("*.*")]
    assert not [text for text in texts if re.search(rb"/(tmp|home|work|Users)/", text)]
