import numpy as np
import pandas as pd
import pytest
from helpers import ramp, write_tif

import zoo
from zoo.data.options import PlotOptions
from zoo.data.plots import labels
from zoo.data.plots.reading import read_plots


def test_a_raster_of_labels_gives_the_plots_of_its_table(real_data):
    folder = real_data / "hainich-gedi-s2"
    options = {"target": "agbd", "rasters": folder / "predictors.tif"}
    from_raster = zoo.load_plots(folder / "gedi.tif", **options)
    from_table = zoo.load_plots(folder / "plots.csv", **options, crs="EPSG:3857")
    order = [
        each.X["_y"].round(-1).mul(1e6).add(each.X["_x"]).argsort()
        for each in (from_raster, from_table)
    ]
    assert len(from_raster.y) == 14402
    np.testing.assert_allclose(from_raster.y.iloc[order[0]], from_table.y.iloc[order[1]], atol=0.01)
    np.testing.assert_array_equal(
        from_raster.X["B4"].iloc[order[0]], from_table.X["B4"].iloc[order[1]]
    )


def test_zeros_are_labels_unless_the_target_declares_them_nodata(tmp_path, monkeypatch):
    sparse = np.where(ramp() % 7 == 3, ramp(), 0)
    source = write_tif(tmp_path / "agb.tif", sparse)
    options = {"target": "AGB", "rasters": write_tif(tmp_path / "nir.tif", ramp() + 1)}
    with pytest.raises(zoo.InputError, match="pass --nodata agb=0"):
        zoo.load_plots(source, **options, nodata=0)
    assert len(zoo.load_plots(source, **options, nodata="agb=none").y) == 600
    plots = zoo.load_plots(source, **options, nodata="agb=0")
    pd.testing.assert_series_equal(
        plots.y, plots.X["nir"] - 1, check_names=False, check_dtype=False
    )
    assert len(plots.y) == 86
    with pytest.raises(zoo.InputError, match="Name the band"):
        zoo.load_plots(source, **options | {"target": "height"})
    monkeypatch.setattr(labels, "MOST_LABELS", 100)
    with pytest.raises(zoo.InputError, match="over 100 labelled cells"):
        zoo.load_plots(source, **options)


def test_labels_among_the_predictors_are_no_feature(tmp_path):
    path = write_tif(
        tmp_path / "all.tif", {"agb": np.where(ramp() % 7, np.nan, ramp()), "nir": ramp()}
    )
    assert zoo.load_plots(path, target="agb", rasters=path).options.features == ("nir",)
    with pytest.raises(zoo.InputError, match="cannot be a feature"):
        zoo.load_plots(path, target="agb", rasters=path, features="agb,nir")
    totals = zoo.totals(path, target="agb", rasters=path, models="ols", effort="quick")
    assert totals["mean"][0] == pytest.approx(ramp().mean())


def test_a_stored_study_keeps_the_zeros_that_it_trained_on(tmp_path):
    source = write_tif(tmp_path / "agb.tif", np.where(ramp() % 7 == 3, ramp(), 0))
    options = PlotOptions.checked(target="agb", rasters=write_tif(tmp_path / "nir.tif", ramp()))
    assert len(read_plots(source, options, settled=pd.Series(dtype=str)).y) == 600
