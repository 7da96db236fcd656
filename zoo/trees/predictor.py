"""Runs a forest: picks the kernel, cuts the rows into chunks and shares them among threads."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Protocol

import numpy as np

from zoo.trees.forest import LEAF, Forest
from zoo.trees.kernels.conditions import BLOCK
from zoo.trees.kernels.descent import Descent
from zoo.trees.kernels.plain import Plain
from zoo.trees.kernels.sliced import Sliced
from zoo.trees.leaves import Ranked, Summed

# Bounds on a chunk of rows, so that its copy and its totals stay small.
_MOST_ROWS, _MOST_VALUES = 32_768, 2**20
# Rows times trees that are worth starting a thread for.
_WORK_PER_THREAD = 500_000
# Rough nanoseconds: for a step of the plain kernel, and to plan a faster one.
_STEP_COST, _PLAN_COST, _PLAN_COST_PER_NODE = 4, 3_000_000, 30
# The sliced kernel takes as long for this many splits as a descent takes for one tree.
_SPLITS_PER_DESCENT = 1800
_SPLITS_PER_CONDITION = 3


class Kernel(Protocol):
    def __init__(self, forest: Forest, codes: np.ndarray) -> None: ...

    def add(self, X: np.ndarray, totals: np.ndarray) -> None:
        """Add the codes of each row's leaves to `totals`, which has one line or one per tree."""


class Predictor:
    def __init__(self, forest: Forest) -> None:
        # The forest owns its predictor. A cycle would keep both until the next collection.
        self._forest = weakref.proxy(forest)
        self._leaves = Summed(forest) if forest.combine == "sum" else Ranked(forest)
        self._kernels: dict[type[Kernel], Kernel] = {}
        self._fastest: dict[np.dtype, type[Kernel]] = {}
        self._rows_seen = 0
        self._lock = Lock()

    def predict(self, X: np.ndarray, threads: int) -> np.ndarray:
        forest = self._forest
        dtype = X.dtype if X.dtype == np.float32 else np.dtype(forest.precision)
        kernel = self._kernel_for(len(X), dtype)
        threads = min(threads, 1 + len(X) * forest.n_trees // _WORK_PER_THREAD)
        most = min(_MOST_ROWS, _MOST_VALUES // max(forest.n_features, self._leaves.n_totals))
        size = BLOCK * (1 + min(most, len(X) // threads) // BLOCK)
        predicted = np.empty(len(X))

        def run(start: int) -> None:
            chunk = slice(start, start + size)
            predicted[chunk] = self._predict_chunk(kernel, X[chunk], dtype)

        chunks = range(0, len(X), size)
        if threads == 1:
            for start in chunks:
                run(start)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(run, chunks))
        return predicted

    def _predict_chunk(self, kernel: Kernel, X: np.ndarray, dtype: np.dtype) -> np.ndarray:
        with np.errstate(over="ignore"):
            X = X.astype(dtype, copy=False)
        if len(self._forest.missing_range):
            low, high = self._forest.missing_range
            X = np.where((low <= X) & (high >= X), np.nan, X)
        totals = np.zeros((self._leaves.n_totals, len(X)), np.int64)
        kernel.add(X, totals)
        raw = self._leaves.decode(totals)
        return np.exp(raw) if self._forest.link == "log" else raw

    def _kernel_for(self, rows: int, dtype: np.dtype) -> Kernel:
        """The plain kernel, until the rows so far have paid for planning a faster one."""
        forest = self._forest
        nodes = len(forest.value)
        steps = forest.n_trees * (nodes // forest.n_trees).bit_length()
        with self._lock:
            self._rows_seen += rows
            kind: type[Kernel] = Plain
            if self._rows_seen * steps * _STEP_COST > _PLAN_COST + nodes * _PLAN_COST_PER_NODE:
                if dtype not in self._fastest:
                    self._fastest[dtype] = fastest_kernel(forest, dtype)
                kind = self._fastest[dtype]
            if kind not in self._kernels:
                self._kernels[kind] = kind(forest, self._leaves.codes)
            return self._kernels[kind]


def fastest_kernel(forest: Forest, dtype: np.dtype) -> type[Kernel]:
    can_descend = dtype == np.float32 and Descent.suits(forest)
    if Sliced.suits(forest) and (not can_descend or _is_small(forest)):
        return Sliced
    return Descent if can_descend else Plain


def _is_small(forest: Forest) -> bool:
    """Whether testing every split on every row is quicker than following each row's path."""
    is_split = forest.feature != LEAF
    spare = forest.n_trees * _SPLITS_PER_DESCENT - int(np.count_nonzero(is_split))
    if spare < 0:
        return False
    # An estimate is enough: an irrational offset keeps the features' thresholds apart.
    conditions = len(np.unique(forest.value[is_split] + np.pi * forest.feature[is_split]))
    return conditions * _SPLITS_PER_CONDITION <= spare
