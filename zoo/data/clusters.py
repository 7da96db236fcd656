"""Rows that belong together, so that no fold may part them."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def linked(memberships: list[np.ndarray]) -> np.ndarray:
    """Number the sets of rows that are joined by sharing any label. Label -1 joins nothing."""
    size = len(memberships[0])
    firsts = []
    for labels in memberships:
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        firsts.append(np.where(labels < 0, np.arange(size), first[inverse]))
    rows = np.tile(np.arange(size), len(firsts))
    links = coo_array((np.ones(len(rows), bool), (rows, np.concatenate(firsts))), (size, size))
    return connected_components(links, directed=False)[1]
