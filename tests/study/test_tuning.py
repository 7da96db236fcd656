import json
import subprocess
import sys
import time

import pandas as pd
import pytest
from helpers import linear_table, noise_table

import zoo

COLUMNS = {"target": "agb", "features": "a,b", "effort": "quick"}


@pytest.fixture
def table():
    X, y = linear_table(80)
    return X.assign(agb=y)


def test_a_killed_command_resumes_on_other_cores_without_running_a_trial_again(table, tmp_path):
    table.to_csv(tmp_path / "plots.csv")
    whole = zoo.tune(table, out=tmp_path / "whole", models="xgboost", trials=30, jobs=1, **COLUMNS)
    words = "-m zoo tune plots.csv --target agb --features a,b --effort quick --model xgboost"
    command = [sys.executable, *words.split(), "--trials", "30", "--out", "cut", "--jobs"]
    process, records = subprocess.Popen([*command, "1"], cwd=tmp_path), []
    while len(records) < 5 and process.poll() is None:
        time.sleep(0.02)
        records = list(tmp_path.glob("cut/trials/*.npz"))
    process.kill()
    assert process.wait() and not (tmp_path / "cut" / "best.json").exists()
    written = [record.stat().st_mtime_ns for record in records]

    result = subprocess.run(
        [*command, "2"], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    assert "30 trials" in result.stdout and "not run again" in result.stderr
    assert [record.stat().st_mtime_ns for record in records] == written
    for name in ("history.csv", "best.json", "convergence.png"):
        assert (tmp_path / "cut" / name).read_bytes() == (whole.folder / name).read_bytes()
    model = zoo.load(tmp_path / "cut" / "model.zoo")
    assert model.estimator_.best_params_ == whole.best["settings"]
    with pytest.raises(zoo.InputError, match="--overwrite"):
        zoo.tune(table, out=tmp_path / "cut", **COLUMNS)


def test_a_tuned_models_score_is_nested(table, tmp_path):
    options = {"models": "linear", "optimizer": "gjo", "trials": 6, **COLUMNS}
    study = zoo.run(table, out=tmp_path / "a", **options)
    assert len(pd.read_csv(study.folder / "history.csv")) == 6
    assert study.summary["settings"] == {"alpha": study.model.estimator_.best_estimator_.alpha}
    before = study.predictions.query("fold == 0")
    table.loc[before["row"], "agb"] += 9
    after = zoo.run(table, out=tmp_path / "b", **options).predictions.query("fold == 0")
    pd.testing.assert_frame_equal(before.drop(columns="observed"), after.drop(columns="observed"))


def test_selection_is_written_and_repeats_from_the_settings_file(tmp_path):
    X, noise = noise_table(80, 12)
    X.assign(agb=noise + 30 * X["f4"]).to_csv(tmp_path / "plots.csv", index=False)
    options = {**COLUMNS, "features": "f*", "models": "ols", "select": True}
    study = zoo.run(tmp_path / "plots.csv", out=tmp_path / "a", **options)
    scores = pd.read_csv(study.folder / "selection.csv")
    kept = json.loads((study.folder / "summary.json").read_text())["selected_features"]
    assert "f4" in kept and scores.query("chosen")["n_features"].item() == len(kept) < 6
    assert (study.folder / "selection.png").exists()
    assert zoo.fit(study.folder / "study.toml").estimator_.selected_ == kept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "ols"}, "nothing to tune in 'ols'"),
        ({"models": "linear,xgboost"}, "searches one model"),
        ({"optimizer": "jackal"}, "No optimizer is named 'jackal'"),
        ({"holdout": "a"}, "use up the --holdout"),
        ({"trials": 0}, "--trials cannot be 0"),
        ({"models": "hybrid", "params": {"recipe": "best"}}, "Choose 'default' or 'paper'"),
    ],
)
def test_a_refused_search_leaves_nothing(table, tmp_path, options, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.tune(table, out=tmp_path / "out", **COLUMNS, **options)
    assert not list(tmp_path.iterdir())
