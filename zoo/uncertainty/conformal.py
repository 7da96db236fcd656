"""The conformal quantile."""

import math

import numpy as np

from zoo.runtime.errors import InputError


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"The level {level!r} is not between 0 and 1. Give 0.9 for 90%.")


def plots_needed(level: float) -> int:
    """The fewest calibration scores that bound an interval: 9 for 90%, 19 for 95%."""
    check_level(level)
    return math.ceil(level / (1 - level) - 1e-9)


def conformal_quantile(sorted_scores: np.ndarray, level: float) -> float:
    """The score that a new one stays within, with probability `level` or more."""
    count = len(sorted_scores)
    if count < plots_needed(level):
        raise InputError(
            f"A {100 * level:g}% interval needs {plots_needed(level)} plots to calibrate on, and "
            f"there are {count} (n_samples={count}). Lower --level, or add plots."
        )
    return float(sorted_scores[math.ceil(level * (count + 1) - 1e-9) - 1])
