"""The one adapter between the harnesses' X and a plain scikit-learn regressor."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from zoo.models.abilities import GivesTrees, ReadsReserved, gives_intervals
from zoo.models.base import FrameRegressor
from zoo.models.classes import respelled
from zoo.models.encoding import Encoder
from zoo.models.registry import create, name_of
from zoo.models.trial_fold import TrialFold
from zoo.runtime.errors import InputError
from zoo.runtime.threads import exceeds_budget, thread_count
from zoo.trees import CompiledTrees, compile_trees
from zoo.trees.convert import library_of

type Model = str | BaseEstimator
type Models = Iterable[Model] | Mapping[str, Model]


def adapt(model: Model, random_state: int | None = 0) -> FrameRegressor:
    """An unfitted copy of a model, given by name or as a regressor, that takes any of our X."""
    if isinstance(model, str):
        model = create(model)
        if "random_state" in model.get_params():
            model.set_params(random_state=random_state)
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise InputError(
            f"{model!r} is not a model. Give a registered name or a scikit-learn regressor, "
            "such as 'lightgbm' or Ridge()."
        )
    return clone(model) if isinstance(model, FrameRegressor) else Adapted(clone(model))


def adapt_all(models: Models, random_state: int | None = 0) -> dict[str, FrameRegressor]:
    """Adapted models by name. A regressor goes by its registered name, else by its class."""
    if not isinstance(models, Mapping):
        named: dict[str, Model] = {}
        for model in map(str.strip, models.split(",")) if isinstance(models, str) else models:
            base = name = default_name(model)
            while name in named and named[name] is not model:
                name = f"{base}-{sum(each.startswith(base) for each in named) + 1}"
            named[name] = model
        models = named
    if not models:
        raise InputError("No model is named. Choose one or more from `zoo models`.")
    return {name: adapt(model, random_state) for name, model in models.items()}


def fast_predictor(fitted: Any, **when: Any) -> CompiledTrees:
    """`compile_trees`, on the trees that a model offers if it wraps a library's."""
    return compile_trees(fitted.trees() if isinstance(fitted, GivesTrees) else fitted, **when)


class Adapted(FrameRegressor):
    """Gives a regressor the columns that it can use, and predicts on compiled trees if it can.

    Reserved columns are stripped unless the regressor declares them. Classes are encoded and gaps
    filled, unless it starts with a ColumnTransformer or its tags say that it takes them.
    """

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        declares = isinstance(self.estimator, ReadsReserved)
        return tuple(self.estimator.reserved_columns) if declares else ()

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        self.__dict__.pop("_predictor", None)
        self.encoder_ = Encoder.learn(self.schema_, frame)
        self.classes_in_ = {
            name: (str(frame[name].dtype), pd.Categorical(frame[name]).categories.tolist())
            for name in self.schema_.categories
        }
        self.reserved_ = [name for name in self.reserved_columns if name in frame]
        self.estimator_ = _within_budget(clone(self.estimator)).fit(self._inputs(frame), y)

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return np.ravel(self._predictor.predict(self._inputs(frame)))

    def inner(self, X: pd.DataFrame) -> tuple[Any, pd.DataFrame, list[str]]:
        sources = self.schema_.features if self._takes_raw else self.encoder_.sources
        return self.estimator_, self._inputs(X), [*sources, *self.reserved_]

    @available_if(lambda self: gives_intervals(self.estimator))
    def predict_interval(self, X: Any, level: float) -> pd.DataFrame:
        return self.estimator_.predict_interval(self._inputs(self._bind(X)), level)

    @available_if(lambda self: hasattr(self.estimator, "staged_predict"))
    def predict_stages(self, fold: TrialFold, counts: Sequence[int]) -> np.ndarray:
        self.fit(fold.train, fold.y)
        stages = {}
        for count, stage in enumerate(self.estimator_.staged_predict(self._inputs(fold.test)), 1):
            if count in counts:
                stages[count] = stage.copy()
        return np.array([stages.get(count, stage) for count in counts])  # it may stop early

    @cached_property
    def _predictor(self) -> CompiledTrees:
        # Compiled at once, so that a row's last digits do not depend on how many came before.
        return fast_predictor(self.estimator_, eager=True)

    @property
    def _first_step(self) -> Any:
        model = self.estimator
        return model[0] if isinstance(model, sklearn.pipeline.Pipeline) else model

    @property
    def _takes_raw(self) -> bool:
        accepts = get_tags(self._first_step).input_tags
        return isinstance(self._first_step, sklearn.compose.ColumnTransformer | FrameRegressor) or (
            accepts.allow_nan and (accepts.string or not self.schema_.categories)
        )

    def _inputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self._takes_raw:
            inputs = frame[list(self.schema_.features)].copy(deep=False)
            for name, (dtype, known) in self.classes_in_.items():
                inputs[name] = pd.Series(respelled(frame[name], known), frame.index).astype(dtype)
        else:
            matrix = self.encoder_.matrix(frame, np.float64)[:, : len(self.encoder_.names)]
            inputs = pd.DataFrame(matrix, frame.index, self.encoder_.names, copy=False)
        if not isinstance(self._first_step, sklearn.compose.ColumnTransformer):
            inputs = inputs.set_axis([_plain(*each) for each in enumerate(inputs.columns)], axis=1)
        # Clusters and folds exist only in training.
        return inputs.assign(**{name: frame.get(name, np.nan) for name in self.reserved_})

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_predictor"}


def _within_budget(estimator: BaseEstimator) -> BaseEstimator:
    """Lower its parts' thread counts to this task's share, since other fits run beside it."""
    for part in (estimator, *estimator.get_params().values()):
        if hasattr(part, "get_params") and not isinstance(part, type):
            name, unset = ("thread_count", -1) if library_of(part) == "catboost" else ("n_jobs", 1)
            if exceeds_budget(part.get_params().get(name, unset) or 1):
                part.set_params(**{name: thread_count()})
    return estimator


def _plain(place: int, name: str) -> str:
    """A name without the punctuation that XGBoost and LightGBM refuse."""
    plain = re.sub(r'[\[\]{}<>:,"]', "_", name)
    return name if plain == name else f"{plain}_{place}"


def default_name(model: Model) -> str:
    return model if isinstance(model, str) else name_of(type(model)) or type(model).__name__
