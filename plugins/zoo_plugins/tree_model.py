"""What every built-in tree model shares."""

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from zoo.models.base import MatrixRegressor
from zoo.trees import to_forest


class TreeRegressor(MatrixRegressor):
    """Trains with its library, then keeps the trees as `forest_` and predicts on them compiled.

    So validation, tables, maps and model files all give the same numbers, whichever version of
    the library is installed. A parameter left at None follows the number of plots.
    """

    _dtype = np.float32

    def native(self, n_plots: int) -> Any:
        """The unfitted library model that this one trains on so many plots."""
        raise NotImplementedError

    def _fit_matrix(self, matrix: np.ndarray, y: np.ndarray) -> None:
        if np.ptp(y) == 0 or not np.ptp(matrix, axis=0).any():  # some libraries refuse these
            self.forest_ = to_forest(DecisionTreeRegressor().fit(matrix[:1], [y.mean()]))
        else:
            self.forest_ = to_forest(self.native(len(y)).fit(matrix, y))

    def _predict_matrix(self, matrix: np.ndarray) -> np.ndarray:
        return self.forest_.predict(matrix)


def by_size(given: Any, n_plots: int, at_100: float, at_100_000: float) -> Any:
    """`given`, or else a default that moves geometrically with the number of plots."""
    if given is not None:
        return given
    position = np.clip(np.log10(n_plots / 100) / 3, 0, 1)
    value = at_100 * (at_100_000 / at_100) ** position
    return round(value) if isinstance(at_100, int) else float(value)
