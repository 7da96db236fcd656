"""Intervals at dates that had no plots."""

import numpy as np
import pandas as pd
import pytest
from helpers import read_tif, write_tif
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import zoo


def days(first, count):
    """Each day has an error of its own, which a model can learn by that day's weather."""
    random = np.random.default_rng(first)
    weather, shared = random.normal(size=(2, count)).repeat(12, axis=1)
    time = 2021 + (first + 2 * np.arange(count).repeat(12)) / 365
    X = pd.DataFrame({"weather": weather.astype("float32"), "_time": time})
    return X, shared + random.normal(0, 0.5, len(X))


@pytest.fixture(scope="module")
def model():
    return zoo.Calibrated(KNeighborsRegressor(), cv=3, applicability=False).fit(*days(0, 180))


def test_the_level_holds_at_the_plots_dates_and_between_them(model):
    X, noise = days(0, 180)[0], np.random.default_rng(5).normal(0, 0.5, 2160)
    shared = np.random.default_rng(0).normal(size=(2, 180))[1].repeat(12)
    for rows, observed in [(X, shared + noise), days(1, 180)]:
        found = model.predict_interval(rows)
        held = (found["lower"] <= observed) & (observed <= found["upper"])
        assert held.mean() == pytest.approx(0.9, abs=0.05)


def test_the_level_holds_at_new_places_when_the_same_plots_are_visited_on_every_date():
    random = np.random.default_rng(0)

    def visits(places, dates, first):
        """The model can tell each place and each date by a feature, and learn its error."""
        place, date = np.tile(np.arange(places), dates), np.arange(dates).repeat(places)
        soil, own = random.normal(size=(2, places))[:, place]
        weather, shared = random.normal(size=(2, dates))[:, date]
        X = pd.DataFrame({"soil": soil, "weather": weather, "_cluster": place})
        return X.assign(_time=2021 + (first + 2 * date) / 365), own + shared

    model = zoo.Calibrated(DecisionTreeRegressor(random_state=0), cv=4, applicability=False)
    model.fit(*visits(80, 80, 0))
    X, observed = visits(180, 180, 1)
    found = model.predict_interval(X)
    held = (found["lower"] <= observed) & (observed <= found["upper"])
    assert held.mean() == pytest.approx(0.9, abs=0.05)


def test_a_saved_model_gives_maps_and_tables_the_width_of_their_date(model, tmp_path):
    zoo.save(model, path := tmp_path / "model.zoo")
    band = write_tif(tmp_path / "weather.tif", np.zeros((2, 2), "float32"))
    dates = ["2021-01-03", "2021-01-04"]
    table = zoo.predict_table(path, pd.DataFrame({"weather": 0.0, "day": dates}), time="day")
    known, new = table["upper"] - table["lower"]
    assert new > 2 * known
    for date, upper in zip(dates, table["upper"], strict=True):
        mapped = zoo.predict_raster(path, band, tmp_path / f"{date}.tif", dates=date).path
        assert read_tif(mapped)[2, 0, 0] == pytest.approx(upper, rel=1e-5)
