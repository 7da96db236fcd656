"""A dry run refuses what the real job would, writes nothing, and foresees what it takes."""

import shutil
import time

import numpy as np
import pandas as pd
import pytest
import rasterio
from helpers import UTM, write_tif
from sklearn.linear_model import LinearRegression
from typer.testing import CliRunner

import zoo
from zoo import InputError, ZooWarning
from zoo.cli import app
from zoo.models.base import FrameRegressor
from zoo.report.words import duration, size_of
from zoo.runtime.outputs import whole_outputs
from zoo.runtime.threads import job_limit
from zoo.study import estimate
from zoo.tuning import costs


def all_files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def model(scene, scene_options, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.zoo"
    zoo.fit(scene / "plots.csv", models="ols", out=path, jobs=1, **scene_options)
    return path


def test_a_study_is_checked_and_counted_and_nothing_is_written(
    scene, scene_options, landscape, tmp_path
):
    plots = landscape.plots.copy()
    plots.loc[:2, "agb"], plots.loc[3, "x"] = np.nan, 0
    options = {"models": "ols", "effort": "quick", "mask": scene / "mask.tif", **scene_options}
    before = all_files(scene)
    found = zoo.estimate_run(plots, out=tmp_path / "new" / "study", jobs=1, **options)
    assert not all_files(tmp_path) and all_files(scene) == before

    assert found.rows == 146 and sorted(found.dropped.values()) == [1, 3]
    assert "5 folds" in found.folds and len(found.features) == 6
    assert found.grid == (96, 96)
    assert found.mapped_cells == (np.isfinite(landscape.truth).sum(),) * 2
    assert all(0 <= low < high for low, high in found.steps.values())
    (tmp_path / "summary.json").write_text("{}")
    with pytest.raises(InputError, match="Pass --overwrite"):
        zoo.estimate_run(plots, out=tmp_path, **options)
    with pytest.raises(InputError, match="nowhere"):
        zoo.estimate_run(plots, out=tmp_path, overwrite=True, zones="nowhere.gpkg", **options)
    options |= {"models": "linear", "params": {"alpha": -1}}
    with pytest.raises(InputError, match="alpha cannot be -1"):
        zoo.estimate_run(plots, out=tmp_path, overwrite=True, **options)


def test_a_map_of_many_blocks_is_as_large_as_foreseen(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    values = random.random((1600, 1600), np.float32)
    values[:600] = np.nan
    raster = write_tif(tmp_path / "a.tif", {"a": values})
    line = LinearRegression().fit(pd.DataFrame({"a": [0.0, 1]}), [0, 3])
    monkeypatch.setattr("zoo.mapping.costs._MOST_BLOCKS", 10)
    found = zoo.estimate_predict(line, [raster], tmp_path / "map.tif")
    zoo.predict_raster(line, raster, tmp_path / "map.tif")
    size = (tmp_path / "map.tif").stat().st_size
    assert found.mapped_cells[0] < 1000 * 1600 < found.mapped_cells[1] <= 1600**2
    assert found.output[0] < size < found.output[1]
    assert found.disk[1] > size + 4 * 1000 * 1600  # the plain tiles
    mosaic = zoo.estimate_predict(line, [raster], tmp_path / "map.vrt")
    assert mosaic.disk == mosaic.output


def test_a_band_that_only_one_date_lacks_is_found(tmp_path):
    years = zoo.simulate_years(tmp_path, (2014, 2016, 2018), size=30, n_plots=30)
    rasters, out = [years / "predictors_{year}.tif"], tmp_path / "map_{year}.tif"
    with rasterio.open(years / "predictors_2018.tif") as file:
        names = file.descriptions
    line = LinearRegression().fit(
        pd.DataFrame(np.eye(len(names)), columns=names), range(len(names))
    )
    found = zoo.estimate_predict(line, rasters, out)
    assert found.dates == ("2014", "2016", "2018") and found.mapped_cells == (2700, 2700)
    with rasterio.open(years / "predictors_2018.tif", "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
        file.set_band_description(1, "other")
    with pytest.raises(InputError, match=f"{names[0]}.*2018"):
        zoo.estimate_predict(line, rasters, out)


def test_outputs_that_cannot_be_written_are_refused(model, scene_options, tmp_path, monkeypatch):
    rasters, out = scene_options["rasters"], tmp_path / "map.tif"
    (tmp_path / "file").touch()
    for path, cause in [
        (tmp_path / "map.png", "End it in .tif"),
        (tmp_path / "file" / "map.tif", "Cannot write in"),
        (rasters[0], "also an input"),
    ]:
        with pytest.raises(InputError, match=cause):
            zoo.estimate_predict(model, rasters, path, overwrite=True)
    with whole_outputs({"map": out}, False), pytest.raises(InputError, match="Another run"):
        zoo.estimate_predict(model, rasters, out)
    nothing = shutil.copy(rasters[1], tmp_path / "mask.tif")
    with rasterio.open(nothing, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
        file.write(np.zeros((1, 96, 96), np.float32))
    with pytest.raises(InputError, match="nothing to map"):
        zoo.estimate_predict(model, rasters, out, mask=nothing)

    low, high = zoo.estimate_predict(model, rasters, out).disk
    monkeypatch.setattr(estimate, "free_disk", lambda _: (low + high) / 2)
    with pytest.warns(ZooWarning, match="may fill the disk"):
        zoo.estimate_predict(model, rasters, out)
    monkeypatch.setattr(estimate, "free_disk", lambda _: 50_000)
    with pytest.raises(InputError, match="has 50 kB free"):
        zoo.estimate_predict(model, rasters, out)


def test_the_command_prints_the_rows_of_a_table(model, scene_options, landscape, tmp_path):
    table = landscape.plots.copy()
    table.loc[0, "x"] = 0
    table.to_csv(tmp_path / "rows.csv", index=False)
    inputs = [model, tmp_path / "rows.csv", *scene_options["rasters"]]
    arguments = ["predict", *map(str, inputs), f"--out={tmp_path}/out.csv", f"--crs={UTM}"]
    with pytest.warns(ZooWarning):
        result = CliRunner().invoke(app, [*arguments, "--dry-run"], catch_exceptions=False)
    assert "149 kept; dropped: 1 no value" in result.stdout
    assert all(label in result.stdout for label in ("Time", "Memory", "Disk"))
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


class Metered(FrameRegressor):
    """Moves a clock by a millisecond for each row and tree."""

    clock = 0.0

    def __init__(self, n_estimators=200, shift=0.0):
        self.n_estimators = n_estimators
        self.shift = shift

    def search_space(self, n_plots):
        return {"shift": (0.0, 1.0)}

    def _fit(self, frame, y):
        Metered.clock += 1e-3 * len(y) * self.n_estimators

    def _predict(self, frame):
        return np.full(len(frame), self.shift)


@pytest.mark.parametrize(
    ("model", "widest"),
    [
        (Metered(), 1.3),
        (zoo.BestOf({"a": Metered(), "b": Metered(50)}, cv=5), 1.5),
        (zoo.Tuned(Metered(), optimizer="random", n_trials=6, shortcuts=False), 4),
    ],
)
def test_counted_fits_bracket_the_work_that_is_done(model, widest, monkeypatch):
    X, y = pd.DataFrame({"a": np.arange(20_000.0)}), np.arange(20_000.0)
    monkeypatch.setattr(time, "process_time", lambda: Metered.clock)
    low, high = costs.Costs(X, y, 1).of(model, len(y), 5).fit
    Metered.clock = 0.0
    with job_limit(1):
        model.fit(X, y)
    assert 0.999 * low <= Metered.clock <= high < widest * low


def test_sizes_and_durations_have_two_digits():
    assert [*map(size_of, [0, 999_000, 1.24e9, 3.4e13])] == ["0 kB", "1.0 MB", "1.2 GB", "34 TB"]
    assert [*map(duration, [0.52, 75, 130, 7200, 2e6])] == [
        *["0.5 s", "75 s", "2.2 min", "2.0 h", "23 days"]
    ]
