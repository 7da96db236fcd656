"""Any fitted regressor as mapping sees it: what it needs, and what it gives."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from zoo.data.ground import parse_crs
from zoo.data.schema import GROUP, PLACE, RESERVED, TIME, Schema
from zoo.models.abilities import ReadsReserved
from zoo.models.adapter import fast_predictor
from zoo.models.base import FrameRegressor
from zoo.runtime.errors import InputError, listing, warn
from zoo.storage.model_file import load
from zoo.uncertainty.calibrated import INTERVAL_COLUMNS, Calibrated


class Predictor:
    """A fitted model, or a model file, ready for blocks of pixels or rows of a table.

    Attributes
    ----------
    inputs
        After `bind`: for each of the model's columns, the band or table column that gives it.
    categorical
        Those of the model's columns that hold classes.
    outputs
        The names of the rows that `predict` returns.
    """

    def __init__(self, model: Any, missing: str) -> None:
        self.model = load(model) if isinstance(model, str | os.PathLike) else model
        try:
            check_is_fitted(self.model)
        except (NotFittedError, TypeError) as error:
            raise InputError(f"The model is not a fitted regressor. {error}") from error
        if missing not in ("drop", "predict"):
            raise InputError(f"missing cannot be {missing!r}. Choose 'drop' or 'predict'.")
        calibrated = isinstance(self.model, Calibrated)
        self.outputs = INTERVAL_COLUMNS if calibrated else ("prediction",)
        self.missing = self.model.missing if calibrated else missing
        self.metadata = (self.model.metadata or {}) if calibrated else {}
        self.crs = parse_crs(self.model.crs) if calibrated and self.model.crs else None

    def bind(
        self,
        available: Sequence[str],
        rows: int,
        features: Sequence[str],
        categorical: Sequence[str],
    ) -> None:
        """Match the model's features to an input's names, and pick the route for so many rows."""
        model = self.model
        if isinstance(model, FrameRegressor):
            self._compiled, self._named = None, hasattr(model, "feature_names_in_")
            self.schema, names = model.schema_, model.schema_.features
            count = len(names)
        else:
            self._compiled = fast_predictor(model, rows=rows)
            self._named = self._compiled.feature_names is not None
            names, count = self._compiled.feature_names or (), self._compiled.n_features or 0
        declared = model.reserved_columns if isinstance(model, ReadsReserved) else ()
        reserved = {*declared, *names} & set(RESERVED) if self._named else set()
        self.needs_place, self.needs_time = bool(reserved & set(PLACE)), TIME in reserved

        if self._named:
            # LightGBM records spaces in names as underscores.
            spelled = {name.replace(" ", "_"): name for name in available}
            self.inputs = {
                name: name if name in available else spelled.get(name, name)
                for name in names
                if name not in RESERVED
            }
        else:
            sources = _in_order(features, available, count)
            self.inputs = {f"x{place}": source for place, source in enumerate(sources)}
        if self._compiled is not None:
            classes = {name: () for name, source in self.inputs.items() if source in categorical}
            self.schema = Schema(tuple(self.inputs), dict(classes))
        self.categorical = list(self.schema.categories)
        if GROUP in reserved:
            self.inputs[GROUP] = self.metadata.get("group", GROUP)
            self.categorical.append(GROUP)

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Values as (output, row), for rows that all have the features they need."""
        if isinstance(self.model, Calibrated):
            return self.model.predict_interval(self._ordered(frame)).to_numpy().T
        model = self.model if self._compiled is None else self._compiled
        predicted = np.asarray(model.predict(self._ordered(frame)))
        if predicted.size != len(frame):
            raise InputError("The model predicts several targets. Map one model for each.")
        return predicted.reshape(1, -1)

    def count_unseen(self, frame: pd.DataFrame) -> dict[str, int]:
        """Rows for each class that training never saw, by names like `landcover=3`."""
        counts: dict[str, int] = {}
        for name in self.schema.categories if self._compiled is None else ():
            unseen = frame[name][self.schema.codes(frame, name) == -2].value_counts()
            counts |= {f"{name}={label}": int(count) for label, count in unseen.items() if count}
        return counts

    def warn_of_unseen(self, counts: dict[str, int], noun: str) -> None:
        if counts:
            classes = ", ".join(
                f"{name} ({count} {noun})" for name, count in list(counts.items())[:10]
            )
            wide = " Their intervals span the plots' range." if len(self.outputs) > 1 else ""
            warn(f"No plot had these classes, so their predictions are guesses: {classes}.{wide}")

    def _ordered(self, frame: pd.DataFrame) -> pd.DataFrame | np.ndarray:
        if self._named:
            return frame
        frame = frame[list(self.inputs)]
        return frame if self._compiled is None else frame.to_numpy()


def _in_order(features: Sequence[str], available: Sequence[str], count: int) -> Sequence[str]:
    """The inputs of a model that was fitted without names."""
    names = features or available
    if count and len(names) != count:
        raise InputError(
            f"The model was fitted on {count} columns without names, and the input has "
            f"{listing(names)}. Give its {count} features, in order, as features=[...]."
        )
    if not features and len(names) > 1:
        warn(
            f"The model was fitted without feature names, so it takes {listing(names)} in that "
            "order. Fit it on a DataFrame, or pass features=[...]."
        )
    return names
