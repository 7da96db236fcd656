"""What each kernel would cost on a forest, from its sizes alone.

The figures are rough nanoseconds. They only pick a kernel, and all kernels give the same bits.
"""

from typing import NamedTuple, Protocol

import numpy as np

from zoo.trees.forest import LEAF, Forest
from zoo.trees.kernels.descent import Descent
from zoo.trees.kernels.layers import Layers
from zoo.trees.kernels.plain import Plain
from zoo.trees.kernels.simd import HAS_TABLES
from zoo.trees.kernels.sliced import Sliced

_ANY_PLAN = 5_000_000
# Each condition takes 64 bytes in every thread.
_MOST_CONDITIONS = 500_000


class Kernel(Protocol):
    def __init__(self, forest: Forest, codes: np.ndarray) -> None: ...

    def add(self, X: np.ndarray, totals: np.ndarray) -> None:
        """Add the codes of each row's leaves to `totals`, which has one line or one per tree."""


class _Cost(NamedTuple):
    plan: float
    row: float


class Costs:
    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        self._steps = forest.n_trees * (len(forest.value) // forest.n_trees).bit_length()
        self._plain = _Cost(0, 4 * self._steps)
        self._costs: dict[type[Kernel], _Cost] | None = None

    def cheapest(self, rows: int, dtype: np.dtype) -> type[Kernel]:
        """The kernel that gets this many rows done soonest, its planning included."""
        if rows * self._plain.row < _ANY_PLAN:
            return Plain
        if self._costs is None:
            self._costs = self._estimate()
        costs = self._costs.copy()
        if dtype != np.float32:
            costs.pop(Descent, None)
        return min(costs, key=lambda kind: costs[kind].plan + rows * costs[kind].row)

    def _estimate(self) -> dict[type[Kernel], _Cost]:
        forest, steps = self._forest, self._steps
        nodes, features = len(forest.value), forest.n_features
        costs: dict[type[Kernel], _Cost] = {Plain: self._plain}
        if Descent.suits(forest):
            costs[Descent] = _Cost(_ANY_PLAN + 10 * nodes, features + 0.65 * steps + nodes / 4000)
        if Layers.suits(forest):
            row = 3 * features + (0.15 + 0.011 * features) * steps + nodes / 4000
            costs[Layers] = _Cost(_ANY_PLAN + 130 * nodes, row)
        if Sliced.suits(forest) and (conditions := _conditions(forest)) <= _MOST_CONDITIONS:
            # Trees that are all full are either small or symmetric, with no steps to run.
            sizes = forest.tree_sizes
            tests = nodes / 550 if (sizes & sizes + 1).any() else 0
            row = 1.5 * features + conditions / 200 + forest.n_trees * (0.1 if HAS_TABLES else 0.3)
            costs[Sliced] = _Cost(_ANY_PLAN + 100 * nodes, row + tests)
        return costs


def _conditions(forest: Forest) -> int:
    """About how many distinct splits there are. The irrational offset keeps features apart."""
    is_split = forest.feature != LEAF
    return len(np.unique(forest.value[is_split] + np.pi * forest.feature[is_split]))
