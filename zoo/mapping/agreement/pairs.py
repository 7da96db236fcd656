"""Pairs of a map's and a reference's values: which count, and their scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, warn
from zoo.validation.metrics import coverage, score_intervals, scores

BOUNDS = ["lower", "upper"]
# The column, and the start of the scores' names, of a second product on the same pairs.
AGAINST = "against"
_FEWEST_UNITS = 5  # resamples of fewer span little more than the units' own scores


@dataclass(frozen=True)
class Agreement(Shown):
    """The `scores` of a map, and the `pairs` of `reference` and `map` values behind them.

    Against another map, the scores are of every cell and the pairs are a sample. `groups` has the
    scores by station, or by date where the pairs have several.
    """

    scores: dict[str, Any]
    pairs: pd.DataFrame
    groups: pd.DataFrame | None = None


def usable_pairs(
    pairs: pd.DataFrame, faults: dict[str, Any], what: str, remedy: str = "Check both files."
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Those without a fault, and the count of the others, each under its first."""
    why = pd.Series(np.select([np.asarray(each, bool) for each in faults.values()], [*faults], ""))
    counts = {fault: count for fault in faults if (count := int((why == fault).sum()))}
    reasons = ", ".join(f"{count:,} {fault}" for fault, count in counts.items())
    if (left_out := sum(counts.values())) == len(pairs):
        raise InputError(f"None of the {what} can be compared: {reasons}. {remedy}")
    if left_out:
        warn(f"{left_out:,} of {len(pairs):,} {what} are left out: {reasons}.")
    kept = pairs[(why == "").to_numpy()].reset_index(drop=True)
    return kept, {"left_out": left_out, "left_out_by_reason": counts}


def scores_of(pairs: pd.DataFrame, units: Any, level: float) -> dict[str, Any]:
    """With intervals from resampling the `units`, and the coverage if there are bounds."""
    facts: dict[str, Any] = {"level": level}
    for column, prefix in [("map", ""), (AGAINST, f"{AGAINST}_")]:
        if column in pairs:
            both = pairs["reference"], pairs[column]
            bounds = score_intervals(*both, units, level)
            if units is not None and len(np.unique(units)) < _FEWEST_UNITS:
                bounds = dict.fromkeys(bounds, np.nan)
            own = with_limits(scores(*both), len(pairs)) | bounds
            facts |= {prefix + name: value for name, value in own.items()}
    return facts | _coverage(pairs)


def scores_by(pairs: pd.DataFrame, name: str) -> pd.DataFrame:
    """A row for all pairs and for each value of a column, and as many for a second product."""
    rows = [
        {name: group, "of": column, "n": len(own), **scores(own["reference"], own[column])}
        | (_coverage(own) if column == "map" else {})
        for group, own in [("all", pairs), *pairs.groupby(name)]
        for column in ("map", AGAINST)
        if column in pairs
    ]
    return pd.DataFrame(rows)


def _coverage(pairs: pd.DataFrame) -> dict[str, float]:
    if not set(BOUNDS) <= set(pairs):
        return {}
    return {"coverage": coverage(pairs["reference"], pairs["lower"], pairs["upper"])}


def with_limits(metrics: dict[str, float], count: int) -> dict[str, Any]:
    """Bland and Altman's limits, between which 95% of the differences should lie."""
    bias = metrics["bias"]
    sd = np.sqrt(max(0, metrics["rmse"] ** 2 - bias**2) * count / (count - 1 or np.nan))
    limits = {"agreement_lower": bias - 1.96 * sd, "agreement_upper": bias + 1.96 * sd}
    return {"n": count, **metrics, **{name: float(value) for name, value in limits.items()}}
