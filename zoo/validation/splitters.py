"""Splitters that read the reserved columns of X. scikit-learn accepts each as `cv`."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from zoo.data.clusters import linked
from zoo.data.ground import ground_points, metric_crs, parse_crs, reproject_points
from zoo.data.schema import CLUSTER, GROUP, PLACE, SCORED, SITE, TIME, has_place, place_of
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError

MOST_SINGLE_FOLDS = 2000
Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Sample:
    """What a splitter may know about the rows: never their features or targets.

    Attributes
    ----------
    units
        A number for each row, shared by rows that must stay together: a cluster, or one place.
    scored
        Whether each row may be tested.
    """

    frame: pd.DataFrame
    units: np.ndarray
    scored: np.ndarray

    @classmethod
    def of(cls, X: Any, groups: Any = None) -> Sample:
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(index=range(rows))
        memberships = [np.arange(rows)]
        memberships += [_codes(c) for c in (groups, frame.get(CLUSTER)) if c is not None]
        if has_place(frame) and SITE not in frame:
            x, y = place_of(frame)
            memberships.append(_codes(x + 1j * y))
        scored = frame[SCORED].to_numpy(bool) if SCORED in frame else np.ones(rows, bool)
        return cls(frame, linked(memberships), scored)

    @property
    def has_place(self) -> bool:
        return has_place(self.frame)

    def column(self, name: str, option: str) -> pd.Series:
        if name not in self.frame:
            raise InputError(f"These folds need {option} (in Python, the column {name!r} of X).")
        if self.frame[name].isna().any():
            raise InputError(
                f"These folds need {option} for every plot, but {self.frame[name].isna().sum()} "
                "have none. Fill it in, or remove those plots."
            )
        return self.frame[name]

    def points(self, crs: Any) -> np.ndarray:
        x, y = (self.column(name, "--x and --y").to_numpy(float) for name in PLACE)
        return ground_points(x, y, crs)

    def flat_points(self, crs: Any) -> tuple[np.ndarray, Any]:
        """The points on a plane whose units are ground metres, and that plane's CRS."""
        points = self.points(None)
        if crs is None:
            return points, None
        crs, (x, y) = parse_crs(crs), points.T
        plane = metric_crs(x, y, crs)
        return np.column_stack(reproject_points(x, y, crs, plane)), plane

    def count(self, labels: np.ndarray) -> int:
        """How many different labels the scored rows have."""
        return len(pd.unique(labels[self.scored]))

    def testable(self, splits: Iterable[Split]) -> list[Split]:
        """The splits, testing scored rows only. Those that are left with none are dropped."""
        kept = [(a, b[self.scored[b]]) for a, b in splits if self.scored[b].any()]
        if not kept or not all(len(train) for train, _ in kept):
            raise InputError(
                f"All plots (n_samples={len(self.units)}) are linked by cluster, place, group "
                "or year, so none can be held out. Choose another --cv, or check --cluster."
            )
        return kept

    def keep_sites(self, splits: Iterable[Split]) -> list[Split]:
        """The splits. Where clusters cross, no plot in a tested cell trains."""
        if SITE not in self.frame:
            return [*splits]
        sites = self.frame[SITE].to_numpy()
        return [(a[~np.isin(sites[a], sites[b])], b) for a, b in splits]

    def keep_units(self, labels: np.ndarray) -> np.ndarray:
        """Labels in which each unit follows its first row."""
        return labels[np.unique(self.units, return_index=True)[1]][self.units]

    def deal(self, sets: np.ndarray, n_folds: int, seed: Any) -> np.ndarray:
        """Fold numbers that keep each set whole and the folds about equal in scored rows."""
        sets = _codes(sets)
        sizes = np.bincount(sets, self.scored)
        order = np.random.default_rng(seed).permutation(len(sizes))
        order = order[np.argsort(-sizes[order], kind="stable")]
        n_folds = max(1, min(n_folds, int(np.count_nonzero(sizes))))
        fold_of_set = np.empty(len(sizes), int)
        fold_of_set[order] = np.arange(len(sizes)) % n_folds
        if sizes.max() > 1:
            loads = [(0.0, fold) for fold in range(n_folds)]
            for each in order[: np.count_nonzero(sizes)]:
                load, fold_of_set[each] = loads[0]
                heapq.heapreplace(loads, (load + sizes[each], loads[0][1]))
        return fold_of_set[sets]


