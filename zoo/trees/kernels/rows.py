"""Rows in either memory order as one type, so that a kernel compiles once for both."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided


class Rows(NamedTuple):
    """Row r, column c is `values[r * row_step + c * column_step]`."""

    values: np.ndarray
    n_rows: int
    row_step: int
    column_step: int


def flat(X: np.ndarray) -> Rows:
    if not X.flags.aligned or any(step <= 0 or step % X.itemsize for step in X.strides):
        X = X.copy()
    row_step, column_step = (step // X.itemsize for step in X.strides)
    span = (X.shape[0] - 1) * row_step + (X.shape[1] - 1) * column_step + 1
    values = as_strided(X, (span,), (X.itemsize,), writeable=False)
    return Rows(values, len(X), row_step, column_step)
