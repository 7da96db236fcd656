"""Files that a release wrote. They are never made anew: a new format gets a folder of its own."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo

FORMAT_1 = Path(__file__).with_name("format-1")
pytestmark = pytest.mark.filterwarnings("ignore:.*It was saved with")


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.zoo")), ids=lambda path: path.stem)
def test_a_model_file_gives_what_it_gave(path):
    expected = pd.read_csv(FORMAT_1 / "expected.csv").query("model == @path.stem")
    predicted = zoo.predict_table(path, FORMAT_1 / "simulated-plots.csv")[: len(expected)]
    columns = ["prediction", "lower", "upper"]
    np.testing.assert_allclose(predicted[columns], expected[columns], rtol=1e-4, atol=1e-3)


def test_a_study_file_repeats_its_study(tmp_path):
    study = zoo.run(FORMAT_1 / "study.toml", out=tmp_path)
    expected = pd.read_csv(FORMAT_1 / "leaderboard.csv", index_col="model")
    assert study.summary["rmse"] == pytest.approx(expected["rmse"]["ols"])