@dataclass(frozen=True)
class Assignment:
    """Fold numbers as (repeat, row), where -1 always trains, and the scheme's name for scores.

    With `units`, a row does not train while another of its unit is tested.
    """

    labels: np.ndarray
    scheme: str
    units: np.ndarray | None = None

    def splits(self) -> Iterator[Split]:
        for labels in np.atleast_2d(self.labels):
            for fold in np.unique(labels[labels >= 0]):
                tested = labels == fold
                barred = tested if self.units is None else np.isin(self.units, self.units[tested])
                yield np.flatnonzero(~barred), np.flatnonzero(tested)


@dataclass(frozen=True, eq=False)
class Splitter(Shown):
    """A subclass writes `assign`. `groups`, where scikit-learn passes them, count as clusters."""

    taken_as_given: ClassVar[bool] = False

    def assign(self, sample: Sample) -> Assignment:
        raise NotImplementedError

    def folds_of(self, sample: Sample) -> tuple[list[Split], str]:
        """The splits and their name."""
        assignment = self.assign(sample)
        splits = [*assignment.splits()]
        return splits if self.taken_as_given else sample.keep_sites(splits), assignment.scheme

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        sample = Sample.of(X, groups)
        yield from sample.testable(self.folds_of(sample)[0])

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        if X is None and getattr(self, "n_splits", None):
            return self.n_splits * getattr(self, "n_repeats", 1)  # type: ignore[attr-defined]
        return sum(1 for _ in self.split(X, y, groups))

    def __post_init__(self) -> None:
        n_splits = getattr(self, "n_splits", None)
        if n_splits is not None and n_splits < 2:
            raise InputError(f"{n_splits} folds leave nothing to train on. Ask for 2 or more.")


def describe(kind: str, made: int, asked: int | None, limit: str) -> str:
    fewer = f"; {asked} asked, but there are only {made} {limit}" if asked and made < asked else ""
    return f"{kind} ({made} folds{fewer})"


@dataclass(frozen=True, eq=False)
class KFold(Splitter):
    """Random folds, optionally repeated. Plots of one cluster or place stay together."""

    n_splits: int = 10
    n_repeats: int = 1
    random_state: int | None = 0

    def assign(self, sample: Sample) -> Assignment:
        random = np.random.default_rng(self.random_state)
        labels = [sample.deal(sample.units, self.n_splits, random) for _ in range(self.n_repeats)]
        clustered = sample.units.max() + 1 < len(sample.units)
        kind = "random k-fold" + (", clusters kept whole" if clustered else "")
        kind += f", {self.n_repeats} repeats" if self.n_repeats > 1 else ""
        limit = "clusters" if clustered else "plots"
        return Assignment(
            np.array(labels), describe(kind, sample.count(labels[0]), self.n_splits, limit)
        )


@dataclass(frozen=True, eq=False)
class LeaveOneOut(Splitter):
    """One fold for each plot, or for each cluster or place that holds several."""

    def assign(self, sample: Sample) -> Assignment:
        if (count := sample.count(sample.units)) > MOST_SINGLE_FOLDS:
            raise InputError(
                f"Leave-one-out would fit each model {count} times; the limit is "
                f"{MOST_SINGLE_FOLDS}. Use --cv kfold, which scores almost the same at this size."
            )
        kind = "leave one out" if count == sample.scored.sum() else "leave one cluster out"
        return Assignment(sample.units, describe(kind, count, None, ""))


