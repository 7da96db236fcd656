"""Linear models. `coef_` has one entry for each name in `encoder_.names`."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from zoo.models.base import MatrixRegressor
from zoo.models.encoding import Encoder
from zoo.models.spaces import Space
from zoo.runtime.errors import InputError
from zoo.validation.folds import inner_splits

# Penalties for each plot, on standardised features: from almost none to almost the mean.
_PENALTIES = np.geomspace(1e-6, 1e2, 33)


class OLSRegressor(MatrixRegressor):
    """Ordinary least squares."""

    def _fit_matrix(self, matrix: np.ndarray, y: np.ndarray) -> None:
        coefficients, intercepts = _ridge_path(matrix, y, np.array([self._penalty]))
        self.coef_, self.intercept_ = coefficients[:, 0], float(intercepts[0])

    def _predict_matrix(self, matrix: np.ndarray) -> np.ndarray:
        return self._held(matrix) @ self.coef_ + self.intercept_

    def inner(self, X: pd.DataFrame) -> tuple[Any, np.ndarray, list[str]]:
        line = SimpleNamespace(coef_=self.coef_, intercept_=self.intercept_)
        return line, self._held(self.encoder_.matrix(X, self._dtype)), self.encoder_.sources

    def _held(self, matrix: np.ndarray) -> np.ndarray:
        return matrix

    @property
    def _penalty(self) -> float:
        return 0.0


class LinearRegressor(OLSRegressor):
    """Ridge regression on standardised features, with the penalty chosen on inner folds.

    Parameters
    ----------
    alpha
        Fixes the penalty: the weight of the squared coefficients against the mean squared error.
    cv
        The inner folds.
    extrapolate
        Without, features are held to their training range, so that a cloud or a saturated cell
        cannot give an absurd prediction.
    """

    def __init__(
        self, alpha: float | None = None, cv: Any = None, extrapolate: bool = True
    ) -> None:
        self.alpha = alpha
        self.cv = cv
        self.extrapolate = extrapolate

    def settings_for(self, n_plots: int) -> dict[str, Any]:
        """Where a search starts."""
        return {"alpha": 10 / n_plots}

    def search_space(self, n_plots: int) -> Space:
        return {"alpha": (float(_PENALTIES[0]), float(_PENALTIES[-1]), "log")}

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        self.alpha_ = self._best_penalty(frame, y) if self.alpha is None else float(self.alpha)
        if not self.alpha_ >= 0:
            raise InputError(f"alpha cannot be {self.alpha}. Give 0 or more.")
        super()._fit(frame, y)

    def _fit_matrix(self, matrix: np.ndarray, y: np.ndarray) -> None:
        self.range_ = None if self.extrapolate else np.array([matrix.min(0), matrix.max(0)])
        super()._fit_matrix(matrix, y)

    def _held(self, matrix: np.ndarray) -> np.ndarray:
        return matrix if self.range_ is None else matrix.clip(*self.range_)

    @property
    def _penalty(self) -> float:
        return self.alpha_

    def _best_penalty(self, frame: pd.DataFrame, y: np.ndarray) -> float:
        errors = np.zeros(len(_PENALTIES))
        for train, test in inner_splits(self.cv, frame, y):
            matrix = Encoder.learn(self.schema_, frame.iloc[train]).matrix(frame, np.float64)
            coefficients, intercepts = _ridge_path(matrix[train], y[train], _PENALTIES)
            errors += ((matrix[test] @ coefficients + intercepts - y[test, None]) ** 2).sum(axis=0)
        return float(_PENALTIES[errors.argmin()])


def _ridge_path(
    matrix: np.ndarray, y: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients as (feature, penalty) and intercepts, in the features' own units."""
    centre = matrix.mean(axis=0)
    spread = np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), np.inf)
    left, singular, right = np.linalg.svd((matrix - centre) / spread, full_matrices=False)
    # Directions that the data do not span, such as the sum of a feature's classes, get nothing.
    spanned = singular > 1e-9 * singular[0]
    left, singular, right = left[:, spanned], singular[spanned, None], right[spanned]
    shrunk = singular / (singular**2 + len(y) * penalties) * (left.T @ (y - y.mean()))[:, None]
    coefficients = right.T @ shrunk / spread[:, None]
    return coefficients, y.mean() - centre @ coefficients
