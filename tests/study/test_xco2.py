"""The simulated year, from its downloads to daily maps and on to the stations."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import zoo


def rmse(a, b):
    return float(np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2)))


@pytest.mark.filterwarnings("ignore:.*station days are left out")
def test_from_soundings_to_daily_maps_and_stations(tmp_path):
    truth = zoo.simulate_xco2(tmp_path)
    box, table, predictors = (-2, 50, 2, 52), tmp_path / "soundings.csv", tmp_path / "p.nc"
    cells = zoo.prepare_oco2(tmp_path / "lite", table, area=box, scale="X2019").cells
    at = {"time": cells["date"], "lat": cells["lat"], "lon": cells["lon"]}
    under = truth.sel({axis: xr.DataArray(values.to_numpy()) for axis, values in at.items()})
    assert np.mean(cells["xco2"] - under.values) == pytest.approx(0.17, abs=0.06)  # X2019 is higher
    assert rmse(cells["xco2"], under) < 0.4

    cubes = [tmp_path / f"{name}.nc" for name in ("era5", "cams", "ndvi", "emissions")]
    zoo.prepare_align(cubes, predictors, bounds=box)
    options = {"target": "xco2", "time": "date", "unit": "ppm", "rasters": predictors}
    cheap = {"models": "ols", "effort": "quick", "trend": False, "folds": 2, "refits": 10}
    study = zoo.run(table, out=tmp_path / "study", dates="2021-07", jobs=1, **options, **cheap)
    year = zoo.predict_raster(study.model, predictors, tmp_path / "year.nc").path
    assert study.summary["n_plots"] == len(cells)
    assert set(study.plan.settings.features) == {"t2m", "u10", "tcco2", "ndvi", "emissions"}

    with xr.open_dataset(year) as file:
        mapped = file["prediction"].load()
    time, lat, lon = mapped.dims
    assert mapped.indexes[time].floor("D").equals(truth.indexes["time"]) and mapped.units == "ppm"
    np.testing.assert_allclose(mapped[lon], truth["lon"], atol=1e-6)
    np.testing.assert_allclose(np.sort(mapped[lat]), np.sort(truth["lat"]), atol=1e-6)
    placed = mapped.sortby(lat, ascending=False).values
    assert np.isfinite(placed).all() and rmse(placed, truth) < 0.6
    # A day's shift, or one cell's in any direction, fits worse.
    assert rmse(placed[1:], truth[:-1]) > 1.3 * rmse(placed, truth)
    means = placed.mean(axis=0), truth.values.mean(axis=0)
    errors = {
        (down, right): np.std((np.roll(means[0], (down, right), (0, 1)) - means[1])[1:-1, 1:-1])
        for down in (-1, 0, 1)
        for right in (-1, 0, 1)
    }
    assert min(errors, key=errors.get) == (0, 0)
    with rasterio.open(f"netcdf:{year}:prediction") as gdal:
        assert gdal.crs.to_epsg() == 4326 and gdal.bounds == pytest.approx(box, abs=1e-6)
        (series,) = gdal.sample([(-1.32, 51.57)])
    np.testing.assert_array_equal(series, mapped.sel({lon: -1.35, lat: 51.55}, method="nearest"))

    found = zoo.validate(year, tmp_path / "tccon", scale="X2019", against=cubes[1])
    scores, west = found.scores, found.pairs.query("station == 'simulated-west'")
    np.testing.assert_allclose(west["map"], series[pd.to_datetime(west["date"]).dt.day_of_year - 1])
    assert scores["n"] > 250 and abs(scores["bias"]) < 0.15 and scores["coverage"] > 0.8
    assert scores["rmse"] < 0.7 * scores["against_rmse"]

    july = zoo.validate(study.folder, tmp_path / "tccon")
    assert (july.scores["scale"], july.scores["scale_from"]) == ("X2019", "the study's soundings")
    expected = found.pairs[found.pairs["date"].str.startswith("2021-07")]
    np.testing.assert_allclose(july.pairs[["reference", "map"]], expected[["reference", "map"]])
    with pytest.warns(zoo.ZooWarning, match="trained on X2019"):
        other = zoo.validate(study, tmp_path / "tccon", scale="X2007")
    assert other.scores["bias"] - july.scores["bias"] == pytest.approx(0.165, abs=0.005)
