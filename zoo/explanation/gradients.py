"""Saliency: how steeply a network's prediction follows each band."""

from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import sizeable_groups
from zoo.models.base import FrameRegressor
from zoo.models.parts import simple_parts, unclipped
from zoo.runtime.errors import InputError


def has_gradients(model: Any) -> bool:
    parts = simple_parts(unclipped(model)[0])
    return all(hasattr(part.model, "gradients") for part in parts)


def gradients_of(model: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """Those of the model's parts, added up by weight. A feature that none uses is left out."""
    parts = simple_parts(unclipped(model)[0])
    found = [part.weight * part.model.gradients(rows).reset_index(drop=True) for part in parts]
    return pd.concat(found).groupby(level=0).sum()


def saliency(
    model: Any, X: Any, *, most_rows: int | None = 2000, random_state: int | None = 0
) -> pd.DataFrame:
    """The mean absolute gradient of the prediction, over all rows and within each group.

    Returns
    -------
    DataFrame
        For each `group` and numeric `feature`: the `gradient` in target units for one unit of the
        feature, and the `saliency`, which is that for one SD of the feature among all rows.
    """
    if not (isinstance(model, FrameRegressor) and has_gradients(model)):
        raise InputError(
            "Only a network, such as `resnet` or `unet`, has gradients. Use zoo.shap_values."
        )
    frame, schema = model._bind(X), model.schema_
    frame = frame[schema.usable(frame, getattr(model, "missing", "predict"))]
    if frame.empty:
        raise InputError("No row of X has the values that the model needs. Fill them in.")
    sd = pd.DataFrame(schema.numbers(frame, np.float64), columns=schema.numeric).std().fillna(0)
    groups = sizeable_groups(frame)
    order = np.random.default_rng(random_state).permutation(len(frame))
    members = {"all": order[:most_rows]}
    for name, own in groups.items():
        members[name] = order[own[order]][: most_rows and max(100, most_rows // len(groups))]
    chosen = np.unique(np.concatenate(list(members.values())))
    sizes = gradients_of(model, frame.iloc[chosen]).reindex(columns=sd.index, fill_value=0).abs()
    tables = []
    for name, rows in members.items():
        mean = sizes.iloc[np.searchsorted(chosen, rows)].mean()
        table = {"group": name, "feature": sd.index, "saliency": mean * sd, "gradient": mean}
        tables.append(pd.DataFrame(table).sort_values("saliency", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)
