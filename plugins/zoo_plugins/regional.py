"""One model for each group, beside one for all."""

from copy import copy
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from zoo.data.plots import LEAST_SHARE_OF_A_GROUP
from zoo.data.schema import FOLD, GROUP, RESERVED, SCORED, as_classes, class_codes
from zoo.explanation.gradients import gradients_of, has_gradients
from zoo.models.abilities import is_searchable
from zoo.models.adapter import Model, adapt
from zoo.models.base import FrameRegressor
from zoo.models.parts import refit, simple_parts
from zoo.models.registry import create
from zoo.models.spaces import Space
from zoo.models.spatial import halo_of
from zoo.runtime.errors import InputError
from zoo.tuning.member import Member
from zoo.validation.folds import inner_splits
from zoo.validation.loop import attempt
from zoo.validation.splitters import Assignment, Sample, Split
from zoo_plugins.inner_params import PREFIX, InnerParams

# A group's weight leans on the other groups' as if those were so many plots of its own.
_BORROWED_PLOTS = 30


class RegionalRegressor(FrameRegressor, InnerParams):
    """Any model, fitted for each group, with the global model for small and unseen groups.

    The groups are `_group` in X. A group's model leaves out the features that the group lacks.

    Parameters
    ----------
    estimator
        A registered name or a regressor.
    params
        Settings for the estimator. `set_params` and search spaces reach one as `params__name`.
    min_plots
        A group with fewer plots gets the global model.
    blend
        The weight of a group's own model against the global one: 1 for that model alone, or "auto"
        to learn each group's weight on inner folds.
    cv
        Those folds; by default five `InnerFolds`.

    Attributes
    ----------
    global_, regional_
        The model of all plots, and the groups' own models by label.
    blend_
        The weight of each of those.
    """

    global_: Any
    regional_: dict[str, Any]
    blend_: dict[str, float]
    _not_stored = ("out_of_fold_",)

    def __init__(
        self,
        estimator: Model = "lightgbm",
        *,
        params: dict[str, Any] | None = None,
        min_plots: int = 30,
        blend: float | str = "auto",
        effort: str = "standard",
        cv: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.params = params
        self.min_plots = min_plots
        self.blend = blend
        self.effort = effort
        self.cv = cv
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        if not self._fitted:
            return (GROUP, *self._unfitted().reserved_columns)
        parts = [part.model for each in self._models for part in simple_parts(each)]
        return tuple(dict.fromkeys([GROUP, *(n for each in parts for n in each.reserved_columns)]))

    @property
    def halo(self) -> int:
        return max(map(halo_of, self._models))

    @available_if(lambda self: is_searchable(self._configured()))
    def search_space(self, n_plots: int) -> Space:
        """The estimator's. Groups share the settings, since a small one would overfit its own."""
        return {PREFIX + name: each for name, each in self._member(n_plots).space.items()}

    def settings_for(self, n_plots: int) -> dict[str, Any]:
        return {PREFIX + name: each for name, each in self._member(n_plots).start.items()}

    def rivals(self) -> dict[str, Any]:
        unblended = {} if self.blend == 1 else {"unblended": clone(self).set_params(blend=1)}
        return {"global": self._unfitted(), **unblended}

    def refitted(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        again, labels = copy(self), _labels(X)
        again.global_, again.regional_ = refit(simple_parts(self.global_), X, y), {}
        for label, model in self.regional_.items():
            own = labels == label
            found = attempt(partial(refit, simple_parts(model), X[own], y[own]))
            if not isinstance(found, str):  # a resample can leave a group next to nothing
                again.regional_[label] = found
        return again

    @available_if(lambda self: self._fitted and all(map(has_gradients, self._models)))
    def gradients(self, X: Any) -> pd.DataFrame:
        frame, numeric = self._bind(X), self.schema_.numeric
        total = np.zeros((len(frame), len(numeric)))
        for model, rows, weights in self._shares(frame):
            own = gradients_of(model, frame[rows]).reindex(columns=numeric, fill_value=0)
            total[rows] += weights[:, None] * own.to_numpy()
        return pd.DataFrame(total, frame.index, numeric)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        total = np.zeros(len(frame))
        for model, rows, weights in self._shares(frame):
            total[rows] += weights * model.predict(frame if rows.all() else frame[rows])
        return total

    def _shares(self, frame: pd.DataFrame) -> list[tuple[Any, np.ndarray, np.ndarray]]:
        """Each model that is needed, a mask of its rows, and its weight in each of them."""
        labels, codes = list(self.regional_), np.full(len(frame), -1)
        if GROUP in frame:
            codes = class_codes(frame[GROUP], labels)
        weights = np.array([*(self.blend_[label] for label in labels), 0, 0])[codes]
        shares = [(self.global_, weights < 1, 1 - weights)]
        shares += [(each, codes == i, weights) for i, each in enumerate(self.regional_.values())]
        return [(model, rows, share[rows]) for model, rows, share in shares if rows.any()]

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        if not (self.blend == "auto" or (isinstance(self.blend, Real) and 0 <= self.blend <= 1)):
            raise InputError(f"blend cannot be {self.blend!r}. Give 'auto', or from 0 to 1.")
        if not (isinstance(self.min_plots, Real) and self.min_plots >= 2):
            raise InputError(f"min_plots cannot be {self.min_plots!r}. Give 2 or more.")
        self.__dict__.pop("out_of_fold_", None)
        labels = _labels(frame)
        counts = pd.Series(labels[labels != ""]).value_counts().sort_index()
        self.groups_ = counts.index.tolist()
        large = counts.index[(counts >= self.min_plots) & (counts < len(y))].tolist()
        self.blend_ = dict.fromkeys(large, 0.0 if self.blend == "auto" else float(self.blend))
        if self.blend == "auto" and large:
            self._learn_blend(frame, y, labels)
        used = [label for label, weight in self.blend_.items() if weight > 0]
        self.global_, self.regional_ = self._fit_all(frame, y, labels, used)

    def _fit_all(
        self, frame: pd.DataFrame, y: np.ndarray, labels: np.ndarray, groups: list[str]
    ) -> tuple[FrameRegressor, dict[str, FrameRegressor]]:
        model, regional = self._unfitted(), {}
        for label in groups:
            rows = frame[labels == label]
            shares = rows[list(self.schema_.features)].notna().mean()
            lacking = shares.index[shares < LEAST_SHARE_OF_A_GROUP]
            # A group that lies outside the mask has no scored plot for inner folds to test.
            unscored = [SCORED] if SCORED in rows and rows[SCORED].sum() < self.min_plots else []
            rows = rows.drop(columns=[*lacking, *unscored])
            if len(rows) > 1 and set(rows) - set(RESERVED):
                found = attempt(partial(clone(model).fit, rows, y[labels == label]))
                if isinstance(found, str):
                    raise InputError(f"The group {label!r} cannot be fitted. {found}")
                regional[label] = found
        return model.fit(frame, y), regional

    def _learn_blend(self, frame: pd.DataFrame, y: np.ndarray, labels: np.ndarray) -> None:
        groups, (general, own, fold) = list(self.blend_), np.full((3, len(y)), np.nan)
        splits = inner_splits(self.cv, frame, y)
        testable = sum(np.isin(labels[test], labels[train]).sum() for train, test in splits)
        # Folds that hold whole groups out never test a group on its own model.
        follows = self.cv is not None or 2 * testable >= sum(len(test) for _, test in splits)
        for number, (train, test) in enumerate(splits if follows else _within(frame, y, labels)):
            enough = [g for g in groups if 2 * (labels[train] == g).sum() >= self.min_plots]
            tested = [label for label in enough if (labels[test] == label).any()]
            model, regional = self._fit_all(frame.iloc[train], y[train], labels[train], tested)
            fold[test], general[test] = number, model.predict(frame.iloc[test])
            own[test] = general[test]
            for label, each in regional.items():
                rows = test[labels[test] == label]
                own[rows] = each.predict(frame.iloc[rows])
        codes = pd.Index(groups).get_indexer(labels)
        step, error = np.nan_to_num(own - general), np.nan_to_num(y - general)

        def weights_on(rows: np.ndarray) -> np.ndarray:
            return _blend_weights(codes[rows], step[rows], error[rows], len(groups))

        self.blend_ = dict(zip(groups, weights_on(step != 0).tolist(), strict=True))
        if follows and np.isfinite(fold).any():
            self.out_of_fold_ = general.copy()
            for number in np.unique(fold[np.isfinite(fold)]):
                rows, weights = fold == number, weights_on((step != 0) & (fold != number))
                self.out_of_fold_[rows] += weights[codes[rows]] * step[rows]

    def _member(self, n_plots: int) -> Member:
        return Member.of(self._unfitted(), None, n_plots, shortcuts=False)

    def _unfitted(self) -> FrameRegressor:
        return adapt(self._configured())

    def _configured(self) -> Any:
        if not isinstance(self.params, dict | None):
            raise InputError('params takes settings by name, such as {"max_depth": 4}.')
        if not isinstance(self.estimator, str):
            adapt(self.estimator)  # refuses what is no model
            return clone(self.estimator).set_params(**self.params or {})
        known = create(self.estimator).get_params()
        shared = {"effort": self.effort, "random_state": self.random_state}
        shared = {name: value for name, value in shared.items() if name in known}
        # Only the model itself knows the names that reach into it, such as `params__max_bin`.
        inner = {name: value for name, value in (self.params or {}).items() if "__" in name}
        own = {name: value for name, value in (self.params or {}).items() if name not in inner}
        return create(self.estimator, **shared | own).set_params(**inner)

    @property
    def _fitted(self) -> bool:
        return hasattr(self, "regional_")

    @property
    def _models(self) -> list[Any]:
        return [self.global_, *self.regional_.values()]


def _labels(frame: pd.DataFrame) -> np.ndarray:
    """Each row's group as text, which is empty if it has none."""
    if GROUP not in frame:
        return np.full(len(frame), "")
    groups = as_classes(frame[GROUP])
    return np.array([*groups.categories, ""])[groups.codes]


def _within(frame: pd.DataFrame, y: np.ndarray, labels: np.ndarray) -> list[Split]:
    """Folds that each hold out a part of every group."""
    frame, fold = frame.drop(columns=FOLD, errors="ignore"), np.full(len(y), -1)
    for rows in pd.Series(labels).groupby(labels).indices.values():
        for number, (_, test) in enumerate(inner_splits(None, frame.iloc[rows], y[rows])):
            fold[rows[test]] = number
    sample = Sample.of(frame)
    return sample.keep_sites(Assignment(fold, "within groups", sample.units).splits())


def _blend_weights(codes: np.ndarray, step: np.ndarray, error: np.ndarray, n: int) -> np.ndarray:
    """By least squares, how much of the step to its own model each group should take.

    A group that the folds never tested on its own model takes what the others do.
    """
    if not len(step):
        return np.zeros(n)
    gain, size = (np.bincount(codes, step * other, n) for other in (error, step))
    plots = np.bincount(codes, minlength=n)
    own = gain / np.where(plots, size, 1)
    pooled = np.clip(plots @ own / plots.sum(), 0, 1)
    return (plots * own.clip(0, 1) + _BORROWED_PLOTS * pooled) / (plots + _BORROWED_PLOTS)
