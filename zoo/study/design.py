"""How the plots were drawn, where the user declares a probability sample."""

import numpy as np
import pandas as pd

from zoo.data.plots import Plots
from zoo.runtime.errors import InputError, warn
from zoo.study.settings import Settings
from zoo.validation.units import independent_units


def sampling_design(plots: Plots, settings: Settings) -> pd.DataFrame | None:
    """Each plot's `cluster` and `inclusion` probability, or None for any other kind of sample."""
    if not settings.probability_sample:
        if settings.inclusion:
            raise InputError(
                "--inclusion describes a probability sample. Add --probability-sample."
            )
        return None
    table, rows = plots.table, plots.X.index
    cluster, inclusion = independent_units(plots.X, plots.mapped), np.ones(len(rows))
    if settings.inclusion:
        inclusion = table.numbers(table.name(settings.inclusion, "--inclusion"))[rows]
        if not ((inclusion > 0) & (inclusion <= 1)).all():
            raise InputError(
                f"{table.label}: every plot needs a probability above 0 and up to 1 in "
                f"{settings.inclusion!r}. For weights or expansion factors, give their inverse."
            )
    if missing := int((plots.dropped == "no target").sum()):
        warn(
            f"{missing} plots of the probability sample have no value. The model-assisted estimate "
            "takes them as missing at random: give treeless plots a 0."
        )
    return pd.DataFrame({"cluster": cluster, "inclusion": inclusion})
