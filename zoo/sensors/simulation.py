"""The simulated landscape as its downloads and field sheets would come, to practise on."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from scipy.ndimage import gaussian_filter

from zoo.data.grid import Grid
from zoo.data.simulation import Landscape, simulate_landscape
from zoo.data.tables import write_table
from zoo.runtime.files import PathLike
from zoo.runtime.outputs import whole_folder

_DATES = ("20230612", "20230714", "20230815", "20230916")
_SCENES = [f"LC08_L2SP_000000_{date}_{date}_02_T1" for date in _DATES]
_FILES = (*(f"{name}.tar" for name in _SCENES), "dem.tif", "cover.tif", "plots.csv", "trees.csv")
_CLEAR, _CLOUD = 21824, 22280  # in QA_PIXEL
_PLOT_HECTARES = 0.1


def simulate_downloads(folder: PathLike, seed: int = 0, overwrite: bool = False) -> Landscape:
    """Write four cloudy Landsat scenes, a DEM, tree cover, plots and their trees: all simulated."""
    landscape, random = simulate_landscape(200, 150, seed), np.random.default_rng(seed)
    grid, forest = landscape.grid, np.isfinite(landscape.truth)
    with whole_folder(Path(folder), _FILES, overwrite) as draft:
        for name in _SCENES:
            with tarfile.open(draft / f"{name}.tar", "w") as archive:
                for band, values in _landsat_bands(landscape, random).items():
                    path = _write(draft / f"{name}_{band}.TIF", grid, values.astype(np.uint16))
                    archive.add(path, path.name)
        _write(draft / "dem.tif", grid, landscape.bands["elevation"].astype(np.float32))
        _write(draft / "cover.tif", grid, np.where(forest, 80, 5).astype(np.uint8))
        write_table(landscape.plots[["plot", "x", "y"]], draft / "plots.csv")
        write_table(_trees(landscape.plots, random), draft / "trees.csv")
    return landscape


def _landsat_bands(landscape: Landscape, random: np.random.Generator) -> dict[str, np.ndarray]:
    red, nir, swir1 = (landscape.bands[name] for name in ("red", "nir", "swir1"))
    reflectances = [0.6 * red, 0.02 + red, red, nir, swir1, 0.5 * swir1]
    haze = gaussian_filter(random.standard_normal(red.shape), 8)
    cloud, bands = haze > np.quantile(haze, 0.8), {}
    for number, values in enumerate(reflectances, 2):
        seen = np.where(cloud, 0.6, values + random.normal(0, 0.002, red.shape))
        bands[f"SR_B{number}"] = np.round((seen + 0.2) / 2.75e-5)
    return bands | {"QA_PIXEL": np.where(cloud, _CLOUD, _CLEAR)}


def _trees(plots: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """For each plot, as many trees as make up its biomass. A fifth lack their height."""
    lists = []
    for name, biomass in zip(plots["plot"], plots["agb"], strict=True):
        diameters = (10 + random.gamma(1.5, 9, 400)).round(1)
        heights = (2.2 * diameters**0.7 * random.lognormal(0, 0.1, 400)).round(1)
        tonnes = 0.0673 * (0.55 * diameters**2 * heights) ** 0.976 / 1000
        heights[random.random(400) < 0.2] = np.nan
        trees = pd.DataFrame({"plot": name, "dbh_cm": diameters, "height_m": heights})
        lists.append(trees[tonnes.cumsum() - tonnes / 2 < biomass * _PLOT_HECTARES])
    return pd.concat(lists).assign(wood_density=0.55)


def _write(path: Path, grid: Grid, values: np.ndarray) -> Path:
    """In the provider's type of number, which the package's own writer would not keep."""
    shape = {"height": grid.height, "width": grid.width, "count": 1, "dtype": values.dtype}
    with rasterio.open(path, "w", "GTiff", **shape, crs=grid.crs, transform=grid.transform) as file:
        file.write(values, 1)
        file.update_tags(source="simulated by carbon-zoo; not a real place")
    return path
