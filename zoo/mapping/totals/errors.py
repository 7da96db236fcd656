"""How wrong each zone's mean may be, in parts that add up as variances.

docs/totals.md derives them.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from zoo.uncertainty.variogram import MOST_PLOTS, Correlation
from zoo.validation.units import variance_of_mean

_MOST_PAIRS, _MOST_PAIRED_CELLS, _MOST_SETS = 2**21, 1024, 100
_UNITS_IN_A_CLASS, _MOST_CLASSES = 20, 10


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
) -> np.ndarray:
    """The variance of each zone's mean error, less the mean error at the plots.

    Fitting takes the plots' mean error out of the map, and the refits count its chance part. What
    is left is correlated error that a zone has and the plots do not share, and each cell's own.
    A zone is fitted by the plots that are like it, so their errors take its own size.
    """
    mean_sd, own = _sizes(plots, sums)
    samples = samples[:, :: max(1, samples.shape[1] // _MOST_PAIRED_CELLS)]
    samples = -np.sort(-samples, axis=1)
    weights = _weights(probes, samples)
    within = np.concatenate(
        [
            _mean_correlation(correlation, probes.points[samples[part]], weights[part])
            for part in np.array_split(
                np.arange(len(samples)), 1 + samples.size * samples.shape[1] // _MOST_PAIRS
            )
            if len(part)
        ]
    )
    between = mean_sd**2 * _less_the_plots(plots, correlation, probes, samples)
    return own + np.maximum((mean_sd**2 - own) * within + between, 0)


def residual_variances_of_two(
    plots: PlotErrors,
    correlation: Correlation,
    probes: Probes,
    samples: np.ndarray,
    sums: pd.DataFrame,
) -> np.ndarray:
    """`residual_variance` of two zones that share no cell, and of their difference."""
    variances = residual_variance(plots, correlation, probes, samples, sums)
    (mean_sd, own), (one, other) = _sizes(plots, sums), _weights(probes, samples)
    across = one @ correlation.at(cdist(*probes.points[samples])) @ other
    across += _less_the_plots(plots, correlation, probes, samples).mean()
    return np.r_[variances, max(variances.sum() - 2 * mean_sd.prod() * across, own.sum())]


def _sizes(plots: PlotErrors, sums: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each zone's mean SD, and the variance of its mean if cells erred independently."""
    scale = plots.sd_per_reach / sums["mapped"].to_numpy()
    return scale * sums["reach"].to_numpy(), scale**2 * sums["reach_squared"].to_numpy()


def _weights(probes: Probes, samples: np.ndarray) -> np.ndarray:
    weights = probes.reach[samples] * (samples >= 0)
    return weights / weights.sum(axis=1, keepdims=True).clip(1e-300)


def _less_the_plots(
    plots: PlotErrors, correlation: Correlation, probes: Probes, samples: np.ndarray
) -> np.ndarray:
    """For each zone: the mean correlation among the plots, less twice theirs with its cells."""
    points, shares, among_plots = _among_plots(plots, correlation)
    used, to_plots = np.unique(samples[samples >= 0]), np.zeros(len(probes.reach))
    for part in np.array_split(used, 1 + len(used) * len(shares) // _MOST_PAIRS):
        to_plots[part] = correlation.at(cdist(probes.points[part], points)) @ shares
    return among_plots - 2 * (_weights(probes, samples) * to_plots[samples]).sum(axis=1)


@lru_cache(1)  # the same for every date
def _among_plots(
    plots: PlotErrors, correlation: Correlation
) -> tuple[np.ndarray, np.ndarray, float]:
    """Some plots' points and shares of their summed SD, and the mean correlation between them."""
    drawn = np.random.default_rng(0).permutation(len(plots.unit))[:MOST_PLOTS]
    points, unit = plots.points[drawn], plots.unit[drawn]
    shares, apart = plots.reach[drawn] / plots.reach[drawn].sum(), unit[:, None] != unit
    among = shares @ (correlation.at(cdist(points, points)) * apart) @ shares
    return points, shares, among * apart.size / max(1, apart.sum())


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


def shrinkage_variance(
    plots: PlotErrors, predicted: np.ndarray, probes: Probes, samples: np.ndarray
) -> np.ndarray:
    """The square of the mean error at plots that are `predicted` like a zone's cells, less chance.

    A model draws open land and the heaviest stands toward the mean, in zones without plots too.
    """
    count = np.clip(plots.n_units // _UNITS_IN_A_CLASS, 1, _MOST_CLASSES)
    edges = np.quantile(predicted, np.arange(1, count) / count)
    of_plots, of_cells = (
        np.searchsorted(edges, each) for each in (predicted, probes.refits.mean(0))
    )
    classes, residual = np.unique(of_plots), plots.residual - plots.residual.mean()
    members = of_plots == classes[:, None]
    means = np.array([residual[own].mean() for own in members])
    chances = np.array([variance_of_mean(residual[own], plots.unit[own]) for own in members])
    shares = sample_means(of_cells == classes[:, None], samples)
    chances = np.where(np.isnan(chances), means**2, chances)
    return np.maximum((means @ shares) ** 2 - chances @ shares**2, 0)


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
