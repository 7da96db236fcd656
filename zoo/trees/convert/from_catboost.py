"""CatBoost's regressor, whose symmetric trees test one condition on each level."""

import struct
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np

from zoo.trees.convert.base import NotCompilable
from zoo.trees.forest import LEAF, MISSING_LEFT, Forest, starts

_LOG_LOSSES = ("Poisson", "Tweedie")
# Field numbers in the FlatBuffers schema of a model file, which follows an 8-byte header.
_HEADER = 8
_MODEL_TREES = 1
_TREE_SPLITS, _TREE_DEPTHS, _ASYMMETRIC_NODES = 1, 2, 10


def convert(model: Any) -> Forest:
    if not isinstance(model, catboost.CatBoostRegressor):
        raise NotCompilable(f"{type(model).__name__} is not a regressor.")
    if (
        model.get_cat_feature_indices()
        or model.get_text_feature_indices()
        or model.get_embedding_feature_indices()
    ):
        raise NotCompilable("CatBoost encodes categories, text and embeddings in its own way.")
    conditions, depths = _read_splits(model)
    scale, bias = model.get_scale_and_bias()
    leaf_values = model.get_leaf_values() * scale
    if len(leaf_values) != (1 << depths).sum():
        raise NotCompilable("The model has several outputs.")

    borders, treatments = model.get_borders(), model._get_nan_treatments()
    columns = sorted(borders)
    feature = np.repeat(columns, [len(borders[column]) for column in columns])
    threshold = np.concatenate([borders[column] for column in columns]).astype(np.float32)
    missing_left = np.array([treatments[column] != "AsTrue" for column in columns])[feature]

    # Nodes lie level by level, and a tree's last condition is its root's.
    sizes = (2 << depths) - 1
    place = np.arange(sizes.sum()) - np.repeat(starts(sizes), sizes)
    level = np.frexp(place + 1)[1] - 1
    is_split = level < np.repeat(depths, sizes)
    condition = conditions[(np.repeat(np.cumsum(depths) - 1, sizes) - level)[is_split]]

    def nodes(at_splits: np.ndarray, at_leaves: Any, dtype: type) -> np.ndarray:
        merged: np.ndarray = np.empty(len(place), dtype)
        merged[is_split], merged[~is_split] = at_splits, at_leaves
        return merged

    left = np.where(is_split, 2 * place + 1, LEAF)
    cover = nodes(np.zeros(1), model.get_leaf_weights(), np.float64)
    for current in reversed(range(depths.max())):
        parents = np.flatnonzero(is_split & (level == current))
        first = parents + place[parents] + 1
        cover[parents] = cover[first] + cover[first + 1]
    # CatBoost's predict picks the link by the name of the loss.
    loss = model.get_params().get("loss_function") or model.get_params().get("objective")
    return Forest(
        n_features=len(columns),
        tree_sizes=sizes,
        feature=nodes(feature[condition], LEAF, np.int32),
        value=nodes(threshold[condition], leaf_values, np.float64),
        left=left,
        right=left + is_split,
        flags=nodes(missing_left[condition] * MISSING_LEFT, 0, np.uint8),
        cover=cover,
        base=bias,
        link="log" if str(loss).startswith(_LOG_LOSSES) else "identity",
    )


def _read_splits(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """All trees' conditions, as positions among the borders of all features, and their depths.

    They come from the binary model file, since writing the JSON form is a hundred times slower.
    """
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.cbm")
        model.save_model(str(path))
        data = path.read_bytes()

    def read(code: str, at: int) -> int:
        return struct.unpack_from(f"<{code}", data, at)[0]

    def follow(table: int, field: int) -> int | None:
        offsets = table - read("i", table)
        entry = 4 + 2 * field
        offset = read("H", offsets + entry) if entry < read("H", offsets) else 0
        return table + offset + read("I", table + offset) if offset else None

    def integers(field: int) -> np.ndarray:
        at = trees and follow(trees, field)
        return np.frombuffer(data, "<i4", read("I", at), at + 4) if at else np.empty(0, int)

    trees = follow(_HEADER + read("I", _HEADER), _MODEL_TREES)
    if len(integers(_ASYMMETRIC_NODES)):
        raise NotCompilable("Only CatBoost's symmetric trees compile.")
    return integers(_TREE_SPLITS), integers(_TREE_DEPTHS).astype(np.int64)
