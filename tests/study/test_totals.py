import re
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import centres, read_tif, write_tif
from scipy import stats

import zoo

FAST = {"models": "ols", "effort": "quick", "jobs": 1, "unit": "Mg/ha"}


@pytest.fixture(scope="module")
def study(scene, scene_options, tmp_path_factory):
    inputs = shutil.copytree(scene, tmp_path_factory.mktemp("totals") / "inputs")
    zones = {"zone_column": "forest_type", "probability_sample": True, "mask": scene / "mask.tif"}
    return zoo.run(
        inputs / "plots.csv", out=inputs.parent / "out", **zones, **scene_options, **FAST
    )


def test_the_totals_are_the_maps_and_hold_the_truth(study, landscape):
    totals, (prediction, _, _, _, applicable) = study.totals, read_tif(study.folder / "map.tif")
    assert list(totals["zone"]) == ["all", "1", "2", "3"]
    for row, code in zip(totals.itertuples(), (0, 1, 2, 3), strict=True):
        cells = np.isfinite(prediction) & ((landscape.forest_type == code) | (code == 0))
        assert row.total == pytest.approx(prediction[cells].sum() * 0.09, rel=1e-3)
        assert row.outside_share == pytest.approx(1 - applicable[cells].mean(), abs=1e-5)
        assert row.mean_lower < landscape.truth[cells].mean() < row.mean_upper
    parts = totals[["se_model", "se_residual", "se_bias", "se_extrapolation"]]
    np.testing.assert_allclose((parts**2).sum(axis=1) ** 0.5, totals["se"])
    assert totals["se"][0] > 5 * totals["se_independent"][0]
    assert totals["n_plots"][1:].sum() == totals["n_plots"][0] == 150


def test_the_assisted_estimate_corrects_by_the_held_out_errors(study):
    whole, errors = study.totals.iloc[0], study.model.held_out_["residual"]
    assert whole["assisted_mean"] == pytest.approx(whole["mean"] + errors.mean())
    margin = stats.t.ppf(0.95, 149) * errors.sem()
    assert whole["assisted_mean_upper"] == pytest.approx(whole["assisted_mean"] + margin)


def test_the_report_gives_each_zones_assisted_total(study):
    table = (
        (study.folder / "report.html").read_text().split('id="assisted"')[1].split("</table>")[0]
    )
    shown = re.findall(r"<td>([\d,.]+)</td>\s*<td>([\d,.]+) to ([\d,.]+)</td>", table)
    expected = study.totals[["assisted_total", "assisted_total_lower", "assisted_total_upper"]]
    np.testing.assert_allclose(np.strings.replace(shown, ",", "").astype(float), expected, 1e-3)


def test_every_way_to_the_totals_gives_the_same(study):
    for source in (study, study.folder, study.folder / "map.tif", study.folder / "study.toml"):
        pd.testing.assert_frame_equal(zoo.totals(source), study.totals)
    wider = zoo.totals(study.folder, level=0.99, zone_column="elevation", bins=[900])
    assert wider["total_upper"][0] > study.totals["total_upper"][0] and len(wider) == 3
    assert len(zoo.totals(study.folder, zone_column="elevation", bins="800,900")) == 4


def test_a_fitted_study_refuses_other_settings_and_changed_inputs(study):
    with pytest.raises(zoo.InputError, match="fitted already: --models"):
        zoo.totals(study.folder, models="linear")
    plots = study.folder.parent / "inputs/plots.csv"
    before = plots.read_bytes()
    plots.write_bytes(before + b"\n")
    try:
        with pytest.raises(zoo.InputError, match=r"plots\.csv has changed"):
            zoo.totals(study.folder)
    finally:
        plots.write_bytes(before)


def test_a_zone_unlike_the_plots_is_not_narrow_and_wrong(tmp_path):
    random = np.random.default_rng(0)
    east = np.indices((60, 60))[1] >= 40
    band = (random.uniform(0, 10, (60, 60)) + 20 * east).astype("float32")
    truth = np.where(east, 140, 10 * band) + random.normal(0, 3, (60, 60))
    rows, columns = np.divmod(random.choice(60 * 40, 150, replace=False), 40)
    plots = pd.DataFrame({"x": 500_015 + 30 * columns, "y": 5_299_985 - 30 * rows})
    totals = zoo.totals(
        plots.assign(agb=truth[rows, columns]),
        target="agb",
        crs="EPSG:32633",
        rasters=write_tif(tmp_path / "band.tif", band),
        zones=write_tif(tmp_path / "zones.tif", east.astype("uint8")),
        **FAST | {"models": "extra-trees"},
    )
    _, west, far = totals.itertuples()
    assert far.outside_share == 1 and "100% outside applicability" in far.note
    assert far.mean < 105 and far.mean_upper > 135 and west.mean_upper - west.mean_lower < 5


def test_clusters_and_unequal_probabilities_follow_the_textbook():
    random = np.random.default_rng(0)
    plots = pd.DataFrame({"h": random.uniform(0, 30, 60), "tract": random.integers(12, size=60)})
    plots["agb"] = 8 * plots["h"] + random.normal(0, 20, 12)[plots["tract"]] + 50
    options = {"target": "agb", "features": "h", "probability_sample": True}
    options["means"] = pd.DataFrame({"h": [14], "area_ha": 10})

    line = np.polynomial.Polynomial.fit(plots["h"], plots["agb"], 1)
    by_tract = (plots["agb"] - line(plots["h"])).groupby(plots["tract"]).agg(["mean", "size"])
    expected = ((by_tract["size"] / 5 * by_tract["mean"]) ** 2).sum() / (12 * 11)
    found = zoo.totals(plots, cluster="tract", **options).iloc[0]
    assert (found["total"], found["variance"]) == pytest.approx((10 * line(14), expected))

    # Half the probability is the same as counting a plot twice.
    twice = pd.concat([plots, plots[plots["h"] > 20]])
    unequal = plots.assign(pi=np.where(plots["h"] > 20, 0.01, 0.02))
    assert zoo.totals(unequal, inclusion="pi", **options)["mean"][0] == pytest.approx(
        zoo.totals(twice, **options)["mean"][0]
    )
    with pytest.raises(zoo.InputError, match="--probability-sample"):
        zoo.totals(plots, **options | {"probability_sample": False})


