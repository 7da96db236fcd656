"""Runs a forest: picks the kernel, cuts the rows into chunks and shares them among threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from zoo.trees.forest import Forest
from zoo.trees.kernels.plain import Plain
from zoo.trees.leaves import Ranked, Summed


class Predictor:
    def __init__(self, forest: Forest) -> None:
        self.leaves = Summed(forest) if forest.combine == "sum" else Ranked(forest)
        self.kernel = Plain(forest, self.leaves.codes)
        self.precision, self.missing_range = forest.precision, forest.missing_range
        self.link = forest.link

    def predict(self, X: np.ndarray, threads: int) -> np.ndarray:
        out = np.empty(len(X))

        def run(start: int) -> None:
            rows = X[start : start + 4096].astype(self.precision)
            if len(self.missing_range):
                low, high = self.missing_range
                rows[(rows >= low) & (rows <= high)] = np.nan
            totals = np.zeros((self.leaves.n_totals, len(rows)), np.int64)
            self.kernel.add(rows, totals)
            out[start : start + 4096] = self.leaves.decode(totals)

        chunks = range(0, len(X), 4096)
        if threads > 1 and len(chunks) > 1:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(run, chunks))
        else:
            list(map(run, chunks))
        return np.exp(out) if self.link == "log" else out
