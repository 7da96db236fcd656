"""Any fitted regressor, predicted by the fastest route that gives its own results."""

import sys
from collections import Counter
from threading import Lock
from typing import Any

import numpy as np

from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, listing
from zoo.runtime.threads import thread_count
from zoo.trees.convert import NotCompilable, library_of, to_forest
from zoo.trees.forest import Forest
from zoo.trees.native import Native, is_frame, native_of

# Nanoseconds to import numba and load the cached kernels, and to set up once they are loaded.
_LOAD_COST, _SETUP_COST = 500_000_000, 3_000_000
# Conversion runs on one thread and the library's predictor on several. The margin is fixed
# so that the route, and with it the last digits of the result, do not depend on their number.
_MARGIN = 3
_DEEP = 16


def compile_trees(model: Any, *, eager: bool = False, rows: int | None = None) -> CompiledTrees:
    """Give a fitted regressor a faster `predict`, if it is made of trees.

    Parameters
    ----------
    model
        Any fitted regressor, also a pipeline or a search. What has no exact compiled form
        is predicted by the model itself.
    eager : bool
        Compile now. By default the model predicts until enough rows have come to pay for it.
    rows : int, optional
        The number of rows to come in all calls. The route is then chosen once, here.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> forest = RandomForestRegressor(bootstrap=False).fit([[0], [1]], [10, 30])
    >>> compile_trees(forest, eager=True).predict([[0.2], [0.9]]).round(6)
    array([10., 30.])
    """
    return CompiledTrees(model, eager=eager, rows=rows)


class CompiledTrees(Shown):
    """A fitted regressor with its compiled form, made by `compile_trees`. Threads may share it.

    Attributes
    ----------
    feature_names : tuple of str or None
        The columns that a DataFrame must have, if the model knows their names.
    n_features : int or None
        The number of columns, if the model knows it.
    """

    def __init__(self, model: Any, *, eager: bool = False, rows: int | None = None) -> None:
        self.model = model
        self._transformers, regressor = _unwrap(model)
        self._native = native_of(regressor)
        self._input = Native(self._transformers[0]) if self._transformers else self._native
        self.feature_names = self._input.feature_names
        self.n_features = self._input.n_features
        self._converted: Forest | str | None = None
        self._lock = Lock()
        self._rows_seen = 0
        self._may_switch = rows is None
        self._uses_forest = eager or (rows is not None and self._pays(rows))
        if self._uses_forest:
            self._convert()

    def _facts(self) -> dict[str, Any]:
        """Only what is known: looking must not compile."""
        form = "none yet" if self._converted is None else self._converted
        return {"model": self.model, "n_features": self.n_features, "compiled_form": form}

    @property
    def compiled(self) -> bool:
        """Whether the model has an exact compiled form. Finding out converts it."""
        return isinstance(self._convert(), Forest)

    @property
    def reason(self) -> str | None:
        """Why the model has no compiled form, or None if it has one."""
        return None if self.compiled else str(self._convert())

    def predict(self, X: Any, jobs: int | None = None) -> np.ndarray:
        """Predict for an array, or for a DataFrame, whose columns bind by name."""
        X = self._bind(X)
        if X.shape[0] == 0:
            return np.empty(0)
        for transformer in self._transformers:
            X = transformer.transform(Native(transformer).named(X))
        forest = self._forest_for(X.shape[0])
        if forest is not None and (numbers := self._numbers(X)) is not None:
            return forest.predict(numbers, jobs)
        predicted = np.asarray(self._native.predict(X, thread_count(jobs)))
        return predicted.astype(np.float64) if predicted.dtype.kind == "f" else predicted

    def forest_and_input(self, X: Any) -> tuple[Forest, np.ndarray] | None:
        """The compiled trees and X as they read it, unless steps come between the two."""
        forest = self._convert()
        if self._transformers or not isinstance(forest, Forest):
            return None
        numbers = self._numbers(self._bind(X))
        return None if numbers is None else (forest, numbers)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())

    def _bind(self, X: Any) -> Any:
        if not hasattr(X, "shape"):
            X = np.asarray(X)
        if is_frame(X) and self.feature_names is not None:
            X = _by_name(X, self.feature_names, self._input)
        if len(X.shape) != 2 or (self.n_features and X.shape[1] != self.n_features):
            wanted = f"{self.n_features} features" if self.n_features else "features"
            raise InputError(f"The model needs rows of {wanted}, but X has shape {X.shape}.")
        return X

    def _forest_for(self, rows: int) -> Forest | None:
        if self._may_switch and not self._uses_forest:
            self._rows_seen += rows
            if self._pays(self._rows_seen):
                self._uses_forest = True
        converted = self._convert() if self._uses_forest else None
        return converted if isinstance(converted, Forest) else None

    def _pays(self, rows: int) -> bool:
        native = self._native
        # Even asking for the size would show in the time for a few rows.
        if rows * _DEEP * native.level_cost <= _MARGIN * native.tree_cost:
            return False
        trees, nodes = native.size
        levels = trees * ((nodes // (trees or 1)).bit_length() - 1)
        cost = _SETUP_COST if "zoo.trees.predictor" in sys.modules else _LOAD_COST
        cost += trees * native.tree_cost + nodes * native.node_cost
        return rows * levels * native.level_cost > _MARGIN * cost

    def _convert(self) -> Forest | str:
        """The forest, or the reason why there is none."""
        with self._lock:
            if self._converted is None:
                try:
                    self._converted = to_forest(self._native.model)
                except NotCompilable as refusal:
                    self._converted = str(refusal)
            return self._converted

    def _numbers(self, X: Any) -> np.ndarray | None:
        """The floats that the library would see in X, or None if only the library can tell."""
        if is_frame(X):
            X = _recoded(X, self._native.categories(X))
        if type(X) not in (np.ndarray, np.memmap) or X.dtype.kind not in "fiub":
            return None
        return X if self._native.accepts(X) else None


def _unwrap(model: Any) -> tuple[list[Any], Any]:
    """The regressor inside searches and pipelines, and the transformers ahead of it."""
    transformers = []
    while library_of(model) == "sklearn":
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif hasattr(model, "named_steps"):
            *steps, model = (step for _, step in model.steps)
            transformers += [step for step in steps if hasattr(step, "transform")]
        else:
            break
    return transformers, model


def _by_name(frame: Any, names: tuple[str, ...], native: Native) -> Any:
    if tuple(frame.columns) == names:
        return frame
    columns = [native.spelling(column) for column in frame.columns]
    counts = Counter(columns)
    if missing := [name for name in names if not counts[name]]:
        raise InputError(
            f"The model needs the columns {listing(missing)}, but the table only has "
            f"{listing(frame.columns)}. Add or rename them."
        )
    if doubled := [name for name in names if counts[name] > 1]:
        raise InputError(f"The table has {listing(doubled)} more than once. Keep one of each.")
    return frame.iloc[:, [columns.index(name) for name in names]].set_axis(names, axis=1)


def _recoded(frame: Any, categories: dict[str, list] | None) -> np.ndarray | None:
    """A table's numbers, with each category as its code in training."""
    if categories is None:
        return None
    frame = frame.copy(deep=False)
    for name, known in categories.items():
        codes = frame[name].cat.set_categories(known).cat.codes
        frame[name] = codes.astype(np.float32).where(codes >= 0)
    dtypes = set(frame.dtypes)
    if any(dtype.kind not in "fiub" for dtype in dtypes):
        return None
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(np.result_type(np.float32, *dtypes))
    return frame.to_numpy(np.float64, na_value=np.nan)
