"""How wrong each zone's mean may be, in parts that add up as variances.

docs/totals.md derives them.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from zoo.uncertainty.variogram import MOST_PLOTS, Correlation

_MOST_PAIRS, _MOST_PAIRED_CELLS, _MOST_SETS = 2**21, 1024, 100


@dataclass(frozen=True, eq=False)
class PlotErrors:
    """The held-out plots. `reach` is as in the map: from the prediction to the upper bound."""

    points: np.ndarray
    residual: np.ndarray
    reach: np.ndarray
    fold: np.ndarray
    unit: np.ndarray
    date: np.ndarray  # a number for each date, or 0 without dates

    @cached_property
    def n_units(self) -> int:
        return len(np.unique(self.unit))

    @cached_property
    def sd_per_reach(self) -> float:
        return float(np.sqrt(np.mean((self.residual / self.reach) ** 2))) or 1e-12

    def correlation(self, shortest: float, longest: float) -> Correlation:
        z = self.residual / self.reach / self.sd_per_reach
        # Errors of one date are the most alike, and it is those that a map's cells have.
        sets = pd.factorize(self.fold * (self.date.max() + 1) + self.date, sort=True)[0]
        most = max(_MOST_SETS, len(np.unique(self.fold)))
        rows = np.isin(sets, np.argsort(-np.bincount(sets), kind="stable")[:most])
        return Correlation.learn(self.points[rows], z[rows], sets[rows], shortest, longest)


@dataclass(frozen=True, eq=False)
class Probes:
    """Cells that stand for the zones: ground points, reaches, and predictions as (refit, cell)."""

    points: np.ndarray
    reach: np.ndarray
    refits: np.ndarray


def sample_means(values: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """From values as (refit, probe), each zone's mean as (refit, zone)."""
    present = samples >= 0
    return np.array([(each[samples] * present).sum(axis=1) for each in values]) / present.sum(
        axis=1
    )


def model_variance(probes: Probes, samples: np.ndarray, n_cells: np.ndarray) -> np.ndarray:
    """The variance of each zone's mean over the refits. `samples` has its probes, or -1."""
    changes = probes.refits - probes.refits.mean(axis=0)
    count, between = (samples >= 0).sum(axis=1), sample_means(changes, samples).var(axis=0, ddof=1)
    # Part of that is only the luck of which cells were drawn.
    within = sample_means(changes.var(axis=0, ddof=1)[None], samples)[0] - between
    return np.maximum(between - within * (1 - count / n_cells) / np.maximum(count - 1, 1), 0)


