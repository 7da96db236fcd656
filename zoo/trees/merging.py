"""A weighted sum of forests as one forest, which reads and bins its input once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.trees.forest import LEAF, Forest

_AS_THEY_ARE = ("tree_sizes", "feature", "left", "right", "flags", "cover")


def can_merge(forest: Forest) -> bool:
    plain = not len(forest.missing_range) and not len(forest.edge_counts)
    return plain and (forest.combine, forest.link) == ("sum", "identity")


def merge_forests(forests: Sequence[Forest], weights: Sequence[float]) -> Forest:
    """For float32 input, on forests that `can_merge` and read the same columns."""
    pairs = list(zip(forests, weights, strict=True))
    nodes: dict[str, Any] = {
        name: np.concatenate([getattr(f, name) for f in forests]) for name in _AS_THEY_ARE
    }
    return Forest(
        n_features=forests[0].n_features,
        value=np.concatenate([f.value * np.where(f.feature == LEAF, w, 1) for f, w in pairs]),
        base=sum(forest.base * weight for forest, weight in pairs),
        **nodes,
    )
