import json
import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from helpers import UTM, centres, read_tif, write_tif
from scipy.ndimage import uniform_filter

import zoo
from zoo import InputError
from zoo.mapping.totals.errors import PlotErrors, date_variances

YEARS = (2014, 2016, 2018, 2020, 2024)
OPTIONS = {"target": "agb", "unit": "Mg/ha", "crs": UTM, "time": "year", "effort": "quick"}


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    return zoo.simulate_years(tmp_path_factory.mktemp("years"), YEARS, size=60, n_plots=60)


@pytest.fixture(scope="module")
def study(years, tmp_path_factory):
    return zoo.run(
        years / "plots.csv",
        rasters=years / "predictors_{year}.tif",
        cover=years / "cover_{year}.tif",
        zones=years / "districts.tif",
        models="linear",
        refits=10,
        out=tmp_path_factory.mktemp("study"),
        **OPTIONS,
    )


def test_every_year_is_mapped_from_its_own_rasters_and_summed(study, years, tmp_path):
    totals = pd.read_csv(study.folder / "totals.csv").set_index(["zone", "time"])
    assert [*totals.index[:6]] == [*(("all", year) for year in YEARS), ("1", 2014)]
    for year in YEARS:
        mapped = read_tif(study.folder / f"map_{year}.tif")
        alone = zoo.predict_raster(study.model, years / f"predictors_{year}.tif", dates=year)
        np.testing.assert_array_equal(mapped[0], alone["prediction"][0])
        assert totals["mean"]["all", year] == pytest.approx(mapped[0].mean(), rel=1e-5)
        assert totals["mean"]["5", year] == pytest.approx(mapped[0, 20:40, 20:40].mean(), rel=1e-5)
    truth = np.array([read_tif(years / f"truth_{year}.tif").mean() for year in YEARS])
    whole = totals.loc["all"]
    assert (np.abs(whole["mean"] - truth) < 3 * whole["se"]).all()
    assert (whole["n_plots"] == 60).all()
    assert np.allclose((whole.filter(regex="^se_(?!indep)") ** 2).sum(axis=1), whole["se"] ** 2)


def test_places_and_years_are_both_left_out(study, years):
    plots = zoo.load_plots(
        years / "plots.csv",
        rasters=years / "predictors_{year}.tif",
        target="agb",
        crs=UTM,
        time="year",
    )
    own = zoo.leaderboard(["linear"], plots.X, plots.y, cv=zoo.LeaveOneYearOut())
    found = json.loads((study.folder / "summary.json").read_text())["left_out"]
    assert found["place"]["rmse"] == study.summary["rmse"]
    assert found["time"]["cv"] == "leave one year out (5 folds)"
    assert found["time"]["rmse"] == pytest.approx(
        own.set_index("model")["rmse"]["linear"], rel=0.03
    )
    assert (study.predictions.groupby(plots.table.rows["plot"])["fold"].nunique() == 1).all()


def test_the_report_tells_of_time(study):
    page = (study.folder / "report.html").read_text()
    for words in [
        "Over time",
        "mean at each date",
        "slope of each cell",
        "forest loss",
        "against the first stock",
        "With dates left out",
    ]:
        assert words in page


def test_a_stored_study_gives_the_same_totals_and_change(study, years):
    pd.testing.assert_frame_equal(zoo.totals(study.folder), study.totals)
    pd.testing.assert_frame_equal(zoo.change(study.folder).table, study.change)
    sums = zoo.totals(study.folder / "map_2016.tif")
    assert sums["total"][0] == pytest.approx(study.totals["total"][1])


def test_the_change_is_held_and_an_effect_is_the_difference_of_two(study, years):
    result = zoo.change(study, start=2016, impact="1,5", control=[2, 3, 9], carbon_fraction=0.5)
    before, after = (
        0.5 * read_tif(years / f"truth_{y}.tif") * read_tif(years / f"cover_{y}.tif") / 100
        for y in (2016, 2024)
    )
    whole, zones = result.table.iloc[0], result.table.set_index("zone")["change_mean"]
    assert whole["change_mean_lower"] < (after - before).mean() < whole["change_mean_upper"]
    effect = result.comparison.iloc[2]
    assert effect["change_mean"] == pytest.approx(
        zones[["1", "5"]].mean() - zones[["2", "3", "9"]].mean(), rel=1e-3
    )
    assert effect["change_lower"] < effect["change"] < effect["change_upper"]
    # Were the two dates' errors independent, the interval would be wider than either total's.
    assert whole["se_model"] < 0.5 * 0.5 * study.totals["se_model"][0]


def test_a_drift_of_the_sensor_is_not_claimed_as_change(tmp_path):
    zoo.simulate_years(tmp_path, (2014, 2024), size=60, n_plots=150, changes=False)
    with rasterio.open(tmp_path / "predictors_2024.tif") as dataset:
        bands = dict(zip(dataset.descriptions, dataset.read(), strict=True))
    write_tif(
        tmp_path / "predictors_2024.tif",
        bands | {"vh": bands["vh"] + 1.5, "swir1": bands["swir1"] - 0.02},
    )
    rasters = tmp_path / "predictors_{year}.tif"
    options = OPTIONS | {"models": "linear", "refits": 10, "trend": False, "rasters": rasters}
    whole = zoo.run(tmp_path / "plots.csv", out=tmp_path / "study", **options).change.iloc[0]
    assert whole["change_mean"] > 10 * whole["se_model"]
    assert whole["change_lower"] < 0 and "miss part of the change" in whole["note"]


