"""The models to beat: they use no feature."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.utils import Tags

from zoo.data.schema import PLACE, SCORED, has_place
from zoo.models.base import FrameRegressor
from zoo.models.spaces import Space
from zoo.models.stored import require_array
from zoo.runtime.errors import InputError
from zoo.runtime.threads import thread_count
from zoo.validation.folds import inner_splits

MOST_NEIGHBOURS = 64
_ROWS_AT_A_TIME = 20_000


class MeanRegressor(FrameRegressor):
    """The mean of the training plots, everywhere.

    Under a mask it is that of the plots inside, or it would be too easy to beat.
    """

    reads_features = False  # so a trend under it leaves nothing for them to explain

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        masked = SCORED in frame and frame[SCORED].any()
        self.mean_ = float(y[frame[SCORED].to_numpy(bool)].mean() if masked else y.mean())

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return np.full(len(frame), self.mean_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


class CoordinatesRegressor(FrameRegressor):
    """Location only: the nearest plots, weighted by inverse distance.

    It reads `_x` and `_y`. The columns of a plain array are all taken as coordinates.

    Parameters
    ----------
    n_neighbors
        By default the number, up to 64, that does best on inner folds.
    cv
        The inner folds.
    """

    reserved_columns = PLACE

    def __init__(self, n_neighbors: int | None = None, cv: Any = None) -> None:
        self.n_neighbors = n_neighbors
        self.cv = cv

    def search_space(self, n_plots: int) -> Space:
        return {"n_neighbors": (1, MOST_NEIGHBOURS, "log")}

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        self.points_, self.values_ = self._points(frame), y
        self._tree = KDTree(self.points_)
        if self.n_neighbors is not None:
            self.n_neighbors_ = self.n_neighbors
            return
        errors = np.zeros(MOST_NEIGHBOURS)
        for train, test in inner_splits(self.cv, frame, y):
            test = test[:: 1 + len(test) // 2000]
            by_count = _interpolate(
                KDTree(self.points_[train]), y[train], self.points_[test], len(errors)
            )
            errors += ((by_count - y[test, None]) ** 2).sum(axis=0)
        self.n_neighbors_ = int(errors.argmin()) + 1

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        tree, points = self._tree, self._points(frame)
        parts = np.array_split(points, 1 + len(points) // _ROWS_AT_A_TIME)
        most = min(self.n_neighbors_, tree.n)
        return np.concatenate([_interpolate(tree, self.values_, p, most)[:, -1] for p in parts])

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        require_array("points_", self.points_, None, None)
        require_array("values_", self.values_, len(self.points_))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points_)

    def _points(self, frame: pd.DataFrame) -> np.ndarray:
        if hasattr(self, "feature_names_in_"):
            if not has_place(frame):
                raise InputError(
                    "The model 'coordinates' needs locations: --x and --y, or in Python the "
                    "columns _x and _y of X."
                )
            frame = frame[list(PLACE)]
        points = frame.to_numpy(float, copy=True)
        if not np.isfinite(points).all():
            raise InputError("Some coordinates are NaN or inf. Leave those rows out.")
        return points

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags


def _interpolate(tree: KDTree, values: np.ndarray, points: np.ndarray, most: int) -> np.ndarray:
    """Estimates from the nearest 1, 2, ... `most` plots, as (point, count)."""
    distances, nearest = tree.query(points, k=range(1, most + 1), workers=thread_count())
    weights = 1 / np.maximum(distances, 1e-12)  # 0 where the plots run out
    weighted = weights * np.append(values, 0)[nearest]
    return weighted.cumsum(axis=1) / weights.cumsum(axis=1)