def test_grisons_gives_the_published_estimate(real_data):
    means = pd.DataFrame([{"mean": 11.39, "stddev": 8.84, "max": 32.68, "q75": 18.03}])
    found = zoo.totals(real_data / "grisons/task.json", means=means, probability_sample=True)
    assert list(found.iloc[0][["mean", "variance"]]) == pytest.approx(
        [376.7426, 202.5602], abs=1e-4
    )


def test_norway_gives_the_published_greg(real_data):
    folder = real_data / "norway-nfi"
    found = zoo.totals(folder / "task.json", means=folder / "domains.csv", probability_sample=True)
    published = pd.read_csv(folder / "published_estimates.csv")
    np.testing.assert_allclose(
        found[["mean", "se"]][1:], published[["greg", "greg_se"]], atol=0.0051
    )
    assert found["mean_upper"][4] - found["mean"][4] > 40  # its two plots agree by chance


def test_the_amazons_true_totals(real_data):
    folder = real_data / "amazon-agb-1km"
    found = zoo.totals(folder / "truth.tif", zones=folder / "zones.tif")
    expected = [29_739_684_300, *pd.read_csv(folder / "zones.csv")["true_total_mg"]]
    np.testing.assert_allclose(found["total"], expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
def test_bighorn_has_totals_for_its_districts(real_data):
    found = zoo.totals(real_data / "fia-wyoming-bighorn/task.json", **FAST)
    assert len(found) == 4 and all("Ranger District" in name for name in found["zone"][1:])
    assert ((found["total_lower"] < found["total"]) & (found["mapped_ha"] < found["area_ha"])).all()


def test_undeclared_clusters_count_once_in_every_interval(scene, scene_options, landscape):
    random = np.random.default_rng(0)
    around = random.choice(np.argwhere(np.isfinite(landscape.truth[:-3, :-3])), 15)
    rows, columns = (around[:, None] + np.argwhere(np.ones((3, 3)))).reshape(-1, 2).T
    plots = centres(rows, columns).assign(agb=landscape.truth[rows, columns]).dropna()
    plots["tract"] = plots.index // 9
    options = {"probability_sample": True, **scene_options, **FAST}
    found, declared = (zoo.totals(plots, **options, **more) for more in ({}, {"cluster": "tract"}))
    assert found["assisted_variance"][0] == pytest.approx(declared["assisted_variance"][0], rel=0.5)
    options = {"target": "agb", "crs": scene_options["crs"], "band": "vh"}
    found, declared = (
        zoo.validate(scene / "predictors.tif", plots, **options, **more).scores
        for more in ({}, {"cluster": "tract"})
    )
    widths = [each["bias_upper"] - each["bias_lower"] for each in (found, declared)]
    assert widths[0] == pytest.approx(widths[1], rel=0.25)


def test_one_zones_means_use_its_own_plots_and_other_units_are_refused():
    random = np.random.default_rng(0)
    plots = pd.DataFrame({"h": random.uniform(0, 30, 90), "site": ["a", "b", "c"] * 30})
    plots["agb"] = 8 * plots["h"] + np.tile([0, 50, 90], 30) + random.normal(0, 5, 90)
    means = pd.DataFrame({"site": ["a", "b"], "h": [14, 16]})
    options = {"target": "agb", "features": "h", "group": "site", "probability_sample": True}
    both, one = (zoo.totals(plots, means=each, **options) for each in (means, means[:1]))
    assert list(one["mean"]) == [both["mean"][1]] * 2 and list(one["n_plots"]) == [30, 30]
    for mean, message in [(140, "one unit"), (1.4, "too far apart")]:
        with pytest.raises(zoo.InputError, match=message):
            zoo.totals(plots, means=pd.DataFrame({"h": [mean]}), **options)


def test_errors_about_the_zones_of_means_name_their_cause():
    plots = pd.DataFrame({"h": np.arange(30.0), "agb": np.arange(30.0) ** 1.5, "site": "a"})
    options = {"target": "agb", "features": "h", "probability_sample": True}
    with pytest.raises(zoo.InputError, match=r"no column 'name' \(--zone-column"):
        zoo.totals(
            plots, means=pd.DataFrame([{"name": "a", "h": 9}]), zone_column="name", **options
        )
    points = pd.DataFrame({"site": ["a", "a", "b"], "h": [1, 99, 5]})
    with pytest.raises(zoo.InputError, match="3 rows for 2 zones"):
        zoo.totals(plots, means=points, zone_column="site", **options)


def test_a_changed_map_is_not_summed_and_new_zones_replace_the_stored(study, tmp_path):
    copy = shutil.copytree(study.folder, tmp_path / "copy")
    write_tif(copy / "map.tif", np.ones((96, 96), "float32"))
    everything = shapely.box(4e5, 5e6, 6e5, 6e6)
    zones = geopandas.GeoDataFrame({"name": ["x"]}, geometry=[everything], crs="EPSG:32633")
    with pytest.warns(zoo.ZooWarning, match="has changed"):
        found = zoo.totals(copy, zones=zones)
    assert list(found["total"]) == pytest.approx([study.summary["total"]] * 2)
    assert found["note"][1].startswith("0% is mapped")
