"""The ground on which each tree was counted: a plot, a nest within it, or an area of its own."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from zoo.data.tables import Table
from zoo.mapping.totals.table import HECTARES
from zoo.runtime.errors import InputError, listing
from zoo.sensors.allometry.columns import AREA, Reading, words_of
from zoo.sensors.allometry.plausible import typical
from zoo.sensors.allometry.plots import PlotIndex
from zoo.sensors.allometry.treelist import TreeList

type Nests = Mapping[float, str | float] | Sequence[str]

# Other ways to give an area: their headers, and the hectares that a value means.
_INDIRECT = {
    "radius": ("radius radiusm plotradius plotradiusm", lambda r: np.pi * r**2 / 1e4),
    "per-ha": ("treesperha stemsperha treesha tph expansionfactor", lambda n: 1 / n),
    "per-acre": ("treesperacre tpa tpaunadj", lambda n: HECTARES["acre"] / n),
}
_LARGEST_PLOT = 10  # in hectares, unless a unit says so
_NUMBER = r"(\d*\.?\d+)\s*"
_SIZES = "0.1ha, 400m2, 0.25acre, 20x20 (in metres) or r12.6 (a radius in metres)"


def parse_size(size: str | float, unit: str | None = None) -> float | None:
    """In hectares, or None if the text is no size."""
    text = re.sub(r"(?<=\d),(?!\d{3}(?!\d))|(?<=\b0),", ".", str(size).strip().lower())
    if sides := re.fullmatch(rf"{_NUMBER}m?\s*[x×*]\s*{_NUMBER}m?", text):
        return float(sides[1]) * float(sides[2]) / 1e4
    if radius := re.fullmatch(rf"r\s*=?\s*{_NUMBER}m?", text):
        return _hectares(float(radius[1]), "radius", "")
    found = re.fullmatch(rf"{_NUMBER}([a-z].*)?", text)
    if not found or (found[2] and not AREA.unit(found[2])):
        return None
    return _hectares(float(found[1]), found[2] or unit, f"The area {size}")


def _hectares[T: (float, np.ndarray)](values: T, unit: str | None, owner: str) -> T:
    if unit in _INDIRECT:
        with np.errstate(divide="ignore"):
            return _INDIRECT[unit][1](np.float64(values))
    if unit is None and typical(np.atleast_1d(values)) > _LARGEST_PLOT:
        raise InputError(
            f"{owner} would be over {_LARGEST_PLOT} ha for one plot, and looks like m². Give "
            "--area-unit m2, or confirm with --area-unit ha."
        )
    if (known := AREA.unit(unit or "ha")) is None:
        raise InputError(
            f"--area-unit cannot be {unit!r}. Choose from: {listing([*AREA.units, *_INDIRECT])}."
        )
    return values * AREA.units[known]


def nested_areas(nests: Nests, trees: TreeList, unit: str | None) -> np.ndarray:
    """Infinite for a tree below the smallest class, which so counts for nothing."""
    entries = [nests] if isinstance(nests, str) else nests
    if isinstance(entries, Mapping):
        entries = [f"{least}={size}" for least, size in entries.items()]
    if "D" not in trees.measured:
        raise InputError("--nest needs diameters. Name their column with --diameter.")
    diameter, sizes = trees.measured["D"], {}
    for entry in entries:
        found = re.fullmatch(rf"\s*{_NUMBER}=(.*)", entry)
        if not found or not (size := parse_size(found[2], unit)) or float(found[1]) in sizes:
            raise InputError(
                f"--nest {entry} is not understood. Give each class once, by its least diameter in "
                f"cm and its size, as in 10=400m2. A size is like {_SIZES}."
            )
        sizes[float(found[1])] = size
    edges = sorted(sizes)
    areas = np.array([np.inf, *(sizes[edge] for edge in edges)])
    if (np.diff(areas[1:]) < 0).any():
        raise InputError("--nest gives thicker trees a smaller area. Check the sizes' units.")
    # A tree on an edge must not fall below it by the rounding of its unit's conversion.
    return areas[np.searchsorted(edges, diameter.values * (1 + 1e-9), side="right")]


def given_areas(
    area: str | float | None, unit: str | None, trees: TreeList, plots: PlotIndex
) -> np.ndarray:
    """From one size, or a column of the trees or else of the plots. NaN where there is none."""
    tables = [*trees.tables, *([plots.listed] if plots.listed else [])]
    if area is not None and not any(table.find(str(area)) for table in tables):
        if not (size := parse_size(area, unit)):
            raise InputError(
                f"--area {area} is neither a column of {trees.label} nor a size like {_SIZES}."
            )
        return np.full(len(trees.counts), size)
    column = None if area is None else str(area)
    found = [_of_table(table, column, unit, trees.reading) for table in tables]
    of_plots = found.pop() if plots.listed else np.full(len(plots), np.nan)
    areas = np.concatenate(found)
    if np.isnan(areas).all() and np.isnan(of_plots).all():
        raise InputError(
            f"{trees.label} does not show how large the plots are. Give --area a column or a size "
            f"like {_SIZES}, or give --nest."
        )
    if (gaps := np.isnan(areas)).any():
        if (constant := plots.constant(pd.Series(areas))) is not None:
            of_plots = constant.fillna(pd.Series(of_plots)).to_numpy()
        else:  # in a nested design, the whole plot's area would be a wrong guess
            of_plots = np.where(plots.sums(~gaps, areas[~gaps]) > 0, np.nan, of_plots)
        areas[gaps] = of_plots[plots.of_tree[gaps]]
    return areas


def _of_table(table: Table, given: str | None, unit: str | None, reading: Reading) -> np.ndarray:
    indirect = {
        name: kind
        for kind, (headers, _) in _INDIRECT.items()
        for name in table.names
        if "".join(words_of(name)) in headers.split()
    }
    # A tree's own expansion says more than the area of its plot.
    expansion = next((name for name, kind in indirect.items() if kind != "radius"), None)
    column = (
        table.find(given) if given else expansion or AREA.find(table) or next(iter(indirect), None)
    )
    if column is None:
        return np.full(len(table.rows), np.nan)
    values = reading.amounts(table, column)
    values[values == 0] = np.nan
    unit = unit or indirect.get(column) or AREA.split(column)[1]
    return _hectares(values, unit, f"{table.label}: {column!r}")
