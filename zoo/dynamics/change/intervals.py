"""The interval of a mapped change. docs/change.md derives it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import t as student_t

from zoo.data.dates import Date
from zoo.data.sampling import sample_cells
from zoo.dynamics.change.persistence import Persistence
from zoo.dynamics.change.plots import Check, check_by
from zoo.dynamics.change.stocks import Stocks
from zoo.mapping.totals import errors, estimate
from zoo.mapping.totals.evidence import Evidence
from zoo.mapping.totals.sums import ZonedMap, ZoneSums
from zoo.uncertainty.variogram import Correlation

_CELLS_OF_A_SET = 1024
_UNCHECKED = "the plots do not span two dates, so a drift of the sensor is left out"
_MISSED = "the plots show that the maps miss part of the change"


@dataclass(frozen=True)
class ChangeErrors:
    """Errors of the zones' mean changes. `zoned` is the map of change, and `sums` are its own."""

    zoned: ZonedMap
    sums: ZoneSums
    stocks: Stocks
    evidence: Evidence
    dates: tuple[Date, Date]
    persistence: Persistence
    level: float

    @cached_property
    def by_zone(self) -> pd.DataFrame:
        """For each row of the sums, as `_interval` gives it."""
        parts, whole, change = self._parts.copy(), self._check([0]), self._means["total"]
        stock = self._means["before"].abs() + self._means["after"].abs()
        share = (stock / stock[0]).fillna(1).where(change.notna())
        correction, by_plots = (whole.value * share, whole.variance * share**2) if whole else (0, 0)
        # The check of the whole says nothing of how a zone differs from it.
        parts["unseen"] = (self._unseen_share * (change - share * change[0] * bool(whole))) ** 2
        own_error = parts["model"] + parts["residual"]
        for zone in self._members["zone"].unique() if whole else ():
            if zone and (own := self._check([zone])):
                excess = (own.value - share[zone] * whole.value) ** 2 - own.variance  # type: ignore[union-attr]
                # Its plots show all of its error, of which the other parts have counted some.
                parts.loc[zone, "unseen"] = max(parts["unseen"][zone], excess - own_error[zone])
        if not (whole and whole.direct):
            parts["date"] = (
                2 * errors.date_variances(self.evidence.plots)[1] * (self._weight * share) ** 2
            )
        outside = self._means["outside"]
        parts["extrapolation"] = self._extrapolation(outside)
        checked = np.minimum(own_error, own_error[0] * share**2) * bool(whole)
        result = self._interval(change, parts, correction, by_plots, checked, whole)
        doubt = outside.map(
            lambda s: f"{s:.0%} outside applicability" * (s > estimate.MOST_OUTSIDE)
        )
        notes = ["; ".join(filter(None, pair)) for pair in zip(doubt, result["note"], strict=True)]
        return result.assign(outside_share=outside, note=notes)

    def of_sets(self, impact: list[int], control: list[int]) -> pd.DataFrame:
        """For the two sets of rows, and for their difference, in which a shared drift cancels."""
        areas = self.sums.table["mapped"].to_numpy()
        weights = np.zeros((2, len(areas)))
        for own, rows in zip(weights, (impact, control), strict=True):
            own[rows] = areas[rows] / areas[rows].sum()
        weights = np.vstack([weights, weights[0] - weights[1]])
        means, zones = self._means.fillna(0), self.by_zone.fillna(0)
        change = pd.Series(weights @ means["total"])
        extrapolation = self._extrapolation(pd.Series(weights[:2] @ means["outside"]))
        parts = pd.DataFrame(
            {
                "model": (self._zone_refits @ weights.T).var(axis=0, ddof=1),
                "residual": self._residual_of_sets(impact, control),
                "extrapolation": [*extrapolation, extrapolation.sum()],
            }
        )
        checks = [self._check(impact), self._check(control)]
        checks.append(checks[0].minus(checks[1]) if checks[0] and checks[1] else None)
        rows = []
        found: tuple
        for row, check in enumerate(checks):
            own_parts, own = parts[row : row + 1], change[row : row + 1]
            if check:
                checked = own_parts["model"] + own_parts["residual"]
                found = (own_parts, check.value, check.variance, checked, check)
            else:
                shared = [weights[row] @ zones[name] for name in ("plots_correction", "se_plots")]
                own_parts = own_parts.assign(unseen=(self._unseen_share * own) ** 2)
                found = (own_parts, shared[0], shared[1] ** 2, 0.0, self._check([0]))
            rows.append(self._interval(own, *found))
        return pd.concat(rows)

    def _residual_of_sets(self, *sets: list[int]) -> np.ndarray:
        """Each set is one zone, whose sample is drawn from its zones' by their areas."""
        table, (_, (rows, samples)) = self.sums.table, self.sums.positions()
        pooled, steps = [], (np.arange(_CELLS_OF_A_SET) + 0.5) / _CELLS_OF_A_SET
        for own in sets:
            cells = samples[rows.get_indexer(pd.Index(own))]
            counts = (cells >= 0).sum(axis=1)
            areas = np.repeat(table["mapped"][own].to_numpy() / counts, counts).cumsum()
            pooled.append(cells[cells >= 0][np.searchsorted(areas / areas[-1], steps)])
        sums = pd.DataFrame([table.loc[own].sum(numeric_only=True) for own in sets])
        return errors.residual_variances_of_two(
            self.evidence.plots, self._correlation, self._probes, np.array(pooled), sums
        )

    def _interval(
        self,
        change: pd.Series,
        parts: pd.DataFrame,
        correction: pd.Series | float,
        by_plots: pd.Series | float,
        checked: pd.Series | float,
        check: Check | None,
    ) -> pd.DataFrame:
        """`lower` and `upper`, the standard errors that they come from, and a `note`.

        `checked` is the variance among the `parts` that the plots' check measures as well.
        """
        if (shared := self.evidence.shared_error) is not None:
            parts = parts.assign(allometry=(shared * change) ** 2)
        freedom = min(len(self._probes.refits), self.evidence.plots.n_units) - 1
        two_sided = student_t.ppf((1 + self.level) / 2, max(1, freedom))
        unchecked = two_sided * (parts.sum(axis=1) - checked).clip(lower=0) ** 0.5
        # Pratt's interval: it always holds the map's own value, so one-sided bounds give the level.
        quantile = student_t.ppf(self.level, len(check.deviations) - 1) if check else 0
        margin = np.hypot(unchecked, np.maximum(quantile * by_plots**0.5, two_sided * checked**0.5))
        least = np.maximum(unchecked, parts["model"] ** 0.5)
        missed = np.abs(correction) > np.hypot(unchecked, 2 * by_plots**0.5)
        result = pd.DataFrame(
            {
                "lower": change + np.minimum(correction - margin, -least),
                "upper": change + np.maximum(correction + margin, least),
                "plots_correction": correction,
                "se_plots": by_plots**0.5,
                **{f"se_{name}": parts[name] ** 0.5 for name in parts},
            }
        ).mask(change.isna())
        return result.assign(note=np.where(missed, _MISSED, "" if check else _UNCHECKED))

    @cached_property
    def _means(self) -> pd.DataFrame:
        table = self.sums.table
        mapped = table["mapped"].where(table["mapped"] > 0)
        return table[["total", "before", "after", "outside"]].div(mapped, axis=0)

    @cached_property
    def _probes(self) -> errors.Probes:
        """Each refit predicts both dates, so the error that they share cancels."""
        cells, weights = self.sums.cells, self.stocks.weights_at(self.sums.cells)
        mapped = [~np.isnan(sample_cells(stack, cells)[0][:, 0]) for stack in self.stocks.maps]
        wanted = {date: cells[own] for date, own in zip(self.dates, mapped, strict=True)}
        found = self.evidence.refits_at({date: own for date, own in wanted.items() if len(own)})
        changes = np.zeros((len(next(iter(found.values()))), len(cells)))
        for sign, date, own, weight in zip((-1, 1), self.dates, mapped, weights, strict=True):
            changes[:, own] += sign * weight[own] * found.get(date, 0)
        change, upper = sample_cells(self.zoned.stack, cells)[0].T[:2].astype(float)
        return errors.Probes(estimate.points_of(self.zoned, cells), upper - change, changes)

    @cached_property
    def _parts(self) -> pd.DataFrame:
        plots = self.evidence.plots
        return estimate.sampled_variances(self.sums, self._probes, plots, self._correlation)

    @cached_property
    def _correlation(self) -> Correlation:
        return self.persistence.of_changes(*estimate.distances(self.zoned, self.sums.cells))

    @cached_property
    def _zone_refits(self) -> np.ndarray:
        """The mean change as (refit, zone)."""
        means = np.zeros((len(self._probes.refits), len(self.sums.table)))
        for rows, samples in self.sums.positions():
            means[:, rows] = errors.sample_means(self._probes.refits, samples)
        return means

    @cached_property
    def _plots(self) -> pd.DataFrame:
        cells = self.zoned.grid.cells(*self.evidence.plots_on(self.zoned.grid))
        years, (start, end) = self.evidence.years, (date.years for date in self.dates)
        first, last = self.stocks.weights_at(cells)
        weight = first + (last - first) * np.clip((years - start) / (end - start), 0, 1)
        plots = self.evidence.plots
        return pd.DataFrame(
            {"year": years, "unit": plots.unit, "weight": weight, "error": weight * plots.residual}
        )

    @cached_property
    def _members(self) -> pd.DataFrame:
        return self.zoned.members(*self.evidence.plots_on(self.zoned.grid), self.sums)

    @cached_property
    def _points_by_zone(self) -> dict[int, np.ndarray]:
        return {zone: own.to_numpy() for zone, own in self._members.groupby("zone")["point"]}

    def _check(self, zones: list[int]) -> Check | None:
        points = np.unique([p for zone in zones for p in self._points_by_zone.get(zone, ())])
        if len(points) < estimate.FEWEST_UNITS:
            return None
        return check_by(self._plots.iloc[points], *(date.years for date in self.dates))

    @cached_property
    def _weight(self) -> float:
        """What turns a typical error of density into one of stock."""
        weights = self.stocks.weights_at(self.sums.cells)
        return float(np.sqrt(np.mean(weights**2))) or 1e-12

    @cached_property
    def _unseen_share(self) -> float:
        """Predictions are drawn toward the mean, so they can miss about 1 − R² of a change."""
        unexplained = np.mean(self.evidence.plots.residual**2) / self.evidence.y.var()
        return float(min(unexplained, 1))

    def _extrapolation(self, outside: pd.Series) -> np.ndarray:
        variance = estimate.extrapolation_variance(outside, self.evidence)
        return variance * self._weight**2 * min(1, 2 * (1 - self.persistence.of_a_cell))
