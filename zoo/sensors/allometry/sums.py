"""Which trees count, and their sums for each plot."""

import numpy as np
import pandas as pd

from zoo.data.plot_errors import OWN, SHARED, TREE_COUNTS
from zoo.runtime.errors import InputError, warn
from zoo.sensors.allometry import columns, plausible
from zoo.sensors.allometry.biomass import Stems
from zoo.sensors.allometry.methods import Method, from_equations, from_volume
from zoo.sensors.allometry.plots import PlotIndex
from zoo.sensors.allometry.treelist import TreeList

CARBON_FRACTIONS = (0.3, 0.7)
_BREAST_HEIGHT = 1.4  # in metres, where it is highest


def trees_that_count(
    trees: TreeList, index: PlotIndex, hectares: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Their rows, and which plots have no known sum, since a living tree is not measured."""
    size = next(iter(trees.measured.values()))
    measured, living = size.values > 0, ~trees.dead & (trees.counts > 0)
    lacking = np.flatnonzero(living & np.isnan(size.values) & _are_trees(trees, index, measured))
    unknown = np.unique(index.of_tree[lacking])
    if len(lacking):
        warn(
            f"{len(lacking):,} trees have no {size.column!r}, so {len(unknown):,} of "
            f"{len(index):,} plots get no biomass: {index.named(unknown)}. The first tree is in "
            f"{trees.where(lacking[0])}. Fill them in, or write 0 for those that should not count."
        )
    too_thin = measured & living & np.isinf(hectares)
    for reason, left_out in {"dead": trees.dead, "below the smallest --nest": too_thin}.items():
        if left_out.any():
            notes.append(f"Trees left out as {reason}: {left_out.sum():,}.")
    rows = np.flatnonzero(measured & living & ~too_thin)
    if not len(rows):
        raise InputError(
            f"{trees.label} has no living tree that counts. Check {size.column!r} and --nest."
        )
    if len(gaps := rows[np.isnan(hectares[rows])]):
        raise InputError(
            f"The tree in {trees.where(gaps[0])} has no area ({len(gaps)} such in all). Fill it in."
        )
    return rows, unknown


def _are_trees(trees: TreeList, index: PlotIndex, measured: np.ndarray) -> np.ndarray:
    """Not seedlings, nor a plot's only row in a list if it just says that there are no trees."""
    species, height = trees.taxa.groups("written"), trees.values("H")
    real_name = np.isin(species, species[measured]) & (species >= 0)
    lists = np.split(index.of_tree, trees.ends)
    alone = np.concatenate([np.bincount(plots)[plots] == 1 for plots in lists])
    return np.where(height > 0, height > _BREAST_HEIGHT, real_name | ~alone)


def sum_plots(
    stems: Stems,
    index: PlotIndex,
    hectares: np.ndarray,
    method: Method,
    by_volume: bool,
    carbon: float,
) -> pd.DataFrame:
    trees, counts = stems.trees, stems.trees.counts[stems.rows]
    if "V" not in trees.measured:
        D = stems.values("D")
        basal_area = index.sums(stems.rows, np.pi * (D / 200) ** 2 * counts / hectares)
        plausible.check_stocking(trees.label, trees.measured["D"], basal_area, D, stems.values("H"))
    shares = (from_volume if by_volume else from_equations)(stems, counts / hectares, method)

    results = {}
    fractions = _carbon_fractions(stems, carbon)[shares.carbon_of]
    for name, amounts in {"agb": shares.amounts, "carbon": shares.amounts * fractions}.items():
        results[name] = index.sums(stems.rows, amounts)
        errors = shares.errors.of_sums(amounts, counts, stems.plot, len(index))
        results |= dict(zip((name + OWN, name + SHARED), errors, strict=True))
    if stems.species:
        stems.notes.append(stems.species.account(stems.taxa))
    tallies = [counts, *(counts * stems.filled.get(name, 0) for name in ("H", "rho"))]
    for name, tally in zip(TREE_COUNTS, tallies, strict=True):
        results[name] = index.sums(stems.rows, tally).round().astype(int)
    return pd.DataFrame(results)


def _carbon_fractions(stems: Stems, default: float) -> np.ndarray:
    column = stems.species and columns.CARBON.find(stems.species.table)
    fractions = stems.by_species(column or None, default)
    fractions = np.where(fractions > 1, fractions / 100, fractions)  # per cent
    wrong = (fractions < CARBON_FRACTIONS[0]) | (fractions > CARBON_FRACTIONS[1])
    if stems.species and wrong.any():
        raise InputError(
            f"{stems.species.table.label}: {column!r} is no carbon fraction for "
            f"{stems.taxa.named(wrong)}. Give a share such as 0.47."
        )
    return fractions
