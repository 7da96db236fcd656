"""SHAP values for any fitted regressor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import GROUP, PLACE, RESERVED, TIME, Schema
from zoo.explanation.variants import Variant, predict_variants, values_of
from zoo.models.abilities import GivesShap, Wraps
from zoo.models.adapter import fast_predictor
from zoo.models.base import FrameRegressor, as_frame
from zoo.models.parts import simple_parts, unclipped
from zoo.models.spatial import is_spatial
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, warn
from zoo.trees import Forest

LOCATION, GROUPS, DATE, CLIPPING = "(location)", "(group)", "(date)", "(clipping at 0)"
# The general route draws so many background rows: fewer, where it would take too many values.
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_VALUES = 32, 4, 50_000_000


@dataclass(frozen=True)
class ShapValues(Shown):
    """For each explained row, `base` plus its `values` is its prediction.

    Attributes
    ----------
    values
        A column for each feature. `_x` and `_y` share "(location)", and a trend is in "(date)".
        What raising a negative prediction to zero adds is in "(clipping at 0)".
    features
        The explained rows of X.
    exact
        Whether no part of the model needed sampling.
    """

    values: pd.DataFrame
    base: float
    features: pd.DataFrame
    exact: bool

    @property
    def predictions(self) -> pd.Series:
        return self.base + self.values.sum(axis=1)

    @property
    def importance(self) -> pd.Series:
        """The mean absolute value of each column, largest first."""
        return self.values.abs().mean().sort_values(ascending=False, kind="stable")


def shap_values(
    model: Any, X: Any, *, most_rows: int | None = 1000, random_state: int | None = 0
) -> ShapValues:
    """Share each prediction out among the features.

    Sums of trees and linear models are exact. A blend is the weighted sum of its members. Any other
    model is sampled, with rows of `X` as the background; its values still add up exactly.

    Parameters
    ----------
    model
        Any fitted regressor.
    most_rows
        Of more rows than this, a random sample is explained.
    """
    if is_spatial(model):
        raise InputError(
            "SHAP values share a prediction among a row's own values, so they do not apply to a "
            "model that reads the cells around it. Use zoo.saliency or zoo.perturb."
        )
    model = model if isinstance(model, FrameRegressor) else _Foreign(model)
    frame, random = model._bind(X), np.random.default_rng(random_state)
    shuffled = frame.iloc[random.permutation(len(frame))]
    rows = frame.iloc[np.sort(random.permutation(len(frame))[:most_rows])]
    predicted = pd.Series(model.predict(rows))
    if predicted.isna().all():
        raise InputError("No row of X has the values that the model needs. Fill them in.")
    rows = rows[predicted.notna().to_numpy()]

    names = [name for name in frame.columns if name in model.schema_.features]
    totals, base, exact = dict.fromkeys(names, 0.0), 0.0, True
    core, least = unclipped(model)
    for part in simple_parts(core):
        found = _exactly(part.model, rows, shuffled)
        exact &= found is not None
        values, own_base = found or _by_sampling(part.model, rows, shuffled, random)
        base += part.weight * own_base
        for name, column in values.items():
            totals[name] = totals.get(name, 0.0) + part.weight * column
    table = pd.DataFrame(totals, rows.index)
    if (raised := (least - base - table.sum(axis=1)).clip(lower=0)).any():
        table[CLIPPING] = raised
    return ShapValues(table, base, rows, exact)


def player_of(column: str) -> str:
    return LOCATION if column in PLACE else {GROUP: GROUPS, TIME: DATE}.get(column, column)


def _exactly(model: Any, rows: pd.DataFrame, background: pd.DataFrame) -> tuple[dict, float] | None:
    inner, inputs, others, sources = model, rows, background, list(rows.columns)
    while isinstance(inner, Wraps) and not isinstance(inner, GivesShap):
        outer = dict(zip(inputs.columns, sources, strict=True))
        (_, others, _), (inner, inputs, own) = inner.inner(others), inner.inner(inputs)
        sources = [outer.get(name, name) for name in own]
    if not sources:
        return None
    players, names = pd.factorize(pd.Series(map(player_of, sources)))
    predicted, by_player = model.predict(rows), np.eye(len(names))[players]
    if isinstance(inner, GivesShap):
        values = np.asarray(inner.shap_values(inputs), float) @ by_player
        base = float(np.mean(predicted - values.sum(axis=1)))
    elif np.shape(getattr(inner, "coef_", ())) == (len(sources),) and _all_numbers(inputs):
        centre, coef = np.nanmean(np.asarray(others, float), axis=0), inner.coef_
        values = (np.asarray(inputs, float) - centre) * coef @ by_player
        base = float(centre @ coef + np.sum(getattr(inner, "intercept_", 0)))
    elif trees := _trees(inner, inputs):
        from zoo.explanation.tree_shap import tree_shap

        values, base = tree_shap(*trees, players)
    else:
        return None
    # Having coefficients does not make a model linear: it may have a link or a kernel too.
    tolerance = 1e-5 * np.abs(predicted).max()
    if not np.allclose(base + values.sum(axis=1), predicted, rtol=0, atol=tolerance):
        if isinstance(inner, GivesShap):
            warn(f"The SHAP values of {type(inner).__name__} do not add up, so they are sampled.")
        return None
    return {name: values[:, i] for i, name in enumerate(names) if name not in RESERVED}, base


def _all_numbers(inputs: Any) -> bool:
    return not hasattr(inputs, "dtypes") or all(kind.kind in "biuf" for kind in inputs.dtypes)


def _trees(model: Any, inputs: Any) -> tuple[Forest, np.ndarray] | None:
    if isinstance(model, Forest):
        found: Any = model, inputs
    elif hasattr(model, "fit") and not isinstance(model, FrameRegressor):
        found = fast_predictor(model).forest_and_input(inputs)
    else:
        return None
    return found if found and (found[0].combine, found[0].link) == ("sum", "identity") else None


def _by_sampling(
    model: Any, rows: pd.DataFrame, background: pd.DataFrame, random: np.random.Generator
) -> tuple[dict, float]:
    """Go from a background row to each row one feature at a time, in a random order and back.

    The two directions make interactions between pairs of features exact.
    """
    columns = [*model.schema_.features, *(n for n in model.reserved_columns if n in rows)]
    names = [*dict.fromkeys(map(player_of, columns))]
    background = background[: _MOST_DRAWS * 4]
    background = background[np.isfinite(model.predict(background))]
    if not names:
        return {}, float(model.predict(rows[:1])[0])
    affordable = _MOST_VALUES // (2 * len(rows) * len(names) ** 2)
    draws = min(len(background), int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS)))
    orders = np.array([random.permutation(len(names)) for _ in range(draws)])
    orders = np.stack([orders, orders[:, ::-1]], axis=1).reshape(2 * draws, -1)
    between = predict_variants(
        model, rows[columns], _steps(background, columns, names, orders, rows)
    )
    start = np.repeat(model.predict(background[:draws]), 2)
    ends = np.ones((len(orders), 1, len(rows)))
    path = [
        ends * start[:, None, None],
        between.reshape(len(orders), -1, len(rows)),
        ends * model.predict(rows),
    ]
    gains = np.diff(np.concatenate(path, axis=1), axis=1)
    values = np.take_along_axis(gains, orders.argsort(axis=1)[..., None], axis=1).mean(axis=0)
    return dict(zip(names, values, strict=True)), float(start.mean())


def _steps(
    background: pd.DataFrame,
    columns: Sequence[str],
    names: list[str],
    orders: np.ndarray,
    rows: pd.DataFrame,
) -> Iterator[Variant]:
    for number, order in enumerate(orders):
        copies = np.full(len(rows), number // 2)
        unknown = {name: values_of(background[name])[copies] for name in columns}
        for known in order[:-1]:
            unknown = {k: v for k, v in unknown.items() if player_of(k) != names[known]}
            yield unknown


class _Foreign(FrameRegressor):
    """Another library's fitted model, which takes X as it is."""

    def __init__(self, fitted: Any) -> None:
        self.fitted = fitted

    def _bind(self, X: Any) -> pd.DataFrame:
        if not hasattr(self.fitted, "predict"):
            raise InputError(f"{self.fitted!r} is no fitted regressor. Fit a model first.")
        frame = as_frame(X)
        if not hasattr(self, "schema_"):
            self._compiled = fast_predictor(self.fitted)
            names = self._compiled.feature_names
            if names and not hasattr(X, "columns") and len(names) == frame.shape[1]:
                frame = frame.set_axis(names, axis=1)
            spelled = {name.replace(" ", "_"): name for name in frame}  # as LightGBM has them
            self._columns = [spelled.get(name, name) for name in names or frame.columns]
            self.schema_ = Schema(tuple(n for n in self._columns if n not in RESERVED), {})
            self.reserved_columns = tuple(n for n in self._columns if n in RESERVED)
            self.schema_.require(frame)
        return frame

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return np.ravel(self._compiled.predict(self.inner(frame)[1]))

    def inner(self, X: pd.DataFrame) -> tuple[Any, Any, list[str]]:
        inputs = X[self._columns]
        named = self._compiled.feature_names is not None
        return self.fitted, inputs if named else inputs.to_numpy(), self._columns
