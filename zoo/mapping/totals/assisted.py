"""The model-assisted estimate: a model's mean, corrected by its mean error in a probability sample.

A poor model then costs precision, but gives no bias.
"""

import numpy as np
import pandas as pd
from scipy.stats import t as student_t

from zoo.validation.units import variance_of_mean

FEWEST_UNITS = 10


def assisted_means(
    predicted: pd.Series, members: pd.DataFrame, plots: pd.DataFrame, level: float
) -> pd.DataFrame:
    """For each zone: `mean`, `margin`, `variance` and `n_plots`, from its own plots.

    Parameters
    ----------
    predicted
        The model's mean in each zone, by number. Zone 0 is the whole.
    members
        Pairs of `zone` and `point`, a position among the plots.
    plots
        Their `residual`, `cluster`, and `inclusion` probability or any multiple of it.
    """
    residual, cluster, inclusion = (
        plots[n].to_numpy() for n in ("residual", "cluster", "inclusion")
    )
    correction, variance, freedom = np.full((3, len(predicted)), np.nan)
    for zone, points in members.groupby("zone")["point"]:
        weights = 1 / inclusion[points]
        correction[zone] = np.average(residual[points], weights=weights)
        variance[zone] = variance_of_mean(residual[points], cluster[points], weights)
        freedom[zone] = len(set(cluster[points])) - 1
    margin = student_t.ppf((1 + level) / 2, freedom) * variance**0.5
    # A few plots can agree by chance, so the spread of all plots sets their least width.
    pooled = margin[0] * np.sqrt((freedom[0] + 1) / (freedom + 1))
    return pd.DataFrame(
        {
            "mean": predicted + correction,
            "margin": np.where(freedom + 1 < FEWEST_UNITS, np.maximum(margin, pooled), margin),
            "variance": variance,
            "n_plots": np.bincount(members["zone"], minlength=len(predicted)),
        }
    )
