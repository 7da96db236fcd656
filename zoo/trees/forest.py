"""A tree ensemble as plain arrays, free of the library that trained it."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.runtime.errors import InputError
from zoo.runtime.threads import thread_count

if TYPE_CHECKING:
    from zoo.trees.predictor import Predictor

LEAF = -1
MISSING_LEFT = 1
CATEGORICAL = 2
# Planning a kernel and explaining a tree take time in proportion to nodes times depth.
MOST_DEPTH = 10_000

_DTYPES = {
    "tree_sizes": np.int32,
    "feature": np.int32,
    "value": np.float64,
    "left": np.int32,
    "right": np.int32,
    "flags": np.uint8,
    "cover": np.float32,
    "tree_weights": np.float64,
    "missing_range": np.float64,
    "edge_counts": np.int32,
    "edges": np.float64,
}
_CHOICES = {
    "combine": ("sum", "median"),
    "link": ("identity", "log"),
    "precision": ("float32", "float64"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Forest:
    """Regression trees, with their nodes in one sequence: tree after tree, each root first.

    The fields are a storage format, so their meaning never changes.

    Parameters
    ----------
    n_features : int
        The number of columns of the input.
    tree_sizes : int32 array of shape (n_trees,)
        The number of nodes in each tree.
    feature : int32 array of shape (n_nodes,)
        The column that a split tests, or -1 at a leaf.
    value : float64 array of shape (n_nodes,)
        A leaf's output, or a split's threshold: a row goes right if its value is greater.
        At a categorical split it is the number of the split's list of edges.
    left, right : int32 arrays of shape (n_nodes,)
        A split's children, counted from the root of their tree. They come after their parent.
    flags : uint8 array of shape (n_nodes,)
        Bit 0: missing values go left. Bit 1: the split is categorical.
    cover : float32 array of shape (n_nodes,)
        The training weight that reached each node.
    base : float
        Added to the combined output of the trees.
    combine : {"sum", "median"}
        Add the outputs up, or take the lowest at which `tree_weights` reach half their total.
    tree_weights : float64 array of shape (n_trees,), or empty for a sum
    link : {"identity", "log"}
        With "log", the prediction is the exponential of the result.
    precision : {"float32", "float64"}
        The input is rounded to this type before any comparison.
    missing_range : float64 array of shape (2,), or empty
        Values in this closed range are missing, as NaN always is.
    edge_counts : int32 array of shape (n_lists,)
        The length of each list of edges.
    edges : float64 array
        The lists, one after another. They mark where runs of category codes start and end:
        a row goes right if its value is greater than an odd number of the list's edges.
    """

    n_features: int
    tree_sizes: np.ndarray
    feature: np.ndarray
    value: np.ndarray
    left: np.ndarray
    right: np.ndarray
    flags: np.ndarray
    cover: np.ndarray
    base: float = 0.0
    combine: str = "sum"
    tree_weights: np.ndarray = field(default_factory=lambda: np.empty(0, np.float64))
    link: str = "identity"
    precision: str = "float32"
    missing_range: np.ndarray = field(default_factory=lambda: np.empty(0, np.float64))
    edge_counts: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    edges: np.ndarray = field(default_factory=lambda: np.empty(0, np.float64))

    def __post_init__(self) -> None:
        _require(isinstance(self.n_features, int | np.integer), "n_features is not an integer")
        _require(isinstance(self.base, int | float | np.number), "base is not a number")
        object.__setattr__(self, "n_features", int(self.n_features))
        object.__setattr__(self, "base", float(self.base))
        for name, dtype in _DTYPES.items():
            object.__setattr__(self, name, _frozen(name, getattr(self, name), dtype))
        # Compiled code indexes with these arrays and checks no bounds.
        _check_settings(self)
        _check_links(self)
        _check_depth(self)
        _check_values(self)

    def predict(self, X: np.ndarray, jobs: int | None = None) -> np.ndarray:
        """Predict for an array of shape (n_rows, n_features), on `jobs` threads.

        A row's result does not depend on the other rows, nor on the number of threads.
        """
        return self._predictor.predict(self.checked_rows(X), thread_count(jobs))

    def checked_rows(self, X: np.ndarray) -> np.ndarray:
        """X, if it has every column that compiled code will read."""
        X = np.asarray(X)
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise InputError(
                f"The trees need rows of {self.n_features} features, but X has shape {X.shape}."
            )
        return X

    def with_gaps(self, X: np.ndarray) -> np.ndarray:
        """X, with NaN for the values in `missing_range`."""
        if not len(self.missing_range):
            return X
        low, high = self.missing_range
        return np.where((low <= X) & (high >= X), np.nan, X)

    @property
    def n_trees(self) -> int:
        return len(self.tree_sizes)

    @property
    def roots(self) -> np.ndarray:
        """The position of each tree's root among the nodes."""
        return starts(self.tree_sizes)

    @cached_property
    def _predictor(self) -> Predictor:
        from zoo.trees.predictor import Predictor

        return Predictor(self)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    def __repr__(self) -> str:
        return f"<Forest: {self.n_trees} trees, {len(self.value)} nodes>"