def residual_variance(
    plots: PlotErrors,
    correlation: Correlation,
    probes: Probes,
    samples: np.ndarray,
    sums: pd.DataFrame,
    in_proportion: bool = False,
) -> np.ndarray:
    """The variance of each zone's mean error, less the mean error at the plots.

    Fitting takes the plots' mean error out of the map, and the refits count its chance part. What
    is left is correlated error that a zone has and the plots do not share, and each cell's own.
    `in_proportion` brings the plots' errors to each zone's own size.
    """
    scale, mapped = plots.sd_per_reach, sums["mapped"].to_numpy()
    mean_sd = scale * sums["reach"].to_numpy() / mapped
    own = scale**2 * sums["reach_squared"].to_numpy() / mapped**2

    points, sd, among_plots = _among_plots(plots, correlation)

    samples = samples[:, :: max(1, samples.shape[1] // _MOST_PAIRED_CELLS)]
    samples = -np.sort(-samples, axis=1)
    used = np.unique(samples[samples >= 0])
    to_plots = np.zeros(len(probes.reach))
    for part in np.array_split(used, 1 + len(used) * len(sd) // _MOST_PAIRS):
        to_plots[part] = correlation.at(cdist(probes.points[part], points)) @ sd / len(sd)
    weights = probes.reach[samples] * (samples >= 0)
    weights /= weights.sum(axis=1, keepdims=True).clip(1e-300)
    shared = mean_sd * (weights * to_plots[samples]).sum(axis=1)

    within = np.concatenate(
        [
            _mean_correlation(correlation, probes.points[samples[part]], weights[part])
            for part in np.array_split(
                np.arange(len(samples)), 1 + samples.size * samples.shape[1] // _MOST_PAIRS
            )
            if len(part)
        ]
    )
    size = mean_sd / sd.mean() if in_proportion else 1
    between = size**2 * among_plots - 2 * size * shared
    return own + np.maximum((mean_sd**2 - own) * within + between, 0)


@lru_cache(1)  # the same for every date
def _among_plots(
    plots: PlotErrors, correlation: Correlation
) -> tuple[np.ndarray, np.ndarray, float]:
    """Some plots' points and SDs, and the mean covariance between them."""
    drawn = np.random.default_rng(0).permutation(len(plots.unit))[:MOST_PLOTS]
    points, unit = plots.points[drawn], plots.unit[drawn]
    sd, apart = plots.sd_per_reach * plots.reach[drawn], unit[:, None] != unit
    covariance = sd @ (correlation.at(cdist(points, points)) * apart) @ sd / max(1, apart.sum())
    return points, sd, covariance


def _mean_correlation(
    correlation: Correlation, points: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each zone, over the pairs of different cells in its sample."""
    points = points - points[:, :1]
    lengths = (points**2).sum(axis=2)
    squared = lengths[:, :, None] + lengths[:, None] - 2 * points @ points.swapaxes(1, 2)
    pairs = weights[:, :, None] * weights[:, None] * ~np.eye(weights.shape[1], dtype=bool)
    total = pairs.sum(axis=(1, 2))
    found = (pairs * correlation.at(np.sqrt(squared.clip(0)))).sum(axis=(1, 2))
    return np.where(total > 0, found / total.clip(1e-300), correlation.values[0])


def bias_variance(plots: PlotErrors, members: pd.DataFrame, n_zones: int) -> np.ndarray:
    """The square of the mean error at each zone's own plots, less what chance would give it.

    For the whole map nothing is taken off, since fitting has already removed the chance part.
    """
    variance = np.zeros(n_zones)
    for zone, points in members.groupby("zone")["point"]:
        residual, unit = plots.residual[points], plots.unit[points]
        by_unit = np.bincount(pd.factorize(unit)[0], plots.sd_per_reach * plots.reach[points])
        chance = by_unit @ by_unit / len(unit) ** 2
        variance[zone] = max(0, residual.mean() ** 2 - chance)
    variance[0] = plots.residual.mean() ** 2
    return variance


def date_variances(plots: PlotErrors) -> tuple[np.ndarray, float]:
    """The square of the error that all cells of a date share: for each date with plots, and others.

    The dates' mean residuals scatter by chance and by such errors, which DerSimonian and Laird's
    estimate tells apart. A date's own mean counts as far as its plots can be trusted.
    """
    by_unit = pd.Series(plots.residual - plots.residual.mean()).groupby([plots.date, plots.unit])
    within = by_unit.mean()
    means, counts = within.groupby(level=0).mean(), within.groupby(level=0).size()
    if not 1 < len(means) < len(within):
        return np.zeros(len(means)), 0.0
    scatter = (within.sub(means, level=0) ** 2).sum() / (len(within) - len(means))
    weights = counts / max(scatter, 1e-300)
    excess = (weights * (means - np.average(means, weights=weights)) ** 2).sum() - (len(means) - 1)
    between = max(0.0, excess / (weights.sum() - (weights / weights.sum() * weights).sum()))
    trust = between / (between + 1 / weights)
    return ((trust * means) ** 2 + trust / weights).to_numpy(), between


def extrapolation_variance(
    outside: np.ndarray, plots_outside: float, n_units: int, target_sd: float
) -> np.ndarray:
    """Validation says nothing of cells outside applicability, beyond the plots' own share of such.

    They may all be off together, by as much as the plots differ.
    """
    allowed = plots_outside + 2 * np.sqrt((plots_outside + 1 / n_units) / n_units)
    return (np.maximum(outside - min(allowed, 0.25), 0) * target_sd) ** 2
