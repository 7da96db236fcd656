"""benchmarks/leaderboard.py, on a simulated task with a stranger's models."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
STRANGER = """
import os
from sklearn.linear_model import LinearRegression as Line

class Raises(Line):
    def fit(self, X, y):
        raise ValueError("<b>no</b>")

class Dies(Line):
    def fit(self, X, y):
        os._exit(7)
"""


@pytest.fixture
def standings(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from board.standings import standings

    return standings


def results_of(rmse):
    results = rmse.rename_axis("task").melt(None, None, "entrant", "rmse", ignore_index=False)
    others = ["rmse_ratio", "width_ratio", "fit_s", "pixels_per_s", "coverage"]
    return results.dropna().reset_index().assign(error=None, **dict.fromkeys(others, 1.0))


def test_ranks_are_the_usual_ones_where_all_run_everything(standings):
    rmse = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (9, 4)), columns=[*"abcd"])
    table = standings(results_of(rmse.astype(float)))
    assert table["rank"].to_dict() == pytest.approx(rmse.rank(axis=1).mean().to_dict())
    assert (table["rank_lower"] < table["rank"]).all()
    assert (table["rank"] < table["rank_upper"]).all()


def test_a_task_that_does_not_suit_a_model_neither_helps_nor_harms_it(standings):
    rmse = pd.DataFrame({"a": [1, 1, 1], "b": [2, np.nan, np.nan], "c": [3, 3, 3]})
    assert standings(results_of(rmse))["rank"].to_dict() == {"a": 1, "b": 2, "c": 3}


def test_it_scores_a_stranger_records_failures_and_resumes(tmp_path):
    (info := tmp_path / "stranger-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stranger\nVersion: 1\n")
    entries = [f"{name.lower()} = stranger:{name}" for name in ("Line", "Raises", "Dies")]
    (info / "entry_points.txt").write_text("\n".join(["[zoo.models]", *entries]))
    (tmp_path / "stranger.py").write_text(STRANGER)
    (task := tmp_path / "data" / "simulated").mkdir(parents=True)
    height, noise = np.random.default_rng(0).normal(size=(2, 90))
    pd.DataFrame({"height": height, "agb": 3 * height + noise}).to_csv(task / "plots.csv")
    stated = {"table": "plots.csv", "target": "agb", "features": ["height"]}
    (task / "task.json").write_text(json.dumps(stated))

    def run(models):
        subprocess.run(
            [sys.executable, BENCHMARKS / "leaderboard.py", "data", "--models", models],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            check=True,
        )

    run("line,raises,dies")
    out = tmp_path / "leaderboard-results"
    kept = {path: path.read_text() for path in out.glob("fits/*/*")}
    (lost := out / "fits/line/simulated.2.json").unlink()
    run("line,raises,dies")
    assert [path for path in kept if path.read_text() != kept[path]] == [lost]

    plots, errors = pd.read_parquet(out / "tasks/simulated.parquet"), []
    for fold, test in plots.groupby("_test_fold"):
        train = plots[plots["_test_fold"] != fold]
        line = LinearRegression().fit(train[["height"]], train["_target"])
        errors += [*line.predict(test[["height"]]) - test["_target"]]
    results = pd.read_csv(out / "leaderboard.csv", index_col="entrant")
    assert results.loc["line", "rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert "status 7" in results.loc["dies", "error"]
    page = (out / "leaderboard.html").read_text()
    assert "&lt;b&gt;no&lt;/b&gt;" in page
    assert "| dies | 1, 1 failed | 2.5 |" in (out / "leaderboard.md").read_text()
