"""Predictions for many changed copies of some rows, in few calls of the model."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.scene import RASTERS, Scene, open_scene, with_rasters
from zoo.explanation.band_changes import Displaced
from zoo.models.spatial import NEEDS_RASTERS, is_spatial
from zoo.runtime.errors import InputError

_MOST_VALUES = 2_000_000
_MOST_SHUFFLED_ROWS = 300
# New values for some columns, one for each row. Under BANDS, the same `Change` for the rasters.
Variant = Mapping[Any, Any]
BANDS = object()


def predict_variants(model: Any, rows: pd.DataFrame, variants: Iterable[Variant]) -> np.ndarray:
    """Predictions as (variant, row). A call costs about as much as a thousand rows."""
    if is_spatial(model):
        return _on_changed_rasters(model, rows, variants)
    waiting, results = iter(variants), [np.empty((0, len(rows)))]
    columns = {name: values_of(column) for name, column in rows.items()}
    while batch := [*islice(waiting, 1 + _MOST_VALUES // max(1, rows.size))]:
        stacked = pd.DataFrame(
            {
                name: _joined([variant.get(name, own) for variant in batch])
                for name, own in columns.items()
            },
            copy=False,
        )
        stacked.attrs = rows.attrs
        results.append(np.reshape(model.predict(stacked), (len(batch), -1)))
    return np.concatenate(results)


def influence(model: Any, frame: pd.DataFrame, features: Sequence[str]) -> np.ndarray:
    """For each feature, the mean squared change in the predictions when it is shuffled."""
    rows = frame.iloc[np.random.default_rng(0).permutation(len(frame))[:_MOST_SHUFFLED_ROWS]]
    others = np.roll(np.arange(len(rows)), 1)
    shuffled = [
        {name: values_of(rows[name])[others], BANDS: Displaced([name], [0])} for name in features
    ]
    before, *after = predict_variants(model, rows, [{}, *shuffled])
    return ((np.array(after) - before) ** 2).mean(axis=1)


def values_of(column: pd.Series) -> Any:
    """A NumPy array, or pandas' own where that would lose the type, as with classes."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _on_changed_rasters(model: Any, rows: pd.DataFrame, variants: Iterable[Variant]) -> np.ndarray:
    if RASTERS not in rows.attrs:
        raise InputError(f"The model {NEEDS_RASTERS}")
    schema, results = model.schema_, []
    with open_scene(rows.attrs[RASTERS], schema.features, list(schema.categories)) as scene:
        kept: dict = {}
        for variant in variants:
            changed = rows.assign(**{name: variant[name] for name in rows if name in variant})
            seen = Scene(scene.stack, variant.get(BANDS), kept)
            results.append(model.predict(with_rasters(changed, seen)))
    return np.reshape(results, (-1, len(rows)))


def _joined(arrays: list[Any]) -> Any:
    if all(isinstance(each, np.ndarray) for each in arrays):
        return np.concatenate(arrays)
    if all(isinstance(each, pd.Categorical) for each in arrays):
        codes = np.concatenate([each.codes for each in arrays])
        return pd.Categorical.from_codes(codes, dtype=arrays[0].dtype)
    return pd.concat(map(pd.Series, arrays), ignore_index=True)
