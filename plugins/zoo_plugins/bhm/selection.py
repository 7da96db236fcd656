"""Which features get a fixed effect, and which a slope for each group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import sklearn

from zoo.data.names import match_names
from zoo.runtime.errors import InputError

Names = str | Sequence[str] | None


def named(patterns: Names, features: Sequence[str], option: str) -> list[str]:
    if isinstance(patterns, str):
        patterns = [part.strip() for part in patterns.split(",") if part.strip()]
    names = [] if patterns is None else np.ravel(patterns).tolist()
    if not all(isinstance(each, str) for each in names):
        raise InputError(f"{option} cannot be {patterns!r}. Give names of features, such as a,b.")
    return match_names(names, features, option, "the features")


def repeats_groups(values: pd.Series, groups: np.ndarray) -> bool:
    """Whether a feature splits about nine plots in ten as the groups do, under whatever codes."""
    count = len(np.unique(groups))
    if count < 2 or values.nunique() > 2 * count or 2 * count > len(groups):
        return False
    return sklearn.metrics.adjusted_rand_score(pd.factorize(values)[0], groups) >= 0.7
