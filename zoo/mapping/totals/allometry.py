"""The error that all plots share. The map inherits it, and no residual shows it."""

import numpy as np
import pandas as pd
from scipy.stats import norm


def with_allometry(zones: pd.DataFrame, share: float | None, level: float) -> pd.DataFrame:
    """Widen each estimate's `margin`, `se` and `variance` by that share of its mean."""
    if share is None:
        return zones
    zones = zones.copy()
    for prefix in ("", "assisted_") if "assisted_mean" in zones else ("",):
        error = share * zones[f"{prefix}mean"].abs()
        # The other parts keep their own degrees of freedom, and this one counts as known.
        margin = norm.ppf((1 + level) / 2) * error
        zones[f"{prefix}margin"] = np.hypot(zones[f"{prefix}margin"], margin)
        if f"{prefix}variance" in zones:
            zones[f"{prefix}variance"] += error**2
    error = share * zones["mean"].abs()
    zones["se"] = np.hypot(zones["se"], error)
    last_part = "se_extrapolation" if "se_extrapolation" in zones else "se"
    zones.insert(list(zones).index(last_part) + 1, "se_allometry", error)
    return zones
