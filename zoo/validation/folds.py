"""From any way of asking for folds to the splits themselves, with the scheme's name."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import sklearn

from zoo.data.schema import CLUSTER, FOLD, GROUP
from zoo.runtime.errors import InputError, choices
from zoo.validation.knndm import KNNDM, InnerFolds
from zoo.validation.splitters import (
    GroupFolds,
    KFold,
    LeaveOneOut,
    LeaveOneYearOut,
    Sample,
    SpatialBlocks,
    Split,
    Splitter,
)


@dataclass(frozen=True)
class Folds:
    """Training and test positions for each fold.

    `labels` has each row's fold in the first round of tests, or is None if that leaves rows out.
    """

    splits: list[Split]
    scheme: str
    labels: np.ndarray | None

    def marked(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with these folds in `_fold`, for inner folds to follow."""
        return frame if self.labels is None else frame.assign(**{FOLD: self.labels})


def splitter_named(
    name: str,
    n_splits: int = 10,
    *,
    n_repeats: int = 1,
    block_size: float | None = None,
    mapped: np.ndarray | None = None,
    crs: Any = None,
    seed: int | None = 0,
) -> Splitter:
    splitters = {
        "knndm": KNNDM(n_splits, mapped, crs, random_state=seed),
        "kfold": KFold(n_splits, n_repeats, seed),
        "loo": LeaveOneOut(),
        "groups": GroupFolds(n_splits, seed),
        "blocks": SpatialBlocks(n_splits, block_size, crs, seed),
        "year": LeaveOneYearOut(),
    }
    if name.lower() not in splitters:
        raise InputError(f"No fold scheme is named {name!r}. {choices(name, splitters)}")
    return splitters[name.lower()]


def make_folds(
    cv: Any, frame: pd.DataFrame, y: np.ndarray, crs: Any = None, seed: int | None = 0
) -> Folds:
    """Folds from None, a number of folds, a scheme's name, any splitter, or a list of splits."""
    if isinstance(cv, Folds):
        return cv
    crs = frame.attrs.get("crs") if crs is None else crs
    if cv is None or isinstance(cv, int | np.integer):
        cv = InnerFolds(10 if cv is None else int(cv), crs, seed)
    elif isinstance(cv, str):
        cv = splitter_named(cv, crs=crs, seed=seed)
    sample = Sample.of(frame)
    if isinstance(cv, Splitter):
        splits, scheme = cv.folds_of(sample)
    else:
        splits = _foreign_splits(cv, frame, y)
        scheme = f"{type(cv).__name__ if hasattr(cv, 'split') else 'own'} ({len(splits)} folds)"
    return Folds(sample.testable(splits), scheme, _first_round(splits, len(frame)))


def _foreign_splits(cv: Any, frame: pd.DataFrame, y: np.ndarray) -> list[Split]:
    splitter, groups = sklearn.model_selection.check_cv(cv), None
    routing = getattr(splitter, "get_metadata_routing", None)
    if routing is None or routing().consumes("split", ["groups"]):
        groups = frame.get(GROUP, frame.get(CLUSTER))
    positions = np.arange(len(frame))
    splits = [(positions[a], positions[b]) for a, b in splitter.split(frame, y, groups)]
    if any(len(np.intersect1d(train, test)) for train, test in splits):
        raise InputError("A fold of cv tests rows that it also trains on. Keep the two apart.")
    return splits


def _first_round(splits: list[Split], rows: int) -> np.ndarray | None:
    labels = np.full(rows, -1)
    for fold, (_, test) in enumerate(splits):
        if (labels[test] >= 0).any():
            break
        labels[test] = fold
    return labels if (labels >= 0).all() else None


def inner_splits(cv: Any, frame: pd.DataFrame, y: np.ndarray, n_splits: int = 5) -> list[Split]:
    """Splits on which a model tunes itself. There are none if the rows cannot be split."""
    if cv is None and (sample := Sample.of(frame)).count(sample.units) < 2:
        return []
    return make_folds(n_splits if cv is None else cv, frame, y).splits
