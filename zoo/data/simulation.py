"""A simulated landscape whose true biomass is known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from affine import Affine
from pyproj import CRS
from scipy.ndimage import gaussian_filter

from zoo.data.grid import Grid
from zoo.data.tables import write_table
from zoo.data.writer import write_raster
from zoo.runtime.display import Shown

FOREST_TYPES = {1: "broadleaf", 2: "mixed", 3: "conifer"}
FILES = ("predictors.tif", "forest_type.tif", "mask.tif", "truth.tif", "plots.csv")


@dataclass(frozen=True)
class Landscape(Shown):
    """Simulated bands, true biomass in Mg/ha (NaN outside the forest), and plots that sample it."""

    grid: Grid
    bands: dict[str, np.ndarray]
    forest_type: np.ndarray
    truth: np.ndarray
    plots: pd.DataFrame

    def write(self, folder: Path) -> None:
        """Write the files named in `FILES`."""
        rasters = [
            self.bands,
            {"forest_type": self.forest_type},
            {"forest": np.isfinite(self.truth)},
            {"agb": self.truth},
        ]
        for name, bands in zip(FILES, rasters, strict=False):
            write_simulated(
                folder / name, self.grid, bands, name in ("forest_type.tif", "mask.tif")
            )
        write_table(self.plots, folder / FILES[-1])


def simulate_landscape(size: int = 400, n_plots: int = 400, seed: int = 0) -> Landscape:
    """Simulate forest on `size` × `size` cells of 30 m, with a random sample of plots.

    Biomass follows stand age, site and forest type. The optical and radar bands saturate as it
    rises. Part of it is spatially correlated noise, larger in heavy stands, that no band sees.
    """
    random = np.random.default_rng(seed)

    def field(cells: float) -> np.ndarray:
        return random_field(random, size, cells)

    def noise(sd: float) -> np.ndarray:
        return sd * (0.6 * field(5) + 0.8 * field(0.5))

    relief = field(30) + 0.25 * field(8)
    elevation = 900 + 220 * relief
    forest_type = np.digitize(relief + 0.6 * field(12), [-0.5, 0.5]) + 1
    forest = relief + 0.3 * field(6) > -1.5
    age = np.exp(4 + 0.55 * field(9) + 0.25 * field(2))
    capacity = np.array([380, 320, 260])[forest_type - 1] * np.exp(-0.08 * relief**2)
    visible = np.where(forest, capacity * (1 - np.exp(-age / 45)) ** 2, 0)
    truth = np.where(forest, visible * np.exp(0.1 * field(7) + 0.1 * field(0.5)), np.nan)

    canopy = 1 - np.exp(-visible / 110)
    bands = {
        "red": 0.10 - 0.07 * canopy + noise(0.005),
        "nir": 0.20 + canopy * np.array([0.2, 0.14, 0.07])[forest_type - 1] + noise(0.015),
        "swir1": 0.27 - 0.15 * (1 - np.exp(-visible / 170)) + noise(0.009),
        "vh": -21 + 8 * (1 - np.exp(-visible / 140)) + noise(0.6),
        "elevation": elevation,
    }
    grid = grid_of(size)
    rows, columns = np.divmod(random.choice(np.flatnonzero(forest), n_plots, replace=False), size)
    x, y = grid.coordinates(rows + 0.5, columns + 0.5)
    plots = pd.DataFrame(
        {
            "plot": [f"simulated-{number + 1}" for number in range(n_plots)],
            "x": x,
            "y": y,
            "forest": [FOREST_TYPES[code] for code in forest_type[rows, columns]],
            "agb": truth[rows, columns].round(2),
        }
    )
    return Landscape(grid, bands, forest_type, truth, plots)


def grid_of(size: int) -> Grid:
    return Grid(CRS.from_epsg(32633), Affine(30, 0, 500_000, 0, -30, 5_300_000), size, size)


def random_field(random: np.random.Generator, size: int, cells: float) -> np.ndarray:
    """Of mean 0 and SD 1, and smooth over so many cells."""
    smooth = gaussian_filter(random.standard_normal((size, size)), cells, mode="wrap")
    return (smooth - smooth.mean()) / smooth.std()


def write_simulated(
    path: Path, grid: Grid, bands: dict[str, np.ndarray], classes: bool = False
) -> None:
    blocks = [(grid.whole, np.array(list(bands.values()), np.float32))]
    tags = {"source": "simulated by carbon-zoo; not a real place"}
    write_raster(path, grid, list(bands), blocks, classes=classes, tags=tags)
