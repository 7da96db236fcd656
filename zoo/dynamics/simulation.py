"""A simulated forest that grows, is cleared and is planted, with a known truth for each year."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.simulation import grid_of, random_field, write_simulated
from zoo.data.tables import write_table
from zoo.runtime.files import PathLike
from zoo.runtime.outputs import whole_folder

_KINDS = ("predictors", "cover", "truth")


def simulate_years(
    folder: PathLike,
    years: Sequence[int] = (2014, 2016, 2018, 2020, 2022, 2024),
    *,
    size: int = 200,
    n_plots: int = 200,
    remeasured: bool = True,
    changes: bool = True,
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Write `size` × `size` cells of 30 m for each year, and `n_plots` random plots in each.

    Stands age, about a tenth of the forest is cleared, and a third of the open land is planted,
    unless there are no `changes`. The bands saturate, have new noise each year, and miss a lasting
    site effect. The plots are `remeasured`, or else new each year.

    The files are `predictors_{year}.tif`, `cover_{year}.tif` (percent), `truth_{year}.tif` (Mg/ha),
    `districts.tif` with nine zones, and `plots.csv`, whose CRS is EPSG:32633.
    """
    folder, grid, random = Path(folder), grid_of(size), np.random.default_rng(seed)

    def field(cells: float) -> np.ndarray:
        return random_field(random, size, cells)

    def noise(sd: float) -> np.ndarray:
        return sd * (0.6 * field(5) + 0.8 * field(0.5))

    def when(happens: np.ndarray) -> np.ndarray:
        share = np.argsort(np.argsort(field(8), axis=None)).reshape(size, size) / size**2
        return np.where(happens & changes, years[0] + share * (years[-1] - years[0]), np.inf)

    forest, first_age = field(10) > -0.8, np.exp(3.8 + 0.55 * field(9) + 0.25 * field(2))
    cleared, planted = when(forest & (field(3) > 1.3)), when(~forest & (field(4) > 0.4))
    site = np.exp(0.1 * field(7) + 0.1 * field(0.5))
    cells, tables = random.choice(size**2, n_plots, replace=False), []
    names = [f"{kind}_{year}.tif" for year in years for kind in _KINDS]
    with whole_folder(folder, [*names, "districts.tif", "plots.csv"], overwrite) as draft:
        for year in years:
            age = (first_age + (year - years[0]) * changes) * (forest & (year <= cleared))
            age += 2.5 * np.maximum(year - planted, 0)  # plantations grow fast
            visible = 340 * (1 - np.exp(-age / 45)) ** 2
            canopy, truth = 1 - np.exp(-visible / 110), visible * site
            bands = {
                "red": 0.10 - 0.07 * canopy + noise(0.005),
                "swir1": 0.27 - 0.15 * (1 - np.exp(-visible / 170)) + noise(0.009),
                "vh": -21 + 8 * (1 - np.exp(-visible / 140)) + noise(0.6),
            }
            cover = np.round(95 * (1 - np.exp(-visible / 50)))
            for kind, own in zip(_KINDS, [bands, {"cover": cover}, {"agb": truth}], strict=True):
                write_simulated(draft / f"{kind}_{year}.tif", grid, own)
            cells = cells if remeasured else random.choice(size**2, n_plots, replace=False)
            x, y = grid.coordinates(cells // size + 0.5, cells % size + 0.5)
            labels, agb = [f"simulated-{cell}" for cell in cells], truth.flat[cells].round(2)
            tables.append(pd.DataFrame({"plot": labels, "x": x, "y": y, "year": year, "agb": agb}))
        thirds = np.arange(size) * 3 // size
        districts = {"district": 3 * thirds[:, None] + thirds + 1}
        write_simulated(draft / "districts.tif", grid, districts, classes=True)
        write_table(pd.concat(tables), draft / "plots.csv")
    return folder
