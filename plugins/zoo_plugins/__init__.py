"""The built-in models. The core finds them through entry points, as it finds a stranger's."""

from zoo_plugins.baselines import CoordinatesRegressor, MeanRegressor
from zoo_plugins.boosting import (
    AdaBoostRegressor,
    CatBoostRegressor,
    LightGBMRegressor,
    XGBoostRegressor,
)
from zoo_plugins.forests import ExtraTreesRegressor, RandomForestRegressor
from zoo_plugins.linear import LinearRegressor, OLSRegressor

__all__ = [
    "AdaBoostRegressor",
    "CatBoostRegressor",
    "CoordinatesRegressor",
    "ExtraTreesRegressor",
    "LightGBMRegressor",
    "LinearRegressor",
    "MeanRegressor",
    "OLSRegressor",
    "RandomForestRegressor",
    "XGBoostRegressor",
]
