"""Classes as another library's model knows them.

To us 10, 10.0 and "10" are one class. To LightGBM or a one-hot encoder they are not, and the wrong
spelling is silently an unknown class.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import sklearn

from zoo.data.schema import as_classes, class_codes, label_of, with_whole_numbers
from zoo.trees.native import native_of

# Where a model keeps the fitted part that sees its input first.
_INNER = ("best_estimator_", "regressor_", "_preprocessor")


def training_classes(model: Any) -> dict[str, list]:
    """For each input that a fitted model takes as classes, their values, if it shows them."""
    if isinstance(model, sklearn.pipeline.Pipeline):
        # Later steps may see other values under the same names.
        imputer = sklearn.impute.SimpleImputer
        parts = [step for _, step in model.steps if not isinstance(step, imputer)][:1]
    elif isinstance(model, sklearn.compose.ColumnTransformer):
        parts = [transformer for _, transformer, _ in model.transformers_]
    elif hasattr(model, "categories_") and hasattr(model, "feature_names_in_"):
        pairs = zip(model.feature_names_in_, model.categories_, strict=True)
        return {name: values[pd.notna(values)].tolist() for name, values in pairs}
    else:
        parts = [getattr(model, name, None) for name in _INNER]
        parts += getattr(model, "named_estimators_", {}).values()
    found = native_of(model).classes
    for part in parts:
        found = found if part is None else found | training_classes(part)
    return found


def respelled(column: pd.Series, known: Sequence[Any]) -> pd.Categorical:
    """The column in terms of the known values, and NaN otherwise. With none, codes are ints."""
    if not known:
        return with_whole_numbers(as_classes(column))
    codes = class_codes(column, [label_of(value) for value in known])
    return pd.Categorical.from_codes(np.maximum(codes, -1), list(known))
