import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from helpers import linear_table, read_tif, write_tif

import zoo
from zoo.study.plan import Plan

FAST = {"models": ["linear", "lightgbm"], "effort": "quick", "jobs": 1}


@pytest.fixture(scope="module")
def study(scene, scene_options, tmp_path_factory):
    out = tmp_path_factory.mktemp("study") / "out"
    return zoo.run(scene / "plots.csv", out=out, mask=scene / "mask.tif", **scene_options, **FAST)


def table_of(rows=60):
    X, y = linear_table(rows)
    return X.assign(agb=y)


def run_table(table, out, **options):
    return zoo.run(table, **{"target": "agb", "features": "a,b", "out": out, **FAST, **options})


def test_the_folder_is_whole_and_agrees_with_itself(study, landscape):
    assert {path.name for path in study.folder.iterdir()} == {
        *["study.toml", "leaderboard.csv", "predictions.csv", "dropped.csv", "summary.json"],
        *["model.zoo", "map.tif", "map.png", "observed-predicted.png", "report.html"],
        *["totals.csv", "diagnostics.csv", "importance.csv", "sensitivity.csv"],
    }
    summary = json.loads((study.folder / "summary.json").read_text())
    predictions = pd.read_csv(study.folder / "predictions.csv")
    board = pd.read_csv(study.folder / "leaderboard.csv", index_col="model")
    assert list(predictions) == ["row", "fold", "observed", "prediction", "lower", "upper"]
    assert list(predictions["observed"]) == list(landscape.plots["agb"][predictions["row"]])
    rmse = np.sqrt(np.mean((predictions["prediction"] - predictions["observed"]) ** 2))
    assert summary["rmse"] == pytest.approx(rmse) == board["rmse"][summary["scored_as"]]
    held = predictions["observed"].between(predictions["lower"], predictions["upper"])
    assert summary["coverage"] == held.mean()
    assert set(board.index) == {"best-of", "linear", "lightgbm", "mean", "coordinates"}
    assert summary["model"] == board["rmse"][["linear", "lightgbm"]].idxmin()
    assert (summary["n_plots"], summary["alarms"], len(summary["input_hashes"])) == (150, [], 4)


def test_plots_that_are_saved_during_the_run_do_not_cost_its_results(tmp_path, monkeypatch):
    table_of().to_csv(path := tmp_path / "plots.csv", index=False)
    read, fit = path.read_bytes(), Plan.fit

    def edit_and_fit(plan):
        table_of(70).to_csv(path, index=False)
        return fit(plan)

    monkeypatch.setattr(Plan, "fit", edit_and_fit)
    summary = run_table(path, tmp_path / "out", models="ols").summary
    assert summary["n_plots"] == 60
    assert [*summary["input_hashes"].values()] == [hashlib.sha256(read).hexdigest()]


def test_a_notebook_shows_the_headline_the_map_and_the_tables(study):
    html = study._repr_html_()
    assert f"R² {study.summary['r2']:.3f}" in html and "Total over" in html
    assert html.count("<img") == 1 and "<th>total_upper</th>" in html
    assert len(repr(study)) < 400


def test_the_map_is_as_good_as_reported(study, landscape):
    prediction, lower, upper, _, _ = read_tif(study.folder / "map.tif")
    np.testing.assert_array_equal(np.isnan(prediction), np.isnan(landscape.truth))
    forest = np.isfinite(landscape.truth)
    true_rmse = np.sqrt(np.nanmean((prediction - landscape.truth) ** 2))
    assert study.summary["rmse"] == pytest.approx(true_rmse, rel=0.25)
    assert 0.83 < ((lower <= landscape.truth) & (landscape.truth <= upper))[forest].mean() < 0.97


