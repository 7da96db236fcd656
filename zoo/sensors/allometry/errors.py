"""Errors of trees, summed to errors of plots. docs/tree-lists.md derives them."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array


@dataclass
class Errors:
    """The relative errors of a quantity of each tree, by who else has the same error.

    Attributes
    ----------
    own
        The variance that each tree has to itself.
    of_plot
        Each tree's SD from a source that only the trees of its plot share.
    common
        Each tree's SD from a source that reaches across plots. With groups, such as species, each
        group has a source of its own.
    """

    own: np.ndarray | float = 0.0
    of_plot: list[np.ndarray] = field(default_factory=list)
    common: list[tuple[np.ndarray | float, np.ndarray | None]] = field(default_factory=list)

    def scatter(self, sd: np.ndarray | float) -> None:
        """Add a lognormal factor for each tree, with this SD in natural logarithms."""
        self.own = (1 + self.own) * np.exp(sd**2) - 1

    def add(self, other: Errors, elasticity: np.ndarray) -> None:
        """Those of an input, of which 1% more gives `elasticity`% more of this quantity."""
        self.own = self.own + other.own * elasticity**2
        self.of_plot += [sd * elasticity for sd in other.of_plot]
        self.common += [(sd * elasticity, groups) for sd, groups in other.common]

    def of_sums(
        self, amounts: np.ndarray, counts: np.ndarray, plot: np.ndarray, n_plots: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each plot's sum of `amounts`: its own standard error, and the shared one.

        The shared part is what moves with the sum of all plots, so it adds up to that sum's error.
        A row stands for `counts` trees.
        """

        def sums(values: np.ndarray) -> np.ndarray:
            return np.bincount(plot, values, n_plots).astype(float)

        variance = sums(amounts**2 / counts * self.own)
        variance += sum(sums(amounts * sd) ** 2 for sd in self.of_plot)
        with_whole = np.zeros(n_plots)
        for sd, groups in self.common:
            effects = amounts * sd
            if groups is None:
                by_source = coo_array(sums(effects)[:, None]).tocsr()
            else:
                rows = np.flatnonzero(effects)
                shape = n_plots, groups.max(initial=0) + 1
                by_source = coo_array((effects[rows], (plot[rows], groups[rows])), shape).tocsr()
            variance += by_source.power(2).sum(axis=1)
            with_whole += by_source @ by_source.sum(axis=0)
        shared = with_whole.clip(0) / max(with_whole.sum(), 1e-300) ** 0.5
        return (variance - shared**2).clip(0) ** 0.5, shared
