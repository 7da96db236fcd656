"""Clusters that cross, as GEDI's tracks do."""

import numpy as np
import pytest
from helpers import UTM, centres, write_tif

import zoo
from zoo.validation.units import independent_units
from zoo_plugins.regional import _within

OPTIONS = {"target": "agb", "crs": UTM, "cluster": "track"}


@pytest.fixture
def band(tmp_path):
    return write_tif(tmp_path / "band.tif", np.random.default_rng(0).random((40, 40), "float32"))


def test_crossing_tracks_stay_apart_and_no_tested_cell_trains(band):
    line, along = np.repeat(4 + 8 * np.arange(5), 40), np.tile(np.arange(40), 5)
    rows, columns, track = np.r_[line, along], np.r_[along, line], np.repeat(np.arange(10), 40)
    shots = centres(rows, columns).assign(agb=np.arange(400.0), track=track)
    plots, cell = zoo.load_plots(shots, rasters=band, **OPTIONS), 40 * rows + columns
    assert len(plots.y) == 400 and len({*independent_units(plots.X, plots.mapped)}) == 10
    for splitter in (zoo.KNNDM(5), zoo.KFold(5), zoo.InnerFolds(5)):
        splits = [*splitter.split(plots.X)]
        assert len(splits) >= 3 and sorted(np.hstack([b for _, b in splits])) == [*range(400)]
        for train, test in splits:
            free = ~np.isin(track, track[test]) & ~np.isin(cell, cell[test])
            assert [*train] == [*np.flatnonzero(free)]
    for train, test in _within(plots.X, plots.y.to_numpy(), track % 2):
        assert len(train) and not np.isin(cell[train], cell[test]).any()
    model = zoo.fit(shots, rasters=band, models="ols", effort="quick", jobs=1, **OPTIONS)
    assert model.schema_.features == ("band",) and len(model.held_out_) == 400


def test_visits_under_several_names_are_still_one_place(band):
    place = np.tile(np.arange(6), 5)
    visits = centres(5 * place, 5 * place).assign(agb=np.arange(30.0), track=np.arange(30))
    assert [*zoo.load_plots(visits, rasters=band, **OPTIONS).X["_cluster"]] == [*place]
