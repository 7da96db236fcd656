import io

import numpy as np
import pandas as pd
import pytest
from helpers import write_tif

import zoo


def series(n_zones, times):
    table = pd.MultiIndex.from_product([range(n_zones), times], names=["zone", "time"]).to_frame()
    mean = np.random.default_rng(0).normal(100, 5, len(table))
    return table.reset_index(drop=True).assign(mean=mean, mean_lower=mean - 3, mean_upper=mean + 3)


def test_only_significant_cells_keep_their_colour(tmp_path):
    values = np.random.default_rng(0).normal(size=(12, 4, 6)).astype("float32")
    values[:, :, :2] += 10 * np.arange(12)[:, None, None]
    path = write_tif(tmp_path / "a.tif", {str(2000 + i): own for i, own in enumerate(values)})
    figure = zoo.plot_trend(zoo.trend(path, tmp_path / "trend.tif"))
    low, high = figure.axes[0].images[0].get_clim()
    grey = np.isclose(figure.axes[1].images[0].get_array()[..., :3], 0.8).all(axis=-1)
    assert low == -high
    assert not grey[:, :2].any()
    assert grey[:, 2:].mean() > 0.8
    with pytest.raises(zoo.InputError, match="sen_slope"):
        zoo.plot_trend(path)


@pytest.mark.parametrize(
    "times", [[2016], range(2010, 2020), pd.date_range("2020", periods=365).strftime("%Y-%m-%d")]
)
def test_each_zone_gets_a_panel_with_its_means(times):
    table = series(2, times)
    figure = zoo.plot_series(table.sample(frac=1, random_state=0), "Mg/ha")
    figure.savefig(io.BytesIO(), dpi=30)
    drawn = {axes.get_title("left"): axes.lines[0].get_ydata() for axes in figure.axes}
    np.testing.assert_array_equal([*drawn["0"], *drawn["1"]], table["mean"])
    assert figure.get_supylabel() == "Mean (Mg/ha)"


def test_a_projection_is_drawn_as_extrapolation():
    table = series(1, range(2010, 2020)).assign(extrapolated=lambda t: t["time"] > 2016)
    figure = zoo.plot_series(table)
    ahead = figure.axes[0].lines[1]
    assert (ahead.get_linestyle(), list(ahead.get_xdata())) == ("--", [2017, 2018, 2019])
    assert "extrapolation" in [text.get_text() for text in figure.legends[0].texts]
    with pytest.raises(zoo.InputError, match="no column 'time'"):
        zoo.plot_series(table.drop(columns="time"))