def test_overwriting_leaves_no_map_of_another_run(study, years, tmp_path):
    out = shutil.copytree(study.folder, tmp_path / "study")
    (out / "map_1999.tif").write_text("the user's")
    zoo.run(out / "study.toml", dates=2018, cover=[], out=out, overwrite=True)
    assert sorted(path.name for path in out.glob("*.tif")) == ["map_1999.tif", "map_2018.tif"]


def test_dated_maps_go_to_files_a_cube_or_memory(study, years, tmp_path):
    rasters = years / "predictors_{year}.tif"
    with pytest.raises(InputError, match=r"map_\{year\}.tif"):
        zoo.predict_raster(study.model, rasters, tmp_path / "one.tif")
    zoo.predict_raster(study.model, rasters, tmp_path / "all.nc", dates="2016..2020")
    in_memory = zoo.predict_raster(study.model, rasters)
    with xr.open_dataset(tmp_path / "all.nc") as cube:
        assert cube["time"].dt.year.values.tolist() == [2016, 2018, 2020]
        np.testing.assert_array_equal(cube["upper"][1], read_tif(study.folder / "map_2018.tif")[2])
        np.testing.assert_array_equal(cube["lower"], in_memory["lower"][1:4])
    rows = zoo.predict_table(
        study.model, centres([3, 3], [7, 7]).assign(year=[2014, 2024]), rasters=[rasters]
    )
    np.testing.assert_allclose(
        rows["prediction"], in_memory["prediction"][[0, -1], 3, 7], rtol=1e-5
    )


def test_a_dated_mask_holds_for_its_own_year(study, years, tmp_path):
    for year, columns in [(2014, 10), (2016, 25)]:
        write_tif(
            tmp_path / f"mask_{year}.tif", np.tile(np.arange(60) < columns, (60, 1)).astype("uint8")
        )
    maps = zoo.predict_raster(
        study.model, years / "predictors_{year}.tif", mask=tmp_path / "mask_{year}.tif"
    )
    assert maps["prediction"].count(["y", "x"]).values.tolist() == [600, 1500]


def test_a_spatial_model_learns_each_plot_from_its_own_year(tmp_path):
    pytest.importorskip("torch")
    random, tables, truths = np.random.default_rng(0), [], []
    for year in (2020, 2021):
        band = random.normal(size=(48, 48)).astype("float32")
        write_tif(tmp_path / f"a_{year}.tif", band)
        truths.append(100 + 60 * uniform_filter(band, 3, mode="constant"))
        rows, columns = np.divmod(random.choice(48 * 48, 700, replace=False), 48)
        tables.append(centres(rows, columns).assign(year=year, agb=truths[-1][rows, columns]))
    rasters = tmp_path / "a_{year}.tif"
    plots = zoo.load_plots(pd.concat(tables), target="agb", crs=UTM, time="year", rasters=rasters)
    model = zoo.create("unet", effort="quick", epochs=12, levels=1).fit(plots.X, plots.y)
    maps = zoo.predict_raster(model, rasters)["prediction"].to_numpy()
    assert np.sqrt(np.mean((maps - truths) ** 2)) < 0.6 * np.std(truths)
    np.testing.assert_allclose(model.predict(plots.X[700:]), maps[1][rows, columns], atol=0.01)


def test_the_error_of_a_date_is_told_from_chance():
    random, date = np.random.default_rng(0), np.repeat(np.arange(200), 25)

    def between(sd):
        residual = random.normal(0, sd, 200)[date] + random.normal(0, 10, len(date))
        return date_variances(PlotErrors(None, residual, None, None, np.arange(len(date)), date))[1]

    assert between(3) == pytest.approx(9, rel=0.3)
    assert between(0) < 1


def test_washington_by_year_agrees_with_the_inventory(real_data, tmp_path):
    source = real_data / "fia-washington-annual"
    study = zoo.run(source / "task.json", models="linear", effort="quick", out=tmp_path)
    assert sorted(path.stem for path in tmp_path.glob("map_*")) == [
        f"map_{y}" for y in range(2016, 2026)
    ]
    direct = pd.read_csv(source / "county_year_estimates.csv").query("n >= 10")
    pairs = direct.merge(
        study.totals.astype({"time": int}), left_on=["county", "year"], right_on=["zone", "time"]
    )
    assert len(pairs) == len(direct)
    assert pairs["mean"].corr(pairs["direct_biomass"]) > 0.8


def test_a_stored_study_keeps_its_own_plots_and_dates(years, tmp_path, monkeypatch):
    inputs = shutil.copytree(years, tmp_path / "inputs")
    table = pd.read_csv(inputs / "plots.csv")
    pd.concat([table, table[:3]]).to_csv(inputs / "plots.csv", index=False)
    later = (inputs / "predictors_2024.tif").rename(tmp_path / "later.tif")
    with monkeypatch.context() as patch:  # as a release that had other rules for rows
        patch.setattr(
            "zoo.data.plots.reading.duplicates", lambda table, y, _: np.zeros(len(y), bool)
        )
        patch.setattr("zoo.report.page.pictures.drawings_of", lambda findings: {})
        options = OPTIONS | {"rasters": inputs / "predictors_{year}.tif", "refits": 10}
        study = zoo.run(inputs / "plots.csv", models="ols", out=tmp_path / "study", **options)
    later.rename(inputs / "predictors_2024.tif")
    assert study.summary["n_plots"] == 243
    pd.testing.assert_frame_equal(zoo.totals(study.folder), study.totals)
