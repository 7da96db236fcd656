"""Rows that belong together, so that no fold may part them."""

import numpy as np
import pandas as pd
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


def cross_in_a_net(clusters: np.ndarray, cells: np.ndarray) -> bool:
    """Whether a few shared cells would chain many clusters into one, as they do crossing tracks."""
    named = clusters >= 0
    chained = np.bincount(linked([clusters, cells])).max()
    if chained <= max(len(cells) / 10, 2 * int(np.bincount(clusters[named]).max())):
        return False
    placed = named & (cells >= 0)
    owners = pd.Series(clusters[placed]).groupby(cells[placed]).transform("nunique")
    return bool((owners > 1).mean() < 0.5)  # else they are the same places under several names
