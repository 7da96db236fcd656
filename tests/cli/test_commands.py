import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import linear_table, read_tif

import zoo
from zoo.cli import main
from zoo.cli.completion import FOLD_SCHEMES
from zoo.runtime.errors import listing
from zoo.validation.folds import splitter_named


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in a scratch folder, and gives its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["zoo", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def inputs(scene):
    return [scene / "plots.csv", "--rasters", scene / "predictors.tif", "--crs", "EPSG:32633"]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("lea", ["leaderboard"]),
        ("run --models random", ["random-forest"]),
        ("fit --models ols,light", ["ols,lightgbm"]),
        ("tune --optimizer g", ["gjo", "gp", "grid"]),
        ("run --effort ", ["quick", "standard", "thorough"]),
        ("run --cv k", ["knndm", "kfold"]),
        ("run --rasters ", []),  # the shell then offers files
    ],
)
def test_the_shell_completes(cli, monkeypatch, typed, offered):
    monkeypatch.setenv("_ZOO_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"zoo {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split(" "))))
    assert cli()[1].split() == offered


def test_completion_offers_the_fold_schemes_that_there_are():
    with pytest.raises(zoo.InputError) as error:
        splitter_named("?")
    assert str(error.value).endswith(f"from: {listing(FOLD_SCHEMES)}.")


@pytest.mark.parametrize("words", [["--help"], ["models"], ["run", "--help"]])
def test_help_and_listing_import_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "zoo", *words]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "pandas", "sklearn", "rasterio"}


def test_models_lists_the_example_plugin(cli):
    status, out, _ = cli("models")
    assert status == 0 and "zoo-example" in out and "UNAVAILABLE" not in out


def test_the_demo_is_honest_about_its_simulated_truth(tmp_path):
    result = zoo.demo(tmp_path)
    assert result.study.summary["rmse"] == pytest.approx(result.true_rmse, rel=0.2)
    assert 0.86 < result.true_coverage < 0.94


def test_extract_fit_and_predict_agree(cli, inputs, scene, landscape):
    assert cli("extract", *inputs, "--out", "table.csv")[0] == 0
    fitted = cli("fit", *inputs, "--target", "agb", "--model", "xgboost", "--set", "max_depth=2")
    assert fitted[0] == 0 and zoo.load("model.zoo").estimator.max_depth == 2
    assert cli("predict", "model.zoo", "table.csv", "--out", "rows.csv")[0] == 0
    assert cli("predict", "model.zoo", scene / "predictors.tif", "--out", "map.tif")[0] == 0
    rows = pd.read_csv("rows.csv")
    pd.testing.assert_frame_equal(rows.iloc[:, :-3], pd.read_csv("table.csv"))
    pixels = read_tif("map.tif")[:3].reshape(3, -1)[:, landscape.grid.cells(rows["x"], rows["y"])]
    np.testing.assert_allclose(pixels.T, rows[["prediction", "lower", "upper"]], rtol=1e-6)

    status, _, error = cli("predict", "model.zoo", scene / "mask.tif", "--out", "other.tif")
    assert status == 2 and "No band is named 'red'" in error and "Add the raster" in error
    assert cli("predict", "model.zoo", "table.csv", "--out", "table.csv", "--overwrite")[0] == 2


def test_the_leaderboard_takes_a_plugin_and_names_its_folds(cli, inputs):
    words = ["--target", "AGB", "--models", "example,ols", "--cv", "blocks", "--out", "board.csv"]
    status, out, error = cli("leaderboard", *inputs, *words, "--quiet")
    assert (status, error) == (0, "") and "spatial blocks" in out
    assert set(pd.read_csv("board.csv")["model"]) == {"example", "ols", "mean", "coordinates"}


def test_an_alarm_is_the_first_line_and_markup_stays_text(cli):
    X, y = linear_table(60)
    X.assign(**{"[red]$x^": y, "$agb^$": y}).to_csv("t.csv", index=False)
    status, out, _ = cli("run", "t.csv", "--target", "$agb^$", "--exclude", "b", "--models", "ols")
    assert status == 0 and out.startswith("WARNING: The feature '[red]$x^' alone gives the target")


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["--target", "agb", "--crs", "EPSG:0"], "Give an EPSG code"),
        (["--target", "agb", "--crs", "EPSG:32610"], "No plot of"),
        (["--target", "agb", "--features", "red,blue"], "Choose from: 'red', 'nir'"),
        (["--target", "biomass"], "Choose from: 'plot'"),
        (["--target", "agb", "--effort", "low"], "'quick', 'standard' or 'thorough'"),
        (["--target", "agb", "--set", "depth"], "KEY=VALUE"),
        (["--target", "agb", "--model", "xgboost", "--set", "max_depth=-3"], "Check --set"),
        (["--target", "agb", "--model", "linear", "--set", "alpha=-1"], "0 or more"),
        ([], "--target"),
    ],
)
def test_bad_input_gets_status_2_and_the_remedy(cli, inputs, tmp_path, words, remedy):
    status, out, error = cli("run", *inputs, *words)
    assert (status, out) == (2, "") and remedy in error
    assert not list(tmp_path.iterdir())


def test_a_table_named_in_a_settings_file_is_never_replaced(cli, tmp_path):
    X, y = linear_table(60)
    X.assign(y=y).to_csv("t.csv", index=False)
    (tmp_path / "s.toml").write_text('plots = "t.csv"\ntarget = "y"\nfeatures = ["a"]')
    status, _, error = cli("leaderboard", "s.toml", "--out", "t.csv", "--overwrite")
    assert status == 2 and "also an input" in error and len(pd.read_csv("t.csv")) == 60
