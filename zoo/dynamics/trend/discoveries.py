"""Benjamini and Hochberg's adjustment over a whole map, exact and in little memory."""

import numpy as np

from zoo.dynamics.trend.serial import Serial


class Discoveries:
    """Counts of each distinct p. A rank test gives few, however many cells there are."""

    def __init__(self) -> None:
        self.values = np.zeros(0, np.float32)
        self.counts: np.ndarray = np.zeros(0)

    def add(self, p: np.ndarray) -> None:
        values, counts = np.unique(p[~np.isnan(p)], return_counts=True)
        self.values, places = np.unique(np.r_[self.values, values], return_inverse=True)
        self.counts = np.bincount(places, np.r_[self.counts, counts])

    def adjusted(self, p: np.ndarray, serial: Serial) -> np.ndarray:
        """For values that were added. Tied ones take their highest rank, and NaN stays."""
        ranks = np.cumsum(self.counts)
        scaled = serial.corrected(self.values) * (self.counts.sum() / ranks)
        table = np.r_[np.minimum.accumulate(scaled[::-1])[::-1], np.nan].astype(np.float32)
        return table[np.searchsorted(self.values, p)]