def test_the_settings_file_repeats_the_study_on_other_cores(study, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.runtime.tasks.SECONDS_BEFORE_PROCESSES", 0)
    again = zoo.run(study.folder / "study.toml", out=tmp_path, jobs=2)
    for name in {path.name for path in study.folder.iterdir()} - {"study.toml", "model.zoo"}:
        assert (again.folder / name).read_bytes() == (study.folder / name).read_bytes(), name
    with pytest.raises(zoo.InputError, match="--overwrite"):
        zoo.run(study.folder / "study.toml")


def test_fit_and_leaderboard_give_what_run_does(study, scene_options):
    settings = study.folder / "study.toml"
    mapped = zoo.predict_raster(zoo.fit(settings), scene_options["rasters"][::-1]).to_dataarray()
    expected = read_tif(study.folder / "map.tif")
    np.testing.assert_array_equal(np.where(np.isnan(expected), np.nan, mapped), expected)
    singles = study.leaderboard.query("model != 'best-of'").reset_index(drop=True)
    own = singles.columns.drop(["test", "p", "p_holm", "tied_with_best"])  # those need all rows
    pd.testing.assert_frame_equal(zoo.score_models(settings)[own], singles[own])


def test_a_folds_own_targets_change_neither_its_predictions_nor_its_intervals(tmp_path):
    table = table_of(100)
    before = run_table(table, tmp_path / "a").predictions.query("fold == 0")
    table.loc[before["row"], "agb"] = np.linspace(500, 0, len(before))
    with pytest.warns(zoo.ZooWarning):
        after = run_table(table, tmp_path / "b").predictions.query("fold == 0")
    pd.testing.assert_frame_equal(before.drop(columns="observed"), after.drop(columns="observed"))


@pytest.mark.parametrize(
    ("options", "scheme", "tests"),
    [
        ({"cv": "kfold", "folds": 3, "repeats": 2}, "random k-fold, 2 repeats (3 folds)", 120),
        ({"cv": "groups", "group": "zone"}, "groups held out (4 folds; 5 asked", 60),
        ({"cv": "year", "time": "year"}, "leave one year out (2 folds)", 60),
        ({"cv": "loo", "cluster": "zone"}, "leave one cluster out (4 folds)", 60),
        ({"holdout": "test"}, "holdout from column test (20 test plots)", 20),
        ({"fold_column": "zone"}, "folds from column zone (4 folds)", 60),
    ],
)
def test_every_scheme_runs_and_is_named(tmp_path, options, scheme, tests):
    table = table_of().assign(
        zone=list("nesw") * 15, year=[2019, 2020] * 30, test=["yes", "no", "no"] * 20
    )
    study = run_table(table, tmp_path, **options, models=["ols", "linear"])
    assert study.summary["cv"].startswith(scheme)
    assert len(study.predictions) == tests and study.summary["r2"] > 0.9
    assert set(study.leaderboard["n"]) == {min(tests, 60)}


def test_scores_describe_what_is_inside_the_mask(tmp_path, scene, scene_options, landscape):
    west = write_tif(tmp_path / "west.tif", (np.indices((96, 96))[1] < 48).astype("uint8"))
    options = {**scene_options, **FAST, "models": "ols"}
    study = zoo.run(scene / "plots.csv", out=tmp_path / "out", mask=west, **options)
    inside = landscape.plots.index[landscape.plots["x"] < 500_000 + 48 * 30]
    assert list(study.predictions["row"]) == list(inside)
    assert (study.summary["n_plots"], study.summary["mapped_cells"]) == (150, 96 * 48)


@pytest.mark.parametrize(
    ("change", "alarm"),
    [
        (lambda t: t.assign(agb=t["agb"].where(t.index >= 15)), "15 of 60 plots dropped out"),
        (lambda t: t.assign(b=np.exp(t["agb"] / 5)), "'b' alone gives the target"),
        (lambda t: t.assign(agb=t["agb"].to_numpy()[::-1]), "cannot be told from `mean`"),
    ],
)
def test_alarms(tmp_path, change, alarm):
    with pytest.warns(zoo.ZooWarning, match=alarm):
        assert alarm in run_table(change(table_of()), tmp_path).summary["alarms"][0]


def test_parameters_reach_their_models_and_the_settings_file(tmp_path):
    table_of().to_csv(tmp_path / "plots.csv")
    params = {"lightgbm.n_estimators": 7, "linear.alpha": None}
    run_table(tmp_path / "plots.csv", tmp_path / "out", params=params)
    candidates = zoo.fit(tmp_path / "out" / "study.toml").estimator.candidates
    assert (candidates["lightgbm"].n_estimators, candidates["linear"].alpha) == (7, None)


def test_a_task_files_paths_are_relative_to_it(tmp_path, scene, monkeypatch):
    task = {"table": "p.csv", "target": "agb", "features": ["a", "b"], "x": None, "rows": 60}
    (tmp_path / "task.json").write_text(json.dumps(task))
    table_of().to_csv(tmp_path / "p.csv")
    monkeypatch.chdir(scene)
    assert zoo.score_models(tmp_path / "task.json", models="ols")["r2"][0] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 0.99}, "needs 99 plots"),
        ({"level": 90}, "--level cannot be 90"),
        ({"efort": "quick"}, "Did you mean 'effort'"),
        ({"cv": "kfold", "holdout": "a"}, "only one|Mark test plots"),
        ({"repeats": 2}, "Add --cv kfold"),
        ({"params": {"alpha": 1}}, "'lightgbm' has no setting 'alpha'"),
        ({"models": "coordinates"}, "needs locations"),
    ],
)
def test_a_refused_study_leaves_nothing(tmp_path, options, message):
    with pytest.raises(zoo.InputError, match=message):
        run_table(table_of(), tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
