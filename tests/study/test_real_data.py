import numpy as np
import pytest
from helpers import read_tif

import zoo


@pytest.mark.parametrize(
    ("plots", "options", "tolerance", "coverage"),
    [
        ("plots.csv", {}, 0.1, (0.87, 0.93)),
        ("plots-clustered.csv", {}, 0.2, (0.84, 1)),
        ("plots-clustered.csv", {"cluster": "cluster"}, 0.2, (0.84, 1)),
    ],
)
def test_the_amazons_score_tells_the_truth(
    real_data, tmp_path, plots, options, tolerance, coverage
):
    amazon = real_data / "amazon-agb-1km"
    study = zoo.run(
        amazon / plots,
        target="agb",
        crs="ESRI:54008",
        rasters=amazon / "predictors.tif",
        mask=amazon / "mask.tif",
        effort="quick",
        out=tmp_path,
        **options,
    )
    truth = read_tif(amazon / "truth.tif")[0]
    prediction, lower, upper = read_tif(tmp_path / "map.tif")[:3, truth > 0]
    truth = truth[truth > 0]
    true_rmse = np.sqrt(np.mean((prediction - truth) ** 2))
    assert study.summary["mapped_cells"] == 1_340_021
    assert study.summary["rmse"] == pytest.approx(true_rmse, rel=tolerance)
    assert coverage[0] <= np.mean((lower <= truth) & (truth <= upper)) <= coverage[1]


@pytest.mark.parametrize(
    ("name", "least_r2"),
    [("hainich-gedi-s2", 0), ("bc-landsat-als", 0.4), ("amhara-som", 0.1), ("bartlett-bef", 0.15)],
)
def test_real_tasks_run(real_data, tmp_path, name, least_r2):
    task = real_data / name / "task.json"
    study = zoo.run(task, out=tmp_path, effort="quick", models="linear,lightgbm")
    assert study.summary["r2"] > least_r2
    assert 0.85 < study.summary["coverage"] < 0.95
    assert (tmp_path / "map.tif").exists() == (name != "bartlett-bef")


@pytest.mark.parametrize(
    ("name", "crs"), [("amazon-agb-1km", "ESRI:54008"), ("hainich-gedi-s2", "EPSG:3857")]
)
def test_extraction_reproduces_the_published_values(real_data, name, crs):
    table = zoo.extract(
        real_data / name / "plots.csv", real_data / name / "predictors.tif", crs=crs
    )
    published = table.filter(like="_table")
    assert published.shape[1] == 15
    np.testing.assert_allclose(table[published.columns.str.removesuffix("_table")], published, 1e-6)
