import numpy as np
import pandas as pd
import pytest
from helpers import linear_table

import zoo
from zoo.report.words import number, with_interval


@pytest.mark.parametrize(
    ("value", "text"), [(1234567.8, "1,235,000"), (0.012345, "0.01235"), (0, "0"), (np.nan, "–")]
)
def test_numbers(value, text):
    assert number(value) == text


def test_an_offset_does_not_hide_the_interval():
    row = {"mean": 410.234, "mean_lower": 410.21, "mean_upper": 410.26, "mean_unit": "ppm"}
    assert with_interval(row | {"level": 0.9}, "mean") == (
        "410.234 ppm (90% interval: 410.210 to 410.260)"
    )


def test_the_taylor_diagram_and_the_upset_plot_show_the_right_values():
    observed = np.array([0.0, 10, 20, 30])
    tables = {
        name: pd.DataFrame({"observed": observed, "prediction": predicted})
        for name, predicted in {"half": observed / 2, "close": [0, 10, 20, 38]}.items()
    }
    half = next(
        line for line in zoo.plot_taylor(tables).axes[0].lines if line.get_label() == "half"
    )
    assert list(half.get_xydata()[0]) == pytest.approx([0, observed.std(ddof=1) / 2], abs=1e-6)
    bars = zoo.plot_upset(tables, tolerance=1).axes[0].patches
    assert [bar.get_height() for bar in bars] == [2, 1, 1]


def test_each_decision_line_ends_at_its_prediction():
    X, y = linear_table(30)
    model = zoo.create("ols").fit(X, y)
    lines = zoo.plot_shap_decision(zoo.shap_values(model, X)).axes[0].collections[0].get_segments()
    assert sorted(line[-1, 0] for line in lines) == pytest.approx(sorted(model.predict(X)))
