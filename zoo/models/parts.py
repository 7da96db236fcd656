"""A fitted model as a weighted sum of simple ones, which can be explained and refitted."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from zoo.data.schema import RESERVED
from zoo.models.abilities import Bayesian, Clips, Composite, Refits, Underlies
from zoo.trees import Forest
from zoo.trees.merging import can_merge, merge_forests


@dataclass(frozen=True)
class Part:
    """A fitted model and its weight. `member` names it where the weight is a share of a blend.

    With `most_plots`, it trains on a random sample of so many.
    """

    model: Any
    weight: float = 1.0
    member: str | None = None
    most_plots: int | None = None


def simple_parts(model: Any) -> list[Part]:
    """The models, with no parts of their own, whose weighted predictions add up to this one's."""
    if not isinstance(model, Composite):
        return [Part(model)]
    return [
        Part(
            inner.model,
            outer.weight * inner.weight,
            outer.member or inner.member,
            outer.most_plots or inner.most_plots,
        )
        for outer in model.parts()
        for inner in simple_parts(outer.model)
    ]


def at_most(count: int | None, rows: np.ndarray, seed: int = 0) -> np.ndarray:
    """The rows, or a random sample of so many. Under one seed, samples overlap all they can."""
    if count is None or len(rows) <= count:
        return rows
    lots = np.random.default_rng(seed).random(rows.max() + 1)[rows]
    return rows[np.sort(np.argpartition(lots, count)[:count])]


def unclipped(model: Any) -> tuple[Any, float]:
    """The model inside one that `Clips`, and the least that the outer one predicts."""
    return model.unclipped() if isinstance(model, Clips) else (model, -np.inf)


def bayesian_core(model: Any) -> Bayesian | None:
    """The Bayesian model that makes all of this one's predictions, if there is one."""
    first, *others = simple_parts(unclipped(model)[0])
    return (
        first.model if isinstance(first.model, Bayesian) and not (others or first.member) else None
    )


def refit(parts: Sequence[Part], frame: pd.DataFrame, y: np.ndarray) -> WeightedSum:
    """Fit the parts on other rows. Their settings, features and weights stay as they were.

    A part that `Underlies` the others is fitted first, and they on what it leaves.
    """
    under = {
        place: refitted(part.model, frame, y)
        for place, part in enumerate(parts)
        if isinstance(part.model, Underlies)
    }
    left = y + sum(parts[i].weight * (term.leaves(frame, y) - y) for i, term in under.items())

    def above(part: Part) -> Any:
        if part.most_plots is None:
            return refitted(part.model, frame, left)
        # Other rows get another sample, since its luck is part of the model's variance.
        rows = at_most(part.most_plots, np.arange(len(y)), zlib.crc32(y.tobytes()))
        return refitted(part.model, frame.iloc[rows], left[rows])

    return WeightedSum(
        [replace(part, model=under.get(place) or above(part)) for place, part in enumerate(parts)]
    )


def refitted(model: Any, frame: pd.DataFrame, y: np.ndarray) -> Any:
    rows = frame[[*model.schema_.features, *(name for name in RESERVED if name in frame)]]
    return model.refitted(rows, y) if isinstance(model, Refits) else clone(model).fit(rows, y)


@dataclass(frozen=True)
class WeightedSum:
    """Predicts for parts that were fitted on the same rows. Their trees run as one forest."""

    terms: Sequence[Part]

    def parts(self) -> Sequence[Part]:
        return self.terms

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        merged, forest = self.merged
        total = np.zeros(len(frame))
        if forest is not None:
            total += forest.predict(merged[0].model.encoder_.matrix(frame, np.float32))
        for part in self.terms:
            if not any(part is each for each in merged):
                total += part.weight * part.model.predict(frame)
        return total

    @cached_property
    def merged(self) -> tuple[list[Part], Forest | None]:
        """The parts whose trees add up to one forest, and that forest."""
        parts = [
            part
            for part in self.terms
            if isinstance(forest := getattr(part.model, "forest_", None), Forest)
            and can_merge(forest)
        ]
        parts = [p for p in parts if p.model.encoder_.names == parts[0].model.encoder_.names]
        forests, weights = [p.model.forest_ for p in parts], [p.weight for p in parts]
        return parts, merge_forests(forests, weights) if parts else None
