"""Which features get a fixed effect, and which a slope for each group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from zoo.data.options import match_names
from zoo.runtime.errors import InputError
from zoo.tuning.selectors import significant_features

Names = str | Sequence[str] | None
FEWEST_PLOTS_IN_A_GROUP = 6


def named(patterns: Names, features: Sequence[str], option: str) -> list[str]:
    if isinstance(patterns, str):
        patterns = [part.strip() for part in patterns.split(",") if part.strip()]
    if not all(isinstance(each, str) for each in np.ravel(patterns or ())):
        raise InputError(f"{option} cannot be {patterns!r}. Give names of features, such as a,b.")
    return match_names(patterns or (), features, option, "the features")


def stepwise_by_group(
    frame: pd.DataFrame, y: np.ndarray, groups: np.ndarray, features: list[str]
) -> list[str]:
    """The features that a stepwise regression keeps in any one group."""
    counts, kept = np.bincount(groups), set()
    for group in np.flatnonzero(counts >= FEWEST_PLOTS_IN_A_GROUP) if len(counts) > 1 else ():
        kept.update(significant_features(frame[groups == group], y[groups == group], features))
    return [name for name in features if name in kept]
