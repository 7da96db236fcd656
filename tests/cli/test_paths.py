"""Paths as people type them, and outputs that would replace an input."""

import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
from helpers import UTM, centres, ramp, write_tif
from typer.main import get_command

import zoo
from zoo.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
DATA = f"--target agb --crs {UTM} --model ols"
COMMAND = get_command(app)


def zoo_command(*words):
    COMMAND.main([*map(str, words)], standalone_mode=False)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, cells = tmp_path_factory.mktemp("inputs"), np.arange(40)
    for name in ("a", "a_2019", "a_2020", "a_2021", "a_2022"):
        write_tif(folder / f"{name}.tif", {"a": ramp()})
    write_tif(folder / "grid.gpkg", ramp(), driver="GPKG")
    plots = centres(cells % 20, cells * 7 % 30).assign(agb=cells * 5 % 11, a=cells)
    plots.to_csv(folder / "plots.csv", index=False)
    points = geopandas.points_from_xy(plots["x"], plots["y"], crs=UTM)
    geopandas.GeoDataFrame(plots, geometry=points).to_file(folder / "plots.shp")
    geopandas.GeoDataFrame(geometry=points[:1].buffer(99)).to_file(folder / "zones.gpkg")
    zoo.fit(plots, target="agb", features="a", crs=UTM, models="ols", out=folder / "model.zoo")
    (folder / "study.toml").write_text('plots = "plots.csv"\ntarget = "agb"\nfeatures = ["a"]\n')
    (folder / "a.tif.aux.xml").write_text("<PAMDataset/>")
    return folder


@pytest.fixture
def here(files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    rasterio.shutil.copy("a.tif", "a.vrt", driver="VRT")
    Path("link.csv").symlink_to("plots.csv")
    Path("hard.tif").hardlink_to("a.tif")
    for folder, name in [("s", "map.tif"), ("s", "model.zoo"), ("v", "pairs.csv")]:
        Path(folder).mkdir(exist_ok=True)
        Path(folder, name).symlink_to(tmp_path / ("a.tif" if name == "map.tif" else "plots.csv"))
    for name in ("change.tif", "importance.csv", "sensitivity.csv", "out-of-bag.csv"):
        Path("v", name).symlink_to(tmp_path / ("a_2019.tif" if "tif" in name else "plots.csv"))
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "extract plots.csv --rasters a.tif --out plots.csv",
        "extract plots.csv --rasters a.tif --out link.csv",
        "extract link.csv --rasters a.tif --out s/../plots.csv",
        "extract ~/plots.csv --rasters a.tif --out plots.csv",
        "extract plots.shp --rasters b=grid.gpkg --out grid.gpkg",
        "extract plots.shp --rasters GPKG:grid.gpkg:grid --out grid.gpkg",
        "extract plots.shp --rasters a.tif --mask grid.gpkg --out grid.gpkg",
        "predict model.zoo plots.csv --out ~/link.csv",
        "predict model.zoo plots.shp a=grid.gpkg --out grid.gpkg",
        "predict model.zoo a=a.tif --out hard.tif",
        "predict model.zoo a.vrt --out a.tif",
        "predict model.zoo a_2019.tif --mask a.tif --out a.tif",
        "predict model.zoo a_{year}.tif --dates 2020 --out a_2019.tif",
        "predict model.zoo a_{year}.tif --out a_{year}.tif",
        f"fit plots.shp {DATA} --rasters a.tif --out plots.shx",
        f"fit plots.csv {DATA} --rasters a.tif --out a.tif.aux.xml",
        f"fit plots.csv {DATA} --rasters a.vrt --out a.tif",
        f"fit plots.csv {DATA} --rasters a_{{year}}.tif --time 2020 --out a_2021.tif",
        "fit study.toml --out study.toml",
        "run study.toml --out .",
        f"run plots.csv {DATA} --rasters a.vrt --out s",
        "tune study.toml --out s",
        "leaderboard study.toml --out link.csv",
        "explain study.toml --out v",
        "sensitivity study.toml --out v",
        "bootstrap study.toml --out v",
        "totals a.tif --zones zones.gpkg --out zones.gpkg",
        "totals grid.gpkg --target agb --out grid.gpkg",
        "totals study.toml --out plots.csv",
        f"validate a.tif plots.csv --target agb --crs {UTM} --out v",
        "trend a_{year}.tif --out a_2020.tif",
        "trend a_{year}.tif --zones plots.csv --out t.tif --table link.csv",
        "change a_2019.tif a_2020.tif --from 2019 --to 2020 --out v",
        "prepare terrain a.vrt --out a.tif",
        "prepare mask a.tif --at-least 5 --out hard.tif",
        "prepare texture a.tif --range a_2019.tif --out a_2019.tif",
        "prepare plots plots.csv --out link.csv",
    ],
)
def test_no_command_replaces_an_input(here, command):
    before = {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}
    with pytest.raises(zoo.InputError, match="also an input"):
        zoo_command(*command.split(), "--overwrite")
    assert before == {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}


@pytest.mark.parametrize("typed", ["~/{}", '"{}"', "'~/{}' ", " {}\r"])
def test_pasted_paths_mean_the_file(here, typed):
    plots, raster, out = map(typed.format, ["plots.shp", "a.tif", "out.csv"])
    zoo_command("extract", plots, "--rasters", f"b={raster}", "--out", out)
    assert pd.read_csv("out.csv")["b"][1] == 37
    assert zoo.load_plots(plots, target="agb", rasters=raster).X["a"][1] == 37


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("extract s --rasters a.tif --out o.csv", "is a folder"),
        ("extract plots.csv --rasters a.tif --out v", "End its name in"),
        ("extract plots.cvs --rasters a.tif --out o.csv", "Did you mean plots.csv"),
        ("extract a.tif --rasters a.tif --out o.csv", "not a kind of table"),
        ("predict model.zoo a.tif --out o.csv", r"\.tif"),
        ("predict model.zoo plots.csv --out o.tif", "End its name in"),
    ],
)
def test_a_wrong_path_is_refused_with_its_cause(here, command, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo_command(*command.split())


def test_python_makes_no_folder_named_tilde(here):
    with pytest.raises(zoo.InputError, match="that very name"):
        zoo.predict_raster("model.zoo", ["a.tif"], "~/map.tif")
    assert not Path("~").exists()
