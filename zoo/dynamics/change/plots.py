"""What the plots say of a change: how their held-out errors differ between the two dates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.mapping.totals.assisted import FEWEST_UNITS


@dataclass(frozen=True)
class Check:
    """The true change less the mapped one, by the plots, as a sum over independent units."""

    value: float
    deviations: pd.Series
    direct: bool

    @property
    def variance(self) -> float:
        count = len(self.deviations)
        return float((self.deviations**2).sum() * count / (count - 1))

    def minus(self, other: Check) -> Check:
        deviations = self.deviations.sub(other.deviations, fill_value=0)
        return Check(self.value - other.value, deviations, self.direct and other.direct)


def check_by(plots: pd.DataFrame, before: float, after: float) -> Check | None:
    """From each plot's `year`, `unit` and `error` of stock. None if too few, or of one date.

    Plots of the two dates themselves are compared. Without enough of those, a line through all
    dates gives the drift. A remeasured plot is one unit, so its lasting error cancels.
    """
    ends = [plots[np.isclose(plots["year"], year, rtol=0, atol=1e-3)] for year in (before, after)]
    direct = min(each["unit"].nunique() for each in ends) >= FEWEST_UNITS
    plots = pd.concat(ends) if direct else plots
    years = plots["year"].to_numpy() - plots["year"].mean()
    if min(plots["unit"][side].nunique() for side in (years < -1e-6, years > 1e-6)) < FEWEST_UNITS:
        return None
    errors = plots["error"].to_numpy() - plots["error"].mean()
    slope = years @ errors / (years @ years)
    deviations = (after - before) * years / (years @ years) * (errors - slope * years)
    return Check(
        (after - before) * slope,
        pd.Series(deviations).groupby(plots["unit"].to_numpy()).sum(),
        direct,
    )
