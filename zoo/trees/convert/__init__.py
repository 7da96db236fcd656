"""Fitted models of four libraries, as forests."""

from importlib import import_module
from typing import Any

from zoo.runtime.errors import InputError
from zoo.trees.convert.base import NotCompilable
from zoo.trees.forest import Forest

__all__ = ["NotCompilable", "library_of", "to_forest"]

_LIBRARIES = ("xgboost", "lightgbm", "catboost", "sklearn")


def library_of(model: Any) -> str | None:
    """The library that the model's `predict` comes from, if it is one with a converter.

    A subclass that overrides `predict` may compute anything, so it belongs to none.
    """
    owner = next((cls for cls in type(model).__mro__ if "predict" in vars(cls)), None)
    if owner is None or "predict" in getattr(model, "__dict__", ()):
        return None
    library = owner.__module__.partition(".")[0]
    return library if library in _LIBRARIES else None


def to_forest(model: Any) -> Forest:
    """Convert a fitted tree regressor of XGBoost, LightGBM, CatBoost or scikit-learn.

    Raises
    ------
    NotCompilable
        If a forest cannot reproduce the model's predictions.
    """
    library = library_of(model)
    if library is None:
        raise NotCompilable(f"{type(model).__name__} has a predict method of its own.")
    try:
        return import_module(f"{__name__}.from_{library}").convert(model)
    except InputError as error:
        raise NotCompilable(str(error)) from error
