"""What every built-in tree model shares."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import sklearn

from zoo.models.base import MatrixRegressor
from zoo.models.trial_fold import TrialFold
from zoo.trees import Forest, to_forest
from zoo.trees.stages import predict_stages


class TreeRegressor(MatrixRegressor):
    """Trains with its library, then keeps the trees as `forest_` and predicts on them compiled.

    So validation, tables, maps and model files all give the same numbers, whichever version of
    the library is installed. A parameter left at None follows the number of plots.
    """

    _dtype = np.float32
    # For each parameter that follows the number of plots: its values at 100 and at 100,000.
    _by_size: ClassVar[dict[str, tuple[float, float]]] = {}

    def settings_for(self, n_plots: int) -> dict[str, Any]:
        """The values of those parameters on so many plots."""
        return {k: by_size(getattr(self, k), n_plots, *ends) for k, ends in self._by_size.items()}

    def native(self, n_plots: int) -> Any:
        """The unfitted library model that this one trains on so many plots."""
        raise NotImplementedError

    def _fit_matrix(self, matrix: np.ndarray, y: np.ndarray) -> None:
        if _nothing_to_learn(matrix, y):
            leaf = sklearn.tree.DecisionTreeRegressor().fit(matrix[:1], [y.mean()])
            self.forest_ = to_forest(leaf)
        else:
            self.forest_ = to_forest(self.native(len(y)).fit(matrix, y))

    def _predict_matrix(self, matrix: np.ndarray) -> np.ndarray:
        return self.forest_.predict(matrix)

    def inner(self, X: pd.DataFrame) -> tuple[Forest, np.ndarray, list[str]]:
        return self.forest_, self.encoder_.matrix(X, self._dtype), self.encoder_.sources


class BoostedRegressor(TreeRegressor):
    """Each tree builds on those before, so one fit scores every smaller number of trees."""

    def predict_stages(self, fold: TrialFold, counts: Sequence[int]) -> Iterable[np.ndarray]:
        if _nothing_to_learn(fold.matrices[0], fold.y):
            return np.full((len(counts), len(fold.test)), fold.y.mean())
        return self._stages(fold, counts)

    def _stages(self, fold: TrialFold, counts: Sequence[int]) -> Iterable[np.ndarray]:
        train, test = fold.matrices
        return predict_stages(to_forest(self.native(len(train)).fit(train, fold.y)), test, counts)


def _nothing_to_learn(matrix: np.ndarray, y: np.ndarray) -> bool:
    """Some libraries refuse such data."""
    return bool(np.ptp(y) == 0 or not np.ptp(matrix, axis=0).any())


def by_size(given: Any, n_plots: int, at_100: float, at_100_000: float) -> Any:
    """`given`, or else a default that moves geometrically with the number of plots."""
    if given is not None:
        return given
    position = np.clip(np.log10(n_plots / 100) / 3, 0, 1)
    value = at_100 * (at_100_000 / at_100) ** position
    return round(value) if isinstance(at_100, int) else float(value)
