"""What must hold for the core's records and models once they are read from a file.

A `Forest` checks itself, and a plugin checks its own state in `set_state`.
"""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import GROUP, Schema
from zoo.models.base import FrameRegressor
from zoo.models.encoding import Encoder
from zoo.models.parts import simple_parts
from zoo.models.stored import are_names, require, require_array, require_places
from zoo.models.time_curves import Curves
from zoo.uncertainty.applicability import Applicability
from zoo.uncertainty.calibrated import Calibrated
from zoo.uncertainty.kriging import Kriging
from zoo.uncertainty.scale import ErrorScale

_TEXT_FACTS = ("target", "unit", "x", "y", "group", "time", "period")


def checked[Value](value: Value) -> Value:
    for kind, check in _CHECKS.items():
        if isinstance(value, kind):
            check(value)
    return value


def _schema(schema: Schema) -> None:
    classes = schema.categories
    named = are_names(schema.features) and isinstance(classes, dict)
    require(named and all(map(are_names, classes.values())), "the features' names are not text")
    require(classes.keys() <= set(schema.features), "it has classes of an unknown feature")


def _encoder(encoder: Encoder) -> None:
    count = len(encoder.schema.numeric)
    require_array("medians", encoder.medians, count)
    require_array("marked", encoder.marked, len(encoder.marked), kinds="iu")
    require_places("a feature with gaps", encoder.marked, count)


def _applicability(area: Applicability) -> None:
    """The search for the nearest plot takes these sizes on trust."""
    width = len(area.encoder.names)
    require_array("the plots' features", area.points, None, width)
    require_array("their scales", area.scales, width)
    require(np.isfinite(area.scales).all(), "a feature's scale is not finite")
    require(isinstance(area.threshold, Real), "the threshold of applicability is not a number")


def _kriging(kriging: Kriging) -> None:
    require_array("the kriged places", kriging.points, None, None)
    require_array("their residuals", kriging.residuals, len(kriging.points))


def _curves(curves: Curves) -> None:
    for each in (curves.centre, curves.scale):
        require_array("the trend's scaling", each, curves.line + 2 * curves.harmonics)


def _model(model: FrameRegressor) -> None:
    require(isinstance(model.schema_, Schema), "a model has no features")
    names = getattr(model, "feature_names_in_", [])
    require(are_names(list(names)), "a model's columns are not named by text")
    named = not len(names) or set(model.schema_.features) <= set(names)
    require(named, "a model's features are not among its columns")
    for part in simple_parts(model):
        sound = hasattr(part.model, "predict") and isinstance(part.weight, Real)
        require(sound, "a part of it is no weighted model")
        by_group = GROUP in getattr(part.model, "reserved_columns", ())
        if by_group and not isinstance(part.model, Calibrated):
            require(are_names([*getattr(part.model, "groups_", ())]), "its groups are not text")


def _calibrated(model: Calibrated) -> None:
    require(isinstance(model.estimator_, FrameRegressor), "it calibrates no fitted model")
    require(model.missing in ("drop", "predict"), "its rule for missing values is unknown")
    require(isinstance(model.level, Real) and 0 < model.level < 1, "its level is not a share")
    require(isinstance(model.applicability_, Applicability | None), "its applicability is lost")
    require(isinstance(model.held_out_, pd.DataFrame | None), "its plots' errors are lost")
    require(isinstance(model.scale_, ErrorScale | None), "its scale of errors is lost")
    area = model.applicability_
    require(
        not area or area.encoder.schema == model.schema_, "its applicability has other features"
    )
    require_array("scores_", model.scores_, None)
    require_array("target_percentiles_", model.target_percentiles_, 101)
    facts = model.metadata or {}
    texts = [facts.get(name) or "" for name in _TEXT_FACTS] if isinstance(facts, dict) else None
    require(are_names(texts), "its metadata are not text")


_CHECKS: dict[type, Any] = {
    Schema: _schema,
    Encoder: _encoder,
    Applicability: _applicability,
    Kriging: _kriging,
    Curves: _curves,
    FrameRegressor: _model,
    Calibrated: _calibrated,
}
