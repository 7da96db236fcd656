"""The bases of the package's own regressors, which bind features by name."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from zoo.data.ground import ground_points
from zoo.data.schema import Schema, has_place, place_of
from zoo.models.encoding import Encoder
from zoo.models.stored import require
from zoo.runtime.errors import InputError, listing


def has_names(X: Any) -> bool:
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def as_frame(X: Any) -> pd.DataFrame:
    """A DataFrame with text names. Columns that have none become x0, x1 and so on."""
    if has_names(X):
        if not isinstance(X, pd.DataFrame):
            X = X.to_pandas()
        if X.columns.has_duplicates:
            doubled = X.columns[X.columns.duplicated()].unique()
            raise InputError(f"X has several columns named {listing(doubled)}. Keep one of each.")
        return X
    if not isinstance(X, pd.DataFrame):
        values = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
        X = pd.DataFrame(values, copy=False)
    return X.set_axis([f"x{i}" for i in range(X.shape[1])], axis=1)


def as_target(y: Any, rows: int) -> np.ndarray:
    _, target = check_X_y(np.zeros((rows, 1)), y, y_numeric=True)
    return target.astype(float)


def in_crs(frame: pd.DataFrame, crs: Any) -> pd.DataFrame:
    """The frame, telling the models and folds that get it the CRS of its `_x` and `_y`."""
    if crs is not None:
        frame = frame.copy(deep=False)
        frame.attrs = {**frame.attrs, "crs": crs}
    return frame


def ground_of(frame: pd.DataFrame, crs: Any) -> np.ndarray:
    """The rows' `_x` and `_y` as points whose distances are true, for a model that uses place."""
    if not has_place(frame):
        raise InputError(
            "The model uses location, so X needs the columns _x and _y. Add them, or fit it with "
            "place=False."
        )
    return ground_points(*place_of(frame), crs)


class FrameRegressor(RegressorMixin, BaseEstimator):
    """Takes arrays, or DataFrames with classes, gaps and reserved columns.

    A subclass writes `_fit` and `_predict`, which get a DataFrame with text names. Its public
    fitted attributes are what a model file stores, so their names and meanings are a format.
    """

    reserved_columns: tuple[str, ...] = ()
    _not_stored: ClassVar[tuple[str, ...]] = ()

    def fit(self, X: Any, y: Any) -> Self:
        frame = as_frame(X)
        target = as_target(y, len(frame))
        validate_data(self, frame if has_names(X) else frame[:1].to_numpy(), skip_check_array=True)
        self.schema_ = Schema.learn(frame)
        self.crs_ = frame.attrs.get("crs")  # of _x and _y, as `load_plots` leaves it
        self._fit(frame, target)
        return self

    def predict(self, X: Any) -> np.ndarray:
        frame = self._bind(X)
        return self._predict(frame) if len(frame) else np.empty(0)

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        raise NotImplementedError

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        raise NotImplementedError

    def _bind(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        frame = as_frame(X)
        names = getattr(self, "feature_names_in_", None)
        if names is None or not has_names(X):
            if frame.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            frame = frame.set_axis(self.schema_.features if names is None else names, axis=1)
        self.schema_.require(frame)
        return frame

    def get_state(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name.endswith("_") and not name.startswith("_") and name not in self._not_stored
        }

    def set_state(self, state: dict[str, Any]) -> None:
        methods = [name for name in state if callable(getattr(type(self), name, None))]
        require(not methods, f"it replaces the method {listing(methods)}")
        self.__dict__.update(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class MatrixRegressor(FrameRegressor):
    """For models of a complete numeric matrix: gaps are filled and classes are encoded first."""

    _dtype: ClassVar[type] = np.float64

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        if not self.schema_.features:
            raise InputError(
                f"X has no feature, only the reserved columns {listing(frame.columns)}."
            )
        self.encoder_ = Encoder.learn(self.schema_, frame)
        self._fit_matrix(self.encoder_.matrix(frame, self._dtype), y)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self._predict_matrix(self.encoder_.matrix(frame, self._dtype))

    def _fit_matrix(self, matrix: np.ndarray, y: np.ndarray) -> None:
        raise NotImplementedError

    def _predict_matrix(self, matrix: np.ndarray) -> np.ndarray:
        raise NotImplementedError
