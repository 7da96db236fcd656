"""What the converters of all libraries share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.runtime.errors import ZooError


class NotCompilable(ZooError):
    """The model has no exact compiled form. The message says why."""


def category_edges(sets: Sequence[np.ndarray], zero_above: float | None = None) -> dict[str, Any]:
    """The fields of a `Forest` that send each sorted set of category codes to the right.

    Code c takes the values from c to just under c + 1. A library that truncates towards zero
    gives code 0 all values above `zero_above`.
    """
    lists = [np.setxor1d(codes, codes + 1, assume_unique=True) for codes in sets]
    steps = np.concatenate([np.empty(0), *lists])
    edges = np.nextafter(steps, -np.inf)
    if zero_above is not None:
        edges[steps == 0] = zero_above
    return {"edge_counts": np.array([len(each) for each in lists], np.int32), "edges": edges}
