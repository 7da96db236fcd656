"""The rules that compare shots within the 1 km cells of L4B."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from affine import Affine
from pyproj import CRS

from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, reproject_points
from zoo.data.names import find_name
from zoo.data.sampling import sample_cells
from zoo.data.stack import Stack
from zoo.runtime.errors import InputError, listing
from zoo.runtime.files import PathLike
from zoo.sensors.gedi.beams import FILL

_SIDE = 1000.89502335
EASE_GRID = Grid(
    CRS.from_epsg(6933), Affine(_SIDE, 0, -17367530.445, 0, -_SIDE, 7314540.831), 14616, 34704
)
# A cell with fewer shots has no standard deviation worth the name.
FEWEST_SHOTS = 10


def cells_under(shots: pd.DataFrame, grid: Grid = EASE_GRID) -> np.ndarray:
    assert grid.crs is not None
    lon, lat = shots["lon"].to_numpy(float), shots["lat"].to_numpy(float)
    return grid.cells(*reproject_points(lon, lat, LON_LAT, grid.crs))


def mean_band(l4b: PathLike) -> str:
    """The name of the band that holds L4B's mean."""
    with Stack(l4b) as stack:
        names = stack.names
    if layer := re.search(r"R01000M_(SE|V1|V2|PE|NC|NS|PS|MI|QF)", Path(l4b).name):
        raise InputError(f"{l4b} is L4B's layer {layer[1]}. Give --l4b the mean, ending in MU.tif.")
    if (band := names[0] if len(names) == 1 else find_name("MU", names)) is None:
        raise InputError(f"{l4b} has no band 'MU', but {listing(names)}. Give --l4b L4B's mean.")
    return band


def l4b_means(shots: pd.DataFrame, l4b: PathLike) -> np.ndarray:
    """NaN where L4B has no estimate, which exports write as 0 as well as -9999."""
    with Stack(l4b, nodata=[FILL, 0]) as stack:
        stack.select([mean_band(l4b)])
        return sample_cells(stack, cells_under(shots, stack.grid))[0][:, 0]


def agrees(shots: pd.DataFrame, most: float) -> np.ndarray:
    """Whether `agbd` is within so many standard deviations of `l4b_mean`, or has none to meet.

    The deviation is that of the cell's shots. L4B's own error is that of a mean, which most
    single shots rightly exceed. Cells with few shots borrow the spread of all differences.
    """
    difference = shots["agbd"].astype(float) - shots["l4b_mean"]
    by_cell = difference.groupby(cells_under(shots))
    spread = by_cell.transform("std").where(by_cell.transform("count") >= FEWEST_SHOTS)
    return ~(difference.abs() > most * spread.fillna(difference.std())).to_numpy()


def best_of_each_cell(shots: pd.DataFrame, value: str) -> np.ndarray:
    """The shot with the least sum of two ranks: high sensitivity, and nearness to the cell's mean.

    The mean is L4B's where there is one. Ties go to the more sensitive, then the earlier shot.
    """
    cells, values = cells_under(shots), shots[value].astype(float)
    mean = values.groupby(cells).transform("mean")
    mean = shots["l4b_mean"].astype(float).fillna(mean) if "l4b_mean" in shots else mean
    sensitivity = shots.get("sensitivity", pd.Series(1.0, shots.index))
    # Rounded, so that the two shots of a cell tie, as they are equally far from their mean.
    marks = pd.DataFrame({"weak": -sensitivity, "far": (values - mean).abs().round(6)})
    ranks = marks.groupby(cells).rank(na_option="bottom")
    order = np.lexsort((shots["shot_number"], ranks["weak"], ranks.sum(axis=1), cells))
    best = np.zeros(len(shots), bool)
    best[order[np.diff(cells[order], prepend=-2) != 0]] = True
    return best
