"""Runs a forest: picks the kernel, cuts the rows into chunks and shares them among threads."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import numpy as np

from zoo.trees.forest import Forest
from zoo.trees.kernels.bins import BLOCK
from zoo.trees.kernels.costs import Costs, Kernel
from zoo.trees.leaves import Ranked, Summed

# Bounds on a chunk of rows, so that its copy and its totals stay small.
_MOST_ROWS, _MOST_VALUES = 32_768, 2**20
# Rows times trees that are worth starting a thread for.
_WORK_PER_THREAD = 500_000


class Predictor:
    def __init__(self, forest: Forest) -> None:
        # The forest owns its predictor. A cycle would keep both until the next collection.
        self._forest = weakref.proxy(forest)
        self._leaves = Summed(forest) if forest.combine == "sum" else Ranked(forest)
        self._kernels: dict[type[Kernel], Kernel] = {}
        self._costs = Costs(self._forest)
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
        totals = np.zeros((self._leaves.n_totals, len(X)), np.int64)
        kernel.add(self._forest.with_gaps(X), totals)
        raw = self._leaves.decode(totals)
        return np.exp(raw) if self._forest.link == "log" else raw

    def _kernel_for(self, rows: int, dtype: np.dtype) -> Kernel:
        """The best kernel for all rows so far, since they hint at how many are to come."""
        with self._lock:
            self._rows_seen += rows
            kind = self._costs.cheapest(self._rows_seen, dtype)
            if kind not in self._kernels:
                self._kernels[kind] = kind(self._forest, self._leaves.codes)
            return self._kernels[kind]