def starts(sizes: np.ndarray) -> np.ndarray:
    """Where each piece starts when pieces of these sizes are laid end to end."""
    return np.cumsum(sizes, dtype=np.int64) - sizes


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise InputError(f"The trees are damaged: {problem}. Fit or save the model again.")


def _frozen(name: str, given: Any, dtype: type) -> np.ndarray:
    array = np.asarray(given)
    kinds = "fiu" if np.issubdtype(dtype, np.floating) else "iub"
    _require(array.ndim == 1 and array.dtype.kind in kinds, f"{name} has the wrong type or shape")
    if array.size and not np.issubdtype(dtype, np.floating) and not np.can_cast(array.dtype, dtype):
        span: Any = np.iinfo(dtype)
        _require(span.min <= array.min() and array.max() <= span.max, f"{name} is out of range")
    array = np.ascontiguousarray(array, dtype).view()
    array.flags.writeable = False
    return array


def _check_settings(forest: Forest) -> None:
    for name, known in _CHOICES.items():
        setting = getattr(forest, name)
        _require(isinstance(setting, str) and setting in known, f"{name} is not one of {known}")
    _require(forest.n_features > 0, "they have no features")
    _require(len(forest.missing_range) in (0, 2), "missing_range is not a range")
    weights = forest.tree_weights
    expected = forest.n_trees if forest.combine == "median" else 0
    _require(len(weights) == expected, "tree_weights has the wrong length")
    if expected:
        _require(weights.min() >= 0 and 0 < weights.sum() < np.inf, "a tree's weight is invalid")


def _check_links(forest: Forest) -> None:
    sizes = forest.tree_sizes
    _require(len(sizes) and sizes.min() > 0, "a tree is empty, or there is none")
    n_nodes = sizes.sum(dtype=np.int64)
    for name in ("feature", "value", "left", "right", "flags", "cover"):
        _require(len(getattr(forest, name)) == n_nodes, f"{name} has the wrong length")
    known = forest.feature.min() >= LEAF and forest.feature.max() < forest.n_features
    _require(known, "a split tests an unknown feature")

    roots = forest.roots
    is_split = forest.feature != LEAF
    n_splits = np.add.reduceat(is_split, roots, dtype=np.int64)
    _require(np.array_equal(2 * n_splits + 1, sizes), "a tree has too many or too few splits")
    splits = np.flatnonzero(is_split)
    root, size = np.repeat(roots, n_splits), np.repeat(sizes, n_splits)
    reached = np.zeros(n_nodes, bool)
    reached[roots] = True
    for side in (forest.left, forest.right):
        local = side[splits]
        child = root + local
        _require(((child > splits) & (local < size)).all(), "a child is out of place")
        reached[child] = True
    # There are as many links as nodes below the roots, so now no node has two parents.
    _require(reached.all(), "a node has no parent")


def _check_depth(forest: Forest) -> None:
    """Goes down all the trees that are large enough to be too deep, a level at a time."""
    nodes = roots = forest.roots[forest.tree_sizes > 2 * MOST_DEPTH + 1]
    for _ in range(MOST_DEPTH + 1):
        is_split = forest.feature[nodes] != LEAF
        if not is_split.any():
            return
        splits, roots = nodes[is_split], np.tile(roots[is_split], 2)
        nodes = roots + np.concatenate([forest.left[splits], forest.right[splits]])
    raise too_deep()


def too_deep() -> InputError:
    return InputError(f"A tree is over {MOST_DEPTH:,} levels deep. Fit it with a lower max_depth.")


def _check_values(forest: Forest) -> None:
    odd = np.flatnonzero(~np.isfinite(forest.value))
    harmless = (forest.feature[odd] != LEAF) & np.isinf(forest.value[odd])
    _require(harmless.all() and np.isfinite(forest.base), "a value is not a finite number")
    _require(forest.flags.max() <= MISSING_LEFT | CATEGORICAL, "a node has unknown flags")
    counts = forest.edge_counts
    fits = (counts >= 0).all() and counts.sum(dtype=np.int64) == len(forest.edges)
    _require(fits and not np.isnan(forest.edges).any(), "the category edges are invalid")
    lists = forest.value[forest.flags >= CATEGORICAL]
    _require(((lists >= 0) & (lists < len(counts))).all(), "a split has unknown categories")
