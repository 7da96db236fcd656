"""Folds whose test plots are as far from training plots as the map's cells will be.

The method is k-fold nearest neighbour distance matching (Linnenbrink et al. 2024, Geoscientific
Model Development 17:5897).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
import shapely
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from zoo.data.ground import ground_points
from zoo.data.schema import FOLD
from zoo.validation.splitters import Assignment, KFold, Sample, Splitter, describe

# Beyond these, plots are first gathered into patches and distances come from a seeded sample.
MOST_PATCHES = 2000
MOST_PROBES = 1000
CANDIDATES = 100
_NEAR_PATCHES = 128


@dataclass(frozen=True, eq=False)
class KNNDM(Splitter):
    """Spatial folds that imitate mapping. They are random where the plots cover the area evenly.

    Parameters
    ----------
    n_splits
        The number of folds; fewer if there are not that many clusters.
    mapped
        Points (x, y) spread over the area to map. By default, over the plots' convex hull.
    crs
        That of `_x`, `_y` and `mapped`, which are planar without one.
    largest_share
        The most that one fold may hold of the plots.

    Without `_x` and `_y` it is `KFold`.
    """

    n_splits: int = 10
    mapped: np.ndarray | None = None
    crs: Any = None
    largest_share: float = 0.5
    random_state: int | None = 0

    def assign(self, sample: Sample) -> Assignment:
        at_random = KFold(self.n_splits, random_state=self.random_state).assign(sample)
        if not sample.has_place:
            return at_random
        random_labels = at_random.labels[0]
        n_folds = sample.count(random_labels)
        if n_folds < 2:
            return at_random
        random = np.random.default_rng(self.random_state)
        points = sample.points(self.crs)
        tree = KDTree(points)
        wanted, _ = tree.query(self.mapped_points(sample))
        probes = np.sort(random.permutation(np.flatnonzero(sample.scored))[:MOST_PROBES])
        if sample.count(sample.units) == n_folds:
            limit = "clusters or places"
            return Assignment(random_labels, describe("kNNDM", n_folds, self.n_splits, limit))
        nearest = tree.query(points[probes], k=2)[0][:, 1]
        closer = scipy.stats.ks_2samp(nearest, wanted, alternative="greater", method="asymp")
        if closer.pvalue >= 0.05:
            kind = "kNNDM: random folds, as the plots cover the area evenly"
            return Assignment(random_labels, describe(kind, n_folds, None, ""))

        patches = _patches(points, sample.units, random)
        to_patch = _distances_to_patches(points, patches, probes)
        near = to_patch.argsort(axis=1)[:, :_NEAR_PATCHES].copy()
        best_labels = random_labels
        distance = scipy.stats.wasserstein_distance
        best = distance(_to_other_folds(points, random_labels, probes), wanted)
        for folds in self._candidates(points, patches, sample.scored, n_folds):
            found = _to_other_patches(to_patch, near, folds, folds[patches[probes]])
            mismatch = distance(found, wanted)
            if mismatch < best:
                best, best_labels = mismatch, folds[patches]
        kind = "kNNDM: random folds" if best_labels is random_labels else "kNNDM: spatial folds"
        made = sample.count(best_labels)
        return Assignment(best_labels, describe(kind, made, self.n_splits, "clusters of plots"))

    def mapped_points(self, sample: Sample) -> np.ndarray:
        """The ground points that stand for the map."""
        if self.mapped is not None:
            x, y = np.asarray(self.mapped).T
            return ground_points(x, y, self.crs)
        flat, crs = sample.flat_points(self.crs)
        x, y = _hull_points(flat).T
        return ground_points(x, y, crs)

    def _candidates(
        self, points: np.ndarray, patches: np.ndarray, scored: np.ndarray, n_folds: int
    ) -> Iterator[np.ndarray]:
        """Fold numbers for the patches, from cuts of one Ward tree into ever more clusters."""
        centres, sizes = _centres(points, patches), np.bincount(patches, scored)
        axis = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)[2][0]
        along_axis = centres @ (axis * np.sign(axis[np.abs(axis).argmax()]))
        linkage = scipy.cluster.hierarchy.ward(centres)
        # A patch that is too large by itself must not rule out every spatial candidate.
        limit = max(self.largest_share * sizes.sum(), sizes.max(), 1.2 * sizes.sum() / n_folds)
        smallest = min(n_folds, 3)
        counts = np.geomspace(n_folds, len(centres), CANDIDATES).round().astype(int)
        for count in np.unique([*range(smallest, n_folds), *counts]):
            clusters = scipy.cluster.hierarchy.fcluster(linkage, count, "maxclust") - 1
            order = np.argsort(np.bincount(clusters, along_axis) / np.bincount(clusters))
            cluster_sizes = np.bincount(clusters, sizes)[order]
            alone = cluster_sizes >= sizes.sum() / n_folds
            folds = np.empty(len(order), int)
            folds[order[alone]] = np.arange(alone.sum())
            # Dealing the rest in order puts neighbours in different folds.
            rest = np.arange((~alone).sum())
            folds[order[~alone]] = alone.sum() + rest % max(1, n_folds - int(alone.sum()))
            fold_sizes = np.bincount(folds[clusters], sizes)
            if fold_sizes.max() <= limit and np.count_nonzero(fold_sizes) >= smallest:
                yield folds[clusters]


@dataclass(frozen=True, eq=False)
class InnerFolds(Splitter):
    """The default wherever a model validates inside `fit`.

    It follows the folds of the validation around it (`_fold`), merged into at most `n_splits`.
    So nested folds keep their plots as far apart, at no cost. On its own it is `KNNDM`.
    """

    n_splits: int = 10
    crs: Any = None
    random_state: int | None = 0

    def assign(self, sample: Sample) -> Assignment:
        if FOLD not in sample.frame:
            return KNNDM(self.n_splits, crs=self.crs, random_state=self.random_state).assign(sample)
        labels = sample.frame[FOLD].to_numpy()
        count = sample.count(labels)
        if count < 2:
            return KFold(self.n_splits, random_state=self.random_state).assign(sample)
        if count > self.n_splits:
            labels = sample.deal(labels, self.n_splits, self.random_state)
        return Assignment(labels, describe("inner folds", sample.count(labels), None, ""))


def _hull_points(points: np.ndarray, count: int = 1000) -> np.ndarray:
    hull = shapely.convex_hull(shapely.multipoints(points))
    box = shapely.get_coordinates(shapely.oriented_envelope(hull))
    if len(box) < 4:  # the plots lie on a line
        return np.linspace(box[0], box[-1], count)
    sides = box[[1, 3]] - box[0]
    lengths = np.linalg.norm(sides, axis=1)
    steps = np.ceil(np.sqrt(count * lengths / lengths[::-1])).clip(1, count).astype(int)
    shares = np.meshgrid(*((np.arange(step) + 0.5) / step for step in steps))
    lattice = box[0] + np.column_stack([share.ravel() for share in shares]) @ sides
    inside = shapely.intersects_xy(hull, *lattice.T)
    return lattice[inside] if inside.any() else lattice


def _centres(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(labels, axis) for axis in points.T])
    return sums / np.bincount(labels)[:, None]


def _patches(points: np.ndarray, units: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The units themselves or, if they are many, units gathered around a sample of them."""
    centres = _centres(points, units)
    if len(centres) <= MOST_PATCHES:
        return units
    _, nearest = KDTree(random.choice(centres, MOST_PATCHES, replace=False)).query(centres)
    return np.unique(nearest, return_inverse=True)[1][units]