@dataclass(frozen=True, eq=False)
class GroupFolds(Splitter):
    """Whole groups (`_group`, else `_cluster`) held out: one at a time, or in `n_splits` folds."""

    n_splits: int | None = None
    random_state: int | None = 0

    def assign(self, sample: Sample) -> Assignment:
        if GROUP not in sample.frame and sample.units.max() + 1 < len(sample.units):
            groups, noun = sample.units, "clusters"
        else:
            groups, noun = _codes(sample.column(GROUP, "--group or --cluster")), "groups"
        labels = groups
        if self.n_splits is not None:
            labels = sample.deal(labels, self.n_splits, self.random_state)
        scheme = describe(f"{noun} held out", sample.count(labels), self.n_splits, noun)
        return Assignment(labels, scheme, sample.units)


@dataclass(frozen=True, eq=False)
class LeaveOneYearOut(Splitter):
    """One fold for each calendar year of `_time`, which holds years or dates."""

    taken_as_given = True

    def assign(self, sample: Sample) -> Assignment:
        time = sample.column(TIME, "--time")
        years = (time.dt.year if time.dtype.kind == "M" else np.floor(time)).to_numpy(int)
        return Assignment(years, describe("leave one year out", sample.count(years), None, ""))


@dataclass(frozen=True, eq=False)
class SpatialBlocks(Splitter):
    """Square blocks dealt into folds.

    `size` is a block's side in ground metres; by default the plots' extent holds about five
    blocks for each fold. `crs` is that of `_x` and `_y`, which are planar without one.
    """

    n_splits: int = 10
    size: float | None = None
    crs: Any = None
    random_state: int | None = 0

    def assign(self, sample: Sample) -> Assignment:
        points, _ = sample.flat_points(self.crs)
        extent = np.ptp(points, axis=0)
        blocks = 5 * self.n_splits
        size = self.size or max(np.sqrt(extent.prod() / blocks), extent.max() / blocks) or 1.0
        column, row = ((points - points.min(axis=0)) // size).T
        labels = sample.deal(
            sample.keep_units(_codes(column + 1j * row)), self.n_splits, self.random_state
        )
        kind = f"spatial blocks of {size:,.0f} m".replace(",", " ")
        return Assignment(labels, describe(kind, sample.count(labels), self.n_splits, "blocks"))


@dataclass(frozen=True, eq=False)
class OwnFolds(Splitter):
    """The user's folds: a label for each row, or booleans that mark a single test set."""

    labels: Any
    name: str = "own folds"
    taken_as_given = True

    def assign(self, sample: Sample) -> Assignment:
        labels = np.asarray(self.labels)
        if len(labels) != len(sample.units):
            raise InputError(f"There are {len(labels)} fold labels for {len(sample.units)} rows.")
        if labels.dtype != bool:
            codes = _codes(labels)
            return Assignment(codes, describe(self.name, sample.count(codes), None, ""))
        if labels.all() or not labels[sample.scored].any():
            raise InputError("The holdout needs both kinds of plot. Mark test plots 1, others 0.")
        return Assignment(labels - 1, f"{self.name} ({labels[sample.scored].sum()} test plots)")


def forward_splits(years: np.ndarray, n_splits: int = 4) -> list[Split]:
    """Each trains on the dates before a cut in the later half of them, and tests all the rest."""
    dates = np.unique(years[~np.isnan(years)])
    cuts = np.unique((len(dates) * np.linspace(0.5, 1, n_splits, endpoint=False)).astype(int))
    return [
        (np.flatnonzero(years < cut), np.flatnonzero(years >= cut)) for cut in dates[cuts[cuts > 0]]
    ]


def _codes(labels: Any) -> np.ndarray:
    return pd.factorize(pd.Series(labels), sort=not np.iscomplexobj(labels))[0]
