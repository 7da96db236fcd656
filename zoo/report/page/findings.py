"""All that a report tells, and the sentences that it opens with."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.assessment.diagnostics import Diagnostics
from zoo.assessment.sensitivity import Sensitivity
from zoo.dynamics.change.job import Change
from zoo.explanation.shapley import ShapValues
from zoo.mapping.totals.estimate import MOST_OUTSIDE
from zoo.mapping.totals.table import latest_totals
from zoo.models.posterior import Posterior
from zoo.report.words import number

_SATURATED, _FEWEST_PLOTS, _POOR_COVERAGE = 0.5, 20, 0.1


@dataclass(frozen=True)
class Findings:
    """`predictions` has every model's out-of-fold table. `map` and `totals` need rasters."""

    summary: dict[str, Any]
    settings: dict[str, Any]
    leaderboard: pd.DataFrame
    predictions: dict[str, pd.DataFrame]
    diagnostics: Diagnostics
    sensitivity: Sensitivity
    shap: ShapValues | None
    saliency: pd.DataFrame | None
    map: Path | None
    totals: pd.DataFrame | None
    posterior: Posterior | None
    validations: pd.DataFrame | None = None
    trend: Path | None = None
    change: Change | None = None

    @cached_property
    def latest(self) -> pd.DataFrame | None:
        """The totals of one date: that of `map`."""
        return None if self.totals is None else latest_totals(self.totals)

    @property
    def cautions(self) -> list[str]:
        """Where not to trust the result, gravest first."""
        return [*self._map_cautions(), *self._plot_cautions()]

    def _map_cautions(self) -> list[str]:
        if self.totals is None or self.latest is None:
            return []
        whole, zones = self.latest.iloc[0], self.latest[1:]
        cautions = [
            f"{whole['outside_share']:.1%} of the mapped area is outside the area of "
            "applicability: it is unlike the plots, so the stated errors do not hold there."
        ]
        doubtful = zones[zones["outside_share"] > MOST_OUTSIDE]
        if len(doubtful):
            named = doubtful.nlargest(8, "outside_share")
            shares = ", ".join(f"{z.zone} ({z.outside_share:.0%})" for z in named.itertuples())
            rest = f" and {len(doubtful) - len(named):,} more" * (len(doubtful) > len(named))
            cautions.append(f"Zones with over a fifth outside: {shares}{rest}.")
        if unsampled := int(zones["note"].str.contains("no plot of its own").sum()):
            cautions.append(f"Zones with no plot of their own: {unsampled:,} of {len(zones):,}.")
        dates = self.totals[self.totals["zone"] == whole["zone"]]
        if unvisited := int(dates["note"].str.contains("no plot of this date").sum()):
            cautions.append(
                f"Dates with no plot: {unvisited:,} of {len(dates):,}. For those, the error to "
                "expect is that with dates left out."
                if self.validations is not None
                else f"Dates with no plot: {unvisited:,} of {len(dates):,}. Nothing checks that "
                "the rasters mean the same at those dates."
            )
        if self.summary["n_units"] < self.summary["n_scored"] / 2:
            cautions.append(
                f"The plots come in {self.summary['n_units']:,} clusters, and the intervals count "
                "each cluster as one piece of evidence."
            )
        if unseen := self.summary["unseen_classes"]:
            cautions.append(f"No plot had these classes: {', '.join([*unseen][:8])}.")
        return cautions

    def _plot_cautions(self) -> list[str]:
        cautions, unit = [], f" {self.summary['unit'] or ''}".rstrip()
        if self.diagnostics.saturation_slope < _SATURATED:
            top = self.diagnostics.saturation.iloc[-1]
            cautions.append(
                f"High values are predicted too low: the top tenth of the plots averages "
                f"{number(top['observed'])}{unit}, and is predicted as {number(top['predicted'])}."
            )
        errors = self.diagnostics.errors
        groups = errors[(errors["kind"] == "group") & (errors["n"] >= _FEWEST_PLOTS)]
        poor = groups[groups["coverage"] < self.summary["level"] - _POOR_COVERAGE]
        if len(poor):
            shares = ", ".join(f"{g.bin} ({g.coverage:.0%})" for g in poor[:8].itertuples())
            cautions.append(f"The intervals held too few plots in these groups: {shares}.")
        return cautions