def _distances_to_patches(
    points: np.ndarray, patches: np.ndarray, probes: np.ndarray
) -> np.ndarray:
    """From each probe to the nearest plot of each patch."""
    order = np.argsort(patches, kind="stable")
    members = np.split(points[order], np.flatnonzero(np.diff(patches[order])) + 1)
    origins = points[probes]
    return np.array([cdist(each, origins).min(axis=0) for each in members], np.float32).T.copy()


def _to_other_patches(
    to_patch: np.ndarray, near: np.ndarray, folds: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """From each probe to the nearest patch outside its `own` fold. That is mostly a `near` one."""
    rows, outside = np.arange(len(own)), folds[near] != own[:, None]
    first = outside.argmax(axis=1)
    distances, deep = to_patch[rows, near[rows, first]], ~outside[rows, first]
    distances[deep] = np.where(own[deep, None] == folds, np.inf, to_patch[deep]).min(axis=1)
    return distances


def _to_other_folds(points: np.ndarray, labels: np.ndarray, probes: np.ndarray) -> np.ndarray:
    distances = np.full(len(probes), np.inf)
    for fold in np.unique(labels):
        others = labels[probes] != fold
        nearest, _ = KDTree(points[labels == fold]).query(points[probes[others]])
        distances[others] = np.minimum(distances[others], nearest)
    return distances
