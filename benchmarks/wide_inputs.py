"""The simulated inputs of wide.py, in two sizes. Each is written when a case first names it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import csv_speed
import gedi
import numpy as np
import oco2
import pandas as pd
import rasterio
import tree_lists

import zoo
from zoo.data.simulation import grid_of
from zoo.data.tables import write_table

SEED, CRS = 8191, "EPSG:32633"
BANDS = ["red", "nir", "swir1", "vh", "elevation"]
LANDSAT = "LC08_L2SP_000000_20230612_20230612_02_T1"


@dataclass(frozen=True)
class Size:
    """`side` and `dated_side` are in cells, and `rows` are those of a long table."""

    name: str
    side: int
    plots: int
    rows: int
    dated_side: int
    years: int
    days: int


SMALL = Size("small", side=211, plots=173, rows=1_009, dated_side=61, years=5, days=1)
LARGE = Size("large", side=1_733, plots=1_511, rows=700_001, dated_side=409, years=13, days=7)
MAKERS: dict[str, Callable[[Path, Size], object]] = {}


def make(name: str, size: Size) -> Path:
    """A file or folder in the working directory."""
    if not (path := Path(name)).exists():
        MAKERS[name](path, size)
    return path


def maker(name: str) -> Callable:
    return lambda function: MAKERS.setdefault(name, function)


def plots_of(size: Size) -> tuple[pd.DataFrame, np.ndarray]:
    land = make("land", size)
    plots = zoo.load_plots(
        land / "plots.csv", target="agb", crs=CRS, rasters=[land / "predictors.tif"]
    )
    return plots.X, plots.y


@maker("land")
def _land(path: Path, size: Size) -> None:
    path.mkdir()
    zoo.simulate_landscape(size.side, size.plots, SEED).write(path)


@maker("years")
def _years(path: Path, size: Size) -> None:
    years = range(2011, 2011 + size.years)
    zoo.simulate_years(path, years, size=size.dated_side, n_plots=size.plots // 7, seed=SEED)


@maker("lightgbm.zoo")
@maker("auto.zoo")
def _model(path: Path, size: Size) -> None:
    land = make("land", size)
    inputs = {"target": "agb", "crs": CRS, "rasters": [land / "predictors.tif"]}
    zoo.fit(land / "plots.csv", **inputs, models=[path.stem], effort="quick", out=path)


@maker("bare.zoo")
def _bare(path: Path, size: Size) -> None:
    X, y = plots_of(size)
    zoo.save(zoo.create("lightgbm").fit(X[BANDS], y), path)


@maker("rows.csv")
def _rows(path: Path, size: Size) -> None:
    random, rows = np.random.default_rng(SEED), csv_speed.plots(size.rows)
    cells = plots_of(size)[0][BANDS].sample(size.rows, replace=True, random_state=SEED)
    rows[BANDS] = (cells.to_numpy() * random.normal(1, 0.02, cells.shape)).round(4)
    rows["x"], rows["y"] = grid_of(size.side).coordinates(
        *random.uniform(0, size.side, (2, size.rows)).round(2)
    )
    write_table(rows.drop(columns=["height", "ndvi"]), path)


@maker("points.csv")
def _points(path: Path, size: Size) -> None:
    write_table(pd.read_csv(make("rows.csv", size), usecols=["plot", "x", "y"]), path)


@maker("trees.csv")
def _trees(path: Path, size: Size) -> None:
    write_table(tree_lists.inventory(np.random.default_rng(SEED), size.rows // 83, 41, 97), path)


@maker("shots.h5")
def _shots(path: Path, size: Size) -> None:
    gedi.simulate(path, max(14_201, size.rows // 5))


@maker("lite")
def _lite(path: Path, size: Size) -> None:
    path.mkdir()
    for day in range(size.days):
        oco2.simulate(path, day)


@maker("landsat")
def _landsat(path: Path, size: Size) -> None:
    red, nir, swir1, *_ = _bands(size)
    for number, values in enumerate([0.6 * red, 0.02 + red, red, nir, swir1, 0.5 * swir1], 2):
        _write(path / f"{LANDSAT}_SR_B{number}.TIF", ((values + 0.2) / 2.75e-5).astype("u2"))
    _write(path / f"{LANDSAT}_QA_PIXEL.TIF", np.where(_cloud(red), 22280, 21824).astype("u2"))


@maker("sentinel2")
def _sentinel2(path: Path, size: Size) -> None:
    red, nir, swir1, *_ = _bands(size)
    for name, values in {"B04": red, "B08": nir, "B11": swir1}.items():
        _write(path / f"{name}.tif", (1000 + 10_000 * values).astype("u2"))
    _write(path / "SCL.tif", np.where(_cloud(red), 9, 4).astype("u1"))


@maker("radar")
def _radar(path: Path, size: Size) -> None:
    power = 10 ** (_bands(size)[3] / 10)
    speckle = np.random.default_rng(SEED).gamma(5, 0.2, (2, *power.shape))
    for name, values in zip(["VH", "VV"], [power, 4 * power] * speckle, strict=True):
        _write(path / f"simulated_20230612_{name}.tif", values.astype("f4"))


def _bands(size: Size) -> np.ndarray:
    with rasterio.open(make("land", size) / "predictors.tif") as dataset:
        return dataset.read()


def _cloud(band: np.ndarray) -> np.ndarray:
    return np.add.outer(*(np.sin(np.arange(side) / 23) for side in band.shape)) > 1.2


def _write(path: Path, values: np.ndarray) -> None:
    """In the provider's type of number."""
    path.parent.mkdir(exist_ok=True)
    grid = grid_of(len(values))
    shape = {"height": grid.height, "width": grid.width, "count": 1, "dtype": values.dtype}
    stored = {"tiled": True, "compress": "deflate", "zlevel": 1}
    with rasterio.open(
        path, "w", "GTiff", **shape, **stored, crs=CRS, transform=grid.transform
    ) as f:
        f.write(values, 1)
